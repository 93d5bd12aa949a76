"""What a release stored must open in every later one. Never regenerate a released format's file."""

import json
from pathlib import Path
from typing import get_args

import pytest

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.facts.subject import claim_key
from stream_fusion.engine.routing import TABLES
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import Change
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.formats.messages.envelopes import pack, unpack
from stream_fusion.formats.messages.input_items import parse_fact, parse_override, parse_record
from stream_fusion.fusion.changes import RecordChange, Stamp
from stream_fusion.stream.ports import Outgoing
from stream_fusion.stream.topology import partition_of, record_key
from stream_fusion.values.folding import caseless
from tests.support.stored_formats import POSITION, STORED, entries, opened
from tests.support.stream import Stream

FACTS = json.loads(Path(__file__).with_name("format-1-facts.json").read_text())
FORMAT_2 = json.loads(Path(__file__).with_name("format-2.json").read_text())
FORMAT_3 = json.loads(Path(__file__).with_name("format-3.json").read_text())
FORMAT_2_CONFIG = parse_config(
    {
        "golden": {"columns": ["phone"]},
        "topics": [{"topic": "crm", "source": "crm", "format": "debezium", "types": {}}],
    }
)
LATER, EARLIER = Stamp(100, 0, 0, 0, "t"), Stamp(0, 0, 0, 0, "t")


def test_the_tables_open_whole():
    stream = opened()
    stream.send(parse_record({"cluster_id": "a", "record_id": 3, "values": {"v": 0}}, EARLIER))
    stream.send(parse_record({"record_id": 2, "deleted": True}, LATER))
    retraction = {"extractor": "e2", "subject": "a", "relation": "owns", "object": "x"}
    stream.send(parse_fact(retraction | {"deleted": True}, LATER)).rerun()
    fused = dict(stream.history())["a"]
    assert fused["values"] == {"x": "9", "y": [2]}
    assert fused["facts"]["owns"][0]["extractors"] == ["e1"]
    assert stream.history()[0][1]["version"] == 4


def test_internal_messages_open_and_route_as_they_did():
    changes = unpack(STORED["envelope"].encode(), "").changes
    assert [type(change).__name__ for change in changes] == [
        *["RecordChange"] * 3,
        "OverrideChange",
        *["FactChange"] * 3,
        "LabelChange",
        "Departure",
        "AcceptedChange",
    ]
    assert (partition_of(record_key(changes[0]), 1000), partition_of("é", 1000)) == (766, 326)


def test_what_was_ordered_by_time_goes_on_by_the_log():
    """Each stored change lies at offset 0, and is dated after Kafka's timestamp of these."""
    stream, later = opened(), Stamp.in_log("t", 0, 1, timestamp=0, topic_id=7)
    stream.send(parse_override({"cluster_id": "a", "attribute": "X", "deleted": True}, later))
    assert stream.values()["a"] == {"x": "1", "y": [2], "z": 3}
    stream.send(parse_record({"source": "crm", "record_id": 1, "deleted": True}, later))
    assert stream.values()["a"] == {"z": 3}


def test_a_change_that_loses_to_a_stored_record_leaves_its_values():
    """Format 1 kept a record's values only with its entity."""
    stream, item = opened(), {"cluster_id": "a", "source": "crm", "record_id": 1, "values": {}}
    stream.send(parse_record(item, Stamp.in_log("t", 1, 0, timestamp=0, topic_id=7)))
    stream.send(parse_record(item | {"updated_at": 0}, Stamp.in_log("t", 0, 5, 9, topic_id=7)))
    assert json.loads(stream.emitted_again("a"))["values"] == {"x": "9", "y": [2], "z": 3}


def test_a_flattened_row_keeps_the_values_that_format_1_stored_only_with_its_entity():
    stream, later = opened(), Stamp.in_log("t", 0, 1, timestamp=100)
    stream.send(RecordChange(later, "crm", "1", "b", {"x": "2"}, unavailable=("y",)))
    assert (stream.values()["b"], stream.rejections) == ({"x": "2", "y": [2]}, [])


def with_facts():
    """Oak and Elm have a no-break space beside a space. e3 retracted Oak, and Elm is labelled."""
    stream = Stream(partitions=1)
    stream.load("entities", entries(FACTS["entities"]))
    stream.kafka.append(Outgoing(stream.topics.tallies, FACTS["tally"].encode(), b"0", 0), 0)
    stream.restart()
    return stream


def owned(stream, subject="a"):
    stream.rerun()
    listed = stream.fused()[subject]["facts"]["owns"]
    return {" ".join(f["object"].split()): (f["extractors"], f["sources_total"]) for f in listed}


def claim(stamp, **fields):
    return parse_fact({"subject": "a", "relation": "owns"} | fields, stamp)


def test_stored_facts_and_labels_are_counted_again_pooled_and_cited():
    stream = with_facts()
    assert owned(stream) == {"Elm Ltd": (["e1"], 1), "Oak Ltd": (["e1", "e2"], 2)}
    assert stream.fused()["a"]["facts"]["owns"][0]["probability"] == 1
    assert list(owned(stream, "b").values()) == [(["e1", "e2"], 2)]
    (report,) = stream.rerun_once()
    assert (report.had_work, report.buffered, report.accepted) == (False, 3, 3)


@pytest.mark.parametrize("gap", [" ", " \xa0"])
@pytest.mark.parametrize("rerun_first", [False, True])
def test_stored_facts_and_labels_can_be_withdrawn_with_either_space(gap, rerun_first):
    stream = with_facts()
    if rerun_first:
        stream.rerun()
    stream.send(
        *(claim(LATER, extractor=e, object=f"Oak{gap}Ltd", deleted=True) for e in ("e1", "e2"))
    )
    stream.send(claim(LATER, object=f"Elm{gap}Ltd", correct=True, deleted=True)).rerun()
    assert b"Oak" not in stream.stored()
    assert b'Ltd",null,true' not in stream.stored()
    assert stream.stores("entities")[0].get(b'n"a"\0') == b"1"


@pytest.mark.parametrize(
    ("stamp", "voters"), [(EARLIER, ["e1", "e2"]), (LATER, ["e1", "e2", "e3"])]
)
def test_a_stored_retraction_still_keeps_out_what_is_older(stamp, voters):
    stream = with_facts().send(claim(stamp, extractor="e3", object="Oak \xa0Ltd"))
    assert owned(stream)["Oak Ltd"][0] == voters


def test_claims_that_format_2_stored_with_separators_can_be_retracted_and_stay_retracted():
    def stored(extractor, deleted):
        change = claim(LATER, relation="part_of", object="X", extractor=extractor, deleted=deleted)
        key = claim_key(change, (caseless, caseless))
        return key, encode([change.emptied() if deleted else change])

    stream = Stream(partitions=1)
    table = dict([stored("e1", False), stored("e2", False), stored("e3", True)])
    progress = {keys.FACT_PROGRESS: b'{"revision":1}', b'n"a"\0': b"2", b"!position": POSITION}
    stream.load("entities", table | progress)
    stream.restart()
    stream.send(claim(EARLIER, relation="part_of", object="X", extractor="e3"))
    last = LATER._replace(time=200)
    stream.send(claim(last, relation="Part of", object="X", extractor="e1", deleted=True)).rerun()
    assert stream.fused()["a"]["facts"]["part_of"][0]["extractors"] == ["e2"]


def test_reruns_wait_until_a_partition_of_format_1_is_counted_again():
    stream = Stream(partitions=2)
    stream.load("entities", entries(FACTS["entities"]))
    stream.kafka.append(Outgoing(stream.topics.tallies, FACTS["tally"].encode(), b"0", 0), 0)
    stream.rebalance({stream.workers[0]: [1]})
    stream.feed("entities", claim(LATER, extractor="e1", object="X"), partition=1)
    assert stream.rerun_once() == [None]
    stream.rebalance()
    assert stream.rerun_once()[0].buffered == 4


def changes_in(example, version):
    message = f"[{version},null,[{','.join(example['changes'])}]]".encode()
    return message, unpack(message, "").changes


def test_there_is_an_example_of_every_change_and_every_kind_of_key():
    """Format 3 has examples only of the changes that it added or extended."""
    (_, old), (message, new) = changes_in(FORMAT_2, 2), changes_in(FORMAT_3, 3)
    assert set(map(type, old + new)) == set(get_args(Change))
    assert list(pack(new, None)) == [message]
    assert unpack(next(pack(old, None)), "").changes == old
    tables = (example[table] for example in (FORMAT_2, FORMAT_3) for table in TABLES)
    stored = [key for table in tables for key in entries(table)]
    named = {name: own for name, own in vars(keys).items() if name.isupper() and name != "END"}
    parts = {named.pop(name) for name in list(named) if name.endswith("_PART")}
    pinned = [*stored, *entries(STORED["entities"])]
    assert [part for part in parts if not any(keys.is_part(key, part) for key in pinned)] == []
    spaces = set(named.values())
    spaces |= {b"!owner", b"!outbox", b"!position"}
    assert [space for space in spaces if not any(key.startswith(space) for key in stored)] == []


def test_the_tables_and_tallies_of_format_2_open_whole():
    stream = Stream(None, FORMAT_2_CONFIG, partitions=1)
    for table in "locations", "entities":
        stream.load(table, entries(FORMAT_2[table]))
    for key, value in entries(FORMAT_2["tallies"]).items():
        stream.kafka.append(Outgoing(stream.topics.tallies, value, key, 0), 0)
    stream.restart(None, FORMAT_2_CONFIG)
    stream.clock.now += 60

    def say(topic, *items):
        stream.produce(topic, json.dumps(items).encode())
        stream.rerun()

    stream.kafka.topic_ids.default_factory = lambda: 2  # The input topics start afresh.
    stream.rebalance()
    moves = {1: "d", 2: "d", 3: "later", 4: "b", 5: "gone"}
    say("clusters", *({"record_id": n, "cluster_id": name} for n, name in moves.items()))
    say("records", {"cluster_id": "gone", "record_id": 5, "values": {"x": 1}})
    say("records", {"cluster_id": "k", "record_id": 6, "values": {"x": 1}})
    assert stream.values() == {
        "a": {},
        "c": {"phone": "444"},
        "d": {"phone": "555", "x": 2},
        "k": {"phone": "7", "x": 1},
        "later": {"phone": "777"},
    }
    assert (owned(stream), stream.fused()["a"]["merged_from"]) == (
        {"Oak": (["e1", "e2"], 2)},
        ["old"],
    )
    assert stream.crosswalk()[None, "4"] == "c"


def test_a_join_of_format_3_can_be_lifted():
    stream = Stream(partitions=1)
    for table in TABLES:
        stream.load(table, entries(FORMAT_3["joined"][table]))
    stream.kafka.topic_ids.clear()
    stream.kafka.topic_ids.default_factory = lambda: 2  # The input topics start afresh.
    stream.restart()
    stream.clock.now += 60
    stream.produce("clusters", b'{"cluster_id": "old", "merged_into": null}')
    stream.settle()
    assert stream.values() == {"new": {"x": 1}, "old": {"y": 2}}


@pytest.mark.parametrize(("time", "exists"), [(3_005_000, False), (3_015_000, True)])
def test_a_stored_delete_of_format_3_spares_a_later_row_of_another_key(time, exists):
    stream = Stream(partitions=1)
    stream.load("locations", entries(FORMAT_3["locations"]))
    stream.restart()
    stream.send(RecordChange(Stamp.in_log("crm", 1, 0, time), "crm", "7", "z", {"x": 1}, key=12))
    assert ("z" in stream.values()) == exists


def test_the_tables_and_tallies_of_format_3_open_whole():
    stream = Stream(partitions=1)
    for table in TABLES:
        stream.load(table, entries(FORMAT_3[table]))
    for key, value in entries(FORMAT_3["tallies"]).items():
        stream.kafka.append(Outgoing(stream.topics.tallies, value, key, 0), 0)
    stream.kafka.topic_ids.clear()
    stream.kafka.topic_ids.default_factory = lambda: 2  # The input topics start afresh.
    stream.restart()
    stream.clock.now += 60

    def say(topic, *items):
        stream.produce(topic, json.dumps(items).encode())
        stream.rerun()

    fact = {"relation": "owns", "object": "Ash", "extractor": "e1"}
    for name in "closed", "taken", "lifted":
        say("facts", fact | {"subject": name}, fact | {"subject": name, "correct": True})
    say("records", {"cluster_id": "a", "record_id": 1, "values": {"x": 2}})
    assert sorted(stream.fused()) == ["a", "dated", "lifted", "taken"]
    assert (stream.values()["a"], list(owned(stream))) == ({"phone": "555", "x": 1}, ["Oak"])
    assert list(owned(stream, "taken")) == ["Ash"]
    say("clusters", {"cluster_id": "a", "erased": True})
    say("records", *({"cluster_id": "b", "record_id": n, "values": {"x": 1}} for n in (2, 6)))
    assert sorted(stream.fused()) == ["dated", "lifted", "taken"]
    withdrawn = {"subject": "dated", "relation": "ceo", "object": "Ash", "extractor": "e1"}
    stream.send(parse_fact(withdrawn | {"doc": "d0"}, EARLIER)).rerun()
    assert b'"ceo","Ash"' not in stream.stored()
