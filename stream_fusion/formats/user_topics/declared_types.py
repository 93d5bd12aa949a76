"""Decode the columns of events without schemas, by the `types` in their topic's config.

Debezium sends a date as a count of days and a decimal as Base64. Without a schema, only the user
can tell those from real numbers and text.
"""

import json
import re
from collections.abc import Collection
from typing import Any

from stream_fusion.core.config import TopicConfig
from stream_fusion.core.errors import InvalidItem, Unavailable
from stream_fusion.formats.connect.logical_types import (
    DECIMAL,
    Schema,
    decode_without_schema,
    readable,
)
from stream_fusion.formats.messages.json_items import Item, too_deep
from stream_fusion.formats.user_topics.fields import spelling_in

_COUNTS = {
    "days": "Date",
    "milliseconds": "Timestamp",
    "microseconds": "MicroTimestamp",
    "nanoseconds": "NanoTimestamp",
    "time(milliseconds)": "Time",
    "time(microseconds)": "MicroTime",
    "time(nanoseconds)": "NanoTime",
    "interval(microseconds)": "MicroDuration",
}
_SCHEMAS: dict[str, Schema] = {
    **{name: {"type": "int64", "name": f"io.debezium.time.{at}"} for name, at in _COUNTS.items()},
    "bytes": {"type": "bytes"},
    "json": {"type": "string", "name": "io.debezium.data.Json"},
}
_SIZED = {"decimal": (DECIMAL, "scale"), "bits": ("io.debezium.data.Bits", "length")}
TYPE_NAMES = *_SCHEMAS, *(f"{name}({parameter})" for name, (_, parameter) in _SIZED.items())

# The type to suggest for a whole number, by the power of ten that it stays below.
_BY_MAGNITUDE = (7, "days"), (11, "time(microseconds)"), (14, "milliseconds"), (17, "microseconds")
# Short words are valid Base64 too, so text without padding must have a capital or a sign inside.
_BASE64 = re.compile(r"(?=(.{4})+$)(?=.+[A-Z+/=])[A-Za-z0-9+/]+={0,2}")
_NEEDS_TYPES = (
    "The Debezium events of {topic} have no schema that tells dates and decimals from numbers and "
    "text. Give the topic `types` in the config, and restart the workers. Start from this line, "
    "and check it against the table: take out the real numbers and text, add the columns that were "
    "null, and give each decimal its scale. types = {{{entries}}} "
    "(docs/reference/connectors.md lists the types)."
)


def schema_of(type_name: str) -> Schema | None:
    """Return the Connect schema that a type in the config stands for, or None if it is unknown."""
    if (sized := re.fullmatch(r"(\w+)\((-?\d{1,4})\)", type_name)) and sized[1] in _SIZED:
        name, parameter = _SIZED[sized[1]]
        return {"type": "bytes", "name": name, "parameters": {parameter: sized[2]}}
    return _SCHEMAS.get(type_name)


class DeclaredTypes:
    """Decodes one topic's columns, or says which types its config must declare."""

    def __init__(self, topic: TopicConfig) -> None:
        self._topic, self.names = topic, topic.types or {}
        self._schemas = {field: schema_of(name) or {} for field, name in self.names.items()}
        self._suggested: dict[str, str] = {}

    def require(self, row: Item, id_fields: Collection[str]) -> None:
        """Make the row's partition wait, unless the topic has `types`.

        A registry's schema does tell text from bytes, so its row waits only if it has a value that
        may be a count or a decimal.
        """
        if self._topic.types is not None:
            return
        ids = {spelling_in(row, field) for field in id_fields}
        has_base64 = not self._topic.encoding
        suggested = {
            field: name
            for field, value in row.items()
            if (name := _likely_type(value, field in ids, has_base64))
        }
        if suggested or not self._topic.encoding:
            self._suggested = suggested | self._suggested  # All partitions give the same line.
            pairs = sorted(self._suggested.items())
            entries = ", ".join(f'{_toml_key(field)} = "{name}"' for field, name in pairs)
            entries = f" {entries} " if entries else ""
            raise Unavailable(_NEEDS_TYPES.format(topic=self._topic.topic, entries=entries))

    def decode(self, row: Item, has_base64: bool, row_field: str = "") -> Item:
        """Return the row with its declared columns decoded, and those that describe themselves.

        `has_base64` says that bytes come as text, as they do in JSON without a schema. If an
        envelope has the row in `row_field`, the config may name the columns by that path.
        """
        decoded = dict(row)
        try:
            for field, schema in self._schemas.items():
                path = field.removeprefix(f"{row_field}.")
                # Several paths may lead into one column, but no column may be decoded twice.
                decoded |= _decoded_at(decoded if "." in path else row, path, schema, has_base64)
        except (ArithmeticError, LookupError, TypeError, ValueError, RecursionError):
            raise InvalidItem(
                "bad_field",
                f"{field} does not hold {self.names[field]}. Correct this topic's types.",
            ) from None
        try:
            return {name: decode_without_schema(value) for name, value in decoded.items()}
        except RecursionError:
            raise too_deep() from None


def _decoded_at(row: Item, path: str, schema: Schema, has_base64: bool) -> Item:
    """Decode the field with this name or path, and return the column that holds it, if any."""
    if (name := spelling_in(row, path)) in row:
        return {name: _decoded(row[name], schema, has_base64)}
    outer, _, rest = path.partition(".")
    if rest and isinstance(inner := row.get(name := spelling_in(row, outer)), dict):
        return {name: inner | _decoded_at(inner, rest, schema, has_base64)}
    return {}


def _decoded(value: Any, schema: Schema, has_base64: bool) -> Any:
    """Decode a value or an array's items.

    What the connector has already made readable stays as it is, such as a date under
    `time.precision.mode=isostring`. So a topic may hold events from before and after that change.
    """
    if isinstance(value, list):
        return [_decoded(item, schema, has_base64) for item in value]
    encoded: tuple[type, ...] = {
        "int64": (int,),
        "string": (str,),
        "bytes": (bytes, str) if has_base64 else (bytes,),
    }[schema["type"]]
    return readable(value, schema) if type(value) in encoded else value


def _likely_type(value: Any, is_id: bool, has_base64: bool) -> str | None:
    """Return the type that a value has if it is encoded. This is only ever shown to the user."""
    if isinstance(value, list):
        value = next((item for item in value if item is not None), None)
    if type(value) is int and not is_id:
        fitting = (name for power, name in _BY_MAGNITUDE if abs(value) < 10**power)
        return next(fitting, "nanoseconds")
    if type(value) is bytes:
        return None if is_id else "bytes"
    if has_base64 and type(value) is str and _BASE64.fullmatch(value):
        return "decimal(0)" if is_id else "decimal(2)"
    return None


def _toml_key(field: str) -> str:
    return (
        field if re.fullmatch(r"[A-Za-z0-9_-]+", field) else json.dumps(field, ensure_ascii=False)
    )
