"""Find the record that a message of a user's topic is about, from its row and its Kafka key."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any
from zlib import crc32

from msgspec.structs import replace

from stream_fusion.core.config import TopicConfig
from stream_fusion.core.errors import InvalidItem
from stream_fusion.core.json_codec import as_text
from stream_fusion.formats.connect.logical_types import as_id, decode_without_schema
from stream_fusion.formats.messages.input_items import name_field
from stream_fusion.formats.messages.json_items import Item
from stream_fusion.formats.user_topics.connect_payloads import (
    integer_key,
    is_json_without_schema,
    parse_key,
)
from stream_fusion.formats.user_topics.declared_types import DeclaredTypes
from stream_fusion.formats.user_topics.fields import field_at
from stream_fusion.fusion.changes import RecordChange, Stamp

Headers = Mapping[str, bytes | None]

# What PostgreSQL's delete events have in a column that is not in the key: null or a type's zero.
_FILLER = re.compile(r"null|false|(1970-01-01)?[-0.:TZ]*")
_EXACT_FLOATS = 2**53
_JAVA_DOUBLE = re.compile(r"-?\d+\.\d+(E\d+)?")


def id_at(row: Item, path: str, marks: Collection[Any] = ()) -> Any:
    """Return the id in a field. A whole number is the same id however a connector encodes it.

    >>> id_at({"ID": 1001.0}, "id"), id_at({"ID": {"scale": 0, "value": "A+k="}}, "id")
    (1001, '1001')
    """
    value = field_at(row, path, marks=marks)
    if type(value) is float and value.is_integer() and abs(value) < _EXACT_FLOATS:
        return int(value)
    return as_id(decode_without_schema(value) if _is_decimal(value) else value)


def _is_decimal(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"scale", "value"}


class RowKeys:
    """Derives record ids from one topic's rows and keys, and builds its deletes."""

    def __init__(self, topic: TopicConfig, types: DeclaredTypes) -> None:
        self._topic, self._types, ids = topic, types, topic.record_id
        self.fields = (ids,) if isinstance(ids, str) else ids

    def tombstone(self, key: bytes | None, stamp: Stamp) -> RecordChange:
        """Return the delete for a tombstone, or raise an error if its key is no record id.

        A bare key always counts as an id. If it is something else, the record with that id came
        under another key, and so is spared.
        """
        if key:
            self._parsed(key)  # An unreadable key has a more exact error.
        if (record_id := self._id_in_key(key)) is None:
            raise self._ambiguous_delete_error(f"This tombstone's key is not {self._id_names}")
        return self.delete(record_id, stamp, key)

    def delete(self, record_id: str, stamp: Stamp, key: bytes | None = None) -> RecordChange:
        """Return a delete. With a key, it does not delete a record that has another key."""
        change = RecordChange(stamp, self._topic.source, record_id, None, {})
        return (
            replace(change, key=_digest(_parsed_or_hex(key)), key_must_match=True)
            if key
            else change
        )

    def with_key_change(self, change: RecordChange, headers: Headers) -> RecordChange:
        """Add the row's other id if its primary key has changed.

        Debezium sends such a change as a delete and an insert, and links the two with headers.
        """
        if self._topic.integer_keys:  # That says nothing of the headers, which are usually text.
            topic = replace(self._topic, integer_keys=False)
            return RowKeys(topic, self._types).with_key_change(change, headers)
        if change.is_empty:
            change = replace(change, next_id=self._id_in_key(headers.get("__debezium.newkey")))
        else:
            change = replace(change, former_id=self._id_in_key(headers.get("__debezium.oldkey")))
        return change

    def with_key(self, change: RecordChange, key: bytes) -> RecordChange:
        """Add a digest of the key to the change, unless the key is just the record id.

        The digest lets the engine tell apart different rows that have the same record id.
        """
        parsed_key, holds_id = _parsed_or_hex(key), self._id_in_key(key) == change.record_id
        if holds_id and not (isinstance(parsed_key, dict) and len(parsed_key) > len(self.fields)):
            return change
        is_primary = holds_id or self._topic.format == "debezium"
        return replace(change, key=_digest(parsed_key), key_must_match=is_primary)

    def lacks_id(self, change: RecordChange, key: bytes | None) -> bool:
        """Return whether a row came with a key that does not hold its record id."""
        return change.key is not None and self._id_in_key(key) != change.record_id

    def deleted_id(self, before: Item, key: bytes | None) -> str:
        """Return the record id of a deleted row, or raise an error if it may be a filler.

        Outside its primary key, a deleted row has fillers such as 0, which may be another row's id.
        """
        record_id = self.record_id(before, key)
        if key and self._id_in_key(key) != record_id:
            fields = *self.fields, self._topic.cluster_id
            if any(_FILLER.fullmatch(as_text(id_at(before, field))) for field in fields):
                raise self._ambiguous_delete_error(
                    f"This delete holds only the row's key, which is not {self._id_names}"
                )
        return record_id

    def record_id(self, row: Item, key: bytes | None) -> str:
        """Return the record id in the row, or that in the key if the row lacks a part of it."""
        parts = {field: id_at(row, field) for field in self.fields}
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
        """Return the record id that a key holds, or None if it holds none."""
        with suppress(InvalidItem):
            return _joined(self._parts_of_key(key)) if key else None
        return None

    def _parts_of_key(self, key: bytes) -> Item:
        """Return the value that the key has for each field of the record id."""
        parts = self._parsed(key)
        if not isinstance(parts, dict) or _is_decimal(parts):
            parts = dict.fromkeys(self.fields, parts if len(self.fields) == 1 else None)
        if self._types.names:
            is_integer = integer_key(key, self._topic.integer_keys) is not None
            has_base64 = not is_integer and is_json_without_schema(key)
            parts = self._types.decode(parts, has_base64)
        return {field: self._without_fraction(field, id_at(parts, field)) for field in self.fields}

    def _parsed(self, key: bytes) -> Any:
        number = integer_key(key, self._topic.integer_keys)
        return parse_key(key) if number is None else number

    def _without_fraction(self, field: str, part: Any) -> Any:
        """Return 1001 for a text key's `1001.0`, if the field is declared a whole number."""
        is_whole = field_at(self._types.names, field) == "decimal(0)"
        if is_whole and isinstance(part, str) and _JAVA_DOUBLE.fullmatch(part):
            return id_at({field: float(part)}, field)
        return part

    @property
    def _id_names(self) -> str:
        return " and ".join(self.fields)

    def _ambiguous_delete_error(self, cause: str) -> InvalidItem:
        return InvalidItem(
            "missing_field",
            f"{cause}, so no record was deleted. In the config, set this topic's record_id to the "
            "fields of the key.",
        )


def _parsed_or_hex(key: bytes) -> Any:
    with suppress(InvalidItem):
        return parse_key(key)
    return key.hex()


def _digest(parsed_key: Any) -> int:
    """Return a checksum of a parsed key that is the same under any Connect converter."""
    parts = parsed_key.items() if isinstance(parsed_key, dict) else [("", parsed_key)]
    return crc32(as_text(sorted((name, as_text(part)) for name, part in parts)).encode())


def _joined(parts: Item) -> str:
    """Return the record id for these fields: one field's text, or a JSON list of several."""
    ids = [name_field(parts, field) for field in parts]
    return ids[0] if len(ids) == 1 else name_field({"record_id": as_text(ids)}, "record_id")
