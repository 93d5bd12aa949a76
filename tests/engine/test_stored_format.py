"""What format 1 stored must open in every later release. Never regenerate format-1.json."""

import json
from pathlib import Path

from stream_fusion.engine.changes import RecordChange, Stamp
from stream_fusion.formats.envelopes import cluster_partition, record_partition, unpack
from stream_fusion.formats.messages import parse_fact, parse_override, parse_record
from tests.engine.stream import Stream

STORED = json.loads(Path(__file__).with_name("format-1.json").read_text())
LATER, EARLIER = Stamp(100, 0, 0, 0, "t"), Stamp(0, 0, 0, 0, "t")


def opened():
    stream = Stream(partitions=1)
    for table, name in (stream.locations[0], "locations"), (stream.entities[0], "entities"):
        table |= {key.encode("latin-1"): value.encode() for key, value in STORED[name].items()}
    stream.restart()
    return stream


def test_the_tables_open_whole():
    stream = opened()
    stream.send(parse_record({"cluster_id": "a", "record_id": 3, "values": {"v": 0}}, EARLIER))
    stream.send(parse_record({"record_id": 2, "deleted": True}, LATER))
    retraction = {"extractor": "e2", "subject": "a", "relation": "owns", "object": "x"}
    stream.send(parse_fact(retraction | {"deleted": True}, LATER)).rerun()
    fused = dict(stream.history)["a"]
    assert fused["values"] == {"x": "9", "y": [2]}
    assert fused["facts"]["owns"][0]["extractors"] == ["e1"]
    assert stream.history[0][1]["version"] == 4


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
    assert (record_partition(changes[0], 1000), cluster_partition("é", 1000)) == (766, 326)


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
    stream.commit(stream.entities[0], stream.engines[0].take_over(["a"]))
    assert stream.values()["a"] == {"x": "9", "y": [2], "z": 3}


def test_a_flattened_row_whose_values_format_1_did_not_keep_is_refused_until_it_comes_whole():
    stream, later = opened(), Stamp.in_log("t", 0, 1, timestamp=100)
    stream.send(RecordChange(later, "crm", "1", "a", {"x": "2"}, unavailable=("y",)))
    assert ["snapshot" in rejection.detail for rejection in stream.rejections] == [True]
    assert stream.history == []
