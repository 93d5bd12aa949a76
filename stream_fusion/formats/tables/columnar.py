"""Handle tables that come in typed columns, as Parquet files and data frames do."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from stream_fusion.core.config import ColumnType
from stream_fusion.core.errors import FusionError
from stream_fusion.core.group_index import Indices
from stream_fusion.core.json_codec import as_text
from stream_fusion.formats.tables.file_columns import FileColumn
from stream_fusion.records.batch import Column
from stream_fusion.values.meaning import Value

_EXACT_INTEGERS = 2**53
_CONVERSIONS: dict[ColumnType, Callable[[Any], Any]] = {"text": as_text, "number": float}

Filled = tuple[Indices, list[Any]]  # The rows that are not null, and their cells.


@dataclass(frozen=True)
class Columnar:
    """Gives access to a table of typed columns, which are read only on demand."""

    name: str
    header: list[str]
    length: int
    filled: Callable[[Sequence[str]], Iterator[Filled]]  # Only these columns are read.
    # If the table is not in memory, this reads the given columns in batches of so many rows.
    batches: Callable[[Sequence[str], int], Iterator["Columnar"]] | None = None
    first_line: int = 1

    def __str__(self) -> str:
        return self.name

    def chunks(self, names: Sequence[str], most_rows: int) -> Iterator["Columnar"]:
        """Return the table in chunks of up to `most_rows`, or whole if it is in memory."""
        return self.batches(names, most_rows) if self.batches and self.length else iter([self])

    def columns(self, names: Sequence[str]) -> Iterator[FileColumn]:
        """Yield these columns dictionary-encoded, with their cells converted to JSON values."""
        filled = self.filled(names)
        for name in names:
            try:
                rows, cells = next(filled)  # Python has no form for some, such as the year 10000.
                is_plain = set(map(type, cells)) <= {str, int, bool}
                column = Column.of(cells if is_plain else list(map(json_value, cells)))
            except (
                TypeError,
                ValueError,
                OverflowError,
                NotImplementedError,
                RecursionError,
            ) as error:
                raise FusionError(
                    f"{self.name}, column {name!r}: {error}. Convert it, or leave it out."
                ) from None
            yield FileColumn(column, rows)


def by_column(
    columns: Mapping[str, ColumnType], rows: Iterable[Mapping[str, Any]]
) -> Iterator[Filled]:
    """Transpose rows into each column's filled cells, converted to the column's Python type."""
    found: dict[str, tuple[list[int], list[Any]]] = {name: ([], []) for name in columns}
    for number, row in enumerate(rows):
        for name, cell in row.items():
            if cell is not None:
                found[name][0].append(number)
                found[name][1].append(cell)
    for name, (filled, cells) in found.items():
        convert = _CONVERSIONS.get(columns[name])
        yield np.array(filled, np.intp), list(map(convert, cells)) if convert else cells


def json_value(cell: Any) -> Value | None:
    """Convert a cell of a data frame or of Parquet to a JSON value, or to None if it is null.

    >>> from datetime import datetime
    >>> json_value([17.0, float("nan"), datetime(1990, 4, 29), b"Oslo"])
    [17, None, '1990-04-29', 'Oslo']
    """
    match cell:
        case None | str() | int():
            return str(cell) if isinstance(cell, str) else cell
        case float():
            return _number(float(cell), _EXACT_INTEGERS)
        case np.floating():  # By its text: 0.1, and not 0.10000000149.
            return _number(float(str(cell)), 2 ** (np.finfo(cell.dtype).nmant + 1))
        case Decimal():
            return cell if cell.is_finite() else None
        case date() | time():
            return iso_text(cell) if cell == cell else None
        case list() | tuple() | np.ndarray():
            return list(map(json_value, cell))
        case Mapping():
            return {str(key): json_value(value) for key, value in cell.items()}
    return json_value(_builtin(cell))


def _number(cell: float, exact_below: int) -> float | None:
    """Return a whole float as an integer, unless it is so large that it may have been rounded.

    pandas holds a column of integer ids as floats if one is missing. NaN and infinity give None.
    """
    if cell.is_integer() and abs(cell) < exact_below:
        return int(cell)
    return cell if math.isfinite(cell) else None


def is_pandas_null(cell: object) -> bool:
    return type(cell).__name__ == "NAType"


def _builtin(cell: object) -> object:
    """Convert a cell of a less common type to a built-in one, or raise `TypeError`."""
    match cell:
        case _ if is_pandas_null(cell):
            return None
        case np.datetime64():
            return cell.astype("datetime64[us]").item()
        case np.generic():
            return cell.item()
        case UUID() | timedelta():
            return str(cell)
        case bytes():  # Older writers do not mark their text as such.
            try:
                return cell.decode()
            except UnicodeDecodeError:
                raise TypeError("it holds bytes that are no UTF-8 text") from None
    raise TypeError(f"a {type(cell).__name__} has no JSON form")


def iso_text(moment: date | time) -> str:
    """Return ISO text, as a bare date at midnight, since spreadsheets and pandas hold dates so."""
    return moment.isoformat().removesuffix("T00:00:00")
