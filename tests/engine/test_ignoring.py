"""Settings that ignore something are added to, and removed from, a service that has state."""

import json

import pytest

from stream_fusion import fuse
from stream_fusion.engine.entities import table as entity_table
from stream_fusion.engine.entities.ignoring import IGNORED, ignored_by_any
from stream_fusion.engine.routing import ENTITIES
from stream_fusion.engine.state import keys
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.fusion.ignored import Ignored
from tests.support.ignoring import FEEDS, NO_LEADS, NO_SSN, SECRET, restart, send
from tests.support.kafka.harness import record
from tests.support.stream import Stream


def fact(subject, relation, value, **more):
    return {"subject": subject, "relation": relation, "object": value, "extractor": "e"} | more


def facts():
    via = {"subject": "a", "relation": "has ssn", "object": f"{SECRET}-3"}
    return [
        fact("a", "has ssn", f"{SECRET}-3"),
        fact("a", "likes", "golf"),
        fact("only-a-fact", "has ssn", f"{SECRET}-4"),
        fact("old", "has ssn", f"{SECRET}-5"),
        fact("reached", "likes", "jazz", via=via),
    ]


def in_entities_table(stream):
    return b"".join(value for store in stream.stores(ENTITIES) for _, value in store.scan(b""))


@pytest.fixture
def stream(monkeypatch):
    """It holds the secret in each kind of place that the entities table has."""
    monkeypatch.setattr(entity_table, "_NAMES_PER_STEP", 1)
    stream = Stream(config=parse_config(FEEDS), partitions=2)
    send(stream, "records", *(record(n, n, city="Oslo", ssn=f"{SECRET}-{n}") for n in "abc"))
    named = ("a", "old", "no-records")
    send(
        stream,
        "overrides",
        *({"cluster_id": n, "attribute": "ssn", "value": SECRET} for n in named),
    )
    send(stream, "facts", *facts())
    send(stream, "clusters", {"cluster_id": "old", "merged_into": "b"})
    stream.rerun()
    assert f"{SECRET}-5" in json.dumps(stream.fused()["b"])
    return stream


def test_a_newly_ignored_attribute_leaves_the_fused_records_and_the_table(stream):
    restart(stream, NO_SSN)
    assert stream.values() == {name: {"city": "Oslo"} for name in "abc"}
    assert SECRET not in json.dumps(stream.fused())
    assert list(stream.fused()["a"]["facts"]) == ["likes"]
    assert SECRET.encode() not in in_entities_table(stream)
    stream.rerun()
    assert SECRET.encode() not in in_entities_table(stream)
    assert sum(buffer.progress().accepted for buffer in stream.buffers()) == 1


def test_a_reassigned_record_does_not_bring_its_earlier_value_back(stream):
    restart(stream, NO_SSN)
    send(stream, "clusters", {"source": "crm", "record_id": "c", "cluster_id": "moved"})
    assert stream.values()["moved"] == {"city": "Oslo"}
    assert SECRET.encode() not in in_entities_table(stream)


def test_facts_that_feed_an_ignored_attribute_are_dropped_from_streams_and_files():
    stream = Stream(config=parse_config(NO_SSN))
    send(stream, "records", record("a", 1, city="Oslo"))
    send(stream, "facts", *facts())
    stream.rerun()
    written = [m.value or b"" for m in stream.kafka.appended if m.topic != stream.topics.facts]
    assert SECRET.encode() not in b"".join(written)
    [fused] = fuse([{"cluster_id": "a", "city": "Oslo"}], facts=facts(), config=NO_SSN)
    assert list(fused.facts) == list(stream.fused()["a"]["facts"]) == ["likes"]


@pytest.mark.parametrize(
    ("topic", "item"),
    [
        ("records", {"cluster_id": "a", "values": {"Ssn": SECRET, "city": "Oslo"}}),
        ("records", [record("a", 1), {"values": {"ssn": SECRET, "city": "Oslo"}}]),
        ("overrides", {"attribute": "ssn", "value": SECRET, "steward": "Oslo"}),
        ("facts", {"subject": "Oslo", "relation": "has ssn", "object": SECRET}),
        ("crm", {"payload": {"op": "c", "after": {"ssn": SECRET, "city": "Oslo"}}}),
    ],
)
def test_a_dead_letter_keeps_all_but_the_ignored_values(topic, item):
    own = {"topics": [{"topic": "crm", "source": "crm", "format": "debezium", "types": {}}]}
    stream = Stream(config=parse_config(NO_SSN | own))
    stream.produce(topic, json.dumps(item).encode())
    stream.settle()
    [letter] = stream.messages(stream.topics.dead_letters)
    assert b"Oslo" in letter.value and SECRET.encode() not in letter.value


def test_each_partition_records_what_is_ignored(stream):
    for config in NO_SSN | NO_LEADS, FEEDS:
        restart(stream, config)
        stored = [ignored_by_any([store.get(IGNORED)]) for store in stream.stores(ENTITIES)]
        assert stored == [Ignored.of(parse_config(config))] * 2


def test_the_stored_setting_keeps_its_form():
    config = NO_SSN | {"sources": {"Old Leads": {"ignore": True}, "web": {"ignore": ["Phone"]}}}
    config["topics"] = [
        {"topic": "t1", "source": "old leads"},
        {"topic": "t2", "source": "web", "attributes": {"phone": "tel", "city": "town"}},
    ]
    stored = b"""{"attributes": ["ssn"], "relations": ["hasssn"], "sources": ["oldleads"],
        "source_attributes": [["web", "phone"]], "topics": ["t1"], "fields": ["tel"]}"""
    assert ignored_by_any([stored]) == Ignored.of(parse_config(config))


def test_entities_of_an_ignored_source_appear_once_it_is_no_longer_ignored(monkeypatch):
    monkeypatch.setattr(entity_table, "_NAMES_PER_STEP", 2)
    stream = Stream(config=parse_config(NO_LEADS))
    leads = {f"lead-{number}": {"city": "Bodø"} for number in range(20)}
    send(stream, "records", *(record(name, name, "leads", city="Bodø") for name in leads))
    send(stream, "records", record("a", 1, city="Oslo"), record("a", 2, "leads", fax="1"))
    assert stream.values() == {"a": {"city": "Oslo"}}
    # Earlier releases stored no version for such an entity either.
    assert sum(len(list(store.scan(keys.VERSIONS))) for store in stream.stores(ENTITIES)) == 1
    for _ in range(2):
        restart(stream, {})
        assert stream.values() == leads | {"a": {"city": "Oslo", "fax": "1"}}
        restart(stream, NO_LEADS)
        assert stream.values() == {"a": {"city": "Oslo"}}
