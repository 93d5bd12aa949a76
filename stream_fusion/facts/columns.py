"""Holds extractions in dictionary-encoded columns, so that each distinct text is read only once."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from operator import attrgetter
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from stream_fusion.core.group_index import GroupIndex, Indices, Numbers
from stream_fusion.facts.claims import Extraction, Triple

T = TypeVar("T")
U = TypeVar("U")

FIELDS = Extraction.__struct_fields__


@dataclass(frozen=True)
class Encoded(Generic[T]):
    """Stores each distinct value of a column once. Row i has the value `values[codes[i]]`."""

    codes: Indices
    values: list[T]

    @staticmethod
    def of(cells: Iterable[U]) -> "Encoded[U]":
        """Encode the cells, with the values in order of first appearance.

        >>> Encoded.of("bab")
        Encoded(codes=array([0, 1, 0]), values=['b', 'a'])
        """
        code_of: dict[U, int] = defaultdict(count().__next__)
        return Encoded(np.fromiter(map(code_of.__getitem__, cells), np.intp), list(code_of))

    def take(self, rows: Indices) -> "Encoded[T]":
        """Return a column of only these rows, with the values that they use in the same order."""
        codes = self.codes[rows]
        used = GroupIndex.by(codes)
        return Encoded(used.of, list(map(self.values.__getitem__, used.common(codes).tolist())))

    def sorted(self: "Encoded[Any]") -> "Encoded[T]":
        """Return the column with its values in order, so that its codes compare as they do."""
        order = sorted(range(len(self.values)), key=self.values.__getitem__)
        return Encoded(
            np.array(order).argsort()[self.codes], list(map(self.values.__getitem__, order))
        )

    def map(self, function: Callable[[T], U]) -> "Encoded[U]":
        """Return the column of the function's results."""
        results = Encoded.of(map(function, self.values))
        return Encoded(results.codes[self.codes], results.values)

    def array(self, function: Callable[[T], object], dtype: DTypeLike = np.intp) -> Numbers:
        """Return the function's result for each row, as an array."""
        return np.array(list(map(function, self.values)), dtype)[self.codes]

    def explode(self, function: Callable[[T], Iterable[U]]) -> "tuple[Indices, Encoded[U]]":
        """Turn each row into the items that the function gives, and return each item's row too.

        >>> rows, letters = Encoded.of(["ab", "c", "ab"]).explode(list)
        >>> rows.tolist(), letters.tolist()
        ([0, 0, 1, 2, 2], ['a', 'b', 'c', 'a', 'b'])
        """
        lists = list(map(tuple, map(function, self.values)))
        items = Encoded.of(chain.from_iterable(lists))
        sizes = np.fromiter(map(len, lists), np.intp, len(lists))
        rows = np.arange(len(self.codes)).repeat(sizes[self.codes])
        shifts = sizes.cumsum()[self.codes] - sizes[self.codes].cumsum()
        return rows, Encoded(items.codes[np.arange(len(rows)) + shifts[rows]], items.values)

    def pair(self, other: "Encoded[U]") -> "Encoded[tuple[T, U]]":
        """Return the column of each row's two values."""
        pairs = group_by(self.codes, other.codes)
        rows = one_of_each(pairs)
        return Encoded(pairs.of, list(zip(self.tolist(rows), other.tolist(rows), strict=True)))

    def tolist(self, rows: Indices | slice = slice(None)) -> list[T]:
        """Return the value of each row, or of each of `rows`."""
        cells: list[T] = np.fromiter(self.values, object)[self.codes[rows]].tolist()
        return cells


@dataclass(frozen=True)
class Extractions:
    """Holds a column for each field of `Extraction`."""

    subject: Encoded[str]
    relation: Encoded[str]
    object: Encoded[str]
    via: Encoded[Triple | None]
    extractor: Encoded[str]
    confidence: Encoded[float | None]
    doc: Encoded[str | None]
    start: Encoded[int | None]
    end: Encoded[int | None]
    as_of: Encoded[int | None]

    @classmethod
    def of(cls, extractions: "AnyExtractions") -> "Extractions":
        """Return the extractions in columns, which they may be already."""
        if isinstance(extractions, Extractions):
            return extractions
        return cls(*(Encoded.of(map(attrgetter(name), extractions)) for name in FIELDS))

    @classmethod
    def joined(cls, parts: Iterable["Extractions"]) -> "Extractions":
        """Put the parts end to end. Only their codes are kept while the others are read."""
        codes = [bytearray() for _ in FIELDS]
        code_of: list[dict[Any, int]] = [defaultdict(count().__next__) for _ in FIELDS]
        for part in parts:
            for column, found, known in zip(part._columns, codes, code_of, strict=True):
                found.extend(column.array(known.__getitem__).data)
        arrays = (np.frombuffer(found, np.intp) for found in codes)
        return cls(*map(Encoded, arrays, map(list, code_of)))

    def __len__(self) -> int:
        return len(self.subject.codes)

    def __iter__(self) -> Iterator[Extraction]:
        return map(Extraction, *(column.tolist() for column in self._columns))

    def take(self, rows: Indices) -> "Extractions":
        """Return only the extractions in these rows."""
        return Extractions(*(column.take(rows) for column in self._columns))

    def of_roots(self, roots: Container[str]) -> "Extractions":
        """Return only the extractions of these root subjects."""
        return self.take(np.flatnonzero(self.root.array(roots.__contains__, bool)))

    @cached_property
    def root(self) -> Encoded[str]:
        """Return the column of root subjects, sorted. See `Claim.root`."""
        root = self.subject
        if any(self.via.values):
            root = root.pair(self.via).map(lambda pair: pair[1].subject if pair[1] else pair[0])
        return root.sorted()

    @property
    def _columns(self) -> list[Encoded[Any]]:
        return [getattr(self, name) for name in FIELDS]


AnyExtractions = Sequence[Extraction] | Extractions


def group_by(*columns: Numbers) -> GroupIndex:
    """Group the rows that are equal in all columns, in order of the first column, and so on.

    The columns hold integers that are not negative, and not far above the number of rows.
    """
    keys, size = np.zeros(len(columns[0]), np.intp), 1
    for column in columns:
        width = int(column.max(initial=0)) + 1
        if size * width >= 2**63:
            groups = GroupIndex.by(keys)
            keys, size = groups.of, groups.size
        keys, size = keys * width + column, size * width
    return GroupIndex.by(keys)


def one_of_each(groups: GroupIndex) -> Indices:
    """Return the index of one item of each group."""
    return groups.common(np.arange(len(groups.of)))
