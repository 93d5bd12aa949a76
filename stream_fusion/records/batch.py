"""Holds clusters of records in columns, which is the form in which they are scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from stream_fusion.core.group_index import Indices
from stream_fusion.core.json_codec import decode, encode_sorted
from stream_fusion.values.meaning import Value

NO_CLAIM = -1

# When a row's value was given. `fusion.changes.ValueTimestamp` explains the first four fields.
TIME = np.dtype(
    [
        ("time", "<i8"),
        ("sequence", "<i8"),
        ("is_stated", "?"),
        ("is_change", "?"),
        ("earlier", "<i4"),  # The place of its earlier values in `Batch.earlier_values`, or 0.
    ]
)
Times = NDArray[Any]
RecordKey = tuple[str, str | None, str]  # The cluster id, the source and the record id.


class EarlierValue(NamedTuple):
    """A value that a record had before its current one. The tables store it."""

    value: Value | None
    time: int  # This field and the next three say when it was first given, as in `TIME`.
    sequence: int
    is_stated: bool
    is_change: bool
    last_time: int  # When it was last given.
    replaced_at: int  # Kafka's timestamp of the change that replaced it, from which it expires.


EarlierValues = tuple[EarlierValue, ...]  # Oldest first.


@dataclass(frozen=True)
class Column:
    """A column stores each distinct value once, and for each row its index or NO_CLAIM.

    The order of `values` depends on the batch, so no result may depend on it.
    """

    codes: Indices
    values: list[Value]

    @classmethod
    def of(cls, cells: Sequence[Value | None]) -> "Column":
        """Dictionary-encode the cells. Text is trimmed; null and blank text are no claim.

        >>> column = Column.of([" a", None, 1, "a", True, ""])
        >>> column.codes.tolist(), column.values
        ([0, -1, 1, 0, 2, -1], ['a', 1, True])
        """
        keys = cells
        if not set(map(type, cells)) <= {str, type(None)}:
            # Lists cannot be hashed, and Python holds 1, 1.0 and True equal.
            keys = [cell if isinstance(cell, str | None) else encode_sorted(cell) for cell in cells]
        code_of: dict[Any, int] = dict.fromkeys(keys, NO_CLAIM)
        distinct: dict[Any, int] = {}
        for key in code_of:
            if trimmed := key.strip() if isinstance(key, str) else key:
                code_of[key] = distinct.setdefault(trimmed, len(distinct))
        codes = np.fromiter(map(code_of.__getitem__, keys), np.intp, len(keys))
        return cls(codes, [key if isinstance(key, str) else decode(key) for key in distinct])

    @classmethod
    def recoded(cls, codes: Indices, cells: Sequence[Value]) -> "Column":
        """Build a column from codes into `cells`, which may be blank, or equal once trimmed."""
        distinct = cls.of(cells)
        return cls(np.append(distinct.codes, NO_CLAIM)[codes], distinct.values)

    def of_rows(self, rows: Indices) -> "Column":
        """Return a column of only these rows, without the values that they do not use."""
        used, codes = np.unique(np.append(self.codes[rows], NO_CLAIM), return_inverse=True)
        return Column(codes[:-1] - 1, [self.values[code] for code in used[1:].tolist()])


@dataclass(frozen=True)
class Batch:
    """A batch holds the records of several clusters, with one column for each attribute.

    Cluster i is rows starts[i] to starts[i + 1], in order of source and record id.

    Every cluster has a row. A row without a source has NO_CLAIM in `sources`.
    """

    cluster_ids: list[str]
    starts: Indices
    sources: Column
    record_ids: list[str]
    updated: Times  # The time of each row's last change.
    columns: dict[str, Column]
    # The time of each row's value, for the attributes in which any differs from `updated`.
    value_times: dict[str, Times] = field(default_factory=dict)
    # If the records have attributes besides these: what those add to each record's precedence.
    tie_points: Mapping[RecordKey, int] = field(default_factory=dict)
    earlier_values: Sequence[EarlierValues] = ((),)  # `value_times` refers to these.

    def column(self, attribute: str) -> Column:
        """Return the attribute's column, or an empty column if the batch has none."""
        return self.columns.get(attribute) or Column(np.full(len(self.record_ids), NO_CLAIM), [])

    def times_of(self, attribute: str) -> Times:
        """Return for each row the time at which it gave its value for the attribute."""
        return self.value_times.get(attribute, self.updated)

    def of_rows(self, rows: Indices, cluster_ids: list[str], starts: Indices) -> "Batch":
        """Return a batch of only these rows, divided into the given clusters."""
        return Batch(
            cluster_ids,
            starts,
            self.sources.of_rows(rows),
            [self.record_ids[row] for row in rows.tolist()],
            self.updated[rows],
            {name: column.of_rows(rows) for name, column in self.columns.items()},
            {name: times[rows] for name, times in self.value_times.items()},
            self.tie_points,
            self.earlier_values,
        )

    @cached_property
    def cluster_hashes(self) -> Indices:
        return text_hashes(self.cluster_ids)


def text_hashes(texts: Sequence[str]) -> Indices:
    """Return a 32-bit hash of each text that is the same in every process."""
    encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
    return np.fromiter(map(crc32, encoded), np.intp, len(texts))
