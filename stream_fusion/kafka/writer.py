"""The worker's transactional producer, and plain producers for everything else."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition
from msgspec.structs import astuple

from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.errors import kafka_errors
from stream_fusion.kafka.member import as_commit
from stream_fusion.stream.ports import DeliveryError, Offset, Outgoing, Partition

_UNFENCED_TIMEOUT = 10.0
_DELIVERY_SECONDS = 120
# For commands, whose memory must not grow with what they send.
SMALL_SEND_QUEUE = {
    "message.max.bytes": 2**22,
    "queue.buffering.max.kbytes": 2**14,
    "queue.buffering.max.messages": 10_000,
}


class Writer:
    """A transactional producer. Making one fences any earlier producer with the same name."""

    def __init__(
        self, connection: Connection, name: str, tuning: Mapping[str, Any], timeout: float
    ) -> None:
        tuning = {
            **tuning,
            "linger.ms": 5,  # The broker writes the start of a large transaction meanwhile.
            "retry.backoff.ms": 2,  # A transaction that follows another at once is told to retry.
            "retry.backoff.max.ms": 500,
        }
        required = {
            "transactional.id": name,
            "transaction.timeout.ms": int(timeout * 1000),
            "message.max.bytes": 2**22,
            "queue.buffering.max.messages": 0,  # No limit: a checkpoint is bounded already.
            "queue.buffering.max.kbytes": 2**31 - 1,
        }
        self._producer, self._timeout = Producer(connection.librdkafka(tuning) | required), timeout
        self._thread = ThreadPoolExecutor(1, "offsets")
        with kafka_errors():
            self._producer.init_transactions(timeout)

    def commit(
        self, offsets: Mapping[Partition, Offset], generation: Any, messages: Sequence[Outgoing]
    ) -> dict[Partition, int]:
        """Commit offsets and messages in one transaction, and return the partitions' ends."""
        commits = [as_commit(*entry) for entry in offsets.items()]
        with kafka_errors():
            self._producer.begin_transaction()
            self._send_offsets(commits, generation)
            ends = self.send(messages)
            self._producer.commit_transaction(self._timeout)
        return ends

    def send(self, messages: Sequence[Outgoing]) -> dict[Partition, int]:
        """Send messages, and return the offset after the last one in each partition.

        A commit fails if any message did, so only each partition's last message needs a delivery
        report.
        """
        last = {(m.topic, m.partition): place for place, m in enumerate(messages)}
        reported, produce = set(last.values()), self._producer.produce
        reports: list[Message] = []
        for place, (topic, value, key, number, headers) in enumerate(map(astuple, messages)):
            if place in reported or headers:
                note = (lambda _, report: reports.append(report)) if place in reported else None
                produce(topic, value, key, number, on_delivery=note, headers=[*(headers or ())])
            else:
                produce(topic, value, key, number)
        self._producer.flush(self._timeout)
        _check(reports, len(reported))
        return {
            Partition(report.topic() or "", report.partition() or 0): (report.offset() or 0) + 1
            for report in reports
        }

    def _send_offsets(self, commits: list[TopicPartition], generation: Any) -> None:
        """Add offsets to the transaction, and wait until the group has accepted them.

        No message may go out before that, since the group is what fences an old owner. When a
        broker is lost during this call, librdkafka can overstay its timeout for good. The call is
        then left behind in its thread.
        """
        send = self._producer.send_offsets_to_transaction
        self._thread.submit(send, commits, generation, self._timeout).result(self._timeout)

    def close(self) -> None:
        abandon_transaction(self._producer)
        self._thread.shutdown(wait=False)
        del self._producer


def abandon_transaction(producer: Producer) -> None:
    """Drop what is unsent, and try for a moment to abort the transaction.

    If that fails, the next producer or the broker aborts it. The caller then deletes its only
    reference, which destroys the producer. `Producer.close` would wait for a lost broker for good.
    """
    with suppress(KafkaException, SystemError):
        producer.purge(blocking=False)
        producer.abort_transaction(1)


@contextmanager
def _plain_producer(properties: dict[str, Any]) -> Iterator[Producer]:
    """Give a producer without transactions, and close it when the block ends."""
    with Producer(properties) as producer:
        try:
            yield producer
        finally:
            producer.purge(blocking=False)  # Closing would wait for what is still unsent.


def send_unfenced(
    connection: Connection, tuning: Mapping[str, Any], messages: Sequence[Outgoing]
) -> None:
    """Send a few messages outside any transaction, and wait until Kafka has them.

    A partition that refuses its message holds up no other.
    """
    reports: list[Message] = []
    with kafka_errors(), _plain_producer(connection.librdkafka(tuning)) as producer:
        for topic, value, key, number, _ in map(astuple, messages):
            producer.produce(topic, value, key, number, on_delivery=lambda _, r: reports.append(r))
        producer.flush(_UNFENCED_TIMEOUT)
        _check(reports, len(messages))


def send_in_order(connection: Connection, messages: Iterable[Outgoing]) -> None:
    """Send any number of messages in bounded memory, and stop at the first that Kafka refuses."""
    required = {"enable.idempotence": True, "message.timeout.ms": _DELIVERY_SECONDS * 1000}
    properties = connection.librdkafka() | required | SMALL_SEND_QUEUE
    failures: list[KafkaError] = []

    def note_failure(error: KafkaError | None, _: Message) -> None:
        if error:
            failures.append(error)

    with kafka_errors(), _plain_producer(properties) as producer:
        for message in messages:
            produce_when_room(producer, message, on_delivery=note_failure)
            producer.poll(0)
            if failures:
                raise KafkaException(failures[0])
        while producer.flush(0.1) and not failures:  # Each message has its own timeout.
            pass
        if failures:
            raise KafkaException(failures[0])


def produce_when_room(producer: Producer, message: Outgoing, **options: Any) -> None:
    """Queue a message, and wait first if the producer's queue is full."""
    topic, value, key, number, _ = astuple(message)
    while True:
        try:
            return producer.produce(topic, value, key, number, **options)
        except BufferError:
            producer.poll(0.005)


def _check(reports: Sequence[Message], expected: int) -> None:
    """Raise `DeliveryError` unless there are `expected` reports and none is of a failure."""
    for report in reports:
        if error := report.error():
            raise DeliveryError(f"{report.topic()}: {error.str()}")
    if len(reports) < expected:
        raise DeliveryError("the broker did not answer in time")
