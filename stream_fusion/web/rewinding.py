"""Finds the topics that Kafka has rewound, as a restore from a backup of its disks does.

Such a topic keeps its id, and may have grown past the index's offsets again. But what was written
since the restore is newer than all that the index has read. So a topic was rewound if it has a
newer message below the index's offset. Compaction and retention only remove messages, so they
cannot cause a false alarm.
"""

from collections.abc import Callable, Mapping
from contextlib import closing

from stream_fusion.kafka.admin import Admin, Offsets
from stream_fusion.kafka.errors import kafka_errors
from stream_fusion.kafka.reader import Reader
from stream_fusion.stream.ports import DeliveryError, Partition
from stream_fusion.web.index.positions import Position

_TIMEOUT = 10.0


def rewritten_topics(
    admin: Admin, new_reader: Callable[[], Reader], positions: Mapping[Partition, Position]
) -> set[str]:
    """Return the topics that have a committed message which the index has passed and never read."""
    suspects: dict[str, Offsets] = {}
    for partition, position in positions.items():
        newer = admin.offsets_at([partition], position.latest + 1)[partition]
        if newer >= 0 and (start := max(newer, position.first)) < position.next:
            suspects.setdefault(partition.topic, {})[partition] = start
    if not suspects:
        return set()
    # Kafka's answer may be the offset of a transaction's marker, or of an aborted message.
    with closing(new_reader()) as reader, kafka_errors():
        return {
            topic for topic, starts in suspects.items() if _has_newer(reader, starts, positions)
        }


def _has_newer(reader: Reader, starts: Offsets, positions: Mapping[Partition, Position]) -> bool:
    """Whether a message from these offsets up to the index's is newer than all that it has read."""
    ends = {partition: positions[partition].next for partition in starts}
    for fetch in reader.between(starts, ends, _TIMEOUT):
        if fetch.out_of_range or not fetch.next_offsets:
            raise DeliveryError("the broker did not answer in time")
        for partition, messages in fetch.messages.items():
            _, end, _, latest = positions[partition]
            if any(message.offset < end and message.timestamp > latest for message in messages):
                return True
    return False
