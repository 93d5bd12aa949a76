"""Telling Debezium's counts since 1970 and Base64 from real values, with no schema to go by."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

Names = tuple[str, ...]  # An attribute's, and its field's.
Sense = Literal["date", "birth", "moment", "span", "amount", "figure", "label", "unknown"]

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_DATE = re.compile(
    r"dates?|dob|birthday|datetime|timestamp|deadline|(birth|start|end|due|hire|order|ship)date"
    r"|.*datum|(.*s|start|slut+)dato|(geburts|todes|stich)tag|(dat[ae]|fecha)(de|di)?na[cis].*"
    r"|fecha|tarihi?|tanggal|tgl|pvm|ngay|дата|تاريخ|.*(日期|生日|月日|[録約成始了新]日|일자|[생월]일)"
)
_BIRTH = re.compile(r"born|birth")
# These languages put it last in "weight at birth" too.
_FOREIGN_BIRTH = re.compile(
    r"geburt|geboren|geboorte|naissance|nacimiento|nasc(imento|ita)?|urodzenia|nasterii"
)
_OF = re.compile(r"d[aeio]|del+[aeo]?")  # Data is a date before these, but not in data_usage.
_MOMENT = re.compile(r"at|on|ts|dt|day|since|until|from|to|start|end|expiry|expires")
_EVENT = re.compile(
    r".{2,}[^e]ed|renewal|anniversary|expiration|termination|cancell?ation|graduation|wedding"
    r"|death|incorporation|inception|maturity|arrival|departure|admission|signup"
)
_SPAN = re.compile(r"days|times?|duration|interval")
_AMOUNT = re.compile(
    r"(amount|balance|price|cost|fee|total|sum|salary|income|revenue|budget|limit|credit|debit|tax"
    r"|discount|rate|ratio|score|weight|height|quantity|qty|lat|lon|lng|latitude|longitude)s?"
)
_FIGURE = re.compile(r"years?|yr|months?|age|count|num|rank|index|offset|precision")
_LABEL = re.compile(
    r"(id|key|ref|no|nr|number|code|sku|imei|iban|account|card|token|name|title|type|kind|form"
    r"|category|class|label|tag|brand|model|industry|sector|degree|status|unit|format)s?"
)
_COUNTED = re.compile(r".{2,}[^su]s|number|num|count|up")  # As in units_sold, and up_to_date.
_RECIPIENT = re.compile(r"assigned|linked|related|refer(red)?|(ship|bill)(p?ed)?|sold|sent|reply")

_DIGITS = r"[A-Za-z0-9+/]"
_BASE64 = re.compile(rf"({_DIGITS}{{4}}){{1,6}}")
_PADDED = re.compile(
    rf"({_DIGITS}{{4}}){{0,5}}({_DIGITS}[AQgw]==|{_DIGITS}{{2}}[AEIMQUYcgkosw048]=)"
)
_NO_WORD = re.compile(r"(?=.*[a-z])[A-Z].*[A-Z+/].*|/.*[A-Z+/].*")  # Nor a code in capitals.
# Few long decimals look like words, but many of four digits do, so those words are listed.
_TEXT = re.compile(
    r"[+]?\d+([eE][+]?\d+)?|[A-Za-z][a-z]{7,}|[A-Z]{4,}\d*(?<=.{8})|\d+(kg|lbs?|oz|[ckm]m|[kKM])"
    r"|(?i:free|high|none|null|good|fair|poor|paid|zero|flat|full|half|wifi|[ips]aas)"
    r"|GmbH|KGaA|[BM]Eng|IPv[46]"
)
_MICROSECONDS = range(6 * 10**14, 3 * 10**15)  # From 1989 to 2065.
_YEARS, _BIRTH_YEARS = range(1000, 2101), range(1850, 2101)
_COMPACT_DATES = range(19_000_101, 21_001_232)
_SECOND = 10**6  # Times of day and intervals come in microseconds.


def is_raw_time(number: int, kind: str, names: Names) -> bool:
    if kind not in ("time", "auto") or number in _COMPACT_DATES:
        return False
    senses = _senses(names)
    if senses & {"figure", "label"} and (kind == "auto" or number in _YEARS):
        return False
    if "date" in senses:
        return True
    if "birth" in senses:
        return number not in _BIRTH_YEARS
    if kind == "time":
        return number not in _YEARS
    if "moment" in senses:
        return abs(number) > _YEARS.stop
    return abs(number) >= _SECOND if "span" in senses else number in _MICROSECONDS


def is_raw_decimal(text: str, kind: str, names: Names) -> bool:
    if kind not in ("number", "auto") or len(text) % 4:
        return False
    if _PADDED.fullmatch(text):
        return True
    if not _BASE64.fullmatch(text) or _TEXT.fullmatch(text):
        return False
    if is_amount(kind, names):
        return True
    return "label" not in _senses(names) and len(text) == 4 and bool(_NO_WORD.fullmatch(text))


def is_amount(kind: str, names: Names) -> bool:
    return kind == "number" or (kind == "auto" and "amount" in _senses(names))


@lru_cache(4096)
def _senses(names: Names) -> frozenset[Sense]:
    return frozenset(_sense(_words(name)) for name in names)


def _words(name: str) -> list[str]:
    """
    >>> _words("dateDeDécès"), _words("Дата_рождения")
    (['date', 'de', 'deces'], ['дата', 'рождения'])
    """
    bare = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", name)))
    return [word.lower() for word in _WORDS.findall(bare)]


def _sense(words: list[str]) -> Sense:
    """By the word that the others qualify.

    >>> _sense(["birth", "weight"]), _sense(["date", "of", "order"]), _sense(["units", "shipped"])
    ('amount', 'date', 'unknown')
    """
    if "of" in words[1:]:
        words = words[: words.index("of", 1)]
    elif words[-2:] == ["at", "birth"]:
        words = words[:-2]
    *before, last = words or [""]
    if before[:1] in (["data"], ["dt"]) and (
        _OF.fullmatch(words[1]) or _FOREIGN_BIRTH.fullmatch(words[1])
    ):
        return "date"
    if _FIGURE.fullmatch(last):
        return "figure"
    if _LABEL.fullmatch(last):
        return "label"
    if _AMOUNT.fullmatch(last):
        return "amount"
    return _sense_in_time(before, last)


def _sense_in_time(before: list[str], last: str) -> Sense:
    is_quantity = any(map(_is_quantity, before))
    if any(map(_DATE.fullmatch, [*before, last])):
        return "unknown" if is_quantity and (before[-1], last) == ("to", "date") else "date"
    if _BIRTH.fullmatch(last) or (not before and _FOREIGN_BIRTH.fullmatch(last)):
        return "birth"
    if _SPAN.fullmatch(last):
        return "span"
    is_event = _EVENT.fullmatch(last)
    if not (is_event or _MOMENT.fullmatch(last)):
        return "unknown"
    if last != "day" and any(map(_BIRTH.fullmatch, before)):
        return "date"
    if is_quantity and (is_event or last in ("from", "to")):
        return "unknown"
    return "unknown" if last == "to" and any(map(_RECIPIENT.fullmatch, before)) else "moment"


def _is_quantity(word: str) -> bool:
    return bool(_AMOUNT.fullmatch(word) or _COUNTED.fullmatch(word))
