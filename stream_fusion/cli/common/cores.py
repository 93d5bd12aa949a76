"""Spreads the parts of a file over the machine's cores."""

import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from typing import BinaryIO, TypeVar

from stream_fusion.core.errors import FusionError

Part = TypeVar("Part")

_LENGTH_BYTES = 8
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

    def serve(place: int, reading: socket.socket, writing: socket.socket) -> None:
        """Work on this fork's share of the parts, and send each result after its length."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        reading.close()  # Writing then fails if the parent dies, which ends the fork.
        with suppress(ConnectionError):
            for result in map(work, islice(parts, place, None, processes)):
                writing.sendall(len(result).to_bytes(_LENGTH_BYTES))
                writing.sendall(result)

    with ExitStack() as stack:
        results: list[BinaryIO] = []
        for place in range(processes):
            reading, writing = socket.socketpair()  # It moves bytes faster than a pipe.
            fork = multiprocessing.get_context("fork").Process(
                target=serve, args=(place, reading, writing)
            )
            fork.start()
            stack.callback(fork.join)
            stack.callback(fork.kill)
            writing.close()
            results.append(stack.enter_context(stack.enter_context(reading).makefile("rb")))
        for part, stream in zip(parts, cycle(results)):
            yield part, _read(stream, int.from_bytes(_read(stream, _LENGTH_BYTES)))


def _read(stream: BinaryIO, size: int) -> bytes:
    """Read this many bytes from a fork, or raise an error if it has died."""
    if len(data := stream.read(size)) < size:
        raise FusionError(
            "A process that fused part of the input has died. If memory ran out, give the command "
            "fewer cores, as with `taskset -c 0`."
        )
    return data
