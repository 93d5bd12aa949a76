"""Workers and servers of the releases, replaced by today's."""

import csv
import doctest
import io
import os
import re
import signal
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing, suppress
from operator import itemgetter

import pytest

from deploy.kafka.local_kafka import free_port
from tests.support.kafka.busy_service import BusyService
from tests.support.kafka.faulty_worker import INDEX_MIGRATIONS, MIGRATIONS, faulty
from tests.support.kafka.guide import follow_guide, rows_of
from tests.support.kafka.harness import Service, eventually, record
from tests.support.kafka.release import (
    LAST_RELEASE,
    RELEASE,
    install_release,
    release_command,
    unpack_release,
)
from tests.support.server import TOKENS, Server
from tests.support.verifier import differences

pytestmark = pytest.mark.slow

HOLD = """
        if any(message.topic.endswith(".fused") for message in messages):
            import pathlib, time
            (flag := pathlib.Path("{}", "holding")).touch()
            while flag.exists():
                time.sleep(0.1)
"""

CONFIG = """
constraints = ["zip -> city"]
groups.address = ["city", "zip"]
sources.leads.ignore = ["phone"]
facts.single_valued = ["headquartered_in"]
golden.source = true
"""
IN_FLIGHT = "records", "facts", "internal.locations", "internal.entities"


@pytest.fixture(scope="module")
def old_python(tmp_path_factory):
    return install_release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def released(old_python):
    """Arguments for `Service.worker` that run the first release."""
    return {"command": release_command(old_python.parents[2], old_python)}


def feed_formats(service):
    """Return the formats of the messages that workers have sent to the entities table."""
    starts = (re.match(rb"\[(\d+),", m.value()) for m in service.read("internal.entities"))
    return {int(start[1]) for start in starts if start}


def test_a_busy_service_of_the_first_release_is_upgraded_with_kills(service, released):
    busy = BusyService(service, **released)
    busy.send_two_rounds()
    service.limit_message_size("internal.entities-changelog", 100)
    busy.send(busy.rounds[2])
    eventually(lambda: service.uncommitted("overrides") == 0)
    for worker in busy.old:
        worker.stop(signal.SIGKILL)
    service.limit_message_size("internal.entities-changelog", 2**21)
    assert (service.uncommitted("internal.entities") > 0, feed_formats(service)) == (True, {1})

    busy.upgrade(MIGRATIONS)
    busy.expect_like_files()


def test_a_busy_service_of_the_last_release_is_upgraded_with_kills(service, tmp_path):
    """c1 is joined to c2, c3 is erased, and c4 and c6 are merged into c5 and c7."""
    (release := tmp_path / "release").mkdir()
    command = release_command(unpack_release(release, LAST_RELEASE))
    busy = BusyService(service, command, companies=200, config=CONFIG, session_timeout=10)
    records = [item for items in busy.rounds for item in items["records"]]
    erased = [item for item in records if item["cluster_id"] == "c3"]
    back_under_erased_id = {"records": erased, "facts": true_fact("c3", "Late")}
    busy.rounds[0]["facts"] += true_fact("c3", "Secret") + true_fact("no-records", "Tea")
    busy.rounds[0]["clusters"] = merge(records, "c4", "c5")
    busy.rounds[2]["clusters"] = merge(records, "c6", "c7")

    with closing(Server(service, *busy.options, command=command)) as server:
        busy.send_two_rounds()
        eventually(service.drained)
        expect_served(server.ready(), service)
        for name, value in ("c1", "Corrected"), ("c3", "Secret"):
            override = {"cluster_id": name, "attribute": "company", "value": value, "reason": "Why"}
            assert server.post("/api/overrides", override, TOKENS["first"]).status == 200
        busy.run_old("join", "c1", "c2", "--steward", "second", *service.options)
        busy.run_old("erase", "c3", "--yes", *service.options)
        busy.send(back_under_erased_id)
        eventually(lambda: "Late" in str(service.fused()["c3"]))  # The upgrade must remove this.
        eventually(service.drained)
        expect_served(server, service)
        history, activity = history_of(server, service.fused()), activity_of(server)

        # Until the first worker's session ends, what the second forwards to it stays in flight.
        busy.old[0].stop(signal.SIGKILL)
        busy.send(busy.rounds[2])
        eventually(lambda: all(map(service.uncommitted, IN_FLIGHT)))
        busy.old[1].stop(signal.SIGKILL)
    assert all(map(service.uncommitted, IN_FLIGHT))
    assert (feed_formats(service), index_format(server)) == ({2}, 1)
    service.run("backup", tmp_path / "backup")  # The changelog advises this before the upgrade.

    busy.upgrade(fault for fault in MIGRATIONS if fault != "die-while-copying")  # That is format 1.
    busy.send(back_under_erased_id)
    busy.expect_like_files()
    busy.expect_golden_like_files()
    stored = {m.key(): m.value() for m in service.read("internal.entities-changelog")}
    assert [key for key, value in stored.items() if b'"Late"' in (value or b"")] == []
    fused = service.fused()
    assert [fused[name] for name in ("c1", "c3", "c4", "c6")] == [None] * 4
    assert [fused[name]["merged_from"] for name in ("c2", "c5", "c7")] == [["c1"], ["c4"], ["c6"]]
    expect_restored_alike(busy, tmp_path / "backup")

    for fault, format_left in zip(INDEX_MIGRATIONS, (1, 2), strict=True):
        how = faulty(fault)
        options = *service.options, "--data-dir", server.data_dir, "--port", str(free_port())
        died = subprocess.run(
            [*how["command"], "serve", *options], env=os.environ | how["env"], timeout=90
        )
        assert (died.returncode, index_format(server)) == (9, format_left)
    with closing(Server(service, *busy.options)) as server:
        expect_served(server.ready(), service)
        assert server.get("/api/entity", cluster_id="c1").json["cluster_id"] == "c2"
        assert server.get("/api/entity", cluster_id="c3").status == 404
        assert (found(server, "Corrected"), found(server, "Secret")) == ({"c2"}, set())
        eventually(lambda: b"Secret" not in server.bytes())
        del history["c3"]
        for name, changes in history_of(server, history).items():
            assert changes[: len(history[name])] == history[name]
        assert sum(map(len, history.values())) > 1000
        assert {"correct", "accept", "join", "erase"} <= {row[2] for row in activity}
        # The label that came back under the erased id is dropped, after a delay.
        assert [row for row in activity - activity_of(server) if "Late" not in row] == []


def expect_restored_alike(busy, backup):
    """A new service, from the backup and the input since, ends like the upgraded one."""
    (folder := busy.folder / "restored").mkdir()
    with closing(Service(busy.service.broker, folder)) as restored:
        restored.run("restore", backup)
        busy.service.forward_input(backup, restored)
        restored.worker(*busy.options, partitions=None)
        expected = list(filter(None, busy.service.fused().values()))

        def check():
            problems = differences(restored.history(), expected)
            assert not problems, f"{len(problems)} wrong: {problems[:3]}"

        eventually(check)


def true_fact(subject, text):
    """Return an extraction and its label, since a label alone publishes nothing."""
    fact = {"subject": subject, "relation": "likes", "object": text}
    return [fact | {"extractor": "e"}, fact | {"correct": True}]


def merge(records, name, survivor):
    """Return the items of the clusters topic that merge one entity into another."""
    members = {(r["source"], r["record_id"]) for r in records if r["cluster_id"] == name}
    moves = [{"source": s, "record_id": r, "cluster_id": survivor} for s, r in sorted(members)]
    return [*moves, {"cluster_id": name, "merged_into": survivor}]


def index_format(server):
    with closing(sqlite3.connect(next(server.data_dir.rglob("index.sqlite")))) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def expect_served(server, service):
    """Wait until the server has each entity as the fused topic does, and finds it by its values."""

    def check():
        live = {name: fused for name, fused in service.fused().items() if fused}
        status = server.get("/api/status").json
        assert (status["entities"], status["lag_messages"]) == (len(live), 0)
        for name, fused in live.items():
            assert server.get("/api/entity", cluster_id=name).json == fused
            assert name in found(server, fused["values"].get("company", name))

    eventually(check)


def found(server, query):
    return {
        hit["cluster_id"] for hit in server.get("/api/search", q=query, limit=1000).json["items"]
    }


def history_of(server, names):
    """Return each entity's changes, the earliest first."""
    fields = itemgetter("at", "version", "attribute", "from", "to", "decided_by", "confidence")
    pages = {name: server.get("/api/history", cluster_id=name, limit=1000).json for name in names}
    return {name: list(map(fields, page.get("items", [])))[::-1] for name, page in pages.items()}


def activity_of(server):
    """Count the rows of the export, in the columns that the last release had."""
    fields = itemgetter(
        "at", "steward", "action", "cluster_id", "from", "attribute", "value", "records", "reason"
    )
    return Counter(map(fields, csv.DictReader(io.StringIO(server.get("/activity.csv").text))))


@pytest.mark.parametrize(
    ("commit", "name", "attribute", "value"),
    [(RELEASE, "c97", "founded", "1984-04-02"), (LAST_RELEASE, "c83", "phone", "421-555-0147")],
)
def test_the_released_guide_and_library_examples_still_run(
    service, tmp_path, monkeypatch, commit, name, attribute, value
):
    """Each guide corrects one cell."""
    (release := tmp_path / "release").mkdir()
    monkeypatch.chdir(unpack_release(release, commit))
    failed, attempted = doctest.testfile("docs/library.md", module_relative=False)
    assert (failed, attempted > 0) == (0, True)
    printed = follow_guide(release / "docs/guide.md", name, service, tmp_path, monkeypatch)
    assert service.values()[name][attribute] == value
    if commit == RELEASE:
        assert [r[attribute] for r in rows_of("truth-2.csv") if r["cluster_id"] == name] == [value]
    else:
        assert re.search(r"Clusters: .*", printed)[0] in (release / "docs/guide.md").read_text()
        eventually(lambda: service.fused()["c1"] is None and "merged_from" in service.fused()["c0"])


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
    service, old_python, tmp_path
):
    """The old one is paused with a fused record in hand, and wakes after a newer one is out."""
    delivery = unpack_release(tmp_path) / "stream_fusion/service/delivery.py"
    start = "        reports: list[Message] = []\n"
    delivery.write_text(delivery.read_text().replace(start, HOLD.format(tmp_path) + start))
    old = service.worker(command=release_command(tmp_path, old_python)).ready()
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
