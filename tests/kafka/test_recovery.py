"""Single faults at their worst moment. test_soak.py mixes them at random."""

import signal

import pytest

from tests.support.kafka.faulty_worker import faulty
from tests.support.kafka.harness import eventually, record
from tests.support.verifier import differences


def test_output_that_a_crash_kept_back_is_emitted_by_the_next_owner(service):
    crashing = service.worker(**faulty("die-before-output")).ready()
    service.produce("records", record("a", 1, x=1))
    assert crashing.process.wait(90) == 9
    assert service.history() == []
    service.worker()
    service.expect({"a": {"x": 1}})


def test_a_failed_state_write_stops_the_worker_and_loses_nothing(service, tmp_path):
    worker = service.worker(**faulty(switches=tmp_path)).ready()
    (tmp_path / "full-disk").touch()
    service.produce("records", record("a", 1, x=1))
    assert worker.process.wait(90) == 1
    assert "no space left" in worker.log
    (tmp_path / "full-disk").unlink()
    worker.start()
    service.expect({"a": {"x": 1}})
    assert service.dead_letters() == []


@pytest.mark.parametrize("hold", ["hold-before-offsets", "hold-after-offsets"])
def test_a_paused_worker_cannot_overwrite_newer_results(service, tmp_path, hold):
    """Not even for a consumer of uncommitted messages, which `service.history` is."""
    zombie = service.worker(**faulty(switches=tmp_path)).ready()
    (tmp_path / hold).touch()
    service.produce("records", record("a", 1, x="old"), partition=0)
    eventually((tmp_path / "holding").exists)
    zombie.process.send_signal(signal.SIGSTOP)
    service.worker()
    service.produce("records", record("a", 1, x="new"), partition=0)
    service.expect({"a": {"x": "new"}})

    seen = len(service.history())
    (tmp_path / hold).unlink()
    zombie.process.send_signal(signal.SIGCONT)
    eventually(lambda: zombie.log.count("Assigned") > 1)
    zombie.ready()
    service.produce("records", record("b", 2, x=2))
    service.expect({"a": {"x": "new"}, "b": {"x": 2}})
    assert all(fused["values"] != {"x": "old"} for _, fused in service.history()[seen:])
    assert differences(service.history(), service.fused().values()) == []


@pytest.mark.slow
def test_rejected_writes_are_tried_until_they_hold(service):
    worker = service.worker("--stall-timeout", 4).ready()
    expected = {}
    for topic in "internal.locations-changelog", "internal.entities-changelog", "fused":
        retries = worker.metric("delivery_retries_total")
        service.limit_message_size(topic, 100)
        service.produce("records", record(topic, topic, x="y" * 200))
        eventually(lambda: worker.metric("delivery_retries_total") > retries)  # noqa: B023
        if topic == "fused":
            eventually(lambda: worker.get("/live")[0] == 503)
        assert service.values() == expected
        service.limit_message_size(topic, 2**21)
        expected[topic] = {"x": "y" * 200}
        service.expect(expected)
    assert worker.running


@pytest.mark.slow
def test_changed_topics_keep_keys_in_place_are_refilled_or_are_refused(service):
    def restart(change):
        assert service.workers[-1].stop() == 0
        with service.admin() as admin:
            change(admin)
        return service.worker()

    def delete(suffix):
        def change(admin):
            admin.delete_topics([service.topic(suffix)])
            eventually(lambda: service.topic(suffix) not in admin.list_topics())

        return change

    def send(value):
        service.produce("records", [record(f"c{n}", n, x=value) for n in range(20)], partition=0)
        return {f"c{n}": {"x": value} for n in range(20)}

    service.worker().ready()
    service.expect(send("old"))
    restart(lambda admin: admin.create_partitions({service.topic("fused"): 5}))
    service.expect(send("new"))
    assert {message.partition() for message in service.read("fused")} == {0, 1}

    service.make_anew("fused", 2, cleanup_policy="compact")
    assert service.workers[-1].process.wait(90) == 1
    service.worker().ready()
    eventually(lambda: service.run("tail", "--latest").stdout.count('"new"') == 20)

    refusing = restart(delete("internal.entities-changelog"))
    assert refusing.process.wait(90) == 1
    assert "internal.entities-changelog was deleted" in refusing.log
