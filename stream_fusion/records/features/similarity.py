"""Computes the features by which similar claims back each other."""

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.records.features.candidates import Candidates

# A word that this share of the votes holds counts neither for nor against a value. It is below
# one half because sources drop words far more often than they add them.
_NEUTRAL_WORD_SHARE = 0.3


def alike_claims(candidates: Candidates) -> Floats:
    """Return the trusted votes that each candidate gets from similar rivals."""
    return candidates.backing[0]


def general_claims(candidates: Candidates) -> Floats:
    """Return the trusted votes that each candidate gets from more general rivals."""
    return candidates.backing[1]


def common_words(candidates: Candidates) -> Floats:
    """Score each candidate up for words that many votes hold, and down for rare words."""
    owners, backing = candidates.piece_shares
    return owners.sum(np.minimum(backing - _NEUTRAL_WORD_SHARE, _NEUTRAL_WORD_SHARE))


def similar_claims(candidates: Candidates) -> Floats:
    """Return the share of the votes that is for rivals with the same word, averaged by word."""
    shares = candidates.trusted_shares
    owners, backing = candidates.piece_shares
    return owners.sum(backing - shares[owners.of]) / np.maximum(owners.count(), 1)
