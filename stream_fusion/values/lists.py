"""Splits lists into their items, whether they are JSON or delimited text."""

import re
from contextlib import suppress

import msgspec

from stream_fusion.core.json_codec import decode
from stream_fusion.values.meaning import Value

_DELIMITERS = [re.compile(r"[;|\n]"), re.compile(",")]


def items_of(value: Value, is_delimited: bool = False) -> list[Value]:
    """Return the non-empty items of a list. Any other value counts as a single item.

    With `is_delimited`, text is split at `;`, `|` and line breaks, or at `,` if it has none of
    those.

    >>> items_of('["a", 1, null]'), items_of("a; b,c", is_delimited=True), items_of("a; b")
    (['a', 1], ['a', 'b,c'], ['a; b'])
    """
    if isinstance(value, str) and value.startswith("["):
        with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            parsed = decode(value)  # A list in a CSV cell.
            value = value if any(isinstance(item, list | dict) for item in parsed) else parsed
    if isinstance(value, str) and is_delimited:
        value = next((mark.split(value) for mark in _DELIMITERS if mark.search(value)), value)
    listed = value if isinstance(value, list) else [value]
    trimmed = [item.strip() if isinstance(item, str) else item for item in listed]
    return [item for item in trimmed if item not in (None, "")]
