"""Defines tables of hashes, in which a model keeps values and formats without their text."""

from typing import NamedTuple

import numpy as np

from stream_fusion.core.group_index import Flags, Indices


class Vocabulary(NamedTuple):
    """A vocabulary is a sorted list of hashes, each with a feature column of its own."""

    keys: Indices

    def find(self, keys: Indices) -> Indices:
        """Return each key's index, or one past the last for a key that is not there."""
        if not len(self.keys):
            return np.zeros(keys.shape, np.intp)
        places = self.keys.searchsorted(keys)
        return np.where(self.keys.take(places, mode="clip") == keys, places, len(self.keys))

    def has(self, keys: Indices) -> Flags:
        return self.find(keys) < len(self.keys)

    @property
    def width(self) -> int:
        """Return the number of feature columns: one for each key, and one for all others."""
        return len(self.keys) + 1


class Counts(NamedTuple):
    """Holds how many clusters had each hash at training. The last count is for any other."""

    vocabulary: Vocabulary
    counts: Indices

    def of(self, keys: Indices) -> Indices:
        """Return the count of each key."""
        return self.counts[self.vocabulary.find(keys)]


def mix(first: Indices, second: Indices) -> Indices:
    """Combine two hashes into one. Integer overflow wraps, as intended."""
    return (first ^ (first >> 29)) * 0x5851F42D4C957F2D + second
