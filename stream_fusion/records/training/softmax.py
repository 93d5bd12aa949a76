"""Fits a softmax over rivals, such as a cell's candidates, with weights for each attribute.

An attribute's weights are its prior, plus a part that all attributes share, plus its own. So a
source that proves good on five attributes starts ahead on the sixth.
This is the classifier h of the paper's section 4.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from stream_fusion.core.group_index import Floats, GroupIndex, Indices
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.features.linear import Features, FeatureValues, Weights
from stream_fusion.records.settings import NO_SLACK, Regularization

_MAX_ITERATIONS = 200
_TOLERANCE = 1e-5
_LEAST_SPREAD = 0.2
_MAX_STRETCH = 20
_VALUE_FEATURE = "value"  # Not shared: its columns differ from attribute to attribute.


@dataclass(frozen=True)
class Design:
    """Holds the design matrix, with the rows of all attributes one after another.

    Weights are a matrix with a row for each attribute and a column for each feature column.
    """

    widths: list[dict[str, int]]  # By attribute and feature.
    columns: dict[str, slice]
    matrix: sparse.csr_array  # With a block of columns for each attribute.
    scales: Floats  # Per column: a weight that moves scores by about 1.
    rivals: GroupIndex
    attribute_of_row: Indices

    @classmethod
    def of(cls, features: list[Features], rivals: list[GroupIndex]) -> "Design":
        """Build the matrix from each attribute's features and its groups of rivals."""
        sparse_features = [
            {name: _as_sparse_features(feature) for name, feature in by_name.items()}
            for by_name in features
        ]
        widths = [
            {name: feature.width for name, feature in blocks.items()} for blocks in sparse_features
        ]
        columns, width = {}, 0
        for name in widths[0]:
            columns[name] = slice(width, width := width + max(by_name[name] for by_name in widths))
        sizes = [len(groups.of) for groups in rivals]
        first_rows = np.cumsum([0, *sizes])
        entries = [
            (
                block.amounts,
                block.rows + first_rows[at],
                block.columns + at * width + columns[name].start,
            )
            for at, blocks in enumerate(sparse_features)
            for name, block in blocks.items()
        ]
        amounts, *places = map(np.concatenate, zip(*entries, strict=True))
        narrow = tuple(each.astype(np.int32) for each in places)  # Products then read less memory.
        matrix = sparse.csr_array((amounts, narrow), (sum(sizes), len(features) * width))
        scales = np.ones(width)
        for name, feature in features[0].items():
            if not isinstance(feature, SparseFeatures):
                scales[columns[name]] = 1 / _spread([by_name[name] for by_name in features], rivals)
        offsets = np.cumsum([0, *(groups.size for groups in rivals)])
        joined = np.concatenate(
            [groups.of + at for groups, at in zip(rivals, offsets, strict=False)]
        )
        attribute_of_row = np.repeat(np.arange(len(sizes)), sizes)
        return cls(widths, columns, matrix, scales, GroupIndex.by(joined), attribute_of_row)

    def pack(self, weights: list[Weights]) -> Floats:
        """Turn each attribute's weights by feature into one matrix of weights.

        A single weight applies to all columns of its feature, and a feature without one gets 0.
        """
        packed = np.zeros((len(weights), len(self.scales)))
        for row, by_feature in zip(packed, weights, strict=True):
            for name in by_feature.keys() & self.columns.keys():
                row[self.columns[name]] = by_feature[name]
        return packed

    def unpack(self, packed: Floats) -> list[Weights]:
        """Turn a matrix of weights into each attribute's weights by feature."""
        return [
            {name: row[self.columns[name]][:width] for name, width in widths.items()}
            for row, widths in zip(packed, self.widths, strict=True)
        ]

    def scores(self, weights: Floats) -> Floats:
        """Return the score of each row under a matrix of weights."""
        scores: Floats = self.matrix @ weights.ravel()
        return scores

    def split(self, of_rows: Floats) -> list[Floats]:
        """Split a value per row into one array for each attribute."""
        return np.split(of_rows, np.searchsorted(self.attribute_of_row, range(1, len(self.widths))))

    def fit(self, targets: Floats, prior: Floats, regularization: Regularization) -> Floats:
        """Maximise the likelihood of `targets`, whose sum over a set of rivals is its weight."""
        importance = self.rivals.sum(targets)[self.rivals.of]
        rows = np.flatnonzero(importance)
        matrix, targets, importance = self.matrix[rows], targets[rows], importance[rows]
        used = np.bincount(matrix.indices).nonzero()[0]
        if not len(used):
            return prior
        offsets, rivals = matrix @ prior.ravel(), GroupIndex.by(self.rivals.of[rows])
        moves, slack_from = self._parameters(
            used, np.unique(self.attribute_of_row[rows]), regularization
        )
        transposed, moves_transposed = matrix.T, moves.T

        def loss_and_slope(point: Floats) -> tuple[float, Floats]:
            stretch = np.clip(point / slack_from, -_MAX_STRETCH, _MAX_STRETCH)
            scores = offsets + matrix @ (moves @ (slack_from * np.sinh(stretch)))
            probabilities = rivals.softmax(scores)
            loss = -targets @ np.log(np.maximum(probabilities, 1e-300))
            slope = moves_transposed @ (transposed @ (importance * probabilities - targets))
            pull = regularization.strength * point
            return float(loss + pull @ point / 2), slope * np.cosh(stretch) + pull

        options = {"maxiter": _MAX_ITERATIONS, "ftol": _TOLERANCE, "maxcor": 6}
        start = np.zeros(len(slack_from))
        best = minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", options=options).x
        moved: Floats = moves @ (slack_from * np.sinh(best / slack_from))
        return prior + moved.reshape(prior.shape)

    def _parameters(
        self, used: Indices, attributes: Indices, regularization: Regularization
    ) -> tuple[sparse.csr_array, Floats]:
        """Return how each parameter moves the weights, and where its penalty flattens.

        Each weight in use has a parameter, and each feature column in use has a shared one.
        """
        width = len(self.scales)
        is_value = np.zeros(width, bool)
        is_value[self.columns.get(_VALUE_FEATURE, slice(0))] = True
        shared = np.unique(used % width)
        shared = shared[~is_value[shared]]
        weights = np.append(used, attributes[:, None] * width + shared)
        parameters = np.append(
            np.arange(len(used)), np.tile(np.arange(len(shared)) + len(used), len(attributes))
        )
        scales = self.scales.copy()
        scales[[span.start for span in self.columns.values() if span.stop - span.start == 1]] *= (
            regularization.narrow_scale
        )
        scales = np.where(is_value, regularization.value_scale, scales)[weights % width]
        scales[: len(used)] *= np.where(is_value[used % width], 1, regularization.own_scale)
        shape = self.matrix.shape[1], len(used) + len(shared)
        slack_from = np.where(
            is_value[np.append(used % width, shared)], NO_SLACK, regularization.slack_from
        )
        return sparse.csr_array((scales, (weights, parameters)), shape), slack_from


def _as_sparse_features(feature: FeatureValues) -> SparseFeatures:
    if isinstance(feature, SparseFeatures):
        return feature
    matrix = feature[:, None] if feature.ndim == 1 else feature
    rows, columns = np.nonzero(matrix)
    return SparseFeatures(rows, columns, matrix[rows, columns], *matrix.shape)


def _spread(features: list[FeatureValues], rivals: list[GroupIndex]) -> Floats:
    """Return each column's standard deviation among rivals, but at least _LEAST_SPREAD."""
    offsets = []
    for feature, groups in zip(features, rivals, strict=True):
        matrix = np.column_stack([np.asarray(feature)])
        offsets.append(
            matrix - groups.sum_rows(matrix)[groups.of] / groups.count()[groups.of, None]
        )
    squares = np.concatenate(offsets) ** 2
    deviations: Floats = np.sqrt(squares.sum(axis=0) / max(len(squares), 1))
    return np.maximum(deviations, _LEAST_SPREAD)
