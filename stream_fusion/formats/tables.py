"""The one reader of tables, as users really save them: CSV, JSON Lines, workbooks and Parquet."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from re import Pattern
from typing import Any, NamedTuple, TextIO

import msgspec
import numpy as np

from stream_fusion import progress
from stream_fusion.errors import FusionError, InvalidItem
from stream_fusion.formats.columnar import Columnar, is_pandas_null
from stream_fusion.formats.dead_letters import is_letter, refused_input
from stream_fusion.formats.extras import needing
from stream_fusion.formats.file_names import input_format, name_of, split_sheet
from stream_fusion.formats.json_items import load_json
from stream_fusion.formats.spreadsheet import FORMULAS, unguard
from stream_fusion.formats.text_input import open_text
from stream_fusion.fusion.batching import cells_of
from stream_fusion.records.names import KnownNames, name_key

SEPARATORS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 50
MAX_CELL_CHARACTERS = 1 << 20
CHUNK_ROWS = 10_000  # Of a file that is not held whole.


class MissingColumns(FusionError):
    """No line of a table names the columns that are needed."""


@dataclass(frozen=True)
class GivenRows:
    """Rows that a Python caller passes in place of a file. They are read as JSON Lines is."""

    name: str
    rows: Iterable[Mapping[str, Any]]

    def __str__(self) -> str:
        return self.name


Source = Path | GivenRows | Columnar


class Row(NamedTuple):
    line: int
    cells: dict[str, Any]


class LetterRow(Row):
    """What a dead letter holds."""


class TextRow(Row):
    """Of CSV or a workbook, in which an apostrophe may guard a cell."""


class Grid(NamedTuple):
    """A CSV file or a sheet: its header, and each row's number and as many cells."""

    header: list[str]
    header_line: int
    rows: Iterator[tuple[int, list[str]]]


def read_rows(path: Source, required: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Row]:
    """Each row that is not empty. CSV cells are trimmed text, and blank ones are left out.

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
    if not isinstance(row, TextRow):
        return row.cells
    return {name: unguard(cell, risky) for name, cell in row.cells.items()}


def rows_of(table: Columnar, columns: Sequence[str], names: Sequence[str]) -> Iterator[Row]:
    """These columns under these names. As in CSV, a blank cell is left out, and an empty row."""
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
    """Cells of text, typed columns, or JSON objects. With `any_one`, one column will do."""
    wanted = _Wanted(required, any_one)
    if isinstance(path, GivenRows):
        yield _json_rows(path, _as_json_lines(path), required, of_clusters)
    elif isinstance(path, Columnar):
        yield _checked(path, wanted)
    elif (kind := input_format(path)) == "parquet":
        with needing("parquet", path):
            from stream_fusion.formats.parquet import read_parquet
        with progress.showing(f"Reading {path}"):
            yield _checked(read_parquet(path), wanted)
    elif kind == "xlsx":
        with _open_sheet(path, wanted) as grid:
            yield grid
    else:
        with open_text(path) as file:
            head = list(islice(file, MAX_LINES_ABOVE_HEADER + 1))
            named_json = {".json", ".jsonl", ".ndjson"} & set(map(str.lower, path.suffixes[-2:]))
            if named_json or "".join(head).lstrip().startswith("{"):
                yield _json_rows(path, chain(head, file), required, of_clusters)
            else:
                yield _grid(path, head, file, wanted)


@contextmanager
def at_line(path: Source, line: int) -> Iterator[None]:
    """Adds the place to the error of an unusable row."""
    try:
        yield
    except InvalidItem as error:
        raise FusionError(f"{place_of(path, line)}: {error}") from None


def place_of(path: Source, line: int) -> str:
    is_text = isinstance(path, Path) and input_format(path) not in ("parquet", "xlsx")
    return f"{name_of(path)}, {'line' if is_text else 'row'} {line}"


def _as_json_lines(given: GivenRows) -> Iterator[str]:
    for number, row in enumerate(given.rows, 1):
        try:
            yield msgspec.json.encode(row, enc_hook=_plain).decode()
        except (TypeError, ValueError, RecursionError) as error:
            raise FusionError(f"{place_of(given, number)}: {error}. Pass JSON values.") from None


def _plain(value: Any) -> Any:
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
    for line, text in enumerate(lines, 1):
        if text.isspace():
            continue
        with at_line(path, line):
            parsed = _load_json(text)
            row = LetterRow if is_letter(parsed) else Row
            if row is LetterRow:
                parsed = _load_json(refused_input(parsed, "attribute" in required, of_clusters))
            for item in parsed if isinstance(parsed, list) else [parsed]:
                if not isinstance(item, dict):
                    raise InvalidItem("bad_field", "Each line must hold a JSON object.")
                yield row(line, item)


def _load_json(text: str) -> Any:
    try:
        return load_json(text.encode())
    except InvalidItem as error:
        if text.strip() not in ("[", "{"):
            raise
        remedy = "This JSON spreads over lines. Put each object on one, as `jq -c '.[]'` does."
        raise InvalidItem(error.reason, remedy) from None


class _Wanted:
    """The columns by which a header is known."""

    def __init__(self, names: Sequence[str], any_one: bool) -> None:
        self._keys, self._any_one = set(map(name_key, names)), any_one
        self._shown = names[:1] if any_one else names

    def are_in(self, header: Iterable[str]) -> bool:
        found = self._keys.intersection(map(name_key, header))
        return found == self._keys or (bool(found) and self._any_one)

    def missing(self, path: Source, remedy: str) -> MissingColumns:
        columns = f"column{'s' * (len(self._shown) > 1)} {', '.join(self._shown)}"
        return MissingColumns(f"{name_of(path)}: found no header with the {columns}. {remedy}")


def _checked(table: Columnar, wanted: _Wanted) -> Columnar:
    if not wanted.are_in(table.header):
        raise wanted.missing(table, f"Its first are {', '.join(map(repr, table.header[:20]))}.")
    check_distinct(str(table), table.header)
    return table


@contextmanager
def _open_sheet(path: Path, wanted: _Wanted) -> Iterator[Grid]:
    """The one that is named after a #, or else the only visible one that has the columns."""
    with needing("excel", path):
        from stream_fusion.formats.workbooks import open_workbook
    file, name = split_sheet(path)
    with open_workbook(file) as sheets:
        chosen = [s for s in sheets if (s.name.lower() == name.lower() if name else s.is_visible)]
        if not chosen:
            names = ", ".join(repr(sheet.name) for sheet in sheets)
            raise FusionError(f"{file}: no sheet is named {name!r}. Pick from {names}.")
        found: list[tuple[Any, int]] = []
        for sheet in chosen:
            head = enumerate(sheet.head(MAX_LINES_ABOVE_HEADER + 1), 1)
            found += islice(((sheet, line) for line, cells in head if wanted.are_in(cells)), 1)
        if not found:
            raise wanted.missing(path, "Name the columns in the first row of a sheet.")
        if len(found) > 1:
            names = ", ".join(repr(sheet.name) for sheet, _ in found)
            raise FusionError(
                f"{path}: the sheets {names} could each be meant. Name one after the file, as in "
                f"'{path}#{found[0][0].name}'."
            )
        sheet, line = found[0]
        rows = progress.counted(sheet.rows(str(path), line), f"Reading {path}", sheet.length)
        yield _under_header(path, iter(rows), is_split=True)


def _grid(path: Path, head: list[str], rest: TextIO, wanted: _Wanted) -> Grid:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    above, separator = _find_header(path, head, wanted)
    return _under_header(path, _csv_rows(path, chain(head[above:], rest), separator, above))


def _find_header(path: Path, head: list[str], wanted: _Wanted) -> tuple[int, str]:
    """The number of lines above the header, and the separator."""
    for above, text in enumerate(head):
        for separator in SEPARATORS:
            start = [text[:MAX_CELL_CHARACTERS]]
            names = next(csv.reader(start, delimiter=separator, skipinitialspace=True), [])
            if wanted.are_in(names):
                return above, separator
    raise wanted.missing(
        path, "Name the columns in the first line, separated by commas, semicolons, tabs or bars."
    )


def _csv_rows(
    path: Path, lines: Iterable[str], separator: str, above: int
) -> Iterator[tuple[int, list[str]]]:
    """The header, then the rows."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for cells in reader:
            yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise FusionError(
            f"{place_of(path, line)}: {error}. Put quotes around the whole cell, double any quote "
            f"within it, and keep it under {MAX_CELL_CHARACTERS:,} characters."
        ) from None


def _under_header(
    path: Path, rows: Iterator[tuple[int, list[str]]], is_split: bool = False
) -> Grid:
    """`is_split` says that there is no separator, which a row could have lost."""
    header_line, given = next(rows)
    header = [name.strip() for name in given]
    check_distinct(place_of(path, header_line), header)
    width = len(header)
    # The first column may go unnamed: pandas and R put row numbers there.
    unnamed = [place for place in range(1, width) if not header[place]]

    def filled() -> Iterator[tuple[int, list[str]]]:
        for row in rows:
            cells = row[1]
            if len(cells) != width or unnamed:
                cells = _fit(path, row[0], cells, width, unnamed, is_split)
                row = row[0], cells
            # Files joined end to end repeat their header.
            if (cells[0].strip() or "".join(cells).strip()) and cells != given:
                yield row

    return Grid(header, header_line, filled())


def check_distinct(place: str, header: list[str]) -> None:
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise FusionError(f"{place}: two columns are named {repeated[0]!r}. Rename one.")


def _fit(
    path: Path, line: int, cells: list[str], width: int, unnamed: list[int], is_split: bool
) -> list[str]:
    if len(cells) == 1 < width and cells[0].strip() and not is_split:
        raise FusionError(
            f"{place_of(path, line)}: this line is not split into cells as the header is. If it is "
            "a note or a footer, remove it; if it is a row, give it the header's separator."
        )
    cells = cells + [""] * (width - len(cells))
    for column in chain(unnamed, range(width, len(cells))):
        if cells[column].strip():
            quotes = "" if is_split else ", or put quotes around a value that holds the separator"
            raise FusionError(
                f"{place_of(path, line)}: cell {column + 1} has no column name. Name its column in "
                f"the header{quotes}."
            )
    return cells[:width]
