"""Learns how far a general value, such as `Ada King`, backs a specific one that contains it.

What a value adds to a general one is either true, and some sources left it out, or an error.
Independent sources often second the first kind, and seldom the second.
"""

import numpy as np
from scipy.special import logit, softmax

from stream_fusion.core.group_index import Floats, GroupIndex
from stream_fusion.records.features.linear import is_highest
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.similarity import Pairs
from stream_fusion.records.source_votes import SourceVotes

# The chance that a source adds an error; that it states a true addition; that an addition is true.
_ADDS, _STATES, _IS_TRUE = (
    axis.ravel()
    for axis in np.meshgrid(
        np.linspace(0.04, 0.24, 6), np.linspace(0.35, 0.9, 12), np.linspace(0.02, 0.98, 13)
    )
)


def learn_generality(pairs: Pairs, votes: SourceVotes) -> float:
    """Return the share of a vote that a general claim gives to a more specific value.

    A mixture of two binomials is fitted to how the votes split, by its posterior on a grid. The
    result is the weight that tips a typical cell at the same split as the mixture does.
    """
    splits, cells = np.unique(_splits(pairs, votes.independent_votes), axis=0, return_counts=True)
    if not len(cells):
        return SETTINGS.usual_generality
    specific, counts = splits.T[:, :, None]
    likelihoods = np.logaddexp(
        np.log(_IS_TRUE) + _log_chance(specific, counts, _STATES),
        np.log1p(-_IS_TRUE) + _log_chance(specific, counts, _ADDS),
    )
    typical = np.average(counts, axis=0, weights=cells)
    none, all_ = (
        logit(_IS_TRUE)
        + _log_chance(specific_votes, typical, _STATES)
        - _log_chance(specific_votes, typical, _ADDS)
        for specific_votes in (0 * typical, typical)
    )
    # Log-odds are linear in the split, so they pass 0 where specific is to general as these are.
    weights = np.clip(1 + none / np.maximum(all_, 1e-9), *SETTINGS.generality_limits)
    learned = softmax(cells @ likelihoods) @ weights
    return round(
        float(
            np.average(
                (learned, SETTINGS.usual_generality),
                weights=(cells.sum(), SETTINGS.generality_pseudo_cells),
            )
        ),
        3,
    )


def _splits(pairs: Pairs, counts: Floats) -> Floats:
    """Return how the votes split in each cell whose leader has a general or specific rival.

    Each row holds the specific value's votes, and the sum of both values' votes.
    """
    clusters = pairs.cells.clusters
    is_related, leads = pairs.contains, is_highest(clusters, counts)
    specific, general = pairs.candidates.of[is_related], pairs.backers[is_related]
    has_leader = leads[specific] + leads[general] > 0
    specific, general = specific[has_leader], general[has_leader]
    totals = counts[specific] + counts[general]
    main = GroupIndex.by(clusters.of[specific]).best(totals)
    counted = np.minimum(totals[main], SETTINGS.generality_most_votes).round()
    shares = counts[specific[main]] / totals[main]
    splits = np.stack((np.clip((shares * counted).round(), 1, counted - 1), counted), axis=1)
    return np.asarray(splits[counted >= SETTINGS.generality_least_votes])


def _log_chance(specific: Floats, counts: Floats, rate: Floats) -> Floats:
    """Return the log probability of one order of the claims, given that both values occur."""
    both = 1 - rate**counts - (1 - rate) ** counts
    return np.asarray(specific * logit(rate) + counts * np.log1p(-rate) - np.log(both))
