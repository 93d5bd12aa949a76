"""Messages of users' own topics, flat JSON or Debezium change events, as record changes."""

import logging
from contextlib import suppress
from typing import Any

from stream_fusion.config import TopicConfig
from stream_fusion.errors import InvalidItem
from stream_fusion.formats.cell_text import parse_flag
from stream_fusion.formats.connect import unavailable_marks, unwrap
from stream_fusion.formats.json_items import Item, load_json
from stream_fusion.formats.messages import check_values, name_field, not_ignored
from stream_fusion.formats.row_keys import Headers, RowKeys, field_at
from stream_fusion.formats.times import parse_time
from stream_fusion.fusion.changes import RecordChange, Stamp
from stream_fusion.records.names import KnownNames
from stream_fusion.values.meaning import CLEARED

log = logging.getLogger(__name__)

_ABSENT = object()
_FLAGS = "deleted", "__deleted"  # The second is that of Debezium's flattening transform.


class TopicDecoder:
    def __init__(self, topic: TopicConfig, ignored: KnownNames | None = None) -> None:
        self._topic, self._ignored = topic, ignored
        self._keys = RowKeys(topic)
        self._marks = unavailable_marks(topic.unavailable)
        self._is_flat = topic.format == "json"
        self._time_field = topic.updated_at or ("updated_at" if self._is_flat else None)
        flags = _FLAGS if self._is_flat else ()
        self._reserved = {topic.cluster_id, *self._keys.fields, self._time_field, *flags}
        self.has_primary_keys = not self._is_flat
        self._lacks_schemas = False

    def decode(
        self, key: bytes | None, value: bytes | None, headers: Headers, stamp: Stamp
    ) -> RecordChange | None:
        """The change that a message makes, if any. `stamp` is its place in the log."""
        content = load_json(value) if value else None
        message = unwrap(content)
        if not isinstance(message, dict | None):
            raise InvalidItem(
                "bad_field", "The message is not a JSON object. Send one record each."
            )
        change: RecordChange | None
        if message is None:
            change = self._keys.tombstone(key, stamp)
        elif self._is_flat:
            change = self._from_flat(key, message, stamp)
        else:
            change = self._from_event(key, message, stamp)
        if change and change.values and message is content:
            self._check_types(message or {})
        return self._keys.with_other_key(change, headers) if change and headers else change

    def _from_flat(self, key: bytes | None, row: Item, stamp: Stamp) -> RecordChange:
        if parse_flag(row.get("__deleted"), "__deleted"):
            # Its time is a filler, or the row's old one.
            return self._keys.delete(self._keys.deleted_id(row, key), stamp, key)
        if parse_flag(row.get("deleted"), "deleted"):
            stamp = self._timed(row, stamp) if self._topic.is_ordered_by_time else stamp
            return self._keys.delete(self._keys.record_id(row, key), stamp)
        return self._replacement(row, key, stamp)

    def _from_event(self, key: bytes | None, event: Item, stamp: Stamp) -> RecordChange | None:
        operation = event.get("op")
        if operation == "m":  # A message in the database's log, about no row.
            return None
        if operation == "t":
            raise InvalidItem(
                "bad_field",
                "A truncate names no rows, so none was deleted. Delete them one by one.",
            )
        row = event.get("before") or {} if operation == "d" else event.get("after")
        if operation not in ("c", "u", "r", "d") or not isinstance(row, dict):
            raise InvalidItem(
                "bad_field",
                "This is no Debezium event with op c, u, r or d and its row as an object. "
                'For flattened events, set format = "json".',
            )
        if type(changed_at := self._field(event, "source.ts_ms")) is int:
            stamp = self._at(stamp, max(changed_at, 0) / 1000, dates=not self._time_field)
            if operation == "r":  # The time of an export says nothing of its values' age.
                stamp = stamp._replace(is_stated=False)
        if operation == "d":
            return self._keys.delete(self._keys.deleted_id(row, key), stamp, key)
        return self._replacement(row, key, stamp)

    def _replacement(self, row: Item, key: bytes | None, stamp: Stamp) -> RecordChange:
        topic = self._topic
        record_id = self._keys.record_id(row, key)
        # A table need have no cluster id, but a field that the config names must be there.
        named_id = topic.cluster_id if topic.cluster_id != "cluster_id" else None
        for field in filter(None, (named_id, topic.updated_at)):
            if self._field(row, field, _ABSENT) is _ABSENT:
                raise InvalidItem("missing_field", f"{field} is missing. Check the config.")
        cluster_id = self._field(row, topic.cluster_id)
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
            values = {name: self._field(row, at, _ABSENT) for name, at in topic.attributes.items()}
        else:
            values = {name: value for name, value in row.items() if name not in self._reserved}
        values = not_ignored(values, self._ignored)
        if topic.null == "cleared":
            values = {name: CLEARED if value is None else value for name, value in values.items()}
        if topic.attributes:  # A field that the row lacks says nothing.
            values = {name: None if value is _ABSENT else value for name, value in values.items()}
        marked = tuple(
            name for name, value in check_values(values).items() if self._is_marked(value)
        )
        known = {name: value for name, value in values.items() if name not in marked}
        stamp = self._timed(row, stamp)
        ids = topic.source, record_id, cluster_id
        change = RecordChange(stamp, *ids, known, marked or None, is_blank=not values)
        return self._keys.with_key(change, key) if key else change

    def _check_types(self, message: Item) -> None:
        is_debeziums = not self._is_flat or "__deleted" in message
        if is_debeziums and not self._lacks_schemas:
            self._lacks_schemas = True
            log.warning(
                "The events of %s have no schemas. By Debezium's defaults, dates then arrive as "
                "counts since 1970 and decimals as Base64, and are fused as such. If the table has "
                "either, set value.converter.schemas.enable=true on the connector.",
                self._topic.topic,
            )

    def _timed(self, row: Item, stamp: Stamp) -> Stamp:
        time = self._field(row, self._time_field) if self._time_field else None
        return stamp if time in (None, "") else self._at(stamp, time, dates=True)

    def _at(self, stamp: Stamp, time: object, dates: bool) -> Stamp:
        if dates and self._topic.is_ordered_by_time:
            return stamp.at(parse_time(time))
        with suppress(InvalidItem):  # A time that serves only for recency must not cost the change.
            return stamp.at(parse_time(time), dated=False)
        return stamp

    def _is_marked(self, value: Any) -> bool:
        if value in self._marks:
            return True
        inner = value.values() if isinstance(value, dict) else value
        return isinstance(value, list | dict) and any(map(self._is_marked, inner))

    def _field(self, row: Item, path: str, absent: Any = None) -> Any:
        return field_at(row, path, absent, self._marks)
