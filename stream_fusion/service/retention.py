"""Removing messages that are no longer needed, from topics that never expire by themselves."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import closing

from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import KafkaError

from stream_fusion.service.context import Context
from stream_fusion.service.topics import trimmed_by_workers

log = logging.getLogger(__name__)

Offsets = dict[TopicPartition, int]

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0


def trim_forever(context: Context, committed: Callable[[], Mapping[TopicPartition, int]]) -> None:
    """The tables' feeds lose all that is applied; the input, what is also old enough."""
    retention, feeds = context.settings.input_retention, context.topics.feeds.values()
    trimmed: Offsets = {}
    while True:
        time.sleep(min(max(retention / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE))
        applied = {TopicPartition(*tp): offset for tp, offset in committed().items()}
        try:
            with closing(KafkaAdminClient(**context.connection.kafka_python())) as admin:
                # Asked each time: a user may have made the topic anew, or taken our mark off it.
                inputs = trimmed_by_workers(admin, context.topics)
                due = _of(applied, feeds) | _old_enough(admin, _of(applied, inputs), retention)
                if due := dict(due.items() - trimmed.items()):
                    admin.delete_records(due)
                    trimmed |= due
        except KafkaError as error:
            log.warning("Applied messages were not removed, and stay for now: %s", error)


def _of(offsets: Offsets, topics: Collection[str]) -> Offsets:
    return {tp: offset for tp, offset in offsets.items() if tp.topic in topics and offset}


def _old_enough(admin: KafkaAdminClient, applied: Offsets, seconds: float) -> Offsets:
    """Per partition, the first offset that is not applied, or is too young to go."""
    if not applied:
        return {}
    cutoff = max(int((time.time() - seconds) * 1000), 0)
    young = admin.list_partition_offsets(dict.fromkeys(applied, cutoff))
    return {
        tp: offset if young[tp].offset < 0 else min(offset, young[tp].offset)
        for tp, offset in applied.items()
    }
