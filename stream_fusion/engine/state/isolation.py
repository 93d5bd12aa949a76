"""This module finds the few items that make a batch fail, so that the others go through."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

from stream_fusion.core.errors import InvalidItem
from stream_fusion.engine.state.store import StoreError

Item = TypeVar("Item")
Result = TypeVar("Result")
# A trial runs work where that can do no harm, and raises `TrialFailed` unless the work ends well.
# Its second argument says that the work is for one item, which is then refused.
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
    """Make `attempt` run all work in this trial first, for as long as the context lasts."""
    token = _trial.set(trial)
    try:
        yield
    finally:
        _trial.reset(token)


def attempt(work: Callable[[Sequence[Item]], Result], items: Sequence[Item]) -> Result | Exception:
    """Run the work, and return its result or the error for which the items are to blame.

    Errors that no item causes, such as a failure of the table, are raised.
    """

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
    """Run the work on the items, halving each group that fails, and yield every outcome.

    An outcome is a group of items with its result or its error. A group that fails is a single
    item, unless the work has already been run `trials` times.
    """
    pending = [items]
    while pending:
        group = pending.pop()
        result, trials = attempt(work, group), trials - 1
        if isinstance(result, Exception) and len(group) > 1 and trials > 0:
            pending += group[len(group) // 2 :], group[: len(group) // 2]
        else:
            yield group, result


def find_failing_items(
    work: Callable[[Sequence[Item]], object], items: Sequence[Item], trials: int
) -> tuple[list[Item], list[tuple[Item, Exception]]]:
    """Split items that build on each other into those to keep and those that fail.

    Each group is tried together with the items kept so far. A failed item comes with its error.
    """
    kept: list[Item] = []
    failed = []
    for group, result in run_in_halves(lambda group: work([*kept, *group]), items, trials):
        if isinstance(result, Exception):
            failed += [(item, result) for item in group]
        else:
            kept.extend(group)
    return kept, failed
