"""Features' values, and how weights turn them into scores.

No matrix product is used: BLAS rounds a row differently according to the rows around it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_fusion.logistic import SparseFeatures
from stream_fusion.group_index import Flags, GroupIndex, Numbers
from stream_fusion.records.batch import Floats, Indices


FeatureValues = Floats | SparseFeatures  # An array has a row for each thing to score.
Features = dict[str, FeatureValues]
Weights = dict[str, Floats]  # By feature, with a weight for each of its columns.


def contributions(features: Features, weights: Weights) -> dict[str, Floats]:
    return {name: _weigh(features[name], weights[name]) for name in weights if name in features}


def total(parts: dict[str, Floats], size: int) -> Floats:
    return sum(parts.values(), np.zeros(size))


def is_highest(rivals: GroupIndex, values: Numbers) -> Floats:
    flags: Floats = (values == rivals.max(values)[rivals.of]).astype(np.float64)
    return flags


def _weigh(feature: FeatureValues, weights: Floats) -> Floats:
    if isinstance(feature, SparseFeatures):
        return feature.dot(weights)
    if feature.ndim == 1:
        return feature * weights
    weighed: Floats = np.multiply(feature, weights, order="C").sum(axis=1)
    return weighed


class Vocabulary(NamedTuple):
    """Sorted hashes, each with a column of its own."""

    keys: Indices

    def find(self, keys: Indices) -> Indices:
        """Each key's place, or one past the last for a key that is not there."""
        if not len(self.keys):
            return np.zeros(keys.shape, np.intp)
        places = self.keys.searchsorted(keys)
        return np.where(self.keys.take(places, mode="clip") == keys, places, len(self.keys))

    def has(self, keys: Indices) -> Flags:
        return self.find(keys) < len(self.keys)

    @property
    def width(self) -> int:
        return len(self.keys) + 1


class Counts(NamedTuple):
    """How many clusters held each hash at training. The last count is for any other hash."""

    vocabulary: Vocabulary
    counts: Indices

    def of(self, keys: Indices) -> Indices:
        return self.counts[self.vocabulary.find(keys)]


def mix(first: Indices, second: Indices) -> Indices:
    """One hash from two. Integer overflow wraps, as intended."""
    return (first ^ (first >> 29)) * 0x5851F42D4C957F2D + second
