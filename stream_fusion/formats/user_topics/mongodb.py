"""Decode Debezium's events from MongoDB, whose documents and keys are Extended JSON text."""

import re
from base64 import b64decode
from collections.abc import Callable, Mapping
from typing import Any
from uuid import UUID

from stream_fusion.core.errors import InvalidItem
from stream_fusion.core.json_codec import as_text, encode
from stream_fusion.formats.connect.logical_types import as_id, moment
from stream_fusion.formats.messages.json_items import Item, embedded_json, load_json, too_deep
from stream_fusion.formats.user_topics.connect_payloads import parse_key

ID = "_id"

_JSON_ID = re.compile(r'".*"|\{\s*".*\}', re.DOTALL)
_UUID_SUBTYPE = 4


def is_event(event: Item) -> bool:
    """Return whether a Debezium event comes from MongoDB."""
    source = event.get("source")
    connector = source.get("connector") if isinstance(source, dict) else None
    return connector == "mongodb" if connector else isinstance(event.get("after"), str)


def is_tombstone(key: bytes | None, headers: Mapping[str, bytes | None]) -> bool:
    """Return whether a tombstone's headers or key show that it comes from MongoDB.

    Without the header, the sign is a key whose `id` is JSON text: an object, or a string in
    quotes. A number is not recognized, and need not be, since it reads the same as a table's id.
    """
    if connector := headers.get("__debezium.context.connectorName"):
        return connector == b"mongodb"
    return bool(key and _JSON_ID.fullmatch(_id_in(key) or ""))


def with_documents(event: Item) -> Item:
    """Return the event with its documents parsed, so that it looks like that of a table's row."""
    if event.get("op") == "u" and event.get("after") is None:
        raise InvalidItem(
            "missing_field",
            "The update lacks its document. Unless that was deleted just after, set "
            "capture.mode=change_streams_update_full on the connector.",
        )
    for part in "before", "after":
        given = event.get(part)  # Where a schema says that it is JSON, it has been read.
        document = load_json(given.encode()) if isinstance(given, str) else given
        event = event | {part: _document(document)}
    return event


def document_key(key: bytes) -> bytes:
    """Rewrite Debezium's key for a document as JSON with a plain `_id`.

    >>> document_key(rb'{"id": "{\\"$oid\\": \\"5f\\"}"}'), document_key(b'{"id": "7"}')
    (b'{"_id":"5f"}', b'{"_id":"7"}')
    """
    text = _id_in(key)
    if text is None:
        return key
    return encode(_document({ID: embedded_json(text) if text[:1] in '{"' else text}))


def _id_in(key: bytes) -> str | None:
    """Return the text of a key's `id` field if that is its only field, or else None."""
    try:
        keyed = parse_key(key)
    except InvalidItem:
        return None
    return as_text(keyed["id"]) if isinstance(keyed, dict) and keyed.keys() == {"id"} else None


def _document(document: Any) -> Any:
    """Convert a document from Extended JSON to plain values, with its `_id` as text."""
    try:
        document = _readable(document)
    except RecursionError:
        raise too_deep() from None
    except (ArithmeticError, LookupError, TypeError, ValueError):
        raise InvalidItem("bad_field", "The document is not MongoDB's Extended JSON.") from None
    if isinstance(document, dict) and document.get(ID) is not None:
        document[ID] = as_text(as_id(document[ID]))  # It may be of any type.
    return document


def _readable(value: Any) -> Any:
    """Replace Extended JSON's typed objects, such as `{"$oid": ...}`, with plain values."""
    if isinstance(value, list):
        return list(map(_readable, value))
    if not isinstance(value, dict):
        return value
    value = {name: _readable(inner) for name, inner in value.items()}
    name = next((name for name in value if name in _TYPES), None) if len(value) <= 2 else None
    return _TYPES[name](value[name], value) if name else value


def _date(given: Any, _: Item) -> Any:
    """Return a `$date`, which is text or milliseconds since 1970, as ISO text."""
    if isinstance(given, str):
        return given
    return text if "infinity" in (text := moment(given * 1000)) else f"{text}Z"


def _binary(given: Any, whole: Item) -> Any:
    """Return a `$binary` as bytes, or as text if it is a UUID."""
    is_version_1 = isinstance(given, str)
    data, subtype = (given, whole["$type"]) if is_version_1 else (given["base64"], given["subType"])
    data = b64decode(data)
    return str(UUID(bytes=data)) if int(subtype, 16) == _UUID_SUBTYPE else data


_TYPES: dict[str, Callable[[Any, Item], Any]] = {
    **dict.fromkeys(("$oid", "$uuid", "$numberDecimal", "$symbol", "$code"), lambda text, _: text),
    **dict.fromkeys(("$numberLong", "$numberInt"), lambda text, _: int(text)),
    **dict.fromkeys(("$undefined", "$minKey", "$maxKey"), lambda *_: None),
    "$numberDouble": lambda text, _: embedded_json(text),
    "$date": _date,
    "$timestamp": lambda given, whole: _date(given["t"] * 1000, whole),
    "$binary": _binary,
    "$regex": lambda pattern, whole: f"/{pattern}/{whole.get('$options', '')}",
    "$regularExpression": lambda given, _: f"/{given['pattern']}/{given['options']}",
}
