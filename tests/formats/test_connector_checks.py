import json

import pytest

from stream_fusion.core.config import TopicConfig
from stream_fusion.formats.user_topics.decoder import TopicDecoder
from stream_fusion.fusion.changes import Stamp
from tests.support.connector_events import event, with_default


def read(*messages, **settings):
    topic = TopicDecoder(TopicConfig("t", "crm", **{"format": "debezium", "types": {}} | settings))
    stamp = Stamp.in_log("t", 0, 0, 0)
    for message in messages:
        topic.decode(None, json.dumps(message).encode(), {}, stamp)
    topic.checks.report(), topic.checks.report()


@pytest.mark.parametrize(
    ("events", "warnings"),
    [
        ([event(status="new")] * 2, 1),
        ([event(status="old")], 0),
        ([event(status="new", snapshot=None)], 0),
        ([event("r", status="new", snapshot="true"), event("r", status=None)], 0),
    ],
)
def test_a_default_that_may_stand_for_null_is_reported(events, warnings, caplog):
    read(*map(with_default, events))
    assert caplog.text.count("replace.null.with.default=false") == warnings


@pytest.mark.parametrize(("before", "warnings"), [(None, 1), ({"id": 1}, 0)])
def test_an_array_that_an_update_may_have_left_out_is_reported(before, warnings, caplog):
    read(event(sums=[1.5, 2], tags=["a", "b"]), *[event("u", before, sums=None, tags=None)] * 2)
    assert caplog.text.count("REPLICA IDENTITY FULL") == warnings


def test_a_field_that_no_message_has_is_reported_once(caplog):
    fields = {
        "a": "rare",
        "b": "adress.city",
        "c": "address.city",
        "d": "empty",
        "e": "address.cty",
    }
    rows = {"address": None, "empty": None}, {"rare": 1, "address": {"city": "Oslo"}}
    read(*({"id": 1} | row for row in rows), format="json", attributes=fields)
    (warning,) = caplog.messages
    assert "has the field 'address.cty', 'adress.city'." in warning


def test_a_declared_type_that_no_message_has_is_reported(caplog):
    read(event(born=1), types={"born": "days", "bron": "days"})
    (warning,) = caplog.messages
    assert "has the field 'bron'." in warning
