"""Computes features of a value alone and beside its rivals (the paper's 3.1, algorithm 2)."""

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.features.candidates import Candidates
from stream_fusion.records.features.linear import is_highest


def format_bigrams(candidates: Candidates) -> Floats:
    """Return the log counts of the format bigrams in each candidate's usual spelling."""
    return candidates.cells.bigrams(candidates.cells.usual_codes)


def formats(candidates: Candidates) -> SparseFeatures:
    """Count each candidate's spellings that have each known format shape."""
    return candidates.context.shape_counts(candidates.cells, candidates.cells.candidates)


def value_distance(candidates: Candidates) -> Floats:
    """Return each candidate's distance from its cell's mean in the character embedding."""
    return np.sqrt(candidates.cells.claims.max(candidates.of_claims(candidates.context.remoteness)))


def running_value(candidates: Candidates) -> Floats:
    """Return each candidate's probability in the previous stage."""
    return candidates.cells.claims.max(candidates.of_claims(candidates.predictions.wins))


def frequency(candidates: Candidates) -> Floats:
    """Return the logarithm of the number of training clusters that claimed each value."""
    forms = candidates.cells.usual["canonical"]
    counts = np.ones(len(forms))
    for known, own in candidates.by_attribute():
        if own.stop > own.start:
            counts[own] = known.frequencies.of(forms[own])
    return np.log(counts)


def value(candidates: Candidates) -> SparseFeatures:
    """One-hot encode each candidate among the attribute's common values."""
    forms, width = candidates.cells.usual["canonical"], 0
    size, places = len(forms), np.zeros(len(forms), np.intp)
    for known, own in candidates.by_attribute():
        width = max(width, known.common_values.width)
        if own.stop > own.start:
            places[own] = known.common_values.find(forms[own])
    return SparseFeatures(np.arange(size), places, np.ones(size), size, width)


def highest(candidates: Candidates) -> Floats:
    """Return 1 for the highest number or time in each cell, and 0 for the others."""
    return _is_extreme(candidates, 1)


def lowest(candidates: Candidates) -> Floats:
    """Return 1 for the lowest number or time in each cell, and 0 for the others."""
    return _is_extreme(candidates, -1)


def median(candidates: Candidates) -> Floats:
    """Return 1 for the vote-weighted median of each cell, and 0 for the others."""
    cells = candidates.cells
    magnitudes = cells.usual["magnitude"]
    # A value without a magnitude has no weight, so it does not matter where it is sorted.
    votes = cells.votes * ~np.isnan(magnitudes)
    return cells.clusters.is_median(magnitudes, votes).astype(np.float64)


def longest(candidates: Candidates) -> Floats:
    """Return 1 for the candidate with the most format bigrams in each cell, and 0 for others."""
    cells = candidates.cells
    bigrams = cells.appearances.formats["bigrams"][cells.usual_codes]
    return is_highest(cells.clusters, bigrams.sum(axis=1))


def _is_extreme(candidates: Candidates, sign: int) -> Floats:
    """Return 1 for each cell's highest value, or for its lowest if `sign` is -1."""
    magnitudes = sign * candidates.cells.usual["magnitude"]
    ordered = np.where(np.isnan(magnitudes), -np.inf, magnitudes)
    return is_highest(candidates.cells.clusters, ordered)
