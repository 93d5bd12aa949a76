"""The kinds of attribute, each with its own idea of which spellings are one value."""

import html
import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from string import ascii_lowercase

from stream_fusion.values.meaning import Meaning
from stream_fusion.values.times import read_time

_LONGEST_PARSED = 80  # Longer text is no number, time or code.
_CURRENCIES = {"$": "usd", "€": "eur", "£": "gbp", "¥": "jpy"}
_CURRENCY = "[$€£¥]|" + "|".join(_CURRENCIES.values())
_NUMBER = re.compile(
    rf"(?P<sign>[-+\N{{MINUS SIGN}}]?)(?:(?P<before>{_CURRENCY}) ?)?"
    r"(?P<digits>(?:0|[1-9][0-9]{0,2}(?:,[0-9]{3})+|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)"
    rf"(?: ?(?P<after>%|{_CURRENCY}))?"
)
_ENTITY = re.compile(r"&#?\w{1,8};")
_SOFT_PUNCTUATION = re.compile(r"[.,;](?= |$)|(?<=[^\W\d])[,;]")
_WORD = re.compile(r"[^\W_]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_NAME_SEPARATOR = re.compile(r"[ ,;./&()]+")
_INITIALS = frozenset(ascii_lowercase)
_CODE_SEPARATOR = re.compile(r" - |(?<=[\w)])-|[ ()]")
_SEPARATOR_BESIDE_LETTER = re.compile(r"(?<=[a-z])[- ](?=\w)|(?<=\d)[- ](?=[a-z])")
_PHONE_DIGITS = 7

_PLACEHOLDER = re.compile(
    r"[-?.*_/\N{EN DASH}\N{EM DASH} ]+|#?n/a|n\.a\.|tb[acd]|unknown|undefined|\\n"
    r"|[(<\[](null|none|blank|empty|unknown)[)>\]]"
    r"|not (available|applicable|known|specified|provided( by \w+)?)"
)
_MACHINE_NULLS = {"null", "NULL", "NaN", "nan"}
_NULLS_UNLESS_TEXT = {"na", "null", "none", "nan", "nil"}  # Namibia, or a surname.


def fold(text: str) -> str:
    """Drop the differences of case, spacing, Unicode form and HTML escaping."""
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())


def read_number(text: str) -> Meaning | None:
    """A leading zero makes a code, not a number.

    >>> read_number("$1,200.50").canonical, read_number("00501")
    ('1200.5', None)
    """
    found = _NUMBER.fullmatch(text)
    if not found or (found["before"] and found["after"]):
        return None
    whole, _, fraction = found["digits"].replace(",", "").partition(".")
    core = f"{whole or 0}.{fraction.rstrip('0')}".rstrip(".")
    if found["sign"] not in "+" and core != "0":
        core = f"-{core}"
    unit, amount = found["before"] or found["after"] or "", float(core)
    roundings = (f"{amount:.1e}", f"{amount:.2e}", f"{amount:.3e}")
    return Meaning(core, (_CURRENCIES.get(unit, unit),), roundings, amount)


def _words(text: str) -> tuple[str, ...]:
    plain = _ACCENT.sub("", unicodedata.normalize("NFD", text))
    return tuple(dict.fromkeys(_WORD.findall(plain)))


def _read_text(text: str) -> Meaning:
    return Meaning(_SOFT_PUNCTUATION.sub(" ", text).replace("  ", " ").strip(), (), _words(text))


def _read_name(text: str) -> Meaning:
    """Words in any order. Initials are a detail, which a spelling may leave out."""
    words = sorted(filter(None, _NAME_SEPARATOR.split(text)))
    initials = [word for word in words if word in _INITIALS]
    core = " ".join(word for word in words if word not in _INITIALS)
    pieces = tuple(word for word in _words(core) if len(word) > 1)
    return Meaning(core, ("".join(initials),), pieces) if core else _read_text(text)


def _read_code(text: str) -> Meaning | None:
    """`C-39` is `C39` and `555-0100` is `5550100`, but `1-23` is not `12-3`."""
    digits = sum(map(str.isdigit, text))
    is_dialled = text.startswith("+") and digits >= _PHONE_DIGITS
    if not digits:
        return None
    if not is_dialled and (meaning := _read_any(text)):
        return meaning
    separator = _CODE_SEPARATOR if digits >= _PHONE_DIGITS else _SEPARATOR_BESIDE_LETTER
    core = separator.sub("", text)
    return Meaning(core, (), _words(text), float(core) if core.isdecimal() else math.nan)


def _read_any(text: str) -> Meaning | None:
    return read_number(text) or read_time(None, False, text)


def _read_nothing(text: str) -> None:
    return None


# What a parser declines is read as words.
_PARSERS: dict[str, Callable[[str], Meaning | None]] = {
    "auto": _read_any,
    "text": _read_nothing,
    "name": _read_nothing,
    "exact": _read_nothing,
    "code": _read_code,
    "number": read_number,
    "time": partial(read_time, None, True),
    "time_day_first": partial(read_time, "day_first", True),
    "time_month_first": partial(read_time, "month_first", True),
}
KINDS = tuple(_PARSERS)
_WORDY_KINDS = {"auto", "text", "name", "exact"}


def plain_digits(number: float | Decimal) -> str:
    """A JSON number as text, without an exponent."""
    return format(Decimal(str(number)), "f")


def interpret(kind: str, text: str) -> Meaning:
    """What a spelling means in an attribute of this kind.

    >>> [interpret("text", text).is_placeholder for text in ("N/A", "NA", "Null")]
    [True, False, False]
    """
    folded = fold(text)
    if len(folded) <= _LONGEST_PARSED and (meaning := _PARSERS[kind](folded)):
        return meaning
    is_placeholder = (
        _PLACEHOLDER.fullmatch(folded) is not None
        or text in _MACHINE_NULLS
        or (folded in _NULLS_UNLESS_TEXT and kind not in _WORDY_KINDS)
    )
    if is_placeholder:
        return Meaning(folded, is_placeholder=True)
    if kind == "exact":
        return Meaning(text, pieces=_words(folded))
    is_name = kind == "name" and not any(map(str.isdigit, folded))
    return _read_name(folded) if is_name else _read_text(folded)
