"""Filling an unused name from a backup, in a way that can be interrupted and run again.

1. A marker in the config topic keeps workers from starting.
2. The tables are written to their changelogs. Writing an entry twice changes nothing.
3. One transaction writes all that must be written only once, and marks the restore as finished.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice

import msgspec
from confluent_kafka import Message as Delivery
from confluent_kafka import Producer
from msgspec.structs import replace

from stream_fusion.backup.folder import Backup
from stream_fusion.backup.parts import APPLIED_CLUSTERS, IN_FLIGHT, MODELS, unread_parts
from stream_fusion.backup.repartition import Repartition
from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.core.json_codec import encode
from stream_fusion.core.progress import counted
from stream_fusion.engine.routing import TABLES
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.errors import kafka_errors
from stream_fusion.kafka.log_reader import LogReader
from stream_fusion.kafka.topics import create_topic, prepare_topics, required_settings
from stream_fusion.kafka.writer import SMALL_SEND_QUEUE, abandon_transaction, produce_when_room
from stream_fusion.settings.models import TopicSettings
from stream_fusion.stream.config_guard import (
    CONFIG,
    RESTORE,
    ConfigSummary,
    RestoreMarker,
    restore_marker,
)
from stream_fusion.stream.offset_log import offset_messages
from stream_fusion.stream.ports import Offset, Outgoing, Partition
from stream_fusion.stream.topology import Topics

_ENTRIES_PER_TRANSACTION = 100_000
_TRANSACTION_SECONDS = 600  # Brokers allow 900 by default.
_ANSWER_SECONDS = 60


def restore_backup(reader: LogReader, settings: TopicSettings, backup: Backup) -> bool:
    """Fill the name from the backup. Return False if an earlier run already has."""
    with closing(_TransactionalProducer(reader.connection, f"{settings.name}.restore")) as producer:
        return _restore(reader, settings, backup, producer)


def _restore(
    reader: LogReader, settings: TopicSettings, backup: Backup, producer: "_TransactionalProducer"
) -> bool:
    """Do the work of `restore_backup` with a producer."""
    topics, manifest = Topics(settings.name), backup.manifest
    partitions = settings.partitions or manifest.partitions
    marker = RestoreMarker(manifest.id, partitions)
    earlier = restore_marker((m.key or b"", m.value) for m in reader.whole(topics.config))
    if earlier == replace(marker, is_finished=True):
        return False
    if earlier != marker:
        _check_unused(reader, topics, earlier)
        create_topic(reader.connection, topics, topics.config, settings.replication_factor)
        with producer.transaction():
            producer.send([Outgoing(topics.config, encode(marker), RESTORE, 0)])
    settings = settings.model_copy(update={"partitions": partitions})
    layout = prepare_topics(settings, reader.connection, Config())
    repartition = Repartition(topics, layout, manifest.partitions)
    for table in TABLES:
        entries = ((key or b"", number, value or b"") for key, number, value in backup.rows(table))
        messages = iter(counted(repartition.changelog(table, entries), f"Restoring {table}", None))
        has_more = True
        while has_more:
            with producer.transaction():
                has_more = producer.send(islice(messages, _ENTRIES_PER_TRANSACTION)) > 0
    offsets = {
        Partition(topic, number): Offset(offset, topic_id)
        for topic, number, offset, topic_id in manifest.offsets
        if topic not in unread_parts(Topics(manifest.name))  # Only the user's own topics go on.
    }
    summary = replace(msgspec.convert(manifest.config, ConfigSummary), is_forced=True)
    with producer.transaction():
        for table in TABLES:
            producer.send(
                repartition.feed(table, (row[2] for row in backup.rows(IN_FLIGHT[table])))
            )
        producer.send(
            Outgoing(topics.models, value, key, 0) for key, _, value in backup.rows(MODELS)
        )
        offsets |= _restore_input(reader, topics, backup, producer)
        producer.send(offset_messages(topics, "restore", offsets))
        producer.send([Outgoing(topics.config, encode(summary), CONFIG, 0)])
        finished = encode(replace(marker, is_finished=True))
        producer.send([Outgoing(topics.config, finished, RESTORE, 0)])
    return True


def _check_unused(reader: LogReader, topics: Topics, earlier: RestoreMarker | None) -> None:
    """Refuse a name that has messages, workers, offsets or another restore."""
    if earlier and not earlier.is_finished:
        raise FusionError(
            f"A restore to {topics.name!r} was begun with another backup, or with --partitions "
            f"{earlier.partitions}. Run that one again, or give another --name."
        )
    evidence = [
        f"{topic} has messages"
        for topic in required_settings(topics)
        if next(reader.whole(topic), None)
    ]
    if reader.group.has_members() or reader.group.commits():
        evidence.append("its consumer group has members or offsets")
    if evidence:
        raise FusionError(
            f"The name {topics.name!r} is in use on this cluster: {evidence[0]}. Nothing was "
            "restored. Give an unused --name, and start its workers and producers afterwards."
        )


def _restore_input(
    reader: LogReader, topics: Topics, backup: Backup, producer: "_TransactionalProducer"
) -> dict[Partition, Offset]:
    """Write the input topics, and return the offsets from which the workers are to read them."""
    if next(reader.whole(topics.clusters), None):  # The workers would start reading after it.
        raise FusionError(
            f"Something was sent to {topics.clusters} before the restore had finished. Restore "
            "under another --name, and send nothing there until it is done."
        )
    ids = reader.admin.topic_ids(unread_parts(topics))
    offsets = {p: Offset(0, ids[topic]) for topic in ids for p in reader.admin.partitions(topic)}

    def note_applied(_: object, delivery: Delivery) -> None:
        end = Offset((delivery.offset() or 0) + 1, ids[topics.clusters])
        offsets[Partition(topics.clusters, 0)] = end

    for key, timestamp, value in backup.rows(APPLIED_CLUSTERS):
        producer.produce(Outgoing(topics.clusters, value, key, 0), timestamp, note_applied)
    producer.flush()
    for topic, part in unread_parts(topics).items():
        for key, timestamp, value in backup.rows(part):
            # In a new log, only a later timestamp puts it after a change of the same millisecond.
            producer.produce(Outgoing(topic, value, key, 0), timestamp + 1)
    return offsets


class _TransactionalProducer:
    """A producer whose id fences an earlier run of the same restore."""

    def __init__(self, connection: Connection, transactional_id: str) -> None:
        required = {
            "transactional.id": transactional_id,
            "transaction.timeout.ms": _TRANSACTION_SECONDS * 1000,
            "message.timeout.ms": _ANSWER_SECONDS * 1000,
        }
        self._producer = Producer(connection.librdkafka() | SMALL_SEND_QUEUE | required)
        with kafka_errors():
            self._producer.init_transactions(_ANSWER_SECONDS)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit what the block sends in one transaction, which fails if any message did."""
        with kafka_errors():
            self._producer.begin_transaction()
            yield
            self._producer.commit_transaction(_ANSWER_SECONDS * 2)

    def send(self, messages: Iterable[Outgoing]) -> int:
        """Produce the messages, and return how many there were."""
        count = 0
        for message in messages:
            self.produce(message)
            count += 1
        return count

    def produce(
        self,
        message: Outgoing,
        timestamp: int = 0,
        on_delivery: Callable[[object, Delivery], None] | None = None,
    ) -> None:
        produce_when_room(self._producer, message, on_delivery=on_delivery, timestamp=timestamp)

    def flush(self) -> None:
        self._producer.flush()  # Each message has its own timeout.

    def close(self) -> None:
        abandon_transaction(self._producer)
        del self._producer
