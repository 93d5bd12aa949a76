"""Decides when the service trains a model."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stream_fusion.core.names import name_key
from stream_fusion.learning.service_models import (
    Census,
    LearningMode,
    Rollback,
    ServiceModels,
    TrainingData,
)
from stream_fusion.records.holds import Hold

LEAST_CONFLICTING = 200
LEAST_NEW_LABELS = 20
_LABEL_GROWTH = 1.25
_GROWTH = 3.0
_GROWTH_OF_A_LOAD = 1.2  # This suffices once a load has ended that training saw only a part of.
# A count must also have grown by so many, and by this share of the entities, since it is sampled.
_LEAST_INCREASE, _LEAST_SHARE = 50, 0.02

_SETTLING_SECONDS = 8.0  # It is longer than the time between two censuses.
_SETTLED_GROWTH = 1.02
# Training waits for the data to settle, but no longer than this: without a model, and with one.
_FIRST_WAIT, _LATER_WAIT = 30.0, 600.0
_FIRST_RETRY, _LAST_RETRY = 30.0, 3600.0


class Occasion(NamedTuple):
    """Why a model is trained."""

    reason: str
    outdates_model: bool = False  # The current model is expected to be wrong in many cells.


def occasion_to_train(
    census: Census, is_settled: bool, service: ServiceModels, chosen: LearningMode | None
) -> Occasion | None:
    """Return why a model should be trained now, or None if none should.

    The data is compared with that of the last training, even if its model was only proposed or
    has been rolled back. So the same data is not trained on twice.
    """
    mode = service.learning_mode(chosen)
    if mode == "off" or census.conflicting < LEAST_CONFLICTING:
        return None
    last = next(filter(None, (each.trained_on for each in service.publications("record"))), None)
    events = [event for event in service.history if event.kind == "record"]
    is_rolled_back = any(isinstance(event, Rollback) for event in events[-1:])
    has_had_one = service.current("record") or any(isinstance(e, Rollback) for e in events)
    if not last or (mode == "auto" and not has_had_one):
        return Occasion(f"About {census.conflicting:,} entities have conflicts.")
    if grown := next(_grown(census, last, _GROWTH), None):
        return grown
    if census.labels >= max(last.labels + LEAST_NEW_LABELS, last.labels * _LABEL_GROWTH):
        return Occasion(f"Stewards have added {census.labels - last.labels:,} labels.")
    if is_rolled_back:
        return None
    known = {_part_learnt_from(hold, last) for hold in last.holds}
    for hold in service.holds():
        if hold.is_applied and _part_learnt_from(hold, last) not in {None, *known}:
            return Occasion(f"The last model has learnt from changes that {hold.id} holds.", True)
    if is_settled and not last.is_settled and any(_grown(census, last, _GROWTH_OF_A_LOAD)):
        return Occasion("The last model was trained while a load was still arriving.", True)
    return None


def _grown(now: Census, then: Census, factor: float) -> Iterator[Occasion]:
    """Yield an occasion for each count that has grown by the factor."""

    def has_grown(count: int, before: int) -> bool:
        return count >= max(
            before * factor, before + max(_LEAST_INCREASE, _LEAST_SHARE * now.entities)
        )

    for what, count, before in (
        ("entities", now.entities, then.entities),
        ("entities with conflicts", now.conflicting, then.conflicting),
        ("changes that follow another source", now.following, then.following),
    ):
        if has_grown(count, before):
            yield Occasion(f"The {what} have grown from about {before:,} to {count:,}.", True)
    for what, counts, earlier in (
        ("source", now.records, then.records),
        ("attribute", now.attributes, then.attributes),
    ):
        known = _by_key(earlier.items())
        for name, count in counts.items():
            if has_grown(count, before := known.get(name_key(name), 0)):
                news = f"has grown from about {before:,} to {count:,}" if before else "is new"
                yield Occasion(f"The {what} {name!r} {news}.", outdates_model=before > 0)


def _by_key(counts: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Return the highest number of each name, whatever its spelling."""
    return {name_key(name): count for name, count in sorted(counts, key=lambda pair: pair[1])}


def _part_learnt_from(hold: Hold, data: TrainingData) -> tuple[object, ...] | None:
    """Return what a hold covers of the changes that training read, or None if it covers none."""
    latest = _by_key(data.latest.items()).get(name_key(hold.source))
    if latest is None or latest < hold.start:
        return None
    return hold.source, hold.attributes, hold.start, min(hold.last_time, latest)


class TrainingSchedule:
    """Puts training off while a load arrives, and after a failure. Times are in seconds."""

    def __init__(self) -> None:
        self._sizes: deque[tuple[float, int]] = deque()
        self._wanted_since: float | None = None
        self._not_before, self._retry = float("-inf"), _FIRST_RETRY
        self.is_settled = False

    def is_due(
        self, now: float, census: Census | None, service: ServiceModels, chosen: LearningMode | None
    ) -> bool:
        """Note the latest census, which only the leader has, and return whether to train now."""
        if census is None:
            self._sizes.clear()
            return False
        sizes, size = self._sizes, sum(census.records.values()) + census.entities + census.following
        sizes.append((now, size))
        while len(sizes) > 1 and sizes[1][0] <= now - _SETTLING_SECONDS:
            sizes.popleft()
        since, before = sizes[0]
        is_steady = since <= now - _SETTLING_SECONDS and size <= before * _SETTLED_GROWTH
        self.is_settled = is_steady and not census.is_behind
        if not occasion_to_train(census, self.is_settled, service, chosen):
            self._wanted_since = None
            return False
        if self._wanted_since is None:
            self._wanted_since = now
        wait = _LATER_WAIT if service.current("record") else _FIRST_WAIT
        return now >= self._not_before and (self.is_settled or now >= self._wanted_since + wait)

    def ended(self, now: float, has_failed: bool) -> float:
        """Note that a training has ended, and return how long the next one must wait."""
        pause = self._retry if has_failed else _SETTLING_SECONDS
        self._retry = min(self._retry * 2, _LAST_RETRY) if has_failed else _FIRST_RETRY
        self._not_before, self._wanted_since = now + pause, None
        return pause
