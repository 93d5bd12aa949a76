"""The stewards' commands, against one worker."""

import json
import re
from pathlib import Path

from stream_fusion.client import topic_io as clients
from tests.support.command_files import fill_in, lines_of, rows_of
from tests.support.kafka.harness import eventually, record


def send(run, rows, options="", **how):
    Path("o.csv").write_text(f"cluster_id,attribute,value\n{rows}")
    return run(f"send-overrides o.csv {options}", **how)


def sent(service):
    return [item for message in service.read("overrides") for item in json.loads(message.value())]


def test_overrides_are_sent_before_any_worker_has_run(service, run):
    printed = send(run, "a,city,Oslo")
    assert "No worker has run" in printed
    assert "No worker has run" in run("export-truth --out truth.csv", fails=True)
    service.create_topic("records", 1)
    service.produce("records", record("a", 1, name="Ann"))
    assert "Did you mean 'name'?" in send(run, "a,nmae,Anne", fails=True)
    send(run, "a,Name,Anne")
    assert sent(service) == [
        {"cluster_id": "a", "attribute": "city", "value": "Oslo"},
        {"cluster_id": "a", "attribute": "Name", "value": "Anne"},
    ]


def test_overrides_are_sent_reviewed_explained_and_exported(service, run, monkeypatch):
    def cities():
        return {name: values["city"] for name, values in service.values().items() if values}

    def listed():
        run("review --below 0 --out sheet.csv")
        return [(row["cluster_id"], row["decided_by"]) for row in rows_of("sheet.csv")]

    worker = service.worker().ready()
    rows = [("k1", "Oslo"), ("k2", "Bath"), ("d", "Denver"), ("e", "Denver"), *[("s", "York")] * 4]
    service.produce("records", [record(name, n, city=city) for n, (name, city) in enumerate(rows)])
    service.produce("clusters", {"cluster_id": "old", "merged_into": "k2"})
    eventually(lambda: len(cities()) == 5 and "merged_from" in service.fused()["k2"])
    service.produce("fused", None, key=b"")

    refusal = send(run, "k1,city,Rome\nk1,ctiy,Rome", fails=True)
    assert "Did you mean 'city'? To add it on purpose, give --new-attribute ctiy" in refusal
    assert sent(service) == []
    printed = send(
        run,
        "k1,city,Rome\nd,city,Denver\ns,city,Hull\nold,tier,gold\nnobody,city,Bern",
        "--steward kim --reason audit --new-attribute tier",
    )
    assert "'old' has merged into 'k2'" in printed
    assert "wait for entities that do not exist: 'nobody'." in printed
    made_on = [[ref["record_id"] for ref in item.get("records", ())] for item in sent(service)]
    assert made_on == [["0"], ["2"], ["4", "5", "6", "7"], ["1"], []]
    service.produce("overrides", {"cluster_id": "e", "attribute": "city", "value": "Denver"})
    service.produce("overrides", {"cluster_id": "old", "attribute": "size", "value": 3})
    eventually(lambda: cities()["s"] == "Hull" and len(service.values()["k2"]) == 3)
    eventually(service.drained)
    assert listed() == []

    moves = {0: "k2", 1: "k1", 6: "t", 7: "t"}
    service.produce(
        "clusters", [{"source": "crm", "record_id": n, "cluster_id": c} for n, c in moves.items()]
    )
    service.produce("records", [record("d", 2, city="Boston"), record("e", 3, city="Boston")])
    now = {"k1": "Bath", "k2": "Rome", "d": "Denver", "e": "Denver", "s": "York", "t": "York"}
    first = [("s", "suspended override"), ("d", "override"), ("e", "override")]
    eventually(lambda: service.drained() and cities() == now and listed() == first)
    assert "in s: crm/4, crm/5; in t: crm/6, crm/7" in rows_of("sheet.csv")[0]["problem"]

    shown = run("explain old")
    assert "'old' has merged into 'k2'" in shown
    assert re.search(r"Records: crm/0\nMerged into it: old\n", shown)
    assert re.search(r"city: Rome .*\nSteward: kim\nTime: 2\S+Z\nReason: audit", shown)
    assert '"cluster_id":""' not in run("tail --no-follow")

    run("export-truth --out truth.jsonl")
    truth = {line["cluster_id"]: line["values"] for line in lines_of("truth.jsonl")}
    assert truth == {
        "k1": {"tier": "gold"},
        "k2": {"city": "Rome", "size": 3},
        **{name: {"city": "Denver"} for name in "de"},
        "nobody": {"city": "Bern"},
    }
    Path("r.csv").write_text("cluster_id,source,record_id,city\nx,crm,0,Oslo\ny,crm,4,York\n")
    run("export-truth --records r.csv --out truth.jsonl")
    truth = {line["cluster_id"]: line["values"] for line in lines_of("truth.jsonl")}
    assert (truth["x"], truth["y"]) == ({"city": "Rome"}, {"city": "Hull"})

    assert "Wrote 7 overrides" in run("export-overrides --out all.jsonl")
    exported = lines_of("all.jsonl")
    assert "follow those records" in run("send-overrides all.jsonl")
    assert exported in [json.loads(message.value()) for message in service.read("overrides")]

    fill_in("sheet.csv", {"put_on": "t"}, {"confirmed": "x"}, {"lift": "x"})
    run("send-overrides sheet.csv")
    Path("sheet.csv").unlink()
    eventually(lambda: service.drained() and cities() == now | {"t": "Hull", "e": "Boston"})
    eventually(lambda: listed() == [("t", "override")])
    assert service.dead_letters() == []

    assert worker.stop() == 0
    run("export-truth --out truth.jsonl")
    send(run, "k1,city,Bonn")
    monkeypatch.setattr(clients, "_WORKER_SECONDS", 0)
    assert "overrides could be missing" in run("export-truth --out truth.jsonl", fails=True)
