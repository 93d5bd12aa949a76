"""Computes the features by which similar claims back each other."""

from stream_fusion.core.group_index import Floats
from stream_fusion.records.features.candidates import Candidates


def alike_claims(candidates: Candidates) -> Floats:
    """Return the trusted votes that each candidate gets from similar rivals."""
    return candidates.backing[0]


def general_claims(candidates: Candidates) -> Floats:
    """Return the trusted votes that each candidate gets from more general rivals."""
    return candidates.backing[1]
