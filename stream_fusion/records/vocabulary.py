"""Tables of hashes, in which a model keeps values and formats without their text."""

from typing import NamedTuple

import numpy as np

from stream_fusion.core.group_index import Flags, Indices


class Vocabulary(NamedTuple):
    """Sorted hashes, each with a column of its own."""

    keys: Indices

    def find(self, keys: Indices) -> Indices:
        """Each key's place, or one past the last for a key that is not there."""
        if not len(self.keys):
            return np.zeros(keys.shape, np.intp)
        places = self.keys.searchsorted(keys)
        return np.where(self.keys.take(places, mode="clip") == keys, places, len(self.keys))

    def has(self, keys: Indices) -> Flags:
        return self.find(keys) < len(self.keys)

    @property
    def width(self) -> int:
        return len(self.keys) + 1


class Counts(NamedTuple):
    """How many clusters held each hash at training. The last count is for any other hash."""

    vocabulary: Vocabulary
    counts: Indices

    def of(self, keys: Indices) -> Indices:
        return self.counts[self.vocabulary.find(keys)]


def mix(first: Indices, second: Indices) -> Indices:
    """One hash from two. Integer overflow wraps, as intended."""
    return (first ^ (first >> 29)) * 0x5851F42D4C957F2D + second
