"""Platt calibration, on scores from models that never saw the cell's label."""

from dataclasses import replace

import numpy as np

from stream_fusion.records.batch import Floats
from stream_fusion.records.confidence import (
    MAX_CONFIDENCE,
    UNLABELLED,
    Calibration,
    coverage_features,
    full_scores,
    shared_error_rate,
)
from stream_fusion.records.features.candidates import Candidates
from stream_fusion.records.group_index import GroupIndex
from stream_fusion.records.training.outcomes import Outcomes
from stream_fusion.records.training.softmax import Design, Regularization
from stream_fusion.records.training.training_set import TrainingSet

_SHARPNESS_LIMITS = 0.05, 3.0  # Against what is expected.
_SHARPNESS_REGULARIZATION = Regularization(strength=0.5)
_COVERAGE_REGULARIZATION = Regularization(strength=10)
_LEAST_GAIN = 2  # In log-likelihood, for the labels to overrule the usual tempering.
_PSEUDO_CELLS = 20  # Past this many labelled cells, they say more of shared errors than the guess.


def calibrate(training_set: TrainingSet, held_out_scores: list[Floats]) -> list[Calibration]:
    """By attribute. The scores are on the scale of log-odds, as a fitted stage's are."""
    usual, usual_fit = _fit_sharpness(training_set, held_out_scores, is_tempered=True)
    apart, apart_fit = _fit_sharpness(training_set, held_out_scores, is_tempered=False)
    scaled = apart if apart_fit > usual_fit + _LEAST_GAIN else usual
    features = [
        _coverage_features(candidates, scores * own.scale(candidates))
        for candidates, own, scores in zip(
            training_set.candidates, scaled, held_out_scores, strict=True
        )
    ]
    return [
        replace(own, coverage=tuple(coverage.round(4).tolist()), ceiling=ceiling)
        for own, coverage, ceiling in zip(
            scaled, _fit_coverage(training_set, features), ceilings(training_set), strict=True
        )
    ]


def ceilings(training_set: TrainingSet) -> list[float]:
    """By attribute: the most that confidence can be. Labels lift it: they show the errors."""
    found = []
    for name, labels in training_set.labels.items():
        guess = shared_error_rate(training_set.context.statistics.profiles[name])
        cells = int((labels.is_known & training_set.is_real).sum())
        found.append(round(MAX_CONFIDENCE - guess * _PSEUDO_CELLS / (_PSEUDO_CELLS + cells), 4))
    return found


def held_out_outcomes(
    training_set: TrainingSet, held_out_scores: list[Floats], calibrations: list[Calibration]
) -> dict[str, Outcomes]:
    return {
        candidates.attribute: Outcomes.of(
            training_set.labels[candidates.attribute],
            own.confidence(candidates, scores * own.scale(candidates)),
            training_set.is_real,
        )
        for candidates, own, scores in zip(
            training_set.candidates, calibrations, held_out_scores, strict=True
        )
    }


def fit_scale(training_set: TrainingSet, scores: list[Floats]) -> tuple[Floats, float]:
    """By attribute, the factor near 1 that best fits the scores to the labels; and that fit."""
    design = Design.of([{"score": own} for own in scores], training_set.rivals)
    targets = training_set.targets(training_set.is_real)
    fitted = design.fit(targets, np.ones((len(scores), 1)), _SHARPNESS_REGULARIZATION)
    fitted = np.clip(fitted, *_SHARPNESS_LIMITS)
    chances = design.rivals.softmax(design.scores(fitted))
    return fitted[:, 0], float(targets @ np.log(np.maximum(chances, 1e-300)))


def _fit_sharpness(
    training_set: TrainingSet, scores: list[Floats], is_tempered: bool
) -> tuple[list[Calibration], float]:
    start = Calibration(1.0, is_tempered)
    scales = [start.scale(candidates) for candidates in training_set.candidates]
    means = [float(own.mean()) if len(own) else 1.0 for own in scales]
    softened = [own * scale / mean for own, scale, mean in zip(scores, scales, means, strict=True)]
    factors, fit = fit_scale(training_set, softened)
    return [replace(start, sharpness=round(float(own), 4)) for own in factors / means], fit


def _coverage_features(candidates: Candidates, scaled_scores: Floats) -> Floats:
    cells = candidates.all_cells
    return coverage_features(candidates, cells.clusters.softmax(full_scores(cells, scaled_scores)))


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
    prior = np.tile(UNLABELLED.coverage, (len(features), 1))
    return design.fit(np.concatenate(targets, dtype=np.float64), prior, _COVERAGE_REGULARIZATION)
