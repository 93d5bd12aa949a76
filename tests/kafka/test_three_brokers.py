"""A worker on a cluster whose brokers fall silent without closing their connections."""

import time

import pytest

from tests.kafka.cluster import GROUPS, Cluster
from tests.kafka.harness import Service, eventually, record

SESSION_TIMEOUT = 15


@pytest.fixture
def cluster(kafka_tools, tmp_path):
    cluster = Cluster(tmp_path / "kafka", [{}] * 3)
    cluster.start()
    yield cluster
    cluster.stop()


@pytest.fixture
def service(cluster, tmp_path):
    cluster.wait_until_whole()
    service = Service(cluster.address, tmp_path)
    yield service
    service.close()


def test_work_goes_on_without_the_coordinator_and_silence_is_not_health(cluster, service):
    worker = service.worker("--session-timeout", SESSION_TIMEOUT, partitions=3).ready()
    service.produce("records", record("before", 0, x=0))
    service.expect({"before": {"x": 0}})
    cluster.wait_until_whole()

    (coordinator,) = cluster.leaders(GROUPS)
    cluster.nodes[coordinator].pause()
    paused_at = time.time()
    cluster.wait_until_replaced(coordinator)
    for n in range(12):
        service.produce("records", record(f"c{n}", n + 1, x=n), partition=n % 3)
    service.expect({"before": {"x": 0}} | {f"c{n}": {"x": n} for n in range(12)})
    # By the messages' own times, which leave out how long this test took to find them.
    written_at = max(message.timestamp()[1] for message in service.read("fused")) / 1000
    assert written_at - paused_at < 2 * SESSION_TIMEOUT, worker.log
    worker.ready()

    for node in cluster.nodes.values():
        node.pause()

    def is_honest():
        assert worker.get("/ready")[0] == 503
        assert worker.metric("lag_messages") != 0

    eventually(is_honest, 4 * SESSION_TIMEOUT)
