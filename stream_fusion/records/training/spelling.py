"""Learns which of a value's spellings the truth prefers."""

import numpy as np

from stream_fusion.records.features.candidates import Predictions
from stream_fusion.records.features.linear import Weights
from stream_fusion.records.features.registry import SPELLING_FEATURES
from stream_fusion.records.training.softmax import Design, Regularization
from stream_fusion.records.training.training_set import TrainingSet

_REGULARIZATION = Regularization(strength=3, slack_from=1, own_scale=0.5)


def fit_spelling(training_set: TrainingSet) -> dict[str, Weights]:
    features = [
        SPELLING_FEATURES.compute(
            Predictions(training_set.context).candidates(name), SPELLING_FEATURES
        )
        for name in training_set.labels
    ]
    design = Design.of(features, [known.cells.candidates for known in training_set.labels.values()])
    targets = [
        known.is_exact & training_set.is_real[known.cells.clusters.of[known.cells.candidates.of]]
        for known in training_set.labels.values()
    ]
    prior = design.pack([SPELLING_FEATURES.priors] * len(features))
    fitted = design.fit(np.concatenate(targets, dtype=np.float64), prior, _REGULARIZATION)
    return dict(zip(training_set.labels, design.unpack(fitted), strict=True))
