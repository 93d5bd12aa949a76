"""Compare values with ids, however a producer or a converter has written them."""

import re
from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal

from stream_fusion.formats.connect.logical_types import decimal_text

NUMBER = r"[-+]?\d{1,60}(?:\.\d{0,60})?(?:[eE][-+]?\d{1,3})?"

CanonicalId = str | Decimal

_is_number = re.compile(NUMBER).fullmatch
_is_hexadecimal = re.compile(r"[0-9a-fA-F-]{16,}").fullmatch
_is_base64 = re.compile(r"[\w+/]{2,22}==?").fullmatch
_ROUNDED_FROM = 10**11  # From here on, a spreadsheet shows a number as 4.00012E+15.


def canonical_id(value: object) -> CanonicalId | None:
    """Return what all spellings of the value have in common, or None if it cannot be an id.

    >>> canonical_id(" 48151.0") == canonical_id(48151) == canonical_id("4.8151e4")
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
    """Holds ids in their canonical form, so that any spelling of one is found."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._canonical_ids = set(map(canonical_id, ids))
        numbers = (canonical for canonical in self._canonical_ids if isinstance(canonical, Decimal))
        self._long_numbers = [number for number in numbers if abs(number) >= _ROUNDED_FROM]

    def has(self, canonical: CanonicalId | None) -> bool:
        """Return whether the value is one of the ids.

        A long number also counts if a float or a spreadsheet has lost its last digits.
        """
        if canonical in self._canonical_ids:
            return True
        if not isinstance(canonical, Decimal) or abs(canonical) < _ROUNDED_FROM:
            return False
        exponent = int(canonical.as_tuple().exponent)
        error = Decimal(10) ** exponent if exponent > 0 else Decimal(0)
        if exponent and abs(canonical) > 2**53:
            error = max(error, abs(canonical) / 2**52)
        return any(abs(number - canonical) < error for number in self._long_numbers)
