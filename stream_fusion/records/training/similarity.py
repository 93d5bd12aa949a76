"""Learns how far alike claims back each other, by setting rivals against unrelated values.

Where errors are near misses, the rivals in a cell are more alike than values of different
clusters. Where they are not, as with most identifiers, the weights come out as nothing.
"""

from dataclasses import replace

import numpy as np

from stream_fusion.records.batch import Floats, Indices
from stream_fusion.records.cells import Cells
from stream_fusion.records.features.linear import Counts, Vocabulary, mix
from stream_fusion.records.group_index import GroupIndex
from stream_fusion.records.similarity import WELL_SEEN, Hierarchy, Pairs, Similarity, distances
from stream_fusion.records.source_votes import SourceVotes

_SAMPLED_PAIRS = 50_000
_PSEUDO_CELLS = 5  # In which rivals are taken to have had nothing in common.
_LEAST_WEIGHT = 0.05
_GENERALITY = 0.55
_OVERLAP = 1.5
_MAX_OVERLAP = 0.95
_NEAR_MISS = 0.25  # The most for a near value, where values are exact.
# Numbers are estimates, of which the middle is best, if equal claims are hardly more common than
# near ones would have it, and not the rule. Between each pair of bounds, the verdict is mixed.
_EXCESS_OF_EQUALS = (1.5, 4.0)
_KAPPA = (0.25, 0.5)
_MIN_SPECIFICS = 3


def learn_similarity(cells: Cells, votes: SourceVotes) -> Similarity:
    pairs = Pairs.of(cells)
    if not len(pairs.backers):
        return Similarity()
    voices = votes.voices
    # Each cell counts by its voices, not by their square.
    others = np.maximum(cells.clusters.sum(voices)[cells.clusters.of] - 1, 1)
    weights = (voices / others)[pairs.candidates.of] * voices[pairs.backers]
    strangers = np.random.default_rng(0).choice(
        len(voices), (2, _SAMPLED_PAIRS), p=voices / voices.sum()
    )
    strangers = strangers[:, cells.clusters.of[strangers[0]] != cells.clusters.of[strangers[1]]]
    learned = _learn_overlap(pairs, weights, strangers)
    magnitudes = cells.usual["magnitude"]
    has_order = np.isfinite(magnitudes)
    is_dated = cells.usual["is_dated"][strangers]
    strangers = strangers[:, has_order[strangers].all(axis=0) & (is_dated[0] == is_dated[1])]
    unequal = magnitudes[strangers[0]] != magnitudes[strangers[1]]
    if not (pairs.has_order.any() and unequal.any()):
        return learned
    equal = float((voices * np.maximum(voices - 1, 0) / others) @ has_order)
    return _learn_nearness(learned, pairs, weights, magnitudes[strangers], equal)


def _learn_overlap(pairs: Pairs, weights: Floats, strangers: Indices) -> Similarity:
    usual = pairs.cells.usual
    one, other = usual[strangers[:, :2000]]
    differ = (one["canonical"] != other["canonical"]) & ~np.isfinite(one["magnitude"])
    own, others = one["pieces"][differ], other["pieces"][differ]
    shared = ((own[:, :, None] == others[:, None, :]).any(axis=2) & (own != 0)).sum(axis=1)
    sizes = np.count_nonzero(own, axis=1) * np.count_nonzero(others, axis=1)
    chance = float((shared / np.sqrt(np.maximum(sizes, 1))).sum() / (len(shared) + 1))
    weights = weights * ~pairs.has_order
    excess = weights @ (pairs.overlaps - chance) / (1 - chance)
    overlap = min(_OVERLAP * excess / (weights.sum() + 2 * _PSEUDO_CELLS), _MAX_OVERLAP)
    return Similarity(
        overlap=_kept(overlap), chance_overlap=round(chance, 3), generality=_GENERALITY
    )


def _learn_nearness(
    learned: Similarity, pairs: Pairs, weights: Floats, strangers: Floats, equal: float
) -> Similarity:
    """The radius is the distance that best tells rivals from strangers (Kolmogorov-Smirnov)."""
    weights = weights[pairs.has_order]
    fits = []
    # Sizes that are all positive may differ by a factor rather than an amount.
    for is_relative in (False, True)[: 1 + ((strangers > 0).mean() > 0.95)]:
        rivals = distances(*pairs.magnitudes, is_relative)[pairs.has_order]
        by_chance = np.sort(distances(strangers[0], strangers[1], is_relative))
        equal_by_chance = float((by_chance == 0).mean())
        by_chance = by_chance[by_chance > 0]
        radii, places = np.unique(rivals, return_inverse=True)
        near = np.cumsum(np.bincount(places, weights)) / (weights.sum() + 2 * _PSEUDO_CELLS)
        near_by_chance = np.searchsorted(by_chance, radii, "right") / len(by_chance)
        best = int(np.argmax(np.where(radii > 0, near - near_by_chance, -1)))
        excess = near[best] - near_by_chance[best]
        fits.append((excess, is_relative, radii[best], near[best], near_by_chance[best]))
    excess, is_relative, radius, share, share_by_chance = max(
        fits, key=lambda f: f[0] - 0.05 * f[1]
    )
    if excess < _LEAST_WEIGHT or not 0 < radius < np.inf:
        return learned

    odds_by_chance = equal_by_chance / ((1 - equal_by_chance) * share_by_chance + 1e-4)
    excess_of_equals = (equal + 1) / (share * weights.sum() * odds_by_chance + 1)
    kappa = (equal / (equal + weights.sum()) - equal_by_chance) / (1 - equal_by_chance)
    exactness = max(
        np.interp(np.log(excess_of_equals), np.log(_EXCESS_OF_EQUALS), (0, 1)),
        np.interp(kappa, _KAPPA, (0, 1)),
    )
    nearness = max((1 - exactness) * 0.99, _NEAR_MISS * excess)
    return replace(
        learned, nearness=_kept(nearness), radius=float(f"{radius:.2g}"), is_relative=is_relative
    )


def learn_hierarchy(cells: Cells, votes: SourceVotes, frequencies: Counts) -> Hierarchy:
    """A general value mostly meets rarer ones, which other sources second, as they do no typo."""
    pairs, values = Pairs.of(cells), cells.usual["canonical"]
    seen, own = frequencies.of(values), pairs.candidates.of
    is_rarer = (2 * seen[own] <= seen[pairs.backers]) & (seen[pairs.backers] >= 10)
    is_rarer &= ~pairs.has_order & (pairs.overlaps == 0)
    specific, general = own[is_rarer], pairs.backers[is_rarer]
    links, first, together = np.unique(
        mix(values[specific], values[general]), return_index=True, return_counts=True
    )
    is_link = 2 * together > seen[specific[first]]
    is_faithful = is_link[np.searchsorted(links, mix(values[specific], values[general]))]
    specific, general = specific[is_faithful], general[is_faithful]

    by_value = GroupIndex.by(values[general])
    is_seconded = votes.voices[specific] >= 2
    kinds_seconded = np.zeros(by_value.size)
    _, distinct = np.unique(mix(values[specific], values[general])[is_seconded], return_index=True)
    np.add.at(kinds_seconded, by_value.of[is_seconded][distinct], 1)
    is_general = (
        (kinds_seconded >= _MIN_SPECIFICS)
        & (by_value.sum(is_seconded) >= 0.15 * by_value.count())
        & (by_value.count() >= 0.4 * by_value.common(seen[general]))
    )
    kept = is_general[by_value.of] & (seen[specific] >= WELL_SEEN)
    return Hierarchy(
        Vocabulary(by_value.common(values[general])[is_general]),
        Vocabulary(np.unique(mix(values[specific], values[general])[kept])),
    )


def _kept(weight: float) -> float:
    """A weight too small to matter would only cost time."""
    return round(float(weight), 3) if weight >= _LEAST_WEIGHT else 0.0
