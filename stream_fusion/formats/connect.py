"""What Kafka Connect writes: keys, the schema wrapper, and the types that only it explains."""

import base64
import hashlib
import re
import uuid
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

from stream_fusion.errors import InvalidItem
from stream_fusion.formats.json_items import load_json
from stream_fusion.formats.times import format_time
from stream_fusion.records.text import as_text

Schema = dict[str, Any]

_MAX_DECIMAL_DIGITS = 2000
_STRUCT = re.compile(r"Struct\{(.*)\}")
_NEXT_FIELD = re.compile(r",(?=\w+=)")


@lru_cache(2)  # A message's key is asked for its id, its fields and its digest.
def parse_key(key: bytes) -> Any:
    """JSON, plain text, or a struct as Connect's StringConverter writes it.

    >>> parse_key(b'{"id": 1}'), parse_key(b"a-1"), parse_key(b"Struct{id=1,city=Bath, UK}")
    ({'id': 1}, 'a-1', {'id': '1', 'city': 'Bath, UK'})
    """
    if key.lstrip().startswith((b"{", b'"')):
        keyed = unwrap(load_json(key))
    elif not (keyed := key.decode(errors="surrogateescape")).isprintable():
        raise InvalidItem("bad_field", "The key is binary. Send keys as text or JSON.")
    if isinstance(keyed, str) and (struct := _STRUCT.fullmatch(keyed)):
        return dict(field.partition("=")[::2] for field in _NEXT_FIELD.split(struct[1]))
    return keyed


def unavailable_marks(mark: str) -> tuple[Any, ...]:
    """What Debezium sends for a large column that an update left alone, in each type's form."""
    data = mark.encode()
    as_uuid = str(uuid.UUID(bytes=hashlib.md5(data, usedforsecurity=False).digest(), version=3))
    texts = mark, base64.b64encode(data).decode(), data.hex(), as_text({mark: mark})
    return *texts, *([text] for text in (*texts, as_uuid)), list(data), {mark: mark}


def unwrap(message: Any) -> Any:
    """The payload, with dates, timestamps and decimals as text if a schema says which they are."""
    if not (isinstance(message, dict) and message.keys() == {"schema", "payload"}):
        return message
    try:
        return _readable(message["payload"], message["schema"])
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise InvalidItem(
            "bad_field", "The payload does not fit its schema. Send Kafka Connect's JSON."
        ) from None


def _readable(value: Any, schema: Schema | None) -> Any:
    if value is None or not schema:
        return value
    if convert := _CONVERSIONS.get(schema.get("name", "")):
        return convert(value, schema)
    if not isinstance(value, dict):
        return value
    schemas = {field["field"]: field for field in schema.get("fields", ())}
    return {name: _readable(inner, schemas.get(name)) for name, inner in value.items()}


def _date(days: int, _: Schema) -> str:
    try:
        return (date(1970, 1, 1) + timedelta(days)).isoformat()
    except OverflowError:
        return _infinity(days)


def _timestamp(per_millisecond: int, count: int, _: Schema) -> str:
    try:
        return format_time(count * 1000 // per_millisecond).removesuffix("+00:00")
    except OverflowError:
        return _infinity(count)


def _infinity(count: int) -> str:
    """PostgreSQL's open-ended times arrive as counts beyond the calendar."""
    return "infinity" if count > 0 else "-infinity"


def _decimal(value: Any, schema: Schema) -> Any:
    if not isinstance(value, str):
        return value
    return _variable_decimal({"value": value, "scale": schema["parameters"]["scale"]}, schema)


def _variable_decimal(value: dict[str, Any], _: Schema) -> str:
    scale = int(value["scale"])
    if max(abs(scale), len(value["value"])) > _MAX_DECIMAL_DIGITS:
        raise ValueError("too many digits")
    unscaled = int.from_bytes(base64.b64decode(value["value"]), signed=True)
    return format(Decimal(f"{unscaled}e{-scale}"), "f")


_CONVERSIONS: dict[str, Callable[[Any, Schema], Any]] = {
    "io.debezium.time.Date": _date,
    "org.apache.kafka.connect.data.Date": _date,
    "io.debezium.time.Timestamp": partial(_timestamp, 1),
    "org.apache.kafka.connect.data.Timestamp": partial(_timestamp, 1),
    "io.debezium.time.MicroTimestamp": partial(_timestamp, 1000),
    "io.debezium.time.NanoTimestamp": partial(_timestamp, 1_000_000),
    "org.apache.kafka.connect.data.Decimal": _decimal,
    "io.debezium.data.VariableScaleDecimal": _variable_decimal,
}
