"""Define the form in which every table writer gets its columns and rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from stream_fusion.core.config import ColumnType
from stream_fusion.core.group_index import Indices
from stream_fusion.core.json_codec import as_text

Columns = Mapping[str, ColumnType]  # In a "text" column, a list or an object is written as JSON.
Rows = Iterable[Mapping[str, Any]]  # A row may leave out its blank cells.

_CONVERSIONS: dict[ColumnType, Callable[[Any], Any]] = {"text": as_text, "number": float}


def by_column(columns: Columns, rows: Rows) -> Iterator[tuple[Indices, list[Any]]]:
    """Yield each column's filled rows, and their cells converted to the column's Python type."""
    found: dict[str, tuple[list[int], list[Any]]] = {name: ([], []) for name in columns}
    for number, row in enumerate(rows):
        for name, cell in row.items():
            if cell is not None:
                found[name][0].append(number)
                found[name][1].append(cell)
    for name, (filled, cells) in found.items():
        convert = _CONVERSIONS.get(columns[name])
        yield np.array(filled, np.intp), list(map(convert, cells)) if convert else cells
