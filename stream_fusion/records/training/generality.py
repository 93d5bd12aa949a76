"""Learns which values are general, and how far their claims back a more specific value.

What a value adds to a general one is either true, and some sources left it out, or an error.
Independent sources often second the first kind, and seldom the second.
"""

import numpy as np
from scipy.special import logit, softmax

from stream_fusion.core.group_index import Floats, GroupIndex
from stream_fusion.records.cells import Cells
from stream_fusion.records.features.linear import is_highest
from stream_fusion.records.similarity import WELL_SEEN, Hierarchy, Pairs, Support
from stream_fusion.records.source_votes import SourceVotes
from stream_fusion.records.vocabulary import Counts, Vocabulary, mix

USUAL_GENERALITY = 0.55  # A specific value wins with a little under half its general form's votes.
_GENERALITY_LIMITS = 0.05, 0.9  # Never nothing, so that labels can still raise it.
_PSEUDO_CELLS = 20
_LEAST_VOTES = 4  # With fewer, a seconded value leads anyway.
_MOST_VOTES = 12  # A crowd says no more than this many, as cells differ in more than chance.
# The chance that a source adds an error; that it states a true addition; that an addition is true.
_ADDS, _STATES, _IS_TRUE = (
    axis.ravel()
    for axis in np.meshgrid(
        np.linspace(0.04, 0.24, 6), np.linspace(0.35, 0.9, 12), np.linspace(0.02, 0.98, 13)
    )
)
# A general value has several rarer ones that are seconded, as a share of those it meets; and it
# meets one in a good share of its cells.
_MIN_SPECIFICS, _SECONDED_SHARE, _MEETING_SHARE = 3, 0.15, 0.4
_MIN_SIGHTINGS = 10


def learn_hierarchy(cells: Cells, votes: SourceVotes, frequencies: Counts) -> Hierarchy:
    """Find the attribute's general values, and link the specific values to them.

    A general value mostly shares its cells with rarer values that other sources second. They would
    not second a typo.
    """
    pairs, values = Pairs.of(cells), cells.usual["canonical"]
    seen, backed = frequencies.of(values), pairs.candidates.of
    is_rarer = (2 * seen[backed] <= seen[pairs.backers]) & (seen[pairs.backers] >= _MIN_SIGHTINGS)
    is_rarer &= ~np.isfinite(pairs.magnitudes[1]) & (pairs.overlaps == 0)  # No number is general.
    specific, general = backed[is_rarer], pairs.backers[is_rarer]
    _, link, together = np.unique(
        mix(values[specific], values[general]), return_inverse=True, return_counts=True
    )
    is_faithful = 2 * together[link] > seen[specific]  # It comes with this value more than not.
    specific, general = specific[is_faithful], general[is_faithful]
    links = mix(values[specific], values[general])

    by_value = GroupIndex.by(values[general])
    is_seconded = votes.independent_votes[specific] >= 2
    _, distinct = np.unique(links[is_seconded], return_index=True)
    specifics = np.bincount(by_value.of[is_seconded][distinct], minlength=by_value.size)
    is_general = (
        (specifics >= _MIN_SPECIFICS)
        & (by_value.sum(is_seconded) >= _SECONDED_SHARE * by_value.count())
        & (by_value.count() >= _MEETING_SHARE * by_value.common(seen[general]))
    )
    kept = is_general[by_value.of] & (seen[specific] >= WELL_SEEN)
    return Hierarchy(
        Vocabulary(by_value.common(values[general])[is_general]),
        Vocabulary(np.unique(links[kept])),
    )


def learn_generality(support: Support, votes: SourceVotes) -> float:
    """Return the share of a vote that a general claim gives to a more specific value.

    A mixture of two binomials is fitted to how the votes split, by its posterior on a grid. The
    result is the weight that tips a typical cell at the same split as the mixture does.
    """
    splits, cells = np.unique(_splits(support, votes.independent_votes), axis=0, return_counts=True)
    if not len(cells):
        return USUAL_GENERALITY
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
    weights = np.clip(1 + none / np.maximum(all_, 1e-9), *_GENERALITY_LIMITS)
    learned = softmax(cells @ likelihoods) @ weights
    return round(
        float(np.average((learned, USUAL_GENERALITY), weights=(cells.sum(), _PSEUDO_CELLS))), 3
    )


def _splits(support: Support, counts: Floats) -> Floats:
    """Return how the votes split in each cell whose leader has a general or specific rival.

    Each row holds the specific value's votes, and the sum of both values' votes.
    """
    pairs, clusters = support.pairs, support.pairs.cells.clusters
    is_related, leads = np.logical_or(*support.general_pairs), is_highest(clusters, counts)
    specific, general = pairs.candidates.of[is_related], pairs.backers[is_related]
    has_leader = leads[specific] + leads[general] > 0
    specific, general = specific[has_leader], general[has_leader]
    totals = counts[specific] + counts[general]
    main = GroupIndex.by(clusters.of[specific]).best(totals)
    counted = np.minimum(totals[main], _MOST_VOTES).round()
    shares = counts[specific[main]] / totals[main]
    splits = np.stack((np.clip((shares * counted).round(), 1, counted - 1), counted), axis=1)
    return np.asarray(splits[counted >= _LEAST_VOTES])


def _log_chance(specific: Floats, counts: Floats, rate: Floats) -> Floats:
    """Return the log probability of one order of the claims, given that both values occur."""
    both = 1 - rate**counts - (1 - rate) ** counts
    return np.asarray(specific * logit(rate) + counts * np.log1p(-rate) - np.log(both))
