"""Finding the few items that make a batch fail, so that the others go through."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from stream_fusion.engine.store import StoreError

Item = TypeVar("Item")
Result = TypeVar("Result")


def attempt(work: Callable[[Sequence[Item]], Result], items: Sequence[Item]) -> Result | Exception:
    try:
        return work(items)
    except (StoreError, MemoryError):
        raise
    except Exception as error:
        return error


def isolate(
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


def sift(
    work: Callable[[Sequence[Item]], object], items: Sequence[Item], trials: int
) -> tuple[list[Item], list[tuple[Item, Exception]]]:
    """Of items that build on each other: those to keep, and those that fail on top of them."""
    kept: list[Item] = []
    failed = []
    for run, result in isolate(lambda run: work([*kept, *run]), items, trials):
        if isinstance(result, Exception):
            failed += [(item, result) for item in run]
        else:
            kept.extend(run)
    return kept, failed
