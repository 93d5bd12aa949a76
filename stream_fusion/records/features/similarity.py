"""Computes the features by which similar claims back each other."""

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.records.features.candidates import Candidates
from stream_fusion.records.settings import SETTINGS


def alike_claims(candidates: Candidates) -> Floats:
    """Return the trusted votes that each candidate gets from similar rivals."""
    return candidates.backing[0]


def general_claims(candidates: Candidates) -> Floats:
    """Return the trusted votes that each candidate gets from more general rivals."""
    return candidates.backing[1]


def common_words(candidates: Candidates) -> Floats:
    """Score each candidate up for words that many votes hold, and down for rare words."""
    owners, backing = candidates.piece_shares
    return owners.sum(
        np.minimum(backing - SETTINGS.neutral_word_share, SETTINGS.neutral_word_share)
    )


def similar_claims(candidates: Candidates) -> Floats:
    """Return the share of the votes that is for rivals with the same word, averaged by word."""
    shares = candidates.trusted_shares
    owners, backing = candidates.piece_shares
    return owners.sum(backing - shares[owners.of]) / np.maximum(owners.count(), 1)
