"""Write the golden topic's flat rows in Avro."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_writer

from stream_fusion.core.config import ColumnType
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.registry.wire import framed
from stream_fusion.fusion.flat_rows import FlatColumn

_COLUMN_TYPES: dict[ColumnType, Any] = {
    "text": "string",
    "number": "double",
    "integer": "long",
    "boolean": "boolean",
    "date": {"type": "int", "logicalType": "date"},
    "timestamp": {"type": "long", "logicalType": "timestamp-millis"},
}


class AvroRows:
    """Encodes the golden topic's keys and values as Avro, in Confluent's wire format.

    Columns are nullable and have defaults, so that a registry lets them be added and removed.
    """

    def __init__(self, columns: Sequence[FlatColumn], register: Callable[[str, str], int]) -> None:
        """Build and register the schemas. The first column is the key.

        `register` takes "key" or "value" and a schema, and returns the schema's id.
        """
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
    """Registers the schema of the key or of the value, and encodes records with it."""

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
