"""Lets simple ways to decide an attribute compete with the learned stages on held-out labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.features.linear import Weights, is_highest
from stream_fusion.records.features.registry import FEATURES
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.training.outcomes import z_score
from stream_fusion.records.training.stagewise import Stagewise

MODEL, AGREEMENT = "model", "agreement"
_RULES = {
    "vote": "most_votes",
    "max": "highest",
    "min": "lowest",
    "median": "median",
    "longest": "longest",
    "newest": "newest",
    "oldest": "oldest",
}
_TIE_BREAK = 1e-4  # Agreement breaks a rule's ties.


@dataclass(frozen=True)
class Contender:
    """A contender is one way to score an attribute: the stages, the agreement or a rule."""

    name: str
    weights: Weights | None  # None for the learned stages.
    scores: Floats  # Held out, per contested candidate.


def choose_winners(stagewise: Stagewise, learned_scores: list[Floats]) -> list[Contender]:
    """Return for each attribute the contender that does best on held-out labels.

    If the stages do well enough over all attributes, they are the default in each, and the
    agreement needs a clear lead to replace them. Otherwise the agreement is the default.
    """
    contests = [_Contest(stagewise, place, scores) for place, scores in enumerate(learned_scores)]
    gains = np.concatenate(
        [contest.hits(contest.learned) - contest.hits(contest.agreement) for contest in contests]
    )
    disputes = stagewise.training_set.targets(stagewise.training_set.is_real).sum()
    prefers_model = z_score(gains) > np.interp(
        disputes, SETTINGS.contest_disputes, SETTINGS.z_to_prefer_model
    )
    return [contest.winner(bool(prefers_model)) for contest in contests]


class _Contest:
    """Compares the contenders for one attribute. Without labels, the agreement wins."""

    def __init__(self, stagewise: Stagewise, place: int, learned_scores: Floats) -> None:
        self._stagewise, self._place = stagewise, place
        training_set, weights = stagewise.training_set, stagewise.agreement[place]
        self._rivals = training_set.rivals[place]
        labels = list(training_set.labels.values())[place]
        is_real = training_set.is_real[self._rivals.of]
        self._is_right = labels.is_right[labels.cells.is_contested] & is_real
        self.learned = Contender(MODEL, None, learned_scores)
        self.agreement = Contender(AGREEMENT, weights, stagewise.scores(place, weights))

    def hits(self, contender: Contender) -> Floats:
        """Return 1 for each cluster that the contender gets right, or a share for a tie."""
        winners = is_highest(self._rivals, contender.scores.round(9))
        return self._rivals.sum(self._rivals.share(winners) * self._is_right)

    def winner(self, prefers_model: bool) -> Contender:
        """Choose between the stages and the agreement, unless a rule beats that choice."""
        if not self._is_right.any():
            return self.agreement
        needed = -SETTINGS.z_of_agreement if prefers_model else SETTINGS.z_of_model
        best = self.learned if self._lead(self.learned, self.agreement) > needed else self.agreement
        rules = [
            *_rules(self._stagewise, self._place),
            _source_priority(self._stagewise, self._place, self._is_right),
        ]
        better = [rule for rule in rules if self._beats(rule, best)]
        return max(better, key=lambda rule: self.hits(rule).sum(), default=best)

    def _beats(self, rule: Contender, best: Contender) -> bool:
        """Return whether the rule leads the best contender so far by enough to replace it.

        A rule that never fails, where the agreement clearly does, need not lead the stages too.
        """
        hits, cells = self.hits(rule).sum(), np.count_nonzero(self._rivals.sum(self._is_right))
        rival = self.agreement if hits == cells else best
        is_worth_it = (
            hits == cells or hits - self.hits(best).sum() >= SETTINGS.least_gain_of_rule * cells
        )
        return bool(is_worth_it and self._lead(rule, rival) > SETTINGS.z_of_rules)

    def _lead(self, one: Contender, other: Contender) -> float:
        """Return by how many standard errors one contender leads the other."""
        return z_score(self.hits(one) - self.hits(other))


def _rules(stagewise: Stagewise, place: int) -> Iterator[Contender]:
    """Yield a contender for each rule that follows a single feature, such as `newest`."""
    for name, feature in _RULES.items():
        weights = _with_tie_break({feature: np.array([SETTINGS.rule_weight])})
        yield Contender(name, weights, stagewise.scores(place, weights))


def _source_priority(stagewise: Stagewise, place: int, is_right: Flags) -> Contender:
    """Return a contender that ranks the sources by their accuracy on the labels."""
    claims, rivals = stagewise.static[place]["sources"], stagewise.training_set.rivals[place]
    assert isinstance(claims, SparseFeatures)
    by_source = GroupIndex(claims.columns, claims.width)
    is_labelled = rivals.sum(is_right)[rivals.of] > 0
    folds = stagewise.training_set.folds[rivals.of]

    def fit(counted: Flags) -> Weights:
        seen = by_source.sum(counted[claims.rows])
        accuracy = (by_source.sum((counted * is_right)[claims.rows]) + 1) / (seen + 3)
        ranked = np.argsort(-accuracy[:-1], kind="stable")[: SETTINGS.ranked_sources]
        weights = np.zeros(claims.width)
        weights[ranked] = (
            2 * SETTINGS.rule_weight * 0.45 ** np.arange(len(ranked))
        )  # Above all later.
        return _with_tie_break({"sources": weights})

    fits = [fit(is_labelled & (folds != fold)) for fold in range(SETTINGS.folds)]
    scores = np.choose(
        folds, [stagewise.scores(place, fold_weights) for fold_weights in fits], mode="clip"
    )
    return Contender("source_priority", fit(is_labelled), scores)


def _with_tie_break(weights: Weights) -> Weights:
    """Add tiny prior weights to a rule's, so that the agreement breaks the rule's ties."""
    return {id: prior * _TIE_BREAK for id, prior in FEATURES.priors.items()} | weights
