"""The stored parts of one entity, and the entity that they make."""

from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from stream_fusion.core.json_codec import decoder, encode
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import (
    AcceptedChange,
    DeletedRecord,
    Departure,
    Exclusion,
    FactErasure,
    Inheritance,
    Placement,
    ValuesWanted,
)
from stream_fusion.engine.state.latest import current_overrides, is_lifted_in, live_overrides
from stream_fusion.engine.state.order import is_later, resolve_order
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.accepted import facts_of_entity
from stream_fusion.fusion.changes import Erasure, Merge, OverrideChange, RecordChange, RecordId
from stream_fusion.fusion.fuser import Entity

Part = (
    RecordChange
    # In contention among those that named this cluster. One that follows records leaves a `trace`.
    | OverrideChange
    | Placement
    | AcceptedChange
    | Merge
    | Inheritance
    | DeletedRecord
    | Erasure  # The last one.
    | FactErasure  # Whether the id has been reopened since, as last told to all partitions.
    | Exclusion  # A record that an erasure of this id keeps out.
)
Parts = dict[bytes, Part]

decode_part: Callable[[bytes], Part] = decoder(Part)


def key_of(part: Part | Departure | ValuesWanted) -> bytes:
    """After the entity's prefix. A part takes the place of the one with its key."""
    match part:
        case RecordChange() | Departure() | ValuesWanted():
            return keys.RECORD_PART + keys.location(part.source, part.record_id)
        case OverrideChange():
            sort = keys.DATED_OVERRIDE_PART if part.stamp.dated else keys.UNDATED_OVERRIDE_PART
            return sort + encode(part.attribute)
        case Placement():
            return b"p" + part.override_id.encode()
        case AcceptedChange():
            return b"a" + encode(part.root)
        case Merge():
            return b"m" if part.stamp.dated else b"n"
        case Inheritance():
            own = key_of(part.part) if part.part else b""
            return keys.INHERITANCE_PART + encode(part.path) + own
        case DeletedRecord():
            return keys.DELETED_RECORD_PART + keys.location(part.source, part.record_id)
        case Erasure() | FactErasure():
            return keys.ERASURE_PART if isinstance(part, Erasure) else keys.ERASED_ID_PART
        case Exclusion():
            return keys.ERASURE_PART + keys.location(part.source, part.record_id)


def without_content(override: OverrideChange) -> OverrideChange:
    """Its place in the order, with nothing that it said."""
    cell = override.stamp, override.cluster_id, override.attribute
    return OverrideChange(*cell, deleted=override.deleted, records=(("", ""),))


def records_among(parts: Iterable[object]) -> list[RecordChange]:
    return [part for part in parts if type(part) is RecordChange]


def entity_of(cluster_id: str, parts: Collection[Part], schema: Schema) -> Entity:
    records = records_among(parts)
    if len(records) == len(parts):
        return Entity(cluster_id, records)
    if not records and (survivor_of(parts) or is_closed(parts)):
        return Entity(cluster_id)
    inherited = _inherited(parts)
    held = [*_own(parts), *(each.part for each in inherited)]
    members = {(record.source, record.record_id) for record in records}
    overrides = [
        *(part for part in held if isinstance(part, OverrideChange)),
        *(p.override for p in parts if isinstance(p, Placement) and _is_here(p.override, members)),
    ]
    facts = [((0, cluster_id), part.facts) for part in parts if isinstance(part, AcceptedChange)]
    facts += (
        ((len(each.path), each.path[0]), each.part.facts)
        for each in inherited
        if isinstance(each.part, AcceptedChange)
    )
    return Entity(
        cluster_id,
        records,
        live_overrides(replace(each, cluster_id=cluster_id) for each in overrides if each),
        facts_of_entity(facts, schema),
        sorted({each.path[0] for each in inherited}),
    )


def survivor_of(parts: Collection[Part]) -> str | None:
    """A merge holds while the cluster has no record of its own, and no erasure has ended it."""
    if any(isinstance(part, RecordChange) for part in parts) or not (merge := current_merge(parts)):
        return None
    is_erased = any(isinstance(p, Erasure) and is_later(p.stamp, merge.stamp) for p in parts)
    is_lifted = any(isinstance(part, FactErasure) and part.lift for part in parts)
    return None if is_erased and not is_lifted else merge.merged_into


def current_merge(parts: Iterable[Part]) -> Merge | None:
    merges: list[Merge] = []
    for part in parts:
        if isinstance(part, Merge):
            merges = resolve_order(merges, part)
    return next(iter(merges), None)


def is_closed(parts: Collection[Part]) -> bool:
    """Return whether the id is erased, and neither a lift nor a new record has reopened it."""
    return any(isinstance(part, Erasure) for part in parts) and not any(
        isinstance(part, FactErasure) and part.reopened_at is not None for part in parts
    )


def state_for_survivor(
    cluster_id: str, parts: Collection[Part]
) -> dict[tuple[str, bytes], Inheritance]:
    """What a merged cluster passes on, by survivor and key. Nothing goes round in a circle."""
    if not (survivor := survivor_of(parts)):
        return {}
    passed = [Inheritance(survivor, (cluster_id,), part) for part in (None, *_own(parts))]
    passed += (
        Inheritance(survivor, (*part.path, cluster_id), part.part)
        for part in _inherited(parts)
        if survivor not in part.path
    )
    return {(survivor, key_of(each)): each for each in passed}


def _inherited(parts: Collection[Part]) -> list[Inheritance]:
    cells = current_overrides(part for part in parts if isinstance(part, OverrideChange))
    return [
        each
        for each in parts
        if isinstance(each, Inheritance)
        and not (
            isinstance(each.part, OverrideChange)
            and is_lifted_in(each.cluster_id, each.part, cells)
        )
    ]


def _own(parts: Collection[Part]) -> list[AcceptedChange | OverrideChange]:
    """What belongs to the cluster's id: its facts, and the overrides made on no record."""
    named = live_overrides(part for part in parts if isinstance(part, OverrideChange))
    facts = (part for part in parts if isinstance(part, AcceptedChange))
    return [*facts, *(override for override in named if not override.records)]


def _is_here(override: OverrideChange | None, members: set[RecordId]) -> bool:
    """Records may have left since it was placed, and others come, who must never show it."""
    records = override.records or () if override else ()
    return 2 * len(members.intersection(records)) > len(records)
