"""Encode and decode the internal topics' messages, which hold changes or a part of a tally."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import msgspec

from stream_fusion import migrations
from stream_fusion.core.errors import FusionError, InvalidItem
from stream_fusion.core.json_codec import decoder, encode
from stream_fusion.engine.state.forwards import Change
from stream_fusion.engine.state.store import STATE_FORMAT, TallyMark, TallyRow

_CHANGES = 500
_BYTES = 256 * 1024


class Envelope(msgspec.Struct, array_like=True):
    """Carries a batch of changes between workers."""

    format: int
    received: int | None  # Kafka's timestamp of the oldest input behind it, in milliseconds.
    changes: list[Change]


class TallyEnvelope(msgspec.Struct, array_like=True):
    """Carries one row or mark of a partition's tally."""

    format: int
    partition: int
    message: TallyRow | TallyMark


_FORMAT = re.compile(rb"\[(\d{1,4}),")  # Every format starts with its version.
_decode_envelope: Callable[[bytes], Envelope] = decoder(Envelope)


def pack(changes: Sequence[Change], received: int | None) -> Iterator[bytes]:
    """Encode the changes in order, in few messages of modest size."""
    if len(changes) <= _CHANGES:
        message = encode(Envelope(STATE_FORMAT, received, list(changes)))
        if len(message) <= _BYTES or len(changes) == 1:
            yield message
            return
    yield from pack(changes[: len(changes) // 2], received)
    yield from pack(changes[len(changes) // 2 :], received)


def unpack(message: bytes | None, place: str) -> Envelope:
    """Decode a message of changes. `place` names it in the error about a newer format."""
    _check_message_format(message or b"", place)
    try:
        return _decode_envelope(migrations.upgrade_envelope(message or b""))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise InvalidItem(
            "not_internal", "This topic is the service's own. Produce to the input topics."
        ) from None


def pack_tally(partition: int, message: TallyRow | TallyMark) -> tuple[bytes, bytes]:
    """Return the key and the value of a tally message.

    The keys are chosen so that compaction keeps each row, and the last mark.
    """
    key = encode((partition, message.name) if isinstance(message, TallyRow) else partition)
    return key, encode(TallyEnvelope(STATE_FORMAT, partition, message))


def unpack_tally(key: bytes, value: bytes, place: str) -> tuple[int, TallyRow | TallyMark]:
    """Decode a tally message, and return its partition with its row or mark."""
    _check_message_format(value, place)
    envelope = msgspec.json.decode(migrations.upgrade_tally(key, value), type=TallyEnvelope)
    return envelope.partition, envelope.message


def check_format(version: int, place: str) -> None:
    """Raise an error if data was written in a newer format than this release reads."""
    if version > STATE_FORMAT:
        raise FusionError(
            f"{place} was written by a newer release (format {version}; this one reads "
            f"{STATE_FORMAT}). Upgrade this worker."
        )


def _check_message_format(message: bytes, place: str) -> None:
    """Refuse a newer release's message. Stray bytes that only start alike must stop no worker."""
    if (version := _FORMAT.match(message)) and int(version[1]) > STATE_FORMAT:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            msgspec.json.decode(message, type=msgspec.Raw)
            check_format(int(version[1]), place)
