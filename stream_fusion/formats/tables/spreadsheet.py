"""Escape CSV cells, so that text stays text in a spreadsheet and reads back unchanged.

A cell that a spreadsheet would run as a formula gets an apostrophe in front. In a sheet that will
be saved again, so does one that it would rewrite, such as 00501, 1-2 or 2:55 PM.
"""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

from stream_fusion.core.json_codec import as_text
from stream_fusion.values.meaning import Value

_NEGATIVE_NUMBER = r"-\d*(\.\d*)?(e[+-]?\d+)?\Z"
_FORMULA = rf"(?!{_NEGATIVE_NUMBER})\s*[=+\-@\uff1d\uff0b\uff0d\uff20]"
_SHORT_INTEGER = r"(-?[1-9]\d{0,10}|0)\Z"
_FIGURES = r"[\d\s.,:/()%$€£+\-etapm]{0,40}"  # The letters are those of 1E5 and 2:55 PM.
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_REWRITTEN = rf"(?!{_SHORT_INTEGER})(true|false|(?=.{{0,40}}\d){_FIGURES}({_MONTH}{_FIGURES})?)\Z"

CELL_LENGTH = 32_767  # Excel's limit, in UTF-16 units.
FORMULAS = re.compile(rf"'*{_FORMULA}", re.IGNORECASE)
FORMULAS_AND_REWRITES = re.compile(rf"'*({_FORMULA}|{_REWRITTEN})", re.IGNORECASE)


def guard(text: str, risky: re.Pattern[str] = FORMULAS) -> str:
    """Put an apostrophe in front of text that a spreadsheet would run or rewrite.

    >>> guard("=1+1"), guard("-2.5"), guard("00501"), guard("1.50", FORMULAS_AND_REWRITES)
    ("'=1+1", '-2.5', '00501', "'1.50")
    """
    return f"'{text}" if risky.match(text) else text


def unguard(cell: Value, risky: re.Pattern[str] = FORMULAS) -> Value:
    """Remove the apostrophe that `guard` adds, and leave any other alone.

    >>> unguard("'=1+1"), unguard("'90s")
    ('=1+1', "'90s")
    """
    guarded = isinstance(cell, str) and cell.startswith("'") and risky.match(cell)
    return cell[1:] if guarded else cell


def count_formulas(cells: Iterable[str]) -> int:
    """Count the cells to which `write_csv` adds an apostrophe.

    >>> count_formulas(["+47 555", "Oslo", "-2"])
    1
    """
    return sum(map(bool, map(FORMULAS.match, cells)))


def fits_a_cell(text: str) -> bool:
    """Return whether a text is short enough for one cell of Excel."""
    return 2 * len(text) <= CELL_LENGTH or len(text.encode("utf-16-le")) <= 2 * CELL_LENGTH


def write_csv(
    file: TextIO, rows: Iterable[Sequence[Value | None]], risky: re.Pattern[str] = FORMULAS
) -> None:
    """Write rows as CSV, escaping the cells that match `risky`."""
    csv.writer(file).writerows(
        ["" if cell is None else guard(as_text(cell), risky) for cell in row] for row in rows
    )
