"""Models and holds in a running service, through the commands and the server."""

import csv
import io
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

import stream_fusion
from stream_fusion.core import limits
from stream_fusion.formats.models.record_model import save_record_model
from stream_fusion.records.holds import Hold
from stream_fusion.samples.customers import Customers, time_of
from tests.support.command_files import lines_of
from tests.support.kafka import harness
from tests.support.kafka.harness import eventually, record
from tests.support.learning import BATCH, precision
from tests.support.server import Server
from tests.support.tools import ROOT
from tests.support.verifier import differences

PERIOD = f"--from {time_of(BATCH[0])} --until {time_of(BATCH[1])}"


def rows_in(printed):
    lines = [line for line in printed.splitlines() if not line.startswith("Note: ")]
    return list(csv.DictReader(io.StringIO("\n".join(lines))))


def write_rows(rows):
    with Path("customers.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def broken_customers(count):
    """Billing switches to cents for a few hours."""
    customers = Customers(count, 0)
    customers.rewrite("billing", 0.6, BATCH, lambda row: {"limit": f"{row['limit']}00"})
    return customers


def expect_like_files(service, options=""):
    harness.run("fuse", "customers.csv", *options.split(), "--out", "fused.jsonl")

    def check():
        assert differences(service.history(), lines_of("fused.jsonl"), has_swapped=True) == []

    eventually(check)


def test_models_and_holds_can_be_set_up_before_any_worker_runs(service, run):
    assert "No worker has run" in run("models list")
    assert "has no model to roll back" in run("models rollback", fails=True)
    assert "has no record model" in run("models get --out got", fails=True)
    assert "neither a folder nor an id" in run("models publish missing", fails=True)
    Path("unsuited.toml").write_text('constraints = ["phone -> town"]')
    refused = run(f"models publish {ROOT}/models/records --config unsuited.toml", fails=True)
    assert "does not suit the config" in refused and rows_in(run("models list")) == []

    assert "is now the current one" in run(f"models publish {ROOT}/models/records")
    assert "was already the current one" in run(f"models publish {ROOT}/models/records")
    assert "The fact model" in run(f"models publish {ROOT}/models/facts --reason Better")
    run("models get --kind fact --out facts")
    facts = stream_fusion.load_fact_model("facts").id
    assert facts == stream_fusion.load_fact_model(ROOT / "models/facts").id
    assert f"The fact model {facts} is withdrawn" in run("models rollback")
    run(f"models publish {facts}")
    assert [(row["kind"], row["state"], row["reason"]) for row in rows_in(run("models list"))] == [
        ("record", "current", ""),
        ("fact", "withdrawn", "Better"),
        ("fact", "current", "Better"),
    ]

    assert "could not be checked" in run("hold crm --from 2026-01-01")
    write_rows([{"cluster_id": "a", "source": "crm", "record_id": 1, "city": "Oslo"}])
    run("send customers.csv")
    assert "Did you mean 'crm'?" in run("hold crmm --from 2026-01-01", fails=True)
    assert "Did you mean 'city'?" in run("hold CRM --from 2026-01-01 --attributes cty", fails=True)
    assert "is not a time" in run("hold crm --from yesterday", fails=True)
    assert "has no hold 'nope'" in run("release nope", fails=True)
    assert "--hold-retention" not in run("hold erp --from 2999-01-01 --force")
    assert [row["source"] for row in rows_in(run("holds"))] == ["crm", "erp"]


@pytest.mark.slow
def test_two_workers_swap_to_a_model_larger_than_a_message_and_back(service, run):
    write_rows(Customers(60, 0).rows())
    small, large = (stream_fusion.train(Customers(100, seed).rows()) for seed in (1, 2))
    save_record_model(small, Path("small"))
    # A released hold has no effect, and its reason makes the model as large as we like.
    reasons = (Random(number).randbytes(300_000).hex() for number in range(4))
    holds = [Hold(reason[:8], "erp", (), 0, 1, "released", reason) for reason in reasons]
    save_record_model(replace(large, holds=tuple(holds)), Path("large"))
    assert Path("large/model.json").stat().st_size > 2 * limits.MESSAGE_BYTES
    Path("fusion.toml").write_text("[golden]")
    config = "--config", Path("fusion.toml").resolve()
    run("models publish small")
    workers = [service.worker(*config) for _ in range(2)]
    run("send customers.csv")
    expect_like_files(service, "--model small")
    eventually(lambda: all(worker.ready().metric("state_bytes") > 0 for worker in workers))

    with closing(Server(service, *config)) as server:
        run("models publish large --reason Retrained")
        expect_like_files(service, "--model large")
        listed = rows_in(run("models list"))
        assert [(row["id"], row["state"]) for row in listed] == [
            (small.id, "replaced"),
            (large.id, "current"),
        ]
        by_model = {fused["model"]: name for name, fused in service.fused().items()}
        assert by_model.keys() == {row["fused_as"] for row in listed}
        unchanged, current = by_model[listed[0]["fused_as"]], listed[1]["fused_as"]
        assert f"model {current}" in run(f"explain {unchanged}")
        assert "other models" in run(f"explain {unchanged} --model small", fails=True)
        assert "0 of 60 entities" in run("compare --new-model large")
        server.ready()
        eventually(lambda: "other models" not in server.get("/entity", cluster_id=unchanged).text)
        for worker in workers:
            assert f"The record model {large.id} was published. Retrained" in worker.log
            assert worker.metric("model_change_time_seconds", id=large.id, reason="Retrained")

    run("models rollback")
    expect_like_files(service, "--model small")
    assert "a vote decides" in run("models rollback")
    expect_like_files(service)
    assert service.dead_letters() == []

    for worker in workers:
        worker.stop()
    run(f"models publish {small.id}")
    assert "have yet to take up" in run(f"explain {unchanged}")


@pytest.mark.slow
def test_a_person_undoes_a_bad_load_and_a_backup_keeps_that(service, run):
    write_rows(broken_customers(60).rows())
    save_record_model(stream_fusion.train(Customers(100, 1).rows()), Path("model"))
    workers = [service.worker("--model", Path("model").resolve()) for _ in range(2)]
    run("send customers.csv")
    expect_like_files(service, "--model model")
    broken = service.values()
    assert "No record of 'billing' has" in run(f"hold billing {PERIOD} --attributes x", fails=True)

    with closing(Server(service)) as server:
        assert server.ready().get("/api/holds").json["items"] == []
        command = f"hold billing {PERIOD} --attributes limit --reason Cents"
        assert "--hold-retention" in run(command)
        (listed,) = rows_in(run("holds"))
        assert (listed["state"], listed["reason"]) == ("open", "Cents")
        assert "1 open hold" in run("models get --out got")
        expect_like_files(service, "--model got")
        fused = service.fused()
        held = [name for name in fused if fused[name]["evidence"]["limit"].get("hold")]
        assert int(listed["changes"]) == len(held)
        name = next(name for name in held if fused[name]["values"] != broken[name])
        assert f"The hold {listed['id']} sets aside" in run(f"explain {name}")

        def last_change():
            return server.get("/api/history", cluster_id=name).json["items"][0]

        eventually(lambda: last_change()["hold"] == listed["id"])
        assert last_change()["why"].startswith(f"The hold {listed['id']} has set aside")
        assert listed["id"] in server.get("/entity", cluster_id=name).text
        served = listed | {"attributes": ["limit"], "changes": len(held)}
        served["chance_wrong"] = float(listed["chance_wrong"])
        eventually(lambda: server.get("/api/holds").json["items"] == [served])
        for worker in workers:
            eventually(lambda w=worker: w.metric("hold_changes", source="billing") == len(held))
            assert f"about {len(held)} changes by billing to limit" in worker.log
        run("backup backup")

        run(f"release {listed['id']}")
        expect_like_files(service, "--model model")
        eventually(lambda: f"{listed['id']} no longer applies" in last_change()["why"])
        run(command)
        expect_like_files(service, "--model got")

    with service.sibling() as new:
        new.run("restore", Path("backup").resolve(), "--partitions", 3)
        new.worker(partitions=None).ready()
        expect_like_files(new, "--model got")
        assert rows_in(new.run("holds").stdout) == [listed]
        assert rows_in(new.run("models", "list").stdout) == rows_in(run("models list"))

    for worker in workers:
        worker.stop()
    service.delete_topic("models")
    assert "lacks the models and holds" in run("backup without")


@pytest.mark.slow
def test_two_workers_catch_a_broken_source_by_themselves(service, run):
    write_rows((customers := broken_customers(400)).rows())
    save_record_model(stream_fusion.train(Customers(200, 1).rows()), Path("model"))
    options = "--model", Path("model").resolve(), "--learning", "watch"
    workers = [service.worker(*options) for _ in range(2)]
    eventually(lambda: all(worker.ready().metric("state_bytes") > 0 for worker in workers))
    run("send customers.csv")
    eventually(lambda: all(worker.metric("holds", state="open") for worker in workers))
    (found,) = rows_in(run("holds"))
    assert (found["source"], found["attributes"]) == ("billing", "limit")
    eventually(lambda: precision(service.values(), customers, "limit") > 0.9)
    assert all("scaled it by a power of ten" in worker.log for worker in workers)

    gone = [{"source": "crm", "record_id": str(n), "deleted": True} for n in range(150)]
    service.produce("records", gone)
    eventually(lambda: any(worker.metric("mass_deletes", source="crm") for worker in workers))
    assert any("'crm' has deleted 150 records" in worker.log for worker in workers)


@pytest.mark.slow
def test_an_earlier_value_is_shown_only_under_a_hold(service, run):
    """It never won, so not even the history has it."""
    worker = service.worker().ready()
    others = [record("a", 1, source, "2026-01-01", city="Oslo") for source in ("erp", "web")]
    service.produce("records", [*others, record("a", 1, "crm", "2026-01-01", city="Hushville")])
    service.expect({"a": {"city": "Oslo"}})
    service.produce("records", record("a", 1, "crm", "2026-02-01", city="Oslo"))
    eventually(lambda: "Hushville" not in json.dumps(service.fused()))

    with closing(Server(service)) as server:

        def shown():
            paths = "/entity", "/history", "/api/entity", "/api/history", "/sources", "/api/review"
            pages = [server.get(path, cluster_id="a").text for path in paths]
            run("review --out sheet.csv")
            return "".join([*pages, run("explain a --all"), Path("sheet.csv").read_text()])

        server.ready().expect("a", {"city": "Oslo"})
        assert "Hushville" not in shown()
        assert server.get("/api/search", q="Hushville").json["items"] == []
        run("hold crm --from 2026-01-15")
        eventually(lambda: "Hushville" in server.get("/entity", cluster_id="a").text)
        assert "Hushville" in run("explain a")
        run("erase a --yes")
        eventually(lambda: b"Hushville" not in server.bytes())
    assert "Hushville" not in worker.log + worker.get("/metrics")[1]
