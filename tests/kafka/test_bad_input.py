"""What cannot be used is kept in the dead-letter topic, and the worker goes on."""

import base64
import json

from stream_fusion.core import limits
from tests.support.kafka.faulty_worker import faulty
from tests.support.kafka.harness import eventually, record


def letters_once(service, count):
    eventually(lambda: len(service.dead_letters()) >= count)
    return service.dead_letters()


def test_bad_messages_become_dead_letters(service):
    worker = service.worker().ready()
    bad = [b"{oops", b"\xff\xfe", b"[1]", b'{"record_id": "1", "values": {"pin": "9731"}}', None]
    messages = [record("a", 1, x=1), *bad, record("b", 2, x=2)]
    service.produce("records", *messages, partition=1, key=b"k", headers={"trace": "t"})
    mixed = [record("c", 3, x=3), record("c", 4, updated_at="2999-01-01", x=4)]
    service.produce("records", mixed, partition=1, headers=[(b"not \xe9 UTF-8", b"")])
    service.expect({"a": {"x": 1}, "b": {"x": 2}, "c": {"x": 3}})

    letters = letters_once(service, 6)
    assert [(letter["offset"], letter["reason"]) for letter in letters] == [
        (1, "not_json"),
        (2, "not_json"),
        (3, "bad_field"),
        (4, "missing_field"),
        (5, "empty"),
        (7, "future_time"),
    ]
    assert {(letter["topic"], letter["partition"]) for letter in letters} == {
        (service.topic("records"), 1)
    }
    assert (letters[0]["value"], letters[0]["key"]) == ("{oops", "k")
    assert letters[0]["headers"] == [{"name": "trace", "value": "t"}]
    assert base64.b64decode(letters[1]["value_base64"]) == b"\xff\xfe"
    assert (json.loads(letters[5]["value"]), letters[5]["item"]) == (mixed[1], 1)
    assert worker.metric("dead_letters_total") == 6
    assert worker.running
    assert "9731" not in worker.log
    assert len(service.run("tail", "--dead-letters", "--no-follow").stdout.splitlines()) == 6

    service.produce("internal.entities", b"stray")
    assert letters_once(service, 7)[-1]["reason"] == "not_internal"


def test_a_message_too_large_for_one_dead_letter_is_split(service):
    worker = service.worker().ready()
    huge = b"\x01" * (limits.MESSAGE_BYTES + 1)
    service.produce("records", huge, b"[" * 100_000, record("a", 1, x=1), partition=0)
    service.expect({"a": {"x": 1}})
    *parts, deep = service.dead_letters()
    assert [part["part"] for part in parts] == list(range(1, parts[0]["parts"] + 1))
    whole = json.loads(b"".join(base64.b64decode(part["letter_base64"]) for part in parts))
    assert (whole["reason"], whole["value"].encode()) == ("too_large", huge)
    assert deep["reason"] == "too_deep"
    assert worker.running


def test_a_cluster_larger_than_a_kafka_message_survives_a_restore(service):
    first = service.worker().ready()
    records = [
        record("big", n, city="Oslo" if n % 3 else "Bergen", note="x" * 150) for n in range(10_000)
    ]
    service.produce("records", *(records[n : n + 500] for n in range(0, 10_000, 500)))

    def supporters():
        return (service.fused().get("big") or {"evidence": {}})["evidence"].get("city", {})

    eventually(lambda: supporters().get("records_total") == 6666)
    assert first.stop() == 0
    second = service.worker().ready()
    service.produce("records", record("big", 0, city="Oslo"))
    eventually(lambda: supporters()["records_total"] == 6667)
    assert second.metric("restored_messages_total", table="entities") >= 10_000
    assert service.dead_letters() == []


def test_a_secret_leaves_an_entity_whose_evidence_has_outgrown_a_message(service):
    service.worker().ready()
    short = [record("a", f"s{n}-{m}", f"s{m}", x=f"{n}") for n in range(11) for m in range(2)]
    long = [record("a", f"l{n}", x=f"{n} " + "y" * 240_000) for n in range(6)]
    secret = record("a", "secret", pin="s3cret")
    service.produce("records", [*short, secret], *long, partition=0)
    eventually(service.drained)
    assert service.values()["a"]["pin"] == "s3cret"
    service.produce("records", [each | {"deleted": True} for each in short[2:]], partition=0)
    eventually(service.drained)
    service.produce("records", secret | {"deleted": True}, partition=0)
    service.expect({"a": {"x": "0"}})
    assert service.dead_letters() == []


def test_other_clusters_go_on_beside_thousands_of_refusals(service):
    service.worker(partitions=1).ready()
    wide = [record("wide", n, **{f"a{n % 500}": 1}) for n in range(10_000)]
    changes = [record("wide", n, **{f"a{n % 500}": 2} | {f"b{n}": 1}) for n in range(0, 5000, 2)]
    changes += [record("wide", n, **{f"a{n % 500}": 2}) for n in range(1, 5000, 2)]
    changes.sort(key=lambda change: change["record_id"])
    service.produce("records", wide[:5000], wide[5000:], changes, record("other", "o", x=1))
    eventually(lambda: service.values().get("other") == {"x": 1})
    assert [letter["reason"] for letter in letters_once(service, 2500)] == ["too_many"] * 2500
    eventually(lambda: len(service.values().get("wide") or ()) == 500)


def test_an_exception_in_the_engine_costs_only_its_message(service):
    worker = service.worker(**faulty("engine")).ready()
    poison = record("a", 2, y="poison pill")
    service.produce("records", [record("a", 1, x=1), poison, record("b", 3, x=3)])
    service.expect({"a": {"x": 1}, "b": {"x": 3}})
    (letter,) = letters_once(service, 1)
    assert (letter["reason"], letter["topic"]) == ("engine_error", service.topic("records"))
    assert json.loads(letter["value"])["values"] == poison["values"]
    service.produce("records", record("a", 4, z=4))
    service.expect({"a": {"x": 1, "z": 4}, "b": {"x": 3}})
    assert "poison pill" not in worker.log + letter["detail"]


def test_long_runs_of_combining_marks_are_fused_and_ties_go_to_one_record(service):
    marks = {"tibetan": "\u0f73" * 85_000, "alternating": "a" + "\u0301\u0316" * 60_000}
    names = record("c", 1, first="Ida", last="Moe"), record("c", 2, "erp", first="Moe", last="Ida")
    service.worker().ready()
    service.produce("records", *(record(name, name, x=text) for name, text in marks.items()), names)
    eventually(lambda: service.values().keys() == {*marks, "c"})
    assert {name: service.values()[name]["x"] for name in marks} == marks
    assert (set(service.values()["c"].values()), service.dead_letters()) == ({"Ida", "Moe"}, [])
