"""The weights that hold without labels. Labels move the model away from them."""

import numpy as np

from stream_fusion.records.features.linear import Weights
from stream_fusion.records.features.registry import FEATURES

# As `coverage_features` orders them. A lone claim from an ordinary source gets about 0.85.
COVERAGE_PRIOR = np.array([1.0, 0.75, 0.75, 0.0, 0.0])


def agreement_prior(kind: str) -> Weights:
    if kind == "name":
        # Lists of names get cut short, so a value is backed by the claims that it contains.
        return {"trusted_share": np.array([2.0]), "common_words": np.array([10.0])}
    return {"trusted_votes": np.ones(1)}


def candidate_prior(kind: str, with_agreement: bool) -> Weights:
    return (agreement_prior(kind) if with_agreement else {}) | FEATURES.priors
