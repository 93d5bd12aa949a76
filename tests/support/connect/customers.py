"""A table of generated customers, and the forms in which Debezium can stream it."""

import json
import random
from base64 import b64decode

JSON = "org.apache.kafka.connect.json.JsonConverter"
# These go on top of the shipped connector's settings. None takes one away.
AS_JSON = {"key.converter": JSON, "value.converter": JSON, "transforms": None}
NO_SCHEMAS = AS_JSON | {
    "key.converter.schemas.enable": "false",
    "value.converter.schemas.enable": "false",
}
_FLATTENED = AS_JSON | {
    "transforms": "flat",
    "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
}
_REWRITTEN = {
    "transforms.flat.delete.tombstone.handling.mode": "rewrite",
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
}
# Per form: the connector's settings, and ours for its topic.
FORMS = {
    "whole": (AS_JSON, {"format": "debezium", "updated_at": "updated_at"}),
    "whole-without-schemas": (NO_SCHEMAS, {"format": "debezium"}),
    "flattened": (_FLATTENED, {}),
    "flattened-with-delete-rows": (
        NO_SCHEMAS | _FLATTENED | _REWRITTEN,
        {"updated_at": "updated_at"},
    ),
}
LIVE_FORMS = FORMS | {"avro": ({}, {"format": "debezium", "encoding": "avro"})}
ATTRIBUTES = "city", "notes", "tags", "photo"
TOPIC = {
    "source": "crm",
    "attributes": {name: name for name in ATTRIBUTES},
    "types": {"photo": "bytes", "updated_at": "microseconds"},
}

# The large columns lie outside the row, so an update that leaves them alone does not send them.
CREATE = """
create table {table} (
    id int primary key, cluster_id text, city text, notes text, tags text[], photo bytea,
    updated_at timestamp not null default now());
alter table {table} alter notes set storage external, alter tags set storage external,
    alter photo set storage external;
"""


def insert(table, number, city="Oslo", large=True):
    word = f"'{number}-{city}'"
    text = f"rpad({word}, 2100, '.')" if large else word
    return (
        f"insert into {table} values "
        f"({number}, 'c{number}-{city}', '{city}', {text}, array[{text}], {text}::bytea);"
    )


def update(table, number, assignments):
    return f"update {table} set {assignments}, updated_at = now() where id = {number};"


def delete(table, number):
    return f"delete from {table} where id = {number};"


def changes(table, rows, seed):
    """Statements without end: updates, moves, deletes, inserts and changes of key."""
    chance, ids = random.Random(seed), list(range(rows))
    for serial in range(rows, 2**31):
        place, roll = chance.randrange(len(ids)), chance.random()
        number = ids[place]
        if roll < 0.6:
            yield update(table, number, f"city = 'City {serial}'")
        elif roll < 0.7:
            yield update(table, number, f"cluster_id = 'moved-{serial}'")
        elif roll < 0.75:
            yield update(table, number, "cluster_id = null")
        elif roll < 0.8:
            yield f"begin; {delete(table, number)} {insert(table, number, f'Again {serial}')} end;"
        elif roll < 0.9:
            ids[place] = serial
            yield delete(table, number) + insert(table, serial)
        else:
            ids[place] = serial
            yield update(table, number, f"id = {serial}")


def entities(postgres, table):
    """Each row is alone in its cluster. Its photo is as the connector's JSON has it."""
    photo = "translate(encode(photo, 'base64'), e'\\n', '') as photo"
    query = f"select cluster_id, city, notes, tags, {photo} from {table} where cluster_id <> ''"
    return {row.pop("cluster_id"): row for row in postgres.rows(query)}


def published(entities):
    """What the fused topic should hold."""
    return {
        name: row | {"photo": f"\\x{b64decode(row['photo']).hex()}"}
        for name, row in entities.items()
    }


def config(topic, form):
    """The worker's config, as TOML."""
    return topics_toml(TOPIC | LIVE_FORMS[form][1] | {"topic": topic})


def topics_toml(*topics):
    def as_toml(value):
        if isinstance(value, dict):
            return (
                f"{{ {', '.join(f'{name} = {as_toml(inner)}' for name, inner in value.items())} }}"
            )
        return json.dumps(value)

    return "".join(
        "[[topics]]\n" + "".join(f"{name} = {as_toml(value)}\n" for name, value in topic.items())
        for topic in topics
    )
