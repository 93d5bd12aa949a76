"""Convert the typed cells of Parquet files and data frames to JSON values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from stream_fusion.core.errors import FusionError
from stream_fusion.formats.tables.file_columns import FileColumn
from stream_fusion.formats.tables.table import Chunk
from stream_fusion.records.batch import Column
from stream_fusion.values.meaning import Value

_EXACT_INTEGERS = 2**53
# Python or JSON has no form for some cells, such as a date in the year 10000.
_BAD_CELL = TypeError, ValueError, OverflowError, NotImplementedError, RecursionError


def typed_chunk(
    place: object, lines: range, names: Sequence[str], columns: Iterator[FileColumn]
) -> Chunk:
    """Collect the columns of these names into a chunk, and name the column in any error."""
    found, is_used = {}, np.zeros(len(lines), bool)
    for name in names:
        try:
            found[name] = next(columns)
        except _BAD_CELL as error:
            raise FusionError(
                f"{place}, column {name!r}: {error}. Convert it, or leave it out."
            ) from None
        is_used[found[name].filled()[0]] = True
    if is_used.all():
        return Chunk(lines, found)
    new_rows = np.cumsum(is_used) - 1  # Empty rows are skipped, as in every file.
    for name, column in found.items():
        rows, cells = column.filled()
        found[name] = FileColumn(cells, new_rows[rows])
    return Chunk((np.flatnonzero(is_used) + lines.start).tolist(), found)


def encode_cells(cells: Sequence[Any]) -> Column:
    """Dictionary-encode the JSON values of these cells."""
    is_plain = set(map(type, cells)) <= {str, int, bool}
    return Column.of(cells if is_plain else list(map(json_value, cells)))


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
