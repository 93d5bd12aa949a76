"""Write tables as CSV, Parquet or an Excel workbook, according to the file's name."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path
from re import Pattern

from stream_fusion.core.json_codec import encode
from stream_fusion.formats.io.extras import requiring_extra
from stream_fusion.formats.io.file_names import STANDARD_STREAM, Format, output_format
from stream_fusion.formats.io.output import create
from stream_fusion.formats.tables.row_types import Columns, Rows
from stream_fusion.formats.tables.spreadsheet import FORMULAS, FORMULAS_AND_REWRITES, write_csv

TABLES: tuple[Format, ...] = "csv", "parquet", "xlsx"

Writer = Callable[[Path, Columns, Rows, Pattern[str]], None]


def write_table(path: Path, columns: Columns, rows: Rows, is_form: bool = False) -> None:
    """Write a table in the format that the path implies.

    `is_form` says that a person will fill it in and save it again, so more cells are escaped.
    """
    writer_for(path)(path, columns, rows, FORMULAS_AND_REWRITES if is_form else FORMULAS)


def writer_for(path: Path) -> Writer:
    """Return the writer for a path's format, or raise an error if its extra is not installed."""
    match output_format(path, *TABLES):
        case "parquet":
            from stream_fusion.formats.tables.parquet import write_parquet

            return write_parquet
        case "xlsx":
            with requiring_extra("excel", path):
                from stream_fusion.formats.tables.workbook_output import write_workbook
            return write_workbook
    return _write_csv


def checked_format(path: Path, *allowed: Format) -> Format:
    """Return a path's output format, so that an unwritable one fails before any work is done."""
    if (found := output_format(path, *allowed)) != "jsonl":
        writer_for(path)
    return found


def _write_csv(path: Path, columns: Columns, rows: Rows, risky: Pattern[str]) -> None:
    """Write CSV, with a byte order mark only if the file is a form or is not all ASCII.

    Excel needs the mark to recognize UTF-8, but other readers may trip on it.
    """
    names, rows = list(columns), list(rows)
    needs_mark = risky is FORMULAS_AND_REWRITES or not encode([names, rows]).isascii()
    with create(path, "utf-8-sig" if needs_mark and path != STANDARD_STREAM else "utf-8") as file:
        write_csv(file, chain([names], (list(map(row.get, names)) for row in rows)), risky)
