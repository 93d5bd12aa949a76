"""Finding the dead letters that mention an entity."""

import json
import re
from base64 import b64decode
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from stream_fusion.formats.dead_letters import is_letter
from stream_fusion.fusion.changes import RecordId
from stream_fusion.json_codec import decode, encode

Place = tuple[int, int]  # A partition and an offset of the dead-letter topic.

_ORIGIN = "topic", "partition", "offset", "item", "reason"
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")  # Avro and Protobuf may well be valid UTF-8.


class Mentions(NamedTuple):
    places: list[Place]  # Of the letters' messages, all parts included.
    binary: int  # How many of the other letters are binary, and so may hide an id.


def letters_about(
    messages: Iterable[tuple[Place, bytes | None]],
    cluster_ids: Collection[str],
    records: Collection[RecordId],
) -> Mentions:
    """In doubt, a letter counts."""
    search, found, binary = _Search(cluster_ids, records), list[Place](), 0
    for places, letter in _letters(messages):
        if search.is_in_letter(letter):
            found += places
        elif _binary(letter, "key") or _binary(letter, "value"):
            binary += 1
    return Mentions(sorted(found), binary)


def _binary(holder: dict[str, Any], field: str) -> bytes:
    if (text := holder.get(field)) and _CONTROL.search(text):
        return str(text).encode()
    return b64decode(holder.get(f"{field}_base64", ""))


def _letters(
    messages: Iterable[tuple[Place, bytes | None]],
) -> Iterator[tuple[list[Place], dict[str, Any]]]:
    """What is not a whole letter comes as the value of one."""
    unfinished = defaultdict[bytes, list[tuple[Place, dict[str, Any]]]](list)
    for place, message in messages:
        letter = _json(message or b"")
        if not is_letter(letter):
            yield [place], {"value": (message or b"").decode(errors="replace")}
        elif "letter_base64" not in letter:
            yield [place], letter
        else:  # Other workers' letters may lie between the parts.
            unfinished[origin := encode([letter.get(f) for f in _ORIGIN])].append((place, letter))
            if len(unfinished[origin]) == letter["parts"]:
                yield _joined(unfinished.pop(origin))
    yield from map(_joined, unfinished.values())


def _joined(parts: list[tuple[Place, dict[str, Any]]]) -> tuple[list[Place], dict[str, Any]]:
    ordered = sorted((part for _, part in parts), key=lambda part: part["part"])
    whole = b"".join(b64decode(part["letter_base64"]) for part in ordered)
    letter = _json(whole) or {"value": whole.decode(errors="replace")}
    return [place for place, _ in parts], letter


def _json(data: bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return decode(data)
    return None


class _Search:
    def __init__(self, cluster_ids: Collection[str], records: Collection[RecordId]) -> None:
        self._cluster_ids, self._records = set(cluster_ids), set(records)
        self._ids = self._cluster_ids | {record_id for _, record_id in records}
        self._spellings = {form for name in self._ids for form in _spellings(name)}
        # A primary key of several fields makes an id that lists their values.
        lists = (_json(name.encode()) for _, name in records if name.startswith("["))
        self._joined_ids = [set(map(str, each)) for each in lists if each]

    def is_in_letter(self, letter: dict[str, Any]) -> bool:
        if letter.get("cluster_id") in self._cluster_ids:
            return True
        for holder in letter, *letter.get("headers", ()):
            for field in "key", "value":
                if (text := holder.get(field)) and self._is_in_text(text.encode()):
                    return True
                # In a binary format, the byte beside an id may well be that of a letter.
                data = _binary(holder, field)
                if data and any(spelling in data for spelling in self._spellings):
                    return True
        return False

    def _is_in_text(self, text: bytes) -> bool:
        if isinstance(content := _json(text), dict | list):
            return self._is_in_json(content)
        present = (re.escape(each) for each in self._spellings if each in text)
        return any(re.search(rb"(?<![^\W_])%b(?![^\W_])" % each, text) for each in present)

    def _is_in_json(self, content: object) -> bool:
        """Where an item says which record it is, its other fields are not taken for record ids."""
        pending = [(content, self._ids)]
        while pending:
            node, ids = pending.pop()
            if isinstance(node, dict):
                if isinstance(record_id := node.get("record_id"), str | int):
                    if not (source := node.get("source")) and str(record_id) in self._ids:
                        return True  # Its topic may give the source.
                    if (str(source), str(record_id)) in self._records:
                        return True
                    ids = self._cluster_ids
                elif self._is_row_of_joined_id(node):
                    return True
                pending += ((each, ids) for each in node.values())
            elif isinstance(node, list):
                pending += ((each, ids) for each in node)
            elif str(node) in ids:
                return True
        return False

    def _is_row_of_joined_id(self, row: dict[str, Any]) -> bool:
        fields = {str(each) for each in row.values() if isinstance(each, str | int)}
        return any(parts <= fields for parts in self._joined_ids)


def _spellings(name: str) -> set[bytes]:
    """As it is, and as JSON writers escape it."""
    return {name.encode(), encode(name)[1:-1], json.dumps(name)[1:-1].encode()}
