"""How a worker comes to own its partitions: after a rebalance, and again after any failure.

1. It checks that its config is still safe, and waits until the former owners' transactions have
   ended. They can start no other.
2. It writes a mark to each changelog and feed. A broker that has just become or ceased to be the
   leader may report an end that is too early, but the worker's own message marks the true one.
3. It restores each table up to its mark. A local copy that is ahead of Kafka is rebuilt.
4. It migrates the entries that an earlier release wrote, so that the engine meets none of them.
5. Its next checkpoint emits what the former owners left in their outboxes.
6. If the crosswalk topic is new, it fills that. So a task that has caught up has a whole one.

Each task then catches up with its feed to the mark, and runs.
"""

import logging
import math
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from stream_fusion import migrations
from stream_fusion.core.errors import FusionError
from stream_fusion.core.json_codec import encode
from stream_fusion.engine.facts.buffer import FactBuffer
from stream_fusion.engine.facts.rerun import whole_tally
from stream_fusion.engine.locations import crosswalk
from stream_fusion.engine.routing import ENTITIES, LOCATIONS
from stream_fusion.engine.state.store import STATE_FORMAT, Step
from stream_fusion.formats.messages.envelopes import pack
from stream_fusion.stream.checkpoint import Checkpoint, stored_outbox
from stream_fusion.stream.config_guard import CONFIG, ConfigGuard, decode_summary
from stream_fusion.stream.listener import Listener
from stream_fusion.stream.model_follower import ModelFollower
from stream_fusion.stream.offset_log import latest_offsets
from stream_fusion.stream.ports import Broker, Clock, Offset, Outgoing, Partition, Tables
from stream_fusion.stream.position import (
    MOVE_BY_BACKUP,
    POSITION,
    GoldenTopic,
    Position,
    deleted_topic_error,
)
from stream_fusion.stream.task import OWNER, AssignedTasks, Source, Task
from stream_fusion.stream.topology import Topology

log = logging.getLogger(__name__)

Marks = dict[Partition, int]

_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Takeover:
    """Runs the steps by which a worker becomes the owner of its partitions."""

    topology: Topology
    broker: Broker
    tables: Tables
    clock: Clock
    listener: Listener
    guard: ConfigGuard
    models: ModelFollower
    _changelog_ids: dict[str, int] = field(default_factory=dict)  # As first seen.

    def steps(
        self, assigned: Collection[Partition], owned: AssignedTasks
    ) -> Iterator[Checkpoint | None]:
        """Fill `owned` with tasks for the assigned partitions, and yield the checkpoints to commit.

        It yields None between short pieces of work, so that a rebalance can end it early.
        """
        self.broker.open()
        self.guard.check_still_current(self.broker)
        commits = yield from self._commits(assigned)
        self.models.follow(from_start=True)  # No former owner can have used a later model.
        self.listener.advanced(dict.fromkeys(assigned, Offset(0)) | commits)
        table_of = {feed: table for table, feed in self.topology.topics.feeds.items()}
        for partition in sorted(key for key in assigned if key.topic in table_of):
            if partition.number >= self.topology.layout.partitions:
                raise FusionError(
                    f"A partition was added to {partition.topic}, but the internal topics must "
                    f"keep the count that they were made with. {MOVE_BY_BACKUP}"
                )
            task = Task(
                table_of[partition.topic], partition.number, self.topology, self.tables, self.clock
            )
            task.feed.fetched = commits.get(partition, Offset(0)).next
            owned.tasks[task.table, task.number] = task
        tasks = list(owned.tasks.values())
        marks = yield from self._restore(tasks)
        # An abort may reach the group's coordinator before it reaches the outputs' leaders.
        for topic in self.topology.outputs():
            yield from self.broker.wait_for_transactions(topic)
        owned.is_first_start = bool(tasks) and not any(task.store.get(POSITION) for task in tasks)
        inputs = sorted(key for key in assigned if key.topic not in table_of)
        owned.topic_ids = self.broker.topic_ids({key.topic for key in inputs})
        if not commits.keys() >= {key for key in inputs if key.topic in owned.topic_ids}:
            commits = (yield from self._logged_offsets()) | commits
        owned.inputs = list(self._inputs(inputs, owned.topic_ids, commits, owned.is_first_start))
        for task in tasks:
            self._resume(task)
        yield from self._migrate(owned)
        checkpoint = Checkpoint(self.topology, owned)
        checkpoint.sources.update(owned.inputs)
        for task in tasks:
            checkpoint.add(task, self._first_step(task))
        yield checkpoint
        for task in owned.of(LOCATIONS):
            yield from self._checkpoints(owned, task, crosswalk.publish_again(task.store))
        for task in tasks:
            task.catch_up(marks[task.feed.partition])

    def under_new_models(self, owned: AssignedTasks) -> Checkpoint:
        """Return the checkpoint from which the entities are fused with the topology's models."""
        checkpoint = Checkpoint(self.topology, owned)
        for task in owned.of(ENTITIES):
            task.position = replace(task.position, golden=self._golden_topic(task.position.golden))
            checkpoint.add(task, self.topology.entities.take_over(task.store, ()))
        return checkpoint

    def _migrate(self, owned: AssignedTasks) -> Iterator[Checkpoint]:
        """Bring the entries that an earlier release wrote to the current format."""
        topics = self.topology.topics
        feed = partial(self._read_whole, topics.feeds[ENTITIES])
        changelog = partial(self._read_whole, topics.changelogs[ENTITIES])
        for task in owned.of(LOCATIONS):
            steps = migrations.migrate_locations(task.store, feed, changelog)
            yield from self._checkpoints(owned, task, steps)
        for task in owned.of(ENTITIES):
            yield from self._checkpoints(owned, task, migrations.migrate_entities(task.store))

    def _read_whole(self, topic: str) -> Iterator[tuple[bytes, bytes | None]]:
        """Yield the committed keys and values of every partition of an internal topic."""
        partitions = [Partition(topic, number) for number in range(self.topology.layout.partitions)]
        for _, entries, _ in self.broker.read(self.broker.starts(partitions)):
            yield from entries

    def _checkpoints(
        self, owned: AssignedTasks, task: Task, steps: Iterable[Step]
    ) -> Iterator[Checkpoint]:
        """Yield a checkpoint for each of a task's steps."""
        for step in steps:
            checkpoint = Checkpoint(self.topology, owned)
            checkpoint.add(task, step)
            checkpoint.has_changes = True
            yield checkpoint

    def _commits(
        self, assigned: Collection[Partition]
    ) -> Generator[None, None, dict[Partition, Offset]]:
        """Return the group's offsets, once no transaction of a previous owner is open."""
        due = self.clock.monotonic() + _PATIENCE_SECONDS
        while (commits := self.broker.committed(assigned)) is None:
            if self.clock.monotonic() > due:
                due = math.inf
                log.warning(
                    "Kafka has withheld the group's offsets for %d seconds. If this outlasts "
                    "--session-timeout, restart the broker that coordinates the group: it may "
                    "have loaded only a part of them.",
                    _PATIENCE_SECONDS,
                )
            yield None
        return commits

    def _logged_offsets(self) -> Generator[None, None, dict[Partition, Offset]]:
        """Return the service's own record of the offsets, for when the group's have expired."""
        topic, latest = self.topology.topics.offsets, dict[bytes, bytes | None]()
        yield from self.broker.wait_for_transactions(topic)
        for _, entries, _ in self.broker.read({Partition(topic, 0): 0}):
            latest.update(entries)
            yield
        return latest_offsets(latest.items())

    def _restore(self, tasks: list[Task]) -> Generator[None, None, Marks]:
        """Mark the end of each changelog and feed, and read the changelogs up to there.

        Return the offsets after the marks.
        """
        owners = [Outgoing(task.changelog.topic, b"1", OWNER, task.number) for task in tasks]
        marks = mark_feeds(self.broker, tasks, owners) if tasks else {}
        counts, fenced = Counter[Task](), set[str]()
        # A changelog that was made anew must not cost a local copy, which is then the last one.
        for topic, topic_id in self.broker.topic_ids({t.changelog.topic for t in tasks}).items():
            if self._changelog_ids.setdefault(topic, topic_id) != topic_id:
                raise deleted_topic_error(self.topology.topics, topic)
        for task in tasks:
            task.begin_restore(marks[task.changelog])
        for changelog, start in self.broker.starts([task.changelog for task in tasks]).items():
            # Compaction leaves the start alone, so retention or a person has deleted messages.
            if any(task.changelog == changelog and 0 < task.restored_to < start for task in tasks):
                raise deleted_topic_error(self.topology.topics, changelog.topic)
        while behind := [task for task in tasks if not task.is_restored(marks[task.changelog])]:
            yield from self._read_changelogs(behind, counts)
            unfenced = [name for task in behind for name in self._old_producers(task)]
            if unfenced := [name for name in unfenced if name not in fenced]:
                for name in unfenced:
                    self.broker.fence(name)
                    yield
                marks, fenced = mark_feeds(self.broker, tasks, owners), fenced | {*unfenced}
        for task, count in counts.items():
            log.info("Restored %s partition %d: %d changes.", task.table, task.number, count)
        return marks

    def _read_changelogs(self, tasks: list[Task], counts: Counter[Task]) -> Iterator[None]:
        """Read the tasks' changelogs to their present ends, and count the changes."""
        yield
        task_of = {task.changelog: task for task in tasks}
        offsets = {task.changelog: task.restored_to for task in tasks}
        for changelog, entries, next_offset in self.broker.read(offsets):
            task = task_of[changelog]
            if (count := task.restore(entries, next_offset)) is None:
                return
            if count:
                self.listener.restored(task.table, count, is_first=task not in counts)
                counts[task] += count
                yield

    def _old_producers(self, task: Task) -> list[str]:
        """Return the transactional ids of an older release that may still write to this table."""
        version = (task.stored_position() or task.position).format
        return migrations.producers_to_fence(version, *task.changelog)

    def _inputs(
        self,
        partitions: list[Partition],
        ids: Mapping[str, int],
        commits: Mapping[Partition, Offset],
        is_first_start: bool,
    ) -> Iterator[Source]:
        """Yield a source for each input partition, at the offset where reading goes on."""
        for partition in partitions:
            if partition.topic not in ids:
                continue
            topic_id, commit = ids[partition.topic], commits.get(partition)
            if commit is None:
                # What a user's topic dropped before we knew it is no gap. Nor is what the workers
                # removed themselves, if both records of their offsets are gone.
                is_all_due = (
                    is_first_start and partition.topic not in self.topology.intake.own_topics
                )
                start = 0 if is_all_due else self.broker.starts([partition])[partition]
            elif commit.topic_id in (0, topic_id):
                start = commit.next
            else:
                log.warning(
                    "The topic %s was made anew. Partition %d is read from its start.", *partition
                )
                start = 0
            yield Source(partition, start, topic_id)

    def _resume(self, task: Task) -> None:
        """Check a task's stored state against the topics, and continue from its position.

        The position keeps the stored topic ids until `_first_step` has acted on those that changed.
        """
        topics, layout = self.topology.topics, self.topology.layout
        if (stored := task.stored_position()) is None and task.feed.fetched:
            raise deleted_topic_error(topics, task.changelog.topic)  # It has applied changes.
        stored = stored or task.position
        stored.check(topics, layout)
        # The tables keep a copy of the config's summary, in case its topic is deleted.
        if self._is_made_anew(topics.config, stored) and (summary := task.store.get(CONFIG)):
            self.guard.check_change(decode_summary(summary))
        if topics.models in stored.ids and self._is_made_anew(topics.models, stored):
            self.guard.check_lost_models()
        task.feed.fetched = max(task.feed.fetched, stored.offset)
        task.position = replace(
            stored, format=STATE_FORMAT, golden=self._golden_topic(stored.golden)
        )

    def _first_step(self, task: Task) -> Step:
        """Return the step that emits the outputs which the previous owner may not have sent.

        It also begins to fill the output and tallies topics again, if they were made anew.
        """
        layout, stored = self.topology.layout, task.position
        first = Position.first(layout, task.table)
        is_new_topic = stored.output_id != first.output_id
        task.position = replace(
            first if is_new_topic else stored,
            ids=layout.ids,
            golden=stored.golden,
            terms=stored.terms,
        )
        unpublished, unlisting = stored_outbox(task)
        step = self.topology.first_steps[task.table](task.store, unpublished, is_new_topic)
        step.writes |= unlisting | {CONFIG: encode(self.guard.summary)}
        step.writes |= migrations.end_of_migration()
        if task.table == ENTITIES and self._is_made_anew(self.topology.topics.tallies, stored):
            step.tally += whole_tally(FactBuffer(task.store))
        return step

    def _is_made_anew(self, topic: str, stored: Position) -> bool:
        """Return whether an internal topic has another id than the position has for it."""
        return stored.ids.get(topic) != self.topology.layout.ids.get(topic)

    def _golden_topic(self, known: GoldenTopic | None) -> GoldenTopic | None:
        """Return what to store about the golden topic, and refuse a change of its key format."""
        found, golden = self.topology.layout.golden, self.topology.golden
        if not (found and golden):
            return known
        wanted = golden.codec.key_form
        if not known or known.id != found[0]:
            return GoldenTopic(*found, wanted)
        if known.format != wanted:
            raise FusionError(
                f"The topic {self.topology.topics.golden} holds {known.format}, which rows in "
                f"{wanted} would not replace. Stop the workers and delete it; they fill a new one."
            )
        return known


def mark_feeds(broker: Broker, tasks: Collection[Task], others: Iterable[Outgoing] = ()) -> Marks:
    """Write an empty message to each task's feed, and return the offsets after them."""
    (empty,) = pack([], None)
    marks = [Outgoing(task.feed.partition.topic, empty, None, task.number) for task in tasks]
    offsets = {task.feed.partition: task.feed.offset for task in tasks}
    return broker.commit(offsets, [*marks, *others])
