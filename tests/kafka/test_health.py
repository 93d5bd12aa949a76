"""What a worker says of itself, and what it refuses to start on."""

import time
from pathlib import Path

import pytest

from stream_fusion.kafka.topics import required_settings
from stream_fusion.stream.topology import Topics
from tests.support.kafka.faulty_worker import faulty
from tests.support.kafka.harness import COMMAND, eventually, record, run

pytestmark = pytest.mark.slow


def test_live_fails_only_when_input_waits_and_nothing_moves(service, tmp_path):
    worker = service.worker("--stall-timeout", 4, **faulty(switches=tmp_path)).ready()
    time.sleep(6)
    assert worker.get("/live") == (200, "ok\n")
    (tmp_path / "hang").touch()
    service.produce("records", record("a", 1, x=1))
    eventually(lambda: worker.get("/live")[0] == 503)
    (tmp_path / "hang").unlink()
    service.expect({"a": {"x": 1}})
    eventually(lambda: worker.get("/live")[0] == 200)
    assert [worker.get(path)[0] for path in ("/", "/table/", "/router/", "/graph")] == [404] * 4

    assert worker.stop() == 0
    (tmp_path / "slow-disk").touch()
    restoring = service.worker(**faulty(switches=tmp_path))
    eventually(lambda: restoring.get("/ready") == (503, "restoring state\n"))
    assert restoring.get("/live")[0] == 200
    (tmp_path / "slow-disk").unlink()
    restoring.ready()


@pytest.mark.parametrize(
    ("topic", "partitions", "configs", "cause"),
    [
        ("internal.entities", 3, {"retention_ms": "-1"}, "has 3 partitions, but 2 are expected"),
        ("internal.entities", 2, {}, "Set retention.ms=-1"),
        ("internal.entities-changelog", 2, {}, "Set cleanup.policy=compact"),
        ("fused", 2, {"cleanup_policy": "compact,delete"}, "Set cleanup.policy=compact"),
    ],
)
def test_refuses_topics_that_would_lose_data(service, topic, partitions, configs, cause):
    service.create_topic(topic, partitions, **configs)
    log = service.worker().refusal()
    assert service.topic(topic) in log
    assert cause in log


def test_refuses_a_data_directory_in_use_or_of_other_topics(service):
    first = service.worker().ready()
    assert "its own --data-dir" in service.worker("--data-dir", first.data_dir).refusal()
    assert first.stop() == 0
    with service.admin() as admin:
        names = list(required_settings(Topics(service.name)).keys() & admin.list_topics())
        admin.delete_topics(names)
        eventually(lambda: set(admin.list_topics()).isdisjoint(names))
    assert "the state of other topics" in service.worker("--data-dir", first.data_dir).refusal()


def test_a_missing_model_or_topic_is_an_error_at_start(service, tmp_path):
    assert "model folder is missing" in service.worker("--model", tmp_path / "none").refusal()
    tail = run("tail", *service.options, check=False)
    assert (tail.returncode, "does not exist" in tail.stderr) == (1, True)


def test_faust_takes_no_settings_from_the_environment(service):
    names = {"APP_VERSION": "1.4.2", "WEB_PORT": "tcp://127.0.0.1:80", "BROKER_URL": "no://such"}
    service.worker(env=names).ready()
    service.produce("records", record("a", 1, x=1))
    service.expect({"a": {"x": 1}})


def test_48_partitions_run_under_a_limit_of_1024_files(service):
    limited = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", *COMMAND]
    worker = service.worker(partitions=48, command=limited).ready()
    service.produce("records", [record(f"c{n}", n, x=n) for n in range(500)])
    service.expect({f"c{n}": {"x": n} for n in range(500)})
    assert worker.stop() == 0
    worker.start()  # Now each table has a file.
    assert worker.ready().metric("process_open_fds") < 300
    assert len(list(Path(f"/proc/{worker.process.pid}/task").iterdir())) < 64
