import socket
import subprocess
import sys

import msgspec
import pytest

from stream_fusion.core.config import Config
from stream_fusion.learning.service_models import Census
from stream_fusion.worker.self_training import TrainingJob


@pytest.mark.long
def test_the_training_process_ends_when_the_workers_pipe_closes():
    command = [sys.executable, "-m", "stream_fusion.cli.service.training_process"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        broker = {"broker": f"127.0.0.1:{silent.getsockname()[1]}"}
        job = msgspec.json.encode(TrainingJob(broker, Config(), None, Census(), True))
        done = subprocess.run(command, input=job + b"\n", capture_output=True, timeout=120)
    # Had it gone on, it would have reported that the broker does not answer.
    assert (done.returncode, done.stdout, done.stderr) == (1, b"", b"")
