"""Parse times, flags and lists as people and spreadsheets type them."""

import math
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

from stream_fusion.core.errors import InvalidItem
from stream_fusion.formats.messages.json_items import load_json
from stream_fusion.formats.messages.times import (
    COUNT,
    PLAIN_TIME,
    check_not_future,
    format_time,
    parse_time,
)
from stream_fusion.values.dates import proven_date_order, unix_seconds
from stream_fusion.values.kinds import interpret
from stream_fusion.values.meaning import DateOrder, Kind

_ORDERS: tuple[DateOrder, ...] = "day_first", "month_first"

_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "x"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0", ""], False
)
_SERIAL_OF_1970, _SERIAL_OF_2100 = 25_569, 73_051  # Spreadsheets count days from 1900.


def parse_flag(cell: object, column: str) -> bool:
    """Parse a cell such as "yes", "x" or 0 as a boolean. A blank cell is false.

    >>> parse_flag("TRUE", "deleted"), parse_flag(0, "deleted"), parse_flag(None, "deleted")
    (True, False, False)
    """
    flag = False if cell is None else _FLAGS.get(str(cell).strip().lower())
    if flag is None:
        raise InvalidItem("bad_field", f"{column} must be true or false, yes or no, 1 or 0.")
    return flag


def parse_list(cell: object, column: str) -> list[Any] | None:
    """Return a cell's list, which in CSV is written as JSON, or None for a missing cell."""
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
        self._counts_days, orders = True, set[DateOrder | None]()
        for cell in cells:
            if isinstance(cell, str) and not PLAIN_TIME.match(cell):
                orders.add(proven_date_order(cell))
                if self._counts_days and COUNT.fullmatch(cell):
                    self._counts_days = _SERIAL_OF_1970 <= float(cell) < _SERIAL_OF_2100
        orders.discard(None)
        self._kind = Kind("time", orders.pop() if len(orders) == 1 else None)

    def parse(self, cell: object) -> int:
        """Return a cell's time in microseconds since 1970."""
        if not isinstance(cell, str):
            return parse_time(cell)
        if COUNT.fullmatch(cell):
            if self._counts_days:
                return parse_time(round((float(cell) - _SERIAL_OF_1970) * 86_400))
            return parse_time(float(cell) if "." in cell else int(cell))
        return parse_time(cell) if _is_iso(cell) else self._parse_spelled(cell)

    def _parse_spelled(self, text: str) -> int:
        """Parse a date that is not ISO, and raise an error if its day and month are ambiguous."""
        meaning = interpret(self._kind, text)
        if (seconds := unix_seconds(meaning)) is not None:
            return check_not_future(round(seconds * 1000) * 1000)
        if meaning.is_dated and math.isnan(meaning.magnitude):
            either = (unix_seconds(interpret(Kind("time", order), text)) for order in _ORDERS)
            days = sorted(format_time(int(reading or 0) * 1_000_000)[:10] for reading in either)
            raise InvalidItem(
                "bad_time",
                f"The date {text!r} could be {' or '.join(days)}, and the rest of its column does "
                "not show which. Write dates year first.",
            )
        return parse_time(text)


def _is_iso(text: str) -> bool:
    """Return whether the text is a date or a timestamp in ISO 8601."""
    try:
        datetime.fromisoformat(text)
    except ValueError:
        return False
    return True
