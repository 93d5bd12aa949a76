"""Format 1 kept a record's values only with its entity, and the migration fetches them."""

import json

import pytest
from msgspec.structs import replace

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.locations.membership import decode_record
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.latest import Membership
from stream_fusion.fusion.changes import Assignment, Stamp
from stream_fusion.stream.ports import Outgoing
from tests.support.stored_formats import STORED, entries
from tests.support.stream import Stream

RECORD = keys.location("crm", "1")
ENTITYS_COPY = keys.named(keys.PARTS, "a") + keys.RECORD_PART + RECORD


def opened(locations, entities, feed=None):
    stream = Stream(partitions=1)
    stream.load("locations", locations)
    stream.load("entities", entities)
    if feed:
        stream.kafka.append(Outgoing(stream.topics.feeds["entities"], feed, None, 0), 0)
    stream.restart()
    stream.settle()
    return stream


def stored_values(stream):
    return decode_record(stream.stores("locations")[0].get(RECORD)).change.values


@pytest.mark.parametrize("is_in_feed", [False, True])
def test_the_values_come_from_the_entity_or_from_its_feed(is_in_feed):
    entities, feed = entries(STORED["entities"]), None
    if is_in_feed:
        feed = b"[1,null,[%b]]" % entities.pop(ENTITYS_COPY)
    stream = opened(entries(STORED["locations"]), entities, feed)
    assert stored_values(stream) == {"x": "1", "y": [2]}


def test_a_record_that_waited_for_its_values_moves_to_its_assigned_cluster():
    locations = entries(STORED["locations"])
    assignment = Assignment(Stamp.in_log("t", 0, 0, 5), "crm", "1", "b")
    waiting = replace(decode_record(locations[RECORD]), membership=Membership((assignment,)))
    request = json.dumps([2, None, [[17, "a", "crm", "1"]]], separators=(",", ":")).encode()
    stream = opened(locations | {RECORD: encode(waiting)}, entries(STORED["entities"]), request)
    assert (stream.values()["b"]["y"], "y" in stream.values()["a"]) == ([2], False)
    assert stream.crosswalk()["crm", "1"] == "b"
    assert stream.messages(stream.topics.dead_letters) == []
