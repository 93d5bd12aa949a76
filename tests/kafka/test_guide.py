"""Runs the commands of docs/tutorials/guide.md as they stand there."""

import json
import re
from pathlib import Path

from tests.support.kafka.guide import deciders, follow_guide, rows_of
from tests.support.kafka.harness import eventually

GUIDE = Path(__file__).parents[2] / "docs/tutorials/guide.md"


def test_the_guide(service, tmp_path, monkeypatch):
    printed = follow_guide(GUIDE, "c83", service, tmp_path, monkeypatch)
    streamed = [json.loads(line) for line in Path("fused.jsonl").read_text().splitlines()]
    assert [{"cluster_id": fused["cluster_id"], **fused["values"]} for fused in streamed] == [
        {name: cell for name, cell in row.items() if cell} for row in rows_of("fused.csv")
    ]
    doubts = [(row["cluster_id"], row["attribute"]) for row in rows_of("sheet.csv")]
    assert len(doubts) == 50 and ("c83", "phone") in doubts
    assert '"phone":"421-555-0147"' in printed
    assert re.search(r"phone: .*%, by the model", printed)
    assert "registry,city," in printed
    assert "of 120 entities would change" in printed

    first_model = streamed[0]["model"]
    eventually(lambda: service.fused()["c1"] is None and "merged_from" in service.fused()["c0"])
    eventually(lambda: any(f and f["model"] != first_model for f in service.fused().values()))
    assert re.search(r"Clusters: .*", printed)[0] in GUIDE.read_text()
    assert len(service.fused()) == 120
    assert service.values()["c83"]["phone"] == "421-555-0147"
    assert deciders(service, "c83") == {"model", "override"}

    stale = service.run("explain", "c83", "--model", "model-1", check=False)
    assert "other models or rules" in stale.stderr
