"""The loop's `Broker` interface on real Kafka. `stream.ports.Broker` describes each method."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from time import sleep

from confluent_kafka import murmur2

from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.errors import kafka_errors
from stream_fusion.kafka.member import Member, timeouts
from stream_fusion.kafka.reader import Reader
from stream_fusion.kafka.writer import Writer, send_unfenced
from stream_fusion.settings.models import WorkerSettings
from stream_fusion.stream.ports import (
    DeliveryError,
    Entries,
    Fetch,
    FetchRequest,
    Message,
    Offset,
    Outgoing,
    Partition,
)


class KafkaBroker:
    """A worker's group member, readers, admin client and transactional producer."""

    def __init__(
        self, connection: Connection, settings: WorkerSettings, worker_id: str, copy_id: str
    ) -> None:
        self._connection, self._group = connection, settings.name
        self._transactional_id = f"{settings.name}.worker.{copy_id}"
        self._tuning = timeouts(settings.session_timeout)
        # A dead worker's transaction holds up the others for this long.
        self._timeout = settings.transaction_timeout
        self.member = Member(connection, settings.name, worker_id, settings.session_timeout)
        self._writer: Writer | None = None
        self._thread = ThreadPoolExecutor(1, "commit")
        self._started: Future[dict[Partition, int]] | None = None
        self._admin = connection.new_admin(self._tuning)
        self._connect()

    def open(self) -> None:
        if not self.finish():
            self.close()
        # Clients remember a topic's leaders and their epochs, even once it has been made anew.
        self._reader.close()
        self._compacted.close()
        self._admin.reconnect()
        self._connect()
        self._writer = self._writer or self._new_writer(self._transactional_id)

    def close(self) -> None:
        self.finish()
        if self._writer:
            self._writer.close()
        self._writer = None

    def fetch(self, demand: FetchRequest) -> Fetch:
        with kafka_errors():
            return self._reader.fetch(demand)

    def fetch_from(self, partition: Partition, offset: int) -> list[Message]:
        ends = self.ends([partition])
        with kafka_errors(), closing(Reader(self._connection, self._group, self._tuning)) as reader:
            for fetch in reader.between({partition: offset}, ends, self._timeout):
                if not fetch.next_offsets:
                    raise DeliveryError("the broker did not answer in time")
                if messages := fetch.messages.get(partition):
                    return messages
        return []

    def read(self, offsets: Mapping[Partition, int]) -> Iterator[tuple[Partition, Entries, int]]:
        return self._compacted.read(offsets, self._timeout)

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, Offset] | None:
        return self.member.committed(partitions)

    def commit(
        self, offsets: Mapping[Partition, Offset], messages: Sequence[Outgoing]
    ) -> dict[Partition, int]:
        assert self._writer is not None
        return self._writer.commit(offsets, self.member.generation, messages)

    def start_commit(
        self, offsets: Mapping[Partition, Offset], messages: Sequence[Outgoing]
    ) -> Callable[[], dict[Partition, int]]:
        assert self._writer is not None
        generation = self.member.generation
        self._started = self._thread.submit(self._writer.commit, offsets, generation, messages)
        return self._started.result

    def append(self, messages: Sequence[Outgoing]) -> None:
        send_unfenced(self._connection, self._tuning, messages)

    def finish(self) -> bool:
        """Wait for the commit that was last started, and return False if it failed."""
        started, self._started = self._started, None
        return not (started and started.exception())

    def wait_for_transactions(self, topic: str) -> Iterator[None]:
        ends = self._admin.ends(self._admin.partitions(topic))
        while self._admin.has_open_transaction(ends):
            sleep(0.05)
            yield

    def starts(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._admin.starts(partitions)

    def ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._admin.ends(partitions)

    def topic_ids(self, topics: Collection[str]) -> dict[str, int]:
        return self._admin.topic_ids(topics)

    def fence(self, transactional_id: str) -> None:
        self._new_writer(transactional_id).close()

    def partition_of(self, key: bytes, partitions: int) -> int:
        return murmur2(key, partitions)

    def _connect(self) -> None:
        self._reader = Reader(self._connection, self._group, self._tuning)
        self._compacted = Reader(self._connection, self._group, self._tuning)

    def _new_writer(self, transactional_id: str) -> Writer:
        return Writer(self._connection, transactional_id, self._tuning, self._timeout)
