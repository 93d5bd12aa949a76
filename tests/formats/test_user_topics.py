import json

import pytest
from msgspec.structs import replace

from stream_fusion.core.config import TopicConfig
from stream_fusion.core.errors import InvalidItem
from stream_fusion.formats.user_topics.decoder import TopicDecoder
from stream_fusion.fusion.changes import Stamp
from tests.support.stream import latest_records

FLAT = TopicConfig("web", "web", types={})
EVENTS = TopicConfig("db.public.customers", "crm", "debezium", types={})
KAFKA_TIME = 1_790_000_000_000_000
UNAVAILABLE = "__debezium_unavailable_value"


def decode(topic, value, key=None, offset=0):
    key, value = (
        v if isinstance(v, bytes | None) else json.dumps(v).encode() for v in (key, value)
    )
    stamp = Stamp.in_log(topic.topic, 0, offset, KAFKA_TIME)
    return next(iter(TopicDecoder(topic).decode(key, value, {}, stamp)), None)


def event(op, at, after=None, before=None):
    return {"before": before, "after": after, "source": {"ts_ms": at}, "op": op, "ts_ms": 10**12}


def row(**values):
    return {"id": 7, "cluster_id": "c1", **values}


def wrapped(payload, schema=None):
    return payload and {"schema": schema or {"type": "struct", "fields": []}, "payload": payload}


@pytest.mark.parametrize("wrap", [wrapped, lambda payload: payload])
def test_a_rows_life_in_debezium_events(wrap):
    messages = [
        event("c", 1000, row(name="Ana", bio="long")),
        event("u", 2000, row(name="Anna", bio=UNAVAILABLE), before={"id": 7}),
        event("d", 3000, before={"id": 7}),
        None,
    ]
    create, update, delete, tombstone = [
        decode(EVENTS, wrap(message), wrap({"id": 7}), offset)
        for offset, message in enumerate(messages)
    ]
    assert [change.stamp.time for change in (create, update, delete)] == [1e6, 2e6, 3e6]
    for arrivals in ([create, update], [update, create]):
        [record] = latest_records(arrivals)
        assert (record.source, record.record_id, record.cluster_id) == ("crm", "7", "c1")
        assert record.values == {"name": "Anna", "bio": "long"}
    assert latest_records([create, delete, update]) == []
    assert latest_records([create, update, tombstone]) == []


def test_a_snapshot_is_a_record_and_a_log_message_is_none():
    assert decode(EVENTS, event("r", 1, row(name="Ana"))).values == {"name": "Ana"}
    assert decode(EVENTS, event("m", 1)) is None


def test_a_delete_without_before_takes_its_id_from_the_key():
    change = decode(EVENTS, event("d", 1), {"id": 7})
    assert (change.record_id, change.cluster_id) == ("7", None)


@pytest.mark.parametrize(
    "mark",
    [
        [UNAVAILABLE],
        "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
        ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"],
        list(UNAVAILABLE.encode()),
    ],
)
def test_each_types_mark_for_unavailable(mark):
    change = decode(EVENTS, event("u", 1, row(big=mark)))
    assert (change.values, change.unavailable) == ({}, ("big",))


@pytest.mark.parametrize(
    ("kind", "given", "read"),
    [
        ("io.debezium.time.Date", 17702, "2018-06-20"),
        ("io.debezium.time.MicroTimestamp", 1529507596945104, "2018-06-20T15:13:16.945104"),
        ("io.debezium.time.Timestamp", 9223372036825200000, "infinity"),
        ("org.apache.kafka.connect.data.Decimal", "/wY=", "-2.50"),
        ("io.debezium.data.VariableScaleDecimal", {"scale": 1, "value": "MDk="}, "1234.5"),
    ],
)
def test_the_schema_makes_dates_and_decimals_readable(kind, given, read):
    field = {"field": "a", "name": kind, "parameters": {"scale": "2"}}
    schema = {"fields": [{"field": "after", "fields": [field]}]}
    assert decode(EVENTS, wrapped(event("c", 1, row(a=given)), schema)).values == {"a": read}


def test_flat_json_with_a_mapping():
    mapping = {"name": "full_name", "city": "address.city", "fax": "fax"}
    topic = TopicConfig("web", "web", "json", "entity", ("shop", "no"), "meta.at", mapping)
    message = {"entity": 3, "shop": "eu", "no": 7, "meta": {"at": "1970-01-01T00:00:01Z"}}
    change = decode(topic, message | {"full_name": "Ana", "address": {"city": "Oslo"}, "pin": 1})
    assert (change.cluster_id, change.record_id, change.stamp.time) == ("3", '["eu","7"]', 1e6)
    assert change.values == {"name": "Ana", "city": "Oslo", "fax": None}


def test_flat_json_without_a_mapping_takes_every_other_field():
    change = decode(FLAT, row(name="Ana", __deleted="false"))
    assert (change.values, change.stamp.time) == ({"name": "Ana"}, KAFKA_TIME)


@pytest.mark.parametrize(
    ("value", "key"),
    [
        (None, b"7"),
        (None, b'"7"'),
        (None, wrapped({"id": 7})),
        ({"id": 7, "deleted": True}, None),
        ({"id": 7, "__deleted": "true"}, None),
    ],
)
def test_flat_deletes(value, key):
    change = decode(FLAT, value, key)
    assert (change.record_id, change.cluster_id) == ("7", None)


@pytest.mark.parametrize(
    ("topic", "value", "key", "message"),
    [
        (FLAT, b"{oops", None, "malformed"),
        (FLAT, [1], None, "not a JSON object"),
        (TopicConfig("web", "web", cluster_id="entity"), {"id": 7}, None, "entity is missing"),
        (FLAT, None, None, "key is not id"),
        (FLAT, None, b"\0\0\7", "binary"),
        (EVENTS, event("u", 1, row(cluster_id=UNAVAILABLE)), None, "REPLICA IDENTITY FULL"),
        (replace(FLAT, updated_at="changed"), row(), None, "changed is missing"),
        (EVENTS, row(), None, 'format = "json"'),
        (FLAT, b"\0\0\0\0\7\2a", None, "Set this topic's encoding"),
        (FLAT, None, b"\0\0\0\0\7\2", "Set this topic's encoding"),
        (EVENTS, wrapped(event("c", 1, row()), {"fields": [1]}), None, "does not fit its schema"),
    ],
)
def test_unusable_messages_say_why(topic, value, key, message):
    with pytest.raises(InvalidItem, match=message):
        decode(topic, value, key)


@pytest.mark.parametrize("key", [b"1234", b"{abc", (600_000_000).to_bytes(4), (2**62).to_bytes(8)])
def test_a_declared_integer_key_is_never_read_as_text(key):
    decoder = TopicDecoder(TopicConfig("t", "crm", integer_keys=True, types={"id": "decimal(0)"}))
    (delete,) = decoder.decode(key, None, {}, Stamp.in_log("t", 0, 0, 0))
    assert delete.record_id == str(int.from_bytes(key))


def test_a_header_with_a_key_is_text_though_the_keys_are_integers():
    decoder = TopicDecoder(TopicConfig("t", "crm", integer_keys=True))
    headers = {"__debezium.newkey": b'{"id":7}'}
    (delete,) = decoder.decode((6).to_bytes(8), None, headers, Stamp.in_log("t", 0, 0, 0))
    assert (delete.record_id, delete.next_id) == ("6", "7")
