"""Limits, failures and reruns in the entities' table. The laws are in test_laws.py."""

from itertools import count

import pytest
from msgspec.structs import replace

from stream_fusion.core import limits
from stream_fusion.engine.entities import emitting as entities
from stream_fusion.engine.entities.table import has_stale_entities
from stream_fusion.engine.state.forwards import Departure
from stream_fusion.engine.state.store import StoreError
from stream_fusion.facts.schema import Schema
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.formats.messages.input_items import parse_fact, parse_record
from stream_fusion.fusion.accepted import merge_accepted
from stream_fusion.fusion.changes import Stamp
from stream_fusion.fusion.fused import AcceptedFact
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.values.kinds import KINDS
from tests.support.stream import Stream

_clock = count(1)


def stamp():
    return Stamp(next(_clock), 0, 0, 0, "test")


def record(cluster_id, record_id, **values):
    item = {"cluster_id": cluster_id, "record_id": record_id, "values": values}
    return parse_record(item | {"deleted": cluster_id is None}, stamp())


def fact(extractor, target, subject="s", **more):
    item = {"extractor": extractor, "subject": subject, "relation": "owns", "object": target}
    return parse_fact(item | more, stamp())


def rejected(stream):
    return [rejection.reason for rejection in stream.rejections]


def test_a_repeated_record_counts_once_and_a_tie_has_one_winner():
    once = record("a", "r1", name="X")
    stream = (
        Stream().send(once).send(once, once, record("a", 2, name="Y"), record("a", 3, name="Y"))
    )
    assert stream.fused()["a"]["evidence"]["name"]["records_total"] == 2
    assert (stream.values(), stream.outdated) == ({"a": {"name": "Y"}}, 2)
    tie = record("a", 1, name="Berg"), record("a", 2, name="Borg")
    forward, backward = Stream().send(tie[0]).send(tie[1]), Stream().send(tie[1]).send(tie[0])
    assert forward.fused() == backward.fused()
    assert forward.fused()["a"]["evidence"]["name"]["confidence"] == pytest.approx(0.5, abs=0.1)


def test_a_late_change_is_outdated_though_it_dates_a_value():
    late, standing = record("a", 1, city="Bergen"), record("a", 1, city="Oslo")
    stream = Stream().send(standing).send(late)
    assert (stream.values(), stream.outdated) == ({"a": {"city": "Oslo"}}, 1)


def test_an_unchanged_record_emits_nothing_and_a_batch_emits_once():
    stream = Stream(partitions=1).send(record("a", 1, x=1), record("a", 2, x=1))
    stream.send(record("a", 1, x=1))
    assert len(stream.history()) == 1


def test_nothing_deleted_stays_in_the_tables():
    insert = record("a", 1, x="s3cret")
    stream = Stream().send(insert, fact("e1", "h1dden"), fact("e2", "h1dden"))
    stream.rerun()
    assert (b"s3cret" in stream.stored(), b"h1dden" in stream.stored()) == (True, True)
    stream.send(record(None, 1), *(fact(e, "h1dden", deleted=True) for e in ("e1", "e2")))
    stream.send(insert).rerun()
    assert dict(stream.history()) == {"a": None, "s": None}
    assert (b"s3cret" in stream.stored(), b"h1dden" in stream.stored()) == (False, False)


def test_a_full_cluster_refuses_new_records_but_takes_updates(monkeypatch):
    monkeypatch.setattr(limits, "RECORDS_PER_CLUSTER", 2)
    stream = Stream().send(record("a", 1, x=1), record("a", 2, y=2)).send(record("a", 3, z=3))
    stream.send(record("a", 1, x=9))
    assert (stream.values(), rejected(stream)) == ({"a": {"x": 9, "y": 2}}, ["too_many"])
    stream.send(record(None, 2)).send(record("a", 3, z=3))
    assert stream.values() == {"a": {"x": 9, "z": 3}}


def test_only_the_record_that_breaks_a_limit_is_rejected():
    wide = [record("wide", n, **{f"a{n}-{i}": 1 for i in range(200)}) for n in range(3)]
    heavy = [record("heavy", f"h{n}", **{f"a{n}": "x" * 240_000}) for n in range(5)]
    stream = Stream(partitions=1).send(*wide, *heavy, record("fine", "f", x=1))
    assert {key: len(values) for key, values in stream.values().items()} == {
        "wide": 400,
        "heavy": 4,
        "fine": 1,
    }
    assert [(r.what, r.reason) for r in stream.rejections] == [
        (heavy[4], "too_large"),
        (wide[2], "too_many"),
    ]


def test_in_one_batch_a_limit_turns_away_the_last_change_and_not_an_earlier_record(monkeypatch):
    monkeypatch.setattr(limits, "ATTRIBUTES", 2)
    changes = record("a", 1, x=1), record("a", 2, x=1, y=1), record("a", 1, z=1)
    assert Stream(partitions=1).send(*changes).values() == {"a": {"x": 1, "y": 1}}


def test_facts_past_their_limits_are_rejected(monkeypatch):
    monkeypatch.setattr(limits, "FACTS_PER_SUBJECT", 2)
    monkeypatch.setattr(limits, "EXTRACTORS", 2)
    stream = Stream(partitions=1).send(fact("e1", "A"), fact("e2", "A"), fact("e1", "B"))
    stream.send(fact("e3", "A", subject="other"))
    assert rejected(stream) == ["too_many", "too_many"]
    stream.send(fact("e1", "A", deleted=True)).send(fact("e1", "B"))
    assert len(stream.rejections) == 2


def fail_when(monkeypatch, condition, error=ZeroDivisionError):
    real = Fuser.fuse

    def fuse(fuser, entities):
        if any(map(condition, entities)):
            raise error
        return real(fuser, entities)

    monkeypatch.setattr(Fuser, "fuse", fuse)


def test_a_delete_holds_even_if_what_is_left_cannot_be_fused(monkeypatch):
    stream = Stream().send(record("a", 1, x="s3cret"), record("a", 2, y=2))
    fail_when(monkeypatch, lambda entity: len(entity.records) == 1)
    stream.send(record(None, 1))
    assert [(r.what, r.reason) for r in stream.rejections] == [("a", "engine_error")]
    assert b"s3cret" not in stream.stored()
    assert stream.fused() == {}
    assert stream.send(record("a", 3, z=3)).values() == {"a": {"y": 2, "z": 3}}


def test_a_delete_holds_when_the_records_return_is_refused(monkeypatch):
    stream = Stream(partitions=1).send(record("a", 1, x="s3cret"), record("a", 2, y=2))
    fail_when(monkeypatch, lambda entity: any("bad" in r.values for r in entity.records))
    stream.feed("entities", Departure("a", "", "1"), record("a", 1, bad=1))
    assert (stream.values(), rejected(stream)) == ({"a": {"y": 2}}, ["engine_error"])


def test_only_the_provenances_past_a_claims_size_are_rejected(monkeypatch):
    monkeypatch.setattr(limits, "STORED_BYTES", 1000)
    stream = Stream().send(*(fact("e1", "A", doc=f"d{n}") for n in range(30)), fact("e2", "A"))
    assert 10 < len(stream.rejections) < 25
    stream.rerun()
    assert stream.fused()["s"]["facts"]["owns"][0]["extractors"] == ["e1", "e2"]
    stream.send(fact("e1", "A", deleted=True), fact("e2", "A", deleted=True)).rerun()
    assert stream.fused() == {}


def test_a_failing_table_blames_no_message(monkeypatch):
    fail_when(monkeypatch, bool, StoreError)
    with pytest.raises(StoreError):
        Stream().send(record("a", 1, x=1))


def test_a_new_config_reaches_every_entity_across_restarts():
    stream = Stream(partitions=1).send(*(record(f"c{n}", n, x=n) for n in range(1200)))
    config = parse_config({"attributes": {"x": {"rule": "newest"}}})
    for setting in config, None, config:
        stream.restart(config=setting)
        emitted = len(stream.messages(stream.topics.fused))
        while len(stream.messages(stream.topics.fused)) == emitted:
            stream.workers[0].turn()
    stream.restart(config=config)
    stream.settle()
    assert {fused["model"] for fused in stream.fused().values()} == {stream.topology.fuser.id}
    assert not has_stale_entities(*stream.stores("entities"))


def test_a_rerun_does_nothing_when_nothing_changed():
    stream = Stream().send(fact("e1", "A"), fact("e2", "A"))
    assert stream.rerun()
    assert not stream.rerun()
    assert [f["object"] for f in stream.fused()["s"]["facts"]["owns"]] == ["A"]


def test_a_small_move_of_a_probability_is_not_emitted():
    many = [fact(e, "A", subject=f"s{n}") for n in range(200) for e in ("e1", "e2", "e3")]
    stream = Stream().send(*many, *(fact("e1", "B", subject=f"s{n}") for n in range(100)))
    stream.rerun()
    emitted = len(stream.history())
    assert stream.send(fact("e3", "C", subject="another")).rerun()
    assert {key for key, _ in stream.history()[emitted:]} <= {"another"}


def test_a_retraction_reaches_one_provenance_or_all():
    sightings = [fact(e, "A", doc=doc) for e in ("e1", "e2") for doc in ("d1", "d2")]
    stream = Stream().send(*sightings, fact("e1", "A", doc="d1", deleted=True))
    stream.rerun()
    assert stream.fused()["s"]["facts"]["owns"][0]["extractors"] == ["e1", "e2"]
    stream.send(fact("e1", "a ", deleted=True), fact("e2", "A", deleted=True), *sightings).rerun()
    assert stream.fused() == {}


def test_only_facts_before_the_cutoff_expire():
    old, new = ([fact(e, "A", subject=s) for e in ("e1", "e2")] for s in ("old", "new"))
    stream = Stream().send(*old, *new)
    stream.rerun()
    stream.cutoff = new[0].stamp.time
    stream.rerun()
    assert list(stream.fused()) == ["new"]


def test_evidence_is_cut_before_a_record_is_withheld():
    short = [record("a", f"s{n}-{copy}", x=f"{n}") for n in range(11) for copy in range(2)]
    long = [record("a", f"l{n}", x=f"{n} " + "y" * 240_000) for n in range(6)]
    stream = Stream(partitions=1).send(*short, *long, record("a", "secret", pin="s3cret"))
    stream.send(*(record(None, change.record_id) for change in short[2:]))
    stream.send(record(None, "secret"))
    assert (stream.values(), stream.rejections) == ({"a": {"x": "0"}}, [])
    evidence = stream.fused()["a"]["evidence"]["x"]
    assert (evidence["alternatives"], evidence["alternatives_total"]) == ([], 6)


def test_a_record_that_cannot_be_published_does_not_leave_its_old_one(monkeypatch):
    monkeypatch.setattr(limits, "FUSED_BYTES", 1000)
    short = [record("a", n, x="short") for n in range(2)]
    stream = Stream(partitions=1).send(*short, record("a", "long", x="y" * 2000))
    assert stream.values() == {"a": {"x": "short"}}
    stream.send(record(None, 0), record(None, 1))
    assert (stream.values(), rejected(stream)) == ({}, ["too_large"])
    assert stream.emitted_again("a") is None
    assert stream.send(record("a", "long", x="cut")).values() == {"a": {"x": "cut"}}


@pytest.fixture
def fusions(monkeypatch):
    calls = []
    fail_when(monkeypatch, calls.append)
    return calls


def test_changes_past_the_limit_of_attributes_cost_no_fusion(fusions):
    stream = Stream(partitions=1).send(record("a", "wide", **{f"a{n}": 1 for n in range(500)}))
    fusions.clear()
    stream.send(*(record("a", n, **{f"new{n}" if n % 2 else "a0": 1}) for n in range(400)))
    assert (len(fusions), rejected(stream)) == (1, ["too_many"] * 200)
    assert stream.fused()["a"]["evidence"]["a0"]["records_total"] == 201
    stream.send(record("a", "wide", other=1), record("a", 1, new1=1))
    assert stream.values() == {"a": {"a0": 1, "other": 1, "new1": 1}}


def test_changes_past_the_limit_of_size_cost_few_fusions(fusions, monkeypatch):
    monkeypatch.setattr(limits, "FUSED_BYTES", 2000)
    monkeypatch.setattr(entities, "_TRIAL_ROWS", 0)  # As in a large cluster.
    stream = Stream(partitions=1).send(record("a", "first", x=1))
    stream.send(*(record("a", n, **{"y": "z" * 3000} if n % 2 else {"x": 1}) for n in range(400)))
    assert (len(fusions) < 50, rejected(stream)) == (True, ["too_large"] * 200)
    assert stream.fused()["a"]["evidence"]["x"]["records_total"] == 201


def test_a_withheld_entity_takes_the_changes_that_remove_values(monkeypatch):
    monkeypatch.setattr(limits, "FUSED_BYTES", 1000)
    short = [record("a", n, x="short") for n in range(2)]
    stream = Stream().send(*short, record("a", "l", x="y" * 2000), record("a", "s", pin="s3cret"))
    stream.send(record(None, 0), record(None, 1)).send(record("a", "s", other=None))
    assert stream.send(record(None, "l")).values() == {"a": {}}


def test_a_refusal_alone_fuses_nothing(fusions, monkeypatch):
    monkeypatch.setattr(limits, "RECORDS_PER_CLUSTER", 1)
    stream = Stream().send(record("a", 1, x=1)).send(record("a", 2, x=2))
    assert (len(fusions), rejected(stream)) == (1, ["too_many"])


def test_retracted_provenances_make_room(monkeypatch):
    monkeypatch.setattr(limits, "STORED_BYTES", 10_000)
    stream, retraction = Stream(), fact("e1", "A", deleted=True)
    for batch in range(5):
        stream.send(*(fact("e1", "A", doc=f"d{batch}-{n}") for n in range(50)))
        stream.send(replace(retraction, stamp=Stamp.in_log("later", 0, batch, next(_clock))))
    assert stream.rejections == []


def test_a_fact_reached_twice_does_not_turn_on_which_way_is_likelier():
    for first, second in (0.6, 0.61), (0.61, 0.6):
        ways = [
            {"r": [AcceptedFact("x", first, ("e2",))]},
            {"r": [AcceptedFact("X", second, ("e3",))]},
        ]
        assert merge_accepted(ways, Schema()) == {
            "r": [AcceptedFact("X", 0.61, ("e2", "e3"), ("x",))]
        }


@pytest.mark.parametrize(("lone", "winner"), [(0.90, "Y"), (0.92, "Y"), (1, "X")])
def test_of_one_value_decided_apart_a_label_or_more_extractors_win(lone, winner):
    parts = [
        {"r": [AcceptedFact("X", lone, ("e1",))]},
        {"r": [AcceptedFact("Y", 0.91, ("e1", "e2"))]},
    ]
    (kept,) = merge_accepted(parts, Schema(single_valued=frozenset("r")))["r"]
    assert kept.object == winner


@pytest.mark.parametrize("limit", ["STORED_BYTES", "FUSED_BYTES"])
def test_citations_make_way_for_facts(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 3000)
    stream = Stream().send(*(fact("e1", f"o{n}", doc="d" * 500) for n in range(10)))
    stream.rerun()
    listed = stream.fused()["s"]["facts"]["owns"]
    assert [(each["sources"], each["sources_total"]) for each in listed] == [([], 1)] * 10
    assert stream.rejections == []


def test_a_new_source_is_cited_and_a_retracted_one_is_not():
    def cited():
        stream.rerun()
        return [each["doc"] for each in stream.fused()["s"]["facts"]["owns"][0]["sources"]]

    stream = Stream().send(fact("e1", "A", doc="d1"), fact("e2", "A", doc="d2"))
    assert cited() == ["d1", "d2"]
    stream.send(fact("e1", "A", doc="d3"))
    assert cited() == ["d1", "d2", "d3"]
    stream.send(fact("e1", "A", doc="d1", deleted=True))
    assert cited() == ["d3", "d2"]


def test_an_extractor_may_retract_one_spelling_and_keep_another():
    stream = Stream().send(fact("e1", "Oak, Inc."), fact("e1", "Oak Inc"))
    stream.send(fact("e1", "oak,  inc.", deleted=True)).rerun()
    [kept] = stream.fused()["s"]["facts"]["owns"]
    assert (kept["object"], kept["spellings"]) == ("Oak Inc", [])


@pytest.mark.parametrize("texts", [("Oak Inc", "Oak, Inc."), ("Oak, Inc.", "Oak Inc")])
@pytest.mark.parametrize("last", [True, False])
def test_the_latest_label_stands_in_any_spelling(texts, last):
    labels = fact(None, texts[0], correct=not last), fact(None, texts[1], correct=last)
    stream = Stream().send(fact("e1", "Oak Inc."), labels[1]).send(labels[0])
    stream.rerun()
    assert bool(stream.fused()) == last


def test_a_fact_reached_twice_pools_by_its_kind():
    ways = [{"r": [AcceptedFact(text, 0.6, ("e1",))]} for text in ("3.1", "3.10")]
    assert len(merge_accepted(ways, Schema())["r"]) == 1
    assert len(merge_accepted(ways, Schema(kinds={"r": KINDS["version"]}))["r"]) == 2


def test_an_extractor_without_facts_makes_room_for_another(monkeypatch):
    monkeypatch.setattr(limits, "EXTRACTORS", 2)
    stream = Stream(partitions=1).send(fact("e1", "A"), fact("e2", "A"))
    stream.send(fact("e1", "A", deleted=True)).rerun()
    assert stream.send(fact("e3", "A")).rejections == []
