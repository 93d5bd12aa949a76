"""Keep ignored values out of dead letters, which would otherwise repeat the raw message."""

import re
from typing import Any

from stream_fusion.core.errors import InvalidItem
from stream_fusion.core.json_codec import encode
from stream_fusion.core.names import name_key
from stream_fusion.facts.claims import relation_key
from stream_fusion.formats.messages.json_items import load_json
from stream_fusion.fusion.ignored import Ignored

# The fields in which Kafka Connect and other tools of change data capture wrap a row.
_ENVELOPES = "payload", "before", "after", "data", "old", "before-image"
_OVERRIDE_VALUES = "value", "source_values", "seen", "reason"
_PUNCTUATION = re.compile(r"""["'\\=:,;&<>{}\[\]]""")


def without_ignored_fields(message: bytes | None, ignored: Ignored) -> bytes | None:
    """Return a JSON message without the values that intake would drop, so it can still be resent.

    A message that has none of them, or that is no JSON, is returned unchanged.

    >>> without_ignored_fields(b'{"values": {"SSN": 1, "zip": 2}}', Ignored(frozenset(["ssn"])))
    b'{"values":{"zip":2}}'
    """
    if not ignored.attributes:
        return message
    try:
        content = load_json(message)
        stripped = _stripped(content, ignored)
        return message if stripped == content else encode(stripped)
    except (InvalidItem, RecursionError):
        return message


def may_hold_ignored(message: bytes, ignored: Ignored) -> bool:
    """Return whether a message mentions an ignored name, or may hold values without names.

    >>> ignored = Ignored(frozenset(["ssn"]))
    >>> [may_hold_ignored(text, ignored) for text in (b'{"a": 1}', b'{"a": "ssn=1"}', b"c1,123")]
    [False, True, True]
    """
    if not ignored:
        return False
    try:
        content = load_json(message)
    except InvalidItem:
        return True
    items = content if isinstance(content, list) else [content]
    if not all(isinstance(item, dict) for item in items):
        return True
    names = ignored.attributes | ignored.fields | ignored.sources
    names |= {attribute for _, attribute in ignored.source_attributes}
    words = set(_PUNCTUATION.split(encode(content).decode()))
    return any(name_key(word) in names or relation_key(word) in ignored.relations for word in words)


def _stripped(item: Any, ignored: Ignored) -> Any:
    """Return a record, override, fact or row without its ignored values."""
    match item:
        case list():
            return [_stripped(part, ignored) for part in item]
        case {"values": dict(values)}:
            return item | {"values": _row(values, ignored)}
        case {"attribute": str(name)} if ignored.has_attribute(name):
            return {field: value for field, value in item.items() if field not in _OVERRIDE_VALUES}
        case {"relation": str(name)} if relation_key(name) in ignored.relations:
            return {field: value for field, value in item.items() if field != "object"}
        case dict():
            rows = {name: _stripped(item[name], ignored) for name in _ENVELOPES if name in item}
            return _row(item | rows, ignored)
    return item


def _row(row: dict[str, Any], ignored: Ignored) -> dict[str, Any]:
    return {name: value for name, value in row.items() if not ignored.has_attribute(name)}
