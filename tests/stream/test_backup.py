"""A backup taken between any two steps of busy workers, and restored on other partitions."""

from random import Random

import pytest

from stream_fusion.backup.repartition import VERSION_STEP
from stream_fusion.backup.snapshot import Snapshot
from stream_fusion.core.config import Config
from stream_fusion.core.json_codec import encode
from stream_fusion.stream.driver import Driver
from tests.support.backups import restored, snapshot_of
from tests.support.driver_faults import Faults
from tests.support.stories import story
from tests.support.stream import Stream
from tests.support.verifier import crosswalk_differences, differences


def problems_of(seed):
    chance, old = Random(seed), Driver(partitions=2, workers=2)
    messages, expected = story(seed % 40)
    old.settle()
    faults, pending = Faults(old, chance, rate=0.01), messages[::-1]

    def go_on():
        if pending and chance.random() < 0.5:
            old.produce(*pending.pop(), partition=seed % 2)
        if chance.random() < 0.7:
            faults.turn()

    for _ in range(chance.randrange(20)):
        go_on()
    snapshot = snapshot_of(old, go_on)
    while pending:
        go_on()
    new = restored(old, snapshot, chance.choice([1, 3]))
    history = old.history() + new.history()
    fallen = [problem for problem in differences(history, expected) if "version" in problem]
    wrong = differences(new.history(), expected) + crosswalk_differences(new.crosswalk(), expected)
    return fallen + wrong


@pytest.mark.long
def test_every_backup_of_a_busy_service_is_consistent():
    assert [(seed, found) for seed in range(120) if (found := problems_of(seed))] == []


@pytest.mark.parametrize("name", ["_late", "in_flight"])
def test_the_backups_need_the_cut_and_the_changes_in_flight(monkeypatch, name):
    nothing = property(lambda _: set(), lambda *_: None) if name == "_late" else lambda *_: []
    monkeypatch.setattr(Snapshot, name, nothing, raising=False)
    assert any(map(problems_of, range(500)))


def test_facts_and_waiting_records_are_counted_again_on_the_new_partitions():
    old = Stream(None, Config(), workers=2)
    facts = [
        {"extractor": name, "subject": f"s{n}", "relation": "in", "object": f"o{n + wrong}"}
        for n in range(30)
        for name, wrong in [("a", 0), ("b", 0), ("c", n % 2 * 100)]
    ]
    old.produce("facts", encode(facts))
    waiting = [{"cluster_id": None, "record_id": n, "values": {"x": n}} for n in range(9)]
    old.produce("records", encode(waiting))
    old.rerun()
    new = restored(old, snapshot_of(old), 5)
    for stream in old, new:
        stream.produce("facts", encode(facts[0] | {"subject": "late", "correct": None}))
        stream.produce(
            "facts", encode({"subject": "s1", "relation": "in", "object": "x", "correct": True})
        )
        stream.rerun()
    assert differences(new.history(), old.fused().values()) == []
    assert sum(report.buffered for report in new.rerun_once()) == sum(
        report.buffered for report in old.rerun_once()
    )
    assert sum(int(store.get(b"waiting") or 0) for store in new.stores("locations")) == 9
    assert min(fused["version"] for _, fused in new.history()) > VERSION_STEP


def test_a_restored_join_keeps_redirecting_and_can_be_lifted():
    def record(cluster_id, attribute):
        return encode({"cluster_id": cluster_id, "record_id": attribute, "values": {attribute: 1}})

    old = Stream()
    old.produce("clusters", encode({"cluster_id": "b", "merged_into": "a", "pinned": True}))
    old.produce("records", record("a", "x"))
    old.produce("records", record("b", "y"))
    old.settle()
    new = restored(old, snapshot_of(old), 3)
    new.produce("records", record("b", "z"))
    new.settle()
    assert new.values() == {"a": {"x": 1, "y": 1, "z": 1}}
    new.produce("clusters", encode({"cluster_id": "b", "merged_into": None}))
    new.settle()
    assert new.values() == {"a": {"x": 1}, "b": {"y": 1, "z": 1}}
