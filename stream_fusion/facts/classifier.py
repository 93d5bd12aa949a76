"""Implements the `classifier` method, which averages a logistic regression and extra trees."""

import numpy as np
from msgspec import Struct

from stream_fusion.core.group_index import Floats, Numbers
from stream_fusion.core.logistic import sigmoid
from stream_fusion.facts.consensus import Consensus
from stream_fusion.facts.features import Features, overlap_features, vote_features
from stream_fusion.facts.stacking import NAMES
from stream_fusion.facts.table import FactTable

LEAF_SCALE = 1 << 14  # Leaves are integers, so that their sum is exact.
_BLOCK = 256  # Facts that go down the trees together: few enough to stay in the CPU's cache.


class Forest(Struct, frozen=True):
    """Holds the nodes of all trees in flat arrays. Both children of a leaf are the leaf itself."""

    depth: int
    roots: Numbers
    feature: Numbers
    threshold: Numbers
    children: Numbers  # Node i's are at 2i (up to the threshold) and 2i + 1 (above it).
    leaf: Numbers

    def predict(self, features: Floats) -> Floats:
        """Return the trees' mean probability for each row of features."""
        starts = range(0, len(features), _BLOCK)
        return np.concatenate([self._walk(features[start : start + _BLOCK]) for start in starts])

    def _walk(self, features: Floats) -> Floats:
        """Send one block of rows down all the trees at once, and average the leaves."""
        cells = features.astype(np.float32).ravel()  # The precision that the trees were grown in.
        row_starts = np.arange(len(features))[:, None] * features.shape[1]
        nodes = np.tile(self.roots, (len(features), 1))
        for _ in range(self.depth):
            above = cells.take(row_starts + self.feature.take(nodes)) > self.threshold.take(nodes)
            nodes = self.children.take(2 * nodes + above)
        mean: Floats = self.leaf.take(nodes).sum(axis=1) / (LEAF_SCALE * len(self.roots))
        return mean


class Classifier(Struct, frozen=True):
    """Holds a fitted logistic regression and forest, with the names of the features they use."""

    features: tuple[str, ...]
    # Features are clipped to their range in training, since a linear model is unsound beyond it.
    lowest: Numbers
    highest: Numbers
    weights: Numbers  # The last is the intercept.
    forest: Forest

    def margins(self, features: Features) -> Floats:
        """Return each fact's log-odds, before calibration."""
        matrix = np.column_stack([features[name] for name in self.features])
        matrix = matrix.clip(self.lowest, self.highest)
        line = np.full(len(matrix), self.weights[-1])
        for column, weight in zip(matrix.T, self.weights[:-1], strict=True):
            line += column * weight
        mean = ((sigmoid(line) + self.forest.predict(matrix)) / 2).clip(1e-4, 1 - 1e-4)
        margins: Floats = np.log(mean / (1 - mean))
        return margins


def features_beside_consensus(
    table: FactTable, consensus: Consensus, provenance: Features, stacked: Floats, wording: Floats
) -> Features:
    """Return all the classifier's features except those of `consensus_features`.

    `stacked` holds the meta-classifiers' margins, and `wording` those of the text model.
    """
    slots, subjects = table.slots, table.subject_groups
    said_yes = (stacked > 0).sum(axis=1) + (table.votes > 1)
    return {
        "share of anchors": said_yes / (len(NAMES) + 1),
        **dict(zip(NAMES, stacked.T, strict=True)),
        "wording": wording,
        "wording against slot's best": wording - slots.max(wording)[slots.of],
        "wording against subject's best": wording - subjects.max(wording)[subjects.of],
        **vote_features(table, consensus),
        **provenance,
        **overlap_features(table),
    }
