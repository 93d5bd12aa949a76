"""Defines the server's Prometheus metrics. No label holds a value, an id or a query."""

from prometheus_client import CollectorRegistry
from starlette.types import Scope

from stream_fusion.web.follower import Follower
from stream_fusion.web.index.database import Database
from stream_fusion.worker.instruments import Instruments

_SECONDS = 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10


class Metrics:
    """Holds the gauges of the index's lag and size, and the metrics of HTTP requests."""

    def __init__(self, follower: Follower, index: Database) -> None:
        self.registry = CollectorRegistry()
        new = Instruments(self.registry)
        for name, meaning, read in (
            (
                "index_lag_seconds",
                "The index has everything that Kafka had this many seconds ago. Until the index "
                "first catches up, this is the time since the server started.",
                lambda: follower.lag_seconds,
            ),
            (
                "index_lag_messages",
                "Offsets not yet read, plus entities not yet added to search and review.",
                lambda: follower.lag_messages,
            ),
            ("index_bytes", "Size of the index's files.", index.size),
        ):
            new.gauge(name, meaning).set_function(read)
        self._requests = new.counter(
            "http_requests",
            "Requests answered. A request that is refused before routing has the route (none).",
            "route",
            "status",
        )
        self._seconds = new.histogram(
            "http_request_seconds", "Duration of the requests.", _SECONDS, "route"
        )

    def count(self, scope: Scope, status: int, seconds: float) -> None:
        """Record one answered request and its duration, under its route's path."""
        route = scope["route"].path if "route" in scope else "(none)"
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)
