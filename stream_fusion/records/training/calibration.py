"""Platt calibration, on scores from models that never saw the cell's label."""

from dataclasses import dataclass

import numpy as np

from stream_fusion.records.batch import Floats
from stream_fusion.records.confidence import confidence, coverage_features, full_scores
from stream_fusion.records.group_index import GroupIndex
from stream_fusion.records.training.outcomes import Outcomes
from stream_fusion.records.training.priors import COVERAGE_PRIOR
from stream_fusion.records.training.softmax import Design, Regularization
from stream_fusion.records.training.training_set import TrainingSet

_SHARPNESS_LIMITS = 0.05, 2.0
_SHARPNESS_REGULARIZATION = Regularization(strength=0.5)
_COVERAGE_REGULARIZATION = Regularization(strength=10)


@dataclass(frozen=True)
class Calibration:
    """Platt scaling in two factors, so that equal candidates stay equal.

    One scales the scores; the other is a logistic model of whether any claim is right.
    """

    sharpness: float
    coverage: Floats
    held_out: Outcomes


def calibrate(training_set: TrainingSet, held_out_scores: list[Floats]) -> list[Calibration]:
    labels = list(training_set.labels.values())
    rivals = [known.cells.contests.clusters for known in labels]
    design = Design.of([{"score": scores} for scores in held_out_scores], rivals)
    fitted = design.fit(
        training_set.targets(training_set.is_real),
        np.ones((len(labels), 1)),
        _SHARPNESS_REGULARIZATION,
    )
    sharpness = np.clip(fitted[:, 0], *_SHARPNESS_LIMITS).tolist()
    probabilities = [
        known.cells.clusters.softmax(full_scores(known.cells, scores * factor))
        for known, scores, factor in zip(labels, held_out_scores, sharpness, strict=True)
    ]
    features = [
        coverage_features(training_set.context, name, own)
        for name, own in zip(training_set.labels, probabilities, strict=True)
    ]
    calibrations = []
    for place, coverage in enumerate(_fit_coverage(training_set, features)):
        chances = confidence(labels[place].cells, probabilities[place], features[place], coverage)
        held_out = Outcomes.of(labels[place], chances, training_set.is_real)
        calibrations.append(Calibration(sharpness[place], coverage, held_out))
    return calibrations


def _fit_coverage(training_set: TrainingSet, features: list[Floats]) -> Floats:
    """A logistic model is a softmax over two rivals, of which the second scores 0."""
    size = len(training_set.folds)
    pairs = GroupIndex(np.tile(np.arange(size), 2), size)
    padded = [np.concatenate((own, np.zeros_like(own))) for own in features]
    design = Design.of([{"coverage": own} for own in padded], [pairs] * len(features))
    targets = []
    for known in training_set.labels.values():
        is_covered = known.cells.clusters.sum(known.is_right) > 0
        is_counted = known.is_known & training_set.is_real
        targets += [is_counted & is_covered, is_counted & ~is_covered]
    prior = np.tile(COVERAGE_PRIOR, (len(features), 1))
    return design.fit(np.concatenate(targets, dtype=np.float64), prior, _COVERAGE_REGULARIZATION)
