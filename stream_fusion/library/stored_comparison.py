"""A service's entities, fused as its workers do and as they would."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from msgspec.structs import replace

from stream_fusion.fusion.accepted import merge_accepted
from stream_fusion.fusion.comparison import Pair
from stream_fusion.fusion.fuser import Entity
from stream_fusion.fusion.fusers import Claims, Fusers

_ENTITIES_AT_ONCE = 1000


def fused_by_both(
    old: Fusers, new: Fusers, entities: Iterable[Entity], claims: Callable[[], Claims]
) -> Iterator[Pair]:
    """The facts are decided again only if the two sides would decide them differently."""
    pairs = ((entity, entity) for entity in entities)
    pending = (
        iter(pairs) if old.facts.id == new.facts.id else _decided(old, new, entities, claims())
    )
    while some := list(islice(pending, _ENTITIES_AT_ONCE)):
        before, after = zip(*some, strict=True)
        yield from zip(old.records.fuse(before), new.records.fuse(after), strict=True)


def _decided(
    old: Fusers, new: Fusers, entities: Iterable[Entity], claims: Claims
) -> Iterator[tuple[Entity, Entity]]:
    sides = [(side.accepted(claims), side.facts.schema) for side in (old, new)]
    subjects = set(chain.from_iterable(accepted for accepted, _ in sides))

    def with_facts(entity: Entity) -> tuple[Entity, Entity]:
        names = entity.cluster_id, *entity.merged_from
        subjects.difference_update(names)
        before, after = (
            replace(entity, facts=merge_accepted([own[n] for n in names if n in own], schema))
            for own, schema in sides
        )
        return before, after

    # An id that has merged holds nothing, and its facts go with its survivor.
    yield from (with_facts(each) for each in entities if each != Entity(each.cluster_id))
    yield from (with_facts(Entity(name)) for name in sorted(subjects))
