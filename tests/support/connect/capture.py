"""Writes the real connectors' messages to the fixture that tests/formats/test_debezium.py replays.

With pymongo installed and mongod on the PATH, run:
.venv/bin/python -m tests.support.connect.capture
"""

import gzip
import json
import subprocess
import tempfile
from contextlib import ExitStack, closing
from datetime import datetime
from functools import partial
from pathlib import Path
from subprocess import DEVNULL
from uuid import UUID

from bson import Decimal128, Int64, ObjectId
from pymongo import MongoClient

from deploy.kafka.local_kafka import LocalKafka, free_port
from tests.support.connect import columns
from tests.support.connect.customers import (
    AS_JSON,
    CREATE,
    FORMS,
    NO_SCHEMAS,
    delete,
    entities,
    insert,
    update,
)
from tests.support.connect.servers import Connect, Postgres, Registry
from tests.support.kafka.harness import Service, eventually

FIXTURE = Path(__file__).parents[2] / "formats" / "debezium-events.json.gz"
TABLE = "customers"
BEFORE = [insert(TABLE, number) for number in range(6)]
AFTER = [
    update(TABLE, 0, "city = 'Bergen'"),
    delete(TABLE, 1),
    f"begin; {delete(TABLE, 2)} {insert(TABLE, 2, 'Bodo')} end;",
    update(TABLE, 3, "cluster_id = null"),
    update(TABLE, 4, "cluster_id = null"),
    update(TABLE, 4, "cluster_id = 'back'"),
    update(TABLE, 5, "id = 6"),
    update(TABLE, 6, "id = 7"),
    update(TABLE, 7, "city = 'Hamar'"),
    insert(TABLE, 8, "Last", large=False),
]


def messages(service, topic, last):
    def text(data):
        return data and data.decode()

    found = service.read(topic)
    assert any(last in (message.value() or b"") for message in found)
    return [
        {
            "timestamp": message.timestamp()[1],
            "key": text(message.key()),
            "headers": {name: text(data) for name, data in message.headers() or ()},
            "value": text(message.value()),
        }
        for message in found
    ]


def captured(new_service, topic, forms, start, change, last):
    services = {form: new_service() for form in forms}
    for form, service in services.items():
        service.create_topic(topic, 1)
        start(service, forms[form])
    change()
    return {form: eventually(partial(messages, s, topic, last)) for form, s in services.items()}


def of_table(new_service, postgres, connect, table, forms, before, after, last):
    def start(service, settings):
        connect.capture(service.name, [table], settings[0])

    postgres.run(before)
    change = partial(postgres.run, after)
    return captured(new_service, f"public.{table}", forms, start, change, last)


def of_mongodb(new_service, stack, folder, connect):
    port, data = free_port(), folder / "mongodb"
    data.mkdir()
    command = ["mongod", "--dbpath", data, "--bind_ip", "127.0.0.1", "--port", str(port)]
    server = subprocess.Popen([*command, "--replSet", "test", "--nounixsocket"], stdout=DEVNULL)
    stack.callback(lambda: (server.kill(), server.wait()))
    address = f"mongodb://127.0.0.1:{port}/?directConnection=true&uuidRepresentation=standard"
    client = stack.enter_context(MongoClient(address))
    members = [{"_id": 0, "host": f"127.0.0.1:{port}"}]
    client.admin.command("replSetInitiate", {"_id": "test", "members": members})
    eventually(lambda: client.is_primary)
    people, ids = client.shop.people, [ObjectId("5f" * 12), "text", 7, 2**40, UUID(int=1), {"a": 1}]
    document = {
        "id": "not the key",
        "born": datetime(1964, 3, 12),
        "address": {"city": "Oslo", "since": [datetime(2020, 1, 1, 8, 30)]},
        "balance": Decimal128("1.50"),
        "visits": Int64(3),
        "score": 0.5,
        "friend": ObjectId("6a" * 12),
        "token": UUID(int=2),
    }
    people.insert_many(
        {"_id": each, "cluster_id": f"c{n}"} | document for n, each in enumerate(ids)
    )

    def start(service, settings):
        config = {
            "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
            "mongodb.connection.string": f"mongodb://127.0.0.1:{port}/?replicaSet=test",
            "topic.prefix": service.name,
            "collection.include.list": "shop.people",
        }
        connect.start(service.name, config | {k: v for k, v in settings.items() if v})
        eventually(lambda: len(service.read("shop.people")) == len(ids))

    def change():
        people.delete_many({"_id": {"$in": ids}})
        people.insert_one({"_id": "kept", "cluster_id": "kept"} | document)
        people.update_one({"_id": "kept"}, {"$set": {"address.city": "Bergen"}})
        people.insert_one({"_id": "last", "cluster_id": "last", "address": {"city": "Last"}})

    forms = {
        "whole": AS_JSON,
        "whole-without-schemas": NO_SCHEMAS,
        "only-changes": AS_JSON | {"capture.mode": "change_streams"},
    }
    return captured(new_service, "shop.people", forms, start, change, b"Last")


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kafka = LocalKafka(folder / "kafka", free_port())
        kafka.start()
        stack.callback(kafka.stop)
        stack.callback((postgres := Postgres()).stop)
        stack.callback((registry := Registry(folder)).stop)
        mongodb = [Path(__file__).with_name("mongodb.pom.xml")]
        connect = Connect(folder, kafka.address, postgres, registry, more_plugins=mongodb)
        stack.callback(connect.stop)

        def new_service():
            return stack.enter_context(closing(Service(kafka.address, folder)))

        table = partial(of_table, new_service, postgres, connect)
        before = CREATE.format(table=TABLE) + "".join(BEFORE)
        typed = {"json": columns.FORMS["json"], "structured": columns.FORMS["structured"]}
        typed["without-schemas"] = NO_SCHEMAS | {"interval.handling.mode": None}, {}
        content = {
            "messages": table(TABLE, FORMS, before, "".join(AFTER), b"Last"),
            "entities": entities(postgres, TABLE),
            "types": table("t", typed, columns.create("t"), columns.insert("t", 1), b"Oslo"),
            "mongodb": of_mongodb(new_service, stack, folder, connect),
        }
    FIXTURE.write_bytes(gzip.compress(json.dumps(content).encode(), mtime=0))


if __name__ == "__main__":
    main()
