"""Work between batches: fusing again under a new model, and the reruns of the consensus."""

import logging
from collections.abc import Iterator, Sequence
from time import monotonic, time

from stream_fusion.engine.rerun import KEEP_ALL, Commit, Idle, Listen, Report, Rerun
from stream_fusion.engine.store import Step
from stream_fusion.formats.envelopes import unpack_tally
from stream_fusion.service.context import Context
from stream_fusion.service.delivery import Reader
from stream_fusion.service.task import EntityTask

log = logging.getLogger(__name__)

# Each item is a step to commit, or None while the job waits.
Job = Iterator[tuple[EntityTask, Step] | None]


class Background:
    """What it has done is in the tasks' tables, so its jobs can start over at any time."""

    def __init__(self, context: Context, tasks: Sequence[EntityTask]) -> None:
        self._context = context
        self._tasks = tasks
        self._reader: Reader | None = None
        self._jobs: list[Job] = []
        self._openings: list[int] | None = None

    def work(self, seconds: float) -> bool:
        """Take turns at the jobs for about that long; return whether more is to do at once."""
        if (openings := [task.openings for task in self._tasks]) != self._openings:
            # A task that opened again may have other state than the jobs have seen.
            self._jobs, self._openings = [self._fuse_again(), self._rerun()], openings
        deadline = monotonic() + seconds
        while True:
            busy = False
            for job in self._jobs:
                if turn := next(job, None):
                    task, step = turn
                    if step != Step():
                        task.commit(step)
                    self._context.health.progressed(task.table)
                    busy = True
            if not busy or monotonic() > deadline:
                return busy

    def close(self) -> None:
        if self._reader:
            self._reader.close()

    def _fuse_again(self) -> Job:
        pending = [task for task in self._tasks if task.engine.has_stale_entities()]
        for done, task in enumerate(pending):
            self._context.metrics.stale_partitions.set(len(pending) - done)
            yield from ((task, step) for step in task.engine.fuse_again())
            log.info("Partition %d is fused with model %s.", task.partition, self._context.fuser.id)
        self._context.metrics.stale_partitions.set(0)

    def _rerun(self) -> Job:
        """Gives `engine.rerun` its clock, and carries out what it asks for."""
        context, tasks = self._context, {task.partition: task for task in self._tasks}
        rerun = Rerun(context.fact_fuser, {at: task.engine.facts for at, task in tasks.items()})
        actions, retention = rerun.actions(), context.settings.fact_retention
        due, started, offset = 0.0, 0.0, 0
        while True:
            if monotonic() >= due:
                due = monotonic() + context.settings.consensus_interval
                rerun.start(int((time() - retention) * 1e6) if retention else KEEP_ALL)
            started = started or monotonic()
            match next(actions):
                case Commit(partition, step):
                    yield tasks[partition], step
                case Listen():
                    offset = self._listen(rerun, offset)
                case Report() as report:
                    context.metrics.reran(report, monotonic() - started)
                    started = 0.0
                    yield None
                case Idle():
                    started = 0.0
                    yield None

    def _listen(self, rerun: Rerun, offset: int) -> int:
        """Returns the next offset."""
        context, topic = self._context, self._context.topics.tallies
        self._reader = self._reader or Reader(context.connection, context.settings.name)
        for batch in self._reader.read(topic, 0, offset):
            for message in batch:
                key, value = message.key() or b"", message.value() or b""
                rerun.hear(*unpack_tally(key, value, f"A message in {topic}"))
                offset = (message.offset() or 0) + 1
        return offset
