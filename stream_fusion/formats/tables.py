"""The one reader of CSV and JSON Lines, plain or gzipped, as users really save them."""

import csv
import gzip
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import msgspec
import numpy as np

from stream_fusion.errors import FusionError, InvalidItem
from stream_fusion.formats.dead_letters import is_letter, refused_input
from stream_fusion.formats.json_items import load_json
from stream_fusion.records.names import KnownNames, name_key

SEPARATORS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 50
MAX_CELL_CHARACTERS = 1 << 20


class MissingColumns(FusionError):
    """No line of a CSV file names the columns that are needed."""


@dataclass(frozen=True)
class GivenRows:
    """Rows that a Python caller passes in place of a file. They are read as JSON Lines is."""

    name: str
    rows: Iterable[Mapping[str, Any]]

    def __str__(self) -> str:
        return self.name


Source = Path | GivenRows


class Row(NamedTuple):
    line: int
    cells: dict[str, Any]


class LetterRow(Row):
    """What a dead letter holds."""


class Grid(NamedTuple):
    """A CSV file: its header, and each row's line number and cells, as many as the header's."""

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
                yield Row(line, {name: cell for name, cell in trimmed if name and cell})
            return
        names_of: dict[tuple[str, ...], list[str]] = {}
        for line, item in table:
            if (given := tuple(item)) not in names_of:
                names_of[given] = known.header(given)
            yield Row(line, dict(zip(names_of[given], item.values(), strict=True)))


@contextmanager
def open_table(
    path: Source, required: Sequence[str], *, any_one: bool = False, of_clusters: bool = False
) -> Iterator[Grid | Iterator[Row]]:
    """A CSV file's grid, or a JSON Lines file's objects. With `any_one`, one column will do."""
    if isinstance(path, GivenRows):
        yield _json_rows(path, _as_json_lines(path), required, of_clusters)
        return
    with open_text(path) as file:
        head = list(islice(file, MAX_LINES_ABOVE_HEADER + 1))
        named_json = {".json", ".jsonl", ".ndjson"} & set(map(str.lower, path.suffixes[-2:]))
        if named_json or "".join(head).lstrip().startswith("{"):
            yield _json_rows(path, chain(head, file), required, of_clusters)
        else:
            yield _grid(path, head, file, required, any_one)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise FusionError(
            f"{path}: this is not UTF-8 text. Save it as UTF-8 (in Excel, as 'CSV UTF-8')."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise FusionError(
            f"{path}: the gzip file is cut short or damaged. Copy it again."
        ) from None


@contextmanager
def at_line(path: Source, line: int) -> Iterator[None]:
    """Adds the place to the error of an unusable row."""
    try:
        yield
    except InvalidItem as error:
        raise FusionError(f"{place_of(path, line)}: {error}") from None


def place_of(path: Source, line: int) -> str:
    return f"{path}, {'line' if isinstance(path, Path) else 'row'} {line}"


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


def _grid(
    path: Path, head: list[str], rest: TextIO, required: Sequence[str], any_one: bool
) -> Grid:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    above, separator = _find_header(path, head, required, any_one)
    rows = _csv_rows(path, chain(head[above:], rest), separator, above)
    header = [name.strip() for name in next(rows)[1]]
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise FusionError(
            f"{path}, line {above + 1}: two columns are named {repeated[0]!r}. Rename one."
        )
    return Grid(header, above + 1, rows)


def _find_header(
    path: Path, head: list[str], required: Sequence[str], any_one: bool
) -> tuple[int, str]:
    """The number of lines above the header, and the separator."""
    wanted = set(map(name_key, required))
    for above, text in enumerate(head):
        for separator in SEPARATORS:
            start = [text[:MAX_CELL_CHARACTERS]]
            names = next(csv.reader(start, delimiter=separator, skipinitialspace=True), [])
            found = wanted.intersection(map(name_key, names))
            if found == wanted or (found and any_one):
                return above, separator
    required = required[:1] if any_one else required
    raise MissingColumns(
        f"{path}: found no header with the column{'s' * (len(required) > 1)} "
        f"{', '.join(required)}. Name the columns in the first line, separated by commas, "
        "semicolons, tabs or bars."
    )


def _csv_rows(
    path: Path, lines: Iterable[str], separator: str, above: int
) -> Iterator[tuple[int, list[str]]]:
    """The header, then the rows."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        header = next(reader)
        yield line, header
        width = len(header)
        # The first column may go unnamed: pandas and R put row numbers there.
        unnamed = [place for place in range(1, width) if not header[place].strip()]
        line = above + reader.line_num + 1
        for cells in reader:
            if len(cells) != width or unnamed:
                cells = _fit(f"{path}, line {line}", cells, width, unnamed)
            # Files joined end to end repeat their header.
            if (cells[0].strip() or "".join(cells).strip()) and cells != header:
                yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise FusionError(
            f"{path}, line {line}: {error}. Put quotes around the whole cell, double any quote "
            f"within it, and keep it under {MAX_CELL_CHARACTERS:,} characters."
        ) from None


def _fit(place: str, cells: list[str], width: int, unnamed: list[int]) -> list[str]:
    if len(cells) == 1 < width and cells[0].strip():
        raise FusionError(
            f"{place}: this line is not split into cells as the header is. If it is a note or a "
            "footer, remove it; if it is a row, give it the header's separator."
        )
    cells = cells + [""] * (width - len(cells))
    for column in chain(unnamed, range(width, len(cells))):
        if cells[column].strip():
            raise FusionError(
                f"{place}: cell {column + 1} has no column name. Name its column in the header, "
                "or put quotes around a value that holds the separator."
            )
    return cells[:width]
