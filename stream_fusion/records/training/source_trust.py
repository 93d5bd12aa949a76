"""Learns how far to trust each source from agreement, by expectation-maximisation.

Every cell with two votes counts, agreed or not, and in each all claims may be wrong. Counting
only disputes would force a winner on each, and a small lead would feed on itself.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, Indices, Numbers
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.batch import Column
from stream_fusion.records.cells import Cells
from stream_fusion.records.real_changes import SEVERAL
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.similarity import Support
from stream_fusion.records.source_votes import SourceIndex, SourceVotes
from stream_fusion.records.training.copying import Disputes

ByAttribute = dict[str, Floats]
Votes = dict[str, SourceVotes]


@dataclass(frozen=True)
class SourceTrust:
    """Holds the learned trust. Arrays are per source, with a last entry for any other source."""

    index: SourceIndex
    weights: ByAttribute  # Of a source's vote.
    wrong_values: dict[str, float]  # How many a mistaken source in effect chooses among.
    coincidence: float  # How often the mistakes of sources that were taken as independent agree.


@dataclass(frozen=True)
class _Estimate:
    """Holds the parameters that expectation-maximisation updates, by attribute."""

    accuracy: ByAttribute
    wrong_values: dict[str, float]

    def weights(self, name: str) -> Floats:
        return vote_weights(self.accuracy[name], self.wrong_values[name])


def is_decisive(cells: Cells, votes: SourceVotes) -> Flags:
    """Flag each cluster in which a third independent vote can show which of two is right."""
    return np.asarray(cells.clusters.sum(votes.independent_votes) > 2.5)


def vote_weights(accuracy: Floats, wrong_values: float) -> Floats:
    """Return the log-likelihood ratio of a claim, if errors fall evenly on the wrong values."""
    accuracy = np.clip(accuracy, 0.01, 0.99)
    return np.maximum(np.log(wrong_values * accuracy / (1 - accuracy)), SETTINGS.least_trust)


def smooth(
    right: Floats,
    claims: Floats,
    expected: Floats | float,
    strength: float = SETTINGS.pseudo_claims,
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
        first = self._learn_from(self._disputes.suspected_groups(), SETTINGS.early_shared_mistakes)
        suspects = self._disputes.widest_groups()
        if len(np.unique(suspects)) == len(suspects):
            return first
        second = self._learn_from([suspects], SETTINGS.shared_mistakes)
        return (
            second
            if second.coincidence * SETTINGS.second_start_margin < first.coincidence
            else first
        )

    def _learn_from(self, suspected: list[Indices], at_first: float) -> SourceTrust:
        """Alternate between estimating trust and grouping copiers, from these guesses at them.

        `at_first` is the share of common mistakes that marks copiers in all but the last step.
        """
        guesses = list(map(self._votes, suspected))
        accuracy = dict.fromkeys(
            self._cells, np.full(len(self.places) + 1, SETTINGS.first_accuracy)
        )
        wrong_values = {
            name: self._within_domain(name, SETTINGS.usual_wrong_values) for name in accuracy
        }
        estimate, beliefs = self._run_em(guesses, _Estimate(accuracy, wrong_values), False)
        # Trust per attribute comes last: early on, it would let each camp keep its own.
        for least_share, per_attribute in (
            (at_first, False),
            (at_first, True),
            (SETTINGS.shared_mistakes, True),
        ):
            coincidence = float(np.exp(-np.log(list(estimate.wrong_values.values())).mean()))
            # Near values share the belief, so all who agree on one would seem to share a mistake.
            wrong = [1 - support.credit(beliefs[name]) for name, support in self.supports.items()]
            groups = self._disputes.groups_by_mistakes(wrong, least_share)
            estimate, beliefs = self._run_em([self._votes(groups)], estimate, per_attribute)
        return SourceTrust(
            SourceIndex(self.places, groups),
            {name: estimate.weights(name) for name in accuracy},
            estimate.wrong_values,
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
    def _domains(self) -> dict[str, int]:
        """Return the number of distinct values in each attribute."""
        return {
            name: len(np.unique(cells.usual["canonical"])) for name, cells in self._cells.items()
        }

    def _within_domain(self, name: str, wrong_values: float) -> float:
        """Cap the number of wrong values at one less than the attribute's distinct values."""
        return float(min(wrong_values, max(self._domains[name] - 1, 1)))

    def _votes(self, copier_groups: Indices) -> Votes:
        """Return each attribute's votes under these copier groups.

        Repeats are not discounted, since a discount on the usual value would look like inaccuracy.
        """
        sources = SourceIndex(self.places, copier_groups).locate(self.sources)
        sources = replace(sources, discounts_repeats=False)
        return {name: SourceVotes.of(cells, sources) for name, cells in self._cells.items()}

    def _run_em(
        self, guesses: list[Votes], estimate: _Estimate, per_attribute: bool
    ) -> tuple[_Estimate, ByAttribute]:
        """Run rounds of expectation-maximisation, and return the estimate and the beliefs.

        Where the copiers are not yet known, the votes are the mean over several guesses.
        """
        votes = {name: [guess[name] for guess in guesses] for name in self._cells}
        independent = {
            name: np.mean([guess.independent_votes for guess in votes[name]], axis=0)
            for name in votes
        }
        # What is left of outdated votes is no second source. It would make each real change look
        # like a lone claim that may be wrong.
        is_seconded = {
            name: (cells.clusters.sum(self._apart[name].independent_votes) > SEVERAL)[
                cells.clusters.of
            ]
            for name, cells in self._cells.items()
        }
        general = {name: self.supports[name].general(independent[name]) for name in votes}
        mistakes = {name: self._mistakes(name, independent[name]) for name in votes}
        claims = self._by_source(is_seconded)
        for _ in range(SETTINGS.trust_rounds):
            beliefs = {
                name: self._belief(name, votes[name], general[name], estimate) for name in votes
            }
            right = self._by_source({name: beliefs[name] * is_seconded[name] for name in votes})
            estimate = _Estimate(
                self._accuracy(right, claims, per_attribute),
                {name: self._wrong_values(name, *mistakes[name], beliefs[name]) for name in votes},
            )
        return estimate, beliefs

    def _belief(
        self, name: str, guesses: list[SourceVotes], general: SparseFeatures, estimate: _Estimate
    ) -> Floats:
        """Return the probability that each candidate is true, when an unclaimed value may be."""
        clusters, support = self._cells[name].clusters, self.supports[name]
        trust = estimate.weights(name)
        votes = reduce(np.add, (guess.trusted_votes(trust) for guess in guesses)) / len(guesses)
        scores = votes + support.from_alike(votes) + general.dot(votes)
        claimed = clusters.count()
        unclaimed = np.maximum(
            estimate.wrong_values[name] + 1 - claimed, claimed < self._domains[name]
        )
        top = clusters.max(scores, least=0)
        odds = np.exp(scores - top[clusters.of])
        beliefs: Floats = odds / (clusters.sum(odds) + unclaimed * np.exp(-top))[clusters.of]
        return beliefs

    def _mistakes(self, name: str, independent: Floats) -> tuple[Floats, Floats]:
        """Return how many of its cell's errors agree, and could, if a candidate is the true one."""
        clusters = self._cells[name].clusters
        wrong = clusters.sum(independent)[clusters.of] - independent
        agreeing = independent * np.maximum(independent - 1, 0)
        shared = (clusters.sum(agreeing)[clusters.of] - agreeing) / np.maximum(wrong, 1)
        return shared, np.maximum(wrong - 1, 0)

    def _wrong_values(self, name: str, agree: Floats, could: Floats, beliefs: Floats) -> float:
        """Estimate the number of wrong values, as one over the chance that two errors agree.

        Where errors often agree, many equal votes are weak evidence.
        """
        chances = self._cells[name].clusters.share(beliefs)
        shared, possible = chances @ agree, chances @ could
        found = (possible + SETTINGS.pseudo_mistakes) / (
            shared + SETTINGS.pseudo_mistakes / SETTINGS.usual_wrong_values
        )
        return self._within_domain(
            name, round(float(np.clip(found, *SETTINGS.wrong_value_limits)), 2)
        )

    def _accuracy(self, right: Floats, claims: Floats, per_attribute: bool) -> ByAttribute:
        """Estimate each source's accuracy from its right claims, overall or for each attribute."""
        average = smooth(right.sum(), claims.sum(), SETTINGS.first_accuracy, strength=2)
        accuracy = smooth(right.sum(axis=0), claims.sum(axis=0), average)
        if per_attribute:
            accuracy = smooth(right, claims, accuracy, SETTINGS.pseudo_claims_per_attribute)
            # Any other source is taken for an average one.
            accuracy[:, -1] = smooth(right.sum(axis=1), claims.sum(axis=1), average)
        return dict(zip(self._cells, np.broadcast_to(accuracy, right.shape), strict=True))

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
