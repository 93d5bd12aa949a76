"""Messages of users' own topics, flat JSON or Debezium change events, as record changes."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from zlib import crc32

from msgspec.structs import replace

from stream_fusion.config import TopicConfig
from stream_fusion.engine.changes import RecordChange, Stamp
from stream_fusion.errors import InvalidItem
from stream_fusion.formats.cell_text import parse_flag
from stream_fusion.formats.connect import parse_key, unavailable_marks, unwrap
from stream_fusion.formats.messages import Item, check_values, load_json, name_field, not_ignored
from stream_fusion.formats.times import parse_time
from stream_fusion.records.names import KnownNames
from stream_fusion.records.text import as_text
from stream_fusion.values.meaning import CLEARED

log = logging.getLogger(__name__)

Headers = Mapping[str, bytes | None]

_ABSENT = object()
_FLAGS = "deleted", "__deleted"  # The second is that of Debezium's flattening transform.
# What PostgreSQL's delete events have in a column that is not in the key: null or a type's zero.
_FILLER = re.compile(r"null|false|(1970-01-01)?[-0.:TZ]*")


class TopicDecoder:
    def __init__(self, topic: TopicConfig, ignored: KnownNames | None = None) -> None:
        self._topic, self._ignored = topic, ignored
        ids = topic.record_id
        self._id_fields = (ids,) if isinstance(ids, str) else ids
        self._marks = unavailable_marks(topic.unavailable)
        self._is_flat = topic.format == "json"
        self._time_field = topic.updated_at or ("updated_at" if self._is_flat else None)
        flags = _FLAGS if self._is_flat else ()
        self._reserved = {topic.cluster_id, *self._id_fields, self._time_field, *flags}
        self.has_primary_keys = not self._is_flat
        self._lacks_schemas = False
        self._keys_are_ids = True  # Until a message shows otherwise.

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
            change = self._from_tombstone(key, stamp)
        elif self._is_flat:
            change = self._from_flat(key, message, stamp)
        else:
            change = self._from_event(key, message, stamp)
        if change and change.values and message is content:
            self._check_types(message or {})
        return self._with_other_key(change, headers) if change and headers else change

    def _from_tombstone(self, key: bytes | None, stamp: Stamp) -> RecordChange:
        keyed = parse_key(key) if key else None
        record_id = self._id_in_key(key)
        if record_id is None or not (isinstance(keyed, dict) or self._keys_are_ids):
            raise self._unsure_delete(f"This tombstone's key is not {self._id_names}")
        return self._delete(record_id, stamp, key)

    def _from_flat(self, key: bytes | None, row: Item, stamp: Stamp) -> RecordChange:
        if parse_flag(row.get("__deleted"), "__deleted"):
            return self._delete(
                self._deleted_id(row, key), stamp, key
            )  # Its time is a filler, or old.
        if parse_flag(row.get("deleted"), "deleted"):
            stamp = self._timed(row, stamp) if self._topic.is_ordered_by_time else stamp
            return self._delete(self._record_id(row, key), stamp)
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
            return self._delete(self._deleted_id(row, key), stamp, key)
        return self._replacement(row, key, stamp)

    def _replacement(self, row: Item, key: bytes | None, stamp: Stamp) -> RecordChange:
        topic = self._topic
        record_id = self._record_id(row, key)
        for field in filter(None, (topic.cluster_id, topic.updated_at)):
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
        change = RecordChange(stamp, topic.source, record_id, cluster_id, known, marked or None)
        return self._with_key(change, key) if key else change

    def _with_key(self, change: RecordChange, key: bytes) -> RecordChange:
        """Where the key is not just the id, the table must see to it that rows stay apart."""
        keyed, holds_id = _read(key), self._id_in_key(key) == change.record_id
        if holds_id and not (isinstance(keyed, dict) and len(keyed) > len(self._id_fields)):
            return change
        if self._keys_are_ids and not holds_id:
            self._keys_are_ids = False
            log.warning(
                "The keys of %s are not its records' %s. So a tombstone deletes nothing, and a row "
                "whose %s changes leaves its old record behind. If either can happen, set the "
                "topic's record_id to the fields of the key.",
                *(self._topic.topic, self._id_names, self._id_names),
            )
        is_primary = holds_id or not self._is_flat
        return replace(change, key=_digest(keyed), key_must_match=is_primary)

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

    def _delete(self, record_id: str, stamp: Stamp, key: bytes | None = None) -> RecordChange:
        change = RecordChange(stamp, self._topic.source, record_id, None, {})
        return replace(change, key=_digest(_read(key)), key_must_match=True) if key else change

    def _with_other_key(self, change: RecordChange, headers: Headers) -> RecordChange:
        """Debezium links the delete and the insert that a change of primary key makes."""
        if change.is_empty:
            change = replace(change, next_id=self._id_in_key(headers.get("__debezium.newkey")))
        else:
            change = replace(change, former_id=self._id_in_key(headers.get("__debezium.oldkey")))
        return change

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

    def _deleted_id(self, before: Item, key: bytes | None) -> str:
        """Outside the primary key, a deleted row has fillers, which may be another row's id."""
        record_id = self._record_id(before, key)
        if key and self._id_in_key(key) != record_id:
            fields = *self._id_fields, self._topic.cluster_id
            if any(_FILLER.fullmatch(as_text(self._field(before, field))) for field in fields):
                raise self._unsure_delete(
                    f"This delete holds only the row's key, which is not {self._id_names}"
                )
        return record_id

    def _record_id(self, row: Item, key: bytes | None) -> str:
        parts = {field: self._field(row, field) for field in self._id_fields}
        if key and any(part in (None, "") for part in parts.values()):
            parts = self._parts_of_key(key)
            if None in parts.values():
                raise InvalidItem(
                    "missing_field",
                    f"Neither the row nor its key has {self._id_names}. In the config, set this "
                    "topic's record_id to the fields of the key.",
                )
        return _joined(parts)

    def _id_in_key(self, key: bytes | None) -> str | None:
        with suppress(InvalidItem):
            return _joined(self._parts_of_key(key)) if key else None
        return None

    def _parts_of_key(self, key: bytes) -> Item:
        keyed = parse_key(key)
        if isinstance(keyed, dict):
            return {field: self._field(keyed, field) for field in self._id_fields}
        return dict.fromkeys(self._id_fields, keyed if len(self._id_fields) == 1 else None)

    def _field(self, row: Item, path: str, absent: Any = None) -> Any:
        """A field by its name, or by a path such as `address.city`."""
        if path in row:
            return row[path]
        found: Any = row
        for name in path.split("."):
            if found in self._marks:  # The whole column is unavailable, and so is each part.
                return found
            if not isinstance(found, dict) or name not in found:
                return None if found is None else absent
            found = found[name]
        return found

    @property
    def _id_names(self) -> str:
        return " and ".join(self._id_fields)

    def _unsure_delete(self, cause: str) -> InvalidItem:
        return InvalidItem(
            "missing_field",
            f"{cause}, so no record was deleted. In the config, set this topic's record_id to the "
            "fields of the key.",
        )


def _read(key: bytes) -> Any:
    with suppress(InvalidItem):
        return parse_key(key)
    return key.hex()


def _digest(keyed: Any) -> int:
    """The same under any converter."""
    parts = keyed.items() if isinstance(keyed, dict) else [("", keyed)]
    return crc32(as_text(sorted((name, as_text(part)) for name, part in parts)).encode())


def _joined(parts: Item) -> str:
    """Several fields make a JSON list."""
    ids = [name_field(parts, field) for field in parts]
    return ids[0] if len(ids) == 1 else name_field({"record_id": as_text(ids)}, "record_id")
