"""How a row's values follow it to a new primary key.

The change comes as a delete and an insert, whose large columns are left out. Their records lie in
any two partitions, so the old one sends its values to the new, which may get them before or after
its insert. The moves from one key to another are paired in order. Its assignments follow too.
"""

from typing import Any

from msgspec.structs import replace

from stream_fusion.engine.state.forwards import Change, PrimaryKeyChange
from stream_fusion.engine.state.latest import Awaited, CurrentRecord
from stream_fusion.engine.state.order import is_later
from stream_fusion.fusion.changes import Assignment, RecordChange, Stamp

# A delete and its insert are produced together. A half that a restarted connector repeated has no
# partner, and must not take that of a later move.
_PAIRED_MICROSECONDS = 600 * 10**6


def after_change(
    before: CurrentRecord | None, record: CurrentRecord, sent: list[Change]
) -> CurrentRecord:
    """`record` has a new standing change."""
    change = record.change
    if record.handovers:  # Those whose insert would have come by now are dropped.
        oldest = (change.stamp.timestamp or 0) - _PAIRED_MICROSECONDS
        waiting = (each for each in record.handovers if (each.stamp.timestamp or 0) >= oldest)
        record = replace(record, handovers=tuple(waiting))
    if change.is_empty:
        if before and before.change.is_empty and before.change.next_id == change.next_id:
            return record  # The tombstone after a delete event.
        is_whole = all(each.ended_by for each in record.awaited)
        _send(change, before.change.values if before else {}, True, is_whole, sent)
        if own := record.membership:
            held = (layer[0] for layer in (own.assignments, own.pins) if layer)
            sent += (each for standing in held for each in passed_on(standing, change))
        awaited = (replace(each, ended_by=each.ended_by or change) for each in record.awaited)
        return replace(record, awaited=tuple(awaited))
    if change.former_id is None:
        return record
    record = replace(record, awaited=(*record.awaited, Awaited(change.stamp, change.former_id)))
    for early in record.handovers:
        if early.former_id == change.former_id and _are_close(early.stamp, change.stamp):
            others = tuple(each for each in record.handovers if each is not early)
            return receive(replace(record, handovers=others), early, sent)
    return record


def passed_on(assignment: Assignment, standing: RecordChange) -> list[Assignment]:
    """For the key that the row has gone to, if it has. It counts as made no earlier than that."""
    if not standing.is_empty or standing.next_id in (None, standing.record_id):
        return []
    stamp = assignment.stamp
    if not is_later(stamp, standing.stamp):
        stamp = standing.stamp._replace(dated=False)
    elif stamp.topic == standing.stamp.topic:
        return []  # It came with another row, which is about to take this key.
    return [replace(assignment, stamp=stamp, record_id=standing.next_id or "")]


def receive(record: CurrentRecord, handover: PrimaryKeyChange, sent: list[Change]) -> CurrentRecord:
    awaited = next((each for each in record.awaited if _is_for(handover, each)), None)
    if awaited is None:
        return replace(record, handovers=_kept(record.handovers, handover))
    if awaited.ended_by:
        _send(awaited.ended_by, handover.values, False, handover.is_whole, sent)
    else:
        record = _filled(record, awaited.insert, handover.values)
    rest = [] if handover.is_whole else [replace(awaited, delete=handover.stamp)]
    return replace(record, awaited=(*rest, *(e for e in record.awaited if e is not awaited)))


def _is_for(handover: PrimaryKeyChange, awaited: Awaited) -> bool:
    if not handover.is_first:
        return awaited.delete == handover.stamp
    is_free = awaited.delete is None and awaited.former_id == handover.former_id
    return is_free and _are_close(awaited.insert, handover.stamp)


def _kept(
    early: tuple[PrimaryKeyChange, ...], new: PrimaryKeyChange
) -> tuple[PrimaryKeyChange, ...]:
    if new.is_first:
        return *early, new
    return tuple(
        replace(each, values=new.values | each.values, is_whole=new.is_whole)
        if each.stamp == new.stamp
        else each
        for each in early
    )


def _filled(record: CurrentRecord, insert: Stamp, offered: dict[str, Any]) -> CurrentRecord:
    """The attributes of which nothing has been said since the insert take the offered values."""
    inherited = record.inherited or {}
    taken = {
        name: offered[name]
        for name, known_at in inherited.items()
        if name in offered and (known_at is None or is_later(insert, known_at))
    }
    return replace(
        record,
        change=replace(record.change, values=record.change.values | taken),
        inherited=inherited | dict.fromkeys(taken, insert) or None,
    )


def _send(
    delete: RecordChange, values: dict[str, Any], is_first: bool, whole: bool, sent: list[Change]
) -> None:
    if delete.next_id is not None:
        ids = delete.source, delete.next_id, delete.record_id
        sent.append(PrimaryKeyChange(delete.stamp, *ids, values, is_first, whole))


def _are_close(first: Stamp, second: Stamp) -> bool:
    return abs((first.timestamp or 0) - (second.timestamp or 0)) <= _PAIRED_MICROSECONDS
