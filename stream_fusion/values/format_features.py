"""Computes features of a spelling's appearance: its format and its character embedding."""

import re
import string
import struct
from functools import cached_property, lru_cache
from itertools import pairwise, product
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from stream_fusion.core.group_index import Indices, factorize
from stream_fusion.values.kinds import spellings_of
from stream_fusion.values.meaning import Value

LONGEST_SEEN = 96  # This many bytes at the start of a value are enough to show its format.
EMBEDDING_SIZE = 16
BIGRAMS = list(product("ANS", "ANS"))  # Letter, digit, and space or other sign.
FORMAT = np.dtype([("shapes", "<u4", 3), ("bigrams", "u1", len(BIGRAMS))])

_LOWER = string.ascii_lowercase.encode() + bytes(range(128, 256))
_TO_TEMPLATE = bytes.maketrans(
    _LOWER + string.ascii_uppercase.encode() + string.digits.encode(),
    b"a" * len(_LOWER) + b"A" * 26 + b"9" * 10,
)
_CLASSES = {ord("a"): "A", ord("A"): "A", ord("9"): "N"}


class Appearances:
    """Describes how some values look. Few models ask, so nothing is computed in advance."""

    def __init__(self, values: list[Value], places: Indices) -> None:
        """Item i is `values[places[i]]`."""
        self._values, self._places = values, places

    @cached_property
    def formats(self) -> NDArray[np.void]:
        """Return the `FORMAT` of every item."""
        return formats_of(self._spellings).take(self._places)

    def embeddings(self, items: Indices) -> NDArray[np.int8]:
        """Return a row for each of these items."""
        used, inverse = factorize(self._places[items])
        return embed(list(map(self._spellings.__getitem__, used.tolist())))[inverse]

    @cached_property
    def _spellings(self) -> list[bytes]:
        return spellings_of(self._values)


def formats_of(spellings: list[bytes]) -> NDArray[np.void]:
    """Return hashes of three views of each spelling's shape, and its counts of format bigrams."""
    templates = [spelling[:LONGEST_SEEN].translate(_TO_TEMPLATE) for spelling in spellings]
    return np.frombuffer(b"".join(map(_format_of_template, templates)), FORMAT)


@lru_cache(1 << 14)
def _format_of_template(template: bytes) -> bytes:
    """Pack the `FORMAT` of a template, in which letters are `a` or `A` and digits are `9`."""
    fine = re.sub(rb"([aA ])\1+", rb"\1", template)  # `Aa 99, 9999`
    coarse = re.sub(rb"9+", b"9", re.sub(rb"[aA]+", b"a", fine))  # `a 9, 9`
    pairs = list(pairwise(_CLASSES.get(byte, "S") for byte in template))
    shapes = b"coarse" + coarse, b"fine" + fine, b"opening" + coarse[:4]
    return struct.pack("<3I", *map(crc32, shapes)) + bytes(map(pairs.count, BIGRAMS))


def embed(spellings: list[bytes]) -> NDArray[np.int8]:
    """Embed each spelling as signed counts of hashed trigrams, so that similar ones lie close."""
    padded = [b" %b " % spelling[:LONGEST_SEEN] for spelling in spellings]
    owner = np.arange(len(padded)).repeat(list(map(len, padded)))
    chars = np.frombuffer(b"".join(padded).lower(), np.uint8).astype(np.uint32)
    mixed = (chars[:-2] << 16 | chars[1:-1] << 8 | chars[2:]) * np.uint32(0x9E3779B1) >> 24
    signs = np.where(mixed >> 7, 1, -1) * (owner[:-2] == owner[2:])
    slots = owner[:-2] * EMBEDDING_SIZE + mixed % EMBEDDING_SIZE
    counts = np.bincount(slots, signs, len(padded) * EMBEDDING_SIZE)
    return counts.astype(np.int8).reshape(-1, EMBEDDING_SIZE)
