"""Turns the values of features into scores, by a weighted sum.

No matrix product is used: BLAS rounds a row differently according to the rows around it.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from stream_fusion.core.group_index import Floats, GroupIndex, Indices, Numbers
from stream_fusion.core.logistic import SparseFeatures

FeatureValues = Floats | SparseFeatures  # An array has a row for each thing to score.
Features = dict[str, FeatureValues]
Weights = dict[str, Floats]  # By feature, with a weight for each of its columns.
WeightTable = dict[str, Floats]  # By feature, with a row of weights for each attribute.


def weight_table(by_attribute: Sequence[Weights], order: Iterable[str]) -> WeightTable:
    """Stack the attributes' weights, with zeros where one has none. Features are in this order."""
    table = {}
    for id in order:
        if rows := {place: own[id] for place, own in enumerate(by_attribute) if id in own}:
            table[id] = np.zeros((len(by_attribute), max(map(len, rows.values()))))
            for place, row in rows.items():  # A single weight applies to all columns.
                table[id][place, : len(row) if len(row) > 1 else None] = row
    return table


def table_contributions(
    features: Features, table: WeightTable, attributes: Indices
) -> dict[str, Floats]:
    """Return what each feature adds to the scores, with each row under its attribute's weights."""
    parts = {}
    for id, weights in table.items():
        if isinstance(feature := features[id], SparseFeatures):
            # Only an attribute whose weights are all zero can have more columns than the table.
            columns = np.minimum(feature.columns, weights.shape[1] - 1)
            amounts = feature.amounts * weights[attributes[feature.rows], columns]
            parts[id] = GroupIndex(feature.rows, feature.size).sum(amounts)
        else:
            own = weights[:, 0] if feature.ndim == 1 else weights
            parts[id] = _weigh(feature, own.take(attributes, axis=0))
    return parts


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
