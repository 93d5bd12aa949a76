"""The crosswalk is the locations table's output, and gives each existing record's entity."""

from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec

from stream_fusion.engine.locations.membership import cluster_of, decode_record
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.latest import CurrentRecord
from stream_fusion.engine.state.store import Step, Store
from stream_fusion.fusion.fused import RecordRef

_CHUNK = 10_000


class CrosswalkRow(msgspec.Struct, frozen=True, gc=False):
    """The value of a crosswalk message, whose key is a `RecordRef`."""

    source: str | None
    record_id: str
    cluster_id: str | None  # None while it waits to be assigned.


def publish(source: str, record_id: str, record: CurrentRecord | None, step: Step) -> None:
    """Add the record's crosswalk row to the step, or a tombstone if the record does not exist."""
    key = msgspec.json.encode(RecordRef(source or None, record_id)).decode()
    step.outputs[key] = None
    if record and not record.change.is_empty:
        row = CrosswalkRow(source or None, record_id, cluster_of(record))
        step.outputs[key] = msgspec.json.encode(row)


def take_over(store: Store, unpublished: Iterable[str], emit_all: bool) -> Step:
    """Return a new owner's first step, which emits the rows that may not have gone out.

    With `emit_all`, it also schedules `publish_again` for the whole partition.
    """
    step = Step({keys.REPUBLISHING: keys.LOCATIONS} if emit_all else {})
    for ref in (msgspec.json.decode(key, type=RecordRef) for key in unpublished):
        stored = store.get(keys.location(ref.source or "", ref.record_id))
        publish(ref.source or "", ref.record_id, decode_record(stored) if stored else None, step)
    return step


def publish_again(store: Store) -> Iterator[Step]:
    """Yield the steps that fill a new crosswalk topic, from where the last owner left off."""
    while start := store.get(keys.REPUBLISHING):
        entries = list(islice(store.scan(keys.LOCATIONS, start), _CHUNK + 1))
        step = Step({keys.REPUBLISHING: entries.pop()[0] if len(entries) > _CHUNK else None})
        for record in (decode_record(stored) for _, stored in entries):
            if not record.change.is_empty:
                publish(record.change.source, record.change.record_id, record, step)
        yield step
