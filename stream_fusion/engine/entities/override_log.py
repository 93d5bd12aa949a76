"""Keeps each cell's last overrides and lifts with their contexts, so that they can be undone.

An entry is stored with the cluster that it named, its *home*, and plays no part in fusing. It goes
when its home or any record that it mentions is erased. Each such record gets a `Mention`, and
answers with a `LogPurge` when that happens.

A lift that no page or command has planned as a decision is *permanent*: it removes the earlier
entries of its attribute too, at its home and wherever they mention one of its records. That is how
an operator removes a value that must not be kept. Its records remember it, for entries that come
late.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from stream_fusion.core import limits
from stream_fusion.core.json_codec import decoder, encode
from stream_fusion.engine.entities.update import Update
from stream_fusion.engine.overrides.placement import id_of
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import LogPurge, Mention
from stream_fusion.engine.state.order import log_time
from stream_fusion.engine.state.store import Step, Store
from stream_fusion.fusion.changes import OverrideChange, RecordId

decode_logged: Callable[[bytes], OverrideChange] = decoder(OverrideChange)


def log_overrides(store: Store, step: Step, update: Update) -> None:
    """Log an update's overrides and lifts, and drop the entries that are erased or too many."""
    home = keys.named(keys.OVERRIDE_LOG, update.cluster_id)
    if update.erasure:
        step.writes.update((key, None) for key, _ in store.scan(home))
    cells = defaultdict[bytes, dict[bytes, OverrideChange]](dict)
    for change in update.logged:
        cell = keys.named(home, change.attribute_key)
        cells[cell][cell + _place_in_log(change)] = change
    for cell, new in cells.items():
        stored = {key: value for key, value in store.scan(cell) if key not in step.writes}
        # A stored entry is later than a new one only if the new one was read late.
        first = min(new)
        recent = new | {key: decode_logged(value) for key, value in stored.items() if key > first}
        start = max((key for key, change in recent.items() if _is_permanent(change)), default=b"")
        candidates = sorted({*stored, *new})[-limits.LOGGED_OVERRIDES :]
        kept = {key for key in candidates if key >= start}
        step.writes.update(dict.fromkeys(sorted(stored.keys() - kept)))
        added = {key: new[key] for key in sorted(kept - stored.keys())}
        step.writes.update((key, encode(change)) for key, change in added.items())
        records = {record for change in added.values() for record in mentioned_records(change)}
        step.forwards += (Mention(*record, update.cluster_id) for record in sorted(records))
    for lift in filter(_is_permanent, update.logged):
        bare = replace(lift.emptied(), records=None)
        step.forwards += (
            Mention(*record, update.cluster_id, bare) for record in lift.records or ()
        )


def purge_logs(store: Store, step: Step, purges: Iterable[LogPurge]) -> None:
    """Drop the entries that these erased records and permanent lifts ask for."""
    by_range = defaultdict[tuple[bytes, bytes], set[RecordId]](set)
    for purge in purges:
        prefix, end = keys.named(keys.OVERRIDE_LOG, purge.cluster_id), keys.END
        if lift := purge.permanent_lift:
            prefix, end = keys.named(prefix, lift.attribute_key), _place_in_log(lift)
        by_range[prefix, prefix + end].add(purge.record)
    for (prefix, end), records in by_range.items():
        for key, value in store.scan(prefix):
            if key < end and not records.isdisjoint(mentioned_records(decode_logged(value))):
                step.writes[key] = None


def mentioned_records(change: OverrideChange) -> set[RecordId]:
    """Return the records that an entry was made on, and those of the overrides that it replaced."""
    return change.all_records.union(change.context.replaced_records if change.context else ())


def _is_permanent(change: OverrideChange) -> bool:
    return change.deleted and not (change.context and change.context.ref)


def _place_in_log(change: OverrideChange) -> bytes:
    """Return the end of an entry's key, by which the entries of a cell sort in log order."""
    stamp = change.stamp
    place = b"%016x%04x" % (stamp.offset, stamp.place)
    return keys.by_age(log_time(stamp), b"") + place + id_of(change).encode()
