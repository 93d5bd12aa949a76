"""Read tables as users really save them: CSV, JSON Lines, workbooks and Parquet."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from re import Pattern
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_fusion.core import progress
from stream_fusion.core.errors import FusionError, InvalidItem
from stream_fusion.formats.io.extras import requiring_extra
from stream_fusion.formats.io.file_names import input_format, place_of
from stream_fusion.formats.io.text_input import open_text
from stream_fusion.formats.messages.dead_letters import input_to_resend, is_dead_letter
from stream_fusion.formats.messages.json_items import load_json
from stream_fusion.formats.tables.columnar import Columnar, is_pandas_null
from stream_fusion.formats.tables.grids import (
    MAX_LINES_ABOVE_HEADER,
    Grid,
    RequiredColumns,
    check_distinct,
    csv_grid,
    open_sheet,
)
from stream_fusion.formats.tables.spreadsheet import FORMULAS, unguard
from stream_fusion.fusion.batching import cells_of
from stream_fusion.records.names import KnownNames

CHUNK_ROWS = 10_000  # A file that is not held whole is read this many rows at a time.


@dataclass(frozen=True)
class InMemoryRows:
    """Holds rows that a Python caller passes in place of a file. They are read as JSON Lines."""

    name: str
    rows: Iterable[Mapping[str, Any]]

    def __str__(self) -> str:
        return self.name


Source = Path | InMemoryRows | Columnar


class Row(NamedTuple):
    """Holds a row's line number and its cells by column name."""

    line: int
    cells: dict[str, Any]


class DeadLetterRow(Row):
    """Marks a row that was taken out of a dead letter."""


class TextRow(Row):
    """Marks a row of CSV or of a workbook, in which an apostrophe may escape a cell."""


def read_rows(path: Source, required: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Row]:
    """Yield each row that is not empty. CSV cells are trimmed, and blank ones are left out.

    A CSV file's header is the first line with all `required` columns. These and the `optional`
    ones are found in any case and spacing, and get the names given here.
    """
    known = KnownNames([*required, *optional])
    with open_table(path, required) as table:
        if isinstance(table, Grid):
            header = known.header(table.header)
            for line, cells in table.rows:
                trimmed = zip(header, map(str.strip, cells), strict=True)
                yield TextRow(line, {name: cell for name, cell in trimmed if name and cell})
            return
        if isinstance(table, Columnar):
            header = known.header(table.header)
            used = [
                given for given, name in zip(table.header, header, strict=True) if known.knows(name)
            ]
            yield from rows_of(table, used, known.header(used))
            return
        names_of: dict[tuple[str, ...], list[str]] = {}
        for line, item in table:
            if (given := tuple(item)) not in names_of:
                names_of[given] = known.header(given)
            yield Row(line, dict(zip(names_of[given], item.values(), strict=True)))


def unguarded(row: Row, risky: Pattern[str] = FORMULAS) -> dict[str, Any]:
    """Return a row's cells without the apostrophes that escape them for spreadsheets."""
    if not isinstance(row, TextRow):
        return row.cells
    return {name: unguard(cell, risky) for name, cell in row.cells.items()}


def rows_of(table: Columnar, columns: Sequence[str], names: Sequence[str]) -> Iterator[Row]:
    """Yield the rows of these columns under new names, without blank cells or empty rows."""
    for chunk in table.chunks(columns, CHUNK_ROWS):
        rows: list[dict[str, Any]] = [{} for _ in range(chunk.length)]
        for name, column in zip(names, chunk.columns(columns), strict=True):
            filled, cells = column.filled()
            for row, cell in zip(filled.tolist(), cells_of(cells), strict=True):
                rows[row][name] = cell
        yield from (Row(line, cells) for line, cells in enumerate(rows, chunk.first_line) if cells)


@contextmanager
def open_table(
    path: Source, required: Sequence[str], *, any_one: bool = False, of_clusters: bool = False
) -> Iterator[Grid | Columnar | Iterator[Row]]:
    """Open a table as a grid of text, typed columns or JSON rows, according to its format.

    A header must have all `required` columns or, with `any_one`, one of them. `of_clusters` says
    that dead letters in the file must come from the clusters topic.
    """
    wanted = RequiredColumns(required, any_one)
    if isinstance(path, InMemoryRows):
        yield _json_rows(path, _as_json_lines(path), required, of_clusters)
    elif isinstance(path, Columnar):
        yield _check_header(path, wanted)
    elif (kind := input_format(path)) == "parquet":
        with requiring_extra("parquet", path):
            from stream_fusion.formats.tables.parquet import read_parquet
        with progress.showing(f"Reading {path}"):
            yield _check_header(read_parquet(path), wanted)
    elif kind == "xlsx":
        with open_sheet(path, wanted) as grid:
            yield grid
    else:
        with open_text(path) as file:
            head = list(islice(file, MAX_LINES_ABOVE_HEADER + 1))
            if kind == "jsonl" or "".join(head).lstrip().startswith("{"):
                yield _json_rows(path, chain(head, file), required, of_clusters)
            else:
                yield csv_grid(path, head, file, wanted)


@contextmanager
def at_line(path: Source, line: int) -> Iterator[None]:
    """Turn an `InvalidItem` in the block into an error that names the file and the line."""
    try:
        yield
    except InvalidItem as error:
        raise FusionError(f"{place_of(path, line)}: {error}") from None


def _as_json_lines(given: InMemoryRows) -> Iterator[str]:
    """Yield each in-memory row as a line of JSON."""
    for number, row in enumerate(given.rows, 1):
        try:
            yield msgspec.json.encode(row, enc_hook=_plain).decode()
        except (TypeError, ValueError, RecursionError) as error:
            raise FusionError(f"{place_of(given, number)}: {error}. Pass JSON values.") from None


def _plain(value: Any) -> Any:
    """Convert a value that msgspec cannot encode, such as a NumPy number, to a built-in one."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, datetime):  # A subclass, such as pandas' Timestamp or its NaT.
        return value.isoformat() if value == value else None
    if is_pandas_null(value):
        return None
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def _json_rows(
    path: Source, lines: Iterable[str], required: Sequence[str], of_clusters: bool
) -> Iterator[Row]:
    """Yield the objects on each line of JSON, taking the input out of any dead letter."""
    for line, text in enumerate(lines, 1):
        if text.isspace():
            continue
        with at_line(path, line):
            parsed = _load_json(text)
            row = DeadLetterRow if is_dead_letter(parsed) else Row
            if row is DeadLetterRow:
                parsed = _load_json(input_to_resend(parsed, "attribute" in required, of_clusters))
            for item in parsed if isinstance(parsed, list) else [parsed]:
                if not isinstance(item, dict):
                    raise InvalidItem("bad_field", "Each line must hold a JSON object.")
                yield row(line, item)


def _load_json(text: str) -> Any:
    """Parse one line of JSON, with a special remedy if the file is pretty-printed."""
    try:
        return load_json(text.encode())
    except InvalidItem as error:
        if text.strip() not in ("[", "{"):
            raise
        remedy = "This JSON spreads over lines. Put each object on one, as `jq -c '.[]'` does."
        raise InvalidItem(error.reason, remedy) from None


def _check_header(table: Columnar, wanted: RequiredColumns) -> Columnar:
    """Return the table, or raise an error if a required column is missing or a name repeats."""
    if not wanted.are_in(table.header):
        raise wanted.missing(table, f"Its first are {', '.join(map(repr, table.header[:20]))}.")
    check_distinct(str(table), table.header)
    return table
