"""Fits Platt calibration to scores from models that never saw the cell's label.

Its two factors are fitted together, to whether the winner is right and whether any claim is. They
start from the confidence that holds without labels, so a few labels change it little.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from stream_fusion.core.group_index import Flags, Floats, GroupIndex
from stream_fusion.core.logistic import sigmoid
from stream_fusion.records.confidence import (
    MAX_CONFIDENCE,
    Calibration,
    coverage_features,
    full_scores,
    shared_error_rate,
)
from stream_fusion.records.features.candidates import Candidates
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.training.outcomes import Outcomes
from stream_fusion.records.training.training_set import TrainingSet

_ROUNDS = 3  # The ceiling and the coverage's features depend on the fit.


def calibrate(training_set: TrainingSet, held_out_scores: list[Floats]) -> list[Calibration]:
    """Fit each attribute's calibration, with tempering unless the labels clearly oppose it.

    The scores must be log-odds, as a fitted stage's are.
    """
    usual, usual_loss = _calibrate(training_set, held_out_scores, is_tempered=True)
    plain, plain_loss = _calibrate(training_set, held_out_scores, is_tempered=False)
    return plain if plain_loss < usual_loss - SETTINGS.untempered_gain else usual


def ceilings(training_set: TrainingSet, sure_cells: int = 0) -> list[float]:
    """Return the highest confidence that each attribute can have.

    Only the labels of cells that seem sure raise it, since no others show how often such a cell is
    wrong.
    """
    profiles = training_set.context.statistics.profiles
    unchecked = SETTINGS.ceiling_pseudo_cells / (SETTINGS.ceiling_pseudo_cells + sure_cells)
    return [
        round(MAX_CONFIDENCE - unchecked * shared_error_rate(profiles[name]), 4)
        for name in training_set.labels
    ]


def held_out_outcomes(
    training_set: TrainingSet, held_out_scores: list[Floats], calibrations: list[Calibration]
) -> dict[str, Outcomes]:
    """Return each attribute's outcomes on the labelled cells, with calibrated confidence."""
    return {
        candidates.attribute: Outcomes.of(
            training_set.labels[candidates.attribute],
            calibration.confidence(candidates, scores * calibration.scale(candidates)),
            training_set.is_real,
        )
        for candidates, calibration, scores in zip(
            training_set.candidates, calibrations, held_out_scores, strict=True
        )
    }


@dataclass(frozen=True)
class _LabelledCells:
    """Holds one attribute's labelled cells, in the form that the calibration's loss needs."""

    rivals: GroupIndex
    gaps: Floats  # Per real candidate: its score less the winner's, at a sharpness of 1.
    features: Floats  # Per cell, as are the rest.
    is_won: Flags
    is_covered: Flags
    ceiling: float

    @classmethod
    def of(
        cls, training_set: TrainingSet, candidates: Candidates, scores: Floats, now: Calibration
    ) -> "_LabelledCells":
        """Collect the labelled cells, with their features under the calibration `now`."""
        cells, labels = candidates.all_cells, training_set.labels[candidates.attribute]
        scaled = full_scores(cells, scores * now.scale(candidates))
        features = coverage_features(candidates, cells.clusters.softmax(scaled))
        counted = labels.is_known & training_set.is_real
        kept = counted[cells.clusters.of] & cells.is_real
        rivals, is_right = GroupIndex.by(cells.clusters.of[kept]), labels.is_right[kept]
        scaled = scaled[kept] / now.sharpness
        return cls(
            rivals,
            scaled - rivals.max(scaled)[rivals.of],
            features[counted],
            is_right[rivals.best(scaled)],
            rivals.sum(is_right) > 0,
            now.ceiling,
        )

    def count_sure(self, parameters: Floats) -> int:
        """Count the cells whose winner has a confidence near the ceiling."""
        winner = 1 / self.rivals.sum(np.exp(self.gaps * np.exp(parameters[0])))
        return int(
            np.count_nonzero(winner * sigmoid(self.features @ parameters[1:]) > SETTINGS.sure_share)
        )

    def loss_and_slope(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the negative log-likelihood of the labels, and its gradient.

        The parameters are the logarithm of the sharpness, then the weights of the coverage.
        """
        gaps = self.gaps * np.exp(min(parameters[0], 20))
        winner = 1 / self.rivals.sum(np.exp(gaps))
        lead = -winner * self.rivals.sum(np.exp(gaps) * gaps)
        coverage = sigmoid(self.features @ parameters[1:])
        chance, any_chance = winner * coverage * self.ceiling, coverage * self.ceiling
        loss = -np.log(np.where(self.is_won, chance, 1 - chance)).sum()
        loss -= np.log(np.where(self.is_covered, any_chance, 1 - any_chance)).sum()
        # The slopes by the logarithm of each chance.
        pull = (chance - self.is_won) / (1 - chance)
        any_pull = (any_chance - self.is_covered) / (1 - any_chance)
        return float(loss), np.append(
            pull @ lead, ((pull + any_pull) * (1 - coverage)) @ self.features
        )


def _calibrate(
    training_set: TrainingSet, scores: list[Floats], is_tempered: bool
) -> tuple[list[Calibration], float]:
    """Fit each attribute's calibration with or without tempering, and return the loss too."""
    calibrations = []
    for candidates, ceiling in zip(training_set.candidates, ceilings(training_set), strict=True):
        start = Calibration(1.0, is_tempered, ceiling=ceiling)
        scale = start.scale(candidates)
        calibrations.append(replace(start, sharpness=1 / scale.mean() if len(scale) else 1.0))
    prior = np.array([[np.log(initial.sharpness), *initial.coverage] for initial in calibrations])
    for _ in range(_ROUNDS):
        by_attribute = zip(training_set.candidates, scores, calibrations, strict=True)
        cells = [_LabelledCells.of(training_set, *inputs) for inputs in by_attribute]
        fitted, loss = _fit(cells, prior)
        lifted = ceilings(training_set, sum(map(_LabelledCells.count_sure, cells, fitted)))
        calibrations = [
            Calibration(float(f"{np.exp(first):.4g}"), is_tempered, tuple(coverage), ceiling)
            for (first, *coverage), ceiling in zip(fitted.round(4).tolist(), lifted, strict=True)
        ]
    return calibrations, loss


def _fit(cells: list[_LabelledCells], prior: Floats) -> tuple[Floats, float]:
    """Return the most probable parameters for each attribute, and the loss at them.

    The first row of the optimiser's point is the part that all attributes share.
    """

    def parameters(point: Floats) -> Floats:
        moves = point.reshape(-1, len(SETTINGS.calibration_spreads)) * SETTINGS.calibration_spreads
        moved: Floats = prior + moves[0] + moves[1:]
        return moved

    def loss_and_slope(point: Floats) -> tuple[float, Floats]:
        losses, slopes = zip(
            *map(_LabelledCells.loss_and_slope, cells, parameters(point)), strict=True
        )
        slope = np.vstack((np.sum(slopes, axis=0), slopes)) * SETTINGS.calibration_spreads
        return float(sum(losses) + point @ point / 2), slope.ravel() + point

    start = np.zeros((len(cells) + 1) * len(SETTINGS.calibration_spreads))
    best = minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6})
    return parameters(best.x), float(best.fun)
