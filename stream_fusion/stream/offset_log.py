"""The topic `<name>.internal.offsets`, to which every transaction on the state writes.

It has two uses. It keeps how far each input partition was read, which Kafka's consumer group
forgets after a week without workers. And since it has one partition, it puts the transactions of
all workers in one order, in which each comes after those whose results it has read. A backup cuts
that order at one offset to get a consistent state.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from stream_fusion.core.json_codec import encode
from stream_fusion.stream.ports import Offset, Outgoing, Partition
from stream_fusion.stream.topology import Topics

_NO_INPUT = b"null"  # The key for a transaction that has read no input.


class OffsetEntry(NamedTuple):
    """Names a transaction, with an input offset that it committed, if any."""

    transaction: str
    offset: Offset | None = None  # Of the input partition that is the message's key.


_decode_key = msgspec.json.Decoder(Partition).decode
decode_entry = msgspec.json.Decoder(OffsetEntry).decode


def offset_messages(
    topics: Topics, transaction: str, offsets: Mapping[Partition, Offset]
) -> Iterator[Outgoing]:
    """Yield a message for each input partition, and at least one."""
    entries = {encode(key): OffsetEntry(transaction, offset) for key, offset in offsets.items()}
    for key, entry in (entries or {_NO_INPUT: OffsetEntry(transaction)}).items():
        yield Outgoing(topics.offsets, encode(entry), key, 0)


def latest_offsets(entries: Iterable[tuple[bytes, bytes | None]]) -> dict[Partition, Offset]:
    """Return each input partition's last offset, from the topic's keys and values in order."""
    return {
        _decode_key(key): offset
        for key, value in dict(entries).items()
        if value and (offset := decode_entry(value).offset)
    }
