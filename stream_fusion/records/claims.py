"""Presents ranked claims row by row, for the ties, rules and groups that choose a record."""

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
from stream_fusion.records.settings import SETTINGS
from stream_fusion.values.meaning import CLEARED, Value
from stream_fusion.values.parsed import ParsedValues

CONFIDENCE_DIGITS = 4
PLACEHOLDER, INVALID, REAL = range(3)  # Under every rule, each tier loses to the next.


@dataclass(frozen=True)
class RankedClaims:
    """Holds a column and its ranking, and compares the rows of each cluster."""

    column: Column
    cluster_of_row: Indices
    ranking: Ranking

    @property
    def cluster_count(self) -> int:
        return len(self.ranking.starts) - 1

    @cached_property
    def values(self) -> list[Value | None]:
        """Return the column's values as published, with None for a claim of "no value"."""
        values = self.column.values
        return (
            [None if value == CLEARED else value for value in values]
            if CLEARED in values
            else values
        )

    @cached_property
    def parsed(self) -> ParsedValues:
        """Return each candidate's best spelling, parsed."""
        return self.ranking.parsed.take(self.ranking.parsed_codes)

    @cached_property
    def confidence(self) -> Floats:
        """Return each candidate's confidence as it is published.

        Rounding hides the last bits, which vary with the batch.
        """
        step = 10.0**-CONFIDENCE_DIGITS
        return np.minimum(self.ranking.confidence, 1 - step).round(CONFIDENCE_DIGITS)

    @cached_property
    def cluster_of_candidate(self) -> Indices:
        starts = self.ranking.starts
        return np.arange(len(starts) - 1).repeat(starts[1:] - starts[:-1])

    @cached_property
    def may_have_ties(self) -> bool:
        """Return whether any cluster has two candidates that are close enough to tie."""
        confidence, cluster = self.confidence, self.cluster_of_candidate
        is_close = confidence[1:] >= SETTINGS.near_tie * confidence[:-1]
        return bool((is_close & (cluster[1:] == cluster[:-1])).any())

    def ties_with(self, candidates: Indices, better: Indices) -> Flags:
        """Flag each candidate that ties with the better one beside it, exactly or nearly."""
        scores, votes, confidence = self.ranking.scores, self.ranking.votes, self.confidence
        is_near = confidence[candidates] >= SETTINGS.near_tie * confidence[better]
        is_near &= (votes[candidates] == votes[better]) & (confidence[better] > 0)
        return np.asarray(is_near | (scores[candidates] == scores[better]))

    @cached_property
    def total_confidence(self) -> Floats:
        """Return for each cluster the probability that any of its claims is right."""
        clusters = self.cluster_count
        return np.bincount(self.cluster_of_candidate, self.confidence, clusters).astype(float)

    @cached_property
    def claimed(self) -> Flags:
        """Flag each row that claims a value."""
        claimed: Flags = self.ranking.candidate_of_row != NO_CLAIM
        return claimed

    @cached_property
    def tier_of_candidate(self) -> Indices:
        """Return each candidate's tier: PLACEHOLDER, INVALID or REAL."""
        parsed, codes = self.ranking.parsed, self.ranking.parsed_codes
        fitting = np.where(parsed["is_invalid"][codes], INVALID, REAL)
        return np.where(parsed["is_placeholder"][codes], PLACEHOLDER, fitting)

    @cached_property
    def tier(self) -> Indices:
        """Return the tier of each row's value. A row without a claim gets PLACEHOLDER."""
        return self.per_row(self.tier_of_candidate, PLACEHOLDER)

    @cached_property
    def real(self) -> Flags:
        """Flag each row whose value is neither a placeholder nor invalid."""
        return np.equal(self.tier, REAL)

    @cached_property
    def best_spelled(self) -> Flags:
        """Flag each row that has the best spelling of its candidate."""
        best: Flags = self.per_row(self.ranking.spelling, NO_CLAIM) == self.column.codes
        return best & self.claimed

    def per_row(self, per_candidate: NDArray[Any], without_claim: float) -> NDArray[Any]:
        """Turn a value per candidate into one per row, with a default for empty rows."""
        return np.concatenate((per_candidate, [without_claim]))[self.ranking.candidate_of_row]

    def leading(self, eligible: Flags, *merits: NDArray[Any]) -> Flags:
        """Flag the eligible rows that have the highest merits of their cluster.

        Each merit only decides among the rows that are equal in the merits before it.
        """
        clusters = GroupIndex(self.cluster_of_row, self.cluster_count)
        for merit in merits:
            contending = np.where(eligible, merit, -np.inf)
            eligible = eligible & (contending == clusters.max(contending)[clusters.of])
        return eligible

    def tied_for_first(self, *merits: NDArray[Any]) -> Flags:
        """Flag the rows that are best by these merits, and have or tie with the best score."""
        leading = self.leading(self.claimed, self.tier, *merits)
        rows = leading.nonzero()[0]
        candidates, cluster = self.ranking.candidate_of_row[rows], self.cluster_of_row[rows]
        best = -GroupIndex(cluster, self.cluster_count).max(-candidates)[cluster]
        leading[rows] = self.ties_with(candidates, best.astype(np.intp))
        return leading

    def best_rows(self, eligible: Flags, *merits: NDArray[Any]) -> Indices:
        """Return each cluster's eligible row with the highest merits, or NO_CLAIM.

        An earlier merit outranks all later ones.

        Of equal rows the first wins, which is the first by source and record id.
        """
        rows = np.flatnonzero(eligible)[::-1]
        keys = [merit[rows] for merit in (*reversed(merits), self.cluster_of_row)]
        rows = rows[np.lexsort(keys)]
        last = rows[np.diff(self.cluster_of_row[rows], append=NO_CLAIM) != 0]
        best = np.full(self.cluster_count, NO_CLAIM)
        best[self.cluster_of_row[last]] = last
        return best


@dataclass(frozen=True)
class Claims(RankedClaims):
    """Holds one attribute's ranked claims, with a row for each row of the batch."""

    batch: Batch
    name: str
    reader: ClaimReader
    is_copy: Flags  # Per row: its value is a lossy copy of another in its cell.

    def without_copies(self, rows: Indices) -> Indices:
        """Replace each of these rows that has a lossy copy by a row that has the full value."""
        if not self.is_copy[rows].any():
            return rows
        candidates = self.ranking.candidate_of_row
        is_full = np.isin(candidates, candidates[rows]) & ~self.is_copy
        full = self.best_rows(is_full, self.best_spelled)[self.cluster_of_row[rows]]
        return np.where(self.is_copy[rows] & (full != NO_CLAIM), full, rows)

    @property
    def times(self) -> Times:
        return self.batch.times_of(self.name)

    @cached_property
    def votes(self) -> Floats:
        """Return the votes for each candidate, without down-weighting outdated claims."""
        rows = np.flatnonzero(self.claimed)
        weights = claim_votes(
            self.cluster_of_row[rows], self.batch.sources.codes[rows], self.real[rows]
        )
        return (
            GroupIndex(self.ranking.candidate_of_row[rows], len(self.confidence))
            .sum(weights)
            .round(9)
        )
