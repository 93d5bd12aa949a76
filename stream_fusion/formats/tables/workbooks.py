"""Read Excel workbooks. A cell becomes the text that it would be in a clean CSV file."""

import re
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import takewhile
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers import expat
from zipfile import BadZipFile, ZipFile

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.cell import range_boundaries
from openpyxl.worksheet._reader import WorkSheetParser

from stream_fusion.core.errors import FusionError
from stream_fusion.formats.io.expansion import BYTES_PER_CELL, DECODED, UNPACKED, Budget
from stream_fusion.formats.tables.columnar import iso_text

_DIGITS = 15  # All that Excel keeps of a number.
_ZERO_PADDED = re.compile(r"0[0 -]*0")  # As for a postcode: 00000, or 00000-0000.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")  # Excel escapes what XML cannot hold.
_REMEDY_FOR_SIZE = "Check that it is the right file. If it is, save the sheet as CSV."
_DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, ParseError, expat.ExpatError),
    *(LookupError, OSError, TypeError, ValueError),  # openpyxl has no errors of its own for it.
)


Cells = dict[int, str]  # A row's cells that are not blank, by column. The first column is 0.


class Sheet:
    """Reads a sheet at the cost of the cells that it stores, however far apart they lie."""

    def __init__(self, path: Path, sheet: Any) -> None:
        self._path, self._sheet = path, sheet
        self.name: str = sheet.title
        self.is_visible: bool = sheet.sheet_state == "visible"
        self.length: int | None = sheet.max_row
        self._budget = Budget(path, path.stat().st_size, DECODED, _REMEDY_FOR_SIZE)

    def head(self, count: int) -> list[tuple[int, list[str]]]:
        """Return the number and the texts of each filled row among the first ones."""
        rows = takewhile(lambda row: row[0] <= count, self._stored_rows())
        return [(line, list(cells.values())) for line, cells in rows if cells]

    def _stored_rows(self) -> Iterator[tuple[int, Cells]]:
        """Yield the number and the filled cells of each row that the file stores.

        openpyxl's `iter_rows` would fill the gaps, with up to 16,384 blank cells in each row.
        """
        sheet, book = self._sheet, self._sheet.parent
        with _reporting_damage(self._path), sheet._get_source() as source:
            parser = WorkSheetParser(
                source,
                sheet._shared_strings,
                data_only=True,
                epoch=book.epoch,
                date_formats=book._date_formats,
                timedelta_formats=book._timedelta_formats,
            )
            for line, stored in parser.parse():
                cells = {}
                for cell in stored:
                    if cell["value"] is not None:
                        text = _text(ReadOnlyCell(sheet, **cell))
                        self._budget.spend(len(text), "the text that its cells repeat")
                        if text.strip():
                            cells[cell["column"] - 1] = text
                yield line, cells

    def rows(self, place: str, first: int) -> Iterator[tuple[int, list[str]]]:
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
        merges = self._merges(place, first)
        above: dict[int, tuple[int, str]] = {}  # By column: the merge's last row, and its text.
        for line, cells in self._stored_rows():
            if line < first or not cells:
                continue
            above = {column: merge for column, merge in above.items() if merge[0] >= line}
            for column, (_, text) in above.items():
                self._budget.spend(len(text) + BYTES_PER_CELL, "its merged cells")
                cells[column] = text
            for column, last in merges.pop(line, ()):
                if column in cells:
                    above[column] = last, cells[column]
            yield line, cells

    def _merges(self, place: str, first: int) -> dict[int, list[tuple[int, int]]]:
        """Return the column and the last row of each merged range, by its first row.

        The XML is parsed here because openpyxl's read-only mode leaves merged ranges out. That mode
        also takes a formula that was never calculated for a blank cell, so such a formula is
        refused here.
        """
        merges: dict[int, list[tuple[int, int]]] = defaultdict(list)
        cell: dict[str, str] = {}
        pending = None

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal cell, pending
            match tag.rpartition(":")[2]:
                case "c" | "row" | "mergeCells" if pending:
                    raise _uncalculated(place, pending)
                case "c":
                    cell = attributes
                case "f" if cell.get("t") != "str" and _row_of(cell) >= first:
                    pending = cell["r"]
                case "v" if pending:
                    parser.CharacterDataHandler = calculated
                case "mergeCell":
                    column, top, _, last = range_boundaries(attributes["ref"])
                    merges[top].append((column - 1, last))

        def calculated(text: str) -> None:
            nonlocal pending
            pending = parser.CharacterDataHandler = None

        parser = expat.ParserCreate()
        parser.StartElementHandler = start
        with _reporting_damage(self._path), self._sheet._get_source() as source:
            parser.ParseFile(source)
        if pending:
            raise _uncalculated(place, pending)
        return merges


@contextmanager
def open_workbook(path: Path) -> Iterator[list[Sheet]]:
    """Open a workbook's sheets, after checking that the file does not expand too far."""
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # It warns of parts that it skips.
        with _reporting_damage(path):
            budget = Budget(path, path.stat().st_size, UNPACKED, _REMEDY_FOR_SIZE)
            with ZipFile(file) as archive:
                budget.spend(sum(part.file_size for part in archive.infolist()), "unpacking")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            yield [Sheet(path, sheet) for sheet in book.worksheets]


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


def _row_of(cell: dict[str, str]) -> int:
    """Return the row number in a cell's reference, such as 7 for B7, or 0 if it has none."""
    return int(re.sub(r"\D", "", cell.get("r", "")) or 0)


def _uncalculated(place: str, cell: str) -> FusionError:
    return FusionError(
        f"{place}, cell {cell}: its formula has never been calculated. Open the workbook in a "
        "spreadsheet and save it, or put values in the place of the formulas."
    )


def _text(cell: Any) -> str:
    """Return a cell's value as text, whatever its type."""
    match value := cell.value:
        case str():
            return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
        case bool():
            return str(value).lower()
        case date() | time():
            return iso_text(value)
        case timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return number_text(value, cell.number_format)


def number_text(number: float, number_format: str = "General") -> str:
    """Return a number as text, with the leading zeros that its format shows.

    A number that may have lost digits gets an exponent, as in Excel, and so is refused as an id.

    >>> number_text(17.0), number_text(0.1 + 0.2), number_text(501, "00000"), number_text(4.0001e15)
    ('17', '0.3', '00501', '4.0001E+15')
    """
    if abs(number) >= 10**_DIGITS:
        return f"{Decimal(repr(number)).normalize():E}"
    text = f"{Decimal(f'{number:.{_DIGITS}g}'):f}"
    pattern = re.sub(r'[\\"]', "", number_format)
    if text.isdigit() and _ZERO_PADDED.fullmatch(pattern) and len(text) <= pattern.count("0"):
        digits = iter(text.zfill(pattern.count("0")))
        return "".join(next(digits) if mark == "0" else mark for mark in pattern)
    return text
