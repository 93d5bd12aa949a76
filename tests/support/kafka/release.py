"""Releases, from the repository's history."""

import subprocess
import sys

import pytest

from tests.support.tools import ROOT

RELEASE = "4cf8173"  # The first.
LAST_RELEASE = "455897b"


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
