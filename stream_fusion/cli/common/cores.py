"""Spreading a file's parts over the machine's cores."""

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

_MOST = 4  # Reading the file takes as long as fusing it on so many.


def usable_cores() -> int:
    """Elsewhere, a process that has loaded numpy cannot safely fork."""
    return min(len(os.sched_getaffinity(0)), _MOST) if sys.platform == "linux" else 1


def map_in_order(
    work: Callable[[Part], bytes], parts: Iterable[Part], processes: int
) -> Iterator[tuple[Part, bytes]]:
    """This process and forks of it take the parts in turn. Each is at most one part ahead."""

    def serve(place: int, reading: Connection, writing: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        reading.close()  # So that it ends when this process does.
        with suppress(BrokenPipeError):
            for part in islice(parts, place, None, processes):
                writing.send_bytes(work(part))

    with ExitStack() as stack:
        pipes: list[Connection | None] = [None]
        for place in range(1, processes):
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
                yield part, pipe.recv_bytes() if pipe else work(part)
            except EOFError:
                raise FusionError(
                    "A process that fused part of the input has died. If memory ran out, give "
                    "the command fewer cores, as with `taskset -c 0`."
                ) from None
