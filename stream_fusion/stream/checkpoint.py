"""All that one turn of the loop has done, and the order in which it takes effect.

1. One transaction carries the offsets, the tables' changes, what goes to feeds, and dead letters.
2. Only then are the local tables written, which are thus never ahead of their changelogs.
3. A second transaction carries the tables' outputs, so that even a consumer of uncommitted messages
   sees only committed state. The first one lists them in an *outbox*, for the next owner to emit
   if the second is missing. The next turn may work meanwhile, up to its own first transaction.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import repeat

import msgspec

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.state.forwards import Change
from stream_fusion.engine.state.store import Step, Writes
from stream_fusion.formats.messages.dead_letters import DeadLetter, for_rejection
from stream_fusion.formats.messages.envelopes import pack, pack_tally
from stream_fusion.fusion.changes import InputChange, Truncation
from stream_fusion.stream.intake import Outcome
from stream_fusion.stream.offset_log import offset_messages
from stream_fusion.stream.ports import Broker, Offset, Outgoing, Partition
from stream_fusion.stream.position import POSITION
from stream_fusion.stream.task import AssignedTasks, Source, State, Task
from stream_fusion.stream.topology import STAGES, Topology

OUTBOX = b"!outbox"  # + a number
_OUTBOX_CHUNK = 100


class Checkpoint:
    def __init__(self, topology: Topology, share: AssignedTasks) -> None:
        self._topology, self._share = topology, share
        self._transaction = share.next_transaction()
        self._messages: list[Outgoing] = []
        self.sources: set[Source] = set()  # Those whose offsets it commits.
        self.steps: dict[Task, Step] = {}
        self.letters: list[DeadLetter] = []
        # Changes for later stages of this same turn, which need no trip through Kafka.
        self.direct: dict[Task, list[Change]] = defaultdict(list)
        self.taken_in: dict[str, int] = defaultdict(int)  # Input messages, by topic.
        self.inputs: list[InputChange | Truncation] = []
        self.received: int | None = None  # Kafka's timestamp of the oldest input behind it.
        self.has_changes = False  # As against moving past markers.
        self.finish: Callable[[], None] = lambda: None  # Waits for the second transaction.

    def take_in(self, source: Source, outcomes: Iterable[Outcome]) -> None:
        """The source's next message has become these."""
        message = source.take()
        self.sources.add(source)
        self.taken_in[message.topic] += 1
        self.has_changes = True
        self.date(message.timestamp)
        for outcome in outcomes:
            if isinstance(outcome, DeadLetter):
                self.letters.append(outcome)
            else:
                self.inputs.append(outcome)

    def items(self) -> int:
        return len(self.inputs) + len(self.letters)

    def date(self, received: int | None) -> None:
        if received and (self.received is None or received < self.received):
            self.received = received

    def add(self, task: Task, step: Step) -> None:
        assert task not in self.steps  # A second step would not have seen the first one's writes.
        self.steps[task] = step
        self.sources.add(task.feed)
        self.letters += map(for_rejection, step.rejections)
        self.forward(task.table, step.forwards)
        for key, value in (pack_tally(task.number, message) for message in step.tally):
            self._messages.append(Outgoing(self._topology.topics.tallies, value, key, 0))

    def forward(self, stage: str, changes: Iterable[Change]) -> None:
        """A running task has read all that earlier stages here put in its feed, so order holds."""
        for (table, number), routed in self._topology.route(stage, changes).items():
            task = self._share.tasks.get((table, number))
            if task and task.state is State.RUNNING and STAGES.index(table) > STAGES.index(stage):
                self.direct[task] += routed
            else:
                # The key tells a backup which transaction the message is part of.
                feed, key = self._topology.topics.feeds[table], self._transaction.encode()
                self._messages += (
                    Outgoing(feed, value, key, number) for value in pack(routed, self.received)
                )

    def commit(self, broker: Broker, piece_bytes: int) -> dict[Partition, Offset]:
        """Returns the offsets that it committed. Call `finish` before any other commit."""
        offsets = {source.partition: source.offset for source in self.sources}
        outboxes = {task: _outbox(step) for task, step in self.steps.items()}
        writes = {task: step.writes | outboxes[task] for task, step in self.steps.items()}
        for task, own in writes.items():  # Readers of the changelog rely on its coming last.
            own[POSITION] = task.next_position(self._share.term, self._transaction)
        topics = self._topology.topics
        inputs = {key: at for key, at in offsets.items() if key.topic not in topics.state}
        parts = (part for letter in self.letters for part in letter.parts)
        messages = [
            *self._messages,
            *(Outgoing(topics.dead_letters, part, None, 0) for part in parts),
            *offset_messages(topics, self._transaction, inputs),
            *_changelogs(writes),
        ]
        _write(writes, broker.commit(offsets, messages))
        if emptied := {task: dict.fromkeys(keys) for task, keys in outboxes.items() if keys}:
            *pieces, last = _pieces(self._outputs(broker), piece_bytes)
            for piece in pieces:
                broker.commit(offsets, piece)
            ends = broker.start_commit(offsets, [*last, *_changelogs(emptied)])
            self.finish = lambda: _write(emptied, ends())
        return offsets

    def _outputs(self, broker: Broker) -> Iterator[Outgoing]:
        topics, golden = self._topology.topics, self._topology.golden
        for task, step in self.steps.items():
            topic, position = topics.outputs[task.table], task.position
            for name, message in step.outputs.items():
                key, survivor = name.encode(), step.merged_into.get(name)
                number = broker.partition_of(key, position.output_partitions)
                headers = [("merged_into", survivor.encode())] if survivor else None
                yield Outgoing(topic, message, key, number, headers)
            for name, row in step.golden.items():
                assert golden and position.golden
                key = golden.codec.key(name)
                number = broker.partition_of(key, position.golden.partitions)
                yield Outgoing(topics.golden, row, key, number)


def _pieces(messages: Iterable[Outgoing], most_bytes: int) -> Iterator[list[Outgoing]]:
    piece: list[Outgoing] = []
    size = 0
    for message in messages:
        if size > most_bytes:
            yield piece
            piece, size = [], 0
        piece.append(message)
        size += len(message.value or b"")
    yield piece


def stored_outbox(task: Task) -> tuple[list[str], Writes]:
    """The keys whose outputs may not have gone out, and the writes that unlist them."""
    outbox = dict(task.store.scan(OUTBOX))
    names = [name for chunk in outbox.values() for name in msgspec.json.decode(chunk)]
    return names, dict.fromkeys(outbox)


def _outbox(step: Step) -> Writes:
    names = list(step.outputs | step.golden)
    return {
        OUTBOX + encode(start): encode(names[start : start + _OUTBOX_CHUNK])
        for start in range(0, len(names), _OUTBOX_CHUNK)
    }


def _changelogs(writes: Mapping[Task, Writes]) -> Iterator[Outgoing]:
    for task, own in writes.items():
        topic, number = task.changelog
        yield from map(Outgoing, repeat(topic), own.values(), own, repeat(number))


def _write(writes: Mapping[Task, Writes], ends: Mapping[Partition, int]) -> None:
    for task, own in writes.items():
        task.write(own, ends[task.changelog])
