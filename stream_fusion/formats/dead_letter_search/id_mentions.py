"""Decide whether a message mentions the ids of an entity or of its records.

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
from stream_fusion.core.names import name_key
from stream_fusion.formats.dead_letter_search.id_values import (
    NUMBER,
    CanonicalId,
    IdSet,
    canonical_id,
    connect_decimal,
)
from stream_fusion.fusion.changes import RecordId

KEY = "Kafka key"  # This is passed as the field's name when the text is a message's key.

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
    """Says what kind of id a field may hold, judging by its name and the config."""

    CLUSTER_ID = auto()
    RECORD_ID = auto()
    ANY_ID = auto()  # Such as a key, or a column `id`.
    MAYBE_ID = auto()  # Such as a column `customer_no`.
    ATTRIBUTE = auto()


class _Value(NamedTuple):
    """Holds one value of a message, with what its position says about it."""

    canonical: CanonicalId
    role: _Role
    source: str | None = None  # The record id's source, if the message or the config gives it.
    is_beside_record_id: bool = False  # Its item has said which record it is.


class IdSearch:
    """Searches messages for the ids of some entities and records."""

    def __init__(self, cluster_ids: Collection[str], records: Collection[RecordId]) -> None:
        self._cluster_ids = IdSet(cluster_ids)
        self._record_ids = IdSet(record_id for _, record_id in records)
        by_source = defaultdict(list)
        for source, record_id in records:
            by_source[name_key(source)].append(record_id)
        self._by_source = {source: IdSet(ids) for source, ids in by_source.items()}
        ids = {*cluster_ids, *(record_id for _, record_id in records)}
        self._spellings = {spelling for name in ids for spelling in _spellings(name)}
        texts = (name for name in ids if isinstance(canonical_id(name), str))
        self._words = {spelling for name in texts for spelling in _spellings(name)}
        # A primary key of several fields makes an id that lists their values.
        lists = (_json(name) for _, name in records if name.startswith("["))
        self._composite_ids = [set(map(canonical_id, parts)) for parts in lists if parts]

    def is_in_bytes(self, data: bytes) -> bool:
        """Return whether binary data contains any of the ids.

        Word boundaries are not required, since the byte beside an id may happen to be alphabetic.
        """
        return any(spelling.encode() in data for spelling in self._spellings)

    def is_in_text(
        self, text: str, topic: TopicConfig | None, field: str | None, *, is_item: bool = False
    ) -> bool:
        """Return whether a message's value, key or header mentions any of the ids.

        `field` is `KEY`, a header's name, or None for the value. `is_item` says that the message is
        from one of the service's own topics.
        """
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
        """Return whether a value equals a wanted id, in a field where that is not just chance."""
        canonical, role = value.canonical, value.role
        is_cluster, is_record = self._cluster_ids.has(canonical), self._record_ids.has(canonical)
        if is_record and value.source:
            of_source = (self._by_source.get(source) for source in (name_key(value.source), ""))
            is_record = any(ids.has(canonical) for ids in of_source if ids)
        if role is _Role.RECORD_ID:
            return is_record or (is_cluster and isinstance(canonical, str))
        if isinstance(canonical, str):
            return is_cluster or (is_record and not value.is_beside_record_id)
        if role is _Role.CLUSTER_ID:
            return is_cluster
        is_rare = abs(canonical) >= _RARELY_EQUAL
        is_id_field = {
            _Role.ANY_ID: True,
            _Role.MAYBE_ID: not value.is_beside_record_id and (is_rare or not has_id),
            _Role.ATTRIBUTE: is_rare and is_id_unknown,
        }[role]
        return is_id_field and (is_cluster or is_record)

    def _has_composite_id(self, values: list[_Value]) -> bool:
        """Return whether the values include every part of a composite record id.

        If all its parts are small numbers, they must all be in fields that may hold an id.
        """
        if not self._composite_ids:
            return False
        anywhere = {value.canonical for value in values}
        in_id_fields = {value.canonical for value in values if value.role is not _Role.ATTRIBUTE}
        return any(
            parts <= (in_id_fields if all(map(_is_small_number, parts)) else anywhere)
            for parts in self._composite_ids
        )

    def _has_word(self, text: str) -> bool:
        """Return whether the text has a non-numeric id as a whole word."""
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
        """Return the kind of id that a field of this name may hold."""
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
        """Yield every value in a text, including those in JSON that is nested in strings.

        A value outside any field may be any id, and so may every field of a key.
        """
        whole = _Value("", role or _Role.ANY_ID, self._source)
        is_key = role is _Role.ANY_ID
        content = _json(text)
        if content is None or (isinstance(content, str) and not _holds_json(content)):
            yield from self._values_in_other_text(text, whole)
        pending: list[tuple[Any, _Value, bool]] = [(content, whole, False)]
        while pending:
            node, place, is_in_row = pending.pop()
            if (number := connect_decimal(node)) is not None:
                yield place._replace(canonical=number)
            if isinstance(node, dict):
                pending += self._fields(node, place, is_in_row, is_key)
            elif isinstance(node, list):
                pending += ((element, place, is_in_row) for element in node)
            elif (canonical := canonical_id(node)) is not None:
                yield place._replace(canonical=canonical)
                if isinstance(node, str) and _holds_json(node):
                    if (inner := _json(node)) is None:
                        yield from self._values_in_other_text(node, place)
                    pending.append((inner, place, is_in_row))

    def _fields(
        self, node: dict[str, Any], place: _Value, is_in_row: bool, is_key: bool
    ) -> Iterator[tuple[Any, _Value, bool]]:
        """Yield each field's content, its role and source, and whether it is inside a row.

        The `id` of an object inside a row, such as an address, is not taken for that of the row.
        """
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
            has_row_source = names_record and role is _Role.RECORD_ID and isinstance(source, str)
            of_field = place._replace(
                role=role, source=self._source or (source if has_row_source else None)
            )
            yield node[field], of_field, is_in_row or is_row

    def _values_in_other_text(self, text: str, place: _Value) -> Iterator[_Value]:
        """Yield the numbers in text that is not JSON, and keep the text for a word search."""
        self.unparsed.append(text)
        for field, value in _NAME_AND_VALUE.findall(text):
            of_field = place._replace(role=self.role_of(field))
            yield from (
                of_field._replace(canonical=Decimal(n)) for n in _BARE_NUMBER.findall(value)
            )
        for number in _BARE_NUMBER.findall(_NAME_AND_VALUE.sub(" ", text)):
            yield place._replace(canonical=Decimal(number))


def _is_metadata(node: dict[str, Any], field: str) -> bool:
    """Return whether a field is Connect's schema or Debezium's log position, with no row id."""
    if field == "schema":
        return "payload" in node
    return field in ("source", "transaction") and "op" in node and isinstance(node[field], dict)


def _holds_json(text: str) -> bool:
    """Return whether a text looks as if it contains JSON."""
    return text.lstrip().startswith(("[", '"')) or "{" in text


def _is_small_number(canonical: CanonicalId | None) -> bool:
    return isinstance(canonical, Decimal) and abs(canonical) < _RARELY_EQUAL


def _json(text: str) -> Any:
    """Parse JSON leniently, and return None if that fails."""
    with suppress(ValueError, ArithmeticError, RecursionError):
        return json.loads(text.removeprefix("\ufeff"), parse_float=Decimal, strict=False)
    return None


def _spellings(name: str) -> set[str]:
    """Return the id as it is, and as JSON writers escape it."""
    return {name, json.dumps(name, ensure_ascii=False)[1:-1], json.dumps(name)[1:-1]}
