"""Ordinary mistakes of an operator, and messages that nobody foresaw."""

import shutil
import signal

import pytest
from kafka import TopicPartition

from deploy.kafka.local_kafka import LocalKafka, free_port
from tests.support.kafka.faulty_worker import faulty
from tests.support.kafka.harness import Service, eventually, record

pytestmark = pytest.mark.slow


def config_file(service, text):
    (path := service.folder / "fusion.toml").write_text(text)
    return "--config", path


@pytest.mark.usefixtures("kafka_tools")
def test_tables_that_are_ahead_of_a_restored_broker_are_rebuilt(tmp_path):
    broker = LocalKafka(tmp_path / "kafka", free_port())
    broker.start()
    service = Service(broker.address, tmp_path)
    try:
        worker = service.worker().ready()
        service.produce("records", record("a", 1, x="backed up"), partition=0)
        service.expect({"a": {"x": "backed up"}})
        broker.pause()
        shutil.copytree(tmp_path / "kafka/data", tmp_path / "disk")
        broker.resume()
        service.produce("records", *(record("a", 1, x=n) for n in range(9)), partition=0)
        service.expect({"a": {"x": 8}})
        assert worker.stop() == 0
        broker.stop()
        shutil.rmtree(tmp_path / "kafka/data")
        (tmp_path / "disk").rename(tmp_path / "kafka/data")
        broker.start()
        service.forget_topics()
        worker.start()
        service.produce("records", record("a", 1, x="new"), partition=0)
        service.expect({"a": {"x": "new"}})
        assert "is rebuilt from Kafka" in worker.log
    finally:
        service.close()
        broker.stop()


def test_deleted_changelogs_are_refused_and_the_data_directory_saves_the_state(service, tmp_path):
    worker = service.worker().ready()
    service.produce("records", [record("a", 1, x=1), record("b", 2, x=2)])
    service.produce("overrides", {"cluster_id": "a", "attribute": "x", "value": "set"})
    service.expect({"a": {"x": "set"}, "b": {"x": 2}})
    service.run("erase", "b", "--yes")
    for table in "locations", "entities":
        service.delete_topic(f"internal.{table}-changelog")
    for log in worker.refusal(), service.worker().refusal():  # The second has no data directory.
        assert "which may be the last copy" in log
    assert "--from-data-dir" in service.run("backup", tmp_path / "b", check=False).stderr

    service.run("backup", tmp_path / "b", "--from-data-dir", worker.data_dir)
    with service.sibling() as new:
        new.run("restore", tmp_path / "b")
        new.worker().ready()
        new.produce("records", [record("b", 2, x=2), record("c", 3, x=3)])
        new.expect({"a": {"x": "set"}, "b": None, "c": {"x": 3}})


def test_a_killed_workers_data_directory_is_saved_as_far_as_it_goes(service, tmp_path):
    worker = service.worker("--input-retention", 1).ready()
    service.produce("records", record("a", 1, x=1))
    service.expect({"a": {"x": 1}})
    assert worker.stop() == 0
    worker.start()
    worker.ready()
    eventually(service.drained)
    eventually(lambda: not service.follower("internal.entities").catch_up())  # It is trimmed.
    worker.stop(signal.SIGKILL)
    saved = service.run("backup", tmp_path / "b", "--from-data-dir", worker.data_dir)
    assert "lacks some of the latest changes" in saved.stderr
    with service.sibling() as new:
        new.run("restore", tmp_path / "b")
        new.worker()
        new.expect({"a": {"x": 1}})


def test_derived_topics_are_rebuilt_and_added_partitions_lead_to_a_backup(service, tmp_path):
    config = config_file(service, "attributes.salary.ignore = true")
    worker = service.worker(*config).ready()
    fact = {"extractor": "e", "subject": "a", "relation": "in", "object": "Oslo"}
    service.produce("facts", [fact, fact | {"extractor": "f"}])
    service.expect({"a": {}})
    for topic in "tallies", "offsets", "config":
        service.delete_topic(f"internal.{topic}")
    assert "The next start makes it again" in worker.refusal()
    assert "stop ignoring the attribute 'salary'" in service.worker().refusal()
    worker = service.worker(*config).ready()
    service.produce("facts", [fact | {"subject": "b", "extractor": name} for name in "ef"])
    service.expect({"a": {}, "b": {}})
    eventually(lambda: worker.metric("facts_buffered") == 2)

    with service.admin() as admin:
        admin.create_partitions({service.topic("internal.entities"): 3})
    for log in worker.refusal(), service.worker(*config, partitions=None).refusal():
        assert "`stream-fusion backup FOLDER`, and then `stream-fusion restore" in log
    service.produce("records", record("a", 1, x="unread", salary=1))
    assert "1 unread input message" in service.run("backup", tmp_path / "b").stdout
    with service.sibling() as new:
        new.run("restore", tmp_path / "b", "--partitions", 3)
        assert "without a config" in new.worker(partitions=None).refusal()
        new.worker(*config, partitions=3)
        new.expect({"a": {"x": "unread"}, "b": {}})


def test_a_worker_without_the_config_is_refused_before_it_disturbs_the_other(service, tmp_path):
    first = service.worker(*config_file(service, "attributes.salary.ignore = true")).ready()
    (tmp_path / "empty.toml").touch()
    for options in (), ("--config", tmp_path / "empty.toml"):
        assert "--allow-config-change" in service.worker(*options).refusal()
    service.produce("records", record("a", 1, x=1, salary=2))
    service.expect({"a": {"x": 1}})
    assert (first.log.count("Assigned"), first.stop()) == (1, 0)
    service.worker("--allow-config-change")
    service.produce("records", record("b", 2, salary=3))
    service.expect({"a": {"x": 1}, "b": {"salary": 3}})


def test_two_workers_run_from_copies_of_one_data_directory(service):
    first = service.worker().ready()
    assert first.stop() == 0
    shutil.copytree(first.data_dir, service.folder / "copy")
    first.start()
    workers = first, service.worker(label="copy")
    eventually(lambda: all("Assigned 1 of the 2" in worker.ready().log for worker in workers))
    retries = [worker.ready().metric("delivery_retries_total") for worker in workers]
    for value in range(3):
        service.produce("records", *(record(f"c{n}", n, x=value) for n in range(10)))
        service.expect({f"c{n}": {"x": value} for n in range(10)})
    assert [worker.metric("delivery_retries_total") for worker in workers] == retries


def test_a_gap_is_reported_although_the_groups_offsets_have_expired(service):
    def rows(*numbers):
        return ({"id": number, "cluster_id": f"c{number}", "x": 1} for number in numbers)

    service.create_topic("crm", 1)
    config = config_file(service, f'[[topics]]\ntopic = "{service.topic("crm")}"\nsource = "crm"')
    worker = service.worker(*config).ready()
    service.produce("crm", *rows(0, 1))
    service.expect({"c0": {"x": 1}, "c1": {"x": 1}})
    assert worker.stop() == 0
    service.produce("crm", *rows(2, 3, 4))
    with service.admin() as admin:
        admin.delete_records({TopicPartition(service.topic("crm"), 0): 4})
        admin.delete_groups([service.name])
        assert admin.list_group_offsets(service.name)[service.name] == {}
    worker.start()
    service.expect({name: {"x": 1} for name in ("c0", "c1", "c4")})
    found = [
        (each["reason"], each["offset"], each["last_offset"]) for each in service.dead_letters()
    ]
    assert found == [("gap", 2, 3)]
    assert "had lost its first messages" not in worker.log


@pytest.mark.parametrize(
    ("poison", "exit_code"),
    [("segfault", -signal.SIGSEGV), ("endless", 1), ("busy in C", -signal.SIGPROF)],
)
def test_a_message_stops_a_worker_only_once(service, poison, exit_code):
    worker = service.worker("--stall-timeout", 20, **faulty("unforeseen")).ready()
    service.produce("records", [record("a", 1, x=1), record("a", 2, x=poison), record("b", 3, x=3)])
    assert worker.process.wait(200) == exit_code
    worker.start()
    service.expect({"a": {"x": 1}, "b": {"x": 3}})
    (letter,) = service.dead_letters()
    assert (letter["reason"], poison in letter["value"]) == ("engine_error", True)
    assert (worker.running, poison in worker.log) == (True, False)


def test_messages_that_are_too_slow_only_together_are_all_applied(service):
    worker = service.worker("--stall-timeout", 20, **faulty("unforeseen")).ready()
    assert worker.stop() == 0
    service.produce("records", [record(f"c{n}", n, x="slow") for n in range(16)])
    worker.start()
    eventually(lambda: len(service.values()) == 16 or not worker.running, 200)
    assert (worker.running, service.dead_letters()) == (True, [])
