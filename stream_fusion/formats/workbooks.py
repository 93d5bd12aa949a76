"""Reading Excel workbooks. A cell becomes the text that it would be in a clean CSV file."""

import re
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers import expat
from zipfile import BadZipFile

import openpyxl
from openpyxl.utils.cell import range_boundaries

from stream_fusion.errors import FusionError
from stream_fusion.formats.columnar import iso_text

_DIGITS = 15  # All that Excel keeps of a number.
_ZERO_PADDED = re.compile(r"0[0 -]*0")  # As for a postcode: 00000, or 00000-0000.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")  # Of what XML cannot hold.
_DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, ParseError, expat.ExpatError),
    *(LookupError, OSError, TypeError, ValueError),  # openpyxl has no errors of its own for it.
)


class Sheet:
    def __init__(self, path: Path, sheet: Any) -> None:
        self._path, self._sheet = path, sheet
        self.name: str = sheet.title
        self.is_visible: bool = sheet.sheet_state == "visible"
        self.length: int | None = sheet.max_row
        sheet.reset_dimensions()  # Many programs state them wrongly.

    def head(self, count: int) -> list[list[str]]:
        return list(self._texts(max_row=count))

    def _texts(self, **bounds: int) -> Iterator[list[str]]:
        with _explained(self._path):
            yield from (list(map(_text, row)) for row in self._sheet.iter_rows(**bounds))

    def rows(self, place: str, first: int) -> Iterator[tuple[int, list[str]]]:
        """From this row on. A cell that is merged with those below it counts for each of them."""
        merges = self._merges(place, first)
        above: dict[int, tuple[int, str]] = {}  # By column: the merge's last row, and its text.
        before: list[str] = []
        for line, cells in enumerate(self._texts(min_row=first), first):
            for column, last in merges.pop(line, ()):
                above[column] = last, cells[column] if column < len(cells) else ""
            for column, (last, text) in list(above.items()):
                cells += [""] * (column + 1 - len(cells))
                cells[column] = text
                if line >= last:
                    del above[column]
            if _is_note(cells, before):
                raise FusionError(
                    f"{place}, row {line}: this looks like a note or a footer, with words in one "
                    "cell and nothing in the others. Remove it."
                )
            before = cells if any(cells) else before
            yield line, cells

    def _merges(self, place: str, first: int) -> dict[int, list[tuple[int, int]]]:
        """By first row, each one's column and last row. openpyxl's quick mode leaves these out.

        It also takes a formula that was never calculated for a blank cell, which is refused here.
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
        with _explained(self._path), self._sheet._get_source() as source:
            parser.ParseFile(source)
        if pending:
            raise _uncalculated(place, pending)
        return merges


@contextmanager
def open_workbook(path: Path) -> Iterator[list[Sheet]]:
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # Of styles and other parts it skips.
        with _explained(path):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            yield [Sheet(path, sheet) for sheet in book.worksheets]


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise FusionError(
            f"{path}: this is no .xlsx workbook, or it is damaged or has a password. Open it in a "
            "spreadsheet, and save it as an Excel workbook without one."
        ) from None


def _is_note(cells: list[str], row_before: list[str]) -> bool:
    """Several words by themselves, in a column that has single ones."""
    if len(cells) - cells.count("") != 1 or len(row_before) - row_before.count("") < 2:
        return False
    return any(
        len(cell.split()) > 1 >= len(above.split())
        for cell, above in zip(cells, row_before, strict=False)
    )


def _row_of(cell: dict[str, str]) -> int:
    return int(re.sub(r"\D", "", cell.get("r", "")) or 0)


def _uncalculated(place: str, cell: str) -> FusionError:
    return FusionError(
        f"{place}, cell {cell}: its formula has never been calculated. Open the workbook in a "
        "spreadsheet and save it, or put values in the place of the formulas."
    )


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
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
    """One that may have lost digits is written as Excel shows it, and so is refused as an id.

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
