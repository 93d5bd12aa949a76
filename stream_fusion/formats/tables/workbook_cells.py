"""Convert a cell of a workbook to the text that it would be in a clean CSV file."""

import re
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from stream_fusion.formats.tables.typed_cells import iso_text

_DIGITS = 15  # All that Excel keeps of a number.
_ZERO_PADDED = re.compile(r"0[0 -]*0")  # As for a postcode: 00000, or 00000-0000.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")  # Excel escapes what XML cannot hold.


def cell_text(cell: Any) -> str:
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
