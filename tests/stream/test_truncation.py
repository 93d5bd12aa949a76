"""A truncate deletes its source's earlier records, however the partitions interleave or fail."""

import json
from collections import Counter
from random import Random

import pytest

from stream_fusion.engine.locations import truncation
from stream_fusion.engine.locations.truncation import Truncations
from stream_fusion.engine.routing import LOCATIONS
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.stream.driver import Driver
from stream_fusion.stream.ports import Outgoing
from tests.support.driver_faults import Faults
from tests.support.stream import Stream
from tests.support.verifier import crosswalk_of

NOW = 1_700_000_000_000
SOURCES = {"crm": "crm", "shard": "crm", "other": "crm2"}
CONFIG = parse_config(
    {
        "topics": [
            {"topic": t, "source": s, "format": "debezium", "types": {}} for t, s in SOURCES.items()
        ]
    }
)


def event(op, number=None, lsn=None, at=NOW, cluster_id=None, **values):
    row = {"id": number, "cluster_id": cluster_id or f"c{number}", "x": "x"} | values
    rows = {"t": {}, "d": {"before": {"id": number}}}.get(op, {"after": row})
    return {"op": op, "source": {"ts_ms": at, "lsn": lsn}} | rows


def put(driver, message, partition=0, topic="crm", timestamp=NOW):
    driver.kafka.append(Outgoing(topic, json.dumps(message).encode(), None, partition), timestamp)


def live(stream):
    stream.settle()
    return sorted(stream.values())


def test_it_spares_other_sources_other_tables_and_assignments():
    stream = Stream(None, CONFIG)
    for number, topic in enumerate(SOURCES):
        put(stream, event("c", number), topic=topic)
    backfill = {"source": "crm", "record_id": 7, "cluster_id": "sent", "values": {"x": 1}}
    put(stream, backfill, topic=stream.topics.records)
    stream.produce("clusters", b'{"source": "crm", "record_id": 0, "cluster_id": "assigned"}')
    assert live(stream) == ["assigned", "c1", "c2", "sent"]
    put(stream, event("t", at=NOW + 1), timestamp=NOW + 1)
    assert live(stream) == ["c1", "c2"]
    put(stream, event("c", 0, at=NOW + 2), timestamp=NOW + 2)
    assert live(stream) == ["assigned", "c1", "c2"]


def in_binlog(message, file, pos, server_id=1):
    position = {"file": f"binlog.{file:06}", "pos": pos, "server_id": server_id}
    return message | {"source": message["source"] | position}


def at_scn(message, scn):
    return message | {"source": message["source"] | {"scn": str(scn)}}


@pytest.mark.parametrize("row_is_read_first", [False, True])
@pytest.mark.parametrize(
    ("truncate", "row", "stays"),
    [
        (in_binlog(event("t"), 9, 500), in_binlog(event("c", 1), 9, 501), True),
        (in_binlog(event("t"), 9, 500), in_binlog(event("c", 1), 10, 4), True),
        (in_binlog(event("t"), 9, 500), in_binlog(event("c", 1), 9, 499), False),
        (in_binlog(event("t"), 9, 500), in_binlog(event("c", 1, at=NOW + 1000), 8, 900), False),
        # After a failover, another server's log has other positions.
        (in_binlog(event("t"), 9, 500), in_binlog(event("c", 1, at=NOW + 1000), 1, 4, 2), True),
        (at_scn(event("t"), 999), at_scn(event("c", 1), 1000), True),
        (at_scn(event("t"), 1000), at_scn(event("c", 1), 999), False),
    ],
)
def test_the_databases_log_orders_one_second(truncate, row, stays, row_is_read_first):
    stream = Stream(None, CONFIG)
    misleading = NOW - 5 if stays else NOW + 5
    messages = [(row, 2, "crm", misleading), (truncate, 1)]
    for message in messages[:: 1 if row_is_read_first else -1]:
        put(stream, *message)
        stream.settle()
    assert live(stream) == ["c1"] * stays


HOURS = 5 * 3600 * 1000


@pytest.mark.parametrize("row_is_read_first", [False, True])
@pytest.mark.parametrize(
    ("row", "timestamp", "stays"),
    [
        (event("c", 1, lsn=99), NOW + 5, False),
        (event("c", 1, lsn=101), NOW - 5, True),
        (event("c", 1, lsn=99, at=NOW + 5), NOW, False),  # The database's clock ran back.
        (event("c", 1, lsn=1, at=NOW + HOURS), NOW + HOURS, True),  # It has a new log.
        (event("c", 1, at=NOW - 1), NOW + 5, False),
        (event("c", 1), NOW - 1, False),
        (event("c", 1), NOW + 1, True),
        (event("r", 1, at=NOW + 5), NOW - 1, False),
        (event("r", 1, lsn=99), NOW, False),
        (event("r", 1, lsn=101), NOW, True),
    ],
)
def test_a_row_in_another_partition(row, timestamp, stays, row_is_read_first):
    stream = Stream(None, CONFIG)
    messages = [(row, 2, "crm", timestamp), (event("t", lsn=100), 1)]
    for message in messages[:: 1 if row_is_read_first else -1]:
        put(stream, *message)
        stream.settle()
    assert live(stream) == ["c1"] * stays


def test_one_that_is_dated_far_ahead_deletes_nothing():
    stream = Stream(None, CONFIG)
    put(stream, event("t", at=NOW * 2), 1)
    put(stream, event("c", 1))
    assert (live(stream), len(stream.messages(stream.topics.dead_letters))) == (["c1"], 1)


def test_its_steps_are_bounded_and_leave_no_value(monkeypatch):
    monkeypatch.setattr(truncation, "SWEEP_RECORDS", 7)
    stream, sizes = Stream(None, CONFIG, partitions=1), []
    for number in range(60):
        put(stream, event("c", number, x="secret"))
    stream.settle()
    (worker,) = stream.workers
    worker.committed = lambda checkpoint, _: sizes.extend(
        len(step.outputs) for task, step in checkpoint.steps.items() if task.table == LOCATIONS
    )
    for _ in range(30):  # Each starts a sweep, and the first must still reach the end.
        put(stream, event("t"))
        worker.turn()
    assert (sum(sizes), max(sizes)) == (60, 7)
    assert (live(stream), b"secret" in stream.stored()) == ([], False)


def test_a_row_inserted_again_shows_a_skipped_truncate_and_a_repeat_does_not():
    def reported(*messages):
        stream, topics = Stream(None, CONFIG), set()
        (worker,) = stream.workers
        worker.committed = lambda checkpoint, _: topics.update(
            *(step.reinserted for step in checkpoint.steps.values())
        )
        for message in messages:
            put(stream, message)
            stream.settle()
        return topics

    first, again = event("c", 1, lsn=1), event("c", 1, lsn=3)
    assert reported(first, again) == reported(event("r", 1), again) == {"crm"}
    for between in event("d", 1, lsn=2), event("t", lsn=2), event("u", 1, lsn=4), again:
        assert not reported(*[first] * (between is not again), between, again)


def story(chance):
    """A table's events by partition, all in one millisecond; and its rows at the end."""
    table, events = {}, []
    for lsn in range(1, 25):
        number = chance.randrange(9)
        if chance.random() < 0.12:
            table.clear()
            events.append((event("t", lsn=lsn), chance.randrange(3)))
        elif number in table and chance.random() < 0.2:
            del table[number]
            events.append((event("d", number, lsn), number % 3))
        else:
            op, table[number] = "u" if number in table else "c", chance.choice("abc")
            events.append((event(op, number, lsn, cluster_id=table[number]), number % 3))
    # A connector that restarts repeats its last events, and its truncates go to any partition.
    for message, partition in events[chance.randrange(40) :]:
        events.append((message, chance.randrange(3) if message["op"] == "t" else partition))
    return [[message for message, at in events if at == own] for own in range(3)], table


def differs(seed, counts):
    chance, driver = Random(seed), Driver(None, CONFIG, workers=1 + seed % 3)
    queues, table = story(chance)
    driver.settle()
    faults = Faults(driver, chance, rate=0.03)
    while waiting := [number for number, queue in enumerate(queues) if queue]:
        number = chance.choice(waiting)
        for _ in range(min(chance.randint(1, 5), len(queues[number]))):
            put(driver, queues[number].pop(0), number)
        faults.turn(), faults.turn()
    faults.end()
    driver.settle()
    counts += faults.counts
    fused = dict(driver.history()).items()
    members = {m["record_id"]: name for name, own in fused if own for m in own["members"]}
    rows = crosswalk_of((m.key, m.value) for m in driver.messages(driver.topics.crosswalk))
    expected = {str(number): name for number, name in table.items()}
    return (members, {key[1]: name for key, name in rows.items()}) != (expected, expected)


@pytest.fixture
def short_sweeps(monkeypatch):
    monkeypatch.setattr(truncation, "SWEEP_RECORDS", 1)


@pytest.mark.long
def test_under_any_schedule_of_faults_the_records_end_as_the_table(short_sweeps):
    counts = Counter()
    assert [seed for seed in range(120) if differs(seed, counts)] == []
    assert min(counts[kind] for kind in Faults.KINDS) > 30


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [(Truncations, "sweep", lambda _: []), (truncation, "_database_order", lambda *_: 0)],
)
def test_the_schedules_need_the_sweep_and_the_databases_order(
    short_sweeps, monkeypatch, owner, name, broken
):
    monkeypatch.setattr(owner, name, broken)
    assert any(differs(seed, Counter()) for seed in range(120))
