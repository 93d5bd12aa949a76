"""Which candidates and spellings the truth names."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_fusion.records.batch import Batch, Column, Floats, Value
from stream_fusion.records.cells import Cells
from stream_fusion.records.group_index import Flags
from stream_fusion.values.parsed import ValueParser, are_compatible

Truth = dict[str, dict[str, Value]]  # Cluster id -> attribute -> the true value.


@dataclass(frozen=True)
class Labels:
    """One attribute's. Where no claim is right, the cell teaches only confidence."""

    cells: Cells
    is_known: Flags  # Per cluster: it has a real claim, and a true value that is no placeholder.
    is_right: Flags  # Per candidate: it means the true value.
    is_exact: Flags  # Per spelling: it is the truth's own.

    @classmethod
    def match(cls, cells: Cells, true_values: Column, kind: str, reader: ValueParser) -> "Labels":
        readings = reader.parse([*true_values.values, "?"], kind)  # NO_CLAIM picks the placeholder.
        has_claim = cells.clusters.sum(cells.is_real) > 0
        is_known = ~readings["is_placeholder"][true_values.codes] & has_claim
        cluster = cells.clusters.of[cells.candidates.of]
        true, claimed = readings[true_values.codes[cluster]], cells.readings[cells.codes]
        has_core = is_known[cluster] & (true["canonical"] == claimed["canonical"])
        is_match = has_core & are_compatible(true["details"], claimed["details"])
        is_right = cells.candidates.sum(~is_match) == 0
        return cls(cells, is_known, is_right, has_core & (true["spelling"] == claimed["spelling"]))

    @cached_property
    def contested_targets(self) -> Floats:
        """Per contested candidate: its share of the cell's label."""
        cells = self.cells
        # A spelling that leaves out a detail can match several candidates; the truth's own wins.
        has_exact = cells.candidates.sum(self.is_exact) > 0
        is_target = np.where(
            cells.clusters.sum(has_exact)[cells.clusters.of], has_exact, self.is_right
        )
        return cells.clusters.share(is_target * cells.votes)[cells.is_contested]

    @property
    def contested_is_known(self) -> Floats:
        return self.is_known[self.cells.contests.clusters.of].astype(np.float64)


def label(
    batch: Batch, truth: Truth, kinds: dict[str, str], reader: ValueParser
) -> dict[str, Labels]:
    labels = {}
    true_rows = [truth.get(cluster, {}) for cluster in batch.cluster_ids]
    for name, kind in kinds.items():
        column = batch.columns[name]
        cells = Cells.gather(batch, column, reader.parse(column.values, kind))
        true_values = Column.of([row.get(name) for row in true_rows])
        labels[name] = Labels.match(cells, true_values, kind, reader)
    return labels
