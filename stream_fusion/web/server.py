"""Starts and stops the web server."""

import gc
import logging
import signal
import socket
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import uvicorn

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.models.fact_model import load_fact_model
from stream_fusion.formats.models.record_model import load_record_model
from stream_fusion.kafka.connection import Connection, NoAnswer
from stream_fusion.settings.models import ServeSettings
from stream_fusion.stream.models_topic import Models
from stream_fusion.stream.topology import Topics
from stream_fusion.web.access import Access
from stream_fusion.web.app import new_app
from stream_fusion.web.follower import Follower
from stream_fusion.web.index.database import Database
from stream_fusion.web.index.indexer import Indexer
from stream_fusion.web.metrics import Metrics
from stream_fusion.web.outbox import Outbox
from stream_fusion.web.served_models import ServedModels
from stream_fusion.web.sessions import Sessions
from stream_fusion.web.site import Site
from stream_fusion.worker import health
from stream_fusion.worker.exit import exit_on_error

log = logging.getLogger(__name__)

_CONNECTIONS = 512
_STOP_SECONDS = 10


def run_server(
    settings: ServeSettings,
    connection: Connection,
    config: Config,
    say: Callable[[str], None],
    rebuild: bool = False,
) -> None:
    """Index the topics and serve the API and the pages, until SIGTERM or SIGINT.

    `say` is given the line with the server's address. `rebuild` drops the existing index first.
    """
    for number in signal.SIGTERM, signal.SIGINT:  # uvicorn raises it again, once it has stopped.
        signal.signal(number, lambda *_: sys.exit(0))
    folder = Path(settings.data_dir, f"{settings.name}+index")
    access = Access(settings, Sessions(folder / "sessions"))
    topics = Topics(settings.name)
    given = Models(
        load_record_model(Path(settings.model)) if settings.model else None,
        load_fact_model(Path(settings.fact_model)) if settings.fact_model else None,
    )
    listener = _listen(settings.host, settings.port)
    no_answer = _no_answer_from(connection)
    if no_answer and (rebuild or not Database.exists_in(folder)):
        raise no_answer
    models = ServedModels(connection, topics.models, config, given)
    index = Database(folder, rebuild)
    indexer = Indexer(index, topics, settings.history_retention, config)
    follower = Follower(connection, topics, indexer)
    if no_answer:
        log.warning("%s Serving what the index has.", no_answer)
        follower.start_without_kafka()
    else:
        models.follow()
    outbox, metrics = Outbox(connection, topics, follower), Metrics(follower, index)
    site = Site(topics, index, follower, outbox, models, access, settings.history_retention)
    if settings.metrics_port is not None:
        remedy = "Give another --metrics-port."
        health.serve(settings.host, settings.metrics_port, follower, metrics.registry, remedy)
    server = uvicorn.Server(
        uvicorn.Config(
            new_app(
                site, [*settings.allowed_hosts.split(","), *_host_names(settings.host)], metrics
            ),
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # It would hold ids, queries and the link's token.
            proxy_headers=False,  # A client could pass for the proxy.
            server_header=False,
            limit_concurrency=_CONNECTIONS,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
    )
    threads = [
        threading.Thread(target=exit_on_error, args=[work], daemon=True)
        for work in (follower.run, models.run)
    ]
    # Indexing makes many objects and hardly any cycles, so the collector need not look so often.
    gc.freeze()
    gc.set_threshold(100_000)
    for thread in threads:
        thread.start()
    link = _link(listener)
    say(f"Open {link}?token={access.made_token}" if access.made_token else f"Serving {link}")
    try:
        server.run([listener])
    finally:
        follower.stop()
        models.stop()
        for thread in threads:
            thread.join(_STOP_SECONDS)


def _no_answer_from(connection: Connection) -> NoAnswer | None:
    """Return the error if Kafka is away. Any other failure is raised, since it will not pass."""
    try:
        connection.check_reachable()
    except NoAnswer as error:
        return error
    return None


def _listen(host: str, port: int) -> socket.socket:
    """Open the listening socket, or raise an error that says which option to change."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise FusionError(
            f"Cannot serve on {host}:{port}: {cause}. Give another --port or --host."
        ) from None


def _host_names(host: str) -> list[str]:
    """Return the host as a list of one allowed name, or an empty list for a wildcard address."""
    return [] if host in ("0.0.0.0", "::") else [host]


def _link(listener: socket.socket) -> str:
    """Return the URL at which a local browser reaches this socket."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/"
