"""Holds the parts of logistic regression that the record and fact models share."""

from dataclasses import dataclass

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices, Numbers

_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class SparseFeatures:
    """Holds a sparse matrix in coordinate form, with a row for each of `size` things to score."""

    rows: Indices
    columns: Indices
    amounts: Floats
    size: int
    width: int

    def dot(self, weights: Numbers) -> Floats:
        """Multiply the matrix by a vector of weights.

        This avoids BLAS, which rounds a row differently according to the rows around it.
        """
        return GroupIndex(self.rows, self.size).sum(self.amounts * weights[self.columns])

    def margins(self, weights: Numbers) -> Floats:
        """Return each row's log-odds, taking the last weight as the intercept."""
        margins: Floats = self.dot(weights) + weights[-1]
        return margins


def sigmoid(log_odds: Floats) -> Floats:
    """Convert log-odds to probabilities."""
    chances: Floats = 1 / (1 + np.exp(-np.minimum(np.maximum(log_odds, -50), 50)))
    return chances


def calibration_error(probability: Floats, true: Flags) -> float:
    """Return the expected calibration error, over bins of equal width.

    This is the mean gap between the predicted probability and the observed frequency.

    >>> calibration_error(np.array([0.25, 0.25, 1, 1]), np.array([True, False, True, True]))
    0.125
    """
    bins = (probability * _CALIBRATION_BINS).astype(np.intp).clip(0, _CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, probability - true)).sum() / max(len(true), 1))
