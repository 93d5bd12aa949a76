"""Find the header of a CSV file or a sheet, and read the rows of text under it."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from stream_fusion.core import progress
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.io.extras import requiring_extra
from stream_fusion.formats.io.file_names import name_of, place_of, split_sheet
from stream_fusion.records.names import name_key

SEPARATORS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 50
MAX_CELL_CHARACTERS = 1 << 20


class MissingColumns(FusionError):
    """No line of a table names the columns that are needed."""


class Grid(NamedTuple):
    """Holds the header of a CSV file or a sheet, and its numbered rows of the same width."""

    header: list[str]
    header_line: int
    rows: Iterator[tuple[int, list[str]]]


class RequiredColumns:
    """Recognizes a header by the columns that it must have: all, or with `any_one` just one."""

    def __init__(self, names: Sequence[str], any_one: bool) -> None:
        self._keys, self._any_one = set(map(name_key, names)), any_one
        self._shown = names[:1] if any_one else names

    def are_in(self, header: Iterable[str]) -> bool:
        """Return whether the header has the required columns, in any case and spacing."""
        found = self._keys.intersection(map(name_key, header))
        return found == self._keys or (bool(found) and self._any_one)

    def missing(self, path: object, remedy: str) -> MissingColumns:
        """Return the error for a table that has no such header."""
        columns = f"column{'s' * (len(self._shown) > 1)} {', '.join(self._shown)}"
        return MissingColumns(f"{name_of(path)}: found no header with the {columns}. {remedy}")


@contextmanager
def open_sheet(path: Path, wanted: RequiredColumns) -> Iterator[Grid]:
    """Open the sheet that is named after a `#`, or else the one visible sheet with the columns."""
    with requiring_extra("excel", path):
        from stream_fusion.formats.tables.workbooks import open_workbook
    file, name = split_sheet(path)
    with open_workbook(file) as sheets:
        chosen = [s for s in sheets if (s.name.lower() == name.lower() if name else s.is_visible)]
        if not chosen:
            names = ", ".join(repr(sheet.name) for sheet in sheets)
            raise FusionError(f"{file}: no sheet is named {name!r}. Pick from {names}.")
        found: list[tuple[Any, int]] = []
        for sheet in chosen:
            head = sheet.head(MAX_LINES_ABOVE_HEADER + 1)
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
        yield _make_grid(path, iter(rows))


def csv_grid(path: Path, head: list[str], rest: TextIO, wanted: RequiredColumns) -> Grid:
    """Read CSV as a grid, given its first lines in `head` and the others in `rest`."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    above, separator = _find_header(path, head, wanted)
    return _make_grid(path, _csv_rows(path, chain(head[above:], rest), separator, above))


def _find_header(path: Path, head: list[str], wanted: RequiredColumns) -> tuple[int, str]:
    """Find the header, and return the number of lines above it and the separator."""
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
    """Yield the header and then each row, with the number of the line on which it starts."""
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


def _make_grid(path: Path, rows: Iterator[tuple[int, list[str]]]) -> Grid:
    """Take the first row as the header, and skip blank rows and repeats of the header."""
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
                cells = _fit_to_header(path, row[0], cells, width, unnamed)
                row = row[0], cells
            # Files joined end to end repeat their header.
            if (cells[0].strip() or "".join(cells).strip()) and cells != given:
                yield row

    return Grid(header, header_line, filled())


def check_distinct(place: str, header: list[str]) -> None:
    """Raise an error if two columns have the same name."""
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise FusionError(f"{place}: two columns are named {repeated[0]!r}. Rename one.")


def _fit_to_header(
    path: Path, line: int, cells: list[str], width: int, unnamed: list[int]
) -> list[str]:
    """Pad or cut a row to the header's width, and raise an error if a value has no column."""
    if len(cells) == 1 < width and cells[0].strip():
        raise FusionError(
            f"{place_of(path, line)}: this line is not split into cells as the header is. If it is "
            "a note or a footer, remove it; if it is a row, give it the header's separator."
        )
    cells = cells + [""] * (width - len(cells))
    for column in chain(unnamed, range(width, len(cells))):
        if cells[column].strip():
            raise FusionError(
                f"{place_of(path, line)}: cell {column + 1} has no column name. Name its column in "
                "the header, or put quotes around a value that holds the separator."
            )
    return cells[:width]
