"""`train`, `train-facts` and `compare` on what a running service holds."""

import json
from pathlib import Path

import pandas as pd
import pytest

import stream_fusion
from stream_fusion.cli.main import main
from stream_fusion.core.config import Config
from stream_fusion.facts.fuser import FactFuser
from tests.support.command_files import lines_of

pytestmark = pytest.mark.slow

MODELS = Path(__file__).parents[2] / "models"


def test_a_service_teaches_and_compares_as_its_files_do(service, run):
    assert "No worker has run" in run("train --out served", fails=True)
    with pytest.raises(SystemExit):
        main(["sample", ".", "--companies", "50"])
    records = pd.read_csv("records.csv", dtype=str, keep_default_na=False)
    records = records.map(lambda cell: cell.removeprefix("'"))
    assigned = records[["cluster_id", "source", "record_id"]].drop_duplicates()
    assigned.to_parquet("run.parquet")
    records.drop(columns="cluster_id").to_excel("values.xlsx", index=False)
    lapsed = {"cluster_id": "c1", "attribute": "zip", "value": "1", "source_values": ["gone"]}
    truth = pd.read_csv("truth.csv", dtype=str)[:20]
    overrides = [
        *(
            {"cluster_id": r.cluster_id, "attribute": "City", "value": r.city}
            for r in truth.itertuples()
        ),
        lapsed,
    ]
    Path("o.jsonl").write_text("\n".join(map(json.dumps, overrides)))
    truth[["cluster_id", "company"]].to_csv("some.csv", index=False)
    for name in "facts.csv", "labels.csv":  # Some are of ids that merge, or that have no record.
        moved = pd.read_csv(name).replace({"subject": {f"c{n}": f"x{n}" for n in range(30)}})
        moved[:: 2 if name == "labels.csv" else 1].to_csv(name, index=False)
    merges = [{"cluster_id": f"x{n}", "merged_into": f"c{n}"} for n in range(20)]
    Path("merges.jsonl").write_text("\n".join(map(json.dumps, merges)))

    worker = service.worker().ready()
    run("send values.xlsx --unclustered")
    assert "no record in any entity" in run("train --out served", fails=True)
    run("send-clusters run.parquet --as-given")
    run("send-clusters merges.jsonl")
    run("send-facts facts.csv")
    run("send-facts labels.csv")
    run("send-overrides o.jsonl")

    assert "took 20 overrides as truth" in run("train --truth some.csv --out served")
    expected = stream_fusion.train("records.csv", truth[["cluster_id", "company", "city"]])
    assert stream_fusion.load_model("served").id == expected.id

    assert "city" in run("evaluate --truth some.csv --model served")  # Only overrides label it.

    run("train-facts --out served-facts")
    learned = (
        stream_fusion.load_fact_model("served-facts"),
        stream_fusion.train_facts("facts.csv", "labels.csv"),
    )
    assert learned[0].learnt
    assert len({FactFuser(each, Config()).id for each in learned}) == 1

    tried = f"--new-model served --new-fact-model {MODELS}/facts"
    pd.concat(map(pd.read_csv, ["facts.csv", "labels.csv"])).to_parquet("claims.parquet")
    shown = run(f"compare {tried} --out served.jsonl")
    files = "records.csv --facts claims.parquet --overrides o.jsonl --clusters merges.jsonl"
    run(f"compare {files} {tried} --out filed.jsonl")
    served, filed = (sorted(lines_of(name), key=str) for name in ("served.jsonl", "filed.jsonl"))
    assert served == filed
    assert any("relation" in row and int(row["cluster_id"][1:]) < 20 for row in served)
    assert "entities would change" in shown
    assert "other models or rules" in run("compare --model served --new-model served", fails=True)

    worker.stop()
    assert "No worker runs" in run("compare --new-model served")
