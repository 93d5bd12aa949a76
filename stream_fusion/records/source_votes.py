"""Counts the sources that claim each candidate, with repeats and copies discounted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_fusion.core.group_index import Floats, GroupIndex, Indices
from stream_fusion.records.batch import Column
from stream_fusion.records.cells import Cells
from stream_fusion.records.settings import SETTINGS


@dataclass(frozen=True)
class SourceIndex:
    """Numbers the sources that training saw. Those that copy one another share a group."""

    places: dict[str, int]
    copier_groups: Indices  # Each below the number of sources.

    def copiers(self) -> list[list[str]]:
        """Return the groups that have several sources, the largest first."""
        names, sizes = list(self.places), np.bincount(self.copier_groups)
        return [
            [names[place] for place in np.flatnonzero(self.copier_groups == group)]
            for group in np.argsort(-sizes, kind="stable")
            if sizes[group] > 1
        ]

    def locate(self, sources: Column) -> "BatchSources":
        """Look up a batch's sources in the index. An unknown source is a group of its own."""
        unknown = len(self.places)
        names = [*sources.values, ""]  # NO_CLAIM, as an index, picks the last.
        places = np.array([self.places.get(name, unknown) for name in names])
        alphabetical = np.array(sorted(range(len(names)), key=names.__getitem__)).argsort()
        known_groups = np.concatenate((self.copier_groups, [0]))[places]
        copier_groups = np.where(places < unknown, known_groups, unknown + alphabetical)
        order = np.lexsort((alphabetical, copier_groups))
        return BatchSources(
            order.argsort()[sources.codes], places[order], copier_groups[order], unknown == 0
        )


@dataclass(frozen=True)
class BatchSources:
    """Holds a batch's sources, ordered so that those of one copier group are adjacent.

    The rows that name no source count together as one more source.
    """

    source_of_row: Indices
    places: Indices  # Per source: its place in the index, or one past the last.
    copier_groups: Indices
    discounts_repeats: bool  # Training saw no sources, so any record may be a copy.

    @cached_property
    def place_of_row(self) -> Indices:
        """Return the place of each row's source in the index."""
        return self.places[self.source_of_row]


@dataclass(frozen=True)
class SourceVotes:
    """Holds one vote for each source that claims a candidate."""

    candidates: GroupIndex
    places: Indices  # In the index of sources.
    weights: Floats  # Its share of the source's one vote. Records without a source add up.
    independent_weights: Floats

    @classmethod
    def of(cls, cells: Cells, batch_sources: BatchSources) -> "SourceVotes":
        """Sum the claims by candidate and source, and discount the votes of copiers."""
        bits = len(batch_sources.places).bit_length()
        keys = cells.claims.of << bits | batch_sources.source_of_row[cells.rows]
        statements = GroupIndex.by(keys)
        keys, weights = statements.common(keys), statements.sum(cells.claim_votes)
        candidates, sources = keys >> bits, keys & ((1 << bits) - 1)
        copier_groups = GroupIndex.runs(candidates, batch_sources.copier_groups[sources])
        if batch_sources.discounts_repeats:
            # Nothing tells copies from independent records, so each adds less than the last.
            weights = np.where(weights > 1, np.sqrt(weights), weights)
        independent = weights * (copier_groups.count() ** -SETTINGS.copy_discount)[copier_groups.of]
        owners = GroupIndex(candidates, cells.candidates.size)
        return cls(owners, batch_sources.places[sources], weights, independent)

    @cached_property
    def independent_votes(self) -> Floats:
        """Return how many independent sources claim each candidate."""
        return self.candidates.sum(self.independent_weights)

    def trusted_votes(self, trust: Floats) -> Floats:
        """Return each candidate's independent votes, weighted by the trust in their sources."""
        return self.candidates.sum(self.independent_weights * trust[self.places])
