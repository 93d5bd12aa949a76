"""JSON in which a number keeps its digits: one that a float would round is a `Decimal`."""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

_FLOAT_DIGITS = 15  # So many always survive a 64-bit float.

_encoder = msgspec.json.Encoder(decimal_format="number")
encode, encode_lines = _encoder.encode, _encoder.encode_lines
encode_sorted = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


def _number(text: str) -> float | Decimal:
    """
    >>> _number("0.10"), _number("0.30000000000000004"), _number("12345678901234567.89")
    (0.1, 0.30000000000000004, Decimal('12345678901234567.89'))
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
    return msgspec.json.Decoder(shape, float_hook=_number).decode


decode = decoder()


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON.

    >>> as_text("00501"), as_text(501), as_text(["golf", "jazz"])
    ('00501', '501', '["golf","jazz"]')
    """
    return value if isinstance(value, str) else encode_sorted(value).decode()
