"""A truncate deletes the records that its source had before it.

It names no record and may lie in any partition, so every partition of the locations table hears of
it and keeps it. From then on a change from before it counts as a delete, whenever it is read. The
records that were stored by then are swept in steps, each of which sends the next through the feed.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

import msgspec
from msgspec.structs import replace

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import Change, Sweep
from stream_fusion.engine.state.latest import CurrentRecord
from stream_fusion.engine.state.order import is_later, share_a_log
from stream_fusion.engine.state.store import Step, Store
from stream_fusion.fusion.changes import Origin, RecordChange, RecordId, Truncation

SWEEP_RECORDS = 1000
# Further apart, the times decide, since a database that is restored elsewhere starts its log again.
_SAME_LOG_MILLISECONDS = 3600 * 1000

_decode = msgspec.json.Decoder(Truncation).decode
_decode_id = msgspec.json.Decoder(RecordId).decode


class Truncations:
    """Those that a partition knows: of each table, the last in each partition of its topic."""

    def __init__(self, store: Store, changes: Iterable[Change], step: Step) -> None:
        self._store, self._step = store, step
        self._known: dict[str, dict[bytes, Truncation]] = defaultdict(dict)
        for key, stored in store.scan(keys.TRUNCATIONS):
            truncation = _decode(stored)
            self._known[truncation.source][key] = truncation
        self._starts: dict[str, set[bytes]] = defaultdict(set)
        for change in changes:
            if type(change) is Sweep:
                self._starts[change.source].add(keys.location(change.source, change.record_id))
            elif type(change) is Truncation:
                self._add(change)

    def sweep(self) -> list[RecordId]:
        """The stored records to look at in this step."""
        records = []
        for source, starts in self._starts.items():
            prefix = keys.location(source, "").removesuffix(b'"]')
            # The last sweep does the work of those between. The first must not be held up by it.
            for start in sorted({min(starts), max(starts)}):
                entries = islice(self._store.scan(prefix, max(start, prefix)), SWEEP_RECORDS + 1)
                found = [_decode_id(key) for key, _ in entries]
                if len(found) > SWEEP_RECORDS:
                    self._step.forwards.append(Sweep(*found.pop()))
                records += found
        return records

    def applied(self, record: CurrentRecord | None) -> CurrentRecord | None:
        """A truncated change keeps its place in the log, so that the record's order is as ever."""
        if record is None or record.change.source not in self._known:
            return record
        if record.runner_up and self._covers(record.runner_up):
            record = replace(record, runner_up=record.runner_up.emptied())
        if self._covers(record.change):
            return replace(record, change=record.change.emptied(), inherited=None)
        return record

    def note_missed(self, record: CurrentRecord | None, arrivals: Sequence[Change]) -> None:
        """A row can be inserted again only if it has gone, and no event has said that it has."""
        old = record and record.change.origin
        for change in arrivals:
            if type(change) is RecordChange:
                new = change.origin  # A delete has none.
                is_again = old and new and new.is_insert and _is_news(new, old)
                if is_again and change.source not in self._known:
                    self._step.reinserted.add(change.stamp.topic)
                old = new

    def _add(self, truncation: Truncation) -> None:
        place = truncation.source, truncation.origin.table, truncation.stamp.partition
        known, key = self._known[truncation.source], keys.TRUNCATIONS + encode(place)
        if key not in known or is_later(truncation.stamp, known[key].stamp):
            known[key], self._step.writes[key] = truncation, encode(truncation)
            self._starts[truncation.source].add(b"")

    def _covers(self, change: RecordChange) -> bool:
        known = self._known[change.source].values()
        return not change.is_empty and any(_is_before(change, each) for each in known)


def _is_before(change: RecordChange, truncation: Truncation) -> bool:
    """Across partitions, Kafka's milliseconds cannot part a truncate from the inserts after it."""
    origin = change.origin
    if origin and origin.table != truncation.origin.table:
        return False
    order = 0
    if origin and not share_a_log(change.stamp, truncation.stamp):
        if origin.time is not None:
            order = _order(truncation.origin, origin)
        elif origin.lsn and change.stamp.timestamp == truncation.stamp.timestamp:
            order = truncation.origin.lsn - origin.lsn  # How far the connector was, at a snapshot.
    return order > 0 if order else is_later(truncation.stamp, change.stamp)


def _is_news(new: Origin, old: Origin) -> bool:
    """A connector that restarts repeats itself."""
    return new.table == old.table and _order(new, old) > 0


def _order(one: Origin, other: Origin) -> int:
    """Above 0 if `one` came later in the database, and 0 if that is not known."""
    if one.time is None:
        return 0
    if other.time is None:
        return 1  # A snapshot's row.
    is_one_log = one.lsn and other.lsn and abs(one.time - other.time) < _SAME_LOG_MILLISECONDS
    return one.lsn - other.lsn if is_one_log else one.time - other.time
