"""Write flat rows as Kafka Connect's JSON converter reads them, with a schema and a payload."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any

from stream_fusion.core.config import ColumnType
from stream_fusion.core.json_codec import encode
from stream_fusion.formats.messages.times import EPOCH
from stream_fusion.fusion.flat_rows import FlatColumn

_SCHEMAS: dict[ColumnType, dict[str, Any]] = {
    "text": {"type": "string"},
    "number": {"type": "double"},
    "integer": {"type": "int64"},
    "boolean": {"type": "boolean"},
    "date": {"type": "int32", "name": "org.apache.kafka.connect.data.Date", "version": 1},
    "timestamp": {"type": "int64", "name": "org.apache.kafka.connect.data.Timestamp", "version": 1},
}


class ConnectRows:
    """Encodes the golden topic's keys and values as Connect's JSON.

    >>> print(ConnectRows([FlatColumn("cluster_id", "text")]).key("c1").decode()[-31:])
    ,"payload":{"cluster_id":"c1"}}
    """

    key_form = "connect-json"

    def __init__(self, columns: Sequence[FlatColumn]) -> None:
        """Encode the schemas once. The first column is the key."""
        self._names = [column.name for column in columns]
        self._key_head, self._value_head = _head(columns[:1]), _head(columns)

    def key(self, cluster_id: str) -> bytes:
        return self._key_head + encode({self._names[0]: cluster_id}) + b"}"

    def value(self, row: list[Any]) -> bytes:
        payload = dict(zip(self._names, map(_as_json, row), strict=True))
        return self._value_head + encode(payload) + b"}"


def _head(columns: Sequence[FlatColumn]) -> bytes:
    """Return the start of a message with these columns, up to where its payload begins."""
    fields = [
        {"field": name, **_SCHEMAS[column_type], "optional": place > 0}
        for place, (name, column_type) in enumerate(columns)
    ]
    schema = {"type": "struct", "optional": False, "fields": fields}
    return b'{"schema":%b,"payload":' % encode(schema)


def _as_json(cell: Any) -> Any:
    """Return a timestamp as milliseconds and a date as days since 1970, and others as given."""
    if isinstance(cell, datetime):
        return (cell - EPOCH) // timedelta(milliseconds=1)
    return (cell - EPOCH.date()).days if isinstance(cell, date) else cell
