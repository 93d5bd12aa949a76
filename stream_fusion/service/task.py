"""One partition of one table, and the only code that changes it."""

from collections.abc import Callable, Iterator, Sequence
from time import monotonic
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from stream_fusion.engine.forwards import Change, Handover, LocationChange
from stream_fusion.engine.locator import locate
from stream_fusion.engine.partition import EntityPartition
from stream_fusion.engine.store import Step, Writes
from stream_fusion.formats.dead_letters import DeadLetter, for_rejection
from stream_fusion.formats.envelopes import by_cluster, by_record, pack_tally
from stream_fusion.json_codec import encode
from stream_fusion.service.context import Context, Messages
from stream_fusion.service.delivery import DeliveryError, Outgoing
from stream_fusion.service.feed import FeedBatch, feed_batches
from stream_fusion.service.logged_table import LoggedTable
from stream_fusion.service.position import read_position
from stream_fusion.service.topics import ENTITIES, LOCATIONS

Result = TypeVar("Result")

_POSITION = b"!position"
_OUTBOX = b"!outbox"  # + a number: clusters whose fused records may not have gone out yet.
_OUTBOX_CHUNK = 250
_PUBLISHED_BYTES = 8 * 2**20  # Per transaction, so that it ends in time on a slow link too.
# An idle task writes this often, to learn whether another worker has fenced it.
_PROBE_SECONDS = 30


class Task:
    """Delivery, in order:

    1. Opening fences every earlier owner of the partition, then restores from the changelog.
    2. One transaction carries a step's state, its position in the feed and what it forwards.
    3. Only then is the step written to RocksDB, which is thus never ahead of the changelog.
    4. A second transaction carries its fused records, so that even a consumer that reads
       uncommitted messages sees only committed state. A new owner repeats it if it is missing.
    5. The pipeline commits the consumer's offset. Messages before the position are skipped.

    After a `DeliveryError` the task is closed, and opens again from step 1.
    """

    table: str

    def __init__(self, context: Context, partition: int) -> None:
        self.context = context
        self.partition = partition
        self._table = LoggedTable(context, self.table, partition)
        self.folder, self.store = self._table.folder, self._table.store
        self._position = read_position(None, context.layout, self._table.topic)
        self._written_at = 0.0
        self.is_open = False
        self.openings = 0

    def apply(self, changes: list[Change | Handover]) -> Step:
        raise NotImplementedError

    def take_over(self, *, emit_all: bool) -> Step:
        return Step()

    def compute(self, work: Callable[[], Result]) -> Result:
        return work()

    def needs_attention(self) -> bool:
        return not self.is_open or monotonic() - self._written_at > _PROBE_SECONDS

    def process(self, messages: Messages) -> None:
        if not self.is_open:
            self._open()
        batches = feed_batches([m for m in messages if m.offset >= self._position.offset])
        while self._commit_next(batches):
            self.context.health.progressed(self.table)
        if self.needs_attention():
            self.commit(Step())

    def commit(
        self, step: Step, letters: Sequence[DeadLetter] = (), received: int | None = None
    ) -> None:
        context = self.context
        letters = [*letters, *map(for_rejection, step.rejections)]
        outbox = _outbox(list(step.outputs))
        forwards = by_cluster(step.forwards, context.layout.partitions)
        handovers = by_record(step.handovers, context.layout.partitions)
        others = [
            *context.to_table(ENTITIES, forwards, received),
            *context.to_table(LOCATIONS, handovers, received),
            *context.to_dead_letters(letters),
        ]
        for key, value in (pack_tally(self.partition, message) for message in step.tally):
            others.append(Outgoing(context.topics.tallies, value, key, 0))
        self._transact(step.writes | outbox, others)
        if outbox:
            self._publish(step.outputs, outbox)
        context.metrics.committed(step, received)
        context.metrics.sent_dead_letters(letters)

    def close(self) -> None:
        """Stop writing. The table stays at hand, to catch up from when the task opens again."""
        self._table.close()
        self.is_open = False

    def _commit_next(self, batches: Iterator[FeedBatch]) -> bool:
        if not (applied := self.compute(lambda: self._apply_next(batches))):
            return False
        batch, step = applied
        self._position = replace(self._position, offset=batch.next_offset)
        self.commit(step, batch.letters, batch.received)
        return True

    def _apply_next(self, batches: Iterator[FeedBatch]) -> tuple[FeedBatch, Step] | None:
        if not (batch := next(batches, None)):
            return None
        if self.context.interrupted.is_set():  # A backlog must not hold up a stop or a rebalance.
            raise DeliveryError("the partition is being given up")
        return batch, self.apply(batch.changes)

    def _publish(self, outputs: dict[str, bytes | None], outbox: Writes) -> None:
        piece: list[Outgoing] = []
        size = 0
        for cluster_id, message in outputs.items():
            if size > _PUBLISHED_BYTES:
                self._transact({}, piece)
                piece, size = [], 0
            key = cluster_id.encode()
            partition = self._position.fused_partition(key)
            piece.append(Outgoing(self.context.topics.fused, message, key, partition))
            size += len(message or b"")
        self._transact(dict.fromkeys(outbox), piece)

    def _open(self) -> None:
        self._table.open()
        stored = read_position(self.store.get(_POSITION), self.context.layout, self._table.topic)
        self._position = stored.on(self.context.layout)
        is_new_topic = stored.fused_id != self._position.fused_id
        self.commit(self.compute(lambda: self.take_over(emit_all=is_new_topic)))
        self.is_open = True
        self.openings += 1

    def _transact(self, writes: Writes, others: list[Outgoing]) -> None:
        self._table.write(writes | {_POSITION: encode(self._position)}, others)
        self._written_at = monotonic()


class LocationTask(Task):
    table = LOCATIONS

    def apply(self, changes: list[Change | Handover]) -> Step:
        return locate(self.store, (c for c in changes if isinstance(c, LocationChange)))


class EntityTask(Task):
    table = ENTITIES

    def __init__(self, context: Context, partition: int) -> None:
        super().__init__(context, partition)
        self.engine = EntityPartition(self.store, context.fuser, context.fact_fuser.schema)

    def apply(self, changes: list[Change | Handover]) -> Step:
        return self.engine.apply(c for c in changes if not isinstance(c, Handover))

    def compute(self, work: Callable[[], Result]) -> Result:
        return self.context.engine_thread.submit(work).result()

    def take_over(self, *, emit_all: bool) -> Step:
        outbox = dict(self.store.scan(_OUTBOX))
        unconfirmed = [name for names in outbox.values() for name in msgspec.json.decode(names)]
        step = self.engine.take_over(unconfirmed, emit_all=emit_all)
        step.writes |= dict.fromkeys(outbox)
        return step


def _outbox(cluster_ids: list[str]) -> Writes:
    return {
        _OUTBOX + encode(start): encode(cluster_ids[start : start + _OUTBOX_CHUNK])
        for start in range(0, len(cluster_ids), _OUTBOX_CHUNK)
    }
