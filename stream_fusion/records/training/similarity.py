"""Learns how far alike claims back each other, by setting rivals against unrelated values.

Where errors are near misses, the rivals in a cell are more alike than values of different
clusters. Where they are not, as with most identifiers, the weights come out as nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from stream_fusion.core.group_index import Floats, Indices
from stream_fusion.records.cells import Cells
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.similarity import Pairs, Similarity, distances

_SAMPLED_PAIRS = 50_000
_COMPARED_UNRELATED = 2000


def learn_similarity(cells: Cells) -> Similarity:
    """Learn how far shared words and near numbers back a value in this attribute."""
    pairs = Pairs.of(cells)
    if not len(pairs.backers):
        return Similarity()
    counts = cells.votes  # Not discounted: that would hide how often a value is repeated exactly.
    # Each cell counts by its votes, not by their square.
    others = np.maximum(cells.clusters.sum(counts)[cells.clusters.of] - 1, 1)
    weights = (counts / others)[pairs.candidates.of] * counts[pairs.backers]
    unrelated = np.random.default_rng(0).choice(
        len(counts), (2, _SAMPLED_PAIRS), p=counts / counts.sum()
    )
    unrelated = unrelated[:, cells.clusters.of[unrelated[0]] != cells.clusters.of[unrelated[1]]]
    learned = _learn_overlap(pairs, weights, unrelated)
    magnitudes = cells.usual["magnitude"]
    has_order = np.isfinite(magnitudes)
    is_dated = cells.usual["is_dated"][unrelated]
    unrelated = unrelated[:, has_order[unrelated].all(axis=0) & (is_dated[0] == is_dated[1])]
    unequal = magnitudes[unrelated[0]] != magnitudes[unrelated[1]]
    if not (pairs.has_order.any() and unequal.any()):
        return learned
    equal = float((counts * np.maximum(counts - 1, 0) / others) @ has_order)
    return _learn_nearness(learned, pairs, weights, magnitudes[unrelated], equal)


def _learn_overlap(pairs: Pairs, weights: Floats, unrelated: Indices) -> Similarity:
    """Learn the weight of shared words, from how much more rivals share than unrelated values."""
    usual = pairs.cells.usual
    one, other = usual[unrelated[:, :_COMPARED_UNRELATED]]
    differ = (one["canonical"] != other["canonical"]) & ~np.isfinite(one["magnitude"])
    pieces, other_pieces = one["pieces"][differ], other["pieces"][differ]
    shared = ((pieces[:, :, None] == other_pieces[:, None, :]).any(axis=2) & (pieces != 0)).sum(
        axis=1
    )
    sizes = np.count_nonzero(pieces, axis=1) * np.count_nonzero(other_pieces, axis=1)
    chance = float((shared / np.sqrt(np.maximum(sizes, 1))).sum() / (len(shared) + 1))
    weights = weights * ~pairs.has_order
    excess = weights @ (pairs.overlaps - chance) / (1 - chance)
    overlap = min(
        SETTINGS.overlap_factor * excess / (weights.sum() + 2 * SETTINGS.unrelated_pseudo_cells),
        SETTINGS.max_overlap,
    )
    return Similarity(
        overlap=_kept(overlap),
        chance_overlap=round(chance, 3),
        generality=SETTINGS.usual_generality,
    )


@dataclass(frozen=True)
class _Distances:
    """Holds how far apart unequal values lie, among rivals and across different clusters."""

    is_relative: bool
    radii: Floats
    rivals_within: Floats  # Per radius: the share of such pairs that lie within it.
    unrelated_within: Floats
    equal_by_chance: float

    @classmethod
    def of(
        cls, pairs: Pairs, weights: Floats, unrelated: Floats, is_relative: bool
    ) -> "_Distances":
        """Tabulate both cumulative distributions at each distance that occurs among rivals."""
        rivals = distances(*pairs.magnitudes, is_relative)[pairs.has_order]
        by_chance = np.sort(distances(unrelated[0], unrelated[1], is_relative))
        unequal = by_chance[by_chance > 0]
        radii, places = np.unique(rivals, return_inverse=True)
        return cls(
            is_relative,
            radii,
            np.cumsum(np.bincount(places, weights))
            / (weights.sum() + 2 * SETTINGS.unrelated_pseudo_cells),
            np.searchsorted(unequal, radii, "right") / max(len(unequal), 1),
            1 - len(unequal) / len(by_chance),
        )

    @property
    def excess(self) -> Floats:
        """Return for each radius how much more often rivals lie within it than others do."""
        return np.where(self.radii > 0, self.rivals_within - self.unrelated_within, -1)

    def exactness(self, equal: float, unequal: float) -> float:
        """Return from 0, where numbers are estimates, to 1, where the true one is repeated."""
        closest = np.searchsorted(self.rivals_within, self.rivals_within[self.excess.argmax()] / 3)
        close_by_chance = (1 - self.equal_by_chance) * self.unrelated_within[closest]
        odds = max(self.equal_by_chance / (close_by_chance + 1e-4), SETTINGS.least_odds_of_equals)
        excess_of_equals = (equal + 1) / (self.rivals_within[closest] * unequal * odds + 1)
        kappa = (equal / (equal + unequal) - self.equal_by_chance) / (1 - self.equal_by_chance)
        by_excess = np.interp(np.log(excess_of_equals), np.log(SETTINGS.excess_of_equals), (0, 1))
        return float(max(by_excess, np.interp(kappa, SETTINGS.exact_kappa, (0, 1))))


def _learn_nearness(
    learned: Similarity, pairs: Pairs, weights: Floats, unrelated: Floats, equal: float
) -> Similarity:
    """Add the weight and the radius of near numbers to the learned similarity.

    The radius is the one that best tells rivals from unrelated values (Kolmogorov-Smirnov).
    """
    weights = weights[pairs.has_order]
    best = _Distances.of(pairs, weights, unrelated, is_relative=False)
    if (
        unrelated > 0
    ).mean() > SETTINGS.positive_share:  # Sizes may differ by a factor rather than an amount.
        relative = _Distances.of(pairs, weights, unrelated, is_relative=True)
        best = (
            relative
            if relative.excess.max() > best.excess.max() + SETTINGS.least_similarity
            else best
        )
    excess, radius = best.excess.max(), float(f"{best.radii[best.excess.argmax()]:.2g}")
    if excess < SETTINGS.least_similarity or not 0 < radius < np.inf:
        return learned
    nearness = max(
        (1 - best.exactness(equal, weights.sum())) * SETTINGS.max_nearness,
        SETTINGS.near_miss * excess,
    )
    return replace(learned, nearness=_kept(nearness), radius=radius, is_relative=best.is_relative)


def _kept(weight: float) -> float:
    """Round the weight, or return 0 if it is too small to matter and would only cost time."""
    return round(float(weight), 3) if weight >= SETTINGS.least_similarity else 0.0
