"""Learns how far alike claims back each other, by setting rivals against unrelated values.

Where errors are near misses, the rivals in a cell are more alike than values of different
clusters. Where they are not, as with most identifiers, the weights come out as nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from stream_fusion.group_index import GroupIndex
from stream_fusion.records.batch import Floats, Indices
from stream_fusion.records.cells import Cells
from stream_fusion.records.features.linear import Counts, Vocabulary, mix
from stream_fusion.records.similarity import WELL_SEEN, Hierarchy, Pairs, Similarity, distances
from stream_fusion.records.source_votes import SourceVotes

_SAMPLED_PAIRS = 50_000
_PSEUDO_CELLS = 5  # In which rivals are taken to have had nothing in common.
_LEAST_WEIGHT = 0.05
_COMPARED_STRANGERS = 2000
_GENERALITY = 0.55  # A specific value wins with a little under half its general form's votes.
_OVERLAP = 1.5  # Times the rivals' mean overlap beyond chance.
_MAX_OVERLAP, _MAX_NEARNESS = 0.95, 0.99  # An equal claim always counts for more.
_MOSTLY = 0.95
_NEAR_MISS = 0.25  # The most for a near value, where values are exact.
# Numbers are estimates, of which the middle is best, if equal claims are hardly more common than
# near ones would have it, and not the rule. Between each pair of bounds, the verdict is mixed.
_EXCESS_OF_EQUALS = (1.5, 4.0)
_KAPPA = (0.25, 0.5)
_LEAST_ODDS_OF_EQUALS = 0.1  # To the closest unequal claims. Fewer are put down to rounding.
# A general value has several rarer ones that are seconded, as a share of those it meets; and it
# meets one in a good share of its cells.
_MIN_SPECIFICS, _SECONDED_SHARE, _MEETING_SHARE = 3, 0.15, 0.4
_MIN_SIGHTINGS = 10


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
    one, other = usual[strangers[:, :_COMPARED_STRANGERS]]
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


@dataclass(frozen=True)
class _Distances:
    """How far apart unequal values lie, among rivals and among values of different clusters."""

    is_relative: bool
    radii: Floats
    rivals_within: Floats  # Per radius: the share of such pairs that lie within it.
    strangers_within: Floats
    equal_by_chance: float

    @classmethod
    def of(
        cls, pairs: Pairs, weights: Floats, strangers: Floats, is_relative: bool
    ) -> "_Distances":
        rivals = distances(*pairs.magnitudes, is_relative)[pairs.has_order]
        by_chance = np.sort(distances(strangers[0], strangers[1], is_relative))
        unequal = by_chance[by_chance > 0]
        radii, places = np.unique(rivals, return_inverse=True)
        return cls(
            is_relative,
            radii,
            np.cumsum(np.bincount(places, weights)) / (weights.sum() + 2 * _PSEUDO_CELLS),
            np.searchsorted(unequal, radii, "right") / max(len(unequal), 1),
            1 - len(unequal) / len(by_chance),
        )

    @property
    def excess(self) -> Floats:
        return np.where(self.radii > 0, self.rivals_within - self.strangers_within, -1)

    def exactness(self, equal: float, unequal: float) -> float:
        """From 0 where numbers are estimates, to 1 where the true one is repeated exactly."""
        closest = np.searchsorted(self.rivals_within, self.rivals_within[self.excess.argmax()] / 3)
        close_by_chance = (1 - self.equal_by_chance) * self.strangers_within[closest]
        odds = max(self.equal_by_chance / (close_by_chance + 1e-4), _LEAST_ODDS_OF_EQUALS)
        excess_of_equals = (equal + 1) / (self.rivals_within[closest] * unequal * odds + 1)
        kappa = (equal / (equal + unequal) - self.equal_by_chance) / (1 - self.equal_by_chance)
        by_excess = np.interp(np.log(excess_of_equals), np.log(_EXCESS_OF_EQUALS), (0, 1))
        return float(max(by_excess, np.interp(kappa, _KAPPA, (0, 1))))


def _learn_nearness(
    learned: Similarity, pairs: Pairs, weights: Floats, strangers: Floats, equal: float
) -> Similarity:
    """The radius is the distance that best tells rivals from strangers (Kolmogorov-Smirnov)."""
    weights = weights[pairs.has_order]
    best = _Distances.of(pairs, weights, strangers, is_relative=False)
    if (strangers > 0).mean() > _MOSTLY:  # Sizes may differ by a factor rather than an amount.
        relative = _Distances.of(pairs, weights, strangers, is_relative=True)
        best = relative if relative.excess.max() > best.excess.max() + _LEAST_WEIGHT else best
    excess, radius = best.excess.max(), float(f"{best.radii[best.excess.argmax()]:.2g}")
    if excess < _LEAST_WEIGHT or not 0 < radius < np.inf:
        return learned
    nearness = max((1 - best.exactness(equal, weights.sum())) * _MAX_NEARNESS, _NEAR_MISS * excess)
    return replace(learned, nearness=_kept(nearness), radius=radius, is_relative=best.is_relative)


def learn_hierarchy(cells: Cells, votes: SourceVotes, frequencies: Counts) -> Hierarchy:
    """A general value mostly meets rarer ones, which other sources second, as they do no typo."""
    pairs, values = Pairs.of(cells), cells.usual["canonical"]
    seen, own = frequencies.of(values), pairs.candidates.of
    is_rarer = (2 * seen[own] <= seen[pairs.backers]) & (seen[pairs.backers] >= _MIN_SIGHTINGS)
    is_rarer &= ~pairs.has_order & (pairs.overlaps == 0)
    specific, general = own[is_rarer], pairs.backers[is_rarer]
    _, link, together = np.unique(
        mix(values[specific], values[general]), return_inverse=True, return_counts=True
    )
    is_faithful = 2 * together[link] > seen[specific]  # It comes with this value more than not.
    specific, general = specific[is_faithful], general[is_faithful]
    links = mix(values[specific], values[general])

    by_value = GroupIndex.by(values[general])
    is_seconded = votes.voices[specific] >= 2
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


def _kept(weight: float) -> float:
    """A weight too small to matter would only cost time."""
    return round(float(weight), 3) if weight >= _LEAST_WEIGHT else 0.0
