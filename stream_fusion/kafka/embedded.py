"""The demo's service: a worker process, on librdkafka's in-memory broker or a real one."""

import json
import os
import subprocess
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import Producer
from pydantic import SecretStr

from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.topics import required_settings
from stream_fusion.settings.models import BrokerSettings, variable_of
from stream_fusion.stream.topology import Topics


@contextmanager
def embedded_broker() -> Iterator[BrokerSettings]:
    """Run librdkafka's mock broker on loopback, and give the settings that reach it."""
    with Producer({"test.mock.num.brokers": 1, "log_level": 0}) as host:
        (broker,) = host.list_topics(timeout=10).brokers.values()
        settings = BrokerSettings(
            broker=f"{broker.host}:{broker.port}",
            security_protocol="PLAINTEXT",
            embedded_broker=True,
        )
        for topic in required_settings(Topics(settings.name)):
            host.list_topics(topic, timeout=10)  # Mentioning a topic makes it.
        yield settings


@contextmanager
def scratch_topics(settings: BrokerSettings) -> Iterator[BrokerSettings]:
    """Give settings with a new name on a real broker, and delete its topics afterwards."""
    settings = settings.model_copy(update={"name": f"{settings.name}-demo-{uuid.uuid4().hex[:8]}"})
    with Connection(settings).admin() as admin:
        try:
            yield settings
        finally:
            ours = set(required_settings(Topics(settings.name)))
            if made := ours.intersection(admin.list_topics()):
                admin.delete_topics(sorted(made))


@contextmanager
def worker_process(
    settings: BrokerSettings, folder: Path, options: Sequence[object]
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a worker as a child process, and stop it when the block ends."""
    # As variables, since anyone can read a command line.
    variables = {variable_of(name): _text(value) for name, value in settings if value}
    local = ["--data-dir", folder / "data", "--port", 0, "--log-level", "error"]
    command = [sys.executable, "-m", "stream_fusion", "worker", *map(str, [*local, *options])]
    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            yield process
        finally:
            process.terminate()


def _text(setting: object) -> str:
    """Return a setting's value as the text of an environment variable."""
    if isinstance(setting, SecretStr):
        return setting.get_secret_value()
    return json.dumps(setting) if isinstance(setting, dict) else str(setting)
