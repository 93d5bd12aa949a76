"""What the start makes of the topics and the brokers that it finds."""

import json
import shutil
import socket
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource, ConfigResourceType

from deploy.kafka.local_kafka import JAVA, POM, LocalKafka, free_port, libraries
from stream_fusion.core.config import Config, TopicConfig
from stream_fusion.core.errors import FusionError
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.topics import prepare_topics
from stream_fusion.settings.models import WorkerSettings
from stream_fusion.stream.task import TOMBSTONE_SECONDS
from tests.support.kafka.harness import Service, eventually, metadata, record

pytestmark = pytest.mark.slow

DAY = 24 * 3600 * 1000
POLICY = """
import org.apache.kafka.common.errors.PolicyViolationException;

/** Refuses each setting that the topic's name mentions. */
public class Policy implements org.apache.kafka.server.policy.CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        for (String setting : request.configs().keySet())
            if (request.topic().contains(setting))
                throw new PolicyViolationException("Nobody here sets " + setting);
    }
    public void configure(java.util.Map<String, ?> settings) {}
    public void close() {}
}
"""


@pytest.fixture(scope="module")
def managed(kafka_tools, tmp_path_factory):
    """A broker with a policy, and which makes any topic that a client asks after."""
    if not shutil.which("javac"):
        pytest.skip("Compiling a topic policy needs javac on the PATH.")
    folder = tmp_path_factory.mktemp("managed")
    (folder / "Policy.java").write_text(POLICY)
    jars = libraries(POM, "libs") / "*"
    subprocess.run(["javac", "-proc:none", "-cp", jars, folder / "Policy.java"], check=True)
    settings = {"create.topic.policy.class.name": "Policy", "auto.create.topics.enable": "true"}
    broker = LocalKafka(folder, free_port(), settings, plugins=[folder])
    broker.start()
    yield broker.address
    broker.stop()


@pytest.fixture
def service(managed, tmp_path):
    service = Service(managed, tmp_path)
    yield service
    service.close()


def prepare(service, own_topics=(), **changes):
    settings = WorkerSettings(**{"broker": service.broker, "name": service.name} | changes)
    config = Config(topics=tuple(TopicConfig(topic, "crm") for topic in own_topics))
    return prepare_topics(settings, Connection(settings), config)


def settings_of(service, suffix):
    """Those that the topic has of its own."""
    with service.admin() as admin:
        found = admin.describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, service.topic(suffix))], config_filter="all"
        )
    entries = found["topic"][service.topic(suffix)]
    return {name for name, entry in entries.items() if "TOPIC" in entry["config_source"]}


def test_safer_settings_are_accepted_and_riskier_ones_are_not(service):
    changelog = {"cleanup_policy": "compact", "delete_retention_ms": str(30 * DAY)}
    service.create_topic("internal.entities-changelog", 2, **changelog)
    service.create_topic("internal.entities", 2, retention_ms=str(2**63 - 1))
    assert prepare(service).partitions == 2
    shorter = {"delete_retention_ms": str(TOMBSTONE_SECONDS * 1000 - 1)}
    service.make_anew("internal.entities-changelog", 2, **changelog | shorter)
    with pytest.raises(FusionError, match=r"delete.retention.ms=604799999, under which"):
        prepare(service)


PREFERRED = {"segment.bytes", "max.compaction.lag.ms", "max.message.bytes"}


@pytest.mark.parametrize("refused", [*({name} for name in sorted(PREFERRED)), PREFERRED], ids=len)
def test_a_topic_is_made_without_just_the_preferences_that_are_refused(service, refused, caplog):
    service.name += "-".join(refused)
    prepare(service)
    assert settings_of(service, "fused") == {"cleanup.policy"} | PREFERRED - refused
    assert f"{service.topic('fused')} was made without" in caplog.text
    assert "Nobody here sets" in caplog.text


def test_a_refused_setting_that_is_needed_ends_the_start_with_the_reason(service):
    service.name += "cleanup.policy"
    with pytest.raises(FusionError, match=r"refused to make .*Nobody here sets cleanup.policy"):
        prepare(service)


def test_input_topics_get_no_setting_that_is_only_a_mark(service):
    prepare(service)
    expected = {"cleanup.policy", "retention.ms", "retention.bytes", "max.message.bytes"}
    assert settings_of(service, "records") == settings_of(service, "facts") == expected


def test_a_partly_compatible_broker_is_named_with_what_it_lacks(service, monkeypatch):
    def without_transactions_and_deletes(admin, number):
        versions = real(admin, number).api_versions
        offered = {key: versions[key] for key in versions if key not in (21, 26)}
        return SimpleNamespace(api_versions=offered, broker_version_str="4.1")

    real = KafkaAdminClient.get_broker_version_data
    monkeypatch.setattr(
        KafkaAdminClient, "get_broker_version_data", without_transactions_and_deletes
    )
    with pytest.raises(FusionError, match=f"{service.broker} lacks transactions, and the deletion"):
        prepare(service)


def test_more_replicas_than_brokers_end_the_start_with_the_reason(service):
    with pytest.raises(FusionError, match="only 1 broker"):
        prepare(service, replication_factor=2)


def test_a_missing_own_topic_is_no_error_and_is_not_made(service):
    assert "does not exist" in service.run("tail", check=False).stderr
    prepare(service, [service.topic("crm")])
    service.produce("control", b"")  # The broker does make topics, and in the order of asking.
    assert service.topic("crm") not in metadata(service.broker).topics
    assert "cleanup.policy" in settings_of(service, "fused")


def test_silent_addresses_do_not_keep_anything_from_starting(service, tmp_path):
    file = tmp_path / "records.jsonl"
    file.write_text(json.dumps(record("a", 1, x=1)))
    with ExitStack() as stack:
        silent = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        addresses = ",".join([*(f"127.0.0.1:{s.getsockname()[1]}" for s in silent), service.broker])
        for _ in range(3):  # Clients pick an address at random.
            prepare(service, broker=addresses)
        service.options += ["--broker", addresses]
        service.run("send", file)
        assert service.run("tail", "--latest").stdout == ""
    assert len(service.read("records")) == 1


@pytest.fixture
def too_old(kafka_tools, tmp_path):
    """Apache Kafka 2.7, with the ZooKeeper that it needs."""
    java = [*JAVA, "-Xmx256m", "-cp", libraries(POM.with_name("too-old.xml"), "too-old") / "*"]
    keeper, address = free_port(), f"127.0.0.1:{free_port()}"
    servers = {
        "org.apache.zookeeper.server.ZooKeeperServerMain": {
            "dataDir": tmp_path / "zookeeper",
            "clientPortAddress": "127.0.0.1",
            "clientPort": keeper,
            "admin.enableServer": "false",
        },
        "kafka.Kafka": {
            "zookeeper.connect": f"127.0.0.1:{keeper}",
            "zookeeper.connection.timeout.ms": 60_000,
            "listeners": f"PLAINTEXT://{address}",
            "log.dirs": tmp_path / "data",
            "log.cleaner.enable": "false",
        },
    }
    with ExitStack() as stack:
        for main, settings in servers.items():
            (tmp_path / main).write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
            stack.callback(
                stack.enter_context(subprocess.Popen([*java, main, tmp_path / main])).kill
            )
        eventually(lambda: bool((view := metadata(address)) and view.brokers))
        service = Service(address, tmp_path)
        stack.callback(service.close)
        yield service


def test_a_broker_without_topic_ids_is_refused(too_old):
    worker, tail = too_old.worker(), too_old.run("tail", check=False)
    assert (worker.process.wait(90), tail.returncode) == (1, 1)
    for said in worker.log, tail.stderr:
        assert "too old: it speaks the protocol of version 2.7" in said
        assert "lacks topic ids (Metadata version 10)." in said
    assert not metadata(too_old.broker).topics
