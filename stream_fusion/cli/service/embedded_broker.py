"""The demo's broker: librdkafka's mock, which runs in memory and needs nothing installed.

The mock carries messages and transactions, but has no admin API. `EmbeddedConnection` makes up for
that, so the rest of the code treats it like any Kafka. Running this module starts a worker on it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from confluent_kafka import Consumer, Producer, TopicPartition

from stream_fusion.cli.common.notes import start_logging
from stream_fusion.core.config import Config
from stream_fusion.kafka.admin import Admin, Offsets
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.errors import kafka_errors
from stream_fusion.kafka.topics import creation_settings, required_settings
from stream_fusion.settings.models import BrokerSettings, WorkerSettings
from stream_fusion.stream.ports import Partition
from stream_fusion.stream.topology import Topics

_PARTITIONS = 4  # The mock gives every topic so many.
_TIMEOUT = 10.0


@contextmanager
def embedded_broker() -> Iterator[Connection]:
    """Run the mock on loopback with all of the service's topics, and give a connection to it."""
    with Producer({"test.mock.num.brokers": 1, "log_level": 0}) as host:
        (broker,) = host.list_topics(timeout=_TIMEOUT).brokers.values()
        address = f"{broker.host}:{broker.port}"
        settings = BrokerSettings(broker=address, security_protocol="PLAINTEXT")
        for topic in required_settings(Topics(settings.name)):
            host.list_topics(topic, timeout=_TIMEOUT)  # Mentioning a topic makes it.
        yield EmbeddedConnection(settings)


class EmbeddedConnection(Connection):
    """A connection to the mock, with stand-ins for both admin clients."""

    def librdkafka(self, defaults: Mapping[str, Any] = {}) -> dict[str, Any]:
        # The mock's transaction markers have no checksums.
        return super().librdkafka(defaults) | {"check.crcs": False}

    def new_admin(self, tuning: Mapping[str, Any] = {}) -> Admin:
        return _ConsumerAsAdmin(self.librdkafka(tuning))

    @contextmanager
    def _open_admin(self) -> Iterator[Any]:
        yield _FixedTopics(Topics(self.settings.name))


class _ConsumerAsAdmin(Admin):
    """Stands in for librdkafka's admin client. It gets the offsets from a consumer."""

    def __init__(self, properties: dict[str, Any]) -> None:
        self._consumer = Consumer(properties | {"group.id": "embedded"})

    def reconnect(self) -> None:
        """Do nothing, since the mock's one broker never changes."""

    def close(self) -> None:
        self._consumer.close()

    def topic_ids(self, topics: Collection[str]) -> dict[str, int]:
        return dict.fromkeys(topics, 0)

    def partitions(self, topic: str) -> list[Partition]:
        return [Partition(topic, number) for number in range(_PARTITIONS)]

    def starts(self, partitions: Collection[Partition]) -> Offsets:
        return {partition: self._bounds(partition)[0] for partition in partitions}

    def ends(self, partitions: Collection[Partition]) -> Offsets:
        return {partition: self._bounds(partition)[1] for partition in partitions}

    stable_ends = ends

    def offsets_at(self, partitions: Collection[Partition], milliseconds: int) -> Offsets:
        """Find no message, since the mock keeps no index of times."""
        return dict.fromkeys(partitions, -1)

    def settings(self, topic: str) -> dict[str, str]:
        return {"cleanup.policy": "delete"}

    def delete_before(self, offsets: Offsets) -> None:
        """Do nothing, since the mock drops old messages by itself."""

    def _bounds(self, partition: Partition) -> tuple[int, int]:
        with kafka_errors():
            return self._consumer.get_watermark_offsets(TopicPartition(*partition), _TIMEOUT)


class _FixedTopics:
    """Stands in for kafka-python's admin client. Every topic exists, as a worker would make it."""

    def __init__(self, topics: Topics) -> None:
        self._settings = {
            name: creation_settings(topics, name)
            for name in required_settings(topics)
            if name != topics.golden
        }

    def list_topics(self) -> list[str]:
        return list(self._settings)

    def describe_topics(self, names: Iterable[str]) -> list[dict[str, Any]]:
        return [
            {"name": name, "topic_id": "embedded", "partitions": range(_PARTITIONS)}
            for name in names
        ]

    def describe_configs(self, resources: Iterable[Any], **_: object) -> dict[str, Any]:
        described = {
            name: {setting: {"value": value} for setting, value in self._settings[name].items()}
            for name in (resource.name for resource in resources)
        }
        return {"topic": described}

    def list_group_offsets(self, group: str) -> dict[str, Any]:
        """Report no offsets. A worker asks only in order to delete messages."""
        return {group: {}}


def _run_worker() -> None:
    """Run a worker on the mock, with the settings that the environment gives."""
    from stream_fusion.worker.exit import exit_on_error
    from stream_fusion.worker.main import run_worker  # Faust would slow --help.

    settings = WorkerSettings()
    start_logging(settings.log_level)
    exit_on_error(run_worker, settings, EmbeddedConnection(settings), Config())


if __name__ == "__main__":
    _run_worker()
