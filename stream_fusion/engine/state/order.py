"""This module decides which change to a record, claim, override, assignment or merge is current.

A change is *dated* if it has an `updated_at`. Of the dated changes the latest is current, and log
order breaks a tie. An undated change is current if it comes later in the log than that one. So at
most two changes need to be kept, one dated and one undated. These are the *contenders*, and
`resolve_order` reduces any sequence of changes to them, for files and tables alike.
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
    """Return whether `stamp` comes after `other` in log order.

    Log order is the offset within one partition, and otherwise Kafka's timestamp.
    """
    if share_a_log(stamp, other):
        return (stamp.offset, stamp.place) > (other.offset, other.place)
    return _across_logs(stamp) > _across_logs(other)


def log_time(stamp: Stamp) -> int:
    """Return Kafka's timestamp in microseconds, which orders the changes of different topics."""
    return stamp.time if stamp.timestamp is None else stamp.timestamp


def outranks(stamp: Stamp, other: Stamp) -> bool:
    """Return whether `stamp` wins over `other`: by time if both are dated, else by log order."""
    if stamp.dated and other.dated and stamp.time != other.time:
        return stamp.time > other.time
    return is_later(stamp, other)


def resolve_order(contenders: Iterable[Contender], change: Contender) -> list[Contender]:
    """Add a change to the contenders, and return the new contenders, the current one first."""
    by_is_dated = {contender.stamp.dated: contender for contender in contenders}
    if previous := by_is_dated.get(change.stamp.dated):
        change, loser = (
            (change, previous) if outranks(change.stamp, previous.stamp) else (previous, change)
        )
        if not change.stamp.dated or change.stamp.time == loser.stamp.time:
            change = _not_before(change, loser.stamp)
    by_is_dated[change.stamp.dated] = change
    if len(by_is_dated) == 1:
        return [change]
    dated, undated = by_is_dated[True], by_is_dated[False]
    if is_later(undated.stamp, dated.stamp):
        # The dated one can never be current again, but its time keeps older ones out.
        return [_not_before(undated, dated.stamp), dated.emptied()]  # type: ignore[list-item]
    # The undated one becomes current if another partition still holds a newer dated change from
    # before it. A delete does not wait for that: it must leave no value behind.
    return [dated] if dated.is_empty and not undated.is_empty else [dated, undated]


def is_same(stamp: Stamp, other: Stamp) -> bool:
    """Return whether two stamps belong to the same change.

    Kafka's timestamp is not compared, since `resolve_order` may have raised it.
    """
    if stamp.offset != other.offset:
        return False
    return stamp is other or (stamp[:5] == other[:5] and stamp.topic_id == other.topic_id)


def share_a_log(stamp: Stamp, other: Stamp) -> bool:
    """Return whether two stamps are from the same partition, so that their offsets compare."""
    if stamp.partition != other.partition or stamp.topic != other.topic:
        return False
    if stamp.topic_id == other.topic_id:
        return True
    # Format 1 has no topic id. Lower offsets since then may be those of a topic made anew.
    return (other.timestamp is None and stamp.offset > other.offset) or (
        stamp.timestamp is None and other.offset > stamp.offset
    )


def _across_logs(stamp: Stamp) -> tuple[int, int, str]:
    """Return the sort key that orders changes from different partitions."""
    return log_time(stamp), stamp.partition, stamp.topic


def _not_before(change: Contender, earlier: Stamp) -> Contender:
    """Raise the change's Kafka timestamp to that of an earlier change in its partition.

    Producers' clocks can run back within a partition, which would make log order circular.
    """
    stamp = change.stamp
    if stamp.timestamp is None or earlier.timestamp is None:
        return change
    if earlier.timestamp <= stamp.timestamp or not share_a_log(stamp, earlier):
        return change
    return replace(change, stamp=stamp._replace(timestamp=earlier.timestamp))
