"""The project's metadata, from pyproject.toml."""

import tomllib

from tests.support.tools import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
