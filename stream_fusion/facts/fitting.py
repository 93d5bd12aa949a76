"""Fits models with scikit-learn and keeps plain arrays, so that using them needs no pickle.

No other module of fact fusion calls scikit-learn.
"""

import warnings
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_matrix
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from stream_fusion.core.group_index import Flags, Floats, Numbers
from stream_fusion.core.logistic import SparseFeatures, sigmoid
from stream_fusion.facts.classifier import LEAF_SCALE, Classifier, Forest
from stream_fusion.facts.features import Features
from stream_fusion.facts.settings import SETTINGS
from stream_fusion.facts.stacking import FeatureLayout, Stack


def fit_stack(layout: FeatureLayout, features: SparseFeatures, rows: Flags, true: Flags) -> Stack:
    """Fit the six meta-classifiers on these rows.

    An extractor that training did not see gets the average weight of a vote.
    """
    matrix = _matrix(features)[rows]
    kinds = _logistic(0.5), LinearSVC(C=0.1, penalty="l1", tol=1e-2, random_state=0)
    weights = np.array(
        [
            _fit_weights(kind, matrix, np.arange(width), true[rows])
            for kind in kinds
            for width in layout.widths
        ]
    )
    new = len(layout.extractors)
    votes = np.asarray(matrix[:, :new].sum(axis=0)).ravel()
    weights[:, new] = np.average(weights[:, :new], axis=1, weights=votes)
    return Stack(layout, weights)


def fit_wording(features: SparseFeatures, rows: Flags, true: Flags) -> Numbers:
    """Fit a logistic regression to these rows' hashed text features, and return its weights."""
    matrix = _matrix(features)[rows]
    # A word that was seen once predicts little, and its weight would betray that it was there.
    repeated = np.flatnonzero(matrix.getnnz(axis=0) > 1)
    return _fit_weights(_logistic(SETTINGS.wording_c), matrix, repeated, true[rows]).astype(
        np.float32
    )


def fit_classifier(features: Features, rows: Flags, true: Flags) -> Classifier:
    """Fit the logistic regression and the extra trees of the `classifier` method on these rows."""
    matrix = np.column_stack(list(features.values()))[rows]
    mean, spread = matrix.mean(axis=0), matrix.std(axis=0).clip(1e-3)
    line = LogisticRegression(C=SETTINGS.classifier_c, max_iter=1000)
    line.fit((matrix - mean) / spread, true[rows])
    weights = line.coef_[0] / spread
    trees = ExtraTreesClassifier(
        SETTINGS.trees,
        max_depth=SETTINGS.tree_depth,
        min_samples_leaf=SETTINGS.facts_per_leaf,
        max_features=SETTINGS.features_per_split,
        random_state=0,
        n_jobs=-1,  # The trees are the same on any number of threads.
    ).fit(matrix, true[rows])
    return Classifier(
        tuple(features),
        matrix.min(axis=0),
        matrix.max(axis=0),
        np.append(weights, line.intercept_[0] - weights @ mean),
        forest_of(trees),
    )


def fit_curve(margins: Floats, true: Flags) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Fit a rising, piecewise linear calibration curve, and return its knots and their log-odds.

    This is a logistic regression with bends. One straight line would not do, because the consensus
    scores jump where the meta-classifiers say yes.
    """
    inner = np.quantile(margins[true], SETTINGS.calibration_bends)
    knots = np.unique([margins.min() - 1, *inner, margins.max() + 1])
    rises = (margins[:, None] - knots[:-1]).clip(0, np.diff(knots))

    def loss(weights: Floats) -> tuple[float, Floats]:
        """Return the penalized log loss and its gradient."""
        log_odds, slopes = weights[0] + rises @ weights[1:], weights[1:]
        errors, bends = sigmoid(log_odds) - true, np.diff(slopes)
        cost = np.logaddexp(0, log_odds).sum() - log_odds[true].sum()
        penalty = SETTINGS.calibration_stiffness * bends @ bends + slopes @ slopes / len(slopes)
        pull = slopes / len(slopes) - SETTINGS.calibration_stiffness * np.diff(
            bends, prepend=0, append=0
        )
        return cost + penalty / 2, np.append(errors.sum(), errors @ rises + pull)

    bounds = [(None, None), *[(SETTINGS.least_slope, None)] * (len(knots) - 1)]
    start, *slopes = minimize(loss, np.ones(len(knots)), jac=True, bounds=bounds).x
    return tuple(knots.tolist()), tuple(np.cumsum([start, *slopes * np.diff(knots)]).tolist())


def forest_of(ensemble: Any) -> Forest:
    """Convert a fitted scikit-learn tree ensemble to flat arrays."""
    trees = [estimator.tree_ for estimator in ensemble.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = []
    for root, tree in zip(roots, trees, strict=True):
        pairs = np.column_stack([tree.children_left, tree.children_right])
        children.append(root + np.where(pairs < 0, np.arange(tree.node_count)[:, None], pairs))
    shares = np.concatenate([tree.value[:, 0, 1] for tree in trees])
    return Forest(
        depth=max(int(tree.max_depth) for tree in trees),
        roots=roots,
        feature=np.concatenate([tree.feature for tree in trees]).clip(0),
        threshold=np.concatenate([tree.threshold for tree in trees]),
        children=np.concatenate(children).ravel(),
        leaf=np.round(shares * LEAF_SCALE).astype(np.int64),
    )


def _logistic(strength: float) -> Any:
    return LogisticRegression(C=strength, solver="liblinear", intercept_scaling=5, random_state=0)


def _matrix(features: SparseFeatures) -> Any:
    shape = features.size, features.width
    return csr_matrix((features.amounts, (features.rows, features.columns)), shape)


def _fit_weights(classifier: Any, matrix: Any, columns: Numbers, true: Flags) -> Floats:
    """Fit a linear classifier on `columns`, and return a weight per column and then the intercept.

    The other columns get a weight of zero.
    """
    with warnings.catch_warnings():
        # Users cannot act on it, and held-out subjects judge the fit.
        warnings.simplefilter("ignore", ConvergenceWarning)
        classifier.fit(matrix[:, columns], true)
    weights = np.zeros(matrix.shape[1] + 1)
    weights[columns], weights[-1] = classifier.coef_[0], classifier.intercept_[0]
    return weights
