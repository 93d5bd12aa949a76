"""Turns scores into the probability that a candidate is right.

Scores add up the sources as if their errors were independent. They are not, and all claims in a
cell may be wrong. Confidence allows for both.
"Coverage" is the probability that any claim in a cell is right.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.core.logistic import sigmoid
from stream_fusion.records.cells import Cells
from stream_fusion.records.features.candidates import Candidates
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.statistics import AttributeStatistics
from stream_fusion.records.vote import counted_votes

MAX_CONFIDENCE = 0.999
_PLACEHOLDER_HANDICAP = 10


@dataclass(frozen=True)
class Calibration:
    """Applies Platt scaling in two factors, so that equal candidates stay equal.

    One scales the scores; the other is a logistic model of whether any claim is right.
    """

    sharpness: float = SETTINGS.sharpness
    is_tempered: bool = True  # Each cell's scores are also divided by its `temperature`.
    coverage: Sequence[float] = SETTINGS.coverage  # The weights of `coverage_features`.
    ceiling: float = MAX_CONFIDENCE

    def scale(self, candidates: Candidates) -> Floats:
        """Return for each contested candidate the factor that turns its score into log-odds."""
        return Calibrations([self]).scale(candidates)

    def confidence(self, candidates: Candidates, scaled_scores: Floats) -> Floats:
        """Return every candidate's confidence, given the scores of the contested ones."""
        cells = candidates.all_cells
        return Calibrations([self]).confidence(candidates, full_scores(cells, scaled_scores))


class Calibrations:
    """Applies each attribute's calibration to its cells. A single one applies to all."""

    def __init__(self, by_attribute: Sequence[Calibration]) -> None:
        self._sharpness = np.array([own.sharpness for own in by_attribute])
        self._is_tempered = np.array([own.is_tempered for own in by_attribute])
        self._coverage = np.array([own.coverage for own in by_attribute])
        self._ceiling = np.array([own.ceiling for own in by_attribute])

    def scale(self, candidates: Candidates) -> Floats:
        """Return for each contested candidate the factor that turns its score into log-odds."""
        cells = candidates.cells
        scale: Floats = self._sharpness.take(cells.attribute_of_candidate, mode="clip")
        is_tempered = self._is_tempered.take(cells.attribute_of_candidate, mode="clip")
        if is_tempered.any():
            scale /= np.where(is_tempered, temperature(candidates)[cells.clusters.of], 1)
        return scale

    def confidence(self, candidates: Candidates, log_odds: Floats) -> Floats:
        """Return every candidate's confidence, given the `full_scores` of the scaled scores."""
        cells = candidates.all_cells
        probabilities = cells.clusters.softmax(log_odds)
        features = coverage_features(candidates, probabilities)
        weights = self._coverage.take(cells.attribute_of_cell, axis=0, mode="clip")
        coverage = self._ceiling.take(cells.attribute_of_cell, mode="clip")
        coverage *= sigmoid((features * weights).sum(axis=1))
        has_real_claim = cells.clusters.sum(cells.is_real) > 0
        coverage = np.where(has_real_claim, coverage, SETTINGS.coverage_of_placeholders)
        return np.asarray(probabilities * coverage[cells.clusters.of])


UNLABELLED = Calibrations([Calibration()])


def shared_error_rate(known: AttributeStatistics) -> float:
    """Estimate how often all sources make the same mistake, which agreement cannot show.

    The rate is higher the more the sources err, and the fewer wrong values there are.
    """
    error_rate = known.wrong_values / (known.wrong_values + np.exp(known.trust[-1]))
    return float(
        min(
            error_rate / 2 + SETTINGS.max_shared_errors / known.wrong_values,
            SETTINGS.max_shared_errors,
        )
    )


def temperature(candidates: Candidates) -> Floats:
    """Return for each cell the factor by which agreement overstates the evidence.

    Rivals that are alike share most of their backing, so a small lead among them says more.
    """
    design_effect, known = _design_effect(candidates), candidates.context.statistics.similarities
    if not np.count_nonzero(known.nearness + known.overlap):
        return design_effect
    clusters, votes = candidates.cells.clusters, candidates.trusted_votes
    against = np.maximum(clusters.sum(votes) ** 2 - clusters.sum(votes**2), 1e-9)
    contrast = np.maximum(1 - clusters.sum(votes * candidates.backing[0]) / against, 0.05)
    return design_effect * contrast**1.5


def _design_effect(candidates: Candidates) -> Floats:
    """Return for each cell Kish's design effect, which allows for correlated votes."""
    if candidates.context.batch_sources.discounts_repeats:
        # The discount allows for correlation already.
        return np.ones(candidates.all_cells.clusters.size)
    return 1 + SETTINGS.error_correlation * np.maximum(candidates.votes_in_cell - 1, 0)


def full_scores(cells: Cells, contested_scores: Floats) -> Floats:
    """Extend the scores of the contested candidates to all candidates.

    A real candidate without a rival scores 0. Placeholders and invalid values score below all real
    ones.
    """
    scores = np.zeros(cells.candidates.size)
    # Rounding lets equal evidence tie, in whatever order it was added.
    scores[cells.is_contested] = contested_scores.round(9)
    if cells.is_real.all():
        return scores
    lowest = -cells.clusters.max(-scores)[cells.clusters.of]
    return np.where(cells.is_real, scores, lowest - _PLACEHOLDER_HANDICAP + counted_votes(cells))


def coverage_features(candidates: Candidates, probabilities: Floats) -> Floats:
    """Return for each cell the features that predict whether any claim is right."""
    cells, trusted = candidates.all_cells, candidates.all_trusted_votes
    places = candidates.in_model(cells.attribute_of_candidate)
    design_effect = _design_effect(candidates)[cells.clusters.of]
    against_none = (
        trusted - candidates.context.statistics.log_wrong_values[places]
    ) / design_effect
    features = np.log(cells.votes), np.log1p(trusted), cells.shares, probabilities, against_none
    ones = np.ones(cells.clusters.size)
    expectations = [cells.clusters.sum(probabilities * feature) for feature in features]
    independent = np.log(np.maximum(candidates.votes_in_cell, 1))
    return np.array([ones, *expectations, independent]).T.copy()
