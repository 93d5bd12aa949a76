"""An entity is stored as separate parts, such as its records, and is assembled from them here."""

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
    Redirect,
)
from stream_fusion.engine.state.latest import current_overrides, is_lifted_in, live_overrides
from stream_fusion.engine.state.order import is_later, resolve_order
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.accepted import facts_of_entity
from stream_fusion.fusion.changes import Erasure, Merge, OverrideChange, RecordChange, RecordId
from stream_fusion.fusion.fuser import Entity

Part = (
    RecordChange
    # A contender among the overrides that named this cluster. An override that follows its records
    # is stored here `without_content`.
    | OverrideChange
    | Placement
    | AcceptedChange
    | Merge
    | Inheritance
    | DeletedRecord
    | Redirect  # As last sent to a record that came under this joined id.
    | Erasure  # The id's last erasure.
    | FactErasure  # Whether the id has been reopened since, as last sent to all partitions.
    | Exclusion  # A record that an erasure of this id keeps out.
)
Parts = dict[bytes, Part]

decode_part: Callable[[bytes], Part] = decoder(Part)

# These parts each say something about one record. Their keys start like this.
_RECORD_NOTES: dict[type, bytes] = {
    DeletedRecord: keys.DELETED_RECORD_PART,
    Exclusion: keys.ERASURE_PART,
    Redirect: b"j",
}


def key_of(part: Part | Departure) -> bytes:
    """Return a part's key without the entity's prefix. A part replaces one with the same key."""
    match part:
        case RecordChange() | Departure():
            return keys.RECORD_PART + keys.location(part.source, part.record_id)
        case OverrideChange():
            kind = keys.DATED_OVERRIDE_PART if part.stamp.dated else keys.UNDATED_OVERRIDE_PART
            return kind + encode(part.attribute)
        case Placement():
            return keys.PLACEMENT_PART + part.override_id.encode()
        case AcceptedChange():
            return b"a" + encode(part.root)
        case Merge():
            return b"m" if part.stamp.dated else b"n"
        case Inheritance():
            inner_key = key_of(part.part) if part.part else b""
            return keys.INHERITANCE_PART + encode(part.path) + inner_key
        case Erasure() | FactErasure():
            return keys.ERASURE_PART if isinstance(part, Erasure) else keys.ERASED_ID_PART
        case _:
            return _RECORD_NOTES[type(part)] + keys.location(part.source, part.record_id)


def without_content(override: OverrideChange) -> OverrideChange:
    """Return the override with its stamp and cell, but without its value and records.

    The result still takes its place in the order of the cell's overrides.
    """
    cell = override.stamp, override.cluster_id, override.attribute
    return OverrideChange(*cell, deleted=override.deleted, records=(("", ""),))


def records_among(parts: Iterable[object]) -> list[RecordChange]:
    """Return those of the parts that are records."""
    return [part for part in parts if type(part) is RecordChange]


def is_watched(parts: Iterable[Part]) -> bool:
    """Return whether an entity may tell about its sources, by earlier values or by a label."""
    return any(type(part) is not RecordChange or part.earlier for part in parts)


def entity_of(cluster_id: str, parts: Collection[Part], schema: Schema) -> Entity:
    """Assemble the entity to fuse from a cluster's parts.

    It has the cluster's records, the overrides and facts that apply to it, and the ids that have
    merged into it. A merged or erased cluster without records gives an empty entity, and so
    does one whose records are on their way to its survivor.
    """
    records = records_among(parts)
    if len(records) == len(parts):
        return Entity(cluster_id, records)
    if is_redirecting(parts) if records else survivor_of(parts) or is_closed(parts):
        return Entity(cluster_id)
    inherited = _inherited(parts)
    id_parts = [*_parts_of_id(parts), *(inheritance.part for inheritance in inherited)]
    members = {(record.source, record.record_id) for record in records}
    overrides = [
        *(part for part in id_parts if isinstance(part, OverrideChange)),
        *(
            part.override
            for part in parts
            if isinstance(part, Placement) and _has_most_records_in(part.override, members)
        ),
    ]
    facts = [((0, cluster_id), part.facts) for part in parts if isinstance(part, AcceptedChange)]
    facts += (
        ((len(inheritance.path), inheritance.path[0]), inheritance.part.facts)
        for inheritance in inherited
        if isinstance(inheritance.part, AcceptedChange)
    )
    return Entity(
        cluster_id,
        records,
        live_overrides(
            replace(override.as_decided(), cluster_id=cluster_id)
            for override in overrides
            if override
        ),
        facts_of_entity(facts, schema),
        sorted({inheritance.path[0] for inheritance in inherited}),
    )


def survivor_of(parts: Collection[Part]) -> str | None:
    """Return the id that this cluster has merged into, or None if no merge holds.

    A merge holds while the cluster has no record of its own, and no erasure has ended it. A
    steward's join holds with records too.
    """
    if not (merge := current_merge(parts)) or (not merge.pinned and records_among(parts)):
        return None
    is_erased = any(isinstance(p, Erasure) and is_later(p.stamp, merge.stamp) for p in parts)
    is_lifted = any(isinstance(part, FactErasure) and part.lift for part in parts)
    return None if is_erased and not is_lifted else merge.merged_into


def joined_to(parts: Collection[Part]) -> str | None:
    """Return the id that a steward has joined this cluster to, or None if there is none.

    A join in a cycle of joins does not count, since its records would have no entity. Any other
    merge ends a cycle by itself, as soon as its id gets a record.
    """
    if not ((merge := current_merge(parts)) and merge.pinned):
        return None
    joined = {part.path[0] for part in parts if isinstance(part, Inheritance) and part.is_pinned}
    return None if merge.merged_into in joined else merge.merged_into


def is_redirecting(parts: Collection[Part]) -> bool:
    """Return whether records that arrive in this cluster go on to its survivor."""
    return bool(joined_to(parts) and survivor_of(parts))


def current_merge(parts: Iterable[Part]) -> Merge | None:
    """Return the current merge among the parts, or None if they have no merge."""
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
    """Return what a merged cluster passes on to its survivor, keyed by survivor and part key.

    That is the merge itself, the id's own facts and overrides, and what it has inherited. An
    inheritance that has already passed through the survivor is left out, so that a cycle of merges
    ends.
    """
    if not (survivor := survivor_of(parts)):
        return {}
    is_pinned = bool((merge := current_merge(parts)) and merge.pinned)
    passed = [Inheritance(survivor, (cluster_id,), None, is_pinned=is_pinned)]
    passed += (Inheritance(survivor, (cluster_id,), part) for part in _parts_of_id(parts))
    passed += (
        Inheritance(
            survivor, (*part.path, cluster_id), part.part, False, is_pinned and part.is_pinned
        )
        for part in _inherited(parts)
        if survivor not in part.path
    )
    return {(survivor, key_of(inheritance)): inheritance for inheritance in passed}


def changed_inheritances(cluster_id: str, old: Parts, new: Parts) -> list[Inheritance]:
    """Return the messages that bring a merged cluster's survivor from its old parts to its new."""
    before = state_for_survivor(cluster_id, old.values())
    after = state_for_survivor(cluster_id, new.values())
    return [
        *(passed.withdrawn() for key, passed in before.items() if key not in after),
        *(passed for key, passed in after.items() if before.get(key) != passed),
    ]


def _inherited(parts: Collection[Part]) -> list[Inheritance]:
    """Return what merged ids have passed on, except overrides that were later lifted here."""
    cells = current_overrides(part for part in parts if isinstance(part, OverrideChange))
    return [
        inheritance
        for inheritance in parts
        if isinstance(inheritance, Inheritance)
        and not (
            isinstance(inheritance.part, OverrideChange)
            and is_lifted_in(inheritance.cluster_id, inheritance.part, cells)
        )
    ]


def _parts_of_id(parts: Collection[Part]) -> list[AcceptedChange | OverrideChange]:
    """Return what belongs to the cluster's id: its facts, and the overrides made on no record."""
    named = live_overrides(part for part in parts if isinstance(part, OverrideChange))
    facts = (part for part in parts if isinstance(part, AcceptedChange))
    return [*facts, *(override for override in named if not override.records)]


def _has_most_records_in(override: OverrideChange | None, members: set[RecordId]) -> bool:
    """Return whether more than half of a placed override's records are among the members.

    Its records may have left since it was placed, and the records that came in their place must
    never show it.
    """
    records = override.records or () if override else ()
    return 2 * len(members.intersection(records)) > len(records)
