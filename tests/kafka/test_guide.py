"""Runs the commands of docs/guide.md as they stand there."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.kafka.harness import ONE_THREAD, eventually

DOCS = Path(__file__).parents[2] / "docs"


def guide_commands(docs):
    blocks = re.findall(r"```sh\n(.*?)```", (docs / "guide.md").read_text(), re.DOTALL)
    for block in blocks:
        yield from [block] if "<<" in block else block.splitlines()


def rows_of(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def deciders(service, name):
    return {why["decided_by"] for why in service.fused()[name]["evidence"].values()}


def follow_guide(docs, corrected, service, tmp_path, monkeypatch):
    """Returns what its commands printed."""
    shutil.copytree(docs / "example", tmp_path / "docs/example")
    monkeypatch.chdir(tmp_path)
    environment = os.environ | ONE_THREAD | {"COLUMNS": "120"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    environment |= {"STREAM_FUSION_BROKER": service.broker, "STREAM_FUSION_NAME": service.name}

    def shell(command):
        done = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        return done.stdout

    worker, printed = None, ""
    for command in guide_commands(docs):
        if command.startswith("cd "):
            monkeypatch.chdir(command.split()[1])
        elif command.startswith("stream-fusion worker"):
            assert worker is None or worker.stop() == 0
            worker = service.worker(*shlex.split(command)[2:], label="worker").ready()
        else:
            printed += shell(command)
        if command.startswith("stream-fusion send "):
            eventually(lambda: service.drained() and len(service.fused()) == 120)
        elif command.startswith("stream-fusion send-overrides"):
            eventually(lambda: "override" in deciders(service, corrected))
    return printed


def test_the_guide(service, tmp_path, monkeypatch):
    printed = follow_guide(DOCS, "c83", service, tmp_path, monkeypatch)
    streamed = [json.loads(line) for line in Path("fused.jsonl").read_text().splitlines()]
    assert [{"cluster_id": fused["cluster_id"], **fused["values"]} for fused in streamed] == [
        {name: cell for name, cell in row.items() if cell} for row in rows_of("fused.csv")
    ]
    doubts = [(row["cluster_id"], row["attribute"]) for row in rows_of("sheet.csv")]
    assert len(doubts) == 50 and ("c83", "phone") in doubts
    assert '"phone":"421-555-0147"' in printed
    assert re.search(r"phone: .*%, by the model", printed)
    assert "of 120 entities would change" in printed

    first_model = streamed[0]["model"]
    eventually(lambda: service.fused()["c1"] is None and "merged_from" in service.fused()["c0"])
    eventually(lambda: all(not f or f["model"] != first_model for f in service.fused().values()))
    assert re.search(r"Clusters: .*", printed)[0] in (DOCS / "guide.md").read_text()
    assert len(service.fused()) == 120
    assert service.values()["c83"]["phone"] == "421-555-0147"
    assert deciders(service, "c83") == {"model", "override"}

    stale = service.run("explain", "c83", "--model", "model-1", check=False)
    assert "other models or rules" in stale.stderr
