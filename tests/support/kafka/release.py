"""Releases, from the repository's history."""

import subprocess
import sys

import pytest

from tests.support.tools import ROOT

RELEASE = "4cf8173"  # The first.
LAST_RELEASE = "455897b"

# A script's folder comes before PYTHONPATH and installed packages, where today's code may be.
LAUNCHER = """
from pathlib import Path

import stream_fusion
from stream_fusion.cli.main import main

assert Path(stream_fusion.__file__).parents[1].samefile(Path(__file__).parent), "Not the release."
if __name__ == "__main__":
    main()
"""


def unpack_release(folder, commit=RELEASE):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        pytest.skip("This needs the repository's history.")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def install_release(folder):
    """With the dependencies that it pinned. Returns its Python."""
    python = unpack_release(folder) / ".venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", folder / ".venv"], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", folder], check=True)
    return python


def release_command(folder, python=sys.executable):
    """Return the command that runs the source in this folder, on the libraries of this Python."""
    (launcher := folder / "launcher.py").write_text(LAUNCHER)
    return [python, launcher]
