"""A worker's share of the work: partitions to read, and partitions of the tables."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

import msgspec
from msgspec.structs import replace

from stream_fusion.engine.store import STATE_FORMAT, Writes
from stream_fusion.errors import FusionError
from stream_fusion.formats.envelopes import check_format
from stream_fusion.json_codec import encode
from stream_fusion.stream.ports import Clock, Entries, Message, Offset, Partition, Tables
from stream_fusion.stream.topology import Layout, Topology

TOMBSTONE_SECONDS = 7 * 24 * 3600  # How long a changelog remembers a delete.

OWNER = b"!owner"
POSITION = b"!position"
_RESTORED = b"!restored"  # Local only: the changelog's next offset, and when the copy was current.


@dataclass(eq=False)
class Source:
    """A partition that is being read, with the messages that are fetched and not yet taken."""

    partition: Partition
    fetched: int = 0
    topic_id: int = 0
    messages: deque[Message] = field(default_factory=deque)

    @property
    def offset(self) -> Offset:
        """How far it has been taken."""
        return Offset(self.messages[0].offset if self.messages else self.fetched, self.topic_id)

    def add(self, messages: Iterable[Message], next_offset: int) -> None:
        self.messages.extend(messages)
        self.fetched = next_offset

    def take(self) -> Message:
        return self.messages.popleft()


class State(Enum):
    RESTORING = auto()  # It reads its changelog.
    CATCHING_UP = auto()  # It reads its feed up to a mark. Earlier stages wait.
    RUNNING = auto()  # It reads its feed, and takes this worker's changes directly.
    GATHERING = auto()  # It leaves its feed to grow, while earlier stages work off a backlog.


class GoldenTopic(msgspec.Struct, frozen=True):
    id: str
    partitions: int
    format: str  # Keys of another format would not replace the ones that it has.


class Position(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a table records of the topics around it, with every step."""

    format: int
    offset: int  # The next one of its feed to apply.
    partitions: int
    ids: dict[str, str]
    output_id: str = msgspec.field(name="fused_id")
    # As first seen: a key that moved would leave its old message behind.
    output_partitions: int = msgspec.field(name="fused_partitions")
    golden: GoldenTopic | None = None  # Likewise.


class Task:
    """One partition of a table. It lives from a takeover until a rebalance or a failure.

    RESTORING ─catch_up─▶ CATCHING_UP ─run─▶ RUNNING ─gather─▶ GATHERING ─catch_up─▶ CATCHING_UP
    """

    def __init__(
        self, table: str, number: int, topology: Topology, tables: Tables, clock: Clock
    ) -> None:
        self.table, self.number, self._clock = table, number, clock
        self.feed = Source(Partition(topology.topics.feeds[table], number))
        self.changelog = Partition(topology.topics.changelogs[table], number)
        self.state, self.mark = State.RESTORING, 0
        self.position = _first_position(topology.layout, table)
        self.store = tables.open(self.changelog)
        if clock.time() - self._restored()[1] > TOMBSTONE_SECONDS / 2:
            tables.remove(self.changelog)  # It may have missed deletes that are now forgotten.
            self.store = tables.open(self.changelog)

    def catch_up(self, mark: int) -> None:
        self._move(State.CATCHING_UP, State.RESTORING, State.GATHERING)
        self.mark = mark

    def run(self) -> None:
        self._move(State.RUNNING, State.CATCHING_UP)

    def gather(self) -> None:
        self._move(State.GATHERING, State.RUNNING)

    @property
    def restored_to(self) -> int:
        return self._restored()[0]

    def restore(self, entries: Entries, next_offset: int) -> None:
        self.store.write(dict([*entries, (_RESTORED, encode((next_offset, self._restored()[1])))]))

    def write(self, writes: Writes, next_offset: int) -> None:
        """Only for what the changelog already has, so that the copy is never ahead of it."""
        self.store.write(writes | {_RESTORED: encode((next_offset, self._clock.time()))})

    def stored_position(self, layout: Layout) -> Position:
        """Refuses to go on from state that the other internal topics no longer match."""
        if (stored := self.store.get(POSITION)) is None:
            return _first_position(layout, self.table)
        fields = msgspec.json.decode(stored)
        check_format(fields["format"], f"The topic {self.changelog.topic}")
        position = msgspec.convert(fields, Position)
        remedy = "Start afresh under another --name, and send the input again."
        for topic, topic_id in position.ids.items():
            if layout.ids.get(topic) != topic_id:
                raise FusionError(f"The topic {topic} was deleted, and its state with it. {remedy}")
        if position.partitions != layout.partitions:
            raise FusionError(
                f"The internal topics had {position.partitions} partitions, and their state is "
                f"spread over those. {remedy}"
            )
        return position

    def encoded_position(self) -> bytes:
        return encode(replace(self.position, offset=self.feed.offset.next))

    def _move(self, to: State, *origins: State) -> None:
        assert self.state in origins, (self.state, to)
        self.state = to

    def _restored(self) -> tuple[int, float]:
        if stored := self.store.get(_RESTORED):
            return msgspec.json.decode(stored, type=tuple[int, float])
        return 0, self._clock.time()


@dataclass
class Share:
    inputs: list[Source] = field(default_factory=list)
    tasks: dict[tuple[str, int], Task] = field(default_factory=dict)  # By table and partition.
    topic_ids: dict[str, int] = field(default_factory=dict)  # Of the inputs.

    def of(self, table: str, *states: State) -> list[Task]:
        """A table's tasks; if states are given, only those in one of them."""
        tasks = (task for task in self.tasks.values() if task.table == table)
        return [task for task in tasks if not states or task.state in states]

    def sources(self) -> list[Source]:
        return [*self.inputs, *(task.feed for task in self.tasks.values())]


def _first_position(layout: Layout, table: str) -> Position:
    return Position(STATE_FORMAT, 0, layout.partitions, layout.ids, *layout.outputs[table])
