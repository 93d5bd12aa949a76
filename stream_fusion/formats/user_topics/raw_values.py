"""Guess, without a schema, which of Debezium's values are still in a raw encoding.

By default, Debezium sends dates as counts since 1970, and decimals as Base64. These are told from
real numbers and text by the value, the attribute's kind and the words in the column's name.
"""

import re
from functools import lru_cache
from typing import Any, Literal

from stream_fusion.values.normalization import normalize

Names = tuple[str, ...]  # The names of an attribute and of the field that it is read from.
NameHint = Literal["date", "birth", "span", "amount", "count", "figure", "label", "unknown"]

COUNT, BASE64, BYTES = "a count of days or seconds", "Base64", "a decimal in bytes"

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_DATE = re.compile(
    r"dates?|dob|birthday|datetime|timestamp|deadline|(birth|start|end|due|hire|order|ship)date"
    r"|.*datum|(.*s|start|slut+)dato|(geburts|todes|stich)tag|fecha.*|tarihi?|tanggal|дата"
    r"|.*(日期|生日|月日|[생월]일)"
)
_BIRTH = re.compile(r"born|birth|geboren|(dat[ae])?(naissance|nacimiento|nasc(imento|ita)?)")
_SPAN = re.compile(r"days|times?|duration|interval")
_AMOUNT = re.compile(
    r"(amount|balance|price|cost|fee|total|sum|salary|income|revenue|budget|limit|credit|debit|tax"
    r"|discount|rate|ratio|score|weight|height|quantity|qty|lat|lon|lng|latitude|longitude)s?"
)
_COUNT = re.compile(  # Plurals too, but not the verbs that name a date.
    r"(?!(start|end|begin|expire|renew|open|close|mature)s$).{2,}[^iosu]s|.*count|staff|stock|size"
    r"|population|capacity|volume|usage|value|length|width|area|distance|mileage|turnover|sold"
)
_FIGURE = re.compile(r"years?|yr|months?|age|num|rank|index|offset|precision|version|seq|sequence")
_LABEL = re.compile(
    r"(id|key|ref|no|nr|number|.*code|zip|.*phone|mobile|fax|sku|ean|isbn|imei|iban|account|card"
    r"|token|name|title|type|kind|form|category|class|label|tag|brand|model|industry|sector|degree"
    r"|status|unit|format)s?"
)

_BASE64 = re.compile(r"[A-Za-z0-9+/]+([AQgw]==|[AEIMQUYcgkosw048]=)?")
_LOOKS_RANDOM = re.compile(  # Neither a word, nor a code in capitals.
    r"(?=.{4}$)((?=.*[a-z])[A-Z].*[A-Z+/].*|/.*[A-Z+/].*)"
    r"|(?=.{16})(?=.*[a-z])(?=.*[A-Z])(?=.*[\d+/]).*"
)
# Few long decimals look like words, but many of four digits do, so those words are listed.
_TEXT = re.compile(
    r"[+]?\d+([eE][+]?\d+)?|[A-Za-z][a-z]{7,}|[A-Z]{4,}\d*(?<=.{8})|\d+(kg|lbs?|oz|[ckm]m|[kKM])"
    r"|(?i:free|high|none|null|good|fair|poor|paid|zero|flat|full|half|wifi|[ips]aas)"
    r"|GmbH|KGaA|[BM]Eng|IPv[46]"
)
_YEARS, _BIRTH_YEARS = range(1000, 2101), range(1850, 2101)
_DAYS = range(_YEARS.stop, 66_000)  # To either side of 1970, as far as 1790 and 2150.
_END_DAYS = -719_162, 2_932_896  # 0001-01-01 and 9999-12-31.
_LEAST_TICKS = 10**10  # A time of day in microseconds, or a timestamp in any unit.
_SECOND = 10**6  # Intervals come in microseconds.
_COMPACT_DATES = range(19_000_101, 21_001_232)


class RawValues:
    """Detects raw values in one topic.

    A column has one type, so what some of its values reveal is remembered for the others.
    """

    def __init__(self) -> None:
        self._known_forms: dict[Names, str | None] = {}  # None means that the column holds text.

    def form(self, value: Any, kind: str, names: Names) -> str | None:
        """Return the raw encoding that a value, or an item of it, may be in, or else None."""
        if type(value) is not list:
            return self._form(value, kind, names, _name_hints(names))
        hints = _name_hints(names) - {"count"}  # An array's name is a plural whatever it holds.
        return next(filter(None, (self._form(item, kind, names, hints) for item in value)), None)

    def _form(self, value: Any, kind: str, names: Names, hints: frozenset[NameHint]) -> str | None:
        """Return the raw encoding of a single value, and remember it for the column."""
        if type(value) is int and kind in ("time", "auto") and value not in _COMPACT_DATES:
            if self._known_forms.get(names) == COUNT or _may_be_time(value, kind, hints):
                self._known_forms[names] = COUNT
                return COUNT
        elif type(value) is str and value:
            if len(value) % 4 or not _BASE64.fullmatch(value):
                self._known_forms[names] = None
            elif value.endswith("=") or self._may_be_base64(value, kind, names):
                self._known_forms[names] = BASE64
                return BASE64
        elif type(value) is bytes and _is_amount(kind, names):
            return BYTES
        return None

    def _may_be_base64(self, text: str, kind: str, names: Names) -> bool:
        """Return whether text without padding is likely Base64, and not a word like `Oslo`."""
        if names in self._known_forms:
            return self._known_forms[names] == BASE64 and not text.isdigit()
        if _TEXT.fullmatch(text):
            return False
        is_open = kind == "auto" and "label" not in _name_hints(names)
        return _is_amount(kind, names) or (is_open and bool(_LOOKS_RANDOM.fullmatch(text)))


def _may_be_time(number: int, kind: str, hints: frozenset[NameHint]) -> bool:
    """Return whether an integer may be a date, a time or an interval sent as a count."""
    if hints & {"figure", "label"} and (kind == "auto" or number in _YEARS):
        return False
    if "date" in hints:
        return True
    if "birth" in hints:
        return number not in _BIRTH_YEARS
    if kind == "time":
        return number not in _YEARS
    least = _SECOND if "span" in hints else _LEAST_TICKS
    is_in_range = abs(number) in _DAYS or number in _END_DAYS or abs(number) >= least
    return is_in_range and not hints & {"amount", "count"}


def _is_amount(kind: str, names: Names) -> bool:
    """Return whether the column's kind or name says that it holds amounts."""
    return kind == "number" or (kind == "auto" and "amount" in _name_hints(names))


@lru_cache(4096)
def _name_hints(names: Names) -> frozenset[NameHint]:
    return frozenset(_name_hint(_words(name)) for name in names)


def _words(name: str) -> list[str]:
    """Split a column's name into lower-case words without accents.

    >>> _words("dateDeDécès"), _words("Дата_рождения")
    (['date', 'de', 'deces'], ['дата', 'рождения'])
    """
    bare = normalize("NFC", _ACCENT.sub("", normalize("NFD", name)))
    return [word.lower() for word in _WORDS.findall(bare)]


def _name_hint(words: list[str]) -> NameHint:
    """Guess what a column holds from the head word of its name, which the others qualify.

    >>> [_name_hint(name.split()) for name in ("birth weight", "date of order", "num staff")]
    ['amount', 'date', 'count']
    """
    if "of" in words[1:]:
        words = words[: words.index("of", 1)]
    elif words[-2:] == ["at", "birth"]:
        words = words[:-2]
    first, last = (words[0], words[-1]) if words else ("", "")
    if _FIGURE.fullmatch(last):
        return "figure"
    if _LABEL.fullmatch(last):
        return "label"
    if _AMOUNT.fullmatch(last):
        return "amount"
    if any(map(_DATE.fullmatch, words)):
        return "unknown" if words[-2:] == ["to", "date"] else "date"  # As in up_to_date.
    if any(map(_BIRTH.fullmatch, words)) and last in ("on", "at", "dt"):
        return "date"
    if _BIRTH.fullmatch(last):
        return "birth"
    if _SPAN.fullmatch(last):
        return "span"
    return "count" if _COUNT.fullmatch(last) or first in ("n", "num", "total") else "unknown"
