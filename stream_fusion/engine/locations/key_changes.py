"""A row's values follow it to a new primary key.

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


def track_key_change(
    before: CurrentRecord | None, record: CurrentRecord, sent: list[Change]
) -> CurrentRecord:
    """Handle a record's new current change, if it is one half of a change of primary key.

    A delete sends the row's values and assignments to the new key. An insert takes the values if
    they have come, and otherwise waits for them. Return the updated record.
    """
    change = record.change
    if record.early_values:  # Those whose insert would have come by now are dropped.
        oldest = (change.stamp.timestamp or 0) - _PAIRED_MICROSECONDS
        waiting = (early for early in record.early_values if (early.stamp.timestamp or 0) >= oldest)
        record = replace(record, early_values=tuple(waiting))
    if change.is_empty:
        if before and before.change.is_empty and before.change.next_id == change.next_id:
            return record  # The tombstone after a delete event.
        is_whole = all(move.ended_by for move in record.awaited)
        _send_values(change, before.change.values if before else {}, True, is_whole, sent)
        if membership := record.membership:
            assignments = (layer[0] for layer in (membership.assignments, membership.pins) if layer)
            sent += (
                moved
                for assignment in assignments
                for moved in assignments_for_new_key(assignment, change)
            )
        awaited = (replace(move, ended_by=move.ended_by or change) for move in record.awaited)
        return replace(record, awaited=tuple(awaited))
    if change.former_id is None:
        return record
    record = replace(record, awaited=(*record.awaited, Awaited(change.stamp, change.former_id)))
    for early in record.early_values:
        if early.former_id == change.former_id and _are_close(early.stamp, change.stamp):
            others = tuple(other for other in record.early_values if other is not early)
            return receive_values(replace(record, early_values=others), early, sent)
    return record


def assignments_for_new_key(assignment: Assignment, current: RecordChange) -> list[Assignment]:
    """Return a copy of the assignment for the row's new key, or nothing if it has none.

    The copy counts as made no earlier than the change of key. A later assignment from the row's own
    topic is not copied, since it belongs to another row.
    """
    if not current.is_empty or current.next_id in (None, current.record_id):
        return []
    stamp = assignment.stamp
    if not is_later(stamp, current.stamp):
        stamp = current.stamp._replace(dated=False)
    elif stamp.topic == current.stamp.topic:
        return []  # It came with another row, which is about to take this key.
    return [replace(assignment, stamp=stamp, record_id=current.next_id or "")]


def receive_values(
    record: CurrentRecord, key_change: PrimaryKeyChange, sent: list[Change]
) -> CurrentRecord:
    """Return the record after it has received the values from its former key.

    They are stored if the insert has yet to come, and passed on if the row has moved again.
    """
    awaited = next((move for move in record.awaited if _is_for(key_change, move)), None)
    if awaited is None:
        return replace(record, early_values=_store_early(record.early_values, key_change))
    if awaited.ended_by:
        _send_values(awaited.ended_by, key_change.values, False, key_change.is_whole, sent)
    else:
        record = _fill_unavailable(record, awaited.insert, key_change.values)
    rest = [] if key_change.is_whole else [replace(awaited, delete=key_change.stamp)]
    return replace(
        record, awaited=(*rest, *(move for move in record.awaited if move is not awaited))
    )


def _is_for(key_change: PrimaryKeyChange, awaited: Awaited) -> bool:
    """Return whether these are the values that the insert is waiting for."""
    if not key_change.is_first:
        return awaited.delete == key_change.stamp
    is_free = awaited.delete is None and awaited.former_id == key_change.former_id
    return is_free and _are_close(awaited.insert, key_change.stamp)


def _store_early(
    early: tuple[PrimaryKeyChange, ...], new: PrimaryKeyChange
) -> tuple[PrimaryKeyChange, ...]:
    """Add values to those that came before their insert. A follow-up joins its first message."""
    if new.is_first:
        return *early, new
    return tuple(
        replace(stored, values=new.values | stored.values, is_whole=new.is_whole)
        if stored.stamp == new.stamp
        else stored
        for stored in early
    )


def _fill_unavailable(
    record: CurrentRecord, insert: Stamp, offered: dict[str, Any]
) -> CurrentRecord:
    """Give the offered values to the attributes that have had no value since the insert."""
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


def _send_values(
    delete: RecordChange, values: dict[str, Any], is_first: bool, whole: bool, sent: list[Change]
) -> None:
    """Send a deleted row's values to its new key, if the delete names one."""
    if delete.next_id is not None:
        ids = delete.source, delete.next_id, delete.record_id
        sent.append(PrimaryKeyChange(delete.stamp, *ids, values, is_first, whole))


def _are_close(first: Stamp, second: Stamp) -> bool:
    """Return whether two changes are close enough in time to be halves of one change of key."""
    return abs((first.timestamp or 0) - (second.timestamp or 0)) <= _PAIRED_MICROSECONDS
