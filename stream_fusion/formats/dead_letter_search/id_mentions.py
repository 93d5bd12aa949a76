"""Whether the text of a message mentions the ids of an entity or of its records.

An id that is not a number counts in any field. A number can be equal by chance, as in
`"employees": 20`, so it counts only in a field that may hold an id.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from enum import Enum, auto
from typing import Any, NamedTuple

from stream_fusion.core.config import TopicConfig
from stream_fusion.formats.dead_letter_search.id_values import (
    NUMBER,
    IdSet,
    Meaning,
    connect_decimal,
    meaning_of,
)
from stream_fusion.fusion.changes import RecordId
from stream_fusion.records.names import name_key

KEY = "Kafka key"  # Stands for the name of a field, where the text is a message's key.

_CLUSTER_FIELDS = {"clusterid", "subject", "mergedinto", "from"}
_RECORD_FIELDS = {"recordid", "uniqueid"}
_ROW_ID_FIELDS = {"id", "pk"}
_is_named_like_an_id = re.compile(r".*(ids?|key|no|nr|num|number|ref)").fullmatch
_RARELY_EQUAL = 1000  # A smaller number is often equal to an id by chance.
# A name and its value in text that is not valid JSON, with any quotes and any escaping of them.
_NAME_AND_VALUE = re.compile(
    rf"""(?<![\w$])([^\W\d][\w$]{{0,99}})(?:\\{{0,9}}["']\s?:|=)[\s\\"']{{0,20}}"""
    rf"""({NUMBER}(?![\w-])|\[[\d\s,.eE+-]*)"""
)
_BARE_NUMBER = re.compile(rf"(?<![^\W_])(?<!\d\.)(?![-+]){NUMBER}(?![^\W_])")


class _Role(Enum):
    CLUSTER_ID = auto()
    RECORD_ID = auto()
    ANY_ID = auto()  # Such as a key, or a column `id`.
    MAYBE_ID = auto()  # Such as a column `customer_no`.
    ATTRIBUTE = auto()


class _Value(NamedTuple):
    meaning: Meaning
    role: _Role
    source: str | None = None  # Of a record id, if the message or the config says.
    is_beside_record_id: bool = False  # Its item has said which record it is.


class IdSearch:
    def __init__(self, cluster_ids: Collection[str], records: Collection[RecordId]) -> None:
        self._cluster_ids = IdSet(cluster_ids)
        self._record_ids = IdSet(record_id for _, record_id in records)
        by_source = defaultdict(list)
        for source, record_id in records:
            by_source[name_key(source)].append(record_id)
        self._by_source = {source: IdSet(ids) for source, ids in by_source.items()}
        ids = {*cluster_ids, *(record_id for _, record_id in records)}
        self._spellings = {spelling for name in ids for spelling in _spellings(name)}
        texts = (name for name in ids if isinstance(meaning_of(name), str))
        self._words = {spelling for name in texts for spelling in _spellings(name)}
        # A primary key of several fields makes an id that lists their values.
        lists = (_json(name) for _, name in records if name.startswith("["))
        self._composite_ids = [set(map(meaning_of, parts)) for parts in lists if parts]

    def is_in_bytes(self, data: bytes) -> bool:
        """In a binary format, the byte beside an id may well be that of a letter."""
        return any(spelling.encode() in data for spelling in self._spellings)

    def is_in_text(
        self, text: str, topic: TopicConfig | None, field: str | None, *, is_item: bool = False
    ) -> bool:
        """`field` is `KEY` or a header's name. An item is a message of the service's own topics."""
        reader = _ValueReader(topic)
        values = list(reader.values_in_text(text, reader.role_of(field) if field else None))
        has_id = any(value.role in (_Role.RECORD_ID, _Role.ANY_ID) for value in values)
        # Without the config, the id of a row may be in a column of any name.
        is_id_unknown = not (has_id or topic or field or is_item)
        return (
            any(self._is_id(value, has_id, is_id_unknown) for value in values)
            or self._has_composite_id(values)
            or any(map(self._has_word, reader.unparsed))
        )

    def _is_id(self, value: _Value, has_id: bool, is_id_unknown: bool) -> bool:
        meaning, role = value.meaning, value.role
        is_cluster, is_record = self._cluster_ids.has(meaning), self._record_ids.has(meaning)
        if is_record and value.source:
            of_source = (self._by_source.get(source) for source in (name_key(value.source), ""))
            is_record = any(ids.has(meaning) for ids in of_source if ids)
        if role is _Role.RECORD_ID:
            return is_record or (is_cluster and isinstance(meaning, str))
        if isinstance(meaning, str):
            return is_cluster or (is_record and not value.is_beside_record_id)
        if role is _Role.CLUSTER_ID:
            return is_cluster
        is_rare = abs(meaning) >= _RARELY_EQUAL
        is_id_field = {
            _Role.ANY_ID: True,
            _Role.MAYBE_ID: not value.is_beside_record_id and (is_rare or not has_id),
            _Role.ATTRIBUTE: is_rare and is_id_unknown,
        }[role]
        return is_id_field and (is_cluster or is_record)

    def _has_composite_id(self, values: list[_Value]) -> bool:
        """If all its parts are small numbers, they must all be in fields that may hold an id."""
        if not self._composite_ids:
            return False
        anywhere = {value.meaning for value in values}
        in_id_fields = {value.meaning for value in values if value.role is not _Role.ATTRIBUTE}
        return any(
            parts <= (in_id_fields if all(map(_is_small_number, parts)) else anywhere)
            for parts in self._composite_ids
        )

    def _has_word(self, text: str) -> bool:
        present = (re.escape(word) for word in self._words if word in text)
        return any(re.search(rf"(?<![^\W_]){word}(?![^\W_])", text) for word in present)


class _ValueReader:
    """Lists the values of one message, each with what its field says about it."""

    def __init__(self, topic: TopicConfig | None) -> None:
        self.unparsed: list[str] = []  # The texts that were not JSON.
        self._source = topic.source if topic else None
        self._roles: dict[str, _Role] = {}
        if topic:
            fields = (topic.record_id,) if isinstance(topic.record_id, str) else topic.record_id
            paths = dict.fromkeys(fields, _Role.RECORD_ID)
            paths[topic.cluster_id] = (
                _Role.ANY_ID if topic.cluster_id in paths else _Role.CLUSTER_ID
            )
            for path, role in paths.items():
                self._roles |= dict.fromkeys(map(name_key, (path, path.split(".")[-1])), role)

    def role_of(self, field: str) -> _Role:
        name = name_key(field)
        if name in self._roles:
            return self._roles[name]
        if name in _CLUSTER_FIELDS:
            return _Role.CLUSTER_ID
        if name in _RECORD_FIELDS:
            return _Role.RECORD_ID
        if field.lower().endswith(("newkey", "oldkey")) or field == KEY:
            return _Role.ANY_ID
        if name in _ROW_ID_FIELDS and (not self._roles or "id" in self._roles):
            return _Role.ANY_ID
        return _Role.MAYBE_ID if _is_named_like_an_id(name) else _Role.ATTRIBUTE

    def values_in_text(self, text: str, role: _Role | None) -> Iterator[_Value]:
        """A value outside any field may be any id. So may every field of a key."""
        whole = _Value("", role or _Role.ANY_ID, self._source)
        is_key = role is _Role.ANY_ID
        content = _json(text)
        if content is None or (isinstance(content, str) and not _holds_json(content)):
            yield from self._values_in_other_text(text, whole)
        pending: list[tuple[Any, _Value, bool]] = [(content, whole, False)]
        while pending:
            node, place, is_in_row = pending.pop()
            if (number := connect_decimal(node)) is not None:
                yield place._replace(meaning=number)
            if isinstance(node, dict):
                pending += self._fields(node, place, is_in_row, is_key)
            elif isinstance(node, list):
                pending += ((element, place, is_in_row) for element in node)
            elif (meaning := meaning_of(node)) is not None:
                yield place._replace(meaning=meaning)
                if isinstance(node, str) and _holds_json(node):
                    if (inner := _json(node)) is None:
                        yield from self._values_in_other_text(node, place)
                    pending.append((inner, place, is_in_row))

    def _fields(
        self, node: dict[str, Any], place: _Value, is_in_row: bool, is_key: bool
    ) -> Iterator[tuple[Any, _Value, bool]]:
        """The `id` of an object inside a row, such as an address, is not that of the row."""
        roles = {field: self.role_of(field) for field in node}
        source = node.get("source")
        if names_record := any(name_key(field) in _RECORD_FIELDS for field in node):
            place = place._replace(is_beside_record_id=True)
        is_row = names_record or not {_Role.RECORD_ID, _Role.ANY_ID}.isdisjoint(roles.values())
        for field in node:
            if _is_metadata(node, field):
                continue
            role = roles[field]
            if is_key or field.startswith("$"):  # MongoDB writes {"$numberLong": "17"}.
                role = place.role
            elif is_in_row and role is _Role.ANY_ID and place.role is not _Role.ANY_ID:
                role = _Role.MAYBE_ID
            is_own = names_record and role is _Role.RECORD_ID and isinstance(source, str)
            of_field = place._replace(
                role=role, source=self._source or (source if is_own else None)
            )
            yield node[field], of_field, is_in_row or is_row

    def _values_in_other_text(self, text: str, place: _Value) -> Iterator[_Value]:
        self.unparsed.append(text)
        for field, value in _NAME_AND_VALUE.findall(text):
            of_field = place._replace(role=self.role_of(field))
            yield from (of_field._replace(meaning=Decimal(n)) for n in _BARE_NUMBER.findall(value))
        for number in _BARE_NUMBER.findall(_NAME_AND_VALUE.sub(" ", text)):
            yield place._replace(meaning=Decimal(number))


def _is_metadata(node: dict[str, Any], field: str) -> bool:
    """Kafka Connect's schema and Debezium's position in the log hold no id of the row."""
    if field == "schema":
        return "payload" in node
    return field in ("source", "transaction") and "op" in node and isinstance(node[field], dict)


def _holds_json(text: str) -> bool:
    return text.lstrip().startswith(("[", '"')) or "{" in text


def _is_small_number(meaning: Meaning | None) -> bool:
    return isinstance(meaning, Decimal) and abs(meaning) < _RARELY_EQUAL


def _json(text: str) -> Any:
    with suppress(ValueError, ArithmeticError, RecursionError):
        return json.loads(text.removeprefix("\ufeff"), parse_float=Decimal, strict=False)
    return None


def _spellings(name: str) -> set[str]:
    """Return the id as it is, and as JSON writers escape it."""
    return {name, json.dumps(name, ensure_ascii=False)[1:-1], json.dumps(name)[1:-1]}
