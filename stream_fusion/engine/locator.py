"""The first table: what stands of each record, so that a move or a delete finds its cluster."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from stream_fusion.engine import keys
from stream_fusion.engine.forwards import Change, Departure, Handover, LocationChange
from stream_fusion.engine.handovers import after_change, receive
from stream_fusion.engine.latest import StandingRecord, settle_record
from stream_fusion.engine.order import is_same
from stream_fusion.engine.store import Rejection, Step, Store, encode_stored
from stream_fusion.errors import InvalidItem
from stream_fusion.fusion.changes import RecordChange, Stamp
from stream_fusion.json_codec import decoder

_decode: Callable[[bytes], StandingRecord] = decoder(StandingRecord)
_BEFORE_ALL = Stamp.in_log("", -1, -1, timestamp=-(2**63))


def locate(store: Store, changes: Iterable[Change | Handover]) -> Step:
    """Keep each record's standing change, and forward it to the clusters that it concerns."""
    by_record = defaultdict(list)
    for change in changes:
        if isinstance(change, LocationChange):
            by_record[change.source, change.record_id].append(change)
    step = Step()
    for identity, arrivals in by_record.items():
        key = keys.location(*identity)
        stored = store.get(key)
        before = after = _decode(stored) if stored else None
        handovers: list[Handover] = []
        for change in arrivals:
            try:
                previous, after = after, _apply(after, change, handovers)
                step.outdated += isinstance(change, RecordChange) and _is_unmoved(previous, after)
            except InvalidItem as error:
                assert isinstance(change, RecordChange)
                step.rejections.append(Rejection.of(change, error))
        if after is None or (after == before and not handovers):
            continue
        try:
            step.writes[key] = encode_stored(after)
        except InvalidItem as error:
            refused = [change for change in arrivals if isinstance(change, RecordChange)]
            step.rejections += [Rejection.of(change, error) for change in refused or [after.change]]
            continue
        step.forwards += handovers
        _forward(before.change if before else None, after.change, step)
    return step


def _is_unmoved(before: StandingRecord | None, after: StandingRecord) -> bool:
    """A late change is outdated even where it tells how old a value is."""
    return before is not None and is_same(before.change.stamp, after.change.stamp)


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
    if isinstance(change, Handover):
        nothing = RecordChange(_BEFORE_ALL, change.source, change.record_id, None, {})
        return receive(record or StandingRecord(nothing), change, handovers)
    settled = settle_record(record, change)
    if not is_same(settled.change.stamp, change.stamp):
        return settled
    if record and is_same(record.change.stamp, change.stamp):
        return settled
    if record and not record.change.is_empty:
        _check_replaceable(record.change, change)
    return after_change(record, settled, handovers)


def _check_replaceable(held: RecordChange, change: RecordChange) -> None:
    if change.key_must_match and held.key not in (None, change.key):
        raise InvalidItem(
            "bad_field",
            "The record with this id came under another Kafka key, so it is another row, and it "
            "stays. In the config, set this topic's record_id to the fields of the key.",
        )
    if change.unavailable and held.stamp.timestamp is None and held.unavailable is None:
        raise InvalidItem(  # Format 1 kept no values of flattened rows here.
            "bad_field",
            "A field is marked unavailable, and the row has not come whole since the upgrade. "
            "Have Debezium snapshot the table again.",
        )
