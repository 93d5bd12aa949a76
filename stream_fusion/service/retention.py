"""Removing messages that are no longer needed, from topics that never expire by themselves."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import closing

from aiokafka.structs import OffsetAndMetadata
from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import KafkaError

from stream_fusion.service.context import Context
from stream_fusion.service.delivery import DeliveryError
from stream_fusion.service.topic_ids import TopicIds
from stream_fusion.service.topics import trimmed_by_workers

log = logging.getLogger(__name__)

Offsets = dict[TopicPartition, int]

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0


def trim_forever(
    context: Context, committed: Callable[[], Mapping[TopicPartition, OffsetAndMetadata]]
) -> None:
    """The tables' feeds lose all that is applied; the input, what is also old enough."""
    retention, feeds = context.settings.input_retention, context.topics.feeds.values()
    ids = TopicIds(context.connection, context.settings.name)
    while True:
        time.sleep(min(max(retention / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE))
        commits = {TopicPartition(*tp): commit for tp, commit in committed().items()}
        applied = {tp: commit.offset for tp, commit in commits.items()}
        try:
            with closing(KafkaAdminClient(**context.connection.kafka_python())) as admin:
                # Asked each time: a user may have made the topic anew, or taken our mark off it.
                inputs = trimmed_by_workers(admin, context.topics)
                old = _old_enough(admin, _of(applied, inputs), retention)
                now = ids.current(inputs) if old else {}
                due = _of(applied, feeds) | {
                    tp: old[tp] for tp in old if commits[tp].metadata == str(now.get(tp.topic))
                }
                if due:
                    admin.delete_records(due)
        except (KafkaError, DeliveryError) as error:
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
