"""Workers of the first release, replaced by today's."""

import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.deploy.tools import ROOT
from tests.kafka.harness import eventually, record

RELEASE = "4cf8173"
HOLD = """
        if any(message.topic.endswith(".fused") for message in messages):
            import pathlib, time
            (flag := pathlib.Path("{}", "holding")).touch()
            while flag.exists():
                time.sleep(0.1)
"""


@pytest.fixture
def released(tmp_path):
    """Arguments for `Service.worker` that run the release's code."""
    archive = subprocess.run(
        ["git", "archive", RELEASE, "stream_fusion"], cwd=ROOT, stdout=subprocess.PIPE
    )
    if archive.returncode:
        pytest.skip("This needs the repository's history.")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    command = [sys.executable, "-P", "-m", "stream_fusion"]
    return {"command": command, "env": {"PYTHONPATH": str(tmp_path)}}


@pytest.mark.parametrize("data_dir", ["old", "new"])
def test_state_and_changes_in_flight_carry_over(service, released, data_dir):
    old = service.worker(label="old", **released).ready()
    fact = {"subject": "a", "relation": "owns", "object": "X \xa0Y", "correct": True}
    override = {"cluster_id": "a", "attribute": "x", "value": "set"}
    service.produce("records", [record("a", 1, x=1), record("b", 2, updated_at="2026-02-01", x=2)])
    service.produce("overrides", override)
    service.produce("facts", [fact, fact | {"correct": None, "extractor": "e"}])
    service.expect({"a": {"x": "set"}, "b": {"x": 2}})
    eventually(lambda: bool(service.fused()["a"]["facts"]))
    service.limit_message_size("internal.entities-changelog", 100)
    service.produce("records", record("c", 3, x=3))
    eventually(lambda: any(b'"c"' in m.value() for m in service.read("internal.entities")))
    old.stop(signal.SIGKILL)
    service.limit_message_size("internal.entities-changelog", 2**21)
    assert {message.value()[:3] for message in service.read("internal.locations")} == {b"[1,"}

    new = service.worker(label=data_dir)
    service.expect({"a": {"x": "set"}, "b": {"x": 2}, "c": {"x": 3}})
    eventually(lambda: service.fused()["a"]["facts"]["owns"][0].get("sources_total") == 1)
    [owned] = service.fused()["a"]["facts"]["owns"]
    assert (owned["object"], owned["probability"]) == (fact["object"], 1)
    service.produce("records", record("b", 2, updated_at="2026-01-01", x="late"))
    service.produce("records", {"source": "crm", "record_id": 3, "deleted": True})
    service.produce("overrides", override | {"deleted": True})
    service.produce("facts", [fact | {"deleted": True}, fact | {"object": "x y", "correct": False}])
    service.expect({"a": {"x": 1}, "b": {"x": 2}, "c": None})
    eventually(lambda: service.fused()["a"]["facts"] == {})
    assert (new.stop(), service.dead_letters()) == (0, [])

    again = service.worker(**released)
    assert (again.process.wait(90), "written by a newer release" in again.log) == (1, True)


def test_a_new_worker_waits_for_an_old_one_and_fences_it_if_it_was_only_paused(
    service, released, tmp_path
):
    """The old one is paused with a fused record in hand, and wakes after a newer one is out."""
    delivery = tmp_path / "stream_fusion/service/delivery.py"
    start = "        reports: list[Message] = []\n"
    delivery.write_text(delivery.read_text().replace(start, HOLD.format(tmp_path) + start))
    old = service.worker(**released).ready()
    service.produce("records", record("a", 1, x="old"), partition=0)
    eventually((tmp_path / "holding").exists)
    new = service.worker()
    eventually(lambda: "Workers of version 0.1.0" in new.log)
    assert new.get("/ready") == (503, "waiting for partitions\n")

    old.process.send_signal(signal.SIGSTOP)
    service.produce("records", record("a", 1, x="new"), partition=0)
    service.expect({"a": {"x": "new"}})
    (tmp_path / "holding").unlink()
    old.process.send_signal(signal.SIGCONT)
    with suppress(subprocess.TimeoutExpired):  # It exits if it meets format 2 before the group.
        old.process.wait(10)
    assert service.values() == {"a": {"x": "new"}}
