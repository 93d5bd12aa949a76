"""What a table records of the topics around it, with every step."""

import msgspec
from kafka.partitioner.default import murmur2
from msgspec.structs import replace

from stream_fusion.engine.store import STATE_FORMAT
from stream_fusion.errors import FusionError
from stream_fusion.formats.envelopes import check_format
from stream_fusion.service.topics import Layout


class Position(msgspec.Struct, frozen=True):
    format: int
    offset: int  # The next one of its feed to apply.
    partitions: int
    ids: dict[str, str]
    fused_id: str
    fused_partitions: int  # As first seen: a key that moved would leave its old record behind.

    def on(self, layout: Layout) -> "Position":
        if layout.fused_id == self.fused_id:
            return self
        return replace(self, fused_id=layout.fused_id, fused_partitions=layout.fused_partitions)

    def fused_partition(self, key: bytes) -> int:
        """As Java's clients partition."""
        return int(murmur2(key) & 0x7FFFFFFF) % self.fused_partitions


def read_position(stored: bytes | None, layout: Layout, changelog: str) -> Position:
    """Refuses to go on from state that the other internal topics no longer match."""
    if stored is None:
        fused = layout.fused_id, layout.fused_partitions
        return Position(STATE_FORMAT, 0, layout.partitions, layout.ids, *fused)
    fields = msgspec.json.decode(stored)
    check_format(fields["format"], f"The topic {changelog}")
    position = msgspec.convert(fields, Position)
    remedy = "Start afresh under another --name, and send the input again."
    for topic, topic_id in position.ids.items():
        if layout.ids.get(topic) != topic_id:
            raise FusionError(f"The topic {topic} was deleted, and its state with it. {remedy}")
    if position.partitions != layout.partitions:
        raise FusionError(
            f"The internal topics had {position.partitions} partitions, and their state is "
            f"spread over those. {remedy}"
        )
    return replace(position, format=STATE_FORMAT)
