"""Parse and format the times that order changes."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar

from msgspec.structs import replace

from stream_fusion.core import limits
from stream_fusion.core.errors import InvalidItem
from stream_fusion.facts.table import is_no_answer
from stream_fusion.fusion.changes import FactInput, OverrideChange, Stamp

FileChange = TypeVar("FileChange", bound=FactInput | OverrideChange)

UNDATED = 2**62  # For recency, a file's row without a time is as new as it would be once sent.

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = EPOCH.replace(tzinfo=None)
PLAIN_TIME = re.compile(r"[12][0-9]{3}-[0-9][0-9]-[0-9][0-9](?:[T ][0-9][0-9]:|$)")  # ISO 8601.
_UTC_DATE = re.compile(r"\d{4}-\d\d-\d\dZ")
_MICROSECOND = timedelta(microseconds=1)
# Year 1 east of Greenwich could not be written back.
_EARLIEST = (datetime.min - _NAIVE_EPOCH) // _MICROSECOND
# Counts since 1970 differ a thousandfold by unit, so their size tells it for any time after 1973.
_NANOSECONDS_PER_UNIT = ((10**11, 10**9), (10**14, 10**6), (10**17, 1000), (10**20, 1))
COUNT = re.compile(r"(?!(19|20)\d{6}$)\d{1,19}(\.\d{1,20})?")  # But 20260301 is a date.
_LEAST_TEXT_COUNT = 10**8  # Fewer digits are a year or a spreadsheet's day, and no time after 1973.
_COMPACT_TIME = re.compile(r"20\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d[0-5]\d")  # Not milliseconds.
# This is a year, a month or a compact date. One that was stored as a float ends in ".0".
_PERIOD = re.compile(r"([12]\d{3})(?:[-/](\d\d?)|(\d\d)(\d\d)?)?(?:\.0)?")
_AS_OF_UNCLEAR = "as_of is a number that is no year or date. Write it like 2026-03-01."
_AS_OF_AHEAD = (
    "as_of is in the future, and would pass for newer than every later document. Give the "
    "document's own date."
)


def row_stamp(row: int, time: int | None) -> Stamp:
    """Return the stamp of a file's row, treating the file as a log with one partition."""
    return Stamp(UNDATED if time is None else time, 0, row, 0, "", 0, time is not None)


def in_file_order(files: Iterable[Iterable[FileChange]]) -> Iterator[FileChange]:
    """Yield the changes of several files, stamped so that each file follows the one before it."""
    for number, changes in enumerate(files):
        for change in changes:
            stamp = change.stamp._replace(partition=number)
            yield replace(change, stamp=stamp) if number else change


def parse_time(value: object) -> int:
    """Parse an ISO 8601 time or a count since 1970, and return microseconds since 1970.

    A time without a zone is taken as UTC.

    >>> parse_time("1970-01-01T01:00:01+01:00"), parse_time(1_700_000_000_000)
    (1000000, 1700000000000000)
    """
    if isinstance(value, str) and COUNT.fullmatch(value := value.strip()):
        count = float(value) if "." in value else int(value)
        value = count if count >= _LEAST_TEXT_COUNT else ""
    if isinstance(value, int) and _COMPACT_TIME.fullmatch(str(value)):
        value = ""
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        for below, nanoseconds in _NANOSECONDS_PER_UNIT:
            if 0 <= value < below:
                if isinstance(value, int):
                    return check_not_future(value * nanoseconds // 1000)
                return check_not_future(round(float(value) * (nanoseconds / 1000)))
    if isinstance(value, str) and _UTC_DATE.fullmatch(value):
        value = value[:-1]
    try:
        moment = datetime.fromisoformat(value if isinstance(value, str) else "")
    except ValueError:
        raise InvalidItem(
            "bad_time", "updated_at is not a time. Write it like 2026-03-01T09:00:00Z."
        ) from None
    return check_not_future(max(_microseconds(moment), _EARLIEST))


def parse_as_of(value: object, parse: Callable[[object], int] = parse_time) -> int | None:
    """Parse when a fact held. A year or a month stands for its first day, and `N/A` for no time.

    >>> parse_as_of(1971), parse_as_of("1970-02"), parse_as_of("unknown")
    (31536000000000, 2678400000000, None)
    """
    if value is None:
        return None
    text = str(value).strip()
    if period := _PERIOD.fullmatch(text):
        value = f"{period[1]}-{period[2] or period[3] or 1:0>2}-{period[4] or 1:0>2}"
    elif not text or (not text[0].isdigit() and is_no_answer(text)):
        return None
    try:
        moment = parse(value)
    except InvalidItem as error:
        detail = _AS_OF_AHEAD if error.reason == "future_time" else str(error)
        raise InvalidItem(error.reason, detail.replace("updated_at", "as_of")) from None
    if not period and COUNT.fullmatch(text) and moment < _LEAST_TEXT_COUNT * 10**6:
        raise InvalidItem("bad_time", _AS_OF_UNCLEAR)
    return moment


def parse_plain_times(cells: list[Any]) -> list[int] | None:
    """Parse many cells as `parse_time` would, or return None unless all are valid `PLAIN_TIME`s.

    >>> parse_plain_times(["1970-01-01T01:00:01+01:00", "1970-01-02"]), parse_plain_times(["1"])
    ([1000000, 86400000000], None)
    """
    try:
        if not all(map(PLAIN_TIME.match, cells)):
            return None
        times = list(map(_microseconds, map(datetime.fromisoformat, cells)))
        check_not_future(max(times, default=0))
    except (TypeError, ValueError, InvalidItem):
        return None
    return times


def _microseconds(moment: datetime) -> int:
    """Return the microseconds since 1970. A time without a zone is taken as UTC."""
    return (moment - (EPOCH if moment.tzinfo else _NAIVE_EPOCH)) // _MICROSECOND


def check_not_future(microseconds: int) -> int:
    """Return the time, or raise an error if it is too far in the future."""
    if microseconds > (time.time() + limits.FUTURE_HOURS * 3600) * 1e6:
        raise InvalidItem(
            "future_time",
            f"The change is dated more than {limits.FUTURE_HOURS} hours ahead, and would pass for "
            "newer than every later one. Correct updated_at or the producer's clock.",
        )
    return microseconds


def format_time(microseconds: int) -> str:
    """Format microseconds since 1970 as an ISO 8601 time in UTC."""
    return (EPOCH + microseconds * _MICROSECOND).isoformat()
