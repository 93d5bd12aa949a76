"""Passes over the locations table for what is kept only for a time: markers and earlier values."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from stream_fusion.engine.locations.membership import decode_record
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.earlier_values import without_expired
from stream_fusion.engine.state.forwards import ExpiredMarker, ExpiredValues
from stream_fusion.engine.state.latest import CurrentRecord
from stream_fusion.engine.state.order import log_time
from stream_fusion.engine.state.store import Step, Store
from stream_fusion.fusion.changes import RecordChange
from stream_fusion.records.holds import Hold

_RECORDS_PER_STEP = 2000


def expire_markers(store: Store, cutoff: int) -> Iterator[Step]:
    """Yield steps that drop the delete markers of records deleted before the cutoff.

    A marker stays if its record has a membership, or a change of primary key is under way.
    """
    for records in _in_chunks(store):
        step = Step()
        for key, record in records:
            is_marker = record.change.is_empty and not record.membership
            deletes = (stamp for stamp, _ in record.guarded.deletes) if record.guarded else ()
            is_old = max(map(log_time, (record.change.stamp, *deletes))) < cutoff
            if is_marker and is_old and not (record.awaited or record.early_values):
                step.writes[key] = None
                if record.deleted_from:
                    identity = record.change.source, record.change.record_id
                    step.forwards.append(ExpiredMarker(*identity, record.deleted_from))
        yield step


def expire_earlier_values(
    store: Store, cutoff: int, holds: Callable[[], Sequence[Hold]]
) -> Iterator[Step]:
    """Yield steps that drop the values replaced before the cutoff, unless a hold needs them.

    They go through the table's feed, so that the entities' copies follow in order.
    """
    for records in _in_chunks(store):
        step = Step()
        for change in (record.change for _, record in records if record.change.earlier):
            held = _held_attributes(change, holds())
            if without_expired(change, cutoff, held) is not change:
                step.forwards.append(ExpiredValues(change.source, change.record_id, cutoff, held))
        yield step


def _held_attributes(record: RecordChange, holds: Sequence[Hold]) -> tuple[str, ...]:
    """Return the attributes whose current value an open hold sets aside."""
    holds = [hold for hold in holds if hold.is_applied and hold.has_source(record.source)]
    return tuple(
        name
        for name, since in (record.history or {}).items()
        if any(h.has_attribute(name) and h.start <= since.time <= h.last_time for h in holds)
    )


def _in_chunks(store: Store) -> Iterator[list[tuple[bytes, CurrentRecord]]]:
    """Yield all records with their keys. The table may change between two chunks."""
    start = b""
    while entries := list(islice(store.scan(keys.LOCATIONS, start), _RECORDS_PER_STEP)):
        start = entries[-1][0] + b"\0"
        yield [(key, decode_record(stored)) for key, stored in entries]
