"""Decode the flat rows or Debezium change events of a user's topic into record changes."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from zlib import crc32

from msgspec.structs import replace

from stream_fusion.core.config import TopicConfig
from stream_fusion.core.errors import InvalidItem
from stream_fusion.core.json_codec import encode
from stream_fusion.core.names import KnownNames
from stream_fusion.formats.connect.logical_types import Decoded, as_id, with_hex
from stream_fusion.formats.messages.cell_text import parse_flag
from stream_fusion.formats.messages.input_items import check_values, name_field, not_ignored
from stream_fusion.formats.messages.json_items import Item, load_json
from stream_fusion.formats.messages.times import check_not_future, parse_time
from stream_fusion.formats.registry.wire import Schemas, WireDecoder, is_framed, needs_encoding
from stream_fusion.formats.user_topics import mongodb
from stream_fusion.formats.user_topics.connect_payloads import unavailable_marks, unwrap
from stream_fusion.formats.user_topics.connector_checks import ConnectorChecks
from stream_fusion.formats.user_topics.input_problems import InputProblems
from stream_fusion.formats.user_topics.row_keys import Headers, RowKeys, field_at
from stream_fusion.fusion.changes import Origin, RecordChange, Stamp, Truncation
from stream_fusion.values.meaning import CLEARED, Kind

_LAST_LSN = re.compile(r'"(\d{1,19})"]$')
_LARGE_ARRAY = 100  # This counts items.
_ABSENT = object()
_MAY_HOLD_BYTES = {bytes, list, dict}
_FLAGS = "deleted", "__deleted"  # The second is that of Debezium's flattening transform.


class TopicDecoder:
    """Decodes the messages of one user topic, as its entry in the config describes them."""

    def __init__(
        self,
        topic: TopicConfig,
        ignored: KnownNames | None = None,
        schemas: Schemas | None = None,
        kind_of: Callable[[str], str] = lambda _: Kind().name,
        problems: InputProblems | None = None,
    ) -> None:
        self._topic, self._ignored = topic, ignored
        self.problems = problems or InputProblems()
        self.checks = ConnectorChecks(topic, kind_of, self.problems)
        self._wire: WireDecoder | None = None
        if topic.encoding and schemas:
            self._wire = WireDecoder(topic.encoding, schemas, self.checks.note_encryption)
        self._marks = unavailable_marks(topic.unavailable)
        self._is_flat = topic.format == "json"
        self._time_field = topic.updated_at or ("updated_at" if self._is_flat else None)
        self.has_primary_keys = not self._is_flat
        self._identify_by(topic.record_id)

    def decode(
        self, key: bytes | None, value: bytes | None, headers: Headers, stamp: Stamp
    ) -> RecordChange | Truncation | None:
        """Return the change that a message makes, if any. `stamp` is its place in the log."""
        message, defaults = self._read(value, headers) if value else (None, None)
        if not isinstance(message, dict | None):
            raise InvalidItem(
                "bad_field", "The message is not a JSON object. Send one record each."
            )
        key = self._wire.key(key, headers) if self._wire and key else key
        if not self._is_flat and message:
            self._choose_id_field(is_mongodb := mongodb.is_event(message))
            if is_mongodb:
                message, defaults = mongodb.with_documents(message), {}
        elif not self._is_flat and mongodb.is_tombstone(key, headers):
            self._choose_id_field(True)
        key = mongodb.document_key(key) if self._is_by_document_id and key else key
        change: RecordChange | Truncation | None
        if message is None:
            change = self._keys.tombstone(key, stamp)
        elif self._is_flat:
            change = self._from_flat(key, message, stamp)
        else:
            change = self._from_event(key, message, stamp)
        if not isinstance(change, RecordChange):
            return change
        if message and change.values:
            change = _without_bytes(self._check_connector(change, message, headers, defaults))
        return self._keys.with_key_change(change, headers) if headers else change

    def _choose_id_field(self, is_mongodb: bool) -> None:
        """Identify records by `_id` for MongoDB and otherwise by `id`, unless configured."""
        if self._topic.record_id == "id" and is_mongodb != self._is_by_document_id:
            self._identify_by(mongodb.ID if is_mongodb else "id")

    def _identify_by(self, record_id: str | tuple[str, ...]) -> None:
        """Take record ids from these fields, and stop treating the fields as attributes."""
        self._keys = RowKeys(replace(self._topic, record_id=record_id))
        self._is_by_document_id = self._keys.fields == (mongodb.ID,)
        flags = _FLAGS if self._is_flat else ()
        self._reserved = {self._topic.cluster_id, *self._keys.fields, self._time_field, *flags}

    def _read(self, value: bytes, headers: Headers) -> Decoded:
        """Deserialize a message's value, with its registry schema or as JSON."""
        if self._wire:
            return self._wire.value(value, headers)
        if is_framed(value) or "__value_schema_id" in headers:
            raise needs_encoding("value")
        return unwrap(load_json(value))

    def _from_flat(self, key: bytes | None, row: Item, stamp: Stamp) -> RecordChange:
        """Return the delete or the upsert that a flat row stands for."""
        if parse_flag(row.get("__deleted"), "__deleted"):
            # The row's time is not used, because it is a filler or that of the last update.
            return self._keys.delete(self._keys.deleted_id(row, key), stamp, key)
        if parse_flag(row.get("deleted"), "deleted"):
            stamp = self._with_row_time(row, stamp) if self._topic.is_ordered_by_time else stamp
            return self._keys.delete(self._keys.record_id(row, key), stamp)
        return self._upsert(row, key, stamp)

    def _from_event(
        self, key: bytes | None, event: Item, stamp: Stamp
    ) -> RecordChange | Truncation | None:
        """Return the change of a Debezium event, or None if the event concerns no row."""
        operation = event.get("op")
        if operation == "m":  # This is a logical message in the database's log.
            return None
        if operation == "t":
            origin = _origin(event, stamp.topic)
            check_not_future(max(stamp.time, (origin.time or 0) * 1000))  # It would outrank all.
            return Truncation(stamp, self._topic.source, origin)
        row = event.get("before") or {} if operation == "d" else event.get("after")
        if operation not in ("c", "u", "r", "d") or not isinstance(row, dict):
            raise InvalidItem(
                "bad_field",
                "This is no Debezium event with op c, u, r or d and its row as an object. "
                'For flattened events, set format = "json".',
            )
        if type(changed_at := self._field(event, "source.ts_ms")) is int:
            stamp = self._with_time(stamp, max(changed_at, 0) / 1000, dates=not self._time_field)
            if operation == "r":  # The time of an export says nothing of its values' age.
                stamp = stamp._replace(is_stated=False)
        if operation == "d":
            return self._keys.delete(self._keys.deleted_id(row, key), stamp, key)
        return replace(self._upsert(row, key, stamp), origin=_origin(event, stamp.topic))

    def _check_connector(
        self,
        change: RecordChange,
        message: Item,
        headers: Headers,
        defaults: Mapping[str, Any] | None,
    ) -> RecordChange:
        """Note signs of a misconfigured connector, and drop values that may be undecoded.

        A flat row is checked only if it shows that it came from a connector, which it can do only
        by a field, a header or a schema.
        """
        is_from_debezium = "__deleted" in message or any(map(_is_debezium_header, headers))
        if self._is_flat and not (is_from_debezium or (defaults is not None and not self._wire)):
            return change
        # Other producers may choose any key, but a connector's key is what identifies the row.
        if change.key is not None and not self._keys.are_ids:
            self.problems.note(self._topic.topic, "key_is_not_record_id")
        if self._is_flat:
            self.checks.note_arrays(change.values, may_lack_them=True, least=_LARGE_ARRAY)
        elif self._field(message, "source.connector") == "postgresql":
            lacks_old_row = message["op"] == "u" and message.get("before") is None
            self.checks.note_arrays(change.values, may_lack_them=lacks_old_row)
        if defaults is None:
            return replace(change, values=self.checks.without_raw_values(change.values))
        self.checks.note_intervals(change.values)
        self.checks.note_defaults(message, message if self._is_flat else message["after"], defaults)
        return change

    def _upsert(self, row: Item, key: bytes | None, stamp: Stamp) -> RecordChange:
        """Return the change that replaces a record with the values of this row."""
        topic = self._topic
        record_id = self._keys.record_id(row, key)
        # A table need have no cluster id, but a field that the config names must be there.
        named_id = topic.cluster_id if topic.cluster_id != "cluster_id" else None
        for field in filter(None, (named_id, topic.updated_at)):
            if self._field(row, field, _ABSENT) is _ABSENT:
                raise InvalidItem("missing_field", f"{field} is missing. Check the config.")
        cluster_id = as_id(self._field(row, topic.cluster_id))
        if cluster_id in self._marks:
            raise InvalidItem(
                "missing_field",
                f"{topic.cluster_id} is marked unavailable. Give the table REPLICA IDENTITY FULL.",
            )
        if cluster_id is not None:
            is_blank = isinstance(cluster_id, str) and not cluster_id.strip()
            named = {topic.cluster_id: cluster_id}
            cluster_id = None if is_blank else name_field(named, topic.cluster_id)
        if topic.attributes:
            self.checks.note_fields(lambda field: self._field(row, field, _ABSENT), _ABSENT)
            values = {name: self._field(row, at, _ABSENT) for name, at in topic.attributes.items()}
        else:
            values = {name: value for name, value in row.items() if name not in self._reserved}
        values = not_ignored(values, self._ignored)
        if topic.null == "cleared":
            values = {name: CLEARED if value is None else value for name, value in values.items()}
        if topic.attributes:  # A field that the row lacks says nothing.
            values = {name: None if value is _ABSENT else value for name, value in values.items()}
        marked = tuple(
            name for name, value in check_values(values).items() if self._is_unavailable(value)
        )
        known = {name: value for name, value in values.items() if name not in marked}
        stamp = self._with_row_time(row, stamp)
        ids = topic.source, record_id, cluster_id
        change = RecordChange(stamp, *ids, known, marked or None, is_blank=not values)
        return self._keys.with_key(change, key) if key else change

    def _with_row_time(self, row: Item, stamp: Stamp) -> Stamp:
        """Return the stamp with the time in the row's time field, if it has one."""
        time = self._field(row, self._time_field) if self._time_field else None
        return stamp if time in (None, "") else self._with_time(stamp, time, dates=True)

    def _with_time(self, stamp: Stamp, time: object, dates: bool) -> Stamp:
        """Return the stamp with this time.

        The time orders changes only if `dates` is set and the topic is ordered by time. Otherwise
        it serves only for recency, and an invalid time is ignored.
        """
        if dates and self._topic.is_ordered_by_time:
            return stamp.at(parse_time(time))
        with suppress(InvalidItem):  # A time that serves only for recency must not cost the change.
            return stamp.at(parse_time(time), dated=False)
        return stamp

    def _is_unavailable(self, value: Any) -> bool:
        """Return whether a value is or contains Debezium's marker for an unavailable value."""
        if value in self._marks:
            return True
        inner = value.values() if isinstance(value, dict) else value
        return isinstance(value, list | dict) and any(map(self._is_unavailable, inner))

    def _field(self, row: Item, path: str, absent: Any = None) -> Any:
        return field_at(row, path, absent, self._marks)


def _without_bytes(change: RecordChange) -> RecordChange:
    """Return the change with all bytes in its values written as hexadecimal text."""
    if _MAY_HOLD_BYTES.isdisjoint(map(type, change.values.values())):
        return change
    values = with_hex(change.values)
    return change if values == change.values else replace(change, values=check_values(values))


def _is_debezium_header(header: str) -> bool:
    return header.startswith("__debezium.")


def _origin(event: Item, topic: str) -> Origin:
    """Return the table and the position in the database's log that an event came from."""
    source = event["source"] if isinstance(event.get("source"), dict) else {}
    table = crc32(encode([topic, *map(source.get, ("db", "schema", "table"))]))
    time, lsn = source.get("ts_ms"), source.get("lsn")
    if lsn is None and (last := _LAST_LSN.search(str(source.get("sequence")))):
        lsn = int(last[1])  # An incremental snapshot has it only there.
    is_streamed = event["op"] != "r" and type(time) is int
    is_insert = event["op"] == "c" and "collection" not in source  # MongoDB has no truncate.
    return Origin(table, time if is_streamed else None, lsn if type(lsn) is int else 0, is_insert)
