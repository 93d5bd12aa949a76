"""The worker's membership of the consumer group. `Reader` does the fetching."""

import logging
import threading
from collections.abc import Collection
from time import monotonic
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from stream_fusion.engine.state.isolation import Interrupted
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.errors import kafka_errors, refuse_if_lasting
from stream_fusion.stream.ports import Offset, Partition

log = logging.getLogger(__name__)

TOPIC_ID = "topic id "  # Starts a commit's metadata.
_PENDING_WAIT = 1.0
_REBALANCE_SECONDS = 60  # The group waits so long for a member, and so a batch may take so long.


class Member:
    """Joins the group, reports rebalances, and reads the group's offsets."""

    def __init__(self, connection: Connection, group: str, worker_id: str, session: float) -> None:
        rebalance = max(session, _REBALANCE_SECONDS)
        required = {
            "group.id": group,
            # Partitions are dealt in order of client id, so a restart gets its tables back.
            "client.id": f"stream-fusion-{worker_id}",
            # Both tables' partitions of one number go together. Workers of format 1, which the
            # group does not fence, know only another strategy, so Kafka keeps the two apart.
            "partition.assignment.strategy": "range",
            "session.timeout.ms": int(session * 1000),
            "max.poll.interval.ms": int(rebalance * 1000),
            "heartbeat.interval.ms": min(1000, int(session * 250)),
            "coordinator.query.interval.ms": 1000,  # How soon a silent coordinator is left.
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
        }
        self._options = connection.librdkafka(timeouts(session)) | required
        self._consumer, self._topics = Consumer(self._options), list[str]()
        self._patience = rebalance + session
        self._joining_since: float | None = None
        self._events: list[set[Partition] | None] = []
        self._has_warned = False
        # As at the assignment. Once a session is lost, the consumer's own names no generation,
        # and the group accepts offsets that name none from anyone.
        self.generation: Any = None

    def subscribe(self, topics: list[str]) -> None:
        """Join the group, to get a share of these topics' partitions."""
        self._topics, self._joining_since = topics, monotonic()
        self._consumer.subscribe(topics, on_assign=self._assigned, on_revoke=self._revoked)

    def rebalances(self) -> list[set[Partition] | None]:
        """Return the rebalances since the last call: a set of partitions, or None for a loss."""
        self._poll()
        if self._joining_since and monotonic() - self._joining_since > self._patience:
            self._join_anew()
        events, self._events = self._events, []
        return events

    def keep_alive(self) -> None:
        """Stay in the group during a long batch. After a rebalance, give the batch up."""
        self._poll()
        if self._events:
            raise Interrupted("the partitions were dealt anew")

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, Offset] | None:
        """Return the group's offsets, or None while a transaction on them is still open."""
        with kafka_errors():
            try:
                wanted = [TopicPartition(*partition) for partition in partitions]
                found = self._consumer.committed(wanted, _PENDING_WAIT)
            except KafkaException as failure:
                if failure.args[0].code() in (
                    KafkaError._TIMED_OUT,
                    KafkaError.UNSTABLE_OFFSET_COMMIT,
                ):
                    return None
                raise
            for error in (commit.error for commit in found if commit.error):
                if error.code() == KafkaError.UNSTABLE_OFFSET_COMMIT:
                    return None
                if error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise KafkaException(error)
        return {
            Partition(commit.topic, commit.partition): as_offset(commit.offset, commit.metadata)
            for commit in found
            if commit.offset >= 0
        }

    def leave(self) -> None:
        """Leave the group, so that the others need not wait for the session to time out."""
        self._consumer.close()

    def _poll(self) -> None:
        while (message := self._consumer.poll(0)) is not None:
            if error := message.error():
                refuse_if_lasting(error)
                if error.code() == KafkaError.INCONSISTENT_GROUP_PROTOCOL:
                    self._warn_of_others()

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign([])
        if consumer is not self._consumer:
            return
        self._joining_since = None
        self.generation = consumer.consumer_group_metadata()
        self._events.append(
            {Partition(partition.topic, partition.partition) for partition in partitions}
        )

    def _revoked(self, consumer: Consumer, _: object) -> None:
        if consumer is self._consumer:
            self._joining_since = monotonic()
            self._events.append(None)

    def _join_anew(self) -> None:
        """Replace a consumer that has waited longer than any rebalance takes.

        librdkafka can lose a request together with its broker.
        """
        log.warning(
            "The group has given no partitions for %.0f seconds. Joining anew.", self._patience
        )
        stuck, self._consumer = self._consumer, Consumer(self._options)
        threading.Thread(target=stuck.close, name="leave", daemon=True).start()
        self.subscribe(self._topics)

    def _warn_of_others(self) -> None:
        """Say once that the group has members with another assignment strategy."""
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "Workers of version 0.1.0, or other consumers, are in this group. Stop them: this "
                "worker waits until they have left."
            )


def timeouts(session: float) -> dict[str, Any]:
    """Return the properties with which a client gives up a silent broker within a session."""
    return {
        "socket.timeout.ms": int(min(max(session / 3, 3), 60) * 1000),
        "socket.connection.setup.timeout.ms": 10_000,
        "topic.metadata.refresh.interval.ms": 3000,
        # While no broker answers, librdkafka would replace their threads without pause. A client
        # that fails is replaced whole instead.
        "metadata.recovery.strategy": "none",
    }


def as_commit(partition: Partition, offset: Offset) -> TopicPartition:
    """Return an offset in librdkafka's form, with its topic's id in the metadata."""
    return TopicPartition(*partition, offset.next, f"{TOPIC_ID}{offset.topic_id}")


def as_offset(offset: int, metadata: str | None) -> Offset:
    """Return a commit's offset, with the topic id in its metadata or 0 if it has none."""
    text = (metadata or "").rstrip("\0")  # confluent-kafka commits C's terminator with the text.
    number = text.removeprefix(TOPIC_ID)
    return Offset(offset, int(number) if number != text and number.isdecimal() else 0)
