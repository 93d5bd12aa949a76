"""Keeps what one partition's entities tell about the sources: their changes, and a census."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from stream_fusion.core.json_codec import as_text
from stream_fusion.fusion.batching import batch_of
from stream_fusion.fusion.fuser import Entity, Fuser
from stream_fusion.learning.change_sample import ChangeSample
from stream_fusion.learning.observations import Series, observe
from stream_fusion.learning.service_models import Census
from stream_fusion.records.batch import text_hashes

_RECENT_CHANGES = 1000  # Over all partitions.
_LEAST_RECENT_CHANGES = 100
_CENSUS_ENTITIES = 500
_MOST_NAMES = 500  # Of sources, and of attributes.


class _Counted(NamedTuple):
    """What the census knows of one entity."""

    sources: tuple[str, ...]
    attributes: frozenset[str]
    has_conflict: bool


class PartitionSample:
    """Holds samples of bounded size, which are brought up to date one entity at a time."""

    def __init__(self, partitions: int) -> None:
        self.changes = ChangeSample(max(_RECENT_CHANGES // partitions, _LEAST_RECENT_CHANGES))
        self.revised: set[Series] = set()  # The series that have changed since it was cleared.
        self._counted: dict[str, _Counted] = {}
        self._labels: dict[str, int] = {}
        self._weight = 1  # The census has one in so many entities.

    def is_counted(self, cluster_id: str) -> bool:
        """Return whether the census draws this entity. The partition depends on other bits."""
        return (crc32(cluster_id.encode(), 1) * 0x9E3779B1 & 0xFFFFFFFF) * self._weight < 2**32

    def update(self, entities: Sequence[Entity], fuser: Fuser) -> None:
        """Replace all that is known of these entities."""
        changed = {e.cluster_id: e.records for e in entities if any(r.earlier for r in e.records)}
        labels = {
            entity.cluster_id: {fuser.names.usual(o.attribute): o.value for o in entity.overrides}
            for entity in entities
            if entity.overrides
        }
        batch = fuser.claimed(batch_of(changed), {})
        found = observe(batch, fuser.scorer.reader, labels, fuser.holds)
        hashes = text_hashes([entity.cluster_id for entity in entities])
        self.revised |= self.changes.update(hashes.astype(np.uint32), found)
        for entity in entities:
            self._count(entity, fuser)
        while len(self._counted) > _CENSUS_ENTITIES:
            self._weight *= 2
            self._counted = {name: e for name, e in self._counted.items() if self.is_counted(name)}

    def census(self) -> Census:
        counted, changes = self._counted.values(), self.changes.series.values()
        return Census(
            entities=len(counted) * self._weight,
            conflicting=sum(entity.has_conflict for entity in counted) * self._weight,
            labels=sum(self._labels.values()),
            records=self._estimated(source for entity in counted for source in entity.sources),
            attributes=self._estimated(name for entity in counted for name in entity.attributes),
            following=round(sum(float(each["weight"][each["agrees"]].sum()) for each in changes)),
        )

    def _count(self, entity: Entity, fuser: Fuser) -> None:
        """Put an entity into the census, or take it out."""
        name = entity.cluster_id
        self._labels.pop(name, None)
        self._counted.pop(name, None)
        if labels := sum(override.value is not None for override in entity.overrides):
            self._labels[name] = labels
        if not self.is_counted(name):
            return
        records = [r for r in entity.records if not fuser.ignored.has_source(r.source)]
        claims = {
            (fuser.names.usual(attribute), as_text(value))
            for record in records
            for attribute, value in record.values.items()
            if value not in (None, "") and not fuser.ignored.has_claim(record.source, attribute)
        }
        if attributes := frozenset(attribute for attribute, _ in claims):
            sources = tuple(record.source for record in records if record.source)
            self._counted[name] = _Counted(sources, attributes, len(claims) > len(attributes))

    def _estimated(self, names: Iterable[str]) -> dict[str, int]:
        commonest = Counter(names).most_common(_MOST_NAMES)
        return {name: count * self._weight for name, count in sorted(commonest)}


def total_census(parts: Collection[Census], is_behind: bool = False) -> Census:
    """Return the sum of the partitions' censuses."""
    return Census(
        entities=sum(part.entities for part in parts),
        conflicting=sum(part.conflicting for part in parts),
        labels=sum(part.labels for part in parts),
        records=dict(sum((Counter(part.records) for part in parts), Counter[str]())),
        attributes=dict(sum((Counter(part.attributes) for part in parts), Counter[str]())),
        following=sum(part.following for part in parts),
        is_behind=is_behind,
    )
