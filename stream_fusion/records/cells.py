"""One attribute of a batch, gathered: claims into spellings, spellings into candidates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices, Numbers
from stream_fusion.records.batch import NO_CLAIM, Batch
from stream_fusion.records.ranking import Ranking
from stream_fusion.values.parsed import ParsedValues, is_real
from stream_fusion.values.pooling import pool, pool_keys

_VOTE_DIGITS = 12  # So that three thirds of a vote tie with a whole one.
_LOG_OF_COUNT = np.log1p(np.arange(256))


@dataclass(frozen=True)
class Cells:
    """A cell is one cluster's claims for the attribute.

    Spellings and candidates are in order of cluster and then of their hashes, never of the batch.
    """

    parsed: ParsedValues  # Per value of the column, then per value as some source means it.
    origins: Indices  # Per parsed value: its value in the column.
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
        cls, batch: Batch, code_of_row: Indices, parsed: ParsedValues, origins: Indices
    ) -> "Cells":
        rows = (code_of_row != NO_CLAIM).nonzero()[0]
        by_hash = np.lexsort((parsed["spelling"] ^ parsed["identity"], pool_keys(parsed)))
        place = by_hash.argsort()[code_of_row[rows]]
        cluster = cluster_of_rows(batch)[rows]
        own = claim_votes(cluster, batch.sources.codes[rows], is_real(parsed)[code_of_row[rows]])
        spellings = GroupIndex.by(cluster * len(parsed) + place)
        codes, cluster = by_hash[spellings.common(place)], spellings.common(cluster)
        candidates = pool(cluster, parsed, codes)
        clusters = GroupIndex(candidates.common(cluster), len(batch.cluster_ids))
        return cls(
            parsed,
            origins,
            len(code_of_row),
            rows,
            own,
            spellings,
            codes,
            candidates,
            clusters,
            batch.cluster_hashes,
        )

    @cached_property
    def claims(self) -> GroupIndex:
        """The claims by candidate."""
        return GroupIndex(self.candidates.of[self.spellings.of], self.candidates.size)

    @cached_property
    def spelling_votes(self) -> Floats:
        return self.spellings.sum(self.claim_votes).round(_VOTE_DIGITS)

    @cached_property
    def is_real(self) -> Flags:
        """Per candidate: it is no placeholder and no misfit."""
        return self.candidates.sum(is_real(self.parsed)[self.codes]) > 0

    @cached_property
    def is_placeholder(self) -> Flags:
        return self.candidates.sum(self.parsed["is_placeholder"][self.codes]) > 0

    @cached_property
    def votes(self) -> Floats:
        return self.claims.sum(self.claim_votes).round(_VOTE_DIGITS)

    @cached_property
    def qualities(self) -> Floats:
        """Per spelling: how far it is behind its candidate's fullest and cleanest."""
        qualities = self.parsed["quality"][self.codes].astype(np.float64)
        return qualities - self.candidates.max(qualities)[self.candidates.of]

    @cached_property
    def usual_codes(self) -> Indices:
        """Per candidate: its most frequent spelling."""
        return self.codes[self.candidates.best(self.spelling_votes)]

    @cached_property
    def usual(self) -> ParsedValues:
        return self.parsed.take(self.usual_codes)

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

    @property
    def contests(self) -> "Cells":
        """Only the contested candidates, the ones that need a score."""
        return self._fewer or self

    @cached_property
    def _fewer(self) -> "Cells | None":
        return None if self.is_contested.all() else self.only(self.is_contested)

    def only(self, kept: Flags) -> "Cells":
        """Some of the candidates, in the same order. Rows and clusters keep their numbers."""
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
        """Per candidate, with each claim counting for its vote."""
        return self.claims.sum(of_claims * self.claim_votes) / self.votes

    def bigrams(self, codes: Indices) -> Floats:
        """The format bigrams of these values, as logarithms of their counts."""
        return _LOG_OF_COUNT.take(self.parsed["format"]["bigrams"].take(codes, axis=0))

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
    return np.arange(len(batch.cluster_ids)).repeat(batch.starts[1:] - batch.starts[:-1])


def claim_votes(cluster: Indices, sources: Indices, real: Flags) -> Floats:
    """A source's real claims share one vote, as do its others. Without a source, each has one."""
    speakers = GroupIndex.runs(cluster, sources)
    if speakers.size == len(cluster):
        return np.ones(len(cluster))
    alike = speakers.of * 2 + real
    return np.where(sources == NO_CLAIM, 1.0, 1 / np.bincount(alike)[alike])
