"""Read CSV: find its header and its separator, and have PyArrow split its rows into cells.

PyArrow is given a block of whole rows at a time, after their quotes have been checked. By itself it
would take the rest of the file for one cell after an unclosed quote.
"""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from stream_fusion.core.errors import FusionError
from stream_fusion.formats.io.file_names import place_of
from stream_fusion.formats.tables.arrow_columns import to_arrow, to_numpy
from stream_fusion.formats.tables.headers import RequiredColumns
from stream_fusion.formats.tables.table import Table
from stream_fusion.formats.tables.text_tables import TextBlock, text_table, unnamed_cell

SEPARATORS = ",;\t|"
MAX_CELL_CHARACTERS = 1 << 20

_BLOCK_CHARACTERS = 1 << 24
_LINE_BREAK = r"\r\n?|\n"
_OPEN_QUOTE = r'"[^"]*+(?:""[^"]*+)*'
_QUOTED = f'{_OPEN_QUOTE}"'


def read_csv(path: Path, head: list[str], rest: TextIO, wanted: RequiredColumns) -> Table:
    """Read CSV as a table, given its first lines in `head` and the others in `rest`."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    above, separator = _find_header(path, head, wanted)
    lines = chain(head[above:], rest)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        header = next(reader)
    except csv.Error as error:
        raise _bad_cell(path, above + 1, str(error)) from None
    body = _Body(path, lines, above + reader.line_num + 1, separator, len(header))
    return text_table(path, above + 1, header, body.blocks)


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


class _Body:
    """Reads the lines below the header."""

    def __init__(
        self, path: Path, lines: Iterator[str], first_line: int, separator: str, width: int
    ) -> None:
        self._path, self._lines, self._first_line = path, lines, first_line
        self._separator, self._width = separator, width
        ends = rf"{separator}\r\n"  # Any of these characters ends a cell.
        unquoted = f'(?! *")[^{ends}]*+'
        # The second choice skips all cells before the next quote at once.
        self._whole_cells = re.compile(f'(?:(?: *+{_QUOTED}|[^"]*|{unquoted})[{ends}])*')
        self._space_before_quote = re.compile(f"(?<![^{ends}]) *+({_QUOTED})")
        cell = f"(?:{_QUOTED}|{unquoted})(?![^{ends}])"
        blank = rf'(?:"\s*"|[^\S{ends}]*)(?![^{ends}])'
        self._named_then_blank_cells = re.compile(
            f"({cell}(?:[{separator}]{cell}){{{width - 1}}})((?:[{separator}]{blank})*)"
        )

    def blocks(self, most_rows: int) -> Iterator[TextBlock]:
        """Yield the rows in blocks of up to `most_rows`, each row in the header's width."""
        while lines := self._next_lines(most_rows):
            text = self._whole_rows(lines)
            if ' "' in text:  # PyArrow would take such a quote for part of the cell.
                text = self._space_before_quote.sub(r"\1", text)
            yield self._block(text, len(lines))
            self._first_line += len(lines)

    def _next_lines(self, most: int) -> list[str]:
        """Read up to `most` lines, and fewer if they are very long."""
        lines, size = [], 0
        for line in islice(self._lines, most):
            lines.append(line)
            if (size := size + len(line)) > _BLOCK_CHARACTERS:
                break
        return lines

    def _whole_rows(self, lines: list[str]) -> str:
        """Return the lines as one text, after adding those that finish a quoted cell."""
        rest, added = self._after_whole_cells("".join(lines)), 0
        while rest:
            is_open = re.fullmatch(f" *{_OPEN_QUOTE}", rest)
            if not (is_open and added < _BLOCK_CHARACTERS and (line := next(self._lines, ""))):
                text = "".join(lines) + "\n"
                before = text.removesuffix(self._after_whole_cells(text[:-1]))
                cause = "a quote is not closed" if is_open else "text follows a closing quote"
                first = self._first_line + len(re.findall(_LINE_BREAK, before))
                raise _bad_cell(self._path, first, cause)
            lines.append(line)
            rest, added = self._after_whole_cells(f'"{line}'), added + len(line)
        return "".join(lines)

    def _after_whole_cells(self, text: str) -> str:
        """Return the text from the first cell that is badly quoted, or "" if there is none."""
        return self._whole_cells.sub("", f"{text}\n", count=1) if '"' in text else ""

    def _block(self, text: str, line_count: int) -> TextBlock:
        """Split whole rows into cells, and find the line on which each row starts."""
        table, ragged = self._parse(text)
        is_ragged = np.zeros(len(table) + len(ragged), bool)
        is_ragged[[row.number - 1 for row in ragged]] = True
        breaks = np.zeros(len(is_ragged), np.intp)
        if len(is_ragged) < line_count:
            counts = (pyarrow.compute.count_substring_regex(c, _LINE_BREAK) for c in table.columns)
            breaks[~is_ragged] = sum(map(to_numpy, counts))
            breaks[is_ragged] = [len(re.findall(_LINE_BREAK, row.text)) for row in ragged]
        lines = self._first_line + np.arange(len(breaks)) + breaks.cumsum() - breaks
        if ragged:
            fitted, _ = self._parse("".join(map(self._fit_to_header, ragged, lines[is_ragged])))
            order = is_ragged.argsort(kind="stable").argsort()
            table = pa.concat_tables([table, fitted]).take(to_arrow(order))
        cells = pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks])
        if (too_long := to_numpy(pyarrow.compute.utf8_length(cells)) > MAX_CELL_CHARACTERS).any():
            raise _bad_cell(self._path, lines[too_long.argmax() % len(lines)], "a cell is too long")
        return TextBlock(lines, cells)

    def _parse(self, text: str) -> tuple[pa.Table, list[pyarrow.csv.InvalidRow]]:
        """Return the rows that have as many cells as the header, and the others as text."""
        ragged: list[pyarrow.csv.InvalidRow] = []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        names = list(map(str, range(self._width)))
        data = text.encode("utf-8-sig")  # PyArrow drops one byte order mark, so none of the text.
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
        return table, ragged

    def _fit_to_header(self, row: pyarrow.csv.InvalidRow, line: int) -> str:
        """Pad or cut a row to the header's width, and raise an error if a value has no column."""
        if row.actual_columns == 1 and not re.fullmatch(r'"\s*"|\s*', row.text):
            raise FusionError(
                f"{place_of(self._path, line)}: this line is not split into cells as the header "
                "is. If it is a note or a footer, remove it; if it is a row, give it the header's "
                "separator."
            )
        if row.actual_columns < self._width:
            return f"{row.text}{self._separator * (self._width - row.actual_columns)}\n"
        match = self._named_then_blank_cells.match(row.text)
        assert match
        if match.end() < len(row.text):
            raise unnamed_cell(self._path, line, self._width + match[2].count(self._separator))
        return f"{match[1]}\n"


def _bad_cell(path: Path, line: int, cause: str) -> FusionError:
    return FusionError(
        f"{place_of(path, line)}: {cause}. Put quotes around the whole cell, double any quote "
        f"within it, and keep it under {MAX_CELL_CHARACTERS:,} characters."
    )
