"""`backup` and `restore`. test_soak.py restores a busy service, on a second broker too."""

import json
import shutil
import subprocess
import sys

import pytest

from stream_fusion.backup.repartition import VERSION_STEP
from tests.support.kafka.harness import eventually, record

pytestmark = pytest.mark.slow

# The real command, which is killed in the middle of the transaction that would finish it.
INTERRUPTED = """
import os
from stream_fusion.cli.main import main
from stream_fusion.backup import restoring
restoring.offset_messages = lambda *_: os._exit(9)
main()
"""


def test_all_that_the_service_knows_is_restored(service, tmp_path):
    service.create_topic("crm", 1)
    (config := tmp_path / "fusion.toml").write_text(
        f'[[topics]]\ntopic = "{service.topic("crm")}"\nsource = "db"\n'
    )
    service.worker("--config", config).ready()
    service.produce("crm", {"id": 1, "cluster_id": "own", "x": "first"})
    service.produce("records", [record(name, name, x=name) for name in "abcde"])
    service.produce("records", record("a", "a", updated_at="2026-02-01", x="February"))
    deleted = {"source": "crm", "record_id": "e", "deleted": True, "updated_at": "2026-02-01"}
    service.produce("records", deleted)
    service.produce("overrides", {"cluster_id": "b", "attribute": "y", "value": "set"})
    fact = {"subject": "c", "relation": "in", "object": "Oslo"}
    service.produce("facts", fact | {"extractor": "e"}, fact | {"correct": True})
    service.run("join", "c", "b", "--reason", "One company")
    service.produce("overrides", {"cluster_id": "b", "attribute": "y", "value": "set on both"})
    eventually(lambda: service.values()["b"].get("y") == "set on both")
    service.run("erase", "d", "--yes")
    eventually(lambda: bool(service.fused()["b"]["facts"]))
    before = {name: fused for name, fused in service.fused().items() if fused}
    service.run("backup", backup := tmp_path / "backup")
    assert {path.stat().st_mode & 0o077 for path in [backup, *backup.iterdir()]} == {0}
    assert "is not empty" in service.run("backup", backup, check=False).stderr
    assert "is in use on this cluster" in service.run("restore", backup, check=False).stderr
    service.produce("crm", {"id": 2, "cluster_id": "later", "x": "second"})

    with service.sibling() as new:
        options = backup, "--partitions", 3
        command = [sys.executable, "-c", INTERRUPTED, "restore", *options, *new.options]
        assert subprocess.run(list(map(str, command))).returncode == 9
        assert "has not finished" in new.worker("--config", config, partitions=None).refusal()
        assert "--partitions 3" in new.run("restore", backup, check=False).stderr
        assert "is restored" in new.run("restore", *options).stdout
        assert "already restored" in new.run("restore", *options).stdout
        worker = new.worker("--config", config, partitions=None).ready()
        # Older than a stored value, older than a delete, and erased.
        late = [record(name, name, updated_at="2026-01-01", x="late") for name in "aed"]
        new.produce("records", [*late, record("f", "f", x="f")])
        values = {name: fused["values"] for name, fused in before.items()}
        values |= {"later": {"x": "second"}, "f": {"x": "f"}}
        eventually(lambda: {name: own for name, own in new.values().items() if own} == values)
        for name, fused in before.items():
            assert new.fused()[name] | {"version": 0} == fused | {"version": 0}
        assert min(fused["version"] for _, fused in new.history() if fused) > VERSION_STEP
        assert worker.metric("messages_in_total") == 2  # The user's topic goes on where it was.
        assert new.run("decisions").stdout == service.run("decisions").stdout
        new.run("join", "c", "b", "--lift")
        eventually(lambda: bool(new.fused()["c"] and new.fused()["c"]["facts"]))
        # The overrides topic is empty, so only the restored state knows what was replaced.
        eventually(lambda: [new.values()[name].get("y") for name in "bc"] == ["set", None])
        assert new.dead_letters() == []


def damage_manifest(folder, **fields):
    manifest = folder / "backup.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | fields))


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-1])


DAMAGE = {
    "backup.json is missing": lambda folder: (folder / "backup.json").unlink(),
    "backup.json is missing or damaged": lambda folder: (folder / "backup.json").write_text("{"),
    "locations.msgpack.gz is missing": lambda folder: (folder / "locations.msgpack.gz").unlink(),
    "entities.msgpack.gz is missing, cut": lambda folder: cut_short(folder / "entities.msgpack.gz"),
    "newer release": lambda folder: damage_manifest(folder, format=99),
}


@pytest.fixture
def pinned(request, tmp_path):
    """A backup of format 1, of a service with two entities, an override and a fact."""
    return shutil.copytree(request.path.with_name("backup-1"), tmp_path / "backup")


@pytest.mark.parametrize("cause", DAMAGE)
def test_an_incomplete_backup_is_refused_before_anything_is_made(service, pinned, cause):
    DAMAGE[cause](pinned)
    refused = service.run("restore", pinned, check=False)
    assert (refused.returncode, cause in refused.stderr) == (1, True)
    with service.admin() as admin:
        assert [topic for topic in admin.list_topics() if service.name in topic] == []


def test_a_backup_of_format_1_is_restored(service, pinned):
    service.run("restore", pinned)
    service.worker()
    service.expect({"a": {"x": "set"}, "b": {"x": 2}})
    assert service.fused()["b"]["facts"]["in"][0]["object"] == "Oslo"


def test_a_name_that_no_worker_has_run_as_is_not_backed_up(service, tmp_path):
    assert "No worker has run" in service.run("backup", tmp_path / "b", check=False).stderr
    assert list((tmp_path / "b").iterdir()) == []
