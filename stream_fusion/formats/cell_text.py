"""Times, flags and lists as people and spreadsheets type them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from typing import Any

from stream_fusion.errors import InvalidItem
from stream_fusion.formats.messages import load_json
from stream_fusion.formats.times import COUNT, parse_time

NO_VALUE = "(none)"  # Typed for an override that leaves an attribute without a value.

_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "x"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0", ""], False
)
_SERIAL_OF_1970, _SERIAL_OF_2100 = 25_569, 73_051  # Spreadsheets count days from 1900.
_SLASHED = re.compile(r"(\d\d?)[/-](\d\d?)[/-]\d\d(\d\d)?\b")
_CLOCK = re.compile(
    r"[ T](?P<hour>\d\d?)(?P<rest>:\d\d(:\d\d(\.\d+)?)?) ?(?P<half>[AP]M)?"
    r" ?(Z|UTC|GMT|(?P<zone>[+-]\d\d(:?\d\d)?))?$"
)
_PLAIN_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")


def parse_flag(cell: object, column: str) -> bool:
    """
    >>> parse_flag("TRUE", "deleted"), parse_flag(0, "deleted"), parse_flag(None, "deleted")
    (True, False, False)
    """
    flag = False if cell is None else _FLAGS.get(str(cell).strip().lower())
    if flag is None:
        raise InvalidItem("bad_field", f"{column} must be true or false, yes or no, 1 or 0.")
    return flag


def parse_list(cell: object, column: str) -> list[Any] | None:
    """A list, which in CSV is written as JSON."""
    with suppress(InvalidItem):
        cell = load_json(cell.encode()) if isinstance(cell, str) else cell
    if not isinstance(cell, list | None):
        raise InvalidItem("bad_field", f'{column} must be a JSON list, like ["Oslo", "Bergen"].')
    return cell


class TimeColumn:
    """Reads the times of one column, which together may show whether the day comes first.

    >>> column = TimeColumn(["2/1/1970", "13/1/1970 9:00 AM"])
    >>> column.parse("2/1/1970"), column.parse("Jan 2, 1970"), column.parse("1970-01-02T00:00Z")
    (86400000000, 86400000000, 86400000000)
    """

    def __init__(self, cells: Iterable[object]) -> None:
        texts = [cell for cell in cells if isinstance(cell, str)]
        numbers = map(float, filter(COUNT.fullmatch, texts))
        self._counts_days = all(_SERIAL_OF_1970 <= number < _SERIAL_OF_2100 for number in numbers)
        slashed = list(filter(None, map(_SLASHED.match, texts)))
        day_first = any(int(found[1]) > 12 for found in slashed)
        month_first = any(int(found[2]) > 12 for found in slashed)
        self._orders: tuple[str, ...] = _DAY_FIRST + _MONTH_FIRST
        if day_first != month_first:
            self._orders = _DAY_FIRST if day_first else _MONTH_FIRST

    def parse(self, cell: object) -> int:
        """Microseconds since 1970."""
        if not isinstance(cell, str):
            return parse_time(cell)
        if COUNT.fullmatch(cell):
            if self._counts_days:
                return parse_time(round((float(cell) - _SERIAL_OF_1970) * 86_400))
            return parse_time(cell)
        with suppress(ValueError):
            cell = self._as_iso(" ".join(cell.upper().split())) if not _is_iso(cell) else cell
        return parse_time(cell)

    def _as_iso(self, text: str) -> str:
        clock = _CLOCK.search(text)
        day = _parse_date(text[: clock.start()] if clock else text, self._orders)
        if not clock:
            return day.isoformat()
        hour = int(clock["hour"])
        if clock["half"]:
            hour = hour % 12 + 12 * (clock["half"] == "PM")
        return f"{day}T{hour:02}{clock['rest']}{clock['zone'] or ''}"


def _is_iso(text: str) -> bool:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        return False
    return True


@lru_cache(4096)
def _parse_date(text: str, orders: tuple[str, ...]) -> date:
    # Wherever dates are written with dots, the day comes before the month.
    formats = _PLAIN_DATES + (_DAY_FIRST if text.count(".") == 2 else orders)
    words = " ".join(re.findall(r"\w+", text))
    readings = set()
    for form in formats:
        with suppress(ValueError):
            readings.add(datetime.strptime(words, form).date())
    if len(readings) > 1:
        raise InvalidItem(
            "bad_time",
            f"The date {text!r} could be {' or '.join(map(str, sorted(readings)))}, and the rest "
            "of its column does not settle which. Write dates year first.",
        )
    if not readings:
        raise ValueError(text)
    return readings.pop()
