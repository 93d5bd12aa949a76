"""Read a sheet of an Excel workbook as a table of text."""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers import expat
from zipfile import BadZipFile, ZipFile
from zipfile import Path as ZipPath

import numpy as np
import pyarrow as pa
from openpyxl.reader.excel import ExcelReader

from stream_fusion.core import progress
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.io.expansion import BYTES_PER_CELL, DECODED, UNPACKED, Budget
from stream_fusion.formats.io.file_names import split_sheet
from stream_fusion.formats.tables.headers import MAX_LINES_ABOVE_HEADER, RequiredColumns
from stream_fusion.formats.tables.sheet_layout import SheetLayout
from stream_fusion.formats.tables.table import Table
from stream_fusion.formats.tables.text_tables import TextBlock, text_table
from stream_fusion.formats.tables.workbook_cells import cell_text

_REMEDY_FOR_SIZE = "Check that it is the right file. If it is, save the sheet as CSV."
_GAPS = "the gaps between its cells"  # They take no memory, but openpyxl visits each one.
_DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, ParseError, expat.ExpatError),
    *(LookupError, OSError, TypeError, ValueError),  # openpyxl has no errors of its own for it.
)


TextRows = Iterator[tuple[int, list[str]]]  # Each row's number and its cells.
Cells = dict[int, str]  # A row's cells that are not blank, by column. The first column is 0.


@contextmanager
def open_sheet(path: Path, wanted: RequiredColumns) -> Iterator[Table]:
    """Open the sheet that is named after a `#`, or else the one visible sheet with the columns."""
    file, name = split_sheet(path)
    with open_workbook(file) as sheets:
        chosen = [s for s in sheets if (s.name.lower() == name.lower() if name else s.is_visible)]
        if not chosen:
            names = ", ".join(repr(sheet.name) for sheet in sheets)
            raise FusionError(f"{file}: no sheet is named {name!r}. Pick from {names}.")
        found: list[tuple[Sheet, int]] = []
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
        rows = iter(progress.counted(sheet.rows(str(path), line), f"Reading {path}", sheet.length))
        yield text_table(path, *next(rows), partial(_blocks, rows))


def _blocks(rows: TextRows, most_rows: int) -> Iterator[TextBlock]:
    """Yield the rows in blocks of up to `most_rows`."""
    while some := list(islice(rows, most_rows)):
        lines, texts = zip(*some, strict=True)
        cells = chain.from_iterable(zip(*texts, strict=True))
        yield TextBlock(np.array(lines), pa.array(cells, pa.string()))


class Sheet:
    """Reads the cells of one sheet as text, within the limits on how far a file may expand."""

    def __init__(self, path: Path, sheet: Any, xml: ZipPath, budget: Budget) -> None:
        self._path, self._sheet, self._xml, self._budget = path, sheet, xml, budget
        self.name: str = sheet.title
        self.is_visible: bool = sheet.sheet_state == "visible"
        self.length: int | None = sheet.max_row
        sheet.reset_dimensions()  # Some programs state a wrong size.

    def head(self, count: int) -> list[tuple[int, list[str]]]:
        """Return the number and the texts of each filled row among the first ones."""
        return [(line, list(cells.values())) for line, cells in self._filled_rows(1, count)]

    def _filled_rows(
        self, first: int, last: int, width: int | None = None
    ) -> Iterator[tuple[int, Cells]]:
        """Yield the number and the filled cells of each row in this range that has any."""
        with _reporting_damage(self._path):
            for line, row in enumerate(self._sheet.iter_rows(first, last, 1, width), first):
                if width is None:  # Else the whole range has been charged in advance.
                    self._budget.spend(len(row), _GAPS)
                cells = {}
                for column, cell in enumerate(row):
                    if cell.value is not None:
                        text = cell_text(cell)
                        self._budget.spend(len(text), "the text that its cells repeat")
                        if text.strip():
                            cells[column] = text
                if cells:
                    yield line, cells

    def rows(self, place: str, first: int) -> TextRows:
        """Yield the header in row `first`, and then the filled rows, in the header's columns."""
        columns: dict[int, int] = {}
        before: list[str] = []
        for line, cells in self._unmerged_rows(place, first):
            # The first column may go unnamed: pandas and R put row numbers there.
            columns = columns or {column: at for at, column in enumerate(sorted({0, *cells}))}
            self._budget.spend(len(columns) * BYTES_PER_CELL, "its blank cells")
            row = [""] * len(columns)
            for column, text in cells.items():
                if column not in columns:
                    raise FusionError(
                        f"{place}, row {line}: cell {column + 1} has no column name. Name its "
                        "column in the header."
                    )
                row[columns[column]] = text
            if len(cells) == 1 and _is_note(row, before):
                raise FusionError(
                    f"{place}, row {line}: this looks like a note or a footer, with words in one "
                    "cell and nothing in the others. Remove it."
                )
            before = row
            yield line, row

    def _unmerged_rows(self, place: str, first: int) -> Iterator[tuple[int, Cells]]:
        """Yield the rows that have a value of their own, with those of merged cells above them."""
        with _reporting_damage(self._path), self._xml.open("rb") as xml:
            layout = SheetLayout(xml, place, first)
        self._budget.spend(layout.last_row * layout.last_column, _GAPS)
        above: dict[int, tuple[int, str]] = {}  # By column: the merge's last row, and its text.
        for line, cells in self._filled_rows(first, layout.last_row, layout.last_column):
            above = {column: merge for column, merge in above.items() if merge[0] >= line}
            for column, (_, text) in above.items():
                self._budget.spend(len(text) + BYTES_PER_CELL, "its merged cells")
                cells[column] = text
            for column, last in layout.merges.pop(line, ()):
                if column in cells:
                    above[column] = last, cells[column]
            yield line, cells


@contextmanager
def open_workbook(path: Path) -> Iterator[list[Sheet]]:
    """Open a workbook's sheets, after checking that the file does not expand too far."""
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # It warns of parts that it skips.
        with _reporting_damage(path):
            budget = Budget(path, path.stat().st_size, UNPACKED, _REMEDY_FOR_SIZE)
            with ZipFile(file) as archive:
                budget.spend(sum(part.file_size for part in archive.infolist()), "unpacking")
            reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
            reader.read()
            parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
        cells = Budget(path, path.stat().st_size, DECODED, _REMEDY_FOR_SIZE)
        with closing(reader.wb) as book:
            yield [
                Sheet(path, sheet, ZipPath(reader.archive, parts[sheet.title]), cells)
                for sheet in book.worksheets
            ]


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Turn the errors that a damaged workbook causes in the block into one `FusionError`."""
    try:
        yield
    except _DAMAGE:
        raise FusionError(
            f"{path}: this is no .xlsx workbook, or it is damaged or has a password. Open it in a "
            "spreadsheet, and save it as an Excel workbook without one."
        ) from None


def _is_note(cells: list[str], row_before: list[str]) -> bool:
    """Return whether a row's only cell has several words, where the row above has at most one."""
    if len(row_before) - row_before.count("") < 2:
        return False
    return any(
        len(cell.split()) > 1 >= len(above.split())
        for cell, above in zip(cells, row_before, strict=False)
    )
