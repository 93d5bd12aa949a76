"""A worker's stages for the partitions that it has, and how far each has come."""

from collections.abc import Collection, Mapping
from time import monotonic
from typing import TypeVar

from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata

from stream_fusion.service.context import Context, Messages
from stream_fusion.service.delivery import DeliveryError
from stream_fusion.service.fusion_loop import FusionLoop
from stream_fusion.service.intake import Intake
from stream_fusion.service.mailbox import size_of
from stream_fusion.service.rounds import RETRY_SECONDS, Rounds, work_for
from stream_fusion.service.task import EntityTask, LocationTask, Task
from stream_fusion.service.topic_ids import TopicIds

Kind = TypeVar("Kind", bound=Task)

_BACKLOG_BYTES = 2**20  # A fetch this large means that the earlier stages are behind.
# A transaction costs the same for one record as for hundreds, so steady traffic is taken at a pace.
_TRICKLE_BYTES = 4096
_PACE_SECONDS = 0.1
_REPORT_SECONDS = 5.0


class Pipeline:
    """Its methods block, and are called one at a time."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._rounds = Rounds(context)
        self._topic_ids = TopicIds(context.connection, context.settings.name)
        self._intake = Intake(context, self._topic_ids.of)
        self._locations: dict[TopicPartition, LocationTask] = {}
        self._entities: dict[TopicPartition, EntityTask] = {}
        self._fusion = FusionLoop(context, self._rounds, {})
        self._processed: dict[TopicPartition, int] = {}
        self._reported_at = 0.0
        context.health.is_restoring = lambda: not all(task.is_open for task in self._tasks())

    def topics(self) -> list[str]:
        return [*self._intake.decoders, *self._context.topics.feeds.values()]

    def assign(self, assigned: Collection[TopicPartition]) -> None:
        self.finish()
        self._locations = self._reassign(LocationTask, self._locations, assigned)
        self._entities = self._reassign(EntityTask, self._entities, assigned)
        self._context.metrics.reassigned()
        self._context.interrupted.clear()
        self._fusion = FusionLoop(self._context, self._rounds, self._entities)
        self._fusion.thread.start()

    def to_rewind(
        self, fetched: Collection[TopicPartition], assigned: Collection[TopicPartition]
    ) -> set[TopicPartition] | None:
        """The input partitions to read from their start. None if they were taken away first."""
        ids, inputs = self._topic_ids, {tp for tp in assigned if tp.topic in self._intake.decoders}
        is_needed = not inputs.isdisjoint(fetched) or not inputs <= ids.of.keys()
        if self._context.settings.embedded_broker or not inputs or not (is_needed or ids.is_due()):
            return set()
        while True:
            try:
                rewound = ids.to_rewind(inputs)
            except DeliveryError as error:
                if not is_needed:
                    return set()
                self._rounds.note_failure(error)
                if self._context.interrupted.wait(RETRY_SECONDS):
                    return None
            else:
                self._processed |= dict.fromkeys(rewound, 0)
                return rewound

    def process(
        self, fetched: Mapping[TopicPartition, Messages], positions: Mapping[TopicPartition, int]
    ) -> bool:
        """False if the partitions were taken away first."""
        while not self._fusion.mailbox.has_room(0.1):
            if self._context.interrupted.is_set():
                return False
            self._context.health.progressed(LocationTask.table)  # It is fusion that must move.
        started = monotonic()
        earlier = {tp: batch for tp, batch in fetched.items() if tp not in self._entities}
        is_behind = size_of(earlier) >= _BACKLOG_BYTES
        self._fusion.mailbox.put(
            {tp: fetched[tp] for tp in fetched.keys() & self._entities},
            {tp: positions[tp] for tp in positions.keys() & self._entities},
            is_behind,
        )
        work = work_for(self._locations, earlier)
        if inputs := [m for tp in earlier.keys() - self._locations for m in earlier[tp]]:
            work[self._intake] = inputs
        if not self._rounds.run(work):
            return False
        self._processed |= {tp: positions[tp] for tp in positions.keys() - self._entities}
        self._report()
        if size_of(earlier) > _TRICKLE_BYTES and not is_behind:
            self._context.interrupted.wait(started + _PACE_SECONDS - monotonic())
        return True

    def processed(self) -> dict[TopicPartition, OffsetAndMetadata]:
        """Per partition, the offset before which all is safe in Kafka, and its topic's id."""
        return {
            tp: OffsetAndMetadata(offset, str(self._topic_ids.of.get(tp, "")))
            for tp, offset in (self._processed | self._fusion.processed).items()
        }

    def forget_positions(self) -> None:
        self._processed, self._fusion.processed = {}, {}
        self._topic_ids.of.clear()

    def held(self) -> Mapping[TopicPartition, Messages]:
        """The messages that wait for fusion."""
        return self._fusion.mailbox.mail.messages

    def finish(self) -> None:
        """End fusion after its batch."""
        self._context.interrupted.set()
        if self._fusion.thread.is_alive():
            self._fusion.thread.join()

    def close(self) -> None:
        self._reassign(LocationTask, self._locations, ())
        self._reassign(EntityTask, self._entities, ())
        self._intake.close()

    def _reassign(
        self,
        kind: type[Kind],
        held: dict[TopicPartition, Kind],
        assigned: Collection[TopicPartition],
    ) -> dict[TopicPartition, Kind]:
        """Even a partition that stays is opened again: another worker may have had it between."""
        for source, task in held.items():
            task.close()
            if source not in assigned:
                task.store.close()
        feed = self._context.topics.feeds[kind.table]
        return {
            source: held.get(source) or kind(self._context, source.partition)
            for source in sorted(assigned)
            if source.topic == feed
        }

    def _tasks(self) -> list[Task]:
        return [*self._locations.values(), *self._entities.values()]

    def _report(self) -> None:
        if monotonic() - self._reported_at < _REPORT_SECONDS:
            return
        self._reported_at, tasks = monotonic(), self._tasks()
        self._intake.names.report()
        self._context.data_dir.tidy([task.folder for task in tasks])
        for table in self._context.topics.feeds:
            size = sum(task.store.size() for task in tasks if task.table == table)
            self._context.metrics.state_bytes.labels(table).set(size)
