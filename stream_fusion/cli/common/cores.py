"""Spreads the parts of a file over the machine's cores."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from multiprocessing.connection import Connection
from typing import TypeVar

from stream_fusion.core.errors import FusionError

Part = TypeVar("Part")

_MAX_PROCESSES = 4  # On this many cores, fusing a file takes only as long as reading it.


def usable_cores() -> int:
    """Return how many processes to fuse with.

    This is 1 on other systems than Linux, where a process that has loaded numpy cannot safely fork.
    """
    return min(len(os.sched_getaffinity(0)), _MAX_PROCESSES) if sys.platform == "linux" else 1


def map_in_order(
    work: Callable[[Part], bytes], parts: Iterable[Part], processes: int
) -> Iterator[tuple[Part, bytes]]:
    """Yield each part with the result of `work` on it, in order, using several processes.

    Forks take the parts round-robin, and each is at most one part ahead. This process takes none,
    so that no fork waits while the caller writes a result.
    """
    if processes == 1:
        yield from ((part, work(part)) for part in parts)
        return

    def serve(place: int, reading: Connection, writing: Connection) -> None:
        """Work on this fork's share of the parts, and send the results to the parent."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        reading.close()  # Writing then fails if the parent dies, which ends the fork.
        with suppress(BrokenPipeError):
            for part in islice(parts, place, None, processes):
                writing.send_bytes(work(part))

    with ExitStack() as stack:
        pipes: list[Connection] = []
        for place in range(processes):
            reading, writing = multiprocessing.Pipe(duplex=False)
            fork = multiprocessing.get_context("fork").Process(
                target=serve, args=(place, reading, writing)
            )
            fork.start()
            stack.callback(fork.join)
            stack.callback(fork.kill)
            writing.close()
            pipes.append(stack.enter_context(reading))
        for part, pipe in zip(parts, cycle(pipes)):
            try:
                yield part, pipe.recv_bytes()
            except EOFError:
                raise FusionError(
                    "A process that fused part of the input has died. If memory ran out, give "
                    "the command fewer cores, as with `taskset -c 0`."
                ) from None
