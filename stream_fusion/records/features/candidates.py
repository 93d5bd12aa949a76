"""What a feature is computed from: one attribute's candidates, and what was predicted so far."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stream_fusion.core.group_index import Floats, GroupIndex
from stream_fusion.records.cells import Cells
from stream_fusion.records.features.context import FeatureContext
from stream_fusion.records.news import Timeline
from stream_fusion.records.similarity import Pairs, Support
from stream_fusion.records.source_votes import SourceVotes
from stream_fusion.records.statistics import AttributeStatistics

SpellingScores = dict[str, Floats]  # By attribute: each spelling's score.
Beliefs = dict[str, Floats]  # By attribute: each contested candidate's probability.


@dataclass(frozen=True)
class Predictions:
    """The scores of the spellings, and the previous stage's beliefs (the paper's y[t])."""

    context: FeatureContext
    merits: SpellingScores = field(default_factory=dict)
    beliefs: Beliefs = field(default_factory=dict)

    def candidates(self, attribute: str) -> "Candidates":
        return Candidates(self.context, attribute, self)

    @cached_property
    def truth_likeness(self) -> Floats:
        """Per row: the chance, by its spellings alone, that the truth follows this record.

        A record's telltale dates thus vouch for its plain numbers, even where no source is named.
        """
        chances = np.zeros(len(self.context.cluster_of_row))
        for name in self.context.statistics.partners:
            cells = self.context.cells[name]
            rivals = GroupIndex(cells.clusters.of[cells.candidates.of], cells.clusters.size)
            per_claim = rivals.softmax(self.merits[name]) / cells.spellings.count()
            chances[cells.rows] += per_claim[cells.spellings.of]
        return chances

    @cached_property
    def wins(self) -> dict[str, Floats]:
        """By partner attribute and row: the probability that the row holds the true value."""
        wins = {}
        for name in self.context.statistics.partners:
            cells = self.context.cells[name]
            probabilities = cells.is_real.astype(np.float64)
            probabilities[cells.is_contested] = self.beliefs.get(name, np.zeros(0))
            wins[name] = cells.spread(probabilities[cells.claims.of])
        return wins

    @cached_property
    def all_wins(self) -> Floats:
        return sum(self.wins.values(), np.zeros(len(self.context.cluster_of_row)))

    @cached_property
    def shares_of_wins(self) -> dict[str, Floats]:
        clusters = GroupIndex(self.context.cluster_of_row, len(self.context.batch.cluster_ids))
        return {name: clusters.share(won) for name, won in self.wins.items()}


@dataclass(frozen=True)
class Candidates:
    context: FeatureContext
    attribute: str
    predictions: Predictions

    @property
    def all_cells(self) -> Cells:
        return self.context.cells[self.attribute]

    @property
    def cells(self) -> Cells:
        """Only contested candidates need a score, so a feature has a row for each of these."""
        return self.all_cells.contests

    @property
    def statistics(self) -> AttributeStatistics:
        return self.context.statistics.profiles[self.attribute]

    @property
    def source_votes(self) -> SourceVotes:
        """Of all candidates, contested or not."""
        return self.context.source_votes[self.attribute]

    @property
    def timeline(self) -> Timeline:
        return self.context.timeline(self.attribute)

    @cached_property
    def all_trusted_votes(self) -> Floats:
        return self.source_votes.trusted_votes(self.statistics.trust)

    @cached_property
    def trusted_votes(self) -> Floats:
        return self.all_trusted_votes[self.all_cells.is_contested]

    @cached_property
    def votes_in_cell(self) -> Floats:
        """Per cluster: the independent sources with a real claim."""
        return self.all_cells.clusters.sum(
            self.source_votes.independent_votes * self.all_cells.is_real
        )

    @cached_property
    def variance_in_cell(self) -> Floats:
        """Per cluster: how unsure the weights of those sources are, taken together."""
        votes, variance = self.source_votes, self.context.statistics.trust_variance
        of_candidates = votes.candidates.sum(votes.independent_weights**2 * variance[votes.places])
        return self.all_cells.clusters.sum(of_candidates * self.all_cells.is_real)

    @cached_property
    def trusted_shares(self) -> Floats:
        return self.cells.clusters.share(self.trusted_votes)

    @property
    def support(self) -> Support:
        """Its many pairs are not kept."""
        known = self.statistics
        return Support(Pairs.of(self.cells), known.similarity, known.hierarchy, known.frequencies)

    @cached_property
    def backing(self) -> tuple[Floats, Floats]:
        """The votes from alike claims and from general ones."""
        support, votes = self.support, self.trusted_votes
        independent = self.source_votes.independent_votes[self.all_cells.is_contested]
        return support.from_alike(votes), support.from_general(votes, independent)

    @cached_property
    def piece_shares(self) -> tuple[GroupIndex, Floats]:
        """The candidates' pieces, and the trusted share of the votes that holds each."""
        pieces, shares = self.cells.usual["pieces"], self.trusted_shares
        owners, slots = np.nonzero(pieces)
        same = GroupIndex.by(self.cells.clusters.of[owners] << 32 | pieces[owners, slots])
        return GroupIndex(owners, len(shares)), same.sum(shares[owners])[same.of]

    def mean_of_records(self, per_row: Floats) -> Floats:
        return self.cells.mean(per_row[self.cells.rows])
