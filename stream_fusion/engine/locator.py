"""The first table: where each record is, so that a move or a delete finds its cluster."""

from collections import defaultdict
from collections.abc import Iterable

from stream_fusion.engine import keys
from stream_fusion.engine.changes import Departure, RecordChange
from stream_fusion.engine.latest import StandingRecord, settle_record
from stream_fusion.engine.store import Rejection, Step, Store, encode_stored
from stream_fusion.errors import InvalidItem
from stream_fusion.json_codec import decoder

_decode = decoder(StandingRecord)


def locate(store: Store, changes: Iterable[RecordChange]) -> Step:
    """Keep each record's latest change, and forward it to the clusters that it concerns."""
    by_record = defaultdict(list)
    for change in changes:
        by_record[change.source, change.record_id].append(change)
    step = Step()
    for identity, arrivals in by_record.items():
        key = keys.location(*identity)
        stored = store.get(key)
        before = after = _decode(stored) if stored else None
        for change in arrivals:
            previous, after = after, settle_record(after, change)
            step.outdated += after is previous
        if after is None or after is before:
            continue
        try:
            step.writes[key] = encode_stored(_remembered(after))
        except InvalidItem as error:
            step.rejections += [Rejection.of(change, error) for change in arrivals]
            continue
        if (
            before
            and before.change.cluster_id
            and before.change.cluster_id != after.change.cluster_id
        ):
            step.forwards.append(Departure(before.change.cluster_id, *identity))
        if after.change.cluster_id:
            step.forwards.append(after.change)
    return step


def _remembered(record: StandingRecord) -> StandingRecord:
    """Values are kept here only if a later change may leave some out."""
    change = record.change
    if change.unavailable is not None:
        return record
    return StandingRecord(
        RecordChange(change.stamp, change.source, change.record_id, change.cluster_id, {})
    )
