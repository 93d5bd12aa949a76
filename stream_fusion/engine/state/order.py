"""Which of the changes to one record, claim, override, assignment or merge stands.

Of the dated changes the latest stands, and log order settles a tie. An undated one stands if it
comes later in the log than that one. So two changes at most are still in contention, one of each
sort, and `settle` folds any arrivals into those, for files and tables alike.
"""

from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from stream_fusion.engine.state.forwards import Watch
from stream_fusion.fusion.changes import (
    Assignment,
    ClaimChange,
    Merge,
    OverrideChange,
    RecordChange,
    Stamp,
)

Contender = TypeVar(
    "Contender", bound=RecordChange | ClaimChange | OverrideChange | Assignment | Merge | Watch
)


def is_later(stamp: Stamp, other: Stamp) -> bool:
    """Log order: the offset within one partition, and else Kafka's timestamp."""
    if share_a_log(stamp, other):
        return (stamp.offset, stamp.place) > (other.offset, other.place)
    return _across_logs(stamp) > _across_logs(other)


def log_time(stamp: Stamp) -> int:
    """Return Kafka's timestamp in microseconds, which orders the changes of different topics."""
    return stamp.time if stamp.timestamp is None else stamp.timestamp


def outranks(stamp: Stamp, other: Stamp) -> bool:
    if stamp.dated and other.dated and stamp.time != other.time:
        return stamp.time > other.time
    return is_later(stamp, other)


def resolve_order(held: Iterable[Contender], change: Contender) -> list[Contender]:
    """The changes in contention after one more, with the standing one first."""
    by_sort = {contender.stamp.dated: contender for contender in held}
    if rival := by_sort.get(change.stamp.dated):
        change, loser = (change, rival) if outranks(change.stamp, rival.stamp) else (rival, change)
        if not change.stamp.dated or change.stamp.time == loser.stamp.time:
            change = _not_before(change, loser.stamp)
    by_sort[change.stamp.dated] = change
    if len(by_sort) == 1:
        return [change]
    dated, undated = by_sort[True], by_sort[False]
    if is_later(undated.stamp, dated.stamp):
        # The dated one can never stand again, but its time keeps older ones out.
        return [_not_before(undated, dated.stamp), dated.emptied()]  # type: ignore[list-item]
    # The undated one stands after all if another partition still holds a newer dated change from
    # before it. A delete does not wait for that: it must leave no value behind.
    return [dated] if dated.is_empty and not undated.is_empty else [dated, undated]


def is_same(stamp: Stamp, other: Stamp) -> bool:
    """Whether two stamps are of one change, of which `settle` may have raised the timestamp."""
    return stamp is other or (stamp[:5] == other[:5] and stamp.topic_id == other.topic_id)


def share_a_log(stamp: Stamp, other: Stamp) -> bool:
    if stamp.partition != other.partition or stamp.topic != other.topic:
        return False
    if stamp.topic_id == other.topic_id:
        return True
    # Format 1 has no topic id. Lower offsets since then may be those of a topic made anew.
    return (other.timestamp is None and stamp.offset > other.offset) or (
        stamp.timestamp is None and other.offset > stamp.offset
    )


def _across_logs(stamp: Stamp) -> tuple[int, int, str]:
    return log_time(stamp), stamp.partition, stamp.topic


def _not_before(change: Contender, earlier: Stamp) -> Contender:
    """Producers' clocks can run back within a partition, which would make log order circular."""
    stamp = change.stamp
    if stamp.timestamp is None or earlier.timestamp is None:
        return change
    if earlier.timestamp <= stamp.timestamp or not share_a_log(stamp, earlier):
        return change
    return replace(change, stamp=stamp._replace(timestamp=earlier.timestamp))
