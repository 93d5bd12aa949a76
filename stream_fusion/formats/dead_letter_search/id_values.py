"""Whether a value is one of some ids, however a producer or a converter has written it."""

import re
from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal

from stream_fusion.formats.connect.logical_types import decimal_text

NUMBER = r"[-+]?\d{1,60}(?:\.\d{0,60})?(?:[eE][-+]?\d{1,3})?"

Meaning = str | Decimal

_is_number = re.compile(NUMBER).fullmatch
_is_hexadecimal = re.compile(r"[0-9a-fA-F-]{16,}").fullmatch
_is_base64 = re.compile(r"[\w+/]{2,22}==?").fullmatch
_ROUNDED_FROM = 10**11  # From here on, a spreadsheet shows a number as 4.00012E+15.


def meaning_of(value: object) -> Meaning | None:
    """Return what all spellings of the value have in common, or None if it cannot be an id.

    >>> meaning_of(" 48151.0") == meaning_of(48151) == meaning_of("4.8151e4")
    True
    """
    if isinstance(value, bool) or not isinstance(value, str | int | Decimal):
        return None
    if _is_number(text := str(value).strip()):
        return Decimal(text)
    return text.lower() if _is_hexadecimal(text) else text


def connect_decimal(value: object) -> Decimal | None:
    """Decode a number that Kafka Connect has written in Base64, with its scale or without."""
    scale, text = 0, value
    if isinstance(value, dict) and value.keys() == {"scale", "value"}:
        scale, text = value["scale"], value["value"]
    elif not (isinstance(value, str) and _is_base64(value)):
        return None
    if isinstance(text, str) and len(text) < 50 and type(scale) is int and abs(scale) < 100:
        with suppress(ValueError):
            return Decimal(decimal_text(b64decode(text), scale))
    return None


class IdSet:
    def __init__(self, ids: Iterable[str]) -> None:
        self._meanings = set(map(meaning_of, ids))
        numbers = (meaning for meaning in self._meanings if isinstance(meaning, Decimal))
        self._long_numbers = [number for number in numbers if abs(number) >= _ROUNDED_FROM]

    def has(self, meaning: Meaning | None) -> bool:
        """A long number also counts if a float or a spreadsheet has lost its last digits."""
        if meaning in self._meanings:
            return True
        if not isinstance(meaning, Decimal) or abs(meaning) < _ROUNDED_FROM:
            return False
        exponent = int(meaning.as_tuple().exponent)
        error = Decimal(10) ** exponent if exponent > 0 else Decimal(0)
        if exponent and abs(meaning) > 2**53:
            error = max(error, abs(meaning) / 2**52)
        return any(abs(number - meaning) < error for number in self._long_numbers)
