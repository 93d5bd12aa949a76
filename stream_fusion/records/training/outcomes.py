"""Measures how well a model does on labels that it did not learn from."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stream_fusion.core.group_index import Flags, Floats
from stream_fusion.core.logistic import calibration_error
from stream_fusion.records.training.labels import Labels
from stream_fusion.records.vote import counted_votes


def z_score(gains: Floats) -> float:
    """Return the sum of paired gains, one for each cluster, in standard errors."""
    return float(gains.sum() / np.sqrt(gains @ gains + 1e-9))


@dataclass(frozen=True)
class Outcomes:
    """Holds one result for each held-out cell that has a true value and a claim."""

    is_right: Flags
    confidence: Floats
    vote_is_right: Flags  # The vote is over the same pooled spellings.
    has_right_claim: Flags

    @classmethod
    def of(cls, labels: Labels, confidence: Floats, counted: Flags) -> "Outcomes":
        """Compare the most confident candidate of each counted cell with its label.

        `confidence` is per candidate, and `counted` per cluster.
        """
        cells, counted = labels.cells, counted & labels.is_known
        kept = counted[cells.clusters.of]
        rivals, is_right = cells.clusters.only(counted), labels.is_right[kept]
        winners = rivals.best(confidence[kept])
        vote_winners = rivals.best(counted_votes(cells)[kept])
        return cls(
            is_right[winners],
            confidence[kept][winners],
            is_right[vote_winners],
            rivals.sum(is_right) > 0,
        )

    @classmethod
    def join(cls, parts: Iterable["Outcomes"]) -> "Outcomes":
        """Concatenate several sets of outcomes."""
        fields = [vars(part).values() for part in parts]
        return cls(*map(np.concatenate, zip(*fields, strict=True)))

    @property
    def cells(self) -> int:
        return len(self.is_right)

    @property
    def precision(self) -> float:
        """Return the share of cells whose winner is right."""
        return self._per_cell(self.is_right.sum())

    @property
    def vote_precision(self) -> float:
        """Return the share of cells that a plain vote gets right."""
        return self._per_cell(self.vote_is_right.sum())

    @property
    def ceiling(self) -> float:
        """Return the share of cells with any right claim, which bounds the precision."""
        return self._per_cell(self.has_right_claim.sum())

    @property
    def calibration_error(self) -> float:
        return calibration_error(self.confidence, self.is_right)

    def _per_cell(self, amount: float) -> float:
        return float(amount) / max(self.cells, 1)
