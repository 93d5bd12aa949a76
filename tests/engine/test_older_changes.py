"""The count of rows that are older than what is stored, against the engine's own tables."""

import pytest

from stream_fusion.engine.older_changes import OlderChanges
from stream_fusion.formats.messages.times import row_stamp
from tests.support.identity_service import Service
from tests.support.parsers import PARSERS

RECORD = {"cluster_id": "a", "record_id": 1, "values": {"x": 1}}
FACT = {"subject": "a", "relation": "owns", "object": "Oak", "extractor": "e1", "doc": "d1"}
RETRACTION = FACT | {"doc": None, "deleted": True}
WITHDRAWAL = {"extractor": "e1", "doc": "d1", "deleted": True}
OVERRIDE = {"cluster_id": "a", "attribute": "x", "value": 1}


def on(day, item, **more):
    return item | {"updated_at": day and f"2026-01-0{day}"} | more


@pytest.mark.parametrize("is_applied", [True, False])
@pytest.mark.parametrize(
    ("topic", "stored", "sent", "older"),
    [
        ("records", [on(2, RECORD)], [on(1, RECORD), on(1, RECORD, record_id=2)], 1),
        ("records", [on(2, RECORD)], [on(2, RECORD)], 0),
        ("records", [on(2, RECORD)], [on(1, RECORD), on(None, RECORD)], 0),
        ("records", [on(2, RECORD)], [on(1, RECORD), on(2, RECORD)], 0),
        ("records", [on(3, RECORD)], [on(1, RECORD), on(2, RECORD, deleted=True)], 2),
        ("records", [on(2, RECORD, deleted=True)], [on(1, RECORD)], 1),
        ("records", [on(2, RECORD), on(None, RECORD)], [on(1, RECORD)], 1),
        ("records", [on(None, RECORD)], [on(1, RECORD)], 0),
        ("facts", [on(2, FACT)], [on(1, FACT, object="OAK"), on(1, FACT, doc="d2")], 1),
        ("facts", [on(2, FACT, start=0, deleted=True)], [on(1, FACT, start=0)], 1),
        ("facts", [on(2, RETRACTION)], [on(1, FACT), on(3, FACT, doc="d2")], 1),
        ("facts", [on(2, FACT)], [on(1, RETRACTION)], 1),
        ("facts", [on(2, FACT, correct=True)], [on(1, FACT, correct=False), on(1, FACT)], 1),
        ("facts", [on(2, FACT)], [on(1, WITHDRAWAL), on(1, WITHDRAWAL, object="Elm")], 1),
        ("facts", [on(2, FACT)], [on(2, WITHDRAWAL), on(None, WITHDRAWAL, subject="a")], 0),
        ("facts", [on(3, FACT), on(1, FACT, subject="b")], [on(2, WITHDRAWAL)], 0),
        ("facts", [on(3, FACT), on(None, FACT, subject="b")], [on(2, WITHDRAWAL)], 0),
        ("facts", [on(2, WITHDRAWAL)], [on(1, FACT), on(2, FACT, subject="b")], 1),
        ("facts", [on(2, WITHDRAWAL, subject="b"), on(None, WITHDRAWAL)], [on(1, FACT)], 0),
        ("overrides", [on(2, OVERRIDE)], [on(1, OVERRIDE, attribute=name) for name in "Xy"], 1),
    ],
)
def test_older_rows_are_counted(topic, stored, sent, older, is_applied):
    def parsed(items):
        return (PARSERS[topic](item, row_stamp(0, None)) for item in items)

    changes = OlderChanges()
    for change in parsed(sent):
        changes.add_sent(change)
    if is_applied:
        service = Service().record("a", 9, x=1).say(topic, *stored)
        for store in service.stores("locations" if topic == "records" else "entities"):
            for key, value in store.scan(b""):
                if changes.concerns(key):
                    changes.add_entry(key, value)
    else:
        for change in parsed(stored):
            changes.add_stored(change)
    assert changes.count() == older
