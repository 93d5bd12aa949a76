"""This module finds a stored record's cluster, and what the record reports to its overrides."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from stream_fusion.core.json_codec import decoder
from stream_fusion.engine.state.forwards import Rank, RecordLocation, Watch
from stream_fusion.engine.state.latest import CurrentRecord, Membership
from stream_fusion.engine.state.order import is_same, resolve_order
from stream_fusion.fusion.changes import Stamp

NO_MEMBERSHIP = Membership()
# This is the stamp of a record that has had no change yet.
BEFORE_ALL = Stamp.in_log("", -1, -1, timestamp=-(2**63))

decode_record: Callable[[bytes], CurrentRecord] = decoder(CurrentRecord)


def cluster_of(record: CurrentRecord) -> str | None:
    """Return the record's cluster, or None if it is deleted or waits to be assigned."""
    change = record.change
    if not record.membership or change.is_empty:
        return change.cluster_id
    return record.membership.cluster(change.cluster_id)


def apply_watch(membership: Membership, watch: Watch) -> Membership:
    """Return the membership after a watch has begun or ended."""
    others = tuple(other for other in membership.watches if other.override_id != watch.override_id)
    if watch.is_over:
        return replace(membership, watches=others)
    overrides = dict(membership.overrides or {})
    overrides[watch.attribute] = resolve_order(overrides.get(watch.attribute, ()), watch)
    watches = others if watch.is_empty else (*others, watch)
    return replace(membership, watches=watches, overrides=overrides)


def watch_locations(record: CurrentRecord) -> Iterator[tuple[tuple[str, str], RecordLocation]]:
    """Yield the record's location for each override that watches it.

    Each comes with the override's key: the cluster that it named, and its id.
    """
    membership = record.membership or NO_MEMBERSHIP
    exists, cluster_id = not record.change.is_empty, cluster_of(record)
    is_unseen = is_same(record.change.stamp, BEFORE_ALL)
    # To its overrides, a record that was deleted before the erasure is still just deleted.
    exclusion = membership.exclusion
    is_erased = exclusion is not None and not exclusion.lifted and exclusion.only_in is None
    for watch in membership.watches:
        assert watch.override_id and membership.overrides
        rank = rank_among(membership.overrides[watch.attribute], watch.override_id)
        now = RecordLocation(exists, cluster_id, rank, is_erased, is_unseen)
        yield (watch.home, watch.override_id), now


def rank_among(contenders: Sequence[Watch], override_id: str) -> Rank:
    """Return an override's rank among the contenders for one attribute of a record."""
    ids = [watch.override_id for watch in contenders]
    return Rank(ids.index(override_id)) if override_id in ids else Rank.REPLACED
