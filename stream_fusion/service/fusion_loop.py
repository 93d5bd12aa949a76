"""The entities' stage. It has a thread of its own, so that the earlier ones never wait for it."""

import threading
from collections.abc import Mapping
from time import monotonic

from aiokafka import TopicPartition

from stream_fusion.service.background import Background
from stream_fusion.service.context import Context
from stream_fusion.service.delivery import DeliveryError
from stream_fusion.service.mailbox import Mailbox
from stream_fusion.service.rounds import RETRY_SECONDS, Rounds, work_for
from stream_fusion.service.task import EntityTask
from stream_fusion.service.topics import ENTITIES

_BACKGROUND_SHARE = 0.3  # Of a batch's time, so that neither kind of work starves the other.
_BACKGROUND_SECONDS = 0.2  # At least: a trickle's batches mostly wait for Kafka.
_IDLE_WAIT = 0.1


class FusionLoop:
    """Runs from an assignment until the partitions are taken away."""

    def __init__(
        self, context: Context, rounds: Rounds, tasks: Mapping[TopicPartition, EntityTask]
    ) -> None:
        self._context, self._rounds, self._tasks = context, rounds, tasks
        self._background = Background(context, list(tasks.values()))
        self.thread = threading.Thread(target=self._run, name="fusion", daemon=True)
        self.mailbox = Mailbox()
        self.processed: dict[TopicPartition, int] = {}

    def _run(self) -> None:
        context, is_busy = self._context, False
        while not context.interrupted.is_set():
            mail = self.mailbox.take(0 if is_busy else _IDLE_WAIT)
            started = monotonic()
            if not self._rounds.run(work_for(self._tasks, mail.messages)):
                break
            seconds = monotonic() - started
            if mail.messages:
                context.metrics.batch_seconds.observe(seconds)
            self.processed = self.processed | mail.positions
            context.health.progressed(ENTITIES)
            is_busy = self._work_in_background(
                max(seconds * _BACKGROUND_SHARE, _BACKGROUND_SECONDS)
            )
        self._background.close()

    def _work_in_background(self, seconds: float) -> bool:
        try:
            return self._background.work(seconds)
        except DeliveryError as error:
            self._rounds.note_failure(error)
            for task in self._tasks.values():
                task.close()
            return not self._context.interrupted.wait(RETRY_SECONDS)
