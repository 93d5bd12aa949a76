"""Reads committed messages, from offsets that the caller keeps."""

from collections.abc import Iterator, Mapping
from time import monotonic, sleep
from typing import Any

import confluent_kafka
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from stream_fusion.core.errors import FusionError
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.errors import kafka_errors, refuse_if_lasting
from stream_fusion.stream.ports import (
    DeliveryError,
    Entries,
    Fetch,
    FetchRequest,
    Message,
    Partition,
)

FETCH_BYTES = 2**20
_OVERHEAD = 100  # Bytes, so that empty messages count too.
_MOST_MESSAGES = 5000  # Per call to librdkafka.


class Reader:
    """A consumer that belongs to no group and commits nothing."""

    def __init__(self, connection: Connection, group: str, tuning: Mapping[str, Any]) -> None:
        tuning = {
            **tuning,
            # One fetch per broker is in flight, so a long wait delays a partition that is added.
            "fetch.wait.max.ms": 20,
            "fetch.max.bytes": 2**23,
            "fetch.queue.backoff.ms": 10,
            "fetch.error.backoff.ms": 100,
            "queued.max.messages.kbytes": 2**14,
        }
        required = {
            "group.id": group,  # Required, though it never joins or commits.
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
        }
        self._consumer = Consumer(connection.librdkafka(tuning) | required)
        self._offsets: dict[Partition, int] = {}
        self._unfinished: set[Partition] = set()  # Those whose end has not been seen since.

    def fetch(self, request: FetchRequest) -> Fetch:
        """Return up to the requested bytes of messages, waiting if there are none yet."""
        self._assign(request.offsets)
        fetch, count, deadline = Fetch(), 0, monotonic() + request.wait
        if not request.most_bytes:
            sleep(request.wait)
        while (room := request.most_bytes - fetch.size) > 0:
            fitting = min(room * count // (fetch.size or 1) + 1, _MOST_MESSAGES)
            if not (batch := self._consumer.consume(fitting, 0)):
                has_news = fetch.next_offsets or fetch.out_of_range
                if has_news and not (request.to_end and self._unfinished):
                    break
                if not (batch := self._wait_until(deadline)):
                    break
            count += len(batch)
            for partition, run in self._by_partition(batch, fetch).items():
                messages = [_message(partition, message) for message in run]
                fetch.messages.setdefault(partition, []).extend(messages)
                fetch.size += sum(map(len, run)) + _OVERHEAD * len(run)
        return fetch

    def between(
        self, starts: Mapping[Partition, int], ends: Mapping[Partition, int], wait: float
    ) -> Iterator[Fetch]:
        """Fetch each partition from its start until it reaches its end or is out of range.

        A fetch is empty if the broker said nothing for `wait` seconds.
        """
        left = dict(starts)
        while left := {key: at for key, at in left.items() if at < ends[key]}:
            fetch = self.fetch(FetchRequest(left, wait, FETCH_BYTES))
            left |= fetch.next_offsets
            for partition in fetch.out_of_range:
                del left[partition]
            yield fetch

    def read(
        self, offsets: Mapping[Partition, int], timeout: float
    ) -> Iterator[tuple[Partition, Entries, int]]:
        """Read partitions to their ends. Yield runs of entries, each with its next offset."""
        with kafka_errors():
            self._assign({})
            self._assign({key: offset or OFFSET_BEGINNING for key, offset in offsets.items()})
            while self._unfinished:
                fetch = Fetch()
                batch = self._consumer.consume(_MOST_MESSAGES, 0)
                if not (batch := batch or self._wait_until(monotonic() + timeout)):
                    raise DeliveryError("the broker did not answer in time")
                runs = self._by_partition(batch, fetch)
                for topic, number in fetch.out_of_range:
                    raise DeliveryError(f"{topic}, partition {number}, has lost messages")
                for partition, next_offset in fetch.next_offsets.items():
                    entries = [(m.key() or b"", m.value()) for m in runs.get(partition, ())]
                    yield partition, entries, next_offset
            self._assign({})

    def close(self) -> None:
        self._consumer.close()

    def _assign(self, offsets: Mapping[Partition, int]) -> None:
        """Assign exactly these partitions and offsets, keeping what is already fetched."""
        if stale := [key for key, at in self._offsets.items() if offsets.get(key) != at]:
            self._consumer.incremental_unassign([TopicPartition(*key) for key in stale])
            self._unfinished.difference_update(stale)
        if new := {key: at for key, at in offsets.items() if self._offsets.get(key) != at}:
            self._consumer.incremental_assign([TopicPartition(*key, new[key]) for key in new])
            self._unfinished.update(new)
        self._offsets = dict(offsets)

    def _wait_until(self, deadline: float) -> list[confluent_kafka.Message]:
        """Wait for one message, and return it in a list that is empty after the deadline."""
        left = deadline - monotonic()
        message = self._consumer.poll(left) if left > 0 else None
        return [] if message is None else [message]

    def _by_partition(
        self, batch: list[confluent_kafka.Message], fetch: Fetch
    ) -> dict[Partition, list[confluent_kafka.Message]]:
        """Group a batch's messages by partition, and note in the fetch how far each has come."""
        found: dict[Any, list[confluent_kafka.Message]] = {}
        for message in batch:
            found.setdefault((message.topic(), message.partition()), []).append(message)
        runs = {}
        for (topic, number), events in found.items():
            partition = Partition(topic, number)
            run = [message for message in events if message.error() is None]
            for message in events if len(run) < len(events) else ():
                if error := message.error():
                    self._handle_event(partition, error, message.offset() or 0, fetch)
            if run and partition in self._offsets:
                runs[partition] = run
                self._advance(partition, (run[-1].offset() or 0) + 1, fetch)
                if run[-1] is events[-1]:
                    self._unfinished.add(partition)
        for partition in fetch.out_of_range & self._offsets.keys():
            # It has stopped, and starts again only if it is assigned again.
            self._assign({key: at for key, at in self._offsets.items() if key != partition})
        return runs

    def _handle_event(
        self, partition: Partition, error: KafkaError, offset: int, fetch: Fetch
    ) -> None:
        """Handle an event in place of a message: an end, an offset out of range, or an error."""
        # It never joins the group that it must name, so it needs no access to that group.
        if error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
            refuse_if_lasting(error)
        if partition not in self._offsets:
            return
        if error.code() == KafkaError._PARTITION_EOF:
            self._unfinished.discard(partition)
            self._advance(partition, offset, fetch)
        elif error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            fetch.out_of_range.add(partition)
        elif error.code() in _UNREADABLE:
            raise FusionError(
                f"{partition.topic}, partition {partition.number}, cannot be read: {error.str()}. "
                "Check the broker's disk and the producer, or set the group's offset past it."
            )

    def _advance(self, partition: Partition, offset: int, fetch: Fetch) -> None:
        """Record a partition's next offset, if it has grown."""
        if offset > self._offsets[partition]:
            self._offsets[partition] = fetch.next_offsets[partition] = offset


# librdkafka goes on after these, and the batch would be lost.
_UNREADABLE = KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED


def _message(partition: Partition, message: confluent_kafka.Message) -> Message:
    headers: Any = message.headers() or ()
    offset, timestamp = message.offset() or 0, max(message.timestamp()[1], 0)
    return Message(*partition, offset, timestamp, message.key(), message.value(), headers)
