"""Groups claims into spellings, and the spellings into candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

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


class ParsedClaims(NamedTuple):
    """Lists the claims of some attributes, in order of attribute and then of row."""

    attributes: Sequence[str]
    attribute: Indices  # Per claim, as are `rows` and `codes`.
    rows: Indices
    codes: Indices  # Into `parsed`.
    parsed: ParsedValues  # Per value, then per value as some source means it.
    origins: Indices  # Per parsed value: its place in `values`.
    values: list[Value]  # Those of the attributes' columns, end to end.


class Scores(NamedTuple):
    """Holds what the model or a vote says of each candidate."""

    scores: Floats
    confidence: Floats
    codes: Indices  # Its best spelling's place in `Cells.parsed`.


@dataclass(frozen=True)
class Cells:
    """Holds the cells of some attributes. A cell is one cluster's claims for one attribute.

    A claim is one record's value. Claims that are written alike form a spelling, and spellings that
    mean the same form a candidate. A candidate is "real" unless it is a placeholder or an invalid
    value. The other candidates of its cell are its "rivals", and a real candidate with a real rival
    is "contested".

    Cells are in order of attribute and cluster. Spellings and candidates are in order of cell and
    then of their hashes, never of the batch.
    """

    attributes: Sequence[str]
    values: list[Value]  # These three are as in `ParsedClaims`.
    parsed: ParsedValues
    origins: Indices
    appearances: Appearances  # Per parsed value.
    row_count: int
    rows: Indices  # Per claim.
    claim_votes: Floats  # Per claim. Those of one source in one cell add up to 1, unless outdated.
    spellings: GroupIndex  # Of the claims.
    codes: Indices  # Per spelling: its place in `parsed`.
    candidates: GroupIndex  # Of the spellings.
    clusters: GroupIndex  # Of the candidates, with a group for each cell.
    attribute_of_cell: Indices
    cluster_of_cell: Indices
    cluster_hashes: Indices  # Per cluster of the batch.

    @classmethod
    def gather(cls, batch: Batch, claims: ParsedClaims, per_cluster: bool = False) -> "Cells":
        """Group the claims into cells, each of which has a claim.

        With `per_cluster`, the one attribute has a cell for each cluster instead, however empty.
        """
        attributes, attribute, rows, claimed, parsed, origins, values = claims
        cluster = cluster_of_rows(batch)[rows]
        if per_cluster:
            cells = GroupIndex(cluster, len(batch.cluster_ids))
        else:
            cells = GroupIndex.runs(attribute, cluster)
        by_hash = np.lexsort((parsed["spelling"] ^ parsed["identity"], pool_keys(parsed)))
        place = places_in(by_hash)[claimed]
        spellings = GroupIndex.by(cells.of * len(parsed) + place)
        codes, cell = by_hash[spellings.common(place)], spellings.common(cells.of)
        candidates = pool(cell, parsed, codes)
        return cls(
            attributes,
            values,
            parsed,
            origins,
            Appearances(values, origins),
            len(batch.record_ids),
            rows,
            claim_votes(cells.of, batch.sources.codes[rows], is_real(parsed)[claimed]),
            spellings,
            codes,
            candidates,
            GroupIndex(candidates.common(cell), cells.size),
            cells.common(attribute),
            np.arange(cells.size) if per_cluster else cells.common(cluster),
            batch.cluster_hashes,
        )

    def of_attributes(self, first: int, end: int) -> "Cells":
        """Return the cells of the attributes from `first` up to `end`. Rows keep their numbers."""
        if (first, end) == (0, len(self.attributes)):
            return self
        spans = [slice(first, end)]
        for of in self.attribute_of_cell, self.clusters.of, self.candidates.of, self.spellings.of:
            spans.append(slice(*of.searchsorted((spans[-1].start, spans[-1].stop)).tolist()))
        _, cells, candidates, spellings, claims = spans

        def part(groups: GroupIndex, items: slice, kept: slice) -> GroupIndex:
            return GroupIndex(groups.of[items] - kept.start, kept.stop - kept.start)

        return replace(
            self,
            attributes=self.attributes[first:end],
            rows=self.rows[claims],
            claim_votes=self.claim_votes[claims],
            spellings=part(self.spellings, claims, spellings),
            codes=self.codes[spellings],
            candidates=part(self.candidates, spellings, candidates),
            clusters=part(self.clusters, candidates, cells),
            attribute_of_cell=self.attribute_of_cell[cells] - first,
            cluster_of_cell=self.cluster_of_cell[cells],
        )

    @cached_property
    def attribute_of_candidate(self) -> Indices:
        return self.attribute_of_cell[self.clusters.of]

    @cached_property
    def attribute_of_claim(self) -> Indices:
        return self.attribute_of_candidate[self.claims.of]

    def spans(self, attribute_of_item: Indices) -> list[slice]:
        """Return the slice that each attribute takes, given `attribute_of_claim` or the like."""
        starts = attribute_of_item.searchsorted(np.arange(len(self.attributes) + 1)).tolist()
        return list(map(slice, starts, starts[1:]))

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
        """Return the flagged candidates, in order. Rows and cells keep their numbers."""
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
        """Turn one attribute's value per claim into one per row, and `otherwise` if it has none."""
        of_rows = np.full(self.row_count, otherwise, of_claims.dtype)
        of_rows[self.rows] = of_claims
        return of_rows

    def by_row(self, of_claims: Numbers) -> Numbers:
        """Turn a value per claim into a matrix by attribute and row, with 0 for no claim."""
        shape = len(self.attributes), self.row_count, *of_claims.shape[1:]
        matrix = np.zeros(shape, of_claims.dtype)
        matrix[self.attribute_of_claim, self.rows] = of_claims
        return matrix

    def ranking(self, scored: Scores, modelled: int = 0) -> Ranking:
        """Rank the candidates by score. `records.ties` then orders the equal ones.

        The ranking has a row for each claim. The model scored the first `modelled` attributes.
        """
        order = self.clusters.order(-scored.scores)
        codes = scored.codes[order]
        return Ranking(
            self.attribute_of_cell < modelled,
            np.concatenate(([0], self.clusters.count().cumsum())),
            self.origins[codes],
            scored.confidence[order],
            places_in(order)[self.claims.of],
            self.parsed,
            codes,
            scored.scores[order],
            self.votes[order],
            np.zeros(self.row_count, np.intp),
        )

    def order(self, scores: Floats) -> Indices:
        """Return the candidates with each cluster's best first, and equal ones shuffled."""
        salt = self.cluster_hashes[self.cluster_of_cell[self.clusters.of]]
        keys = self.parsed["identity"][self.usual_codes] ^ salt
        return np.lexsort((scrambled(keys), -scores, self.clusters.of))


def places_in(order: Indices) -> Indices:
    """Return each item's place, given the items in order."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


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
