"""Simple ways to decide an attribute, which compete with the learned stages on held-out labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stream_fusion.records.batch import Floats
from stream_fusion.records.features.linear import SparseFeatures, Weights, is_highest
from stream_fusion.records.features.registry import FEATURES
from stream_fusion.records.group_index import Flags, GroupIndex
from stream_fusion.records.training.stagewise import Stagewise
from stream_fusion.records.training.training_set import FOLDS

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
_RULE_WEIGHT = 2.0
_TIE_BREAK = 1e-4  # Agreement settles what a rule leaves open.
_RANKED_SOURCES = 5
# Standard errors by which a challenger must lead. There are many rules, and one may be lucky.
_DOUBT_OF_AGREEMENT = 0.5
_DOUBT_OF_RULES = 1.7


@dataclass(frozen=True)
class Contender:
    name: str
    weights: Weights | None  # None for the learned stages.
    scores: Floats  # Held out, per contested candidate.


def choose_winner(stagewise: Stagewise, place: int, learned_scores: Floats) -> Contender:
    """For the attribute at this place. Without labels of its own, it keeps to the agreement."""
    training_set = stagewise.training_set
    rivals, labels = training_set.rivals[place], list(training_set.labels.values())[place]
    is_right = labels.is_right[labels.cells.is_contested] & training_set.is_real[rivals.of]

    def hits(contender: Contender) -> Floats:
        return rivals.sum(rivals.share(is_highest(rivals, contender.scores.round(9))) * is_right)

    def lead(one: Contender, other: Contender) -> float:
        gains = hits(one) - hits(other)
        return float(gains.sum() / np.sqrt(gains @ gains + 1e-9))

    weights = stagewise.agreement[place]
    agreement = Contender(AGREEMENT, weights, stagewise.scores(place, weights))
    if not is_right.any():
        return agreement
    best = Contender(MODEL, None, learned_scores)
    if lead(agreement, best) > _DOUBT_OF_AGREEMENT:
        best = agreement
    rules = [*_rules(stagewise, place), _source_priority(stagewise, place, is_right)]
    # A rule that never fails, where agreement clearly does, need not lead the model by much.
    cells = np.count_nonzero(rivals.sum(is_right))
    better = [
        rule
        for rule in rules
        if lead(rule, best) > _DOUBT_OF_RULES
        or (hits(rule).sum() == cells and lead(rule, agreement) > _DOUBT_OF_RULES)
    ]
    return max(better, key=lambda rule: hits(rule).sum(), default=best)


def _rules(stagewise: Stagewise, place: int) -> Iterator[Contender]:
    for name, feature in _RULES.items():
        weights = _with_tie_break({feature: np.array([_RULE_WEIGHT])})
        yield Contender(name, weights, stagewise.scores(place, weights))


def _source_priority(stagewise: Stagewise, place: int, is_right: Flags) -> Contender:
    """The sources in order of their accuracy on the labels."""
    claims, rivals = stagewise.static[place]["sources"], stagewise.training_set.rivals[place]
    assert isinstance(claims, SparseFeatures)
    by_source = GroupIndex(claims.columns, claims.width)
    is_labelled = rivals.sum(is_right)[rivals.of] > 0
    folds = stagewise.training_set.folds[rivals.of]

    def fit(counted: Flags) -> Weights:
        seen = by_source.sum(counted[claims.rows])
        accuracy = (by_source.sum((counted * is_right)[claims.rows]) + 1) / (seen + 3)
        ranked = np.argsort(-accuracy[:-1], kind="stable")[:_RANKED_SOURCES]
        weights = np.zeros(claims.width)
        weights[ranked] = 2 * _RULE_WEIGHT * 0.45 ** np.arange(len(ranked))  # Above all later.
        return _with_tie_break({"sources": weights})

    fits = [fit(is_labelled & (folds != fold)) for fold in range(FOLDS)]
    scores = np.choose(folds, [stagewise.scores(place, own) for own in fits], mode="clip")
    return Contender("source_priority", fit(is_labelled), scores)


def _with_tie_break(weights: Weights) -> Weights:
    return {id: prior * _TIE_BREAK for id, prior in FEATURES.priors.items()} | weights
