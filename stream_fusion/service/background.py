"""Work between batches: fusing again under a new model, and the reruns of the consensus."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from time import monotonic, time

from stream_fusion.engine.rerun import KEEP_ALL
from stream_fusion.engine.store import Step
from stream_fusion.facts.tally import Tally
from stream_fusion.formats.envelopes import PartitionTally, unpack_tally
from stream_fusion.json_codec import encode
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
        self._tallies: dict[int, PartitionTally] = {}
        self._tallies_offset = 0
        self._jobs: list[Job] = []
        self._openings: list[int] | None = None

    def work(self, seconds: float) -> bool:
        """Take turns at the jobs for about that long; return whether more is to do at once."""
        if (openings := [task.openings for task in self._tasks]) != self._openings:
            # A task that opened again may have other state than the jobs have seen.
            self._jobs, self._openings = [self._fuse_again(), self._rerun_forever()], openings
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

    def _rerun_forever(self) -> Job:
        while True:
            due = monotonic() + self._context.settings.consensus_interval
            yield from self._rerun()
            yield None
            while monotonic() < due:
                yield None

    def _rerun(self) -> Job:
        metrics, started, worked = self._context.metrics, monotonic(), False
        tasks = [task for task in self._tasks if task.engine.rerun.buffer.progress().revision]
        retention = self._context.settings.fact_retention
        cutoff = int((time() - retention) * 1e6) if retention else KEEP_ALL
        for task in tasks:
            if task.engine.rerun.needs_tally(cutoff):
                worked = True
                yield from ((task, step) for step in task.engine.rerun.tally(cutoff))
        while tasks and not self._catch_up(tasks):
            yield None
        judge, tallies = self._context.judge, self._tallies.values()
        if any(tally.tallied[1] != judge.id for tally in tallies):
            return  # Tallies of two models do not add up: wait for the restart to end.
        total = sum((tally.tally for tally in tallies), Tally())
        consensus_id = hashlib.sha256(encode([judge.id, total])).hexdigest()
        consensus = judge.solve(total)
        for task in tasks:
            if task.engine.rerun.needs_deciding(consensus_id):
                worked = True
                steps = task.engine.rerun.decide(consensus, consensus_id)
                yield from ((task, step) for step in steps)
        metrics.reran(
            seconds=monotonic() - started if worked else None,
            buffered=sum(self._tallies[task.partition].tally.facts for task in tasks),
            accepted=sum(task.engine.rerun.buffer.progress().accepted for task in tasks),
            reliability=consensus.reliability,
        )

    def _catch_up(self, tasks: Sequence[EntityTask]) -> bool:
        """Read the workers' new tallies; return whether our own latest are among them."""
        context = self._context
        self._reader = self._reader or Reader(context.connection, context.settings.name)
        topic = context.topics.tallies
        for batch in filter(None, self._reader.read(topic, 0, self._tallies_offset)):
            latest = {int(message.key() or b""): message.value() or b"" for message in batch}
            for partition, tally in latest.items():
                self._tallies[partition] = unpack_tally(tally, f"A message in {topic}")
            self._tallies_offset = (batch[-1].offset() or 0) + 1
        published = {partition: tally.tallied for partition, tally in self._tallies.items()}
        return all(
            published.get(task.partition) == task.engine.rerun.buffer.progress().tallied
            for task in tasks
        )
