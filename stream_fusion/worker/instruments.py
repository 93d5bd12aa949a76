"""Metrics under the service's prefix, in one registry."""

from collections.abc import Sequence
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics

NAMESPACE = "stream_fusion"


@dataclass(frozen=True)
class Instruments:
    """Makes Prometheus metrics with the service's prefix, in one registry."""

    registry: CollectorRegistry

    def __post_init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]

    def counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, NAMESPACE, registry=self.registry)

    def gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, NAMESPACE, registry=self.registry)

    def histogram(
        self, name: str, meaning: str, buckets: Sequence[float], *labels: str
    ) -> Histogram:
        return Histogram(name, meaning, labels, NAMESPACE, registry=self.registry, buckets=buckets)
