"""Workers of the first release, replaced by today's."""

import csv
import doctest
import json
import signal
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from tests.support.kafka.faulty_worker import MIGRATIONS, faulty
from tests.support.kafka.guide import follow_guide, rows_of
from tests.support.kafka.harness import eventually, record, run
from tests.support.kafka.release import install_release, unpack_release
from tests.support.kafka.traces import PARTITIONS, share_and_flush, wait_for_shares
from tests.support.verifier import crosswalk_differences, crosswalk_of, differences

pytestmark = pytest.mark.slow

HOLD = """
        if any(message.topic.endswith(".fused") for message in messages):
            import pathlib, time
            (flag := pathlib.Path("{}", "holding")).touch()
            while flag.exists():
                time.sleep(0.1)
"""


@pytest.fixture(scope="module")
def old_python(tmp_path_factory):
    return install_release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def released(old_python):
    """Arguments for `Service.worker` that run the release."""
    return {"command": [old_python, "-P", "-m", "stream_fusion"]}


def traffic(folder):
    """Three rounds of items by topic, from the release's generated sample. Times only rise."""
    chance, rounds = Random(1), [{"records": [], "facts": [], "overrides": []} for _ in range(3)]

    def rows(name):
        with (folder / name).open(newline="") as file:
            return [{k: v for k, v in row.items() if v} for row in csv.DictReader(file)]

    def add(number, topic, item):
        rounds[number][topic].append(item)

    for row in rows("records.csv"):
        item = {name: row.pop(name) for name in ("cluster_id", "source", "record_id")}
        add(first := chance.choice([0, 0, 0, 1]), "records", item := item | {"values": row})
        name, later = item["cluster_id"], chance.randint(first + 1, 2)
        if name[-1] == "0":  # These keep their records, so that their overrides have one meaning.
            cell = {"cluster_id": name, "attribute": "city"}
            decision = chance.choice([{"value": "Set"}, {"value": "Reset"}, {"deleted": True}])
            add(later, "overrides", cell | decision)
        elif chance.random() < 0.3:
            move = {"cluster_id": f"{name[:-1]}{chance.randint(1, 9)}"}
            add(later, "records", item | chance.choice([move, {"deleted": True}]))
    for row in rows("facts.csv"):
        triple = {name: row[name] for name in ("subject", "relation", "object")}
        add(first := chance.choice([0, 0, 0, 1]), "facts", triple | {"extractor": row["extractor"]})
        if chance.random() < 0.1:
            retraction = {"extractor": row["extractor"], "deleted": True}
            said = chance.choice([retraction, {"correct": True}, {"correct": False}])
            add(chance.randint(first + 1, 2), "facts", triple | said)
    items = (item for each in rounds for listed in each.values() for item in listed)
    for count, item in enumerate(items):
        moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=count)
        item["updated_at"] = moment.isoformat()
    return rounds


def test_a_busy_service_is_upgraded_with_kills_on_both_sides(service, released, tmp_path):
    def old_command(*arguments):
        subprocess.run([*released["command"], *arguments], cwd=tmp_path, check=True)

    def send(items):
        for topic, listed in items.items():
            service.produce(topic, *(listed[at : at + 50] for at in range(0, len(listed), 50)))

    old_command("sample", ".")
    old_command("train", "records.csv", "--truth", "truth.csv", "--out", "model")
    old_command("train-facts", "facts.csv", "--labels", "labels.csv", "--out", "fact-model")
    models = "--model", tmp_path / "model", "--fact-model", tmp_path / "fact-model"
    rounds = traffic(tmp_path)
    old = [service.worker(*models, partitions=PARTITIONS, **released) for _ in range(2)]
    wait_for_shares(old)
    send(rounds[0])
    eventually(lambda: any(fused["facts"] for fused in service.fused().values()))
    share_and_flush(old)
    send(rounds[1])
    eventually(lambda: "Reset" in str(service.values()))
    service.limit_message_size("internal.entities-changelog", 100)
    send(rounds[2])
    eventually(lambda: service.uncommitted("overrides") == 0)
    for worker in old:
        worker.stop(signal.SIGKILL)
    service.limit_message_size("internal.entities-changelog", 2**21)
    assert service.uncommitted("internal.entities") > 0

    options = {"partitions": None, "label": old[0].data_dir.name}
    for fault in MIGRATIONS:
        assert service.worker(*models, **options, **faulty(fault)).process.wait(90) == 9
    wait_for_shares([service.worker(*models, **options), service.worker(*models, partitions=None)])

    files = {topic: tmp_path / f"{topic}.jsonl" for topic in rounds[0]}
    for topic, path in files.items():
        path.write_text("".join(f"{json.dumps(i)}\n" for each in rounds for i in each[topic]))
    given = files["records"], "--facts", files["facts"], "--overrides", files["overrides"]
    run("fuse", *given, *models, "--out", out := tmp_path / "fused.jsonl")
    expected = list(map(json.loads, out.read_text().splitlines()))

    def check():
        assert differences(service.history(), expected) == []
        crosswalk = crosswalk_of((row.key(), row.value()) for row in service.read("crosswalk"))
        assert crosswalk_differences(crosswalk, expected) == []

    eventually(check)
    assert service.dead_letters() == []


def test_the_released_guide_and_library_examples_still_run(service, tmp_path, monkeypatch):
    (release := tmp_path / "release").mkdir()
    monkeypatch.chdir(unpack_release(release))
    failed, attempted = doctest.testfile("docs/library.md", module_relative=False)
    assert (failed, attempted > 0) == (0, True)
    follow_guide(release / "docs/guide.md", "c97", service, tmp_path, monkeypatch)
    added = [row["founded"] for row in rows_of("truth-2.csv") if row["cluster_id"] == "c97"]
    assert added == [service.values()["c97"]["founded"]] == ["1984-04-02"]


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
    delivery = unpack_release(tmp_path) / "stream_fusion/service/delivery.py"
    start = "        reports: list[Message] = []\n"
    delivery.write_text(delivery.read_text().replace(start, HOLD.format(tmp_path) + start))
    old = service.worker(**released, env={"PYTHONPATH": str(tmp_path)}).ready()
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
