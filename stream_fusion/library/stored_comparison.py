"""A service's entities, fused as its workers do and as they would."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from msgspec.structs import replace

from stream_fusion.engine.state.forwards import Inheritance
from stream_fusion.engine.state.parts import Part, entity_of, survivor_of
from stream_fusion.fusion.accepted import facts_of_entity
from stream_fusion.fusion.comparison import Pair
from stream_fusion.fusion.fuser import Entity
from stream_fusion.fusion.fusers import Claims, Fusers

Stored = Iterable[tuple[str, list[Part]]]

_ENTITIES_AT_ONCE = 1000


def fused_by_both(
    old: Fusers, new: Fusers, stored: Stored, claims: Callable[[], Claims]
) -> Iterator[Pair]:
    """The facts are decided again only if the two sides would decide them differently."""
    if old.facts.id == new.facts.id:
        entities = (entity_of(name, parts, old.facts.schema) for name, parts in stored)
        pairs: Iterator[tuple[Entity, Entity]] = ((entity, entity) for entity in entities)
    else:
        pairs = _decided(old, new, stored, claims())
    while some := list(islice(pairs, _ENTITIES_AT_ONCE)):
        before, after = zip(*some, strict=True)
        yield from zip(old.records.fuse(before), new.records.fuse(after), strict=True)


def _decided(
    old: Fusers, new: Fusers, stored: Stored, claims: Claims
) -> Iterator[tuple[Entity, Entity]]:
    sides = [(side.accepted(claims), side.facts.schema) for side in (old, new)]
    subjects = set(chain.from_iterable(accepted for accepted, _ in sides))

    def with_facts(name: str, parts: list[Part]) -> tuple[Entity, Entity]:
        subjects.discard(name)
        entity = entity_of(name, parts, old.facts.schema)
        merged = {(len(each.path), each.path[0]) for each in parts if isinstance(each, Inheritance)}
        ids = [] if survivor_of(parts) else [(0, name), *sorted(merged)]
        before, after = (
            replace(
                entity, facts=facts_of_entity([(i, own[i[1]]) for i in ids if i[1] in own], schema)
            )
            for own, schema in sides
        )
        return before, after

    yield from (with_facts(name, parts) for name, parts in stored)
    yield from (with_facts(name, []) for name in sorted(subjects))
