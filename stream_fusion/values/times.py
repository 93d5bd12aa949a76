"""Dates and times of day."""

import math
import re
from functools import lru_cache
from typing import Literal, NamedTuple

from stream_fusion.values.meaning import Meaning

DateOrder = Literal["day_first", "month_first"]

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {"sept": 9} | {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, None)
}
_MONTH = rf"(?<![a-z])(?P<month>{'|'.join(_MONTHS)})(?![a-z])"
_DAY = r"(?<!\d)(?P<day>\d\d?)(?:st|nd|rd|th)?(?!\d)"
_YEAR = r"(?P<year>\d{4}|\d\d)(?!\d)"
_NUMERIC_DATE = re.compile(
    rf"(?<!\d)(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark){_YEAR}"
)
_DATES = (
    re.compile(r"(?<!\d)(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?!\d)t?"),
    _NUMERIC_DATE,
    re.compile(rf"{_DAY}[-/. ]*{_MONTH}(?:[-/., ]*{_YEAR})?"),
    re.compile(rf"{_MONTH}[-/. ]*{_DAY}(?:[-/., ]+{_YEAR})?"),
)
_HALF_DAY = rf" ?[ap](?:\.m\.?|m)?(?:(?![a-z])|(?={'|'.join(_MONTHS)}))"
_SECONDS = r"(?::[0-9][0-9](?:\.[0-9]+)?)?+"
_CLOCK = re.compile(rf"([0-9][0-9]?+(?::[0-9][0-9]{_SECONDS}(?![0-9])(?:{_HALF_DAY})?+| ?[ap]m\b))")
_OFFSET = re.compile(r"(?:utc|gmt)?([-+]\d\d)(?::?(\d\d)|(?=\)|$))(?![-/\d])")
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "edt": -4, "est": -5, "cdt": -5, "cst": -6}
_ZONE_HOURS |= {"mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
_WEEKDAY = re.compile(r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?")
_SECONDS_A_DAY = 86_400


class _Context(NamedTuple):
    """What a value says besides the time of day."""

    details: tuple[str, ...]  # Day, year, century, weekday, zone and other words.
    seconds: float  # Grows with the date; not an exact count.


def read_time(order: DateOrder | None, remarks: bool, text: str) -> Meaning | None:
    """Read lower-case text. `remarks` allows other words beside a clock: `2:55 pm (estimated)`.

    >>> meaning = read_time(None, False, "2:55pdec 14")
    >>> meaning.canonical, meaning.details[0]
    ('14:55:0', 'M12D14')
    """
    parts = _CLOCK.split(text, 1)
    before, clock_text, after = parts if len(parts) > 1 else (text, "", "")
    context = _context(before, after, order)
    if context is None:
        return None
    details, date_seconds = context
    if details[-1] and not (remarks and clock_text):
        return None
    day = details[0]
    if clock_text:
        if (clock := _clock(clock_text)) is None:
            return None
        core, seconds = clock
        if seconds or not day:  # Exports write a plain date as its midnight.
            return Meaning(core, details, (core,), date_seconds + seconds)
    return Meaning(day, details, (day,), date_seconds) if day else None


def shown_order(text: str) -> DateOrder | None:
    """The order of day and month that a numeric date proves, if any."""
    if found := _NUMERIC_DATE.search(text):
        return _proven_order(int(found["first"]), int(found["second"]))
    return None


def _proven_order(first: int, second: int) -> DateOrder | None:
    return "day_first" if first > 12 else "month_first" if second > 12 else None


# A column has far fewer distinct clock readings and dates than combinations of the two.
@lru_cache(1 << 15)
def _clock(text: str) -> tuple[str, float] | None:
    fields = [*re.findall(r"\d+(?:\.\d+)?", text), "0", "0"]
    hour, minute, second = int(fields[0]), int(fields[1]), float(fields[2])
    if ("a" in text or "p" in text) and hour <= 12:
        hour = hour % 12 + 12 * ("p" in text)
    if hour > 23 or minute > 59 or second >= 61:
        return None
    return f"{hour}:{minute}:{second:.12g}", hour * 3600 + minute * 60 + second


@lru_cache(1 << 15)
def _context(before: str, after: str, order: DateOrder | None) -> _Context | None:
    zone = ""
    if offset := _OFFSET.match(after.lstrip(" (")):
        if after.lstrip().startswith("-") and not before:
            return None  # `9:00-12:00` is a span.
        zone, after = f"{offset[1]}:{offset[2] or '00'}", offset.string[offset.end() :]
    rest, day, year, days = f"{before} {after}", "", "", 0.0
    if found := next(filter(None, (pattern.search(rest) for pattern in _DATES)), None):
        if (date := _day_of_year(found, order)) is None:
            return None
        day, days = date
        year = found["year"] or ""
        rest = f"{rest[: found.start()]} {rest[found.end() :]}"
    if re.search(r"\d", rest):
        return None
    weekday, remark = "", []
    for word in re.findall(r"\w+|[<>~]", rest):
        if _WEEKDAY.fullmatch(word):
            weekday += word[:3]
        elif word in _ZONE_HOURS and not zone:
            zone = f"{_ZONE_HOURS[word]:+03}:00"
        elif word not in ("at", "on"):
            remark.append(word)
    details = day, year[-2:], year[:-2], "" if day else weekday, zone, " ".join(remark)
    return _Context(details, (days + _full_year(year) * 372) * _SECONDS_A_DAY)


def _day_of_year(found: re.Match[str], order: DateOrder | None) -> tuple[str, float] | None:
    """A name, in capitals so that no lower-case text equals it, and a number for ordering."""
    if found.re is _NUMERIC_DATE:
        month, day = int(found["first"]), int(found["second"])
        order = _proven_order(month, day) or order
        if order is None and month != day:
            return f"{month} OR {day}", math.nan
        if order == "day_first":
            month, day = day, month
    else:
        month, day = _MONTHS.get(found["month"]) or int(found["month"]), int(found["day"])
    return (f"M{month}D{day}", month * 31 + day) if 1 <= month <= 12 and 1 <= day <= 31 else None


def _full_year(year: str) -> int:
    if len(year) == 2:
        return int(year) + (1900 if year >= "69" else 2000)  # As POSIX does.
    return int(year or 0)
