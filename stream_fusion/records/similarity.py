"""Computes how far the claims for one value back a rival that is similar or more specific.

A "backer" is the candidate whose votes are lent. "Pieces" are a value's words or list items.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.cells import Cells
from stream_fusion.records.settings import SETTINGS

MAX_BACKERS = 32  # In a larger cell, only the candidates with most votes back the others.
_PIECE_BITS = 256


@dataclass(frozen=True)
class Similarity:
    """Holds how far one attribute's values back each other. A weight is a share of a vote."""

    nearness: float = 0.0  # The weight of a number or time that is very near.
    radius: float = 1.0  # The distance at which that weight has fallen to 0.6 of itself.
    is_relative: bool = False  # Distances are shares of the larger value.
    overlap: float = 0.0  # The weight of a value with nearly the same words or items.
    chance_overlap: float = 0.0  # What values of different clusters have in common.
    generality: float = 0.0  # The weight of a value that says less, and nothing against.


class Similarities(NamedTuple):
    """Holds the fields of `Similarity` as arrays, with an entry for each attribute or pair."""

    nearness: Floats
    radius: Floats
    is_relative: Flags
    overlap: Floats
    chance_overlap: Floats
    generality: Floats


@dataclass(frozen=True)
class Pairs:
    """Pairs each candidate with each rival in its cell that may back it."""

    cells: Cells
    candidates: GroupIndex
    backers: Indices

    @classmethod
    def of(cls, cells: Cells) -> "Pairs":
        """Build the pairs, with fewer than MAX_BACKERS backers for each candidate."""
        sizes, cluster = cells.clusters.count(), cells.clusters.of
        first = (sizes.cumsum() - sizes)[cluster]
        is_large = sizes.max(initial=0) > MAX_BACKERS
        order = np.arange(len(cluster))
        if is_large:
            order = cells.order(cells.votes * (sizes[cluster] > MAX_BACKERS))
        rivals = np.minimum(sizes, MAX_BACKERS)[cluster] - 1
        backed = np.arange(len(cluster)).repeat(rivals)
        places = np.arange(len(backed)) + (first - rivals.cumsum() + rivals)[backed]
        backed_places = np.argsort(order)[backed] if is_large else backed
        backers = order[places + (places >= backed_places)]
        return cls(cells, GroupIndex(backed, len(cluster)), backers)

    @cached_property
    def magnitudes(self) -> tuple[Floats, Floats]:
        """Return for each pair the numeric values of the candidate and of the backer."""
        magnitudes = self.cells.usual["magnitude"]
        return magnitudes[self.candidates.of], magnitudes[self.backers]

    @cached_property
    def has_order(self) -> Flags:
        """Flag each pair of numbers or times between which a distance can be measured."""
        is_finite = np.isfinite(self.cells.usual["magnitude"])
        is_dated, backed = self.cells.usual["is_dated"], self.candidates.of
        # A bare time is no distance from a date.
        is_alike = is_dated[backed] == is_dated[self.backers]
        return np.asarray(is_finite[backed] & is_finite[self.backers] & is_alike)

    @cached_property
    def piece_counts(self) -> tuple[Floats, Floats, Floats]:
        """Count for each pair the shared pieces, the candidate's pieces and the backer's.

        Values that have an order are compared by that alone, and count as having none.
        """
        pieces, size = self.cells.usual["pieces"], self.candidates.size
        is_unordered = ~np.isfinite(self.cells.usual["magnitude"])
        filled = ((pieces != 0) & is_unordered[:, None]).ravel().nonzero()[0]
        owners, slots = np.divmod(filled, pieces.shape[1])
        if not len(owners):
            ones = np.ones(len(self.backers))
            return 0 * ones, ones, ones
        # A cell's pieces are numbered in a row, so each gets a bit of its own.
        cluster = self.cells.clusters.of[owners]
        numbers = GroupIndex.by(cluster << 32 | pieces[owners, slots]).of
        first = -GroupIndex(cluster, self.cells.clusters.size).max(-numbers)[cluster]
        bits = (numbers - first.astype(np.intp)) % _PIECE_BITS
        sets = np.zeros((int(bits.max()) // 64 + 1, size), np.uint64)
        np.bitwise_or.at(sets, (bits // 64, owners), np.uint64(1) << (bits % 64).astype(np.uint64))
        shared = np.bitwise_count(sets[:, self.candidates.of] & sets[:, self.backers])
        sizes = np.maximum(np.bitwise_count(sets).sum(axis=0, dtype=np.float64), 1)
        return shared.sum(axis=0, dtype=np.float64), sizes[self.candidates.of], sizes[self.backers]

    @property
    def overlaps(self) -> Floats:
        """Return for each pair the cosine similarity of the two sets of pieces."""
        shared, candidate_size, backer_size = self.piece_counts
        return shared / np.sqrt(candidate_size * backer_size)

    @property
    def inexactness(self) -> Floats:
        """Return for each pair a factor that falls from 1 as its cell's leader gains votes.

        Where many sources agree on every word, the true value is one that is repeated exactly.
        Otherwise a text that borrows from several others could beat them all with a single vote.
        """
        clusters, enough = self.cells.clusters, SETTINGS.exact_votes
        most = np.maximum(clusters.max(self.cells.votes), enough)
        return (enough / most)[clusters.of[self.backers]]

    @property
    def contains(self) -> Flags:
        """Flag each pair in which the candidate has all of the backer's pieces, and more."""
        shared, candidate_size, backer_size = self.piece_counts
        return np.asarray((shared == backer_size) & (candidate_size > backer_size))


@dataclass(frozen=True)
class Support:
    """Computes for each pair the share of the backer's votes that the candidate gets."""

    pairs: Pairs
    similarity: Similarity | Similarities  # The same for all pairs, or each pair's own.

    @cached_property
    def alike(self) -> SparseFeatures:
        """Return the matrix that turns the candidates' votes into those from similar rivals."""
        return self._matrix(self._likeness)

    def from_alike(self, votes: Floats) -> Floats:
        """Return the votes that each candidate gets from similar rivals."""
        return self.alike.dot(votes)

    def credit(self, beliefs: Floats) -> Floats:
        """Return the probability that each candidate is its cell's best claim, or like it."""
        chances = self.pairs.cells.clusters.share(beliefs)
        return np.minimum(chances + self.from_alike(chances), 1)

    def general(self, independent: Floats) -> SparseFeatures:
        """Return the matrix that turns votes into those from the rivals that a candidate contains.

        What a value adds to a shorter one counts in full once an independent source confirms it.
        """
        confirmed: Floats = np.minimum(np.maximum(independent - 1, 0), 1)
        shares = self.pairs.contains * confirmed[self.pairs.candidates.of]
        shares *= self.similarity.generality * (1 - self._likeness)
        return self._matrix(shares)

    def _matrix(self, shares: Floats) -> SparseFeatures:
        """Arrange the pairs' shares by candidate and backer. Most are 0, and are left out."""
        backed, kept = self.pairs.candidates, shares.nonzero()[0]
        places = backed.of[kept], self.pairs.backers[kept]
        return SparseFeatures(*places, shares[kept], backed.size, backed.size)

    @cached_property
    def _likeness(self) -> Floats:
        """Return for each pair the share of a vote that overlap or nearness is worth."""
        learned, pairs = self.similarity, self.pairs
        likeness = np.zeros(len(pairs.backers))
        if np.count_nonzero(learned.overlap):
            room = np.maximum(1 - learned.chance_overlap, 1e-9)
            beyond_chance = (pairs.overlaps - learned.chance_overlap) / room
            likeness += learned.overlap * np.maximum(beyond_chance, 0) * pairs.inexactness
        if np.count_nonzero(learned.nearness):
            apart = distances(*pairs.magnitudes, learned.is_relative)
            steps = np.minimum(apart, 10 * learned.radius) / learned.radius
            likeness += np.where(pairs.has_order, learned.nearness * np.exp(-(steps**2) / 2), 0)
        return likeness


def distances(one: Floats, other: Floats, is_relative: bool | Flags) -> Floats:
    """Return the absolute differences, or each as a share of the larger value if relative."""
    with np.errstate(all="ignore"):  # Callers leave out what is not finite.
        apart: Floats = np.abs(one - other)
        larger = np.maximum(np.maximum(np.abs(one), np.abs(other)), 1e-300)
        return np.where(is_relative, apart / larger, apart)
