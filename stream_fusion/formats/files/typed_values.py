"""Reads the value that a steward typed, on a page or in a sheet, as the type that its cell has."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from stream_fusion.core.errors import InvalidItem
from stream_fusion.core.json_codec import as_text
from stream_fusion.formats.messages.json_items import load_json
from stream_fusion.values.kinds import read_boolean
from stream_fusion.values.meaning import NO_VALUE, Kind, Value
from stream_fusion.values.numbers import proven_decimal_mark, read_number

_NUMBERS = int, float, Decimal
_BARE_NUMBER = re.compile(r"[-+]?[\d.,' ]+")
_TYPE_NAMES = {bool: "yes or no", list: "a JSON list", dict: "a JSON object"}


def typed_value(text: str, examples: list[Value]) -> Any:
    """Convert typed text to the JSON type of the examples, which are the cell's values.

    It raises `InvalidItem` if no example is text, and the text is not plainly of their type.

    >>> typed_value("22", [11]), typed_value("22", ["11"]), typed_value("no", [True])
    (22, '22', False)
    >>> typed_value("1.234,5", [11]), typed_value('"n/a"', [11]), typed_value("(none)", [11])
    (1234.5, 'n/a', None)
    """
    if text.lower() == NO_VALUE:
        return None
    for value in examples:
        if as_text(value) == text:
            return value
    if not examples or isinstance(examples[0], str):
        return text
    for example in examples:
        with suppress(InvalidItem):
            return _convert(text, example)
    if len(text) > 1 and text[0] == text[-1] == '"':
        return text[1:-1]
    return text if any(isinstance(v, str) for v in examples) else _convert(text, examples[0])


def _convert(text: str, example: Value) -> Any:
    """Return the text as a value of the example's type, or raise `InvalidItem`."""
    typed: Any = None
    is_number = type(example) in _NUMBERS
    with suppress(InvalidItem):
        if is_number:
            typed = _number(" ".join(text.split()), is_whole=type(example) is int)
        elif isinstance(example, bool):
            typed = bool(flag.magnitude) if (flag := read_boolean(text, Kind())) else None
        elif not isinstance(example, str):
            typed = load_json(text.encode())
    if type(typed) in (_NUMBERS if is_number else (type(example),)):
        return typed
    raise InvalidItem(
        "bad_field",
        f"The sources give {_TYPE_NAMES.get(type(example), 'a number')} here, and {text!r} is not "
        f"plainly that. Type it like {'1500 or 1.5' if is_number else as_text(example)[:60]}, put "
        f"it in double quotes to save it as text, or type {NO_VALUE} for no value.",
    )


def _number(text: str, is_whole: bool) -> Any:
    """Return the number that the text most plainly is, or None if there are two readings.

    Among whole numbers, `1,500` has a separator of thousands, and `1.500` may have one. Among other
    numbers, `1.500` has a decimal point, and `1,500` may have a decimal comma.
    """
    mark = proven_decimal_mark(text)
    if mark is None and ("." if is_whole else ",") in text:
        return None
    with suppress(InvalidItem):
        return load_json(text.encode())
    number = read_number(text, Kind(decimal_mark=mark or "."))
    return load_json(number.canonical.encode()) if number and _BARE_NUMBER.fullmatch(text) else None
