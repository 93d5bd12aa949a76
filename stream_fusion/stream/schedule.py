"""Decides which partitions the next batch reads, and how much of them.

Steady traffic passes all stages in one batch. Under a backlog the entities' tasks *gather*: fusing
an entity costs about the same for one change as for twenty, so its changes wait in the feed while
the earlier stages work on. Then the tasks catch up, a few at a time, in large batches.
"""

import logging
from collections.abc import Collection

from stream_fusion.engine.routing import ENTITIES, LOCATIONS
from stream_fusion.engine.state.store import Step
from stream_fusion.stream.ports import Clock, Fetch, FetchRequest
from stream_fusion.stream.task import AssignedTasks, Source, State, Task

log = logging.getLogger(__name__)

FETCH_BYTES = 2**22  # A fetch this large means a backlog.
GATHER_SECONDS = 30.0
_CATCH_UP_BYTES = 2**26
_CATCH_UP_MESSAGES = 500  # About as many as fill those bytes.
_PIECE_BYTES = 2**23  # Of fused records, per transaction.
_FILL_WAIT, _CATCH_UP_WAIT = 0.25, 2.0
_MOST_HALVINGS = 6
_MOSTLY_NEW = 0.9


class Schedule:
    """Chooses what to fetch, and moves tasks between running and gathering."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._halvings, self._updates_known_entities = 0, False
        self.start(AssignedTasks())

    def start(self, owned: AssignedTasks) -> None:
        """Forget the previous tasks, and schedule these."""
        self._owned, self._gathering_since = owned, 0.0
        self._asked_bytes, self.is_behind = 0, False
        self._postponed: dict[Source, float] = {}  # Until when.
        self._causes: dict[Source, str] = {}  # What they wait for.

    def shrink(self) -> None:
        """Halve the batch size after a failure, since a slow link needs small transactions."""
        self._halvings = min(self._halvings + 1, _MOST_HALVINGS)

    def grow(self) -> None:
        """Double the batch size after a success, up to its normal value."""
        self._halvings = max(self._halvings - 1, 0)

    @property
    def piece_bytes(self) -> int:
        """The most bytes of output that one transaction may carry."""
        return _PIECE_BYTES >> self._halvings

    def runnable(self) -> list[Source]:
        """Return the partitions that may be processed now.

        A stage waits while a later one catches up, so that no change overtakes another.
        """
        owned = self._owned
        if behind := owned.of(ENTITIES, State.CATCHING_UP):
            return [task.feed for task in _first_few(behind)]
        entities = [task.feed for task in owned.of(ENTITIES, State.RUNNING)]
        if behind := owned.of(LOCATIONS, State.CATCHING_UP):
            return [*(task.feed for task in behind), *entities]
        now = self._clock.monotonic()
        waiting = {source for source, until in self._postponed.items() if now < until}
        inputs = [source for source in owned.inputs if source not in waiting]
        return [*inputs, *(task.feed for task in owned.of(LOCATIONS)), *entities]

    def fetch_request(self, wait: float) -> FetchRequest:
        """Return the request for the next fetch, which may wait this long for a first message."""
        sources = [source for source in self.runnable() if source not in self._postponed]
        offsets = {source.partition: source.fetched for source in sources}
        self._asked_bytes = FETCH_BYTES >> self._halvings
        if any(source.messages for source in sources):
            self._asked_bytes = 0
            return FetchRequest(offsets, 0)  # All of one fetch is taken before the next.
        if self._owned.of(ENTITIES, State.CATCHING_UP):
            return FetchRequest(offsets, _CATCH_UP_WAIT, _CATCH_UP_BYTES >> self._halvings, True)
        # Under a backlog, a fetch that began late must not pass for the backlog's end.
        wait = _FILL_WAIT if self.is_behind else wait
        return FetchRequest(offsets, wait, self._asked_bytes, self.is_behind)

    def gather_if_behind(self, fetch: Fetch) -> None:
        """Let the entities' tasks gather if the fetch shows a backlog of updates."""
        if not (most := self._asked_bytes) or self._owned.of(ENTITIES, State.CATCHING_UP):
            return
        self.is_behind = fetch.size >= (most / 4 if self.is_behind else most)
        if self.is_behind and self._updates_known_entities:
            for task in self._owned.of(ENTITIES, State.RUNNING):
                self._gathering_since = self._clock.monotonic()
                task.gather()

    def gathered(self) -> list[Task]:
        """Return the gathering tasks if the backlog has ended or they have waited long enough."""
        is_late = self._clock.monotonic() - self._gathering_since > GATHER_SECONDS
        is_over = is_late or not self.is_behind
        return self._owned.of(ENTITIES, State.GATHERING) if is_over else []

    def note_fusion(self, steps: Collection[Step]) -> None:
        """Note whether the input returns to known entities.

        Input that is sorted by entity brings only new ones, and gains nothing by gathering.
        """
        if emitted := sum(len(step.outputs) for step in steps):
            self._updates_known_entities = (
                sum(step.new_entities for step in steps) < _MOSTLY_NEW * emitted
            )

    @property
    def unavailable(self) -> str | None:
        """All that postponed partitions wait for, or None. Another thread may ask."""
        return "\n".join(dict.fromkeys(list(self._causes.values()))) or None

    def postpone(self, source: Source, cause: str, seconds: float) -> None:
        """Leave a partition unread for some seconds, because something that it needs is missing."""
        if cause not in self._causes.values():
            log.warning("%s The messages of %s wait for it.", cause, source.partition.topic)
        self._postponed[source], self._causes[source] = self._clock.monotonic() + seconds, cause

    def resume(self, source: Source) -> None:
        """Read a postponed partition normally again."""
        self._postponed.pop(source, None)
        self._causes.pop(source, None)


def _first_few(tasks: list[Task]) -> list[Task]:
    """Return as many of the tasks as can catch up in one fetch, and at least one."""
    left = _CATCH_UP_MESSAGES
    for count, task in enumerate(tasks):
        if (left := left - (task.mark - task.feed.offset.next)) < 0:
            return tasks[: max(count, 1)]
    return tasks
