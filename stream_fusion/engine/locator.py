"""The first table: what stands of each record, so that a move or a delete finds its cluster."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from stream_fusion.engine import keys
from stream_fusion.engine.changes import Departure, Handover, LocationChange, RecordChange, Stamp
from stream_fusion.engine.latest import StandingRecord, settle_record
from stream_fusion.engine.order import is_later, is_same
from stream_fusion.engine.store import Rejection, Step, Store, encode_stored
from stream_fusion.errors import InvalidItem
from stream_fusion.json_codec import decoder

_decode: Callable[[bytes], StandingRecord] = decoder(StandingRecord)
_BEFORE_ALL = Stamp.in_log("", -1, -1, timestamp=-(2**63))


def locate(store: Store, changes: Iterable[LocationChange]) -> Step:
    """Keep each record's standing change, and forward it to the clusters that it concerns."""
    by_record = defaultdict(list)
    for change in changes:
        by_record[change.source, change.record_id].append(change)
    step = Step()
    for identity, arrivals in by_record.items():
        key = keys.location(*identity)
        stored = store.get(key)
        before = after = _decode(stored) if stored else None
        handovers: list[Handover] = []
        for change in arrivals:
            previous, after = after, _apply(after, change, handovers)
            step.outdated += after == previous
        if after is None or after == before:
            continue
        try:
            step.writes[key] = encode_stored(after)
        except InvalidItem as error:
            refused = [change for change in arrivals if isinstance(change, RecordChange)]
            step.rejections += [Rejection.of(change, error) for change in refused or [after.change]]
            continue
        step.handovers += handovers
        _forward(before.change if before else None, after.change, step)
    return step


def _forward(before: RecordChange | None, after: RecordChange, step: Step) -> None:
    if (
        before
        and is_same(before.stamp, after.stamp)
        and replace(before, stamp=after.stamp) == after
    ):
        return
    if before and before.cluster_id and before.cluster_id != after.cluster_id:
        step.forwards.append(Departure(before.cluster_id, after.source, after.record_id))
    if after.cluster_id:
        step.forwards.append(after)


def _apply(
    record: StandingRecord | None, change: LocationChange, handovers: list[Handover]
) -> StandingRecord:
    """A change of primary key comes as a delete and an insert, whose large columns are left out.

    The two records lie in any partitions, so the old one hands its values over to the new.
    """
    if isinstance(change, Handover):
        nothing = RecordChange(_BEFORE_ALL, change.source, change.record_id, None, {})
        return _take(record or StandingRecord(nothing), change, handovers)
    settled = settle_record(record, change)
    if settled == record or not is_same(settled.change.stamp, change.stamp):
        return settled
    if change.next_id is not None and record and not record.change.is_empty:
        handovers.append(_handover(change, record.change.values, is_whole=not record.awaited))
    early = settled.handover
    if change.former_id is not None:
        settled = replace(settled, awaited=change.former_id)
        if early and early.former_id == change.former_id:
            return _take(replace(settled, handover=None), early, handovers)
    elif early and change.is_empty and is_later(change.stamp, early.stamp):
        return replace(settled, handover=None)
    return settled


def _take(record: StandingRecord, handover: Handover, handovers: list[Handover]) -> StandingRecord:
    if record.awaited != handover.former_id:
        early = record.handover
        if early and early.former_id == handover.former_id and not early.is_whole:
            handover = replace(handover, values=handover.values | early.values)
        return replace(record, handover=handover)
    change = record.change
    if change.next_id is not None:  # The key has changed again meanwhile.
        handovers.append(_handover(change, handover.values, handover.is_whole))
    unknown = (handover.values.keys() & (change.unavailable or ())) - change.values.keys()
    return replace(
        record,
        change=replace(change, values=change.values | {n: handover.values[n] for n in unknown}),
        inherited=record.inherited and record.inherited | dict.fromkeys(unknown, change.stamp),
        awaited=None if handover.is_whole else record.awaited,
    )


def _handover(delete: RecordChange, values: dict[str, object], is_whole: bool) -> Handover:
    assert delete.next_id is not None
    return Handover(delete.stamp, delete.source, delete.next_id, delete.record_id, values, is_whole)
