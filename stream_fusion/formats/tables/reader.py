"""Open a table in whatever format it has: CSV, JSON Lines, a workbook or Parquet.

Each reader is imported when it is needed, so that a command without tables does not load PyArrow.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from re import Pattern
from typing import Any

from stream_fusion.core import notes, progress
from stream_fusion.core.names import KnownNames
from stream_fusion.formats.io.extras import requiring_extra
from stream_fusion.formats.io.file_names import input_format
from stream_fusion.formats.io.text_input import open_text
from stream_fusion.formats.tables.headers import (
    MAX_LINES_ABOVE_HEADER,
    RequiredColumns,
    check_distinct,
)
from stream_fusion.formats.tables.json_rows import InMemoryRows, json_rows
from stream_fusion.formats.tables.spreadsheet import FORMULAS, unguard
from stream_fusion.formats.tables.table import Row, Table, TextRow
from stream_fusion.fusion.config_notes import listed

Source = Path | InMemoryRows | Table


@contextmanager
def open_table(
    path: Source, required: Sequence[str], *, any_one: bool = False, of_clusters: bool = False
) -> Iterator[Table | Iterator[Row]]:
    """Open a source as a table or, if it is JSON Lines or dicts, as rows.

    A header must have all `required` columns or, with `any_one`, one of them. `of_clusters` says
    that dead letters in the file must come from the clusters topic.
    """
    wanted = RequiredColumns(required, any_one)
    if isinstance(path, InMemoryRows):
        yield json_rows(path, path.json_lines(), required, of_clusters)
    elif isinstance(path, Table):
        yield _check_header(path, wanted)
    elif (kind := input_format(path)) == "parquet":
        from stream_fusion.formats.tables.parquet import read_parquet

        with progress.showing(f"Reading {path}"):
            yield _check_header(read_parquet(path), wanted)
    elif kind == "xlsx":
        with requiring_extra("excel", path):
            from stream_fusion.formats.tables.workbooks import open_sheet
        with open_sheet(path, wanted) as table:
            yield table
    else:
        with open_text(path) as file:
            head = list(islice(file, MAX_LINES_ABOVE_HEADER + 1))
            if kind == "jsonl" or "".join(head).lstrip().startswith("{"):
                yield json_rows(path, chain(head, file), required, of_clusters)
            else:
                from stream_fusion.formats.tables.csv_files import read_csv

                yield read_csv(path, head, file, wanted)


def read_rows(path: Source, required: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Row]:
    """Yield each row that is not empty.

    The `required` and `optional` columns are found in any case and spacing, and get the names given
    here. A table's other columns are not read, and get a note.
    """
    known = KnownNames([*required, *optional])
    with open_table(path, required) as table:
        yield from named_rows(noting_unused(path, table, known), known)


def noting_unused(
    path: Source, table: Table | Iterator[Row], known: KnownNames
) -> Table | Iterator[Row]:
    """Return what `open_table` gave, and note the columns that are not known.

    Rows of JSON have no header, so their note comes after the last of them.
    """

    def rows(items: Iterator[Row]) -> Iterator[Row]:
        fields: dict[str, Any] = {}
        for row in items:
            fields |= row.cells
            yield row
        note_unused(path, [name for name in fields if not known.knows(name)])

    if not isinstance(table, Table):
        return rows(table)
    note_unused(path, [name for name in table.header if not known.knows(name)])
    return table


def note_unused(path: object, columns: Sequence[str]) -> None:
    """Note that these columns of a file are not used, as one may be misspelled."""
    if named := list(filter(None, columns)):
        notes.note(f"{path}: these columns are not used: {listed(named)}.")


def named_rows(table: Table | Iterator[Row], known: KnownNames) -> Iterator[Row]:
    """Yield the rows of what `open_table` gave, as `read_rows` does."""
    if isinstance(table, Table):
        yield from table.rows(known_columns(table, known))
        return
    names_of: dict[tuple[str, ...], list[str]] = {}
    for line, item in table:
        if (given := tuple(item)) not in names_of:
            names_of[given] = known.header(given)
        yield Row(line, dict(zip(names_of[given], item.values(), strict=True)))


def known_columns(table: Table, known: KnownNames) -> dict[str, str]:
    """Map each of the table's columns that is known to its known name."""
    used = list(filter(known.knows, table.header))
    return dict(zip(used, known.header(used), strict=True))


def unguarded(row: Row, risky: Pattern[str] = FORMULAS) -> dict[str, Any]:
    """Return a row's cells without the apostrophes that escape them for spreadsheets."""
    if not isinstance(row, TextRow):
        return row.cells
    return {name: unguard(cell, risky) for name, cell in row.cells.items()}


def _check_header(table: Table, wanted: RequiredColumns) -> Table:
    """Return the table, or raise an error if a required column is missing or a name repeats."""
    if not wanted.are_in(table.header):
        raise wanted.missing(table, f"Its first are {', '.join(map(repr, table.header[:20]))}.")
    check_distinct(str(table), table.header)
    return table
