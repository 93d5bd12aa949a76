"""The demo's service: a worker process, and topics of its own on a real broker."""

import json
import os
import subprocess
import sys
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from pydantic import SecretStr

from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.topics import required_settings
from stream_fusion.settings.models import BrokerSettings, variable_of
from stream_fusion.stream.topology import Topics


@contextmanager
def scratch_topics(settings: BrokerSettings) -> Iterator[Connection]:
    """Give a connection under a new name on a real broker, and delete its topics afterwards."""
    settings = settings.model_copy(update={"name": f"{settings.name}-demo-{uuid.uuid4().hex[:8]}"})
    connection = Connection(settings)
    with connection.admin() as admin:
        try:
            yield connection
        finally:
            ours = set(required_settings(Topics(settings.name)))
            if made := ours.intersection(admin.list_topics()):
                admin.delete_topics(sorted(made))


@contextmanager
def worker_process(
    command: Sequence[str], settings: Mapping[str, object]
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a worker as a child process, and stop it when the block ends.

    `command` is what follows `python -m`.
    """
    # As variables, since anyone can read a command line.
    variables = {
        variable_of(name): _text(value)
        for name, value in settings.items()
        if value not in (None, {})
    }
    with subprocess.Popen([sys.executable, "-m", *command], env=os.environ | variables) as process:
        try:
            yield process
        finally:
            process.terminate()


def _text(setting: object) -> str:
    """Return a setting's value as the text of an environment variable."""
    if isinstance(setting, SecretStr):
        return setting.get_secret_value()
    return json.dumps(setting) if isinstance(setting, dict) else str(setting)
