"""Search the dead-letter topic for the messages that mention an entity."""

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
from stream_fusion.formats.messages.dead_letters import INPUT_TOPIC_SUFFIXES, is_dead_letter
from stream_fusion.fusion.changes import RecordId

Place = tuple[int, int]  # A partition and an offset of the dead-letter topic.

_ORIGIN = "topic", "partition", "offset", "item", "reason"
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")  # Avro and Protobuf may well be valid UTF-8.


class Mentions(NamedTuple):
    """Holds the result of a search of the dead letters."""

    places: list[Place]  # Where the matching dead letters are, with all their parts.
    binary: int  # How many of the other dead letters are binary, and so may hide an id.


def dead_letters_about(
    messages: Iterable[tuple[Place, bytes | None]],
    cluster_ids: Collection[str],
    records: Collection[RecordId],
    own_topics: Iterable[TopicConfig] = (),
) -> Mentions:
    """Find the dead letters that mention any of these entities or records.

    `own_topics` say which fields hold the ids. Without them, that is guessed from the field names.
    """
    search, found, binary = IdSearch(cluster_ids, records), list[Place](), 0
    configs = {config.topic: config for config in own_topics}
    for places, dead_letter in _reassembled(messages):
        if _mentions(dead_letter, search, configs.get(str(dead_letter.get("topic")))):
            found += places
        elif _binary(dead_letter, "key") or _binary(dead_letter, "value"):
            binary += 1
    return Mentions(sorted(found), binary)


def _mentions(dead_letter: dict[str, Any], search: IdSearch, topic: TopicConfig | None) -> bool:
    """Return whether a dead letter has a wanted id as its entity, or in its message."""
    if (name := dead_letter.get("cluster_id")) and search.is_in_text(
        encode(name).decode(), None, "cluster_id"
    ):
        return True
    is_item = str(dead_letter.get("topic")).endswith(INPUT_TOPIC_SUFFIXES)
    places: list[tuple[dict[str, Any], str, str | None]] = [
        (dead_letter, "key", KEY),
        (dead_letter, "value", None),
        *((header, "value", header.get("name")) for header in dead_letter.get("headers", ())),
    ]
    for holder, part, field in places:
        data = _binary(holder, part)
        if data and search.is_in_bytes(data):
            return True
        texts = (
            _possible_texts(data, is_key=field == KEY) if data else filter(None, [holder.get(part)])
        )
        if any(search.is_in_text(text, topic, field, is_item=is_item) for text in texts):
            return True
    return False


def _possible_texts(data: bytes, is_key: bool) -> Iterator[str]:
    """Yield the texts that binary data may stand for."""
    if is_key and len(data) in (4, 8):  # As Kafka's own serializers write an integer.
        yield str(int.from_bytes(data, "big", signed=True))
    with suppress(UnicodeDecodeError):  # JSON may be in UTF-16, or in a code page.
        encoding = detect_encoding(data)
        text = data.decode("latin-1" if encoding.startswith("utf-8") else encoding)
        if text.lstrip().startswith(("{", "[")):
            yield text


def _binary(holder: dict[str, Any], field: str) -> bytes:
    """Return the bytes of a key or a value if it is binary, or else empty bytes."""
    if (text := holder.get(field)) and _CONTROL.search(text):
        return str(text).encode()
    return b64decode(holder.get(f"{field}_base64", ""))


def _reassembled(
    messages: Iterable[tuple[Place, bytes | None]],
) -> Iterator[tuple[list[Place], dict[str, Any]]]:
    """Yield each dead letter with its places in the topic, joining those that were split.

    Anything that is not a whole dead letter is yielded as the `value` of one.
    """
    unfinished = defaultdict[bytes, list[tuple[Place, dict[str, Any]]]](list)
    for place, message in messages:
        dead_letter = _json(message or b"")
        if not is_dead_letter(dead_letter):
            yield [place], {"value": (message or b"").decode(errors="replace")}
        elif "letter_base64" not in dead_letter:
            yield [place], dead_letter
        else:  # Other workers' dead letters may lie between the parts.
            unfinished[origin := encode([dead_letter.get(f) for f in _ORIGIN])].append(
                (place, dead_letter)
            )
            if len(unfinished[origin]) == dead_letter["parts"]:
                yield _joined(unfinished.pop(origin))
    yield from map(_joined, unfinished.values())


def _joined(parts: list[tuple[Place, dict[str, Any]]]) -> tuple[list[Place], dict[str, Any]]:
    """Join the parts of a split dead letter, and return their places with the result."""
    ordered = sorted((part for _, part in parts), key=lambda part: part["part"])
    whole = b"".join(b64decode(part["letter_base64"]) for part in ordered)
    dead_letter = _json(whole) or {"value": whole.decode(errors="replace")}
    return [place for place, _ in parts], dead_letter


def _json(data: bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return decode(data)
    return None
