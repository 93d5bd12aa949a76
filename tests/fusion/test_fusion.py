import random
from functools import cache

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_fusion import fuse, train
from stream_fusion.core.config import Config
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.formats.messages.input_items import to_item
from stream_fusion.fusion import fuser as fusion
from stream_fusion.fusion.changes import OverrideChange, RecordChange, Stamp
from stream_fusion.fusion.evidence import MAX_ALTERNATIVES, MAX_RECORDS
from stream_fusion.fusion.fused import AcceptedFact
from stream_fusion.fusion.fuser import Entity, Fuser
from stream_fusion.library import file_run
from stream_fusion.samples.records import generate_records

SETTINGS = {
    "attributes": {
        "company": {"rule": "longest"},
        "employees": {"rule": "newest"},
        "founded": {"rule": "source_priority", "sources": ["registry"]},
        "tags": {"rule": "union"},
        "tier": {"rule": "most_frequent"},
    },
    "groups": {"address": ["city", "zip"]},
    "facts": {"attributes": {"Based  In": "city"}},
}
CONFIG = parse_config(SETTINGS)


@cache
def model():
    return train(*generate_records(40, seed=0))


def stamp(time):
    return Stamp(time, 0, 0, 0, "")


def entity(*values, name="c1", **rest):
    records = [RecordChange(stamp(n), "crm", str(n), name, row) for n, row in enumerate(values)]
    return Entity(name, records, **rest)


def fact(city, probability=0.9):
    return {"based in": [AcceptedFact(city, probability, ("e1",))]}


VALUES = st.fixed_dictionaries(
    {},
    optional={
        "company": st.sampled_from(["Acme", "ACME", "Acme Inc", None]),
        "city": st.sampled_from(["Austin", "austin", "Boston", "N/A"]),
        "CITY": st.just("Miami"),
        "zip": st.sampled_from(["78701", "02101", 2101]),
        "employees": st.sampled_from([1, 1.0, True, "1", 20]),
        "founded": st.sampled_from(["1990-01-02", "Jan 2, 1990", "1991-01-02"]),
        "phone": st.sampled_from(["555-0100", "5550100", "555-0199", ""]),
        "tags": st.sampled_from([["golf"], ["jazz", "golf"], [], "art"]),
        "tier": st.sampled_from(["A", "B", {"level": 1}]),
    },
)
SOURCES = st.sampled_from(["", "crm", "registry", "web", "unseen"])


@st.composite
def entities(draw, with_facts=True):
    drawn = []
    for name in ("c1", "c2", "c3"):
        claims = draw(st.lists(st.tuples(SOURCES, VALUES), max_size=5))
        records = [
            RecordChange(stamp(time), source, f"{name}-{-time}", name, values)
            for time, (source, values) in enumerate(claims)
        ]
        against = draw(st.sampled_from([None, ["555-0100"]]))
        overrides = [OverrideChange(stamp(0), name, "phone", "555-0123", against)]
        facts = draw(st.sampled_from([{}, fact("Boston")])) if with_facts else {}
        drawn.append(Entity(name, records, overrides * draw(st.booleans()), facts))
    return drawn


@settings(max_examples=40)
@given(entities(), st.booleans(), st.integers())
def test_an_entity_fuses_the_same_alone_in_a_batch_and_in_any_order(batch, learned, seed):
    fuser = Fuser(model() if learned else None, CONFIG)
    shuffle = random.Random(seed).sample
    alone = [
        fuser.fuse([msgspec.structs.replace(e, records=shuffle(e.records, len(e.records)))])[0]
        for e in batch
    ]
    assert msgspec.json.encode(fuser.fuse(batch)) == msgspec.json.encode(alone)


@settings(max_examples=40)
@given(entities(with_facts=False), st.integers())
def test_a_file_fuses_as_the_stream_does_despite_order_replays_and_undone_inserts(batch, seed):
    rows = [to_item(record) for each in batch for record in each.records] * 2
    undone = {"record_id": "x", "cluster_id": "c1", "values": {"city": "Denver", "new": 1}}
    rows += [undone | {"updated_at": 1}, undone | {"updated_at": 2, "deleted": True}]
    random.Random(seed).shuffle(rows)
    overrides = [to_item(override) for each in batch for override in each.overrides]
    streamed = list(filter(None, Fuser(model(), CONFIG).fuse(batch)))
    from_file = fuse(rows, model(), config=SETTINGS, overrides=overrides)
    assert msgspec.json.encode(from_file) == msgspec.json.encode(streamed)


@pytest.mark.parametrize(("is_named", "columns"), [(True, 3), (False, 0)])
def test_unlike_attributes_are_sparse_or_else_fused_in_parts(is_named, columns, monkeypatch):
    batch = [entity({f"a{n}": n, "blank": " "}, name=f"c{n}") for n in range(9)]
    named = {f"a{n}": {"kind": "auto"} for n in range(9) if is_named}
    fuser = Fuser(None, parse_config({"attributes": named}))
    alone, sizes, score = [fuser.fuse([each])[0] for each in batch], [], fuser.scorer.score
    monkeypatch.setattr(fusion, "MAX_BATCH_CELLS", 12)
    monkeypatch.setattr(fuser.scorer, "score", lambda b: sizes.append(len(b.columns)) or score(b))
    assert fuser.fuse(batch) == alone
    assert max(sizes) == columns + is_named


def test_a_file_is_fused_in_parts_to_the_same_result(monkeypatch):
    rows, _ = generate_records(12, seed=1)
    claim = {"relation": "based in", "object": "Oslo"}
    subjects = "b", "c1", "c55", "c9", "d"
    facts = [claim | {"subject": name, "extractor": e} for name in subjects for e in "xy"]
    overrides = [{"cluster_id": name, "attribute": "phone", "value": "1"} for name in subjects]
    whole = fuse(rows, config=SETTINGS, facts=facts, overrides=overrides)
    monkeypatch.setattr(file_run, "MAX_BATCH_ROWS", 7)
    assert fuse(rows, config=SETTINGS, facts=facts, overrides=overrides) == whole
    ids = [fused.cluster_id for fused in whole]
    assert ids == sorted({*subjects, *(row["cluster_id"] for row in rows)})
    assert [f.cluster_id for f in whole if f.values.get("phone") == "1"] == list(subjects)
    assert [f.cluster_id for f in whole if f.facts] == ["b", "c55", "d"]  # Records say otherwise.


def test_values_keep_their_spelling_and_type():
    values = {"zip": " 00501 ", "staff": 12, "public": False, "tags": ["a"], "fax": None, "x": " "}
    [fused] = Fuser(None, Config()).fuse([entity(values)])
    assert msgspec.json.encode(fused.values) == (
        b'{"public":false,"staff":12,"tags":["a"],"zip":"00501"}'
    )
    assert all(0.5 < evidence.confidence < 1 for evidence in fused.evidence.values())


def test_long_lists_are_cut_with_their_totals():
    claims = [{"a": "usual"}] * 5000 + [{"a": n} for n in range(30)]
    evidence = Fuser(None, Config()).fuse([entity(*claims)])[0].evidence["a"]
    assert (len(evidence.records), evidence.records_total) == (MAX_RECORDS, 5000)
    assert (len(evidence.alternatives), evidence.alternatives_total) == (MAX_ALTERNATIVES, 30)
    assert evidence.confidence == round(evidence.confidence, 4) < 1


def test_names_are_brought_to_the_models_spelling_and_others_get_a_vote():
    [fused] = Fuser(model(), Config()).fuse(
        [entity({"City": "Austin"}, {"city": "Austin", "X": 1})]
    )
    deciders = {name: evidence.decided_by for name, evidence in fused.evidence.items()}
    assert deciders == {"X": "vote", "city": "model"}
    assert fused.evidence["city"].records_total == 2


def test_an_entity_needs_a_record_or_a_fact():
    override = OverrideChange(stamp(0), "c1", "city", "Oslo")
    batch = [
        entity(overrides=[override]),
        entity(name="c2", facts=fact("Oslo")),
        entity({}, name="c3"),
    ]
    nothing, from_facts, blank = Fuser(None, Config()).fuse(batch)
    assert nothing is None
    assert (from_facts.values, from_facts.facts) == ({}, fact("Oslo"))
    assert (blank.values, blank.facts) == ({}, {})


def test_a_mapped_fact_fills_or_contests_whatever_its_probability():
    fuser = Fuser(None, parse_config({"facts": SETTINGS["facts"]}))
    [filled] = fuser.fuse([entity({"zip": "1"}, facts=fact("Oslo"))])
    assert filled.values == {"city": "Oslo", "zip": "1"}
    assert filled.evidence["city"].records[0].source == "facts"
    bergen = [{"city": "Bergen"}]
    sure, unsure = [fuser.fuse([entity(*bergen, facts=fact("Oslo", p))])[0] for p in (0.99, 0.6)]
    [other] = sure.evidence["city"].alternatives
    assert {sure.values["city"], other.value} == {"Bergen", "Oslo"}
    assert sure.evidence == unsure.evidence


def test_the_id_covers_what_changes_results_and_no_more():
    same = {"worker": {"port": 1}, "columns": {"source": "s"}}
    assert Fuser(None, parse_config(same)).id == Fuser(None, Config()).id
    fusers = [Fuser(None, Config()), Fuser(model(), Config()), Fuser(None, Config(), "0123abcd")]
    fusers += [Fuser(None, parse_config({name: part})) for name, part in SETTINGS.items()]
    assert len({fuser.id for fuser in fusers}) == len(fusers)
