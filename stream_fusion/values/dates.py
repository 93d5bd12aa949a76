"""Parses whole and partial dates, times of day and instants."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from stream_fusion.values.folding import fold, unaccented
from stream_fusion.values.locales import is_weekday, months_named
from stream_fusion.values.meaning import DateOrder, Kind, Meaning, Value
from stream_fusion.values.numbers import ascii_digits

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {"sept": 9} | {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, None)
}
_WEEKDAY = re.compile(r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?")
_FILLER_WORDS = "at on of the t de del d den er a as le um uhr kl r g \u0433 º 日 일"
_FILLERS = frozenset(_FILLER_WORDS.split())
# Beside a clock, these make it a bound or move it by half a day. Other words are remarks.
_QUALIFIER_WORDS = (
    "< > ≤ ≥ not before after until till by since vor nach bis ab avant apres antes despues hasta "
    "desde prima dopo до после afternoon evening night abends nachmittags nachm soir tarde noche "
    "sera pomeriggio noite вечера дня"
)
_QUALIFIERS = frozenset(_QUALIFIER_WORDS.split())
_ORDINAL = re.compile(r"(?:st|nd|rd|th)(?<=\d..)(?![a-z])")
_TOKEN = re.compile(r"[0-9]+|[^\W\d_]+|[<>~≤≥≈?]")
_YEAR_FIRST = re.compile(
    r"(?<!\d)(\d{4})(?:[-/]|\. ?| ?[年년] ?)(\d\d?)(?:[-/]|\. ?| ?[月월] ?)(\d\d?)(?!\d)"
)
# XML Schema and Debezium write a date with its zone, which does not change the day.
_ZONED_DATE = re.compile(r"(\d{4}-\d\d-\d\d)(?:Z|[-+](?:0\d|1[0-4]):\d\d)")
_YEAR_LAST = re.compile(r"(?<![\d.])(\d\d?)([-/]|\. ?)(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_MONTH_OF_YEAR = re.compile(r"(\d{4})(?:[-/](\d\d)|[年년] ?(\d\d?)[月월])|(\d\d?)/(\d{4})")
_DAY_AND_YEAR = re.compile(r"(0?[1-9]|[1-3]\d)(?: (\d{4}|\d\d))?|(\d{4})")
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:T?(\d\d)(\d\d)(\d\d)(Z|[-+]\d{4})?)?(?:\.0)?")
_YEAR = re.compile(r"([12]\d{3})(\.0)?")
_SINCE_1970 = re.compile(r"(1\d{9})(\d{3})?")  # Seconds or milliseconds, from 2001 to 2033.

# A capital starts a new word, where text was scraped from two elements with no gap.
_HALF_DAY = r" ?[apAP](?:\. ?[mM]\.?|[mM])?(?:(?![a-zA-Z])|(?=[A-Z][a-z]))"
_HALF_DAY_FIRST = re.compile(r"(?:(午前|上午|오전)|午後|下午|오후) ?$")
_SECONDS = r"(?::[0-9][0-9](?:[.,][0-9]+)?)?+"
_CLOCK = re.compile(
    rf"([0-9][0-9]?+(?:[:h][0-9][0-9]{_SECONDS}(?![0-9])(?:{_HALF_DAY})?+| ?[apAP][mM]\b))"
)
_OFFSET = re.compile(r"(?:UTC|GMT|utc|gmt)?([-+])(\d\d?)(?::?(\d\d)|(?=[ )\[]|$))(?![-/\d])")
_ZONE_NAME = re.compile(r"\[?\b([A-Z][a-z]+(?:/[A-Z][A-Za-z_-]+){1,2})\]?")
# The tz database has no table of abbreviations. One that zones share is read as its commonest.
_ZONE_HOURS = {
    name: hours
    for hours, names in {
        -10: "hst", -9: "akst", -8: "pst akdt", -7: "mst pdt", -6: "cst mdt", -5: "est cdt",
        -4: "ast edt", -3: "adt brt", 0: "z utc gmt wet", 1: "cet mez bst west wat",
        2: "cest mesz eet sast", 3: "eest msk eat", 5: "pkt", 5.5: "ist", 7: "ict wib",
        8: "hkt sgt pht awst", 9: "jst kst", 9.5: "acst", 10: "aest", 10.5: "acdt", 11: "aedt",
        12: "nzst", 13: "nzdt",
    }.items()
    for name in names.split()
}  # fmt: skip

_SIGNS = ("-", "+")
_LONGEST_FRAMED = 60
_ALL_NINES = bytes.maketrans(b"012345678", b"9" * 9)
SECONDS_A_DAY = 86_400
_DAYS_TO_1970 = date(1970, 1, 1).toordinal()
_LEAP_YEAR = 2000
# These are the epochs and the limits of spreadsheets, databases and programming languages.
_PLACEHOLDER_DATES = {(1, 1, 1), (1601, 1, 1), (1753, 1, 1), (1800, 1, 1), (1899, 12, 30)}
_PLACEHOLDER_DATES |= {(1899, 12, 31), (1900, 1, 1), (1970, 1, 1), (2099, 12, 31), (2999, 12, 31)}
_PLACEHOLDER_DATES |= {(4712, 12, 31), (1901, 1, 1), (1969, 12, 31), (1111, 11, 11)}
_LAST_YEAR = 9999


class _Date(NamedTuple):
    """Holds the parts of a date as they were read, before it is validated."""

    year: str  # As written: four digits, two or none.
    month: int
    day: int  # 0 for a whole month.
    is_ambiguous: bool = False  # The day could be the month.


class _Context(NamedTuple):
    """Holds everything that a value says besides the time of day."""

    details: tuple[str, ...]  # Day, year, century, weekday, zone and other words.
    seconds: float = 0.0  # This counts from the year 1 to the start of the day.
    quality: float = 0.0
    utc_offset: float = math.nan
    partial: tuple[str, ...] = ()  # The day, the month and the year.
    month: str = ""  # This is set only if there is no day.
    is_placeholder: bool = False
    zone_name: str = ""


def read_time(text: str, kind: Kind) -> Meaning | None:
    """Parse a date, a time of day or both, or return None if the text is neither.

    Only the kind `time` accepts bare digits, or other words beside a clock, as in `2:55 pm (late)`.

    >>> meaning = read_time("12. März 1984 2:55 pm", Kind())
    >>> meaning.canonical, meaning.partial
    ('14:55:0', ('M3D12', 'Y1984M3', '1984'))
    """
    if text.startswith(_SIGNS) or text.endswith(_SIGNS):
        return None  # This is a signed duration or an open range.
    if zoned := _ZONED_DATE.fullmatch(text):
        text = zoned[1]
    parts = _CLOCK.split(text if text.isascii() else ascii_digits(text), 1)
    if len(parts) == 1:
        return _read_date(parts[0], kind)
    before, clock_text, after = parts
    if not before.isascii() and (half := _HALF_DAY_FIRST.search(before)):
        before, clock_text = before[: half.start()], clock_text + ("am" if half[1] else "pm")
    context, clock = _read_context(before, after, kind), read_clock(clock_text)
    if context is None or clock is None or context.month:
        return None
    details, day_start, quality, offset, partial, _, is_placeholder, zone_name = context
    if details[-1] and kind.name != "time":
        return None
    canonical, seconds = clock
    if zone_name:
        offset = _offset_in(zone_name, day_start + seconds)
        details = (*details[:4], zone_name if math.isnan(offset) else _zone(offset), details[5])
    # Exports write a plain date as its midnight. That is the date, but no other time on it.
    if not seconds and details[0]:
        if padded := _unpadded(context, kind):
            return padded
        canonical, partial, quality = details[0], partial[1:], quality - 1.5 - bool(details[4])
    # The zero of Unix time shows as another hour in another zone.
    is_placeholder = is_placeholder and (
        details[1] not in ("69", "70") or not seconds or seconds == offset % SECONDS_A_DAY
    )
    return Meaning(
        canonical,
        (*details, "later" if seconds else "midnight"),
        (canonical,),
        day_start + seconds,
        quality + 1,
        partial,
        offset,
        is_placeholder,
        bool(details[1]),
    )


def frame_and_clock(value: Value) -> tuple[object, str]:
    """Split a value into its clock reading and its frame, which is the text around the clock.

    Values with equal frames differ in meaning only by their clocks. If that cannot be guaranteed
    for this value, return `(None, "")`.
    """
    if (
        type(value) is str
        and value.isascii()
        and len(value) <= _LONGEST_FRAMED
        and "1970" not in value
        and "1969" not in value
        and (span := _clock_span(value.encode().translate(_ALL_NINES)))
    ):
        start, end = span
        return (value[:start], value[end:]), value[start:end]
    return None, ""


@lru_cache(1 << 14)
def _clock_span(layout: bytes) -> tuple[int, int] | None:
    """Return the start and end of the clock in a text whose digits are all 9, or None.

    The position does not depend on which digits a text has, so many texts share a cache entry.
    """
    text = layout.decode()
    found, tidied = _CLOCK.search(text), _CLOCK.search(" ".join(text.split()))
    if not (found and tidied) or found[0] != tidied[0] or "&" in text:
        return None
    return None if _ZONE_NAME.search(text[found.end() :]) else found.span()


def unix_seconds(meaning: Meaning) -> float | None:
    """Return the Unix time, or None if the date is partial or has words that were not understood.

    A time without a zone is taken as UTC.
    """
    if not meaning.is_dated or not meaning.details or math.isnan(meaning.magnitude):
        return None
    day, *_, zone, remark = meaning.details[:6]
    if not day or remark or (zone and math.isnan(meaning.utc_offset)):
        return None
    offset = 0 if math.isnan(meaning.utc_offset) else meaning.utc_offset
    return meaning.magnitude - offset - _DAYS_TO_1970 * SECONDS_A_DAY


def proven_date_order(text: str) -> DateOrder | None:
    """Return the order of day and month that a numeric date proves, or None."""
    found = _YEAR_LAST.search(text)
    if not found or "." in found[2]:  # Dots have their own order, whatever else the column holds.
        return None
    return _proven_order(int(found[1]), int(found[3]))


def month_languages(text: str) -> set[str]:
    """Return the languages in which a word of the text names a month, unless English is one."""
    tokens = [] if _YEAR_FIRST.search(text) else _TOKEN.findall(unaccented(fold(text)))
    if any(token in _MONTHS for token in tokens):
        return set()
    return {name for token in tokens if token.isalpha() for name in months_named(token)}


def could_be_time(text: str) -> bool:
    """Return whether unparsed text may still be a time, in an unsupported language or layout."""
    has_words = any(map(str.isalpha, text)) and "@" not in text
    return bool(_CLOCK.search(text) or (has_words and re.search(r"\b(1[89]|20)\d\d\b", text)))


def _read_date(text: str, kind: Kind) -> Meaning | None:
    """Parse a date that has no time of day, or return None."""
    if kind.name == "time" and text[:4].isdigit() and (meaning := _read_digits(text, kind)):
        return meaning
    context = _read_context(text, "", kind)
    if context is None or context.details[-1]:
        return None
    if not (canonical := context.month or context.details[0]):
        return None
    if (kind.pads_years or kind.pads_months) and (padded := _unpadded(context, kind)):
        return padded
    return Meaning(
        canonical,
        context.details,
        (canonical,),
        context.seconds,
        context.quality,
        context.partial[1:],
        is_placeholder=context.is_placeholder,
        is_dated=bool(context.details[1]),
    )


def _unpadded(context: _Context, kind: Kind) -> Meaning | None:
    """Return just the year or the month if the kind writes those as their first day, else None."""
    if context.is_placeholder or len(context.partial) < 3:
        return None
    day, month, year = context.partial
    if kind.pads_years and day == "M1D1":
        return Meaning(year, (), (year,), context.seconds, -0.5, is_dated=True)
    if kind.pads_months and day.endswith("D1"):
        details = ("", *context.details[1:3])
        return Meaning(month, details, (month,), context.seconds, 2, (year,), is_dated=True)
    return None


def _read_digits(text: str, kind: Kind) -> Meaning | None:
    """Parse a bare year, a compact date such as `20240131`, or a Unix time, or return None."""
    if found := _YEAR.fullmatch(text):
        start = date(int(found[1]), 1, 1).toordinal() * SECONDS_A_DAY
        return Meaning(found[1], (), (found[1],), start, -bool(found[2]), is_dated=True)
    if found := _COMPACT.fullmatch(text):
        clock = " {}:{}:{}{}".format(*found.groups("")[3:]) if found[4] else ""
        return read_time("-".join(found.groups()[:3]) + clock, kind)
    if found := _SINCE_1970.fullmatch(text):
        moment = datetime(1970, 1, 1) + timedelta(0, int(found[1]), 0, int(found[2] or 0))
        return read_time(f"{moment.isoformat()}Z", kind)
    return None


# A column has far fewer distinct clock readings and dates than combinations of the two.
@lru_cache(1 << 15)
def read_clock(text: str) -> tuple[str, float] | None:
    """Return a clock reading's canonical text and seconds since midnight, or None if invalid."""
    text = text.lower().replace(",", ".")
    fields = [*re.findall(r"\d+(?:\.\d+)?", text), "0", "0"]
    hour, minute, second = int(fields[0]), int(fields[1]), float(fields[2])
    if ("a" in text or "p" in text) and hour <= 12:
        hour = hour % 12 + 12 * ("p" in text)
    if hour > 23 or minute > 59 or second >= 61:
        return None
    return f"{hour}:{minute}:{second:.12g}", hour * 3600 + minute * 60 + second


@lru_cache(1 << 15)
def _read_context(before: str, after: str, kind: Kind) -> _Context | None:
    """Parse the date, zone and remarks around a clock, or return None if they are invalid."""
    offset, zone_name = math.nan, ""
    if found := _OFFSET.match(after.lstrip(" (")):
        if after.lstrip().startswith("-") and not before:
            return None  # `9:00-12:00` is a span.
        offset = int(f"{found[1]}1") * (int(found[2]) * 3600 + int(found[3] or 0) * 60)
        after = found.string[found.end() :]
    if found := _ZONE_NAME.search(after):
        zone_name, after = found[1] * math.isnan(offset), after.replace(found[0], "")
    text = _ORDINAL.sub(" ", unaccented(fold(f"{before} {after}"))).strip()
    day, others = _split_date(text, kind)
    weekday, remark = "", []
    for word in others:
        if word.isdigit() or word in _QUALIFIERS:
            return None
        if _WEEKDAY.fullmatch(word):
            weekday += word[:3]
        elif word in _ZONE_HOURS and after:
            offset = _ZONE_HOURS[word] * 3600 if math.isnan(offset) else offset
        elif word not in _FILLERS:
            remark.append(word)
    zone, remarks = "" if math.isnan(offset) else _zone(offset), " ".join(remark)
    quality = bool(zone or zone_name) - bool(remark)
    if day is None:
        return _Context(("", "", "", weekday, zone or zone_name, remarks), quality=quality)
    return _with_date(day, _Context((zone, remarks), 0, quality, offset, zone_name=zone_name))


def _with_date(day: _Date, rest: _Context) -> _Context | None:
    """Add a date to a context, or return None if no such date exists.

    `rest.details` holds only the zone and the remarks.
    """
    year = _full_year(day.year)
    try:
        days: float = date(year or _LEAP_YEAR, day.month, day.day or 1).toordinal()
    except ValueError:
        return None
    if not year:
        days -= date(_LEAP_YEAR, 1, 1).toordinal()
    # In capitals, so that no folded text equals them.
    name, month = f"M{day.month}D{day.day}", f"Y{year}M{day.month}"
    if day.is_ambiguous:
        name, month, days = f"{day.month} OR {day.day}", "", math.nan
    has_century = len(day.year) == 4
    return rest._replace(
        details=(name if day.day else "", day.year[-2:], day.year[:-2], "", *rest.details),
        seconds=days * SECONDS_A_DAY,
        quality=rest.quality + 1 + bool(day.day) + bool(year) + has_century / 2,
        utc_offset=rest.utc_offset if year and not day.is_ambiguous else math.nan,
        partial=(name, month if day.day else "", str(year)) if year else (name,),
        month="" if day.day else month,
        is_placeholder=has_century
        and (year in (0, _LAST_YEAR) or (year, *day[1:3]) in _PLACEHOLDER_DATES),
    )


def _split_date(text: str, kind: Kind) -> tuple[_Date | None, list[str]]:
    """Return the date in folded text, or None, together with the remaining words and numbers."""
    if found := _YEAR_FIRST.search(text):
        day = _Date(found[1], int(found[2]), int(found[3]) or -1)
    elif found := _YEAR_LAST.search(text):
        first, second = int(found[1]) or -1, int(found[3]) or -1
        # Wherever dates are written with dots, the day comes before the month.
        usual = "day_first" if "." in found[2] else kind.date_order
        order = _proven_order(first, second) or usual
        if order == "day_first":
            first, second = second, first
        day = _Date(found[4], first, second, order is None and first != second)
    elif found := _MONTH_OF_YEAR.fullmatch(text):
        day = _Date(found[1] or found[5], int(found[2] or found[3] or found[4]), 0)
    else:
        return _split_named_date(_TOKEN.findall(text), kind)
    return day, _TOKEN.findall(f"{text[: found.start()]} {text[found.end() :]}")


def _split_named_date(tokens: list[str], kind: Kind) -> tuple[_Date | None, list[str]]:
    """Return the date whose month is written as a word, or None, with the remaining tokens."""
    numbers = sorted(filter(str.isdigit, tokens), key=lambda number: len(number) > 2)
    if not (found := _DAY_AND_YEAR.fullmatch(" ".join(numbers))):
        return None, tokens
    day, year = found[1] or "0", found[2] or found[3] or ""
    places = [place for place, token in enumerate(tokens) if token.isdigit()]
    before, after = tokens[: places[0]], tokens[places[-1] + 1 :]
    between = tokens[places[0] + 1 : places[-1]]
    is_likely = kind.name == "time" or len(year) == 4
    # A weekday can be another language's month, so the nearest words come first.
    for word in *between, *reversed(before), *after:
        if month := _MONTHS.get(word) or (is_likely and _foreign_month(word, kind)):
            others = [other for other in (*before, *between, *after) if other != word]
            weekdays = [
                token
                for token in before
                if token != word and is_likely and _is_foreign_weekday(token)
            ]
            return _Date(year, month, int(day)), [
                token for token in others if token not in weekdays
            ]
    return None, tokens


def _is_english(word: str) -> bool:
    return word in _FILLERS or word in _ZONE_HOURS or bool(_WEEKDAY.fullmatch(word))


def _foreign_month(word: str, kind: Kind) -> int | None:
    """Return the month that a non-English word names. The kind's language resolves ambiguity."""
    months = {} if _is_english(word) else months_named(word)
    numbers = set(months.values())
    return numbers.pop() if len(numbers) == 1 else months.get(kind.language or "")


def _is_foreign_weekday(word: str) -> bool:
    return not _is_english(word) and is_weekday(word)


def _proven_order(first: int, second: int) -> DateOrder | None:
    """Return the order of day and month if one number exceeds 12, and otherwise None."""
    return "day_first" if first > 12 else "month_first" if second > 12 else None


def _full_year(year: str) -> int:
    """Return the year as a number, or 0 if it is empty. Two digits mean 1950 to 2049."""
    if len(year) == 2:
        return int(year) + (1900 if year >= "50" else 2000)
    return int(year or 0)


def _zone(offset: float) -> str:
    return f"{round(offset):+}"


def _offset_in(zone_name: str, seconds: float) -> float:
    """Return a named zone's UTC offset in seconds at this local time, or NaN if it is unknown."""
    with suppress(KeyError, ValueError, OverflowError, OSError):
        moment = datetime.min + timedelta(seconds=seconds - SECONDS_A_DAY)
        if moment.year > 1 and (offset := ZoneInfo(zone_name).utcoffset(moment)) is not None:
            return offset.total_seconds()
    return math.nan
