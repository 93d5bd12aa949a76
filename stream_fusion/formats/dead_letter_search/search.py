"""Finding the dead letters that mention an entity."""

import re
from base64 import b64decode
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from json import detect_encoding
from typing import Any, NamedTuple

from stream_fusion.core.config import TopicConfig
from stream_fusion.core.json_codec import decode, encode
from stream_fusion.formats.dead_letter_search.id_mentions import KEY, IdSearch
from stream_fusion.formats.messages.dead_letters import is_letter
from stream_fusion.fusion.changes import RecordId

Place = tuple[int, int]  # A partition and an offset of the dead-letter topic.

_ORIGIN = "topic", "partition", "offset", "item", "reason"
_INPUT_TOPICS = ".records", ".facts", ".overrides", ".clusters"
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")  # Avro and Protobuf may well be valid UTF-8.


class Mentions(NamedTuple):
    places: list[Place]  # Of the letters' messages, all parts included.
    binary: int  # How many of the other letters are binary, and so may hide an id.


def letters_about(
    messages: Iterable[tuple[Place, bytes | None]],
    cluster_ids: Collection[str],
    records: Collection[RecordId],
    own_topics: Iterable[TopicConfig] = (),
) -> Mentions:
    """`own_topics` say which fields hold the ids. Without them, the fields' names must tell."""
    search, found, binary = IdSearch(cluster_ids, records), list[Place](), 0
    configs = {config.topic: config for config in own_topics}
    for places, letter in _letters(messages):
        if _mentions(letter, search, configs.get(str(letter.get("topic")))):
            found += places
        elif _binary(letter, "key") or _binary(letter, "value"):
            binary += 1
    return Mentions(sorted(found), binary)


def _mentions(letter: dict[str, Any], search: IdSearch, topic: TopicConfig | None) -> bool:
    if (name := letter.get("cluster_id")) and search.is_in_text(
        encode(name).decode(), None, "cluster_id"
    ):
        return True
    is_item = str(letter.get("topic")).endswith(_INPUT_TOPICS)
    places: list[tuple[dict[str, Any], str, str | None]] = [
        (letter, "key", KEY),
        (letter, "value", None),
        *((header, "value", header.get("name")) for header in letter.get("headers", ())),
    ]
    for holder, part, field in places:
        data = _binary(holder, part)
        if data and search.is_in_bytes(data):
            return True
        texts = _readings(data, is_key=field == KEY) if data else filter(None, [holder.get(part)])
        if any(search.is_in_text(text, topic, field, is_item=is_item) for text in texts):
            return True
    return False


def _readings(data: bytes, is_key: bool) -> Iterator[str]:
    """Yield the texts that binary data may stand for."""
    if is_key and len(data) in (4, 8):  # As Kafka's own serializers write an integer.
        yield str(int.from_bytes(data, "big", signed=True))
    with suppress(UnicodeDecodeError):  # JSON may be in UTF-16, or in a code page.
        encoding = detect_encoding(data)
        text = data.decode("latin-1" if encoding.startswith("utf-8") else encoding)
        if text.lstrip().startswith(("{", "[")):
            yield text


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
