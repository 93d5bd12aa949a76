"""Defines the input of a feature: one attribute's candidates, and the predictions so far."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stream_fusion.core.group_index import Floats, GroupIndex
from stream_fusion.records.cells import Cells
from stream_fusion.records.features.context import FeatureContext
from stream_fusion.records.real_changes import Timeline
from stream_fusion.records.similarity import Pairs, Support
from stream_fusion.records.source_votes import SourceVotes
from stream_fusion.records.statistics import AttributeStatistics

SpellingScores = dict[str, Floats]  # By attribute: each spelling's score.
Beliefs = dict[str, Floats]  # By attribute: each contested candidate's probability.


@dataclass(frozen=True)
class Predictions:
    """Holds the spellings' scores, and the previous stage's beliefs (the paper's y[t])."""

    context: FeatureContext
    merits: SpellingScores = field(default_factory=dict)
    beliefs: Beliefs = field(default_factory=dict)

    def candidates(self, attribute: str) -> "Candidates":
        return Candidates(self.context, attribute, self)

    @cached_property
    def truth_likeness(self) -> Floats:
        """Score each row by how likely the truth is to follow it, by its spellings alone.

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
        """Return the probability that each row holds the true value, by partner attribute."""
        wins = {}
        for name in self.context.statistics.partners:
            cells = self.context.cells[name]
            probabilities = cells.is_real.astype(np.float64)
            probabilities[cells.is_contested] = self.beliefs.get(name, np.zeros(0))
            wins[name] = cells.spread(probabilities[cells.claims.of])
        return wins

    @cached_property
    def all_wins(self) -> Floats:
        """Return the expected number of partner attributes in which each row is right."""
        return sum(self.wins.values(), np.zeros(len(self.context.cluster_of_row)))

    @cached_property
    def shares_of_wins(self) -> dict[str, Floats]:
        """Return each row's share of its cluster's `wins`, by partner attribute."""
        clusters = GroupIndex(self.context.cluster_of_row, len(self.context.batch.cluster_ids))
        return {name: clusters.share(won) for name, won in self.wins.items()}


@dataclass(frozen=True)
class Candidates:
    """Gives a feature function one attribute's candidates, and what is known of them."""

    context: FeatureContext
    attribute: str
    predictions: Predictions

    @property
    def all_cells(self) -> Cells:
        return self.context.cells[self.attribute]

    @property
    def cells(self) -> Cells:
        """Return the contested candidates. Only they need a score, so a feature covers them."""
        return self.all_cells.contests

    @property
    def statistics(self) -> AttributeStatistics:
        return self.context.statistics.profiles[self.attribute]

    @property
    def source_votes(self) -> SourceVotes:
        """Return the sources' votes for all candidates, contested or not."""
        return self.context.source_votes[self.attribute]

    @property
    def timeline(self) -> Timeline:
        return self.context.timeline(self.attribute)

    @cached_property
    def all_trusted_votes(self) -> Floats:
        """Return the trust-weighted votes for every candidate, contested or not."""
        return self.source_votes.trusted_votes(self.statistics.trust)

    @cached_property
    def trusted_votes(self) -> Floats:
        """Return the trust-weighted votes for each contested candidate."""
        return self.all_trusted_votes[self.all_cells.is_contested]

    @cached_property
    def votes_in_cell(self) -> Floats:
        """Return for each cluster the number of independent sources with a real claim."""
        return self.all_cells.clusters.sum(
            self.source_votes.independent_votes * self.all_cells.is_real
        )

    @cached_property
    def trusted_shares(self) -> Floats:
        """Return each contested candidate's share of its cell's trust-weighted votes."""
        return self.cells.clusters.share(self.trusted_votes)

    @property
    def support(self) -> Support:
        """Return how the candidates back each other. It is large, so it is not cached."""
        return Support(Pairs.of(self.cells), self.statistics.similarity)

    @cached_property
    def backing(self) -> tuple[Floats, Floats]:
        """Return the votes that each candidate gets from similar and from general claims."""
        support, votes = self.support, self.trusted_votes
        independent = self.source_votes.independent_votes[self.all_cells.is_contested]
        return support.from_alike(votes), support.from_general(votes, independent)

    @cached_property
    def piece_shares(self) -> tuple[GroupIndex, Floats]:
        """Return the candidates' words or items, and the trusted vote share that has each."""
        pieces, shares = self.cells.usual["pieces"], self.trusted_shares
        owners, slots = np.nonzero(pieces)
        same = GroupIndex.by(self.cells.clusters.of[owners] << 32 | pieces[owners, slots])
        return GroupIndex(owners, len(shares)), same.sum(shares[owners])[same.of]

    def mean_of_records(self, per_row: Floats) -> Floats:
        """Average a value per row over the records that claim each contested candidate."""
        return self.cells.mean(per_row[self.cells.rows])
