"""Where an override applies: in the cluster with more than half of its records that exist.

A later override or lift of its attribute replaces it, once that was made on half of its records.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto

from msgspec.structs import replace

from stream_fusion.core import limits
from stream_fusion.core.json_codec import encode
from stream_fusion.engine.locations.membership import rank_among
from stream_fusion.engine.state.forwards import Rank, RecordLocation, Watch
from stream_fusion.engine.state.latest import cell_of, live_overrides
from stream_fusion.engine.state.order import outranks, resolve_order
from stream_fusion.engine.state.parts import without_content
from stream_fusion.fusion.changes import OverrideChange, RecordId
from stream_fusion.records.names import name_key


class OverrideStatus(Enum):
    SUSPENDED = auto()  # No cluster has enough of its records.
    OUTRANKED = auto()  # It is replaced on the records that exist, though others may return.
    GONE = auto()


def status_of(reports: Sequence[RecordLocation | None]) -> str | OverrideStatus:
    """The cluster in which it applies, or why there is none. A record may have yet to report."""
    known = list(filter(None, reports))
    present = [each for each in known if each.exists]
    existing = len(present) + len(reports) - len(known)
    erased = sum(each.is_erased for each in known)
    replaced = sum(each.rank is Rank.REPLACED for each in known)
    may_come = any(each.is_unheard_of and not each.is_erased for each in known)
    if 2 * max(replaced, erased) >= len(reports) or (erased and not (existing or may_come)):
        return OverrideStatus.GONE
    if existing and 2 * sum(each.rank is not Rank.STANDS for each in present) >= existing:
        return OverrideStatus.OUTRANKED
    for cluster_id, count in Counter(each.cluster_id for each in present).most_common(1):
        if cluster_id and 2 * count > existing:
            return cluster_id
    return OverrideStatus.SUSPENDED


def id_of(override: OverrideChange) -> str:
    identity = override.stamp[:5], override.stamp.topic_id, cell_of(override)
    return hashlib.blake2b(encode(identity), digest_size=12).hexdigest()


def watches(override: OverrideChange) -> list[Watch]:
    said = name_key(override.attribute), override.cluster_id
    override_id = None if override.deleted else id_of(override)
    return [Watch(override.stamp, *record, *said, override_id) for record in override.records or ()]


def first_records(members: Sequence[RecordId]) -> tuple[RecordId, ...]:
    """In a very large entity, these stand for all."""
    records = tuple(members[: limits.NAMED_RECORDS])
    while len(encode(records)) > limits.NAMED_RECORDS_BYTES:
        records = records[: len(records) // 2]
    return records


def is_lifted(override: OverrideChange, lift: OverrideChange) -> bool:
    """A lift that finds no record in its cluster still reaches what was made on that id."""
    return cell_of(lift) == cell_of(override) and outranks(lift.stamp, override.stamp)


def place_all(
    changes: Iterable[OverrideChange],
    members_of: Callable[[str], Sequence[RecordId]],
    locate: Callable[[RecordId], RecordLocation],
) -> tuple[list[OverrideChange], list[OverrideChange]]:
    """With all records at hand: the overrides, each under its cluster; and the suspended ones."""
    bound = [
        replace(each, records=first_records(members_of(each.cluster_id)))
        if each.records is None
        else each
        for each in changes
    ]
    contenders: dict[tuple[RecordId, str], list[Watch]] = defaultdict(list)
    lifts = defaultdict(list)
    for override in bound:
        if override.deleted and not override.records:
            lifts[cell_of(override)].append(override)
        for watch in watches(override):
            cell = (watch.source, watch.record_id), watch.attribute
            contenders[cell] = resolve_order(contenders[cell], watch)
    named = live_overrides(without_content(each) if each.records else each for each in bound)
    placed, suspended = [each for each in named if not each.records], []
    for override in bound:
        if override.deleted or not override.records:
            continue
        if any(is_lifted(override, lift) for lift in lifts[cell_of(override)]):
            continue
        attribute, override_id = name_key(override.attribute), id_of(override)
        reports = [
            locate(record)._replace(rank=rank_among(contenders[record, attribute], override_id))
            for record in override.records
        ]
        if isinstance(status := status_of(reports), str):
            placed.append(replace(override, cluster_id=status))
        elif status is OverrideStatus.SUSPENDED:
            suspended.append(override)
    return placed, suspended
