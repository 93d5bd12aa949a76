"""Parses numbers and amounts in the notation of any country."""

import re
import unicodedata
from decimal import Decimal
from typing import Literal

import numpy as np
from msgspec.structs import replace

from stream_fusion.values.locales import currency_codes
from stream_fusion.values.meaning import Kind, Meaning

CURRENCY_SYMBOLS = {
    "$": "usd",
    "us$": "usd",
    "€": "eur",
    "£": "gbp",
    "¥": "jpy",
    "₹": "inr",
    "₩": "krw",
}
CURRENCY_SYMBOLS |= {"r$": "brl", "zł": "pln", "kč": "czk", "₽": "rub", "₺": "try", "円": "jpy"}
CURRENCY_SYMBOLS |= {"kr": "kr", "kr.": "kr", "fr.": "chf", "%": "%"}
# These units mean hundredths. A bare number may as well mean whole units, so it matches such an
# amount only if its column has that unit.
HUNDREDTHS = ("%", "¢")
_UNIT = r"[^\W\d]{0,2}[^\w\s.,'+(-]|[^\W\d]{1,3}\.?"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<before>{_UNIT}) ?)?(?P<inner>-?)"
    r"(?P<digits>[0-9](?:[0-9.,' ]*[0-9])?|[.,][0-9]+)(?:e(?P<exponent>[-+]?0?[0-9]{1,2}))?"
    rf"(?:[.,]--?|(?P<minus>-))?(?: ?(?P<after>{_UNIT}))?"
)
# Groups are of three digits or, in India, of two before the last three.
_WHOLE = (
    r"(?P<whole>0?|[1-9][0-9]*"
    r"|[1-9][0-9]{{0,2}}(?P<gap>[{gaps}])(?:[0-9]{{3}}(?P=gap))*[0-9]{{3}}"
    r"|[1-9][0-9]?(?:,[0-9][0-9])+,[0-9]{{3}})"
)
_WITH_POINT = re.compile(_WHOLE.format(gaps=", '") + r"(?:\.(?P<fraction>[0-9]+))?")
_WITH_COMMA = re.compile(_WHOLE.format(gaps=". '") + r"(?:,(?P<fraction>[0-9]+))?")
# Only after a currency: elsewhere `m` may be metres.
_POWERS = {"k": 3, "thousand": 3, "m": 6, "mn": 6, "million": 6, "b": 9, "bn": 9, "billion": 9}
_SCALED = re.compile(rf"(-?[a-z]{{0,2}}[$€£¥₹] ?[0-9.,]+) ?({'|'.join(_POWERS)})")
_PADDING = re.compile(r"^0+(?=[0-9]+[.,][0-9][0-9]?$)")
_CLEAN_DECIMALS = 8
_NON_DIGIT = re.compile("[^0-9]")
_DIGIT = re.compile(r"\d")


def read_number(text: str, kind: Kind) -> Meaning | None:
    """Parse a number with an optional currency or percent sign, or return None.

    A leading zero makes a code, not a number, unless it pads an amount.

    >>> [read_number(text, Kind()).canonical for text in ("$1,200.50", "1.200,5 €", "1.2E+3")]
    ['1200.5', '1200.5', '1200']
    """
    if text[:1] + text[-1:] == "()":
        # Parentheses usually mean a minus. That is sure enough for sorting, but not for matching.
        meaning = read_number(f"-{text[1:-1]}", kind)
        return meaning and replace(meaning, canonical=f"({meaning.canonical})")
    text, scale = ascii_digits(text).lower(), 0
    if text[-1:].isalpha() and (scaled := _SCALED.fullmatch(text)):
        text, scale = scaled[1], _POWERS[scaled[2]]
    found = _NUMBER.fullmatch(text)
    if not found or (found["before"] and found["after"]):
        return None
    sign = found["sign"] + found["inner"] + (found["minus"] or "")
    first, second = _WITH_POINT, _WITH_COMMA
    if kind.decimal_mark == ",":
        first, second = second, first
    written = _PADDING.sub("", found["digits"]) if kind.name == "number" else found["digits"]
    digits = first.fullmatch(written) or second.fullmatch(written)
    if not digits or len(sign) > 1:
        return None
    if (unit := _unit(found["before"] or found["after"] or "", kind)) is None:
        return None
    whole, fraction = _NON_DIGIT.sub("", digits["whole"]), digits["fraction"] or ""
    if kind.name != "number" and (found["exponent"] or "").isdigit() and not fraction:
        return None  # `12E3` is as likely a code.
    if exponent := int(found["exponent"] or 0) + scale:
        whole, _, fraction = f"{Decimal(f'0{whole}.{fraction}e{exponent}'):f}".partition(".")
    canonical = f"{whole or 0}.{fraction.rstrip('0')}".rstrip(".")
    if sign == "-" and canonical != "0":
        canonical = f"-{canonical}"
    clean = _without_noise(canonical) if len(fraction) > _CLEAN_DECIMALS else None
    canonical = clean or canonical
    amount = float(canonical)
    roundings = (f"{amount:.1e}", f"{amount:.2e}", f"{amount:.3e}")
    # A spreadsheet adds the exponent, and a column of floats the `.0`.
    flaws = (
        bool(found["exponent"] or scale)
        + (digits["fraction"] == "0")
        + (written != found["digits"])
        + bool(clean)
    )
    return Meaning(canonical + unit * (unit in HUNDREDTHS), (unit,), roundings, amount, -flaws)


def _without_noise(canonical: str) -> str | None:
    """Return the short decimal that a binary float was printed for, or None if there is none.

    >>> _without_noise("0.10000000149011612"), _without_noise("0.1234567890123")
    ('0.1', None)
    """
    amount, digits = float(canonical), len(canonical.replace(".", "").strip("-0"))
    if digits < 12 or not 1e-30 < abs(amount) < 1e30:
        return None
    is_single = float(np.float32(amount)) == amount
    short = Decimal(str(np.float32(amount)) if is_single else f"{amount:.15g}").normalize()
    return f"{short:f}" if len(short.as_tuple().digits) <= digits - 5 else None


def proven_decimal_mark(text: str) -> Literal[".", ","] | None:
    """Return the decimal mark that a number proves, or None if it is ambiguous.

    >>> [proven_decimal_mark(text) for text in ("1,5", "1.000.000", "0.125", "1.000")]
    [',', ',', '.', None]
    """
    if not (found := _NUMBER.fullmatch(ascii_digits(text).lower())):
        return None
    point, comma = (bool(way.fullmatch(found["digits"])) for way in (_WITH_POINT, _WITH_COMMA))
    return None if point == comma else "." if point else ","


def ascii_digits(text: str) -> str:
    """Replace the digits of any script, and the Arabic number separators, with ASCII."""
    if text.isascii():
        return text
    text = text.replace("\u066b", ".").replace("\u066c", "'")  # The Arabic marks.
    return _DIGIT.sub(lambda digit: str(int(digit[0])), text)


def _unit(text: str, kind: Kind) -> str | None:
    """Return the normalized unit, the kind's unit for empty text, or None if it is no unit."""
    if not text:
        return kind.unit or ""
    if text in CURRENCY_SYMBOLS:
        return CURRENCY_SYMBOLS[text]
    if unicodedata.category(text[-1]) == "Sc":
        return text
    # Among other text, three letters and a number are more often a code: `TOP 10`.
    is_code = text in CURRENCY_SYMBOLS.values() or (
        kind.name == "number" and text in currency_codes()
    )
    return text if is_code else None
