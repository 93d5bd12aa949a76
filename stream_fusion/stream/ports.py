"""The interfaces through which the loop reaches Kafka, the disk and the clock.

The worker implements them with real clients, and the test driver implements them in memory.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from msgspec import Struct

from stream_fusion.engine.state.store import Store, Writes

Entries = list[tuple[bytes, bytes | None]]  # Keys and values, in log order.


class Partition(NamedTuple):
    """Identifies one partition of a topic."""

    topic: str
    number: int


class Offset(NamedTuple):
    """A committed offset, with its topic's id, since a topic that is made again is a new log."""

    next: int
    topic_id: int = 0  # 0 if it names none, as when a user has set the offset.


class Message(Struct, frozen=True, gc=False):
    """A message that was read from Kafka."""

    topic: str
    partition: int
    offset: int
    timestamp: int  # In milliseconds.
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()


class Outgoing(Struct, frozen=True, gc=False):
    """A message to be written to Kafka."""

    topic: str
    value: bytes | None
    key: bytes | None
    partition: int
    headers: list[tuple[str, bytes]] | None = None


class FetchRequest(NamedTuple):
    """Says which partitions to fetch, how much, and how long to wait."""

    offsets: Mapping[Partition, int]  # What to fetch, and from where.
    wait: float  # For the first message; with `to_end`, for each partition's last.
    most_bytes: int = 0
    to_end: bool = False


@dataclass
class Fetch:
    """The messages that one fetch returned, and how far each partition has come."""

    messages: dict[Partition, list[Message]] = field(default_factory=dict)
    next_offsets: dict[Partition, int] = field(default_factory=dict)  # Past markers too.
    out_of_range: set[Partition] = field(default_factory=set)
    size: int = 0


class DeliveryError(Exception):
    """Kafka did not confirm a request, which may or may not have taken effect."""


class Broker(Protocol):
    """A worker's Kafka clients. They see only committed messages.

    Any method may raise `DeliveryError`.
    """

    def open(self) -> None:
        """Get the clients ready, and end any transaction that this worker has left open."""

    def close(self) -> None:
        """Drop the clients after a failure, so that `open` starts with new ones."""

    def fetch(self, demand: FetchRequest) -> Fetch:
        """Return the next messages of the requested partitions."""

    def fetch_from(self, partition: Partition, offset: int) -> list[Message]:
        """Return some messages from this offset on, without disturbing `fetch`.

        The list is empty only if the partition has no such message.
        """

    def read(self, offsets: Mapping[Partition, int]) -> Iterator[tuple[Partition, Entries, int]]:
        """Read partitions to their ends. Yield runs of entries, each with its next offset."""

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, Offset] | None:
        """Return the group's offsets, or None while a previous owner's transaction is open."""

    def commit(
        self, offsets: Mapping[Partition, Offset], messages: Sequence[Outgoing]
    ) -> dict[Partition, int]:
        """Commit offsets and messages in one transaction.

        Return the offset after the last message in each partition that was written.

        The offsets are sent before any message. The group refuses them from a worker that has lost
        its partitions. Once it has accepted them, `committed` holds the next owner back until the
        transaction ends.
        """

    def start_commit(
        self, offsets: Mapping[Partition, Offset], messages: Sequence[Outgoing]
    ) -> Callable[[], dict[Partition, int]]:
        """Start `commit` in the background, and return a function that waits for its result.

        Call that function, or `open`, before the next commit.
        """

    def append(self, messages: Sequence[Outgoing]) -> None:
        """Write outside any transaction, which a worker can do before it joins the group."""

    def wait_for_transactions(self, topic: str) -> Iterator[None]:
        """Yield until the transactions that are now open on the topic have ended."""

    def starts(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """Return each partition's first offset."""

    def ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """Return, for each partition, the offset after its last message."""

    def topic_ids(self, topics: Collection[str]) -> dict[str, int]:
        """Return a number for each topic that exists. It changes if the topic is made again."""

    def fence(self, transactional_id: str) -> None:
        """End the open transaction of the producer with this id, and keep it from writing again."""

    def partition_of(self, key: bytes, partitions: int) -> int:
        """Return the partition that Java's clients would choose for this key."""


class Table(Store, Protocol):
    """One partition of a table. A crash may lose its last writes, but never part of one."""

    def write(self, writes: Writes) -> None:
        """Apply the writes atomically. A value of None deletes its key."""


class Tables(Protocol):
    """The worker's local copies of the tables' partitions."""

    def open(self, partition: Partition) -> Table:
        """Return the local copy of a changelog's partition, which is empty if it is new."""

    def remove(self, partition: Partition) -> None:
        """Delete the local copy of a changelog's partition."""


class Sandbox(Protocol):
    """Runs work so that it has no effect, and so that the worker outlives it."""

    time_limit: float  # Seconds that the work for one item may take.

    def run(self, work: Callable[[], object], is_one_item: bool) -> None:
        """Raise `TrialFailed` if the work stalls, dies or raises."""

    def staying_alive(self) -> AbstractContextManager[None]:
        """Keep the worker in its group while it repeats work that has passed, however slowly."""


class Clock(Protocol):
    """The two clocks of the `time` module, which tests replace."""

    def time(self) -> float: ...

    def monotonic(self) -> float: ...
