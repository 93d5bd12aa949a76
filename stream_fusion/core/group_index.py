"""Computes group-by aggregates, such as sums and maxima, over NumPy arrays.

Each group is reduced by itself and in order, so a result is the same bit for bit in any batch.
"""

import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Numbers = NDArray[Any]
Indices = NDArray[np.intp]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_UNITS = 720_720  # A multiple of 1 to 16, so that the usual shares of a vote are whole.


class GroupIndex(Struct, frozen=True, gc=False):
    """Assigns items to groups: item i belongs to group `of[i]`, and there are `size` groups."""

    of: Indices
    size: int

    @classmethod
    def by(cls, keys: Numbers) -> "GroupIndex":
        """Make one group for each distinct key, in ascending order of key."""
        order = keys.argsort()  # `np.unique` takes several times as long for a few keys.
        ordered, places = keys[order], np.empty(len(keys), np.intp)
        is_start = np.empty(len(keys), bool)
        is_start[:1], is_start[1:] = True, ordered[1:] != ordered[:-1]
        places[order] = is_start.cumsum() - 1
        return cls(places, int(np.count_nonzero(is_start)))

    @classmethod
    def by_value(cls, keys: Iterable[Hashable]) -> "GroupIndex":
        """Make one group for each distinct key, in order of first appearance.

        >>> GroupIndex.by_value("abac").of.tolist()
        [0, 1, 0, 2]
        """
        seen_at: dict[Hashable, int] = {}
        first = np.fromiter(map(seen_at.setdefault, keys, itertools.count()), np.intp)
        return cls(((first == np.arange(len(first))).cumsum() - 1)[first], len(seen_at))

    @classmethod
    def runs(cls, first: Numbers, second: Numbers) -> "GroupIndex":
        """Make one group for each run of consecutive items that are equal in both arrays."""
        is_start = np.empty(len(first), bool)
        is_start[:1], is_start[1:] = True, (first[1:] != first[:-1]) | (second[1:] != second[:-1])
        return cls(is_start.cumsum() - 1, int(np.count_nonzero(is_start)))

    def only(self, kept: Flags) -> "GroupIndex":
        """Keep only the flagged groups and their items, and renumber the groups."""
        return GroupIndex((kept.cumsum() - 1)[self.of[kept[self.of]]], int(np.count_nonzero(kept)))

    def split(self, values: Indices) -> "GroupIndex":
        """Subdivide each group by its items' values, which must not be negative."""
        return GroupIndex.by(self.of * (values.max(initial=0) + 1) + values)

    def distinct(self, values: Indices) -> Indices:
        """Return the number of distinct values in each group."""
        return np.bincount(self.split(values).common(self.of), minlength=self.size)

    def count(self) -> Indices:
        """Return the number of items in each group."""
        return np.bincount(self.of, minlength=self.size)

    def sum(self, values: Numbers) -> Floats:
        """Return the sum of each group's values."""
        return np.bincount(self.of, values, self.size).astype(np.float64, copy=False)

    def sum_rows(self, matrix: Floats) -> Floats:
        """Return the sum of each group's rows, given a matrix with a row for each item."""
        width = matrix.shape[1]
        slots = (self.of * width)[:, None] + np.arange(width)
        sums = GroupIndex(slots.ravel(), self.size * width).sum(matrix.ravel())
        return sums.reshape(self.size, width)

    def max(self, values: Numbers, least: float = -np.inf) -> Floats:
        """Return each group's highest value, or `least` if that is higher."""
        highest = np.empty(self.size)
        highest.fill(least)  # `np.full` takes as long as all the rest, for a few groups.
        np.maximum.at(highest, self.of, values.astype(np.float64, copy=False))
        return highest

    def common(self, values: Indices) -> Indices:
        """Return each group's value, given that all the items of a group have the same one."""
        result = np.zeros(self.size, np.intp)
        result[self.of] = values
        return result

    def best(self, scores: Numbers) -> Indices:
        """Return the index of each group's first item with the top score. No group may be empty."""
        if self.size == len(scores):  # Every group has one item.
            return self.common(np.arange(self.size))
        leaders = (scores == self.max(scores)[self.of]).nonzero()[0]
        first = np.full(self.size, len(scores))
        np.minimum.at(first, self.of[leaders], leaders)
        return first

    def order(self, values: Numbers) -> Indices:
        """Return the items in order of group and then of value. Equal ones keep their order.

        >>> GroupIndex(np.array([0, 0, 1, 1]), 2).order(np.array([5, 4, 3, 3])).tolist()
        [1, 0, 2, 3]
        """
        # Complex numbers sort by both parts at once. Unlike `np.lexsort`, that takes linear time
        # if the groups are small and in order already.
        keys = np.empty(len(values), complex)
        keys.real, keys.imag = self.of, values
        return keys.argsort(kind="stable")

    def share(self, values: Numbers) -> Floats:
        """Return each item's value as a fraction of its group's sum."""
        return values / np.maximum(self.sum(values), 1e-300)[self.of]

    def is_median(self, values: Floats, weights: Floats) -> Flags:
        """Flag the items that are a weighted median of their group.

        Such an item has some weight, and at most half of its group's weight lies on either side of
        it.
        """
        # Weights become integers, so that earlier groups cannot affect the running sum's rounding.
        units = np.rint(weights * _UNITS).astype(np.intp)
        order, totals = np.lexsort((values, self.of)), self.sum(units).astype(np.intp)
        below = np.empty_like(units)
        below[order] = units[order].cumsum() - units[order]
        below -= (totals.cumsum() - totals)[self.of]
        larger_side = np.maximum(below, totals[self.of] - below - units)
        return np.asarray((units > 0) & (2 * larger_side <= totals[self.of]))

    def softmax(self, scores: Floats) -> Floats:
        """Convert scores to probabilities that sum to 1 within each group."""
        return self.share(np.exp(scores - self.max(scores)[self.of]))


def factorize(keys: Indices) -> tuple[Indices, Indices]:
    """Return the distinct keys in order, and each key's place among them.

    This and `is_in` take a fraction of the time of NumPy's own functions for a few keys.

    >>> [part.tolist() for part in factorize(np.array([7, 3, 7]))]
    [[3, 7], [1, 0, 1]]
    """
    groups = GroupIndex.by(keys)
    return groups.common(keys), groups.of


def is_in(keys: Numbers, known: Numbers | Sequence[int]) -> Flags:
    """Flag the keys that are among the known ones.

    >>> is_in(np.array([7, 3, 9]), (8, 7)).tolist()
    [True, False, False]
    """
    ordered = np.sort(known)
    if not len(ordered):
        return np.zeros(len(keys), bool)
    return np.asarray(ordered.take(ordered.searchsorted(keys), mode="clip") == keys)
