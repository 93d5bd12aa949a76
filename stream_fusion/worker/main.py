"""Puts a worker together from its parts, runs it, and stops it."""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

import uvloop
from prometheus_client import CollectorRegistry

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.models.fact_model import load_fact_model
from stream_fusion.formats.models.record_model import load_record_model
from stream_fusion.fusion.config_notes import ineffective_settings
from stream_fusion.kafka.broker import KafkaBroker
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.topics import prepare_topics
from stream_fusion.settings.models import WorkerSettings
from stream_fusion.stream.background import Retention
from stream_fusion.stream.loop import RETRY_SECONDS, Loop
from stream_fusion.stream.ports import DeliveryError
from stream_fusion.stream.topology import Topics, Topology
from stream_fusion.worker.app import new_app
from stream_fusion.worker.codecs import codecs
from stream_fusion.worker.data_dir import DataDir
from stream_fusion.worker.exit import before_exit, exit_with, exit_with_thread
from stream_fusion.worker.health import Health, serve
from stream_fusion.worker.metrics import Metrics
from stream_fusion.worker.monitor import Monitor
from stream_fusion.worker.purge import Purge
from stream_fusion.worker.sandbox import ForkSandbox
from stream_fusion.worker.self_training import SelfTraining
from stream_fusion.worker.transport import LibrdkafkaApp
from stream_fusion.worker.watchdog import Watchdog

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_LEAVE_SECONDS = 5


def run_worker(
    settings: WorkerSettings, connection: Connection, config: Config, trainer: str | None = None
) -> None:
    """Run a worker until SIGTERM or SIGINT. `trainer` is the module that trains its models."""
    threading.excepthook = exit_with_thread
    model = load_record_model(Path(settings.model)) if settings.model else None
    fact_model = load_fact_model(Path(settings.fact_model)) if settings.fact_model else None
    topics = Topics(settings.name)
    health, registry = Health(settings.stall_timeout), CollectorRegistry()
    metrics = Metrics(registry, health, config, model)
    schemas, row_codec = codecs(settings, config, health)
    server = serve(settings.host, settings.port, health, registry)
    layout = _retried(lambda: prepare_topics(settings, connection, config))
    topology = Topology(topics, layout, config, model, fact_model, row_codec, schemas)
    data_dir = DataDir(Path(settings.data_dir), topics, layout)
    broker = KafkaBroker(connection, settings, data_dir.worker_id, data_dir.copy_id)
    watchdog = Watchdog(health, settings.stall_timeout)

    def keep_alive() -> None:
        watchdog.restart_count()
        broker.member.keep_alive()

    sandbox = ForkSandbox(settings.stall_timeout, keep_alive, health.progressed)
    loop = Loop(
        topology,
        broker,
        data_dir,
        time,
        metrics,
        Retention(settings.fact_retention, settings.marker_retention, settings.hold_retention),
        settings.allow_config_change,
        sandbox,
        settings.learning,
    )
    _retried(loop.register)  # Before it joins, and so disturbs the others.
    model = topology.models.records
    for note in ineffective_settings(config, model is not None):
        log.warning("%s", note)
    if config.golden and not topology.golden:
        if settings.learning in ("off", "watch"):
            raise FusionError(
                "golden: without a model, the columns are unknown. List golden.columns."
            )
        log.info("%s waits for the first model, which decides its columns.", topics.golden)
    before_exit.append(data_dir.flush)
    monitor = Monitor(settings, connection, loop, data_dir, metrics, health)
    purge = Purge(settings, connection, loop, data_dir)
    training = SelfTraining(settings, loop, trainer) if trainer else None
    metrics.erasure_at_risk.set_function(lambda: purge.is_at_risk)
    log.info(
        "Fusing %s into %s %s. Metrics are at http://%s:%d/metrics.",
        topics.records,
        topics.fused,
        f"with model {topology.fuser.id}" if model else "by vote, since there is no model yet",
        settings.host,
        server.server_port,
    )
    health.progressed()
    watchdog.start(loop.trials, sandbox.time_limit)
    # A batch is many short-lived objects without cycles, which the collector would walk in vain.
    gc.freeze()
    gc.set_threshold(2_000_000)
    sys.setswitchinterval(0.0005)  # The thread that commits must not wait long for the lock.

    async def run() -> None:
        app = new_app(settings, loop, broker.member, monitor, purge, training)
        await _serve(app, broker, data_dir)

    uvloop.run(run())


def _retried(work: Callable[[], Result]) -> Result:
    """Return the work's result, trying again for as long as Kafka does not confirm.

    A partition may be without a leader for a while, which is no reason not to start.
    """
    while True:
        try:
            return work()
        except DeliveryError as error:
            log.warning("Kafka did not confirm (%s). Trying again.", error)
            time.sleep(RETRY_SECONDS)


async def _serve(app: LibrdkafkaApp, broker: KafkaBroker, data_dir: DataDir) -> None:
    """Run the Faust app until a signal or an error ends the process."""

    def stop() -> NoReturn:
        """Stop between two batches, and leave the group so that the others need not wait."""
        broker.finish()
        data_dir.close()
        (leaving := threading.Thread(target=app.member.leave)).start()
        leaving.join(_LEAVE_SECONDS)
        log.info("Stopped.")
        os._exit(0)  # Clients do not end while the broker is away.

    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, lambda: app.on_loop_thread(stop))
    try:
        await app.start()
        await app.wait_until_stopped()
    except Exception as error:
        exit_with(error)
    exit_with(app.crash_reason or RuntimeError())
