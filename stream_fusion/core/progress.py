"""Lets long steps report their progress. Nothing shows unless a command has set a `display`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass
class Activity:
    """Describes a running step to the progress display."""

    label: str
    total: float | None = None
    done: Callable[[], float] = float  # The display polls this, so the step sends no updates.


display: Callable[[Activity], AbstractContextManager[object]] | None = None


@contextmanager
def showing(
    label: str, total: float | None = None, done: Callable[[], float] = float
) -> Iterator[Activity]:
    """Show a step's progress while the block runs."""
    activity = Activity(label, total, done)
    with display(activity) if display else nullcontext():
        yield activity


@contextmanager
def hidden(when: bool = True) -> Iterator[None]:
    """Hide progress while the block runs, because a bar would garble results on the terminal."""
    global display
    earlier, display = display, None if when else display
    try:
        yield
    finally:
        display = earlier


def counted(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Pass the items through, and show how many have been consumed."""

    def counting() -> Iterator[T]:
        done = 0
        with showing(label, total, lambda: done):
            for item in items:
                yield item
                done += 1

    return counting() if display else items
