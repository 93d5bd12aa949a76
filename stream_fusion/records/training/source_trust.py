"""Learns how far to trust each source from agreement, by expectation-maximisation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_fusion.records.batch import Column, Floats, Indices
from stream_fusion.records.cells import Cells
from stream_fusion.records.features.linear import Features, contributions, total
from stream_fusion.records.features.similarity import word_gains
from stream_fusion.records.source_votes import SourceIndex, SourceVotes
from stream_fusion.records.training.copying import (
    copier_groups_by_mistakes,
    suspected_copier_groups,
)
from stream_fusion.records.training.labels import Labels
from stream_fusion.records.training.outcomes import is_significant
from stream_fusion.records.training.priors import agreement_prior

_ROUNDS = 10
_WRONG_VALUES = 4  # How many wrong values a mistaken source is taken to choose among.
_PSEUDO_CLAIMS = 5  # Draw a little-seen source towards the average.
_LEAST_TRUST = 0.1

Trust = dict[str, Floats]  # By attribute: the weight of each source's vote, and of any other's.


@dataclass(frozen=True)
class Agreement:
    contests: dict[str, Cells]
    kinds: dict[str, str]
    sources: Column
    places: dict[str, int]

    def learn(self, labels: dict[str, Labels]) -> tuple[SourceIndex, Trust]:
        """Agreement alone can settle on the wrong camp, so labels suggest a second start.

        They only start it and choose between the two results: trust that was fitted to the
        labels would look better on them than it is.
        """
        count = len(self.places)
        even = {name: np.ones(count + 1) for name in self.contests}
        source_index, trust, beliefs = self._learn_from(even)
        targets = {name: labels[name].contested_targets for name in self.contests}
        if count and any(target.any() for target in targets.values()):
            known = {name: labels[name].contested_is_known for name in self.contests}
            suggested = self._trust(self._apart, targets, known, per_attribute=False)
            other_source_index, other_trust, other_beliefs = self._learn_from(suggested)
            gains = [
                cells.clusters.sum((other_beliefs[name] - beliefs[name]) * targets[name])
                for name, cells in self.contests.items()
            ]
            if is_significant(np.sum(gains, axis=0), standard_errors=1.5):
                return other_source_index, other_trust
        return source_index, trust

    def _learn_from(self, trust: Trust) -> tuple[SourceIndex, Trust, dict[str, Floats]]:
        hearings = [(cells, self._apart[name]) for name, cells in self.contests.items()]
        guesses = [
            self._source_votes(copier_groups)
            for copier_groups in suspected_copier_groups(hearings, len(self.places))
        ]
        trust, beliefs = self._settle(guesses, trust, per_attribute=False)
        # Trust per attribute comes last: early on, it would let each camp keep its own.
        for per_attribute in (False, True):
            copier_groups = copier_groups_by_mistakes(
                hearings, list(beliefs.values()), len(self.places)
            )
            trust, beliefs = self._settle([self._source_votes(copier_groups)], trust, per_attribute)
        return SourceIndex(self.places, copier_groups), trust, beliefs

    @cached_property
    def _apart(self) -> dict[str, SourceVotes]:
        """With every source in a copier_group of its own."""
        return self._source_votes(np.arange(len(self.places)))

    def _source_votes(self, copier_groups: Indices) -> dict[str, SourceVotes]:
        batch_sources = SourceIndex(self.places, copier_groups).locate(self.sources)
        return {name: SourceVotes.of(cells, batch_sources) for name, cells in self.contests.items()}

    def _settle(
        self, guesses: list[dict[str, SourceVotes]], trust: Trust, per_attribute: bool
    ) -> tuple[Trust, dict[str, Floats]]:
        everything = {name: np.ones(cells.candidates.size) for name, cells in self.contests.items()}
        for _ in range(_ROUNDS):
            beliefs = {
                name: self._belief(name, [guess[name] for guess in guesses], trust[name])
                for name in self.contests
            }
            trust = self._trust(guesses[0], beliefs, everything, per_attribute)
        return trust, beliefs

    def _belief(self, name: str, guesses: list[SourceVotes], trust: Floats) -> Floats:
        cells = self.contests[name]
        votes = np.mean([source_votes.trusted_votes(trust) for source_votes in guesses], axis=0)
        prior = agreement_prior(self.kinds[name])
        shares = cells.clusters.share(votes)
        features: Features = {"trusted_votes": votes, "trusted_share": shares}
        if "common_words" in prior:
            features["common_words"] = word_gains(cells, shares)
        return cells.clusters.softmax(total(contributions(features, prior), len(votes)))

    def _trust(
        self,
        source_votes: dict[str, SourceVotes],
        beliefs: dict[str, Floats],
        counted: dict[str, Floats],
        per_attribute: bool,
    ) -> Trust:
        def by_source(amounts: dict[str, Floats]) -> Floats:
            return np.array(
                [
                    np.bincount(own.places, amounts[name][own.candidates.of], len(self.places) + 1)
                    for name, own in source_votes.items()
                ]
            )

        right, claims = by_source(beliefs), by_source(counted)
        average = (right.sum() + 1) / (claims.sum() + 2)
        accuracy = _smooth(right.sum(axis=0), claims.sum(axis=0), average)
        if per_attribute:
            accuracy = _smooth(right, claims, accuracy)
        accuracy = np.broadcast_to(np.clip(accuracy, 0.01, 0.99), right.shape)
        trust = np.maximum(np.log(_WRONG_VALUES * accuracy / (1 - accuracy)), _LEAST_TRUST)
        return dict(zip(source_votes, trust, strict=True))


def _smooth(right: Floats, claims: Floats, expected: Floats | float) -> Floats:
    return (right + _PSEUDO_CLAIMS * expected) / (claims + _PSEUDO_CLAIMS)
