import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from stream_fusion.core.group_index import GroupIndex
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.features.linear import contributions, total
from stream_fusion.records.settings import Regularization
from stream_fusion.records.training.softmax import Design

PAIRS = GroupIndex(np.arange(400) // 2, 200)


def test_with_two_rivals_the_fit_is_logistic_regression():
    chance = np.random.default_rng(0)
    feature = chance.normal(size=(400, 3))
    differences = feature[::2] - feature[1::2]
    first_wins = differences @ [1, -0.5, 0] + chance.logistic(size=200) > 0
    targets = np.column_stack((first_wins, ~first_wins)).ravel().astype(float)
    weights = Design.of([{"x": feature}], [PAIRS]).fit(
        targets, np.zeros((1, 3)), Regularization(1e-6)
    )
    reference = LogisticRegression(C=1e9, fit_intercept=False).fit(differences, first_wins)
    assert weights == pytest.approx(reference.coef_, abs=0.02)


def test_training_and_scoring_give_the_same_scores():
    chance = np.random.default_rng(0)
    features = [
        {
            "one": chance.normal(size=400),
            "many": chance.normal(size=(400, 3)),
            "marks": SparseFeatures(
                chance.integers(400, size=900),
                chance.integers(width, size=900),
                chance.normal(size=900),
                400,
                width,
            ),
        }
        for width in (4, 7)
    ]
    design = Design.of(features, [PAIRS, PAIRS])
    weights = chance.normal(size=(2, 11))
    for own, unpacked, scores in zip(
        features, design.unpack(weights), design.split(design.scores(weights)), strict=True
    ):
        assert total(contributions(own, unpacked), 400) == pytest.approx(scores)
