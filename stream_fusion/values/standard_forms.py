"""Converts values to the forms that other systems expect: ISO codes, E.164 or a native type."""

import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from stream_fusion.core.config import ColumnType
from stream_fusion.values.code_lists import iso_code
from stream_fusion.values.dates import SECONDS_A_DAY, read_time
from stream_fusion.values.kinds import LONGEST_PARSED, plain_text, read_boolean
from stream_fusion.values.lists import items_of
from stream_fusion.values.meaning import Kind, Meaning, Value
from stream_fusion.values.numbers import HUNDREDTHS
from stream_fusion.values.phones import read_phone
from stream_fusion.values.quantities import read_amount

_HALF_OF_DAY = re.compile(r"\d ?[ap]|[午오]", re.IGNORECASE)
_NO_DIGIT = re.compile(r"[ -/:-~]*")
_USUAL_CENTURIES = {"", *map(str, range(15, 22)), "99"}  # The year 9999 stands for an open end.


def standard_form(value: Value, kind: Kind, column: ColumnType) -> Any:
    """Convert a value to a column's type, or return None if that type cannot hold it.

    A text column holds any value. One that has no standard form is returned unchanged.

    >>> standard_form("12. März 1984", Kind("time"), "text")
    '1984-03-12'
    >>> standard_form("1.200,50 €", Kind("number"), "number")
    1200.5
    """
    if column == "text" and (kind.name == "list" or isinstance(value, list)):
        items = items_of(value, is_delimited=True) if kind.name == "list" else value
        return [_standard_item(item, kind) for item in items]
    text = "" if isinstance(value, list | dict) else plain_text(value)
    if not isinstance(value, str):
        kind = Kind(
            kind.name, unit=kind.unit, region=kind.region, measure=kind.measure
        )  # JSON has one locale.
    form = _FORMS[column](text, kind) if 0 < len(text) <= LONGEST_PARSED else None
    return value if form is None and column == "text" else form


def _standard_item(item: Value, kind: Kind) -> Value:
    """Return a list's item in E.164 or as its ISO code, or else unchanged."""
    if not isinstance(item, str) or len(text := plain_text(item)) > LONGEST_PARSED:
        return item
    if kind.name == "phone" or (kind.name in ("auto", "list") and text.startswith("+")):
        return _e164(text, kind) or item
    return iso_code(text, kind) or item


def _as_text(text: str, kind: Kind) -> str | None:
    """Return the standard text of a time, phone number, listed code or quantity, or else None.

    If the kind is unknown, the value must show beyond doubt what it is.
    """
    if kind.name in ("time", "auto") and (iso := _iso_8601(text, kind)):
        return iso
    if kind.name == "phone" or (kind.name == "auto" and text.startswith("+")):
        return _e164(text, kind)
    if kind.measure and (amount := _amount(text, kind)) is not None:
        return f"{amount:f} {kind.measure}"
    return iso_code(text, kind)


def _e164(text: str, kind: Kind) -> str | None:
    """Return a phone number in E.164, or None if it is a placeholder or its country is unknown."""
    meaning = read_phone(text, kind)
    if not meaning or not meaning.details[0] or meaning.is_placeholder:
        return None
    extension = meaning.details[1]
    return f"+{meaning.partial[0]}" + (f";ext={extension}" if extension else "")


def _read_time(text: str, kind: Kind) -> Meaning | None:
    """Parse a time, but return None for the year 0000, which databases write for no date."""
    meaning = read_time(text, kind)
    return None if meaning and meaning.details[1:3] == ("00", "00") else meaning


def _iso_8601(text: str, kind: Kind) -> str | None:
    """Return a whole or partial time in ISO 8601, or None if that would take a guess."""
    if kind.name == "auto" and _NO_DIGIT.fullmatch(text):
        return None  # It has no year.
    meaning = _read_time(text, kind)
    if meaning is None or (kind.name == "auto" and not meaning.is_dated):
        return None
    if kind.name == "auto" and not _USUAL_CENTURIES.issuperset(meaning.details[2:3]):
        return None  # A part number such as 4711-2-3 is no date.
    if moment := _moment(meaning):
        is_day = moment.time() == time() and not moment.utcoffset()  # As exports write a date.
        return moment.date().isoformat() if is_day else moment.isoformat()
    day, year, century, *others = meaning.details or ("", "", "")
    if day or any(others[:3]) or math.isnan(meaning.magnitude):
        return None
    if not meaning.is_dated:
        # Without am or pm, `9:51` may as well be a duration, a score or a verse.
        return _clock(meaning).isoformat() if _HALF_OF_DAY.search(text) else None
    first = date.fromordinal(int(meaning.magnitude // SECONDS_A_DAY)).isoformat()
    return first[:7] if century else None if year else first[:4]


def _moment(meaning: Meaning) -> datetime | None:
    """Return a whole date as a datetime, or None if its century, day order or zone is unclear."""
    if len(meaning.details) < 6 or math.isnan(meaning.magnitude):
        return None
    day, _, century, _, zone, remark = meaning.details[:6]
    has_offset = abs(meaning.utc_offset) < SECONDS_A_DAY
    if not (day and century and meaning.is_dated) or remark or (zone and not has_offset):
        return None
    clock = _clock(meaning)
    days = round((meaning.magnitude - clock.hour * 3600 - clock.minute * 60) / SECONDS_A_DAY)
    offset = timezone(timedelta(seconds=meaning.utc_offset)) if has_offset else None
    return datetime.combine(date.fromordinal(days), clock, offset)


def _clock(meaning: Meaning) -> time:
    """Return the time of day, or midnight if the value has none."""
    if ":" not in meaning.canonical:
        return time()
    hour, minute, seconds = meaning.canonical.split(":")
    microseconds = min(int(Decimal(seconds) * 10**6), 59_999_999)  # Python has no leap second.
    return time(int(hour), int(minute), *divmod(microseconds, 10**6))


def _as_moment(text: str, kind: Kind) -> datetime | None:
    meaning = _read_time(text, _of_name(kind, "time"))
    return _moment(meaning) if meaning else None


def _as_date(text: str, kind: Kind) -> date | None:
    moment = _as_moment(text, kind)
    return moment and moment.date()


def _as_timestamp(text: str, kind: Kind) -> datetime | None:
    """Return the time in UTC, or None. A time without a zone is taken as UTC."""
    moment = _as_moment(text, kind)
    if moment is None or not moment.tzinfo:
        return moment and moment.replace(tzinfo=UTC)
    return moment.astimezone(UTC) if date.min.year < moment.year < date.max.year else None


def _amount(text: str, kind: Kind) -> Decimal | None:
    """Return the exact amount, or None if the text is no number or its unit is not the kind's."""
    meaning = read_amount(text, _of_name(kind, "number"))
    if meaning is None or (kind.unit and meaning.details[0] != kind.unit):
        return None
    return Decimal(meaning.canonical.strip("()").rstrip("".join(HUNDREDTHS)))


def _as_number(text: str, kind: Kind) -> float | None:
    """Return the amount as a float, or None.

    A whole number that a float would round also gives None, because it may be an id.
    """
    if (amount := _amount(text, kind)) is None:
        return None
    is_changed = amount == amount.to_integral_value() and Decimal(repr(float(amount))) != amount
    return None if is_changed else float(amount)


def _as_integer(text: str, kind: Kind) -> int | None:
    """Return the amount if it is a whole number that fits 64 bits, and otherwise None."""
    amount = _amount(text, kind)
    is_whole = amount is not None and amount == amount.to_integral_value() and abs(amount) < 2**63
    return int(amount) if amount is not None and is_whole else None


def _as_boolean(text: str, kind: Kind) -> bool | None:
    meaning = read_boolean(text, kind)
    return None if meaning is None else bool(meaning.magnitude)


def _of_name(kind: Kind, name: str) -> Kind:
    """Return the kind under another name, with the same locale."""
    return kind if kind.name == name else replace(kind, name=name)


_FORMS: dict[ColumnType, Callable[[str, Kind], Any]] = {
    "text": _as_text,
    "number": _as_number,
    "integer": _as_integer,
    "boolean": _as_boolean,
    "date": _as_date,
    "timestamp": _as_timestamp,
}
