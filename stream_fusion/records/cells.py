"""Groups one attribute's claims into spellings, and the spellings into candidates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices, Numbers
from stream_fusion.records.batch import NO_CLAIM, Batch
from stream_fusion.records.ranking import Ranking
from stream_fusion.values.format_features import Appearances
from stream_fusion.values.meaning import Value
from stream_fusion.values.parsed import ParsedValues, is_real
from stream_fusion.values.pooling import pool, pool_keys

_VOTE_DIGITS = 12  # So that three thirds of a vote tie with a whole one.
_LOG_OF_COUNT = np.log1p(np.arange(256))


@dataclass(frozen=True)
class Cells:
    """Holds one attribute's cells. A cell is one cluster's claims for the attribute.

    A claim is one record's value. Claims that are written alike form a spelling, and spellings that
    mean the same form a candidate. A candidate is "real" unless it is a placeholder or an invalid
    value. The other candidates of its cell are its "rivals", and a real candidate with a real rival
    is "contested".

    Spellings and candidates are in order of cluster and then of their hashes, never of the batch.
    """

    parsed: ParsedValues  # Per value of the column, then per value as some source means it.
    origins: Indices  # Per parsed value: its value in the column.
    appearances: Appearances  # Per parsed value.
    row_count: int
    rows: Indices  # Per claim.
    claim_votes: Floats  # Per claim. Those of one source in one cell add up to 1, unless outdated.
    spellings: GroupIndex  # Of the claims.
    codes: Indices  # Per spelling: its place in `parsed`.
    candidates: GroupIndex  # Of the spellings.
    clusters: GroupIndex  # Of the candidates.
    cluster_hashes: Indices

    @classmethod
    def gather(
        cls,
        batch: Batch,
        code_of_row: Indices,
        parsed: ParsedValues,
        origins: Indices,
        values: list[Value],
    ) -> "Cells":
        """Group the rows' claims into cells. `code_of_row` is an index into `parsed`."""
        rows = (code_of_row != NO_CLAIM).nonzero()[0]
        by_hash = np.lexsort((parsed["spelling"] ^ parsed["identity"], pool_keys(parsed)))
        place = by_hash.argsort()[code_of_row[rows]]
        cluster = cluster_of_rows(batch)[rows]
        votes = claim_votes(cluster, batch.sources.codes[rows], is_real(parsed)[code_of_row[rows]])
        spellings = GroupIndex.by(cluster * len(parsed) + place)
        codes, cluster = by_hash[spellings.common(place)], spellings.common(cluster)
        candidates = pool(cluster, parsed, codes)
        clusters = GroupIndex(candidates.common(cluster), len(batch.cluster_ids))
        return cls(
            parsed,
            origins,
            Appearances(values, origins),
            len(code_of_row),
            rows,
            votes,
            spellings,
            codes,
            candidates,
            clusters,
            batch.cluster_hashes,
        )

    @cached_property
    def claims(self) -> GroupIndex:
        """Return the claims, grouped by candidate."""
        return GroupIndex(self.candidates.of[self.spellings.of], self.candidates.size)

    @cached_property
    def spelling_votes(self) -> Floats:
        """Return the votes for each spelling."""
        return self.spellings.sum(self.claim_votes).round(_VOTE_DIGITS)

    @cached_property
    def is_real(self) -> Flags:
        """Flag each candidate that is neither a placeholder nor an invalid value."""
        return self.candidates.sum(is_real(self.parsed)[self.codes]) > 0

    @cached_property
    def is_placeholder(self) -> Flags:
        """Flag each candidate that has a placeholder among its spellings."""
        return self.candidates.sum(self.parsed["is_placeholder"][self.codes]) > 0

    @cached_property
    def votes(self) -> Floats:
        """Return the votes for each candidate."""
        return self.claims.sum(self.claim_votes).round(_VOTE_DIGITS)

    @cached_property
    def qualities(self) -> Floats:
        """Return each spelling's quality, less that of its candidate's fullest and cleanest."""
        qualities = self.parsed["quality"][self.codes].astype(np.float64)
        return qualities - self.candidates.max(qualities)[self.candidates.of]

    @cached_property
    def usual_codes(self) -> Indices:
        """Return the index in `parsed` of each candidate's most frequent spelling."""
        return self.codes[self.candidates.best(self.spelling_votes)]

    @cached_property
    def usual(self) -> ParsedValues:
        """Return each candidate's most frequent spelling, parsed."""
        return self.parsed.take(self.usual_codes)

    @cached_property
    def shares(self) -> Floats:
        """Return each candidate's share of the votes in its cell."""
        return self.clusters.share(self.votes)

    @cached_property
    def is_contested(self) -> Flags:
        """Flag each real candidate whose cell has another real candidate."""
        return self.is_real & (self.clusters.sum(self.is_real)[self.clusters.of] > 1)

    @cached_property
    def has_contest(self) -> bool:
        return bool(self.is_contested.any())

    @property
    def contests(self) -> "Cells":
        """Return only the contested candidates, which are the ones that need a score."""
        return self._contested_subset or self

    @cached_property
    def _contested_subset(self) -> "Cells | None":
        """Return only the contested candidates, or None if all candidates are contested."""
        return None if self.is_contested.all() else self.only(self.is_contested)

    def only(self, kept: Flags) -> "Cells":
        """Return the flagged candidates, in order. Rows and clusters keep their numbers."""
        kept_spellings = kept[self.candidates.of]
        kept_claims = kept_spellings[self.spellings.of]
        return replace(
            self,
            rows=self.rows[kept_claims],
            claim_votes=self.claim_votes[kept_claims],
            spellings=self.spellings.only(kept_spellings),
            codes=self.codes[kept_spellings],
            candidates=self.candidates.only(kept),
            clusters=GroupIndex(self.clusters.of[kept], self.clusters.size),
        )

    def mean(self, of_claims: Numbers) -> Floats:
        """Return for each candidate the mean over its claims, weighted by their votes."""
        return self.claims.sum(of_claims * self.claim_votes) / self.votes

    def bigrams(self, codes: Indices) -> Floats:
        """Return log(1 + count) of each format bigram in these values."""
        return _LOG_OF_COUNT.take(self.appearances.formats["bigrams"].take(codes, axis=0))

    def spread(self, of_claims: Numbers, otherwise: int = 0) -> Numbers:
        """Turn a value per claim into one per row. A row without a claim gets `otherwise`."""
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
        """Rank the candidates by score. `records.ties` then orders the equal ones."""
        order = np.lexsort((-scores, self.clusters.of))
        candidate_of_row = self.spread(order.argsort()[self.claims.of], NO_CLAIM)
        starts = np.concatenate(([0], self.clusters.count().cumsum()))
        return Ranking(
            decided_by,
            starts,
            self.origins[codes[order]],
            confidence[order],
            candidate_of_row,
            self.parsed,
            codes[order],
            scores[order],
            self.votes[order],
            np.zeros(self.row_count, np.intp),
        )

    def order(self, scores: Floats) -> Indices:
        """Return the candidates with each cluster's best first, and equal ones shuffled."""
        keys = self.parsed["identity"][self.usual_codes] ^ self.cluster_hashes[self.clusters.of]
        return np.lexsort((scrambled(keys), -scores, self.clusters.of))


def scrambled(keys: Indices) -> Indices:
    """Mix the bits of each key, so that similar keys sort in an unrelated order."""
    for _ in range(2):
        keys = (keys ^ keys >> 31) * 0x5851F42D4C957F2D
    return keys


def cluster_of_rows(batch: Batch) -> Indices:
    """Return the index of each row's cluster."""
    return np.arange(len(batch.cluster_ids)).repeat(batch.starts[1:] - batch.starts[:-1])


def claim_votes(cluster: Indices, sources: Indices, real: Flags) -> Floats:
    """Return each claim's vote weight, so that a source has one vote in a cell.

    A source's real claims share one vote, and its other claims share another. A claim without a
    source has a whole vote.
    """
    voters = GroupIndex.runs(cluster, sources)
    if voters.size == len(cluster):
        return np.ones(len(cluster))
    alike = voters.of * 2 + real
    return np.where(sources == NO_CLAIM, 1.0, 1 / np.bincount(alike)[alike])
