"""One attribute of a batch, gathered: claims into spellings, spellings into candidates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from stream_fusion.records.batch import NO_CLAIM, Batch, Column, Floats, Indices
from stream_fusion.records.group_index import Flags, GroupIndex, Numbers
from stream_fusion.records.ranking import Ranking
from stream_fusion.values.parsed import ParsedValues

_LOG_OF_COUNT = np.log1p(np.arange(256))


@dataclass(frozen=True)
class Cells:
    """A cell is one cluster's claims for the attribute.

    Spellings and candidates are in order of cluster and then of their hashes, never of the batch.
    """

    readings: ParsedValues  # Per value of the column.
    row_count: int
    rows: Indices  # Per claim.
    spellings: GroupIndex  # Of the claims.
    codes: Indices  # Per spelling: its value in the column.
    candidates: GroupIndex  # Of the spellings.
    clusters: GroupIndex  # Of the candidates.

    @classmethod
    def gather(cls, batch: Batch, column: Column, readings: ParsedValues) -> "Cells":
        rows = np.flatnonzero(column.codes != NO_CLAIM)
        by_hash = np.lexsort((readings["spelling"], readings["canonical"]))
        place = np.argsort(by_hash)[column.codes[rows]]
        cluster = cluster_of_rows(batch)[rows]
        spellings = GroupIndex.by(cluster * len(readings) + place)
        codes, cluster = by_hash[spellings.common(place)], spellings.common(cluster)
        candidates = _pool(cluster, readings["canonical"][codes], readings["details"][codes])
        clusters = GroupIndex(candidates.common(cluster), len(batch.cluster_ids))
        return cls(readings, len(column.codes), rows, spellings, codes, candidates, clusters)

    @cached_property
    def claims(self) -> GroupIndex:
        """The claims by candidate."""
        return GroupIndex(self.candidates.of[self.spellings.of], self.candidates.size)

    @cached_property
    def spelling_votes(self) -> Indices:
        return self.spellings.count()

    @cached_property
    def is_real(self) -> Flags:
        """Per candidate: it is no placeholder."""
        return self.candidates.sum(~self.readings["is_placeholder"][self.codes]) > 0

    @cached_property
    def votes(self) -> Floats:
        return self.candidates.sum(self.spelling_votes)

    @cached_property
    def usual_codes(self) -> Indices:
        """Per candidate: its most frequent spelling."""
        return self.codes[self.candidates.best(self.spelling_votes)]

    @cached_property
    def usual(self) -> ParsedValues:
        return self.readings.take(self.usual_codes)

    @cached_property
    def shares(self) -> Floats:
        return self.clusters.share(self.votes)

    @cached_property
    def is_contested(self) -> Flags:
        """Per candidate: it is real, and so is a rival."""
        return self.is_real & (self.clusters.sum(self.is_real)[self.clusters.of] > 1)

    @cached_property
    def has_contest(self) -> bool:
        return bool(self.is_contested.any())

    @cached_property
    def contests(self) -> "Cells":
        """Only the contested candidates, the ones that need a score."""
        return self.only(self.is_contested)

    def only(self, kept: Flags) -> "Cells":
        """Some of the candidates, in the same order. Rows and clusters keep their numbers."""
        kept_spellings = kept[self.candidates.of]
        return Cells(
            self.readings,
            self.row_count,
            self.rows[kept_spellings[self.spellings.of]],
            self.spellings.only(kept_spellings),
            self.codes[kept_spellings],
            self.candidates.only(kept),
            GroupIndex(self.clusters.of[kept], self.clusters.size),
        )

    def bigrams(self, codes: Indices) -> Floats:
        """The format bigrams of these values, as logarithms of their counts."""
        return _LOG_OF_COUNT.take(self.readings["format"]["bigrams"].take(codes, axis=0))

    def spread(self, of_claims: Numbers, otherwise: int = 0) -> Numbers:
        """From a value per claim to a value per row."""
        of_rows = np.full(self.row_count, otherwise, of_claims.dtype)
        of_rows[self.rows] = of_claims
        return of_rows

    def ranking(
        self,
        decided_by: Literal["model", "vote"],
        scores: Floats,
        confidence: Floats,
        codes: Indices,
    ) -> Ranking:
        order = self.order(scores)
        candidate_of_row = self.spread(np.argsort(order)[self.claims.of], NO_CLAIM)
        starts = np.concatenate(([0], np.cumsum(self.clusters.count())))
        return Ranking(decided_by, starts, codes[order], confidence[order], candidate_of_row)

    def order(self, scores: Floats) -> Indices:
        """The candidates, each cluster's best first. Equals stay in the order of their hashes."""
        return np.lexsort((-scores, self.clusters.of))


def cluster_of_rows(batch: Batch) -> Indices:
    return np.repeat(np.arange(len(batch.cluster_ids)), np.diff(batch.starts))


def _pool(cluster: Indices, cores: Numbers, details: Numbers) -> GroupIndex:
    """Pool a cell's spellings by core, then split a pool by each detail that it disputes."""
    pools = GroupIndex.runs(cluster, cores)
    for detail in details.T[details.any(axis=0)]:
        dissents = (detail != 0) & (detail != pools.max(detail)[pools.of])
        if dissents.any():
            is_disputed = pools.sum(dissents)[pools.of] > 0
            pools = GroupIndex.by(pools.of << 32 | detail * is_disputed)
    return pools
