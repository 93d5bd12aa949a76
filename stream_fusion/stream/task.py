"""The work that is assigned to a worker: input partitions, and partitions of the tables."""

import logging
import secrets
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

import msgspec

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.state.store import Writes
from stream_fusion.stream.ports import Clock, Entries, Message, Offset, Partition, Tables
from stream_fusion.stream.position import POSITION, Position, decode_position
from stream_fusion.stream.topology import Topology

log = logging.getLogger(__name__)

TOMBSTONE_SECONDS = 7 * 24 * 3600  # How long a changelog remembers a delete.

OWNER = b"!owner"
RESTORED = b"!restored"  # Local only: the changelog's next offset, and when the copy was current.


@dataclass(eq=False)
class Source:
    """A partition that is being read, with the messages that are fetched and not yet taken."""

    partition: Partition
    fetched: int = 0
    topic_id: int = 0
    messages: deque[Message] = field(default_factory=deque)

    @property
    def offset(self) -> Offset:
        """The offset to commit, which is that of the first message not yet taken."""
        return Offset(self.messages[0].offset if self.messages else self.fetched, self.topic_id)

    def add(self, messages: Iterable[Message], next_offset: int) -> None:
        """Queue fetched messages. `next_offset` is where the next fetch begins."""
        self.messages.extend(messages)
        self.fetched = next_offset

    def take(self) -> Message:
        """Remove and return the oldest queued message."""
        return self.messages.popleft()


class State(Enum):
    """The phase of a task's life. The docstring of `Task` shows the transitions."""

    RESTORING = auto()  # It reads its changelog.
    CATCHING_UP = auto()  # It reads its feed up to a mark. Earlier stages wait.
    RUNNING = auto()  # It reads its feed, and takes this worker's changes directly.
    GATHERING = auto()  # It leaves its feed to grow, while earlier stages work off a backlog.


class Task:
    """One partition of a table. It lives from a takeover until a rebalance or a failure.

    RESTORING ─catch_up─▶ CATCHING_UP ─run─▶ RUNNING ─gather─▶ GATHERING ─catch_up─▶ CATCHING_UP
    """

    def __init__(
        self, table: str, number: int, topology: Topology, tables: Tables, clock: Clock
    ) -> None:
        self.table, self.number, self._tables, self._clock = table, number, tables, clock
        self.feed = Source(Partition(topology.topics.feeds[table], number))
        self.changelog = Partition(topology.topics.changelogs[table], number)
        self.state, self.mark = State.RESTORING, 0
        self.position = Position.first(topology.layout, table)
        self.store = tables.open(self.changelog)
        # The local copy's last write, until the changelog has shown that it has that write too.
        self._unverified: Position | None = None
        self._known_to = 0  # The changelog is read again below this offset, only for that check.
        if clock.time() - self._restored()[1] > TOMBSTONE_SECONDS / 2:
            self._discard_copy()  # It may have missed deletes that are now forgotten.

    def catch_up(self, mark: int) -> None:
        """Begin to read the feed up to the offset `mark`, while earlier stages wait."""
        self._move(State.CATCHING_UP, State.RESTORING, State.GATHERING)
        self.mark = mark

    def run(self) -> None:
        """Begin normal work, once the feed has been read up to the mark."""
        self._move(State.RUNNING, State.CATCHING_UP)

    def gather(self) -> None:
        """Stop reading the feed, so that changes to the same entities pile up there."""
        self._move(State.GATHERING, State.RUNNING)

    @property
    def restored_to(self) -> int:
        """The changelog's first offset that the local copy does not have."""
        return self._restored()[0]

    def begin_restore(self, end: int) -> None:
        """Prepare to read the changelog, which ends at this offset, into the local copy.

        If Kafka was restored to an earlier state, the copy has writes that the changelog has lost,
        and other workers may have filled those offsets anew. So the copy's last write is read
        again. The first position that the changelog gives from there must include that write.
        """
        if end <= self.restored_to:
            self._discard_diverged_copy()
        elif (position := self.stored_position()) and position.terms:
            self._unverified, self._known_to = position, self.restored_to
            self.restore([], position.changelog_offset)

    def restore(self, entries: Entries, next_offset: int) -> int | None:
        """Apply the next part of the changelog, and return how many entries were new.

        None means that the copy was discarded, so the changelog must be read from its start.
        """
        known = len(entries) if next_offset <= self._known_to else 0
        places = (place for place, (key, _) in enumerate(entries) if key == POSITION)
        if self._unverified and (place := next(places, None)) is not None:
            position = decode_position(entries[place][1] or b"", self.changelog.topic)
            if not position.includes(self._unverified):
                self._discard_diverged_copy()
                return None
            known = max(known, place) if position == self._unverified else known
            self._unverified = None
        self.store.write(dict([*entries, (RESTORED, encode((next_offset, self._restored()[1])))]))
        return sum(key[:1] != b"!" for key, _ in entries[known:])

    def is_restored(self, end: int) -> bool:
        """Whether the copy has the changelog up to `end`. An unconfirmed one is discarded."""
        if self._unverified and self.restored_to >= end:
            self._discard_diverged_copy()
        return self.restored_to >= end

    def write(self, writes: Writes, next_offset: int) -> None:
        """Write to the local copy what the changelog already has, up to `next_offset`."""
        self.store.write(writes | {RESTORED: encode((next_offset, self._clock.time()))})

    def stored_position(self) -> Position | None:
        """Return the position in the local copy, or None if the table is new."""
        stored = self.store.get(POSITION)
        return decode_position(stored, self.changelog.topic) if stored else None

    def next_position(self, term: str, transaction: str) -> bytes:
        """Advance the position by one write, and return it for storing."""
        offsets = self.feed.offset.next, self.restored_to
        self.position = self.position.advanced(term, transaction, *offsets)
        return encode(self.position)

    def _discard_copy(self) -> None:
        self._tables.remove(self.changelog)
        self.store = self._tables.open(self.changelog)
        self._unverified, self._known_to = None, 0

    def _discard_diverged_copy(self) -> None:
        """Warn that the local table has writes that its changelog lacks, and discard it."""
        log.warning(
            "The local copy of %s partition %d has changes that Kafka does not confirm, and is "
            "rebuilt from Kafka. If Kafka was restored to an earlier state, send the input since "
            "then again, and repeat any erasures since then.",
            self.table,
            self.number,
        )
        self._discard_copy()

    def _move(self, to: State, *origins: State) -> None:
        assert self.state in origins, (self.state, to)
        self.state = to

    def _restored(self) -> tuple[int, float]:
        """Return the changelog's next offset, and the time when the copy was last current."""
        if stored := self.store.get(RESTORED):
            return msgspec.json.decode(stored, type=tuple[int, float])
        return 0, self._clock.time()


@dataclass
class AssignedTasks:
    """The input partitions and tasks that a worker owns, from one takeover to the next."""

    inputs: list[Source] = field(default_factory=list)
    tasks: dict[tuple[str, int], Task] = field(default_factory=dict)  # By table and partition.
    topic_ids: dict[str, int] = field(default_factory=dict)  # Of the inputs.
    term: str = field(default_factory=lambda: secrets.token_hex(4))  # It names this takeover.
    transactions: int = 0
    is_first_start: bool = False  # No worker has had these partitions before.

    def next_transaction(self) -> str:
        """Return an id that no other transaction of any worker has."""
        self.transactions += 1
        return f"{self.term}-{self.transactions}"

    def of(self, table: str, *states: State) -> list[Task]:
        """Return a table's tasks. If states are given, return only those in one of them."""
        tasks = (task for task in self.tasks.values() if task.table == table)
        return [task for task in tasks if not states or task.state in states]

    def sources(self) -> list[Source]:
        """Return every partition that the worker reads: the inputs and its tasks' feeds."""
        return [*self.inputs, *(task.feed for task in self.tasks.values())]
