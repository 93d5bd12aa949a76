"""Tells without parsing that two texts are not spellings of one value, as in most changes."""

import re

from stream_fusion.values.kinds import read_boolean
from stream_fusion.values.meaning import Kind

_DIGITS_AS_ZEROS = str.maketrans("123456789", "0" * 9)
_NOT_LETTERS = re.compile(r"[^a-z]+")
_ADDRESS = re.compile(r"([\w.-]+)@[\w.-]+").fullmatch
_LONGEST_ABBREVIATION = 5  # Shorter words may be initials, or a yes in some language.
_LONGEST = 200


def plainly_differ(one: str, other: str) -> bool:
    """Return True only if no kind takes the texts for one value. Otherwise parsing must tell.

    >>> plainly_differ("+44 20 7946 0958", "+44 20 7946 0123"), plainly_differ("1200", "950")
    (True, True)
    >>> plainly_differ("Maria Jensen", "Paul Okafor"), plainly_differ("Maria Jensen", "JENSEN, M.")
    (True, False)
    """
    if one == other or not (one.isascii() and other.isascii()) or len(one + other) > 2 * _LONGEST:
        return False
    if one.isdigit() and other.isdigit():
        # One may lack the other's zeros, country code or extension.
        one, other = one.lstrip("0"), other.lstrip("0")
        return one not in other and other not in one
    if one.translate(_DIGITS_AS_ZEROS) == other.translate(_DIGITS_AS_ZEROS):
        # Two clocks may show one instant, and two lists the same items.
        return ":" not in one and sorted(one) != sorted(other)
    if (address := _ADDRESS(one)) and (other_address := _ADDRESS(other)):
        return _letters(address[1]) != _letters(other_address[1])
    if any(map(str.isdigit, one + other)) or "&" in one + other:
        return False
    one, other = _letters(one), _letters(other)
    shorter, longer = sorted((one, other), key=len)
    if len(shorter) <= _LONGEST_ABBREVIATION and (
        set(shorter) <= set(longer) or read_boolean(one, Kind())
    ):
        return False
    return not any(one[start : start + 3] in other for start in range(len(one) - 2))


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text.lower())
