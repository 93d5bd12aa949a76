"""Starting, watching and stopping a worker."""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import uvloop
from prometheus_client import CollectorRegistry

from stream_fusion.config import Config
from stream_fusion.facts.fuser import FactFuser
from stream_fusion.formats.fact_model import load_fact_model
from stream_fusion.formats.record_model import load_record_model
from stream_fusion.fusion.config_notes import idle_settings
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.service.agent import FusionAgent
from stream_fusion.service.connection import Connection
from stream_fusion.service.context import Context
from stream_fusion.service.data_dir import DataDir
from stream_fusion.service.exit import exit_now, exit_on_error, exit_with_thread
from stream_fusion.service.health import Health, serve
from stream_fusion.service.metrics import Metrics
from stream_fusion.service.retention import trim_forever
from stream_fusion.service.settings import WorkerSettings
from stream_fusion.service.topics import Topics, prepare_topics

log = logging.getLogger(__name__)

_STALLS_BEFORE_EXIT = 10  # Times the stall timeout: for when nothing acts on /live.
_LEAVE_SECONDS = 5


def run_worker(settings: WorkerSettings, config: Config) -> None:
    """Runs until SIGTERM or SIGINT."""
    threading.excepthook = exit_with_thread
    context = _prepare(settings, config)
    # A batch is many short-lived objects without cycles, which the collector would walk in vain.
    gc.freeze()
    gc.set_threshold(200_000)
    sys.setswitchinterval(0.001)  # Fusion holds the GIL, which each answer from Kafka waits for.
    uvloop.run(_run(context))


def _prepare(settings: WorkerSettings, config: Config) -> Context:
    model = load_record_model(Path(settings.model)) if settings.model else None
    fact_model = load_fact_model(Path(settings.fact_model)) if settings.fact_model else None
    fact_fuser = FactFuser(fact_model, config)
    fuser = Fuser(model, config, fact_fuser.id if fact_model else None)
    for note in idle_settings(config, model is not None):
        log.warning("%s", note)
    connection = Connection(settings)
    health, registry = Health(settings.stall_timeout), CollectorRegistry()
    metrics = Metrics(registry, health, fuser.id, model)
    server = serve(settings.host, settings.port, health, registry)
    layout = prepare_topics(settings, connection, [topic.topic for topic in config.topics])
    data_dir = DataDir(Path(settings.data_dir), settings.name, layout)
    topics = Topics(settings.name)
    log.info(
        "Fusing %s into %s %s. Metrics are at http://%s:%d/metrics.",
        topics.records,
        topics.fused,
        f"with model {fuser.id}" if model else "by vote, since no --model was given",
        settings.host,
        server.server_port,
    )
    return Context(
        settings, config, fuser, fact_fuser, connection, topics, layout, data_dir, metrics, health
    )


async def _run(context: Context) -> None:
    agent = FusionAgent(context)
    stop = asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    threading.Thread(target=_watch, args=[context], name="watchdog", daemon=True).start()
    if not context.settings.embedded_broker:
        trimming = context, lambda: dict(agent.committed)
        threading.Thread(target=trim_forever, args=trimming, name="retention", daemon=True).start()
    serving = asyncio.create_task(_serve(agent, stop))
    await stop.wait()
    with exit_on_error():
        await agent.stop()
    with suppress(TimeoutError):  # All is committed; leaving the group only saves the others time.
        await asyncio.wait_for(asyncio.shield(agent.app.stop()), _LEAVE_SECONDS)
    serving.cancel()
    log.info("Stopped.")
    os._exit(0)  # Faust's threads do not end while the broker is away.


async def _serve(agent: FusionAgent, stop: asyncio.Event) -> None:
    with exit_on_error():
        await agent.app.start()
        await agent.app.wait_until_stopped()
    if not stop.is_set():
        exit_now(f"The Kafka consumer failed: {agent.app.crash_reason!r}.")


def _watch(context: Context) -> None:
    limit = context.settings.stall_timeout * _STALLS_BEFORE_EXIT
    while context.health.stalled_seconds() < limit:
        time.sleep(1)
    exit_now(f"Nothing has moved for {limit:.0f} seconds.")
