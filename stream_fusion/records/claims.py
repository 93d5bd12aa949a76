"""One attribute's claims, row by row, for the rules and groups that choose among records."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_fusion.records.batch import NO_CLAIM, Batch, Column, Floats, Indices
from stream_fusion.records.ranking import Ranking
from stream_fusion.values.kinds import interpret

CONFIDENCE_DIGITS = 4
_LONGEST_PLACEHOLDER = 80

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Claims:
    batch: Batch
    cluster_of_row: Indices
    column: Column
    kind: str
    ranking: Ranking

    @cached_property
    def confidence(self) -> Floats:
        """Per candidate, as published. Rounding hides the last bits, which vary with the batch."""
        step = 10.0**-CONFIDENCE_DIGITS
        return np.minimum(self.ranking.confidence, 1 - step).round(CONFIDENCE_DIGITS)

    @cached_property
    def cluster_of_candidate(self) -> Indices:
        starts = self.ranking.starts
        return np.repeat(np.arange(len(starts) - 1), starts[1:] - starts[:-1])

    @cached_property
    def total_confidence(self) -> Floats:
        """Per cluster, the chance that any claim is right."""
        clusters = len(self.batch.cluster_ids)
        return np.bincount(self.cluster_of_candidate, self.confidence, clusters).astype(float)

    @cached_property
    def claimed(self) -> Mask:
        claimed: Mask = self.ranking.candidate_of_row != NO_CLAIM
        return claimed

    @cached_property
    def real(self) -> Mask:
        """The rows that claim something other than a placeholder."""
        real = [
            not _is_placeholder(value, self.kind)
            if isinstance(value, str)
            else value not in ([], {})
            for value in self.column.values
        ]
        return np.array([*real, False])[np.where(self.claimed, self.column.codes, NO_CLAIM)]

    @cached_property
    def best_spelled(self) -> Mask:
        best: Mask = self.per_row(self.ranking.spelling, NO_CLAIM) == self.column.codes
        return best & self.claimed

    def per_row(self, per_candidate: NDArray[Any], without_claim: float) -> NDArray[Any]:
        return np.append(per_candidate, without_claim)[self.ranking.candidate_of_row]

    def best_rows(self, eligible: Mask, *merits: NDArray[Any]) -> Indices:
        """Per cluster, the eligible row with the highest merits, in order of weight, or NO_CLAIM.

        Of equal rows the first wins, which is the first by source and record id.
        """
        rows = np.flatnonzero(eligible)[::-1]
        keys = [merit[rows] for merit in (*reversed(merits), self.cluster_of_row)]
        rows = rows[np.lexsort(keys)]
        last = rows[np.diff(self.cluster_of_row[rows], append=NO_CLAIM) != 0]
        best = np.full(len(self.batch.cluster_ids), NO_CLAIM)
        best[self.cluster_of_row[last]] = last
        return best


def _is_placeholder(text: str, kind: str) -> bool:
    return len(text) <= _LONGEST_PLACEHOLDER and _reads_as_placeholder(text, kind)


@lru_cache(1 << 16)
def _reads_as_placeholder(text: str, kind: str) -> bool:
    return interpret(kind, text).is_placeholder
