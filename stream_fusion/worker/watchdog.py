"""Ends a worker that is stuck, so that a restart can find the message at fault."""

import faulthandler
import signal
import threading
import time

from stream_fusion.stream.trial_runs import TrialRuns
from stream_fusion.worker.exit import exit_now
from stream_fusion.worker.health import Health

# Times the stall timeout, for a stall of any cause and for when nothing acts on /live.
_STALLS_BEFORE_EXIT = 10
# Times the limit for one message in the sandbox, for the work on a batch.
_LIMITS_PER_BATCH = 2


class Watchdog:
    """A thread that ends the process if one batch, or the whole worker, is stuck."""

    def __init__(self, health: Health, stall_timeout: float) -> None:
        self._health, self._longest_stall = health, stall_timeout * _STALLS_BEFORE_EXIT
        # Seconds are counted and not measured, so that a pause of the process adds none.
        self._seconds_of_work = 0

    def start(self, trials: TrialRuns, time_limit: float) -> None:
        """Start watching. `time_limit` is how long one message may take in the sandbox."""
        faulthandler.register(signal.SIGPROF, chain=True)  # It shows where, and no values.
        arguments = [trials, time_limit * _LIMITS_PER_BATCH]
        threading.Thread(target=self._watch, args=arguments, name="watchdog", daemon=True).start()

    def restart_count(self) -> None:
        """Count the current batch's time from now, since time in trials is not its fault."""
        self._seconds_of_work = 0

    def _watch(self, trials: TrialRuns, longest_work: float) -> None:
        """Check each second, and end the process once it has stalled or a batch takes too long."""
        work = None
        while self._health.stalled_seconds() < self._longest_stall:
            # C code that keeps the interpreter's lock stops this thread too. Then this timer of
            # CPU time runs out, and its signal ends the process.
            signal.setitimer(signal.ITIMER_PROF, longest_work * 2)
            time.sleep(1)
            earlier, work = work, trials.current_work
            self._seconds_of_work = self._seconds_of_work + 1 if work and work is earlier else 0
            if self._seconds_of_work >= longest_work:
                exit_now(
                    f"One batch has taken {longest_work:.0f} seconds. If a message is to blame, "
                    "the next worker to read it makes it a dead letter."
                )
        exit_now(f"Nothing has moved for {self._longest_stall:.0f} seconds.")
