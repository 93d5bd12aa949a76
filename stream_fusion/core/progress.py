"""Long steps say how far they have come. Nothing shows unless a command has set a `display`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass
class Activity:
    label: str
    total: float | None = None
    done: Callable[[], float] = float  # The display asks, so that the work need not tell.


display: Callable[[Activity], AbstractContextManager[object]] | None = None


@contextmanager
def showing(
    label: str, total: float | None = None, done: Callable[[], float] = float
) -> Iterator[Activity]:
    activity = Activity(label, total, done)
    with display(activity) if display else nullcontext():
        yield activity


@contextmanager
def hidden(when: bool = True) -> Iterator[None]:
    """While a command prints results, which a bar on the same terminal would garble."""
    global display
    earlier, display = display, None if when else display
    try:
        yield
    finally:
        display = earlier


def counted(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    def counting() -> Iterator[T]:
        done = 0
        with showing(label, total, lambda: done):
            for item in items:
                yield item
                done += 1

    return counting() if display else items
