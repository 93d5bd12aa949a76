"""From scores to the chance of being right, which allows for every claim being wrong."""

import numpy as np

from stream_fusion.records.batch import Floats
from stream_fusion.records.cells import Cells
from stream_fusion.records.features.context import FeatureContext
from stream_fusion.records.vote import counted_votes

_MAX_COVERAGE = 0.999
_COVERAGE_OF_PLACEHOLDERS = 0.05
_PLACEHOLDER_HANDICAP = 10


def full_scores(cells: Cells, contested_scores: Floats) -> Floats:
    """Every candidate's score: 0 for one without a rival, and a placeholder's below all others."""
    scores = np.zeros(cells.candidates.size)
    # Rounded, so that equal evidence ties whatever order it was added in.
    scores[cells.is_contested] = np.round(contested_scores, 9)
    if cells.is_real.all():
        return scores
    lowest = -cells.clusters.max(-scores)[cells.clusters.of]
    return np.where(cells.is_real, scores, lowest - _PLACEHOLDER_HANDICAP + counted_votes(cells))


def coverage_features(context: FeatureContext, attribute: str, probabilities: Floats) -> Floats:
    """Per cluster: what tells whether any of its claims is right."""
    cells = context.cells[attribute]
    trusted = context.source_votes[attribute].trusted_votes(
        context.statistics.profiles[attribute].trust
    )
    expectations = [
        cells.clusters.sum(probabilities * feature)
        for feature in (np.log(cells.votes), np.log1p(trusted), cells.shares, probabilities)
    ]
    return np.stack([np.ones(cells.clusters.size), *expectations], axis=1)


def confidence(cells: Cells, probabilities: Floats, features: Floats, weights: Floats) -> Floats:
    coverage = _MAX_COVERAGE * logistic((features * weights).sum(axis=1))
    has_real_claim = cells.clusters.sum(cells.is_real) > 0
    coverage = np.where(has_real_claim, coverage, _COVERAGE_OF_PLACEHOLDERS)
    return probabilities * coverage[cells.clusters.of]


def logistic(logits: Floats) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-np.clip(logits, -50, 50)))
    return chances
