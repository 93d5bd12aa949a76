"""What the loop needs of the world. The service and the driver each supply all of it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from msgspec import Struct

from stream_fusion.engine.state.store import Store, Writes

Entries = list[tuple[bytes, bytes | None]]  # Keys and values, in log order.


class Partition(NamedTuple):
    topic: str
    number: int


class Offset(NamedTuple):
    """A commit. It names its topic's id, since a topic that is made again starts a new log."""

    next: int
    topic_id: int = 0  # 0 if it names none, as when a user has set the offset.


class Message(Struct, frozen=True, gc=False):
    topic: str
    partition: int
    offset: int
    timestamp: int  # In milliseconds.
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()


class Outgoing(Struct, frozen=True, gc=False):
    topic: str
    value: bytes | None
    key: bytes | None
    partition: int
    headers: list[tuple[str, bytes]] | None = None


class FetchRequest(NamedTuple):
    offsets: Mapping[Partition, int]  # What to fetch, and from where.
    wait: float  # For the first message; with `to_end`, for each partition's last.
    most_bytes: int = 0
    to_end: bool = False


@dataclass
class Fetch:
    messages: dict[Partition, list[Message]] = field(default_factory=dict)
    next_offsets: dict[Partition, int] = field(default_factory=dict)  # Past markers too.
    out_of_range: set[Partition] = field(default_factory=set)
    size: int = 0


class DeliveryError(Exception):
    """Kafka did not confirm. The work may or may not have taken effect."""


class Broker(Protocol):
    """A worker's clients. They see only committed messages, and any may raise `DeliveryError`."""

    def open(self) -> None:
        """Ends any transaction that this worker has left open."""

    def close(self) -> None:
        """After a failure, so that `open` starts with new clients."""

    def fetch(self, demand: FetchRequest) -> Fetch: ...

    def read(self, offsets: Mapping[Partition, int]) -> Iterator[tuple[Partition, Entries, int]]:
        """Compacted partitions to their ends, in runs of entries, each with the next offset."""

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, Offset] | None:
        """None while a former owner's transaction may still write."""

    def commit(
        self, offsets: Mapping[Partition, Offset], messages: Sequence[Outgoing]
    ) -> dict[Partition, int]:
        """One transaction. Returns, per partition written, the offset after its last message.

        It sends the offsets before any message. The group refuses them from a worker that has lost
        its partitions; and once it has them, `committed` holds the next owner back until it ends.
        """

    def start_commit(
        self, offsets: Mapping[Partition, Offset], messages: Sequence[Outgoing]
    ) -> Callable[[], dict[Partition, int]]:
        """The same, beside other work. Call the result, or `open`, before the next commit."""

    def append(self, messages: Sequence[Outgoing]) -> None:
        """Write outside any transaction, which a worker can do before it joins the group."""

    def wait_for_transactions(self, topic: str) -> Iterator[None]:
        """Yields until those that are now open on the topic have ended there."""

    def bounds(self, partition: Partition) -> tuple[int, int]:
        """Its first offset, and the one after its last."""

    def ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """For each partition, the offset after its last message."""

    def topic_ids(self, topics: Collection[str]) -> dict[str, int]:
        """Of those that exist, a number that tells each from its predecessors."""

    def fence(self, transactional_id: str) -> None: ...

    def partition_of(self, key: bytes, partitions: int) -> int:
        """As Java's clients partition."""


class Table(Store, Protocol):
    """One partition of a table. A crash may lose its last writes, but never part of one."""

    def write(self, writes: Writes) -> None: ...


class Tables(Protocol):
    def open(self, partition: Partition) -> Table:
        """The local copy of this partition of a changelog."""

    def remove(self, partition: Partition) -> None: ...


class Sandbox(Protocol):
    """Runs work so that it has no effect, and so that the worker outlives it."""

    time_limit: float  # Seconds that the work for one item may take.

    def run(self, work: Callable[[], object], is_one_item: bool) -> None:
        """Raise `TrialFailed` if the work stalls, dies or raises."""


class Clock(Protocol):
    def time(self) -> float: ...

    def monotonic(self) -> float: ...
