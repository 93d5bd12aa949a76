"""`train` and `evaluate` with `--clusters`, and `compare` with `--truth`."""

import re
from pathlib import Path

import pandas as pd
import pytest

import stream_fusion
from stream_fusion.cli.main import main

EXAMPLE = Path(__file__).parents[2] / "docs/example"
RECORDS, TRUTH = EXAMPLE / "companies.csv", EXAMPLE / "truth.csv"


@pytest.mark.long
def test_clusters_may_come_separately_and_truth_scores_a_comparison(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), "--truth", str(TRUTH)])
        assert not ended.value.code
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    rows = pd.read_csv(RECORDS, dtype=str, keep_default_na=False)
    rows[["cluster_id", "source", "record_id"]].to_csv("run.csv", index=False)
    rows.drop(columns="cluster_id").to_csv("values.csv", index=False)
    apart = "values.csv", "--clusters", "run.csv"

    run("train", *apart, "--out", "m")
    assert stream_fusion.load_model("m").id == stream_fusion.train(RECORDS, TRUTH).id
    assert run("evaluate", *apart, "--model", "m") == run("evaluate", RECORDS, "--model", "m")
    shown = run("compare", RECORDS, "--new-model", "m")
    vote, model = map(float, re.search(r"all +\d+ +([\d.]+)% +([\d.]+)%", shown).groups())
    assert 50 < vote < model
