"""Starts a process that trains a model, when the leader finds that one is due."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import msgspec
from pydantic import SecretStr

from stream_fusion.core.config import Config
from stream_fusion.learning.retraining import TrainingSchedule
from stream_fusion.learning.service_models import Census, LearningMode
from stream_fusion.settings.models import BrokerSettings, WorkerSettings
from stream_fusion.stream.loop import Loop

log = logging.getLogger(__name__)

TIME_LIMIT = 3600
_NICENESS = 10
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class TrainingJob(msgspec.Struct, frozen=True):
    """What the training process is told. It goes through a pipe, since it holds secrets."""

    broker: dict[str, Any]  # The fields of `BrokerSettings`.
    config: Config
    learning: LearningMode | None
    census: Census
    is_settled: bool


class SelfTraining:
    """Runs one training process at a time, and never waits for it."""

    def __init__(self, settings: WorkerSettings, loop: Loop, module: str) -> None:
        """The process runs `module`, which reads a `TrainingJob` and prints what it has done."""
        self._settings, self._loop, self._module = settings, loop, module
        self._schedule = TrainingSchedule()
        self._thread: threading.Thread | None = None

    def check(self) -> None:
        """Start a training if one is due. Call it on the loop's thread."""
        if self._thread and self._thread.is_alive():
            return
        loop, schedule = self._loop, self._schedule
        census = loop.watch.census if loop.watch else None
        is_due = schedule.is_due(time.monotonic(), census, loop.models.topic.state, loop.learning)
        if census and is_due:
            broker = {
                name: value.get_secret_value() if isinstance(value, SecretStr) else value
                for name, value in self._settings
                if name in BrokerSettings.model_fields
            }
            config = loop.topology.config
            job = TrainingJob(broker, config, loop.learning, census, schedule.is_settled)
            self._thread = threading.Thread(target=self._train, args=[job], daemon=True)
            self._thread.start()

    def _train(self, job: TrainingJob) -> None:
        log.info("Training a model on about %d entities, beside fusing.", job.census.entities)
        try:
            status, outcome = self._run(job)
        except OSError as error:
            status, outcome = 1, f"Its process did not start: {error}."
        pause = self._schedule.ended(time.monotonic(), has_failed=status != 0)
        if status == 0:
            log.info("%s", outcome)
            return
        if status == -signal.SIGALRM:
            outcome = f"It took over {TIME_LIMIT} seconds."
        outcome = outcome or f"Its process ended with status {status}, perhaps for lack of memory."
        log.warning("Training failed, and is tried again in %.0f seconds. %s", pause, outcome)

    def _run(self, job: TrainingJob) -> tuple[int, str]:
        """Return the process's status and what it printed.

        Its input stays open, so that it sees the worker's end. Its copy of the table is a nameless
        file on the volume that already holds such data.
        """
        folder = {"SQLITE_TMPDIR": self._settings.data_dir}
        with subprocess.Popen(
            [sys.executable, "-P", "-m", self._module],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # A library's warning may quote a value.
            env=os.environ | _ONE_THREAD | folder,
        ) as process:
            assert process.stdin and process.stdout
            with suppress(ProcessLookupError, BrokenPipeError):  # Its status tells of an early end.
                niceness = os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS
                os.setpriority(os.PRIO_PROCESS, process.pid, niceness)
                process.stdin.write(msgspec.json.encode(job) + b"\n")
            outcome = process.stdout.read().decode(errors="replace").strip()
            return process.wait(), outcome
