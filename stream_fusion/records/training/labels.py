"""Which candidates and spellings the truth names."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_fusion.records.batch import Batch, Column, Floats, Indices, Value
from stream_fusion.records.cells import Cells
from stream_fusion.records.domains import ClaimReader
from stream_fusion.records.group_index import Flags
from stream_fusion.values.meaning import CLEARED, NO_VALUE
from stream_fusion.values.parsed import ParsedValues, are_same

Truth = dict[str, dict[str, Value]]  # Cluster id -> attribute -> the true value.


@dataclass(frozen=True)
class Labels:
    """One attribute's. Where no claim is right, the cell teaches only confidence."""

    cells: Cells
    is_known: Flags  # Per cluster: it has a real claim, and a true value that is no placeholder.
    is_right: Flags  # Per candidate: it means the true value.
    is_exact: Flags  # Per spelling: it is the truth's own.

    @classmethod
    def match(cls, cells: Cells, true_codes: Indices, readings: ParsedValues) -> "Labels":
        has_claim = cells.clusters.sum(cells.is_real) > 0
        is_known = ~readings["is_placeholder"][true_codes] & has_claim
        cluster = cells.clusters.of[cells.candidates.of]
        true, claimed = readings[true_codes[cluster]], cells.readings[cells.codes]
        is_match = is_known[cluster] & are_same(true, claimed)
        is_equal = (true["identity"] == claimed["identity"]) | (true["instant"] != 0) & (
            true["instant"] == claimed["instant"]
        )
        # A partial spelling that matches does not make its fuller neighbours right.
        is_right = (cells.candidates.sum(~is_match) == 0) | (
            cells.candidates.sum(is_match & is_equal & (cells.qualities > -1)) > 0
        )
        return cls(cells, is_known, is_right, is_match & (true["spelling"] == claimed["spelling"]))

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


def true_values(batch: Batch, truth: Truth, attribute: str) -> Column:
    """Per cluster."""
    given = [truth.get(cluster, {}).get(attribute) for cluster in batch.cluster_ids]
    return Column.of([CLEARED if value == NO_VALUE else value for value in given])


def label(batch: Batch, truth: Truth, reader: ClaimReader) -> dict[str, Labels]:
    labels = {}
    for name in batch.columns:
        true = true_values(batch, truth, name)
        readings = reader.parse(name, [*true.values, "?"])  # NO_CLAIM picks the placeholder.
        labels[name] = Labels.match(reader.cells(batch, name), true.codes, readings)
    return labels
