"""Serves /live, /ready and /metrics from a thread, so that they answer while fusion hangs."""

import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import monotonic

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from stream_fusion.core.errors import FusionError

_SILENT_SECONDS = 8  # Longer than a question to Kafka may take.


class Health:
    """Tracks whether the worker is live and ready."""

    def __init__(self, stall_timeout: float) -> None:
        self._stall_timeout = stall_timeout
        self._progressed_at = self._answered_at = monotonic()
        self.in_group = False
        self.awaited: str | None = None  # Before the worker can start.
        self.why_waiting: Callable[[], str | None] = lambda: None

    def progressed(self) -> None:
        """Note that the worker has done something, or has seen that no input waits."""
        self._progressed_at = monotonic()

    def note_kafka_answered(self) -> None:
        """Note that the leaders of all the worker's partitions have answered."""
        self._answered_at = monotonic()

    def is_kafka_reachable(self) -> bool:
        return monotonic() - self._answered_at < _SILENT_SECONDS

    def stalled_seconds(self) -> float:
        """Return the time since the worker last made progress."""
        return monotonic() - self._progressed_at

    def why_not_live(self) -> str | None:
        """Return the reason why /live fails, or None if it holds."""
        stalled = self.stalled_seconds()
        return f"no progress for {stalled:.0f} seconds" if stalled > self._stall_timeout else None

    def why_not_ready(self) -> str | None:
        """Return the reason why /ready fails, or None if it holds."""
        if self.awaited:
            return self.awaited
        if not self.is_kafka_reachable():
            return "no answer from Kafka"
        if not self.in_group:
            return "waiting for partitions"
        return self.why_waiting() or self.why_not_live()


def serve(
    host: str,
    port: int,
    health: Health,
    registry: CollectorRegistry,
    remedy: str = "Give each worker on a machine its own --port and --data-dir.",
) -> ThreadingHTTPServer:
    """Start the HTTP server in a thread, and return it."""
    checks = {"/live": health.why_not_live, "/ready": health.why_not_ready}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(200, generate_latest(registry))
            elif path in checks:
                problem = checks[path]()
                self._answer(503 if problem else 200, f"{problem or 'ok'}\n".encode())
            else:
                self._answer(404, b"Try /metrics, /live or /ready.\n")

        def _answer(self, status: int, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes would fill the log."""

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise FusionError(f"Cannot serve on {host}:{port}: {error.strerror}. {remedy}") from None
    threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
    return server
