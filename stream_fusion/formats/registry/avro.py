"""Avro: reading any schema's messages, and writing flat rows."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader, schemaless_writer
from fastavro.read import LOGICAL_READERS

from stream_fusion.config import ColumnType
from stream_fusion.errors import FusionError
from stream_fusion.formats.connect_types import CONVERSIONS, DECIMAL, Decoded, converted, plain
from stream_fusion.formats.registry.wire import Reader, Registered, framed
from stream_fusion.fusion.flat_rows import FlatColumn

# Avro's logical types, as the types of Connect that count the same.
_CONNECT_NAMES = {
    "decimal": DECIMAL,
    "date": "io.debezium.time.Date",
    "time-millis": "io.debezium.time.Time",
    "time-micros": "io.debezium.time.MicroTime",
    "timestamp-millis": "io.debezium.time.Timestamp",
    "timestamp-micros": "io.debezium.time.MicroTimestamp",
    "timestamp-nanos": "io.debezium.time.NanoTimestamp",
}
_OURS = "stream-fusion"  # A logical type that stands for all, so that fastavro finds them for us.
_NOT_IN_JSON = "bytes", "fixed", "float", "double"
_COLUMN_TYPES: dict[ColumnType, Any] = {
    "text": "string",
    "number": "double",
    "integer": "long",
    "boolean": "boolean",
    "date": {"type": "int", "logicalType": "date"},
    "timestamp": {"type": "long", "logicalType": "timestamp-millis"},
}


def _readable(value: Any, schema: Any, _: object) -> Any:
    value = converted(plain(value, is_single=schema["type"] == "float"), schema[_OURS])
    return f"{value}Z" if schema[_OURS]["is_utc"] and "infinity" not in value else value


for _type in (*_NOT_IN_JSON, "int", "long", "string", "record"):
    LOGICAL_READERS[f"{_type}-{_OURS}"] = _readable


def reader(schema: Registered) -> Reader:
    named: dict[str, Any] = {}
    for text in (*schema.references.values(), schema.text):
        parsed = parse_schema(_marked(json.loads(text)), named)
    if any(_has_endless_array(each, named) for each in (parsed, *named.values())):
        raise ValueError("A few bytes could stand for any number of items")
    defaults = dict(_defaults(json.loads(schema.text)))

    def read(body: bytes) -> Decoded:
        value = schemaless_reader(rest := BytesIO(body), parsed, None)
        if rest.read(1):
            raise ValueError("Bytes are left over")
        return Decoded(value, defaults)

    return read


def _has_endless_array(schema: Any, named: dict[str, Any]) -> bool:
    if isinstance(schema, list):
        return any(_has_endless_array(each, named) for each in schema)
    if not isinstance(schema, dict):
        return False
    parts = [schema.get("items"), schema.get("values"), *_field_types(schema)]
    is_endless = schema["type"] == "array" and _takes_no_bytes(schema["items"], named)
    return is_endless or _has_endless_array(parts, named)


def _takes_no_bytes(schema: Any, named: dict[str, Any]) -> bool:
    schema = named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
    if isinstance(schema, dict) and schema["type"] == "record":
        return all(_takes_no_bytes(each, named) for each in _field_types(schema))
    return isinstance(schema, dict) and (schema["type"] == "null" or schema.get("size") == 0)


def _field_types(schema: dict[str, Any]) -> list[Any]:
    return [field["type"] for field in schema.get("fields", ())]


def _defaults(schema: Any) -> Iterator[tuple[str, Any]]:
    """Of the nullable columns. An event defines its row under `before`."""
    for field in schema.get("fields", ()) if isinstance(schema, dict) else ():
        options = field["type"] if isinstance(field["type"], list) else [field["type"]]
        if field["name"] in ("before", "after"):
            yield from (pair for each in options for pair in _defaults(each))
        elif "null" in options and isinstance(value := field.get("default"), str | int | float):
            own = _marked(next(each for each in options if each != "null"))
            if isinstance(own, dict) and _OURS in own:
                is_bytes = isinstance(value, str) and own["type"] in ("bytes", "fixed")
                value = _readable(str(value).encode("latin-1") if is_bytes else value, own, None)
            yield field["name"], value


def _marked(schema: Any) -> Any:
    """The schema, with our logical type wherever a value is not readable as it is."""
    if isinstance(schema, list):
        return list(map(_marked, schema))
    if not isinstance(schema, dict):
        return _marked({"type": schema}) if schema in _NOT_IN_JSON else schema
    if not isinstance(schema["type"], str):
        return _marked(schema["type"])
    marked = schema | {
        part: _marked(schema[part]) for part in ("items", "values") if part in schema
    }
    if "fields" in schema:  # Defaults play no part in reading with the writer's schema.
        marked["fields"] = [
            {"name": field["name"], "type": _marked(field["type"])} for field in schema["fields"]
        ]
    name, logical, is_utc = schema.get("connect.name"), marked.pop("logicalType", ""), False
    if name not in CONVERSIONS and (known := _CONNECT_NAMES.get(logical.removeprefix("local-"))):
        name, is_utc = known, logical.startswith("timestamp")
    if name or schema["type"] in _NOT_IN_JSON:
        parameters = {"scale": schema.get("scale", 0)} | schema.get("connect.parameters", {})
        marked["logicalType"] = _OURS
        marked[_OURS] = {"name": name, "parameters": parameters, "is_utc": is_utc}
    return marked


class AvroRows:
    """Columns are nullable and have defaults, so that a registry lets them come and go."""

    def __init__(self, columns: Sequence[FlatColumn], register: Callable[[str, str], int]) -> None:
        """The first column is the key. `register` takes "key" or "value" and a schema."""
        self._names = [re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII) for name, _ in columns]
        for name, count in Counter(self._names).items():
            if count > 1:
                raise FusionError(
                    f"golden.columns: in Avro, which has only ASCII letters, digits and _ in its "
                    f"names, two of them would be {name!r}. Leave one out."
                )
        fields: list[dict[str, Any]] = [{"name": self._names[0], "type": "string"}]
        for name, column in zip(self._names[1:], columns[1:], strict=True):
            fields.append({"name": name, "type": ["null", _COLUMN_TYPES[column.type]]})
            fields[-1]["default"] = None
        self._key = _Writer("key", fields[:1], register)
        self._value = _Writer("value", fields, register)
        self.key_form = f"avro with the key schema {self._key.schema_id}"

    def key(self, cluster_id: str) -> bytes:
        return self._key.write({self._names[0]: cluster_id})

    def value(self, row: list[Any]) -> bytes:
        return self._value.write(dict(zip(self._names, row, strict=True)))


class _Writer:
    def __init__(self, part: str, fields: list[Any], register: Callable[[str, str], int]) -> None:
        schema = {
            "type": "record",
            "name": f"stream_fusion.golden.{part.title()}",
            "fields": fields,
        }
        self.schema_id, self._schema = register(part, json.dumps(schema)), parse_schema(schema)

    def write(self, record: dict[str, Any]) -> bytes:
        schemaless_writer(body := BytesIO(), self._schema, record)
        return framed(self.schema_id, body.getvalue())
