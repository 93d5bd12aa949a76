"""Learns how far to trust each source from agreement, by expectation-maximisation.

Every cell with two votes counts, agreed or not, and in each all claims may be wrong. Counting
only disputes would force a winner on each, and a small lead would feed on itself.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, Indices, Numbers
from stream_fusion.records.batch import Column
from stream_fusion.records.cells import Cells
from stream_fusion.records.similarity import Support
from stream_fusion.records.source_votes import BatchSources, SourceIndex, SourceVotes
from stream_fusion.records.training.copying import Disputes

MIN_DECISIVE_CELLS = 20
USUAL_WRONG_VALUES = 4
_WRONG_VALUE_LIMITS = 2, 30
_ROUNDS = 10  # Many more would fit the noise of weak sources.
_FEW_SOURCES, _ROUNDS_OF_FEW = 4, 50  # Among so few, trust per attribute converges slowly.
# The share of their mistakes that makes two sources copiers. While camps still compete, the
# lenient one would count as a single source all who are right together.
_STRICT, _LENIENT = 0.85, 0.7
_CLEARLY_FEWER = 1.5  # Coinciding errors, as a factor.
_FIRST_ACCURACY = 0.7
_PSEUDO_CLAIMS = 5  # Draw a little-seen source towards the average.
_PSEUDO_CLAIMS_PER_ATTRIBUTE = 15  # Draw it towards its accuracy over all attributes.
_PSEUDO_MISTAKES = 40
_LEAST_TRUST = 0.1

ByAttribute = dict[str, Floats]
Votes = dict[str, SourceVotes]
Guesses = dict[str, list[SourceVotes]]  # The votes under several guesses at the copiers.


@dataclass(frozen=True)
class SourceTrust:
    """Holds the learned trust. Arrays are per source, with a last entry for any other source."""

    index: SourceIndex
    weights: ByAttribute  # Of a source's vote.
    variance: Floats  # Of those weights.
    wrong_values: dict[str, float]  # How many a mistaken source in effect chooses among.
    beliefs: ByAttribute  # Per candidate: the chance that it is true.
    coincidence: float  # How often the mistakes of sources that were taken as independent agree.


@dataclass(frozen=True)
class _Estimate:
    """Holds the parameters that expectation-maximisation updates, by attribute."""

    accuracy: ByAttribute
    wrong_values: dict[str, float]

    def weights(self, name: str) -> Floats:
        return vote_weights(self.accuracy[name], self.wrong_values[name])


def _only_guess(votes: Votes) -> Guesses:
    """Wrap each attribute's votes as the only guess at the copiers."""
    return {name: [source_votes] for name, source_votes in votes.items()}


def is_decisive(cells: Cells, votes: SourceVotes) -> Flags:
    """Flag each cluster in which a third independent vote can show which of two is right."""
    return np.asarray(cells.clusters.sum(votes.independent_votes) > 2.5)


def lacks_third_vote(cells: Cells, votes: SourceVotes, counted: Flags | bool = True) -> bool:
    """Return whether too few of the disputes in the counted clusters are decisive."""
    is_disputed = counted & (cells.clusters.sum(cells.is_real) > 1)
    decisive = (is_disputed & is_decisive(cells, votes)).sum()
    return bool(decisive < min(MIN_DECISIVE_CELLS, is_disputed.sum() / 2))


def vote_weights(accuracy: Floats, wrong_values: float) -> Floats:
    """Return the log-likelihood ratio of a claim, if errors fall evenly on the wrong values."""
    accuracy = np.clip(accuracy, 0.01, 0.99)
    return np.maximum(np.log(wrong_values * accuracy / (1 - accuracy)), _LEAST_TRUST)


def smooth(
    right: Floats, claims: Floats, expected: Floats | float, strength: float = _PSEUDO_CLAIMS
) -> Floats:
    """Return `right / claims`, shrunk towards `expected` by `strength` pseudo-claims."""
    return (right + strength * expected) / (claims + strength)


@dataclass(frozen=True)
class Agreement:
    """Learns the sources' trust and the groups of copiers from the claims alone."""

    supports: dict[str, Support]  # Over each attribute's real candidates.
    sources: Column
    places: dict[str, int]

    def learn(self) -> SourceTrust:
        """Estimate trust from up to two starts, since the estimate can settle on the wrong camp.

        The second start treats every suspected copier as one. If copiers win with a wrong value,
        the independent sources seem to share their mistakes. So the second result is taken only
        if it has far fewer such coincidences.
        """
        first = self._learn_from(self._suspected, _STRICT)
        suspects = self._disputes.widest_groups()
        if len(np.unique(suspects)) == len(suspects):
            return first
        second = self._learn_from(_only_guess(self._votes(suspects)), _LENIENT)
        return second if second.coincidence * _CLEARLY_FEWER < first.coincidence else first

    def _learn_from(self, guesses: Guesses, at_first: float) -> SourceTrust:
        """Alternate between estimating trust and grouping copiers, from these first guesses.

        `at_first` is the share of common mistakes that marks copiers in all but the last step.
        """
        accuracy = dict.fromkeys(self._cells, np.full(len(self.places) + 1, _FIRST_ACCURACY))
        wrong_values = {name: self._within_domain(name, USUAL_WRONG_VALUES) for name in accuracy}
        estimate, beliefs = self._run_em(guesses, _Estimate(accuracy, wrong_values), False)
        # Trust per attribute comes last: early on, it would let each camp keep its own.
        last = _ROUNDS_OF_FEW if len(self.places) <= _FEW_SOURCES else _ROUNDS
        steps = (at_first, False, _ROUNDS), (at_first, True, _ROUNDS), (_LENIENT, True, last)
        for least_share, per_attribute, rounds in steps:
            coincidence = float(np.exp(-np.log(list(estimate.wrong_values.values())).mean()))
            # Near values share the belief, so all who agree on one would seem to share a mistake.
            wrong = [1 - support.credit(beliefs[name]) for name, support in self.supports.items()]
            groups = self._disputes.groups_by_mistakes(wrong, least_share)
            votes = self._votes(groups)
            estimate, beliefs = self._run_em(_only_guess(votes), estimate, per_attribute, rounds)
        return SourceTrust(
            SourceIndex(self.places, groups),
            {name: estimate.weights(name) for name in accuracy},
            self._variance(votes, estimate.accuracy),
            estimate.wrong_values,
            beliefs,
            coincidence,
        )

    @cached_property
    def _cells(self) -> dict[str, Cells]:
        return {name: support.pairs.cells for name, support in self.supports.items()}

    @cached_property
    def _apart(self) -> Votes:
        """Return the votes with every source treated as independent."""
        return self._votes(np.arange(len(self.places)))

    @cached_property
    def _disputes(self) -> Disputes:
        return Disputes(list(self._cells.values()), list(self._apart.values()), len(self.places))

    @cached_property
    def _suspected(self) -> Guesses:
        """Return the votes under each guess at the copiers.

        A source may copy only some attributes, so each attribute adds guesses of its own.
        """
        suspected, throughout = {}, self._disputes.suspected_groups()
        for name, cells in self._cells.items():
            disputes = Disputes([cells], [self._apart[name]], len(self.places))
            guesses = throughout + disputes.suspected_groups()
            suspected[name] = [SourceVotes.of(cells, self._located(groups)) for groups in guesses]
        return suspected

    @cached_property
    def _domains(self) -> dict[str, int]:
        """Return the number of distinct values in each attribute."""
        return {
            name: len(np.unique(cells.usual["canonical"])) for name, cells in self._cells.items()
        }

    def _within_domain(self, name: str, wrong_values: float) -> float:
        """Cap the number of wrong values at one less than the attribute's distinct values."""
        return float(min(wrong_values, max(self._domains[name] - 1, 1)))

    def _located(self, copier_groups: Indices) -> BatchSources:
        """Look up the batch's sources under these copier groups, without discounting repeats.

        Every record counts here, since a discount on the usual value would look like inaccuracy.
        """
        located = SourceIndex(self.places, copier_groups).locate(self.sources)
        return replace(located, discounts_repeats=False)

    def _votes(self, copier_groups: Indices) -> Votes:
        """Return each attribute's votes under these copier groups."""
        sources = self._located(copier_groups)
        return {name: SourceVotes.of(cells, sources) for name, cells in self._cells.items()}

    def _run_em(
        self, votes: Guesses, estimate: _Estimate, per_attribute: bool, rounds: int = _ROUNDS
    ) -> tuple[_Estimate, ByAttribute]:
        """Run rounds of expectation-maximisation, and return the estimate and the beliefs.

        Where the copiers are not yet known, the votes are the mean over several guesses.
        """
        independent = {
            name: np.mean([guess.independent_votes for guess in votes[name]], axis=0)
            for name in votes
        }
        is_seconded = {
            name: (cells.clusters.sum(self._apart[name].independent_votes) > 1)[cells.clusters.of]
            for name, cells in self._cells.items()
        }
        for _ in range(rounds):
            beliefs = {
                name: self._belief(name, votes[name], independent[name], estimate) for name in votes
            }
            estimate = _Estimate(
                self._accuracy(beliefs, is_seconded, per_attribute),
                {
                    name: self._wrong_values(name, independent[name], beliefs[name])
                    for name in votes
                },
            )
        return estimate, beliefs

    def _belief(
        self, name: str, guesses: list[SourceVotes], independent: Floats, estimate: _Estimate
    ) -> Floats:
        """Return the probability that each candidate is true, when an unclaimed value may be."""
        clusters, support = self._cells[name].clusters, self.supports[name]
        votes = np.mean([guess.trusted_votes(estimate.weights(name)) for guess in guesses], axis=0)
        scores = votes + support.from_alike(votes) + support.from_general(votes, independent)
        claimed = clusters.count()
        unclaimed = np.maximum(
            estimate.wrong_values[name] + 1 - claimed, claimed < self._domains[name]
        )
        top = clusters.max(scores, least=0)
        odds = np.exp(scores - top[clusters.of])
        beliefs: Floats = odds / (clusters.sum(odds) + unclaimed * np.exp(-top))[clusters.of]
        return beliefs

    def _wrong_values(self, name: str, independent: Floats, beliefs: Floats) -> float:
        """Estimate the number of wrong values, as one over the chance that two errors agree.

        Where errors often agree, many equal votes are weak evidence.
        """
        clusters = self._cells[name].clusters
        chances, wrong = (
            clusters.share(beliefs),
            clusters.sum(independent)[clusters.of] - independent,
        )
        agreeing = independent * np.maximum(independent - 1, 0)
        shared = chances @ ((clusters.sum(agreeing)[clusters.of] - agreeing) / np.maximum(wrong, 1))
        possible = chances @ np.maximum(wrong - 1, 0)
        found = (possible + _PSEUDO_MISTAKES) / (shared + _PSEUDO_MISTAKES / USUAL_WRONG_VALUES)
        return self._within_domain(name, round(float(np.clip(found, *_WRONG_VALUE_LIMITS)), 2))

    def _accuracy(
        self, beliefs: ByAttribute, counted: dict[str, Flags], per_attribute: bool
    ) -> ByAttribute:
        """Estimate each source's accuracy from the beliefs, overall or for each attribute."""
        right = self._by_source(
            {name: beliefs[name] * is_counted for name, is_counted in counted.items()}
        )
        claims = self._by_source(counted)
        average = smooth(right.sum(), claims.sum(), _FIRST_ACCURACY, strength=2)
        accuracy = smooth(right.sum(axis=0), claims.sum(axis=0), average)
        if per_attribute:
            accuracy = smooth(right, claims, accuracy, _PSEUDO_CLAIMS_PER_ATTRIBUTE)
            # Any other source is taken for an average one.
            accuracy[:, -1] = smooth(right.sum(axis=1), claims.sum(axis=1), average)
        return dict(zip(counted, np.broadcast_to(accuracy, right.shape), strict=True))

    def _variance(self, votes: Votes, accuracy: ByAttribute) -> Floats:
        """Return the variance of each source's weight, from its decisive cells.

        The weight of a source without such cells is a guess, and has a variance of 1.
        """
        decisive = {
            name: is_decisive(cells, votes[name])[cells.clusters.of]
            for name, cells in self._cells.items()
        }
        chances = np.array(list(accuracy.values()))
        information = self._by_source(decisive) * chances * (1 - chances)
        information[:, -1] = 0  # A source that training never saw.
        variance: Floats = 1 / (information.sum(axis=0) + 1)
        return variance

    def _by_source(self, per_candidate: dict[str, Numbers]) -> Floats:
        """Sum an amount per candidate over each source's votes, with a row per attribute."""
        size = len(self.places) + 1
        return np.array(
            [
                np.bincount(
                    votes.places, per_candidate[name][votes.candidates.of] * votes.weights, size
                )
                for name, votes in self._apart.items()
            ]
        )
