"""`make test-image`: the Dockerfile, built and run by Buildah, which needs no engine."""

import json
import os
import signal
import subprocess
import uuid

import pytest

from deploy.kafka.local_kafka import free_port
from tests.support.kafka.harness import eventually, record
from tests.support.tools import ROOT, output, tool

pytestmark = pytest.mark.image


@pytest.fixture
def container():
    tag = f"stream-fusion-test-{uuid.uuid4().hex[:8]}"
    output("buildah", "build", "--format", "docker", "--tag", tag, ROOT)
    yield (name := output("buildah", "from", tag).strip())
    output("buildah", "rm", name)
    output("buildah", "rmi", tag)


def test_the_image_fuses_as_its_own_user_checks_its_health_and_stops(container, service):
    image = json.loads(output("buildah", "inspect", container))["Docker"]["config"]
    settings = {
        "HOST": "127.0.0.1",  # It shares this machine's network.
        "PORT": free_port(),
        "BROKER": service.broker,
        "NAME": service.name,
        "MODEL": "/models/records",
    }
    variables = [f"--env=STREAM_FUSION_{name}={value}" for name, value in settings.items()]
    models = f"--volume={ROOT / 'models'}:/models:ro"
    shared = "--network=host", "--pid=host"
    inside = [tool("buildah"), "run", *shared, models, *variables, container, "--"]

    def is_healthy():
        check = [*inside, "sh", "-c", image["Healthcheck"]["Test"][1]]
        return subprocess.run(check, capture_output=True).returncode == 0

    assert output(*inside, "id", "-u").strip() == "10001"
    output(*inside, "stream-fusion", "serve", "--help")
    assert not is_healthy()
    # Buildah would answer SIGTERM by killing the worker, so that tells its own id.
    command = ["sh", "-c", 'echo $$; exec "$@"', "sh", *image["Entrypoint"], *image["Cmd"]]
    with subprocess.Popen([*inside, *command], stdout=subprocess.PIPE) as worker:
        process_id = int(worker.stdout.readline())
        try:
            eventually(is_healthy)
            service.produce("records", record("a", 1, city="Oslo"))
            service.expect({"a": {"city": "Oslo"}})
            assert service.fused()["a"]["evidence"]["city"]["decided_by"] == "model"
        finally:
            os.kill(process_id, signal.SIGTERM)
        assert worker.wait(60) == 0
