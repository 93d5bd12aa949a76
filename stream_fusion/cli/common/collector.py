"""Pauses Python's garbage collector for the commands that hold a whole file in memory."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Disable garbage collection in the block, and exempt its objects from later collections.

    Reading a file makes millions of objects and no cycles, so searching for cycles only costs time.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
