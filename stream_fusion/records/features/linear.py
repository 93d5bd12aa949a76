"""Turns the values of features into scores, by a weighted sum.

No matrix product is used: BLAS rounds a row differently according to the rows around it.
"""

import numpy as np

from stream_fusion.core.group_index import Floats, GroupIndex, Numbers
from stream_fusion.core.logistic import SparseFeatures

FeatureValues = Floats | SparseFeatures  # An array has a row for each thing to score.
Features = dict[str, FeatureValues]
Weights = dict[str, Floats]  # By feature, with a weight for each of its columns.


def contributions(features: Features, weights: Weights) -> dict[str, Floats]:
    """Return what each feature that has weights adds to the scores."""
    return {name: _weigh(features[name], weights[name]) for name in weights if name in features}


def total(parts: dict[str, Floats], size: int) -> Floats:
    """Add up the features' contributions. With no feature, return `size` zeros."""
    return sum(parts.values(), np.zeros(size))


def is_highest(rivals: GroupIndex, values: Numbers) -> Floats:
    """Return 1 for each value that is the highest of its group, and 0 for the others."""
    flags: Floats = (values == rivals.max(values)[rivals.of]).astype(np.float64)
    return flags


def _weigh(feature: FeatureValues, weights: Floats) -> Floats:
    """Return the weighted sum of the feature's columns, for each row."""
    if isinstance(feature, SparseFeatures):
        return feature.dot(weights)
    if feature.ndim == 1:
        return feature * weights
    weighed: Floats = np.multiply(feature, weights, order="C").sum(axis=1)
    return weighed
