"""Write Excel workbooks. Text is stored as text, so that none is run or rewritten."""

from datetime import date
from decimal import Decimal
from pathlib import Path
from re import Pattern
from tempfile import TemporaryDirectory
from typing import Any

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from stream_fusion.core.errors import FusionError
from stream_fusion.core.json_codec import as_text
from stream_fusion.formats.io.output import replacing
from stream_fusion.formats.tables.row_types import Columns, Rows
from stream_fusion.formats.tables.spreadsheet import CELL_LENGTH, fits_a_cell, guard

_MOST_ROWS, _MOST_COLUMNS, _DIGITS, _FIRST_YEAR = 1_048_575, 16_384, 15, 1901
_NUMBER_FORMATS = {"text": "@", "date": "yyyy-mm-dd", "timestamp": "yyyy-mm-dd hh:mm:ss"}
_WIDTH = 20


def write_workbook(path: Path, columns: Columns, rows: Rows, risky: Pattern[str]) -> None:
    """Write a table as a workbook of one sheet, or raise an error if it exceeds Excel's limits."""
    if len(columns) > _MOST_COLUMNS:
        raise _too_large(path, f"has at most {_MOST_COLUMNS:,} columns")
    with replacing(path) as file, TemporaryDirectory() as scratch:
        options = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
        book = xlsxwriter.Workbook(file, options | {"tmpdir": scratch})
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        styles = {kind: book.add_format({"num_format": f}) for kind, f in _NUMBER_FORMATS.items()}
        places = {name: place for place, name in enumerate(columns)}
        for name, place in places.items():
            # What is typed into a column of text stays text too.
            sheet.set_column(place, place, _WIDTH, styles.get(columns[name]))
            sheet.write_string(0, place, name, bold)
        number = 0
        for number, row in enumerate(rows, 1):
            if number > _MOST_ROWS:
                raise _too_large(path, f"has at most {_MOST_ROWS:,} rows")
            for name, cell in row.items():
                if cell is None:
                    continue
                if columns[name] != "text" and _is_held_exactly(cell):
                    sheet.write(number, places[name], cell)
                    continue
                text = cell.isoformat() if isinstance(cell, date) else as_text(cell)
                # Readers drop the apostrophe of a sheet that was CSV once, so a real one needs two.
                text = guard(text, risky) if text.startswith("'") else text
                if not fits_a_cell(text):
                    limit = f"has at most {CELL_LENGTH:,} characters in a cell"
                    raise _too_large(path, f"{limit}, and {name!r} in row {number + 1} has more")
                sheet.write_string(number, places[name], text, styles["text"])
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, number, len(columns) - 1)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None


def _is_held_exactly(cell: Any) -> bool:
    """Return whether Excel can store this date or number without changing it."""
    if isinstance(cell, date):
        return cell.year >= _FIRST_YEAR
    return not isinstance(cell, Decimal) and abs(cell) < 10**_DIGITS


def _too_large(path: Path, limit: str) -> FusionError:
    return FusionError(f"{path}: a workbook {limit}. Write .parquet or .csv in its place.")
