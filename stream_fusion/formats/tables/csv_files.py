"""Read CSV: find its header and its separator, and split its lines into cells.

Python's `csv` module does the splitting. PyArrow's reader would take the rest of the file for one
cell after an unclosed quote. It also refuses short rows and a space before a quote, and cannot say
on which line a row starts.
"""

import csv
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TextIO

from stream_fusion.core.errors import FusionError
from stream_fusion.formats.io.file_names import place_of
from stream_fusion.formats.tables.headers import RequiredColumns
from stream_fusion.formats.tables.table import Table
from stream_fusion.formats.tables.text_tables import TextRows, text_table

SEPARATORS = ",;\t|"
MAX_CELL_CHARACTERS = 1 << 20


def read_csv(path: Path, head: list[str], rest: TextIO, wanted: RequiredColumns) -> Table:
    """Read CSV as a table, given its first lines in `head` and the others in `rest`."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    above, separator = _find_header(path, head, wanted)
    return text_table(path, _csv_rows(path, chain(head[above:], rest), separator, above))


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


def _csv_rows(path: Path, lines: Iterable[str], separator: str, above: int) -> TextRows:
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
