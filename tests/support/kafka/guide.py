"""Runs the commands of docs/tutorials/guide.md."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.kafka.harness import ONE_THREAD, eventually


def guide_commands(guide):
    blocks = re.findall(r"```sh\n(.*?)```", guide.read_text(), re.DOTALL)
    for block in blocks:
        yield from [block] if "<<" in block else block.splitlines()


def rows_of(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def deciders(service, name):
    return {why["decided_by"] for why in service.fused()[name]["evidence"].values()}


def follow_guide(guide, corrected, service, tmp_path, monkeypatch):
    """Returns what its commands printed."""
    docs = next(folder for folder in guide.parents if folder.name == "docs")
    shutil.copytree(docs / "example", tmp_path / "docs/example")
    monkeypatch.chdir(tmp_path)
    environment = os.environ | ONE_THREAD | {"COLUMNS": "120"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    environment |= {"STREAM_FUSION_BROKER": service.broker, "STREAM_FUSION_NAME": service.name}

    def shell(command):
        done = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        return done.stdout

    worker, printed, learning = None, "", {"STREAM_FUSION_LEARNING": "watch"}
    for command in guide_commands(guide):
        if command.startswith("cd "):
            monkeypatch.chdir(command.split()[1])
        elif command.startswith("stream-fusion worker"):
            assert worker is None or worker.stop() == 0
            worker = service.worker(*shlex.split(command)[2:], label="worker", env=learning).ready()
        elif command == "stream-fusion holds":
            eventually(lambda: ",open," in shell("stream-fusion holds"))
            printed += shell(command)
        else:
            printed += shell(command)
        if command.startswith("stream-fusion send "):
            eventually(lambda: service.drained() and len(service.fused()) == 120)
        elif command.startswith("stream-fusion send-overrides"):
            eventually(lambda: "override" in deciders(service, corrected))
    return printed
