"""Holds clusters of records in columns, which is the form in which they are scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from stream_fusion.core.group_index import Indices
from stream_fusion.core.json_codec import decode, encode_sorted
from stream_fusion.values.meaning import Value

NO_CLAIM = -1

# When a row's value was given. `fusion.changes.ValueTimestamp` explains the fields.
TIME = np.dtype([("time", "<i8"), ("sequence", "<i8"), ("is_stated", "?"), ("is_change", "?")])
Times = NDArray[Any]
RecordKey = tuple[str, str | None, str]  # The cluster id, the source and the record id.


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
        )

    @cached_property
    def cluster_hashes(self) -> Indices:
        return text_hashes(self.cluster_ids)


def text_hashes(texts: Sequence[str]) -> Indices:
    """Return a 32-bit hash of each text that is the same in every process."""
    encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
    return np.fromiter(map(crc32, encoded), np.intp, len(texts))
