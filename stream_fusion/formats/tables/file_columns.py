"""Hold a file's columns, either dense with a code for every row, or sparse."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_fusion.core import limits
from stream_fusion.core.group_index import Indices
from stream_fusion.fusion.batching import columns_of
from stream_fusion.records.batch import NO_CLAIM, Column
from stream_fusion.values.meaning import Value

_FEW_ATTRIBUTES = 64
_SPARSE_SHARE = 0.1


class FileColumn(NamedTuple):
    """Holds a dictionary-encoded column, with cells for all rows or only for those in `rows`."""

    cells: Column
    rows: Indices | None = None  # The cells' row numbers in order, or None for all rows.

    @property
    def at(self) -> Indices | slice:
        """Return the index of the column's cells in an array with an entry for every row."""
        return slice(None) if self.rows is None else self.rows

    def dense(self, length: int) -> Column:
        """Return the column with a code for every row of a table of this length."""
        if self.rows is None:
            return self.cells
        codes = np.full(length, NO_CLAIM)
        codes[self.rows] = self.cells.codes
        return Column(codes, self.cells.values)

    def filled(self) -> tuple[Indices, Column]:
        """Return the rows that are not blank, and their cells."""
        places = np.flatnonzero(self.cells.codes != NO_CLAIM)
        rows = places if self.rows is None else self.rows[places]
        return rows, Column(self.cells.codes[places], self.cells.values)

    def cell(self, row: int) -> Value | None:
        """Return the value in one row, or None if it is blank."""
        if self.rows is not None:
            place = int(self.rows.searchsorted(row))
            if place == len(self.rows) or self.rows[place] != row:
                return None
            row = place
        return None if (code := self.cells.codes[row]) == NO_CLAIM else self.cells.values[code]


def is_sparse(attributes: int, rows: int, filled: int) -> bool:
    """Return whether a table is wide or blank enough that only its filled cells are stored."""
    if attributes > limits.ATTRIBUTES:
        return True
    return attributes > _FEW_ATTRIBUTES and filled < _SPARSE_SHARE * attributes * rows


def file_columns_of(records: Sequence[dict[str, Value]]) -> dict[str, FileColumn]:
    """Transpose records into columns, which are sparse if that suits the table."""
    if not is_sparse(len(set().union(*records)), len(records), sum(map(len, records))):
        return {name: FileColumn(column) for name, column in columns_of(records).items()}
    rows, cells = defaultdict(list), defaultdict(list)
    for row, values in enumerate(records):
        for name, value in values.items():
            rows[name].append(row)
            cells[name].append(value)
    return {name: FileColumn(Column.of(cells[name]), np.array(rows[name])) for name in sorted(rows)}


def end_to_end(
    tables: Sequence[Mapping[str, FileColumn]], lengths: Sequence[int]
) -> Mapping[str, FileColumn]:
    """Concatenate the rows of several tables, matching their columns by name."""
    if len(tables) == 1:
        return tables[0]
    rows: dict[str, list[Indices]] = defaultdict(list)
    codes: dict[str, list[Indices]] = defaultdict(list)
    values: dict[str, list[Value]] = defaultdict(list)
    for table, first in zip(tables, np.cumsum([0, *lengths]), strict=False):
        for name, column in table.items():
            filled, cells = column.filled()
            rows[name].append(filled + first)
            codes[name].append(cells.codes + len(values[name]))
            values[name] += cells.values
    return {
        name: FileColumn(
            Column.recoded(np.concatenate(codes[name]), column_values), np.concatenate(rows[name])
        )
        for name, column_values in values.items()
    }
