"""Writing to Kafka with its acknowledgement, and reading a partition to its end.

Faust's producer ignores rejected writes and cannot fence a former owner, so these use librdkafka.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)

from stream_fusion.service.connection import Connection

_TIMEOUT = 20.0  # Under the group's rebalance timeout, which waits for a write in flight.


class DeliveryError(Exception):
    """Kafka did not confirm. The work may or may not have taken effect, and must be redone."""


class Outgoing(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | None
    partition: int


class Writer:
    """With a transactional id it writes all or nothing, and fences earlier writers with that id."""

    def __init__(self, connection: Connection, transactional_id: str | None = None) -> None:
        options = connection.librdkafka() | {
            "enable.idempotence": True,
            "linger.ms": 50,  # Each write ends with a flush, which does not wait for this.
            "retry.backoff.ms": 10,
            "message.max.bytes": 2**22,
            "message.timeout.ms": int(_TIMEOUT * 1000),
            "queue.buffering.max.messages": 0,  # No limit: a batch is bounded already.
            "queue.buffering.max.kbytes": 2**31 - 1,
        }
        self._transactional = transactional_id is not None
        if transactional_id:
            options["transactional.id"] = transactional_id
        self._producer = Producer(options)
        if transactional_id:
            with kafka_errors():
                self._producer.init_transactions(_TIMEOUT)

    def write(self, messages: list[Outgoing]) -> int:
        """Returns the last message's offset, once the broker has acknowledged them all."""
        reports: list[Message] = []
        produce = self._producer.produce
        # A commit fails if any message did, so in a transaction only the last needs a report.
        reported = len(messages) - 1 if self._transactional else 0
        with kafka_errors():
            if self._transactional:
                self._producer.begin_transaction()
            for message in messages[:reported]:
                produce(*message)
            for message in messages[reported:]:
                produce(*message, on_delivery=lambda _, report: reports.append(report))
            self._producer.flush(_TIMEOUT)
            for report in reports:
                if error := report.error():
                    raise DeliveryError(f"{report.topic()}: {error.str()}")
            if len(reports) < len(messages) - reported:
                raise DeliveryError("the broker did not answer in time")
            if self._transactional:
                self._producer.commit_transaction(_TIMEOUT)
        return reports[-1].offset() or 0

    def close(self) -> None:
        """Drops what is unsent. The next writer with this id aborts an open transaction."""
        self._producer.purge(blocking=False)
        del self._producer


class Reader:
    def __init__(self, connection: Connection, group: str) -> None:
        options: dict[str, Any] = {
            "group.id": group,  # Required, though it never joins or commits.
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "fetch.wait.max.ms": 10,
            "queued.max.messages.kbytes": 8192,
            "fetch.queue.backoff.ms": 10,
            "check.crcs": connection.checks_crcs,
        }
        self._consumer = Consumer(connection.librdkafka() | options)

    def read(self, topic: str, partition: int, offset: int) -> Iterable[list[Message]]:
        """The committed messages from the offset to the end, in batches."""
        with kafka_errors():
            self._consumer.assign([TopicPartition(topic, partition, offset or OFFSET_BEGINNING)])
            heard = monotonic()
            while monotonic() - heard < _TIMEOUT:
                batch = self._consumer.consume(10_000, 0.02)
                for place, message in enumerate(batch):
                    if error := message.error():
                        if error.code() != KafkaError._PARTITION_EOF:
                            raise DeliveryError(f"{topic}: {error.str()}")
                        self._consumer.unassign()
                        yield batch[:place]
                        return
                if batch:
                    yield batch
                    heard = monotonic()
        raise DeliveryError(f"{topic}: the broker did not answer in time")

    def close(self) -> None:
        self._consumer.close()


@contextmanager
def kafka_errors() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise DeliveryError(error.args[0].str()) from None
    except SystemError:
        # confluent-kafka garbles a fatal error, such as being fenced, that meets a delivery report.
        raise DeliveryError("the producer failed, or another worker took over") from None
