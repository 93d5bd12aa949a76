"""This module applies erasures and lifts to one entity, and enforces them on later changes."""

from collections.abc import Sequence

from msgspec.structs import replace

from stream_fusion.engine.entities.part_edits import PartEdits
from stream_fusion.engine.facts.erased_ids import (
    bars_content_ids,
    entered_at,
    is_content_id,
    keeps_out,
    note_kept_out,
    was_deleted_at,
)
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import DeletedRecord, Exclusion, FactErasure, Inheritance
from stream_fusion.engine.state.order import is_later, log_time
from stream_fusion.engine.state.parts import key_of, records_among
from stream_fusion.fusion.changes import Erasure, OverrideChange, RecordChange


def apply_erasures(parts: PartEdits, erasures: Sequence[Erasure]) -> Erasure | None:
    """Apply erasures and lifts to an entity, and return its last erasure if that is new.

    Call this once the batch's records are in the parts, since it also checks those against an
    earlier erasure.
    """
    for erasure in erasures:
        if erasure.lifted:
            _lift(parts, erasure)
        else:
            _erase(parts, erasure)
    if not (erased := parts.get(keys.ERASED_ID_PART, FactErasure)):
        return None
    last = parts.get(keys.ERASURE_PART, Erasure)
    is_new = last != parts.get_stored(keys.ERASURE_PART)
    if not erased.lift:
        erased = _screen_records(parts, erased, is_new)
    if erased != parts.get_stored(keys.ERASED_ID_PART):
        set_id_state(parts, erased, is_new=is_new)
    return last if is_new else None


def set_id_state(parts: PartEdits, erased: FactErasure, *, is_new: bool) -> None:
    """Store an erased id's state, send it to all partitions, and remove the overrides it bars.

    `is_new` says whether the erasure itself came with these edits.
    """
    parts.put(erased)
    parts.forwards.append(erased)
    _remove_overrides(parts, erased, is_new)


def _erase(parts: PartEdits, erasure: Erasure) -> None:
    """Close the id, exclude its records, and pass the erasure on to the ids merged into it.

    Records, placements and facts are removed later, when their own tables say so.
    """
    is_latest = _is_after_last_erasure(parts, erasure)
    records = parts.members() if erasure.records is None and is_latest else erasure.records
    for record in records or ():
        _exclude(parts, Exclusion(erasure.stamp, *record, lifted=False))
    if not is_latest:
        return
    erased = FactErasure(erasure.stamp, parts.cluster_id)
    for deleted in parts.all(DeletedRecord):
        parts.put(deleted, is_kept=False)
        if not _exclusion_of(parts, deleted):
            _exclude_unnamed(parts, erased, deleted)
    parts.put(erased)
    parts.put(replace(erasure, records=()))
    _pass_to_merged_ids(parts, replace(erasure, records=()))


def _lift(parts: PartEdits, lift: Erasure) -> None:
    """Let the excluded records in again, reopen the id, and pass the lift on to merged ids."""
    is_latest, records = _is_after_last_erasure(parts, lift), lift.records
    if records is None and is_latest:
        records = tuple((kept.source, kept.record_id) for kept in parts.all(Exclusion))
    for record in records or ():
        _exclude(parts, Exclusion(lift.stamp, *record, lifted=True))
    erased = parts.get(keys.ERASED_ID_PART, FactErasure)
    if is_latest and erased and not erased.lift:
        parts.put(replace(_reopened(erased, log_time(lift.stamp)), lift=lift.stamp))
        # An id is listed only until it has applied the erasure. `erase_facts` finds the others.
        _pass_to_merged_ids(parts, replace(lift, records=None))


def _screen_records(parts: PartEdits, erased: FactErasure, is_new: bool) -> FactErasure:
    """Remove the records that belong to the erased entity, and return the id's new state.

    Any other record reopens the id.
    """
    named = [kept.record_id for kept in parts.all(Exclusion) if kept.only_in is None]
    bars_rows = bars_content_ids(named, is_open=erased.reopened_at is not None)
    for record in records_among((parts.current if is_new else parts.written).values()):
        if exclusion := _exclusion_of(parts, record):
            # A record that the erasure named leaves when the locations table has its exclusion.
            is_erased = exclusion.only_in is not None
        elif bars_rows and is_content_id(record.record_id):
            is_erased = is_new or is_later(record.stamp, erased.stamp)
        else:
            is_erased = was_deleted_at(record, erased.stamp)
        if is_erased:
            parts.put(record, is_kept=False)
            _exclude_unnamed(parts, erased, record)
        elif not exclusion and (is_new or not parts.get_stored(key_of(record))):
            erased = _reopened(erased, entered_at(record))
    return erased


def _remove_overrides(parts: PartEdits, erased: FactErasure, is_new: bool) -> None:
    """Remove the stored overrides that the erasure keeps out.

    An override that was sent after the erasure may have been read before it.
    """
    for override in parts.all(OverrideChange):
        if is_new and is_later(erased.stamp, override.stamp):
            parts.put(override, is_kept=False)
        elif not override.records and keeps_out(erased, override.stamp):
            parts.put(override, is_kept=False)
            parts.forwards += note_kept_out(erased, override.stamp)


def _reopened(erased: FactErasure, time: int) -> FactErasure:
    """Return the id's state after a reopening at this time.

    The earliest reopening counts, but none lies before the erasure.
    """
    earliest = time if erased.reopened_at is None else min(time, erased.reopened_at)
    return replace(erased, reopened_at=max(earliest, log_time(erased.stamp)))


def _exclude(parts: PartEdits, exclusion: Exclusion) -> None:
    """Send an exclusion to its record, and store it with the entity unless it is lifted."""
    parts.forwards.append(exclusion)
    parts.put(exclusion, is_kept=not exclusion.lifted)


def _exclude_unnamed(
    parts: PartEdits, erased: FactErasure, record: RecordChange | DeletedRecord
) -> None:
    """Exclude a record that the erasure did not name, provided that it is in this cluster."""
    identity = record.source, record.record_id
    _exclude(parts, Exclusion(erased.stamp, *identity, lifted=False, only_in=parts.cluster_id))


def _exclusion_of(parts: PartEdits, record: RecordChange | DeletedRecord) -> Exclusion | None:
    """Return the exclusion that the entity stores for this record, if there is one."""
    return parts.get(keys.ERASURE_PART + keys.location(record.source, record.record_id), Exclusion)


def _pass_to_merged_ids(parts: PartEdits, erasure: Erasure) -> None:
    """Forward an erasure or a lift to each id that has merged directly into this one."""
    for name in sorted({inherited.path[-1] for inherited in parts.all(Inheritance)}):
        parts.forwards.append(replace(erasure, cluster_id=name))


def _is_after_last_erasure(parts: PartEdits, erasure: Erasure) -> bool:
    last = parts.get(keys.ERASURE_PART, Erasure)
    return last is None or is_later(erasure.stamp, last.stamp)
