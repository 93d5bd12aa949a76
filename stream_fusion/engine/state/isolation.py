"""Finding the few items that make a batch fail, so that the others go through."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

from stream_fusion.core.errors import InvalidItem
from stream_fusion.engine.state.store import StoreError

Item = TypeVar("Item")
Result = TypeVar("Result")
# It runs work where that can do no harm, and raises `TrialFailed` unless the work ends well. Its
# second argument says that the work is for one item, which is then refused.
Trial = Callable[[Callable[[], object], bool], None]

_trial: ContextVar[Trial | None] = ContextVar("trial", default=None)


class TrialFailed(InvalidItem):
    """The work would have stalled or killed the process."""

    def __init__(self, effect: str) -> None:
        super().__init__(
            "engine_error",
            f"Processing it {effect} in a trial run, so it was kept from stopping the worker. "
            "Check it for huge or odd values. If it has none, report this fault in stream-fusion.",
        )


class Interrupted(Exception):
    """The whole batch must be given up and read again. No item is to blame yet."""


@contextmanager
def trying_first_in(trial: Trial | None) -> Iterator[None]:
    """Meanwhile, `attempt` does only work that has passed this trial."""
    token = _trial.set(trial)
    try:
        yield
    finally:
        _trial.reset(token)


def attempt(work: Callable[[Sequence[Item]], Result], items: Sequence[Item]) -> Result | Exception:
    """Return the work's result, or the error for which the items are to blame."""

    def run_in_trial() -> None:
        with trying_first_in(None), suppress(StoreError):
            attempt(work, items)

    if trial := _trial.get():
        try:
            trial(run_in_trial, len(items) == 1)
        except TrialFailed as error:
            return error
    try:
        return work(items)
    except (StoreError, MemoryError, Interrupted):
        raise
    except Exception as error:
        return error


def run_in_halves(
    work: Callable[[Sequence[Item]], Result], items: Sequence[Item], trials: float = math.inf
) -> Iterator[tuple[Sequence[Item], Result | Exception]]:
    """Work on items in as few runs as succeed. One that fails comes alone, while trials last."""
    pending = [items]
    while pending:
        run = pending.pop()
        result, trials = attempt(work, run), trials - 1
        if isinstance(result, Exception) and len(run) > 1 and trials > 0:
            pending += run[len(run) // 2 :], run[: len(run) // 2]
        else:
            yield run, result


def find_failing_items(
    work: Callable[[Sequence[Item]], object], items: Sequence[Item], trials: int
) -> tuple[list[Item], list[tuple[Item, Exception]]]:
    """Of items that build on each other: those to keep, and those that fail on top of them."""
    kept: list[Item] = []
    failed = []
    for run, result in run_in_halves(lambda run: work([*kept, *run]), items, trials):
        if isinstance(result, Exception):
            failed += [(item, result) for item in run]
        else:
            kept.extend(run)
    return kept, failed
