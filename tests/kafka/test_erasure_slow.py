"""`make test-slow`: the stated time with its control, and the command's other ways."""

import subprocess
import sys
import time

import pytest
from kafka.admin import ConfigResource, ConfigResourceType

from deploy.kafka.local_kafka import POM, LocalKafka, free_port, libraries
from stream_fusion.cli.main import main
from stream_fusion.cli.stewardship import erase
from tests.support.kafka.harness import Service, eventually, record
from tests.support.kafka.traces import PARTITIONS, TOPICS, Traces, share_and_flush, wait_for_shares

pytestmark = pytest.mark.slow

SECONDS = 40
WITHOUT_PURGE = """
from stream_fusion.cli.main import main
from stream_fusion.worker.purge import Purge
Purge.due_work = lambda _: lambda: None
main()
"""
POLICY = """
public class Policy implements org.apache.kafka.server.policy.AlterConfigPolicy {
    public void validate(RequestMetadata request) {
        if (request.configs().containsKey("segment.ms"))
            throw new org.apache.kafka.common.errors.PolicyViolationException("Too short");
    }
    public void configure(java.util.Map<String, ?> settings) {}
    public void close() {}
}
"""


def own_settings(service, suffix):
    with service.admin() as admin:
        resources = [ConfigResource(ConfigResourceType.TOPIC, service.topic(suffix))]
        found = admin.describe_configs(resources, config_filter="all")["topic"]
    return {name: entry["value"] for name, entry in found[service.topic(suffix)].items()}


def test_values_go_within_the_time_and_stay_without_the_purge(service, tmp_path):
    control = Service(service.broker, tmp_path / "control")
    control.folder.mkdir()
    try:
        command = [sys.executable, "-c", WITHOUT_PURGE]
        control.worker("--erasure-time", SECONDS, partitions=PARTITIONS, command=command).ready()
        (unpurged := Traces(control)).send()
        share_and_flush(control.workers)
        control.run("erase", "jane", "--yes")

        service.create_topic("records", PARTITIONS)  # As a user made it, without the mark.
        workers = [service.worker("--erasure-time", SECONDS, partitions=PARTITIONS) for _ in "ab"]
        wait_for_shares(workers)
        (traces := Traces(service)).send(while_in_old=lambda: share_and_flush(workers))
        share_and_flush(workers)
        assert traces.places() >= TOPICS | {"worker-0", "worker-1"}
        assert all(traces.places(marker) for marker in traces.markers.values())
        assert own_settings(service, "fused")["max.compaction.lag.ms"] == "86400000"
        assert all(message.key() for message in service.read("fused"))

        service.run("erase", "jane", "--yes")
        for step in "erased", "sent again":
            started = time.monotonic()
            eventually(traces.check_gone, SECONDS)
            print(f"Gone {time.monotonic() - started:.1f} s after it was {step}.")
            traces.send_record("jane")
            assert "records" in traces.places()
        service.expect(traces.rest | {"jane": None})
        assert "Set segment.ms=5000" in "".join(worker.log for worker in workers)
        assert unpurged.places() >= TOPICS | {"worker-0"}
    finally:
        control.close()


def test_a_worker_that_has_become_spare_removes_its_tables(service):
    traces = Traces(service)
    for label in "ab":
        worker = service.worker("--erasure-time", 12, partitions=1, label=label).ready()
        service.produce("records", record("jane", label, **{label: traces.markers["value"]}))
        eventually(lambda label=label: label in service.values().get("jane", ()))
        worker.stop()
    assert traces.places() >= {"a", "b"}
    for worker in (workers := service.workers):
        worker.start()
    eventually(lambda: any("Assigned 0" in w.log.rpartition("Fusing")[2] for w in workers))
    service.run("erase", "jane", "--yes")
    eventually(traces.check_gone)


def test_the_command_refuses_shows_waits_and_lifts(service, monkeypatch, capsys):
    worker = service.worker().ready()
    many = [record("big", number, name="Secret") for number in range(1001)]
    service.produce("records", many, record("small", "s", name="Secret"))
    service.produce("clusters", {"cluster_id": "old", "merged_into": "big"})
    service.produce("facts", {"subject": "old"})
    eventually(lambda: (service.fused().get("big") or {}).get("merged_from") == ["old"])
    eventually(lambda: service.fused()["big"]["members_total"] == 1001)
    eventually(lambda: len(service.dead_letters()) == 1)

    for arguments, cause in [
        (["nobody", "--yes"], "stores nothing of 'nobody'"),
        (["old", "--yes"], "'old' was merged into 'big'"),
        (["big", "--lift"], "No erasure of 'big'"),
    ]:
        refusal = service.run("erase", *arguments, check=False)
        assert refusal.returncode == 1 and cause in refusal.stderr
    shown = service.run("erase", "big").stdout
    assert all(each in shown for each in ("1,001 records", "'1000' of 'crm'", "offsets 0", "--yes"))
    assert "Secret" not in shown
    assert len(service.read("clusters")) == 1

    def join_first(*arguments):
        monkeypatch.undo()
        service.produce("records", record("big", "late", name="Secret"))
        eventually(lambda: service.fused()["big"]["members_total"] == 1002)
        return erase.send_changes(*arguments)

    monkeypatch.setattr(erase, "send_changes", join_first)
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["erase", "big", "--yes", *service.options])
    assert "Erasing 1 record that joined meanwhile.\nErased" in capsys.readouterr().out
    eventually(lambda: service.values()["big"] is None)

    assert "Lifted for 1,002 records" in service.run("erase", "big", "--lift").stdout
    service.produce("records", many)
    eventually(lambda: (service.fused()["big"] or {}).get("members_total") == 1001)

    worker.stop()
    assert "No worker is running" in service.run("erase", "small", "--yes").stdout
    worker.start()
    eventually(lambda: service.values()["small"] is None)


def test_a_compacted_input_topic_is_named_as_a_risk_and_holds_up_no_other(service):
    service.create_topic("facts", 1, cleanup_policy="compact")
    worker = service.worker("--erasure-time", 8).ready()
    traces = Traces(service)
    service.produce("records", record("jane", "1", phone=traces.markers["value"]))
    eventually(lambda: "jane" in service.values())
    service.run("erase", "jane", "--yes")
    eventually(traces.check_gone)
    assert f"{service.topic('facts')} is compacted. Erased values may stay" in worker.log
    assert worker.metric("erasure_at_risk") == 1


def test_a_refused_setting_is_named_as_a_risk_and_the_others_are_set(kafka_tools, tmp_path):
    (source := tmp_path / "Policy.java").write_text(POLICY)
    subprocess.run(["javac", "-proc:none", "-cp", libraries(POM, "libs") / "*", source], check=True)
    settings = {"alter.config.policy.class.name": "Policy"}
    broker = LocalKafka(tmp_path, free_port(), settings, plugins=[tmp_path])
    broker.start()
    service = Service(broker.address, tmp_path)
    try:
        worker = service.worker("--erasure-time", 8).ready()
        service.produce("clusters", {"cluster_id": "jane", "erased": True})
        eventually(lambda: b"" in [message.key() for message in service.read("fused")])
        refusal = f"did not set segment.ms=1000 on {service.topic('fused')} (Too short). Erased"
        assert refusal in worker.log
        eventually(lambda: worker.metric("erasure_at_risk") == 1)
        assert own_settings(service, "fused")["max.compaction.lag.ms"] == "1000"
        assert worker.running
    finally:
        service.close()
        broker.stop()
