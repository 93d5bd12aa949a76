"""Collect the records and the truth to train on from the entities that a service holds."""

import heapq
from collections import Counter
from collections.abc import Container, Iterable

from msgspec.structs import replace

from stream_fusion.core.config import Config
from stream_fusion.core.names import KnownNames
from stream_fusion.formats.record_files.record_file import MOST_LEARNED, learnable
from stream_fusion.formats.record_files.truth_files import Truth
from stream_fusion.fusion.batching import batch_of, respelled
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.fusion.fuser import Entity, Fuser
from stream_fusion.fusion.overrides import is_applied
from stream_fusion.records.batch import Batch
from stream_fusion.records.config_lookup import named_attributes
from stream_fusion.records.training.sampling import MAX_CLAIMS, TRAINING, sampling_rank


class StoredRecords:
    """Samples a service's entities for training, and collects their active overrides.

    It holds only the clusters that training would draw, so a service may be of any size.
    """

    def __init__(
        self,
        entities: Iterable[Entity],
        labelled: Container[str],
        fuser: Fuser,
        most_claims: int = MAX_CLAIMS,
    ) -> None:
        """The `labelled` clusters, and those with overrides, are drawn first."""
        self.entities = self.records = 0
        self._cells: Counter[str] = Counter()
        self._drawn: list[tuple[bool, int, str, Entity]] = []  # A heap, lowest priority first.
        rows = 0
        for entity in filter(lambda entity: entity.records, entities):
            self.entities += 1
            self.records += len(entity.records)
            for record in entity.records:
                self._cells.update(record.values.keys())
            name, active = entity.cluster_id, _active_overrides(entity, fuser)
            entity = Entity(name, entity.records, active)
            is_labelled = name in labelled or any(override.value is not None for override in active)
            heapq.heappush(self._drawn, (is_labelled, -sampling_rank(name, TRAINING), name, entity))
            rows += len(entity.records)
            most = most_claims // min(len(self._cells) or 1, MOST_LEARNED)
            while rows - len(self._drawn[0][-1].records) > most:
                rows -= len(heapq.heappop(self._drawn)[-1].records)

    def batch(self, config: Config) -> Batch:
        """Return the sampled clusters as a batch, with only the attributes to be learned.

        Different spellings of an attribute's name are merged, as they will be under the model.
        """
        names = KnownNames(config.attribute_names, (n for n, _ in self._cells.most_common()))
        taken = learnable(self._cells, named_attributes(config))
        clusters = {
            name: [
                replace(record, values={n: v for n, v in record.values.items() if n in taken})
                if len(taken) < len(self._cells)
                else record
                for record in entity.records
            ]
            for *_, name, entity in sorted(self._drawn, key=lambda drawn: drawn[2])
        }
        return respelled(batch_of(clusters), names)

    def overrides(self, batch: Batch) -> list[OverrideChange]:
        """Return the sampled clusters' overrides, for the attributes that the batch has."""
        known = KnownNames(batch.columns)
        return [o for *_, e in self._drawn for o in e.overrides if known.knows(o.attribute)]

    def labels(self, truth: Truth, batch: Batch) -> Truth:
        """Return the truth with those overrides on top."""
        return with_overrides(truth, self.overrides(batch), batch.columns)

    @property
    def attributes(self) -> int:
        """Return the number of distinct attribute names in all the records."""
        return len(self._cells)


def _active_overrides(entity: Entity, fuser: Fuser) -> list[OverrideChange]:
    """Return the entity's overrides, without those that lapsed when its sources changed."""
    if all(override.source_values is None for override in entity.overrides):
        return entity.overrides
    [fused] = fuser.fuse([entity])
    return [override for override in entity.overrides if fused and is_applied(override, fused)]


def with_overrides(
    truth: Truth, overrides: list[OverrideChange], spellings: Iterable[str] = ()
) -> Truth:
    """Apply the overrides to `truth` in place, and return it sorted and without blanks.

    An override to no value removes the true value, since it says only that the old one is wrong.
    """
    known = KnownNames(
        [*spellings, *set().union(*truth.values())], [o.attribute for o in overrides]
    )
    for override in overrides:
        truth.setdefault(override.cluster_id, {})[known.usual(override.attribute)] = override.value
    filled = {
        cluster_id: {name: value for name, value in sorted(row.items()) if value is not None}
        for cluster_id, row in sorted(truth.items())
    }
    return {cluster_id: row for cluster_id, row in filled.items() if row}
