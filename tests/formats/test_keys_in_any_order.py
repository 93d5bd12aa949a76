"""One log gives the same records, wherever workers restart and however partitions interleave."""

import json
from random import Random

import pytest

from stream_fusion.core.config import TopicConfig
from stream_fusion.engine.locations.expiry import expire_markers
from stream_fusion.engine.locations.locator import locate
from stream_fusion.engine.locations.membership import decode_record
from stream_fusion.engine.state import keys
from stream_fusion.formats.user_topics.decoder import TopicDecoder
from stream_fusion.fusion.changes import RecordChange, Stamp
from stream_fusion.stream.memory import MemoryTable

IDS = 1, 2


def generated_log(chance):
    """Keys and rows, in the order of their timestamps. A key equals its row's id only by chance."""
    log, times = [], chance.sample(range(1, 100), 8)
    for number in range(chance.randint(2, 8)):
        if chance.random() < 0.4:
            log.append((chance.choice(IDS), None))
        else:
            row = {"id": chance.choice(IDS), "n": number, "at": 1_700_000_000 + times[number]}
            log.append((chance.choice([*IDS, 3, None]), row))
    return log


def expected_records(log, is_by_time):
    """Apply the documented rules to the log from its start to its end."""
    latest, live = {}, {}
    for key, row in log:
        if row is None:
            if key in live and latest[key][0] in (None, key):
                del live[key]
        elif not (is_by_time and row["id"] in latest and latest[row["id"]][1] > row["at"]):
            latest[row["id"]], live[row["id"]] = (key, row["at"]), row["n"]
    return {str(record_id): number for record_id, number in live.items()}


def records_after(log, topic, chance):
    partitions = {}
    for number, (key, row) in enumerate(log):
        partition = key or chance.randint(0, 3)
        stamp = Stamp.in_log("t", partition, number, (1_790_000_000 + number) * 10**6)
        message = key and str(key).encode(), row and json.dumps(row).encode(), {}, stamp
        partitions.setdefault(partition, []).append(message)
    table, decoder, read = MemoryTable(), TopicDecoder(topic), []
    while waiting := [messages for messages in partitions.values() if messages]:
        if chance.random() < 0.3:
            decoder = TopicDecoder(topic)
        read.append(chance.choice(waiting).pop(0))
        repeated = [chance.choice(read)] if chance.random() < 0.2 else []
        changes = [
            change for message in (read[-1], *repeated) for change in decoder.decode(*message)
        ]
        table.write(locate(table, changes).writes)
    stored = (decode_record(value).change for _, value in table.scan(keys.LOCATIONS))
    return {change.record_id: change.values["n"] for change in stored if not change.is_empty}


@pytest.mark.parametrize("order", ["log", "time"])
def test_restarts_and_the_order_of_partitions_change_no_record(order):
    topic = TopicConfig("t", "crm", updated_at="at", order=order)
    for seed in range(150):
        log = generated_log(chance := Random(seed))
        for _ in range(3):
            assert records_after(log, topic, chance) == expected_records(log, order == "time"), seed


def change_at(offset, time, is_delete=False, key=1):
    stamp = Stamp.in_log("t", key or 0, offset, offset)
    values = {} if is_delete else {"n": offset}
    stamp = stamp.at(time) if time else stamp
    return RecordChange(stamp, "crm", "1", None, values, key=key, key_must_match=key is not None)


def table_after(*changes):
    table = MemoryTable()
    for change in changes:
        table.write(locate(table, [change]).writes)
    return table


@pytest.mark.parametrize("is_delete", [False, True])
@pytest.mark.parametrize("place", range(3))
def test_a_delete_keeps_older_changes_from_a_row_without_a_time(place, is_delete):
    changes = [change_at(1, time=20, is_delete=True), change_at(3, time=15, is_delete=is_delete)]
    changes.insert(place, change_at(2, time=None, key=None))
    assert decode_record(table_after(*changes).get(keys.location("crm", "1"))).change.values == {
        "n": 2
    }


def test_a_marker_expires_with_the_last_of_its_deletes():
    table = table_after(change_at(1, 1), change_at(2, 2, True), change_at(9, 9, True, key=2))
    assert [len(step.writes) for at in (5, 10) for step in expire_markers(table, at)] == [0, 1]


def test_a_dated_delete_still_blocks_older_rows_after_its_tombstone():
    deletes = change_at(2, time=20, is_delete=True), change_at(3, time=None, is_delete=True)
    table = table_after(change_at(1, time=10), *deletes, change_at(4, time=15))
    assert decode_record(table.get(keys.location("crm", "1"))).change.is_empty
