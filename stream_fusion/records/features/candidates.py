"""Defines the input of a feature: the candidates of some attributes, and the predictions so far."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stream_fusion.core.group_index import Floats, GroupIndex, Indices, Numbers
from stream_fusion.records.cells import Cells
from stream_fusion.records.features.context import FeatureContext
from stream_fusion.records.real_changes import Timeline
from stream_fusion.records.similarity import Pairs, Similarities, Support
from stream_fusion.records.source_votes import SourceVotes
from stream_fusion.records.statistics import AttributeStatistics

_MOST_PAIRS = 100_000  # More pairs of rivals are taken one attribute at a time, to bound memory.


@dataclass(frozen=True)
class Predictions:
    """Holds the spellings' scores, and the previous stage's beliefs (the paper's y[t])."""

    context: FeatureContext
    merits: Floats = field(default_factory=lambda: np.zeros(0))  # Per spelling of the context.
    beliefs: Floats = field(default_factory=lambda: np.zeros(0))  # Per contested candidate.

    def candidates(self, cells: Cells | None = None) -> "Candidates":
        """Return the candidates of all attributes, or of these cells, such as one attribute's."""
        return Candidates(self.context, cells or self.context.cells, self)

    @cached_property
    def truth_likeness(self) -> Floats:
        """Score each row by how likely the truth is to follow it, by its spellings alone.

        A record's telltale dates thus vouch for its plain numbers, even where no source is named.
        """
        cells = self.context.cells
        rivals = GroupIndex(cells.clusters.of[cells.candidates.of], cells.clusters.size)
        per_claim = rivals.softmax(self.merits) / cells.spellings.count()
        return self.context.sum_of_partners(cells.by_row(per_claim[cells.spellings.of]))

    @cached_property
    def wins(self) -> Floats:
        """Return the probability that each row holds the true value, by attribute and row."""
        cells = self.context.cells
        probabilities = cells.is_real.astype(np.float64)
        probabilities[cells.is_contested] = self.beliefs
        return cells.by_row(probabilities[cells.claims.of])

    @cached_property
    def shares_of_wins(self) -> Floats:
        """Return each row's share of its cluster's `wins`, with a column per partner attribute."""
        clusters = GroupIndex(self.context.cluster_of_row, len(self.context.batch.cluster_ids))
        wins: Floats = self.wins[self.context.statistics.partner_places].T
        return wins / np.maximum(clusters.sum_rows(wins), 1e-300)[clusters.of]


@dataclass(frozen=True)
class Candidates:
    """Gives a feature function the candidates of some attributes, and what is known of them.

    Scoring takes all of the model's attributes at once, and training one at a time.
    """

    context: FeatureContext
    all_cells: Cells  # Its attributes are consecutive in the model.
    predictions: Predictions

    @property
    def attribute(self) -> str:
        """Return the name of the only attribute."""
        [name] = self.all_cells.attributes
        return name

    def in_model(self, attributes: Indices) -> Indices:
        """Turn places among the cells' attributes into places among the model's."""
        first = self.context.statistics.places[self.all_cells.attributes[0]]
        return attributes + first if first else attributes

    @cached_property
    def places(self) -> Indices:
        """Return the place in the model of each contested candidate's attribute."""
        return self.in_model(self.cells.attribute_of_candidate)

    def of_claims(self, matrix: Numbers) -> Numbers:
        """Return each contested claim's entry in a matrix by attribute and row."""
        entries: Numbers = matrix[self.in_model(self.cells.attribute_of_claim), self.cells.rows]
        return entries

    def by_attribute(self) -> Iterator[tuple[AttributeStatistics, slice]]:
        """Yield each attribute's statistics, and its slice of the contested candidates."""
        cells, profiles = self.cells, self.context.statistics.profiles
        statistics = map(profiles.__getitem__, cells.attributes)
        return zip(statistics, cells.spans(cells.attribute_of_candidate), strict=True)

    @property
    def cells(self) -> Cells:
        """Return the contested candidates. Only they need a score, so a feature covers them."""
        return self.all_cells.contests

    @cached_property
    def source_votes(self) -> SourceVotes:
        """Return the sources' votes for all candidates, contested or not."""
        return SourceVotes.of(self.all_cells, self.context.batch_sources)

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline.of(self.cells, self.context.batch)

    @cached_property
    def all_trusted_votes(self) -> Floats:
        """Return the trust-weighted votes for every candidate, contested or not."""
        votes, places = self.source_votes, self.in_model(self.all_cells.attribute_of_candidate)
        trust = self.context.statistics.trust[places[votes.candidates.of], votes.places]
        return votes.candidates.sum(votes.independent_weights * trust)

    @cached_property
    def trusted_votes(self) -> Floats:
        """Return the trust-weighted votes for each contested candidate."""
        return self.all_trusted_votes[self.all_cells.is_contested]

    @cached_property
    def votes_in_cell(self) -> Floats:
        """Return for each cell the number of independent sources with a real claim."""
        return self.all_cells.clusters.sum(
            self.source_votes.independent_votes * self.all_cells.is_real
        )

    def support(self, cells: Cells) -> Support:
        """Return how the candidates of these contested cells back each other."""
        pairs, statistics = Pairs.of(cells), self.context.statistics
        if len(cells.attributes) == 1:
            return Support(pairs, statistics.profiles[cells.attributes[0]].similarity)
        places = cells.attribute_of_candidate[pairs.candidates.of]
        places += statistics.places[cells.attributes[0]]
        return Support(pairs, Similarities._make(each[places] for each in statistics.similarities))

    @cached_property
    def backing(self) -> tuple[Floats, Floats]:
        """Return the votes that each candidate gets from similar and from general claims."""
        cells, votes = self.cells, self.trusted_votes
        independent = self.source_votes.independent_votes[self.all_cells.is_contested]
        parts = [(cells, slice(None))]
        if (sizes := cells.clusters.count()) @ sizes > _MOST_PAIRS:
            spans = enumerate(cells.spans(cells.attribute_of_candidate))
            parts = [(cells.of_attributes(place, place + 1), own) for place, own in spans]
        alike, general = np.zeros((2, len(votes)))
        for part, own in parts:
            support = self.support(part)
            alike[own] = support.from_alike(votes[own])
            general[own] = support.general(independent[own]).dot(votes[own])
        return alike, general
