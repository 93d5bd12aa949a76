"""Watches the sources beside the batches, in a bounded share of the worker's time.

Each worker keeps a sample of the changes in each of its partitions, in memory. It fills that by
reading the table once after a takeover, and then reads the entities that batches have changed. The
worker that has partition 0 is the *leader*. The others send it their samples through a topic, and
it searches their sum for broken sources. Only its holds are exact: they go to the models topic.
"""

import logging
import math
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from operator import attrgetter
from zlib import crc32

from stream_fusion.engine.entities.emitting import read_parts
from stream_fusion.engine.routing import ENTITIES
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.isolation import run_in_halves
from stream_fusion.engine.state.parts import decode_part, entity_of, is_watched
from stream_fusion.engine.state.store import Step
from stream_fusion.fusion.fuser import Entity
from stream_fusion.learning.automatic_holds import revised_holds
from stream_fusion.learning.detection import series_checks
from stream_fusion.learning.observations import Observations, Series
from stream_fusion.learning.partition_sample import PartitionSample, total_census
from stream_fusion.learning.service_models import Census, HoldRevision
from stream_fusion.stream.model_follower import ModelFollower
from stream_fusion.stream.ports import Broker, Clock, Outgoing, Partition
from stream_fusion.stream.task import AssignedTasks, Task
from stream_fusion.stream.topology import Topology
from stream_fusion.stream.watch_reports import PartitionReport, WatchReports

log = logging.getLogger(__name__)

REPORT_SECONDS = 5.0
_SHARE_OF_TIME = 0.05  # While there is input. An idle worker watches for as long as it needs.
_LONGEST_WAIT = 10.0  # Under a backlog, a report or a search is put off for at most this long.
_MOST_OUTDATED_SHARE = 0.1  # Of a sample's entities, for it to count as current.
_ENTITIES_PER_STEP = 100
_RECORDS_PER_STEP = 5000
_MOST_SERIES = 1000  # A report lists so many pairs of source and attribute, to fit a message.
_MOST_PENDING = 200_000  # Past this many changed entities, reading the whole table is as good.


class _WatchedPartition:
    """One partition's sample, with the entities that are yet to be read."""

    def __init__(self, task: Task, partitions: int) -> None:
        self.task, self.sample = task, PartitionSample(partitions)
        # Changed entities, of which the newest is read first. Those that the sample has come before
        # the others, since a missed follow-up would look like silence.
        self.outdated: dict[str, None] = {}
        self.pending: dict[str, None] = {}
        self.observed: set[int] = set()  # The hashes of the sample's entities, at the last report.
        self.cursor: bytes | None = b""  # Where the pass over the table goes on.
        self.is_filled = False  # A first pass has ended.

    def note(self, step: Step) -> None:
        is_counted = self.sample.is_counted
        for name, has_history in step.updated.items():
            if has_history and crc32(name.encode()) in self.observed:
                self.outdated[name] = None
            elif has_history or is_counted(name):
                self.pending[name] = None
        if len(self.pending) > _MOST_PENDING:
            self.pending, self.cursor = {}, self.cursor or b""

    @property
    def backlog(self) -> int:
        """Return about how many entities are to be read. A pass counts as a full step."""
        passing = 0 if self.cursor is None else _ENTITIES_PER_STEP
        return len(self.outdated) + len(self.pending) + passing

    def refresh_observed(self) -> bool:
        """Note which entities the sample has, and return whether few of them are out of date."""
        self.observed = self.sample.changes.entities()
        for name in [name for name in self.pending if crc32(name.encode()) in self.observed]:
            self.outdated[name] = self.pending.pop(name)
        return len(self.outdated) <= _MOST_OUTDATED_SHARE * len(self.observed)


class SourceWatch:
    """Does the watching for one worker's partitions, one short step at a time."""

    def __init__(
        self,
        topology: Topology,
        owned: AssignedTasks,
        follower: ModelFollower,
        broker: Broker,
        clock: Clock,
    ) -> None:
        self._topology, self._follower, self._broker = topology, follower, broker
        self._clock, count = clock, topology.layout.partitions
        self._partitions = {task: _WatchedPartition(task, count) for task in owned.of(ENTITIES)}
        self._is_leader = any(task.number == 0 for task in self._partitions)
        self._reports, self._offset = WatchReports(topology.topics.watch), 0
        self._report_at = self._searched_at = clock.monotonic()
        self._resting_until, self._complete_until = -math.inf, 0
        self._search_steps: Iterator[bool] | None = None
        self.census: Census | None = None  # The leader has it, once all partitions have reported.

    def note(self, steps: Iterable[tuple[Task, Step]]) -> None:
        """Note the entities that these committed steps have changed."""
        for task, step in steps:
            if watched := self._partitions.get(task):
                watched.note(step)

    def work(self, is_idle: bool, is_behind: bool) -> tuple[bool, list[Outgoing]]:
        """Do one step if there is time for it. Return whether it did, and the messages to send."""
        started = self._clock.monotonic()
        if started < self._resting_until and not is_idle:
            return False, []
        fullest = max(self._partitions.values(), key=attrgetter("backlog"), default=None)
        backlog, messages = fullest.backlog if fullest else 0, []
        is_due = started >= self._report_at
        if self._search_steps:
            self._search_further(self._search_steps)
        elif is_due and (not backlog or started >= self._report_at + _LONGEST_WAIT):
            self._report_at, messages = started + REPORT_SECONDS, self._report(is_behind)
        elif fullest and (backlog >= _ENTITIES_PER_STEP or (backlog and is_due)):
            self._read(fullest)  # A step has a fixed cost, so a trickle waits for the next report.
        else:
            return False, []
        self._resting_until = started + (self._clock.monotonic() - started) / _SHARE_OF_TIME
        return True, messages

    def _search_further(self, steps: Iterator[bool]) -> None:
        """Do one step of the search. A fault in it must not stop the fusing at every start."""
        try:
            self._search_steps = steps if next(steps, False) else None
        except (ArithmeticError, LookupError, ValueError) as error:
            log.error(
                "The search for broken sources ended with %s, and holds may be missing. Report "
                "this fault in stream-fusion.",
                type(error).__name__,
            )
            self._search_steps = None

    def _read(self, watched: _WatchedPartition) -> None:
        """Bring the sample up to date with the table's next entities, or with changed ones."""
        entities, records = [], 0
        is_pass = watched.cursor is not None and not (
            watched.is_filled and (watched.outdated or watched.pending)
        )
        for entity in self._next_in_table(watched) if is_pass else self._next_pending(watched):
            entities.append(entity)
            if (records := records + len(entity.records)) > _RECORDS_PER_STEP:
                break
        update, fuser = watched.sample.update, self._topology.fuser
        # An entity that cannot be read is left out. Fusing reports it.
        for _ in run_in_halves(lambda group: update(group, fuser), entities, _ENTITIES_PER_STEP):
            pass

    def _next_pending(self, watched: _WatchedPartition) -> Iterator[Entity]:
        """Yield the next changed entities."""
        for _ in range(min(_ENTITIES_PER_STEP, len(watched.outdated) + len(watched.pending))):
            name, _ = (watched.outdated or watched.pending).popitem()
            parts = read_parts(watched.task.store, name).values()
            yield entity_of(name, parts, self._topology.fact_fuser.schema)

    def _next_in_table(self, watched: _WatchedPartition) -> Iterator[Entity]:
        """Yield the table's next entities that the sample needs, and move the cursor past them."""
        entries = watched.task.store.scan(keys.PARTS, watched.cursor or b"")
        groups, count = groupby(entries, lambda entry: keys.name_in(entry[0])), 0
        for name, group in islice(groups, _ENTITIES_PER_STEP):
            parts, count = [decode_part(value) for _, value in group], count + 1
            watched.cursor = keys.named(keys.PARTS, name) + keys.END
            watched.pending.pop(name, None)
            if is_watched(parts) or watched.sample.is_counted(name):
                yield entity_of(name, parts, self._topology.fact_fuser.schema)
        if count < _ENTITIES_PER_STEP:
            watched.cursor, watched.is_filled = None, True

    def _report(self, is_behind: bool) -> list[Outgoing]:
        """Report what has changed in the samples. The leader then searches all that it has."""
        messages = []
        for task, watched in self._partitions.items():
            if watched.is_filled:
                sample, is_current = watched.sample, watched.refresh_observed() and not is_behind
                report = PartitionReport(
                    sample.census(), sample.changes.largest(_MOST_SERIES), is_current
                )
                revised = {series: sample.changes.series.get(series) for series in sample.revised}
                messages += self._reports.replace(task.number, report, revised)
                sample.revised = set()
        if not self._is_leader:
            return messages
        self._receive()
        if len(self._reports.partitions) == self._topology.layout.partitions:
            self._start_search()
        return []

    def _receive(self) -> None:
        """Read what the other workers have reported."""
        partition, own = Partition(self._reports.topic, 0), {t.number for t in self._partitions}
        if len(own) == self._topology.layout.partitions:
            return
        if self._broker.ends([partition])[partition] > self._offset:
            for _, entries, next_offset in self._broker.read({partition: self._offset}):
                self._reports.add(entries, except_for=own)
                self._offset = next_offset

    def _start_search(self) -> None:
        """Add up the reports, and begin to search them if they have changed."""
        reports, now = self._reports, self._clock.monotonic()
        is_current = all(report.is_current for report in reports.partitions.values())
        parts = [report.census for report in reports.partitions.values()]
        self.census = total_census(parts, is_behind=not is_current)
        if reports.revised and (is_current or now > self._searched_at + _LONGEST_WAIT):
            self._searched_at, reports.revised = now, not is_current
            self._search_steps = self._search(reports.sample(), self.census, is_current)

    def _search(
        self, sample: dict[Series, Observations], census: Census, is_current: bool
    ) -> Iterator[bool]:
        """Search one series in each step, and then send the holds that are new or revised."""
        if is_current:
            self._complete_until = max((int(one["time"][-1]) for one in sample.values()), default=0)
        checks = {}
        for series, check in series_checks(sample, census.records, self._complete_until):
            checks[series] = check
            _ = check.periods  # It keeps them.
            yield True
        known = self._follower.topic.state.holds()
        if holds := revised_holds(checks, known, self._topology.config, is_live=True):
            self._follower.send([HoldRevision(hold, by_person=False) for hold in holds])
