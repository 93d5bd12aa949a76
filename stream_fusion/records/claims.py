"""One attribute's claims, row by row, for the rules and groups that choose among records."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.records.batch import NO_CLAIM, Batch, Column, Times
from stream_fusion.records.cells import claim_votes
from stream_fusion.records.domains import ClaimReader
from stream_fusion.records.ranking import Ranking
from stream_fusion.values.meaning import CLEARED, Value
from stream_fusion.values.parsed import ParsedValues

CONFIDENCE_DIGITS = 4
# A model's trust in equally good sources differs by chance, so its scores seldom tie exactly. Two
# values with equal votes are a near tie if one has at least this share of the other's confidence.
NEAR_TIE = 0.8
PLACEHOLDER, MISFIT, REAL = range(3)  # Under every rule, each loses to the next.


@dataclass(frozen=True)
class Claims:
    batch: Batch
    cluster_of_row: Indices
    name: str
    reader: ClaimReader
    ranking: Ranking

    @property
    def column(self) -> Column:
        return self.batch.columns[self.name]

    @cached_property
    def values(self) -> list[Value | None]:
        """The column's, as they are published: None for the claim that there is no value."""
        values = self.column.values
        return (
            [None if value == CLEARED else value for value in values]
            if CLEARED in values
            else values
        )

    @property
    def times(self) -> Times:
        return self.batch.times_of(self.name)

    @cached_property
    def votes(self) -> Floats:
        """Per candidate, whatever the age of its claims."""
        rows = np.flatnonzero(self.claimed)
        own = claim_votes(
            self.cluster_of_row[rows], self.batch.sources.codes[rows], self.real[rows]
        )
        return (
            GroupIndex(self.ranking.candidate_of_row[rows], len(self.confidence)).sum(own).round(9)
        )

    @cached_property
    def parsed(self) -> ParsedValues:
        """Per candidate."""
        return self.ranking.parsed[self.ranking.parsed_codes]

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
    def may_have_ties(self) -> bool:
        """Whether any cluster has two candidates that are close enough to tie."""
        confidence, cluster = self.confidence, self.cluster_of_candidate
        is_close = confidence[1:] >= NEAR_TIE * confidence[:-1]
        return bool((is_close & (cluster[1:] == cluster[:-1])).any())

    def ties_with(self, candidates: Indices, better: Indices) -> Flags:
        """Flag each candidate that ties with the better one beside it, exactly or nearly."""
        scores, votes, confidence = self.ranking.scores, self.ranking.votes, self.confidence
        is_near = confidence[candidates] >= NEAR_TIE * confidence[better]
        is_near &= (votes[candidates] == votes[better]) & (confidence[better] > 0)
        return np.asarray(is_near | (scores[candidates] == scores[better]))

    @cached_property
    def total_confidence(self) -> Floats:
        """Per cluster, the chance that any claim is right."""
        clusters = len(self.batch.cluster_ids)
        return np.bincount(self.cluster_of_candidate, self.confidence, clusters).astype(float)

    @cached_property
    def claimed(self) -> Flags:
        claimed: Flags = self.ranking.candidate_of_row != NO_CLAIM
        return claimed

    @cached_property
    def standing_of_candidate(self) -> Indices:
        fitting = np.where(self.parsed["is_misfit"], MISFIT, REAL)
        return np.where(self.parsed["is_placeholder"], PLACEHOLDER, fitting)

    @cached_property
    def standing(self) -> Indices:
        return self.per_row(self.standing_of_candidate, PLACEHOLDER)

    @cached_property
    def real(self) -> Flags:
        return np.equal(self.standing, REAL)

    @cached_property
    def best_spelled(self) -> Flags:
        best: Flags = self.per_row(self.ranking.spelling, NO_CLAIM) == self.column.codes
        return best & self.claimed

    def per_row(self, per_candidate: NDArray[Any], without_claim: float) -> NDArray[Any]:
        return np.append(per_candidate, without_claim)[self.ranking.candidate_of_row]

    def leading(self, eligible: Flags, *merits: NDArray[Any]) -> Flags:
        """Flag the eligible rows that have the highest merits of their cluster.

        Each merit only decides among the rows that are equal in the merits before it.
        """
        clusters = GroupIndex(self.cluster_of_row, len(self.batch.cluster_ids))
        for merit in merits:
            contending = np.where(eligible, merit, -np.inf)
            eligible = eligible & (contending == clusters.max(contending)[clusters.of])
        return eligible

    def best_rows(self, eligible: Flags, *merits: NDArray[Any]) -> Indices:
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
