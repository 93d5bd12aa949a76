"""Values that leave the disks although nothing was erased."""

from tests.support.kafka.harness import eventually, record
from tests.support.kafka.traces import Traces


def test_a_newly_ignored_value_leaves_tail_and_all_files_but_the_inputs(service, tmp_path):
    traces = Traces(service)
    secret = traces.markers["value"]
    worker = service.worker(label="a").ready()
    service.produce("records", record("jane", "1", city="Oslo", phone=secret))
    service.expect({"jane": {"city": "Oslo", "phone": secret}})
    assert secret in service.run("tail", "--no-follow").stdout
    worker.stop()
    assert traces.places() >= {"a", "fused", "internal.locations-changelog"}

    (config := tmp_path / "fusion.toml").write_text("attributes.phone.ignore = true")
    worker = service.worker("--config", config, label="a").ready()
    service.expect({"jane": {"city": "Oslo"}})
    printed = service.run("tail", "--no-follow").stdout
    assert printed.count('"city":"Oslo"') == 2 and secret not in printed
    worker.stop()

    service.worker("--config", config, "--erasure-time", 8, label="a")
    eventually(lambda: traces.places() == {"records"})
    assert len(service.read("records")) == 1


def test_a_deleted_value_leaves_the_workers_files_and_no_topic_shows_a_purge(service):
    traces = Traces(service)
    worker = service.worker(label="a").ready()
    service.produce("records", record("jane", "1", phone=traces.markers["value"]))
    eventually(lambda: "jane" in service.values())
    worker.stop()
    assert "a" in traces.places()

    service.worker("--erasure-time", 8, label="a").ready()
    service.produce("records", {"source": "crm", "record_id": "1", "deleted": True})
    eventually(lambda: "a" not in traces.places())
    assert all(message.key() for message in service.read("fused"))
