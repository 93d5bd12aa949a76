import datetime
import doctest
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import stream_fusion
from stream_fusion.formats.config.config_file import parse_config

ROOT = Path(__file__).parents[2]


def test_the_manuals_examples(monkeypatch):
    monkeypatch.chdir(ROOT)
    failed, attempted = doctest.testfile("docs/how-to/library.md", module_relative=False)
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize("page", ["reference/config.md", "how-to/own-topics.md"])
def test_the_manuals_configs_are_valid(page):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    whole, *_ = [parse_config(tomllib.loads(example)) for example in examples]
    assert whole.topics


def test_every_public_name_exists_and_none_is_imported_early():
    assert [getattr(stream_fusion, name).__name__ for name in stream_fusion.__all__] == (
        stream_fusion.__all__
    )
    check = "import sys, stream_fusion; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_cells_as_data_frames_hold_them():
    row = {"cluster_id": np.int64(1), "staff": np.float64(12), "fax": float("nan")}
    [fused] = stream_fusion.fuse([row | {"founded": datetime.date(1990, 4, 29)}])
    assert (fused.cluster_id, fused.values) == ("1", {"founded": "1990-04-29", "staff": 12.0})


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"city": "Oslo"}, "cluster_id is missing"),
        ({"cluster_id": "c", "a": print}, "no JSON form"),
    ],
)
def test_a_bad_row_is_named(row, message):
    with pytest.raises(stream_fusion.FusionError, match=f"records, row 2: .*{message}"):
        stream_fusion.fuse([{"cluster_id": "c1"}, row])
