"""Facts on the stream."""

import json
import signal
import time
from random import Random

import pytest

from stream_fusion.samples.facts import generate_facts
from tests.support.documents import CONFIG, changing_companies, reading
from tests.support.kafka.harness import eventually, record, run
from tests.support.verifier import differences, fact_differences


def fact(extractor, target, relation="city", subject="fb", **more):
    return {
        "extractor": extractor,
        "subject": subject,
        "relation": relation,
        "object": target,
    } | more


def objects(service, subject, relation="city"):
    fused = service.fused().get(subject) or {"facts": {}}
    return [accepted["object"] for accepted in fused["facts"].get(relation, [])]


def test_a_fact_wins_fills_its_attribute_loses_and_is_retracted(service, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('facts = { single_valued = ["city"], attributes = { city = "town" } }')
    worker = service.worker("--config", config).ready()
    claims = [
        fact("e1", "Menlo Park", confidence=0.6),
        fact("e2", "menlo park ", confidence=0.5),
        fact("e3", "Palo Alto", confidence=0.3),
    ]
    service.produce("facts", claims, partition=0)
    service.produce("records", record("fb", 1, name="Facebook"))
    service.expect({"fb": {"name": "Facebook", "town": "Menlo Park"}})
    assert objects(service, "fb") == ["Menlo Park"]
    eventually(lambda: (worker.metric("facts_buffered"), worker.metric("facts_accepted")) == (2, 1))
    assert worker.metric("extractor_reliability", extractor="e1") > 0

    via = {"subject": "fb", "relation": "city", "object": "Menlo Park"}
    steps = [fact(e, "Sequoia", "hosts", "Menlo Park", via=via) for e in ("e1", "e2", "e3")]
    service.produce("facts", steps, partition=0)
    eventually(lambda: objects(service, "Menlo Park", "hosts") == ["Sequoia"])
    assert service.values()["Menlo Park"] == {}

    time.sleep(1.5)
    reruns, emitted = worker.metric("consensus_duration_seconds_count"), len(service.history())
    time.sleep(2)
    assert worker.metric("consensus_duration_seconds_count") == reruns
    assert len(service.history()) == emitted

    label = {"subject": "fb", "relation": "city", "object": "palo alto", "correct": True}
    service.produce("facts", label, partition=0)
    service.expect({"fb": {"name": "Facebook", "town": "Palo Alto"}, "Menlo Park": None})
    service.produce("facts", [claim | {"deleted": True} for claim in claims], partition=0)
    service.expect({"fb": {"name": "Facebook"}, "Menlo Park": None})


def test_facts_past_their_retention_are_dropped(service):
    service.worker("--fact-retention", 5).ready()
    service.produce("facts", [fact("e1", "Oslo"), fact("e2", "Oslo")])
    eventually(lambda: objects(service, "fb") == ["Oslo"])
    service.expect({"fb": None})


@pytest.mark.parametrize("method", [None, "consensus", "classifier"])
def test_two_workers_accept_what_fuse_facts_does(service, tmp_path, method):
    """The later facts move the consensus, and so verdicts on subjects that they do not touch."""
    config, out = tmp_path / "config.toml", tmp_path / "verdicts.jsonl"
    config.write_text(f'facts.method = "{method}"' if method else "")
    earlier = generate_facts(200, 8, seed=3)[0]
    earlier += [row | {"extractor": "e9", "object": f"{row['object']}."} for row in earlier[::9]]
    later = [fact("e1", f"o{n}", "makes", f"w{n % 50}") for n in range(2000)]
    files = [tmp_path / "earlier.jsonl", tmp_path / "later.jsonl"]
    for file, rows in zip(files, (earlier, later), strict=True):
        file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    model = ["models/facts"] if method else []
    options = ["--config", config, *["--fact-model"] * len(model), *model]
    workers = [service.worker(*options) for _ in range(2)]

    def verdicts_of(*given):
        run(
            "fuse-facts",
            *given,
            "--config",
            config,
            *["--model"] * len(model),
            *model,
            "--out",
            out,
        )
        return list(map(json.loads, out.read_text().splitlines()))

    before, after = verdicts_of(files[0]), verdicts_of(*files)
    assert any(old["accepted"] != new["accepted"] for old, new in zip(before, after, strict=False))
    for worker in workers:
        worker.ready()
    for file, verdicts in zip(files, (before, after), strict=True):
        service.run("send-facts", file)
        eventually(lambda wanted=verdicts: fact_differences(service.history(), wanted) == [])

    def totals():
        names = "facts_buffered", "facts_accepted", "consensus_stale_partitions"
        return [sum(worker.metric(name) for worker in workers) for name in names]

    eventually(lambda: totals() == [len(after), sum(line["accepted"] for line in after), 0])
    assert all(worker.metric("facts_accepted") > 0 for worker in workers)


def test_a_stewards_answer_reaches_the_workers(service, tmp_path):
    sheet = tmp_path / "sheet.csv"
    service.worker().ready()
    service.produce("facts", [fact("e1", "Oslo", doc="d1", start=3, end=7), fact("e2", "Oslo")])
    eventually(lambda: objects(service, "fb") == ["Oslo"])
    assert "e1: d1 3-7" in service.run("explain", "fb").stdout
    service.run("review", "--facts", "--out", sheet)
    sheet.write_text(sheet.read_text().replace("Oslo,,", "Oslo,no,"))
    service.run("send-facts", sheet)
    service.expect({"fb": None})


def test_replacing_documents_with_an_earlier_output_keeps_its_facts(service, tmp_path):
    def rows(day, *targets):
        fact = {"subject": "a", "relation": "owns", "doc": "d1", "updated_at": day}
        return [fact | {"object": target, "extractor": e} for target in targets for e in "12"]

    def owned():
        facts = (service.fused().get("a") or {}).get("facts", {})
        return sorted(fact["object"] for fact in facts.get("owns", []))

    service.worker().ready()
    service.produce("facts", rows("2026-02-01", "Elm", "Oak"))
    eventually(lambda: owned() == ["Elm", "Oak"])
    earlier = tmp_path / "earlier.jsonl"
    earlier.write_text("\n".join(map(json.dumps, rows("2026-01-01", "Ash", "Oak"))))
    service.run("send-facts", "--replace-docs", earlier)
    eventually(lambda: owned() == ["Ash", "Oak"])


def test_two_workers_end_equal_to_fuse_after_documents_are_withdrawn_and_replaced(
    service, tmp_path
):
    def written(name, rows):
        (tmp_path / name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return tmp_path / name

    config = tmp_path / "config.toml"
    config.write_text(CONFIG)
    workers = [service.worker("--config", config, "--learning", "off", partitions=4) for _ in "12"]
    for worker in workers:
        worker.ready()
    sent = {"records": [], "facts": []}
    for number, (topic, items) in enumerate(changing_companies(0, 40)):
        sent[topic] += items
        service.produce(topic, items, partition=0)
        if number == 150:
            workers[0].stop(signal.SIGKILL)
            workers[0].start()

    again = {doc: reading(Random(1), "a", doc, 40)[1:] for doc in ("d1", "d2", "d3")}
    files = [written(f"{doc}.jsonl", rows) for doc, rows in again.items()]
    assert "match no fact" not in service.run("send-facts", "--replace-docs", *files).stderr
    for doc, rows in again.items():
        sent["facts"] += [{"extractor": "a", "doc": doc, "deleted": True}, *rows]
    gone = [{"extractor": "a", "doc": doc, "deleted": True} for doc in ("d3", "never read")]
    sent["facts"] += gone
    told = service.run("send-facts", written("gone.jsonl", gone)).stderr
    assert "Retractions that match no fact or label: 1." in told

    records, facts = (written(f"{topic}.jsonl", rows) for topic, rows in sent.items())
    run("fuse", records, "--facts", facts, "--config", config, "--out", tmp_path / "fused.jsonl")
    expected = list(map(json.loads, (tmp_path / "fused.jsonl").read_text().splitlines()))

    def check():
        assert differences(service.history(), expected) == []
        facts_only = sum(worker.metric("facts_only_entities") for worker in workers)
        assert facts_only == sum(not fused["members"] for fused in expected) > 0
        return True

    eventually(check)
    assert all(worker.metric("facts_accepted") > 0 for worker in workers)
    assert sum(worker.metric("matched_retractions_total") for worker in workers) > 0
