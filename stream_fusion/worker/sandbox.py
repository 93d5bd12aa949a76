"""Tries work in a forked copy of the worker, which may stall or die without harm."""

import logging
import os
import resource
import signal
import stat
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from stream_fusion.engine.state.isolation import Interrupted, TrialFailed

_FIRST_TRY_SECONDS = 2.0  # Several items that need longer are split, which does no harm.
_SHORTEST_LIMIT = 10.0
_EXTRA_MEMORY = 2**31  # Bytes that a trial may take beyond what the worker has.
_KEEP_ALIVE_SECONDS = 0.5


class ForkSandbox:
    """The loop's `Sandbox`, which runs each trial in a child process."""

    def __init__(
        self, stall_timeout: float, keep_alive: Callable[[], None], on_progress: Callable[[], None]
    ) -> None:
        """Call `keep_alive` during long work, and `on_progress` while a search moves on."""
        self.time_limit = max(stall_timeout / 2, _SHORTEST_LIMIT)
        self._keep_alive, self._on_progress = keep_alive, on_progress
        self._has_split = False  # A trial in the present batch has failed or was too slow.

    def run(self, work: Callable[[], object], is_one_item: bool) -> None:
        """Try the work in a child process, and raise `TrialFailed` if it crashes or is late."""
        # One item must fail twice, since a child can inherit a lock that another thread held.
        limits = [_FIRST_TRY_SECONDS, self.time_limit] if is_one_item else [_FIRST_TRY_SECONDS]
        for seconds in limits:
            if (exit_code := self._exit_code(work, seconds)) == 0:
                return
            self._has_split = True
            self._on_progress()
        is_late = exit_code == -signal.SIGALRM
        effect = f"took over {seconds:.0f} seconds" if is_late else "crashed or ran out of memory"
        raise TrialFailed(effect)

    @contextmanager
    def staying_alive(self) -> Iterator[None]:
        """Many messages that each pass their trial may together take longer than any timeout."""
        self._has_split, has_ended = False, threading.Event()

        def keep_alive() -> None:
            with suppress(Interrupted):  # The call after the work raises it again.
                while not has_ended.wait(_KEEP_ALIVE_SECONDS):
                    if self._has_split:
                        self._on_progress()
                        self._keep_alive()

        (thread := threading.Thread(target=keep_alive, name="keep-alive", daemon=True)).start()
        try:
            yield
        finally:
            has_ended.set()
            thread.join()
        if self._has_split:
            self._keep_alive()

    def _exit_code(self, work: Callable[[], object], seconds: float) -> int:
        """Run the work in a child for at most so many seconds, and return how the child ended."""
        self._keep_alive()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of threads.
            if (child := os.fork()) == 0:
                _run_as_child(work, seconds)
        due = time.monotonic() + _KEEP_ALIVE_SECONDS
        try:
            while not (ended := os.waitpid(child, os.WNOHANG))[0]:
                time.sleep(0.002)
                if time.monotonic() > due:
                    self._keep_alive()
                    due = time.monotonic() + _KEEP_ALIVE_SECONDS
        except BaseException:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            raise
        return os.waitstatus_to_exitcode(ended[1])


def _run_as_child(work: Callable[[], object], seconds: float) -> NoReturn:
    """Do the work, and end the child with status 0 if it succeeded."""
    exit_code = 1
    try:
        # The kernel ends the child, even inside a library's C code or after the worker has gone.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        logging.disable()
        with suppress(OSError, ValueError):  # No message is to blame if a precaution fails.
            _drop_connections()
            _limit_memory()
        work()
        exit_code = 0
    finally:
        os._exit(exit_code)


def _drop_connections() -> None:
    """Detach the child from the worker's sockets, so it neither uses nor keeps them."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in [int(path.name) for path in Path("/dev/fd").iterdir()]:
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                os.dup2(nowhere, descriptor)


def _limit_memory() -> None:
    """Keep the child from exhausting the memory, or from leaving a core file."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would hold record values.
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    most = pages * resource.getpagesize() + _EXTRA_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
    Path("/proc/self/oom_score_adj").write_text("1000")  # If memory is short, the child goes first.
