"""Parse a message or a line as JSON, so that one bad item does not spoil the others."""

import codecs
import json
import re
from typing import Any, NamedTuple

import msgspec

from stream_fusion.core import limits
from stream_fusion.core.errors import InvalidItem
from stream_fusion.core.json_codec import decode

Item = dict[str, Any]

_ARRAY_START, _COMMA, _ARRAY_END = map(re.compile, (r"\s*\[\s*", r"\s*,\s*", r"\s*\]\s*\Z"))
_LONE_SURROGATE = re.compile(
    rb"\\ud[89ab]\w\w(?!\\ud[c-f])|(?<!\\ud[89ab]\w\w)\\ud[c-f]\w\w", re.IGNORECASE
)
_NOT_UTF8 = "The message is not UTF-8. Send JSON in UTF-8."
_lenient = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)


class Unreadable(NamedTuple):
    """Holds an item that is not valid JSON, from an array whose other items may be."""

    data: bytes
    error: InvalidItem


def load_json(data: bytes | None) -> Any:
    """Parse JSON within the size limit, or raise `InvalidItem` with the cause and a remedy."""
    if not data:
        raise InvalidItem("empty", 'The message has no value. To delete, send "deleted": true.')
    if len(data) > limits.MESSAGE_BYTES:
        raise too_large()
    try:
        return decode(data)
    except RecursionError:
        raise too_deep() from None
    except UnicodeDecodeError:
        raise InvalidItem("not_json", _NOT_UTF8) from None
    except msgspec.ValidationError:
        raise InvalidItem("not_json", "A number is out of range. Send it as text.") from None
    except msgspec.DecodeError as error:
        raise InvalidItem("not_json", _cause_and_remedy(data, str(error))) from None


def _cause_and_remedy(data: bytes, error: str) -> str:
    """Explain why the decoder, which gave this error, found that the data is not JSON."""
    position = re.search(r"byte (\d+)", error)
    rest = data[int(position[1]) :] if position else b""
    if data.startswith(codecs.BOM_UTF8):
        return "The message starts with a byte order mark. Write UTF-8 without one."
    if data.startswith(b"\0") and not data.startswith((b"\0{", b"\0[", b"\0\0\0{", b"\0\0\0[")):
        return (
            "The message is binary, as Avro and Protobuf from a Schema Registry are. Send JSON, "
            "or read it from a topic of your own and set that topic's encoding."
        )
    if not json.detect_encoding(data).startswith("utf-8"):
        return "The message is in UTF-16 or UTF-32. Send JSON in UTF-8."
    if _LONE_SURROGATE.search(data):
        cause = "A text holds half of a surrogate pair, as when an emoji is cut in two"
        return f"{cause}. Cut texts between characters."
    if rest.lstrip(b"-").startswith((b"NaN", b"nan", b"Inf", b"inf")):
        return f"{error}. JSON has no NaN or Infinity. Send null, or leave the field out."
    if "UTF-8" in error:
        return _NOT_UTF8
    if "truncated" in error:
        return "The message ends before its JSON does, so it was cut short. Send it whole."
    if "trailing characters" in error:
        return f"{error}. Send one JSON value in a message, or put several in an array."
    return f"{error}. Correct the JSON at that place."


def load_items(data: bytes | None) -> list[Item | Unreadable]:
    """Return a message's single item or its array of items, with their fields unchecked."""
    try:
        content = load_json(data)
    except InvalidItem as error:
        pieces = _split_array(data) if data and error.reason == "not_json" else []
        if len(pieces) < 2:
            raise
        content = list(map(_load_item, pieces))
    items = content if isinstance(content, list) else [content]
    if len(items) > limits.ITEMS:
        raise InvalidItem("too_many", f"The array has over {limits.ITEMS:,} items. Split it.")
    return items


def _load_item(data: bytes) -> Item | Unreadable:
    """Parse one item's JSON. If that fails, return its bytes with the error."""
    try:
        item: Item = load_json(data)
    except InvalidItem as error:
        return Unreadable(data, error)
    return item


def _split_array(data: bytes) -> list[bytes]:
    """Split an array with invalid JSON in some items into the bytes of each item.

    The result is empty if the data cannot be read as an array even leniently.
    """
    text, pieces = data.decode("latin-1"), list[bytes]()
    gap = _ARRAY_START.match(text)
    while gap and len(pieces) <= limits.ITEMS:
        try:
            _, end = _lenient.raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            return []
        pieces.append(data[gap.end() : end])
        if _ARRAY_END.match(text, end):
            return pieces
        gap = _COMMA.match(text, end)
    return []


def embedded_json(text: str) -> Any:
    """Parse JSON inside a text, such as a jsonb column. If invalid or too deep, return the text.

    >>> embedded_json('{"a": [1]}'), embedded_json("NaN")
    ({'a': [1]}, 'NaN')
    """
    try:
        value = decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text
    return text if nests_over(limits.NESTING - 1, [value]) else value


def nests_over(depth: int, level: list[Any]) -> bool:
    """Return whether any of these values has lists or objects more than `depth` levels deep."""
    for _ in range(depth):
        level = [
            inner
            for outer in level
            if isinstance(outer, list | dict)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
        ]
    return any(isinstance(value, list | dict) for value in level)


def too_large() -> InvalidItem:
    return InvalidItem(
        "too_large", f"The message is over {limits.MESSAGE_BYTES:,} bytes. Split it."
    )


def too_deep() -> InvalidItem:
    return InvalidItem("too_deep", f"A value nests over {limits.NESTING} levels. Flatten it.")
