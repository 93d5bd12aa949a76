"""Migrates one partition of the locations table, which needs every record's values.

Format 1 kept most records' values only with their entities, and format 2 fetched them only when a
record had to move. An entity may lie in any partition, so this pass reads what Kafka has of the
whole entities table. It does so only if some record lacks its values, and a pass that is
interrupted starts again for the records that still do.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from stream_fusion.core.json_codec import decode, encode
from stream_fusion.engine.locations.locator import locate
from stream_fusion.engine.locations.membership import decode_record
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.latest import CurrentRecord
from stream_fusion.engine.state.order import is_same
from stream_fusion.engine.state.parts import decode_part
from stream_fusion.engine.state.store import Overlay, Step, Store
from stream_fusion.fusion.changes import RecordChange
from stream_fusion.migrations.progress import is_migrated

RECORDS_PER_STEP = 2000

# Each call reads a whole topic of the entities table, and yields its keys and values in log order.
TopicReader = Callable[[], Iterable[tuple[bytes, bytes | None]]]


def migrate_locations(store: Store, feed: TopicReader, changelog: TopicReader) -> Iterator[Step]:
    """Yield the steps that give each record its values. Commit each before asking for the next."""
    if is_migrated(store) or not any(_without_values(store, b"")):
        return
    copies = _copies_for_entities(feed, changelog)
    while chunk := list(islice(copies, RECORDS_PER_STEP)):
        yield _fill_in(store, chunk)
    # An entity may have refused a record, whose values are then nowhere.
    start = b""
    while chunk := list(islice(_without_values(store, start), RECORDS_PER_STEP)):
        start = keys.location(chunk[-1].source, chunk[-1].record_id)
        yield _fill_in(store, chunk)


def _lacks_values(change: RecordChange) -> bool:
    """Return whether format 1 stored this change without its values."""
    is_of_format_1 = change.stamp.timestamp is None and change.unavailable is None
    return is_of_format_1 and not change.values and change.cluster_id is not None


def _without_values(store: Store, start: bytes) -> Iterator[RecordChange]:
    changes = (decode_record(stored).change for _, stored in store.scan(keys.LOCATIONS, start))
    return filter(_lacks_values, changes)


def _copies_for_entities(feed: TopicReader, changelog: TopicReader) -> Iterator[RecordChange]:
    """Yield the records that are on their way to an entity, and then those that have reached one.

    In this order none is missed, although other workers move them from the feed to the table.
    """
    for _, message in feed():
        for change in _changes_in(message or b""):
            if change[0] == RecordChange.__struct_config__.tag:
                yield msgspec.convert(change, RecordChange)
    for key, value in changelog():
        if value and keys.is_part(key, keys.RECORD_PART):
            record = decode_part(value)
            assert isinstance(record, RecordChange)
            yield record


def _changes_in(message: bytes) -> list[list[Any]]:
    """Return the changes in a feed's message, undecoded. A stray message has none."""
    match decode(message) if message.startswith((b"[1,", b"[2,", b"[3,")) else None:
        case [_, _, list(changes)]:
            return [change for change in changes if isinstance(change, list) and change]
    return []


def _fill_in(store: Store, copies: list[RecordChange]) -> Step:
    """Give the stored records the values of these copies, and move those that had to wait."""
    filled: dict[bytes, CurrentRecord] = {}
    for copy in copies:
        stored = store.get(key := keys.location(copy.source, copy.record_id))
        record = decode_record(stored) if stored else None
        if record and _lacks_values(record.change) and is_same(record.change.stamp, copy.stamp):
            change = replace(record.change, values=copy.values, unavailable=())
            filled[key] = replace(record, change=change)
    # Format 2 left such a record in its own cluster, whatever it was assigned to. Applying its
    # assignments anew moves it.
    unassigned, assignments = {}, []
    for key, record in filled.items():
        if membership := record.membership:
            assignments += [*membership.assignments, *membership.pins]
            record = replace(record, membership=replace(membership, assignments=(), pins=()))
        unassigned[key] = encode(record)
    step = locate(Overlay(store, {**unassigned}), assignments)
    step.writes = {**unassigned, **step.writes}
    return step
