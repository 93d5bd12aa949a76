"""Kafka and the tables in memory, with the same transactions and fencing, for the driver."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import astuple

from stream_fusion.engine.state.store import MemoryStore, Writes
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
from stream_fusion.stream.topology import partition_of

Interruption = Callable[[], None]  # Called between any two steps. It may raise, or run others.


@dataclass(eq=False)
class Transaction:
    """A simulated Kafka transaction, with the offsets that it commits."""

    offsets: Mapping[Partition, Offset]
    is_open: bool = True
    is_aborted: bool = False


@dataclass
class Log:
    """One simulated partition."""

    entries: dict[int, tuple[Message, Transaction | None]] = field(default_factory=dict)
    start: int = 0
    end: int = 0

    def read(self, offset: int) -> Iterator[tuple[Message | None, int]]:
        """Yield each message with the next offset, up to the first open transaction.

        An aborted or compacted message is yielded as None.
        """
        for place in range(offset, self.end):
            message, transaction = self.entries.get(place, (None, None))
            if transaction and transaction.is_open:
                return
            yield None if transaction and transaction.is_aborted else message, place + 1

    def compact(self) -> None:
        """Remove every message whose key has a later one."""
        last = {message.key: message.offset for message, _ in self.read(0) if message}
        for message, _ in list(self.read(0)):
            if message and last[message.key] != message.offset:
                del self.entries[message.offset]


class MemoryKafka:
    """The state of a simulated cluster: its partitions, one group and its transactions."""

    def __init__(self) -> None:
        self.logs: dict[Partition, Log] = defaultdict(Log)
        self.topic_ids: dict[str, int] = defaultdict(lambda: 1)
        self.commits: dict[Partition, Offset] = {}
        self.generation = 0  # Of the group.
        self.transactions: dict[str, Transaction] = {}  # The open ones, by worker.
        self.appended: list[Message] = []  # All, as a consumer of uncommitted messages sees them.

    def append(
        self, outgoing: Outgoing, timestamp: int, transaction: Transaction | None = None
    ) -> int:
        """Append a message to its partition, and return the offset after it."""
        topic, value, key, number, headers = astuple(outgoing)
        log = self.logs[Partition(topic, number)]
        message = Message(topic, number, log.end, timestamp, key, value, headers or ())
        self.appended.append(message)
        log.entries[log.end] = message, transaction
        log.end += 1
        return log.end

    def end_transaction(self, worker: str, *, commit: bool) -> None:
        """Commit or abort the worker's open transaction, if it has one."""
        if transaction := self.transactions.pop(worker, None):
            transaction.is_open, transaction.is_aborted = False, not commit
            self.commits |= transaction.offsets if commit else {}


class MemoryBroker:
    """One worker's clients for `MemoryKafka`. `ports.Broker` describes the methods."""

    def __init__(self, kafka: MemoryKafka, worker: str, interruption: Interruption) -> None:
        self._kafka, self._worker, self._interruption = kafka, worker, interruption
        self.generation = -1  # The one in which this worker got its partitions.

    def open(self) -> None:
        self._interruption()
        self._kafka.end_transaction(self._worker, commit=False)

    def close(self) -> None:
        """Leave an open transaction open, as a real broker would."""

    def fetch(self, demand: FetchRequest) -> Fetch:
        """Return messages from the requested offsets on, until the request's size is reached."""
        fetch = Fetch()
        for partition, offset in demand.offsets.items() if demand.most_bytes else ():
            log = self._kafka.logs[partition]
            if not log.start <= offset <= log.end:
                fetch.out_of_range.add(partition)
                continue
            for message, next_offset in log.read(offset):
                if fetch.size >= demand.most_bytes:
                    return fetch
                fetch.next_offsets[partition] = next_offset
                if message:
                    fetch.messages.setdefault(partition, []).append(message)
                    fetch.size += len(message.value or b"")
        return fetch

    def fetch_from(self, partition: Partition, offset: int) -> list[Message]:
        """Return only the next message, so that callers must come back for more."""
        return [message for message, _ in self._kafka.logs[partition].read(offset) if message][:1]

    def read(self, offsets: Mapping[Partition, int]) -> Iterator[tuple[Partition, Entries, int]]:
        """Yield each partition's keys and values from its offset on, and the next offset."""
        for partition, offset in offsets.items():
            if found := list(self._kafka.logs[partition].read(offset)):
                entries = [(message.key or b"", message.value) for message, _ in found if message]
                yield partition, entries, found[-1][1]

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, Offset] | None:
        """Return the committed offsets, or None while an open transaction holds one of them."""
        self._interruption()
        kafka = self._kafka
        if any(
            transaction.offsets.keys() & partitions for transaction in kafka.transactions.values()
        ):
            return None
        return {
            partition: kafka.commits[partition]
            for partition in partitions
            if partition in kafka.commits
        }

    def commit(
        self, offsets: Mapping[Partition, Offset], messages: Sequence[Outgoing]
    ) -> dict[Partition, int]:
        return self.start_commit(offsets, messages)()

    def start_commit(
        self, offsets: Mapping[Partition, Offset], messages: Sequence[Outgoing]
    ) -> Callable[[], dict[Partition, int]]:
        """Delay the whole transaction until its result is asked for, which is the worst case."""
        return partial(self._transact, self.generation, offsets, messages)

    def _transact(
        self, generation: int, offsets: Mapping[Partition, Offset], messages: Sequence[Outgoing]
    ) -> dict[Partition, int]:
        """Commit the messages and offsets together, and return where each partition got to.

        The test driver can interrupt it between any two writes.
        """
        kafka, ends = self._kafka, {}
        self._interruption()
        if generation != kafka.generation:
            raise DeliveryError("the group has moved on")
        transaction = kafka.transactions[self._worker] = Transaction(offsets)
        for message in messages:
            self._go_on(transaction)
            ends[Partition(message.topic, message.partition)] = kafka.append(
                message, 0, transaction
            )
        self._go_on(transaction)
        kafka.end_transaction(self._worker, commit=True)
        self._interruption()
        return ends

    def append(self, messages: Sequence[Outgoing]) -> None:
        for message in messages:
            self._kafka.append(message, 0)

    def wait_for_transactions(self, topic: str) -> Iterator[None]:
        """Return at once, since here a transaction ends in all partitions together."""
        yield from ()

    def starts(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return {partition: self._kafka.logs[partition].start for partition in partitions}

    def ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return {partition: self._kafka.logs[partition].end for partition in partitions}

    def topic_ids(self, topics: Collection[str]) -> dict[str, int]:
        return {topic: self._kafka.topic_ids[topic] for topic in topics}

    def fence(self, transactional_id: str) -> None:
        self._kafka.end_transaction(transactional_id, commit=False)

    def partition_of(self, key: bytes, partitions: int) -> int:
        return partition_of(key.decode(), partitions)

    def _go_on(self, transaction: Transaction) -> None:
        """Allow a fault to happen, and fail if the transaction has been ended meanwhile."""
        self._interruption()
        if not transaction.is_open:
            raise DeliveryError("the transaction has timed out")


class MemoryTable(MemoryStore):
    """A partition of a table, before whose every write a fault may happen."""

    def __init__(self, interruption: Interruption = lambda: None) -> None:
        super().__init__()
        self._interruption = interruption

    def write(self, writes: Writes) -> None:
        self._interruption()
        super().write(writes)


class MemoryTables:
    """Keeps a worker's tables in memory, in the place of RocksDB."""

    def __init__(self, interruption: Interruption) -> None:
        self.tables: dict[Partition, MemoryTable] = defaultdict(lambda: MemoryTable(interruption))

    def open(self, partition: Partition) -> MemoryTable:
        return self.tables[partition]

    def remove(self, partition: Partition) -> None:
        del self.tables[partition]


class ManualClock:
    """A clock that moves only when a test sets `now`."""

    def __init__(self) -> None:
        self.now = 1.0

    def time(self) -> float:
        return self.now

    def monotonic(self) -> float:
        return self.now
