"""Reads and writes JSON without losing digits: a number that a float would round is a `Decimal`."""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

_FLOAT_DIGITS = 15  # A 64-bit float always preserves this many digits.

_encoder = msgspec.json.Encoder(decimal_format="number")
encode, encode_lines = _encoder.encode, _encoder.encode_lines
encode_sorted = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


def _parse_number(text: str) -> float | Decimal:
    """Parse a JSON number as a float, or as a `Decimal` if a float would lose digits.

    >>> _parse_number("0.10"), _parse_number("0.30000000000000004")
    (0.1, 0.30000000000000004)
    >>> _parse_number("12345678901234567.89")
    Decimal('12345678901234567.89')
    """
    rounded = float(text)
    if len(text) <= _FLOAT_DIGITS and 1e-300 < abs(rounded) < 1e300:
        return rounded
    if math.isinf(rounded) or (not rounded and text.lower().partition("e")[0].strip("-0.")):
        # Most consumers would read it as infinity or zero.
        raise ValueError("The number is out of range")
    if not rounded or Decimal(text) == Decimal(repr(rounded)):
        return rounded
    return Decimal(text)


def decoder(shape: Any = Any) -> Callable[[bytes | str], Any]:
    """Return a function that decodes JSON into this type without losing digits."""
    return msgspec.json.Decoder(shape, float_hook=_parse_number).decode


decode = decoder()


def as_text(value: Any) -> str:
    """Return a string unchanged, and any other value as JSON.

    >>> as_text("00501"), as_text(501), as_text(["golf", "jazz"])
    ('00501', '501', '["golf","jazz"]')
    """
    return value if isinstance(value, str) else encode_sorted(value).decode()
