"""The Kafka clients neither crash the process nor outlive their command."""

import gc
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Consumer, TopicPartition

from deploy.kafka.local_kafka import LocalKafka, free_port
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.group import Group
from stream_fusion.kafka.log_reader import reading
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.ports import Offset, Partition
from tests.support.kafka.harness import Service, eventually, record


@pytest.mark.slow
def test_a_group_can_be_asked_while_its_coordinator_is_gone(kafka_tools, tmp_path):
    """The broker answers NOT_COORDINATOR here, on which librdkafka's admin client crashes."""
    broker = LocalKafka(tmp_path / "kafka", free_port())
    broker.start()
    try:
        service = Service(broker.address, tmp_path)
        service.create_topic("records", 1)
        partition = Partition(service.topic("records"), 0)
        connection = Connection(BrokerSettings(broker=broker.address))
        with closing(Group(connection, service.name)) as group:
            assert (group.commits(), group.has_members()) == ({}, False)
            with Consumer(service.client | {"group.id": service.name}) as consumer:
                commit = TopicPartition(*partition, 5, "topic id 7")
                consumer.commit(offsets=[commit], asynchronous=False)
            assert group.offsets([partition]) == {partition: Offset(5, 7)}
            with service.admin() as admin:
                admin.delete_topics(["__consumer_offsets"])
            eventually(lambda: group.commits() == {})
    finally:
        broker.stop()


@pytest.fixture
def new_clients(service):
    """A function that lists the librdkafka clients made since now that still exist."""
    if not Path("/proc/self/task").exists():
        pytest.skip("Threads are listed through /proc.")

    def main_threads():
        names = Path("/proc/self/task").glob("*/comm")
        return {name.parent.name for name in names if _text(name) == "rdk:main\n"}

    gc.disable()
    before = main_threads()
    yield lambda: main_threads() - before
    gc.enable()


def _text(file):
    try:
        return file.read_text()
    except OSError:  # The thread has ended meanwhile.
        return ""


def test_a_reader_closes_its_clients_even_in_the_middle_of_a_topic(service, new_clients):
    service.create_topic("records", 1)
    service.produce("records", record("jane", "1", city="Oslo"))
    with reading(BrokerSettings(broker=service.broker, name=service.name)) as reader:
        messages = reader.whole(service.topic("records"))
        assert next(messages)
        assert new_clients()
    eventually(lambda: not new_clients(), seconds=10)


def test_commands_leave_no_client_to_the_garbage_collector(run, new_clients):
    Path("r.csv").write_text("cluster_id,source,record_id,city,updated_at\nj,crm,1,Oslo,2026-01-01")
    run("send r.csv")
    assert "No worker has run" in run("train --out served", fails=True)
    assert "does not exist" in run("tail", fails=True)
    eventually(lambda: not new_clients(), seconds=10)
