"""What a worker logs and exports about holds, models and deletes."""

import logging

import pytest
from msgspec.structs import replace
from prometheus_client import CollectorRegistry

from stream_fusion.fusion.changes import RecordChange, Stamp, Truncation
from stream_fusion.learning.service_models import HoldRevision, Publication, Rollback, ServiceModels
from stream_fusion.worker.instruments import Instruments
from stream_fusion.worker.mass_deletes import MassDeletes
from stream_fusion.worker.model_changes import ModelChanges
from tests.support.learning import hold

STAMP = Stamp(0, 0, 0, 0, "")


@pytest.fixture
def registry(caplog):
    caplog.set_level(logging.INFO, "stream_fusion")
    return CollectorRegistry()


def samples(registry, name):
    found = (sample for family in registry.collect() for sample in family.samples)
    return [(s.labels, s.value) for s in found if s.name == f"stream_fusion_{name}"]


def following(registry):
    service, changes = ServiceModels(), ModelChanges(Instruments(registry))
    changes.note(service)

    def apply(event):
        service.apply(event)
        changes.note(service)
        changes.note(service)

    return apply


def test_a_hold_is_logged_once_and_exported_until_it_is_released(registry, caplog):
    apply, made = following(registry), hold(reason="Bad\nload", changes=1200)
    apply(HoldRevision(made, by_person=True))
    assert caplog.messages == [
        "The hold h1 sets aside about 1,200 changes by erp to any attribute, from "
        "2025-01-11T00:00:00+00:00 until 2025-01-21T00:00:00+00:00. Bad load"
    ]
    ((labels, count),) = samples(registry, "hold_changes")
    assert (labels["source"], labels["from"][:10], count) == ("erp", "2025-01-11", 1200)
    apply(HoldRevision(replace(made, state="released"), by_person=True))
    assert "h1 is released" in caplog.messages[1] and samples(registry, "hold_changes") == []
    assert ({"state": "released"}, 1) in samples(registry, "holds")


def test_each_change_of_model_is_logged_and_the_last_is_exported(registry, caplog):
    apply, model = following(registry), Publication("record", "m1", "", 1, 10**6, "trained", "New.")
    apply(model)
    apply(replace(model, id="m2", is_proposal=True))
    apply(Rollback("record", "m1", 2 * 10**6))
    assert caplog.messages == [
        "The record model m1 was trained. New.",
        "The record model m2 was proposed. New.",
        "The record model m1 was withdrawn. It was rolled back.",
    ]
    exported = samples(registry, "model_change_time_seconds")
    assert [(labels["action"], time) for labels, time in exported] == [
        ("withdrawn", 2),
        ("proposed", 1),
    ]


def deletes(source, count, **more):
    return [RecordChange(STAMP, source, str(n), None, {}, **more) for n in range(count)]


def alarmed(registry):
    return [labels["source"] for labels, is_on in samples(registry, "mass_deletes") if is_on]


def test_only_far_more_deletes_than_usual_raise_the_alarm(registry, caplog):
    watch = MassDeletes(Instruments(registry))
    watch.add([*deletes("crm", 60), *deletes("erp", 10), *deletes("web", 500, next_id="n")], 0)
    watch.add([*deletes("crm", 200), *deletes("erp", 200)], 5000)
    watch.add(deletes("erp", 200), 5001)
    assert alarmed(registry) == ["erp"] and len(caplog.messages) == 1
    assert "'erp' has deleted 200 records" in caplog.text
    watch.expire(9000)
    watch.add([Truncation(STAMP, "web", None)], 9000)
    assert alarmed(registry) == ["web"]
