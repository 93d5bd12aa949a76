"""What format 1 stored must open in every later release. Never regenerate the format-1 files."""

import json
from pathlib import Path

import pytest

from stream_fusion.formats.envelopes import unpack
from stream_fusion.formats.messages import parse_fact, parse_override, parse_record
from stream_fusion.fusion.changes import RecordChange, Stamp
from stream_fusion.stream.ports import Outgoing
from stream_fusion.stream.topology import partition_of, record_key
from tests.engine.stream import Stream

STORED = json.loads(Path(__file__).with_name("format-1.json").read_text())
FACTS = json.loads(Path(__file__).with_name("format-1-facts.json").read_text())
POSITION = (
    b'{"format":1,"offset":0,"partitions":1,"ids":{},"fused_id":"entities","fused_partitions":1}'
)
LATER, EARLIER = Stamp(100, 0, 0, 0, "t"), Stamp(0, 0, 0, 0, "t")


def entries(stored):
    return {key.encode("latin-1"): value.encode() for key, value in stored.items()}


def opened():
    stream = Stream(partitions=1)
    for table in "locations", "entities":
        stream.load(table, entries(STORED[table]) | {b"!position": POSITION})
    stream.restart()
    return stream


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


def test_a_flattened_row_whose_values_format_1_did_not_keep_is_refused_until_it_comes_whole():
    stream, later = opened(), Stamp.in_log("t", 0, 1, timestamp=100)
    stream.send(RecordChange(later, "crm", "1", "a", {"x": "2"}, unavailable=("y",)))
    assert ["snapshot" in rejection.detail for rejection in stream.rejections] == [True]
    assert stream.values()["a"]["x"] == "9"
    assert b'"x":"2"' not in stream.stored()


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


def test_reruns_wait_until_a_partition_of_format_1_is_counted_again():
    stream = Stream(partitions=2)
    stream.load("entities", entries(FACTS["entities"]))
    stream.kafka.append(Outgoing(stream.topics.tallies, FACTS["tally"].encode(), b"0", 0), 0)
    stream.rebalance({stream.workers[0]: [1]})
    stream.feed("entities", claim(LATER, extractor="e1", object="X"), partition=1)
    assert stream.rerun_once() == [None]
    stream.rebalance()
    assert stream.rerun_once()[0].buffered == 4
