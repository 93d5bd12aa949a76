import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def tool(name):
    return shutil.which(name) or pytest.skip(f"This needs {name} on the PATH: see .ci/run.")


def output(name, *arguments, **how):
    done = subprocess.run([tool(name), *arguments], capture_output=True, text=True, **how)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
