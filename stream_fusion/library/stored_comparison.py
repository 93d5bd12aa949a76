"""Fuse a service's entities with both its current and its proposed models and config."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from msgspec.structs import replace

from stream_fusion.engine.state.forwards import Inheritance
from stream_fusion.engine.state.parts import Part, entity_of, records_among, survivor_of
from stream_fusion.fusion.accepted import facts_of_entity
from stream_fusion.fusion.batching import batch_of
from stream_fusion.fusion.changes import RecordChange
from stream_fusion.fusion.comparison import Pair
from stream_fusion.fusion.fuser import Entity
from stream_fusion.fusion.fusers import Claims, Fusers

Stored = Iterable[tuple[str, list[Part]]]

_ENTITIES_AT_ONCE = 1000


def fuse_with_both(
    old: Fusers, new: Fusers, stored: Stored, claims: Callable[[], Claims]
) -> Iterator[Pair]:
    """Yield each stored entity as the old and the new fusers would fuse it.

    The facts are decided again only if the two sides would decide them differently.
    """
    if old.decides_facts_as(new):
        entities = (entity_of(name, parts, old.facts.schema) for name, parts in stored)
        pairs: Iterator[tuple[Entity, Entity]] = ((entity, entity) for entity in entities)
    else:
        pairs = _with_facts_of_both(old, new, stored, claims())
    while some := list(islice(pairs, _ENTITIES_AT_ONCE)):
        before, after = zip(*some, strict=True)
        yield from zip(old.records.fuse(before), new.records.fuse(after), strict=True)


def _with_facts_of_both(
    old: Fusers, new: Fusers, stored: Stored, claims: Claims
) -> Iterator[tuple[Entity, Entity]]:
    """Yield each entity twice, with the facts that the old and the new side accept.

    Subjects that have accepted facts but no stored entity come last.
    """
    records: dict[str, list[RecordChange]] = {}
    if old.records.fact_claims or new.records.fact_claims:  # Records are evidence about facts then.
        stored, roots = list(stored), {extraction.root for extraction in claims[0]}
        records = {name: records_among(parts) for name, parts in stored if name in roots}
    sides = [(side.accepted(claims, batch_of(records)), side.facts.schema) for side in (old, new)]
    subjects = set(chain.from_iterable(accepted for accepted, _ in sides))

    def with_facts(name: str, parts: list[Part]) -> tuple[Entity, Entity]:
        subjects.discard(name)
        entity = entity_of(name, parts, old.facts.schema)
        merged = {(len(part.path), part.path[0]) for part in parts if isinstance(part, Inheritance)}
        ids = [] if survivor_of(parts) else [(0, name), *sorted(merged)]
        before, after = (
            replace(
                entity,
                facts=facts_of_entity(
                    [(i, by_subject[i[1]]) for i in ids if i[1] in by_subject], schema
                ),
            )
            for by_subject, schema in sides
        )
        return before, after

    yield from (with_facts(name, parts) for name, parts in stored)
    yield from (with_facts(name, []) for name in sorted(subjects))
