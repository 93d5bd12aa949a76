"""The guarantee, under seeded schedules of faults between any two steps of the real loop."""

from collections import Counter
from random import Random

import pytest

from stream_fusion.core.config import Config, GoldenConfig
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.stream import checkpoint, schedule, takeover
from stream_fusion.stream.driver import Driver
from stream_fusion.stream.memory import MemoryBroker
from stream_fusion.stream.position import Position
from stream_fusion.stream.task import Task
from tests.support.driver_faults import Faults
from tests.support.stories import story
from tests.support.verifier import (
    crosswalk_differences,
    crosswalk_of,
    differences,
    golden_differences,
    golden_of,
)

GOLDEN = Config(golden=GoldenConfig(columns=("x",)))


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Each entity is fused once for all schedules, and a few messages make a backlog."""
    known, real = {}, Fuser.fuse

    def fuse(fuser, entities):
        for entity in entities:
            said = sorted((r.record_id, r.values["x"]) for r in entity.records)
            said += [override.value for override in entity.overrides] + entity.merged_from
            if (key := (entity.cluster_id, *said)) not in known:
                (known[key],) = real(fuser, [entity])
            yield known[key]

    monkeypatch.setattr(Fuser, "fuse", lambda *arguments: list(fuse(*arguments)))
    monkeypatch.setattr(schedule, "FETCH_BYTES", 200)
    monkeypatch.setattr(schedule, "GATHER_SECONDS", 2)
    monkeypatch.setattr(schedule, "_PIECE_BYTES", 100)


def problems_of(seed, counts):
    chance, driver = Random(seed), Driver(None, GOLDEN, partitions=2, workers=1 + bool(seed % 4))
    messages, expected = story(seed % 40)
    faults, pending = Faults(driver, chance, rate=0.04), messages[::-1]

    def produce():
        for _ in range(min(chance.choice([0, 0, 1, 1, 3]), len(pending))):
            driver.produce(*pending.pop(), partition=seed % 2)

    faults.meanwhile = produce
    driver.settle = with_rate(faults, 0, driver.settle)
    driver.settle()
    while pending:
        produce()
        faults.turn(), faults.turn()
        if seed % 3 == 0 and chance.random() < 0.15:
            disk, unsent = faults.back_up_kafka(), list(pending)
            for _ in range(chance.randrange(1, 20)):
                produce()
                faults.turn()
            faults.restore_kafka(disk)
            pending[:] = unsent  # The user sends again what Kafka has lost.
    faults.end()
    driver.settle()
    counts += faults.counts
    problems = [] if len(driver.messages(driver.topics.dead_letters)) == 1 else ["letters"]
    for uncommitted in False, True:
        problems += differences(driver.history(uncommitted=uncommitted), expected)
        rows = driver.messages(driver.topics.crosswalk, uncommitted=uncommitted)
        problems += crosswalk_differences(crosswalk_of((m.key, m.value) for m in rows), expected)
        rows = driver.messages(driver.topics.golden, uncommitted=uncommitted)
        problems += golden_differences(golden_of((m.key, m.value) for m in rows), expected, ["x"])
    return problems


def with_rate(faults, rate, work):
    def run():
        usual, faults.rate = faults.rate, rate
        work()
        faults.rate = usual

    return run


@pytest.mark.long
def test_no_schedule_loses_or_outdates_anything():
    counts = Counter()
    assert [(seed, found) for seed in range(600) if (found := problems_of(seed, counts))] == []
    assert min(counts[kind] for kind in [*Faults.KINDS, "restore_kafka"]) > 200


def without_the_groups_fence(monkeypatch):
    real = MemoryBroker._transact

    def transact(broker, _, *arguments):
        return real(broker, broker._kafka.generation, *arguments)

    monkeypatch.setattr(MemoryBroker, "_transact", transact)


def without_waiting_for_the_former_owner(monkeypatch):
    monkeypatch.setattr(MemoryBroker, "committed", lambda broker, _: dict(broker._kafka.commits))


def without_the_outbox(monkeypatch):
    monkeypatch.setattr(takeover, "stored_outbox", lambda _: ([], {}))


def without_catching_up(monkeypatch):
    real = Task.catch_up
    monkeypatch.setattr(Task, "catch_up", lambda task, mark: (real(task, mark), task.run()))


def without_verifying_local_copies(monkeypatch):
    monkeypatch.setattr(Task, "begin_restore", lambda *_: None)


def with_only_a_check_of_the_changelogs_end(monkeypatch):
    monkeypatch.setattr(Position, "includes", lambda *_: True)


def with_the_table_ahead_of_the_changelog(monkeypatch):
    real = checkpoint._changelogs

    def changelogs(writes):
        for task, own in writes.items():
            task.store.write(own)
        return real(writes)

    monkeypatch.setattr(checkpoint, "_changelogs", changelogs)
    without_verifying_local_copies(monkeypatch)


@pytest.mark.parametrize(
    "break_it",
    [
        without_the_groups_fence,
        without_waiting_for_the_former_owner,
        without_the_outbox,
        without_catching_up,
        without_verifying_local_copies,
        with_only_a_check_of_the_changelogs_end,
        with_the_table_ahead_of_the_changelog,
    ],
)
@pytest.mark.long
def test_the_schedules_need_each_safeguard(monkeypatch, break_it):
    break_it(monkeypatch)
    assert any(problems_of(seed, Counter()) for seed in range(5000))
