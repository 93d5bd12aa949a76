"""Facts and records meet in one decision."""

from pathlib import Path

import pytest

from stream_fusion import fuse, fuse_facts
from tests.support.fact_claims import accepted, document

CONFIG = {"facts": {"attributes": {"ceo": "ceo", "boss": "ceo"}}}
MODEL = Path(__file__).parents[2] / "models" / "records"
# Other subjects, on which the three extractors agree.
USUAL = [row for number in range(20) for row in document("X", subject=f"other{number}")]


def record(value, date=None, source="crm", cluster_id="c"):
    ids = {"cluster_id": cluster_id, "source": source, "record_id": cluster_id}
    return ids | {"updated_at": date, "ceo": value}


def fused(records, facts, config=CONFIG, **more):
    found = fuse(
        records or [record("Z", cluster_id="z")], facts=USUAL + facts, config=config, **more
    )
    return next((one for one in found if one.cluster_id == "c"), None)


def objects(entity):
    return [fact.object for listed in entity.facts.values() for fact in listed]


def test_extractors_and_documents_raise_the_confidence():
    more = [
        document("Ida", None, "ab"),
        document("Ida"),
        document("Ida") + document("Ida", doc="second"),
    ]
    low, middle, high = (fused([], facts).evidence["ceo"].confidence for facts in more)
    assert low < middle < high < fused([record("Ida")], more[2]).evidence["ceo"].confidence


@pytest.mark.parametrize("names", [("Ann Old", "Bo New"), ("Bo New", "Ann Old"), ("Al", "Bo")])
def test_a_tie_between_facts_ends_as_it_does_without_records(names):
    facts = [row for name in names for row in document(name, 2025)]
    alone = accepted(fuse_facts(facts, config=CONFIG))
    assert [fused([], facts).values["ceo"]] == alone == [min(names)]


def test_a_lone_doubtful_fact_is_not_published_under_another_name_or_over_a_placeholder():
    junk = document("Junk", None, "c", relation="boss")
    assert fused([], junk) is None
    assert fused([record("N/A")], junk).values == {"ceo": "N/A"}
    assert fused([record("Ida")], junk).values == {"ceo": "Ida"}


@pytest.mark.parametrize("model", [None, MODEL])
@pytest.mark.parametrize(
    ("recorded", "value", "earlier"),
    [("2015-06-01", "Per", ("Ida", "2015-06-01")), ("2026-06-01", "Ida", ("Per", "2021-01-01"))],
)
def test_the_later_of_records_and_documents_wins(model, recorded, value, earlier):
    records = [record("Ida", recorded, source) for source in ("crm", "erp")]
    entity = fused(records, document("Per", 2020) + document("Per", 2021), model=model)
    assert entity.values == {"ceo": value}
    assert [(other.value, other.as_of) for other in entity.evidence["ceo"].alternatives] == [
        earlier
    ]
    assert objects(entity) == [name for name in [value] if name == "Per"]


def test_a_record_turns_a_close_decision_among_facts():
    entity = fused([record("Ida")], document("Per", None, "ab") + document("Ida", None, "c"))
    assert (entity.values, objects(entity)) == ({"ceo": "Ida"}, ["Ida"])
    assert entity.facts["ceo"][0].probability == entity.evidence["ceo"].confidence


@pytest.mark.parametrize(
    ("settings", "override", "shown"),
    [
        ({}, "Eva", []),
        ({}, "PER", ["Per"]),
        ({"rule": "source_priority", "sources": ["crm"]}, None, []),
        ({"rule": "newest"}, None, ["Per"]),
        ({"rule": "union"}, None, ["Per"]),
    ],
)
def test_facts_never_contradict_a_rule_or_an_override(settings, override, shown):
    overrides = [{"cluster_id": "c", "attribute": "ceo", "value": override}] if override else None
    config = CONFIG | {"attributes": {"ceo": settings}}
    entity = fused(
        [record("Ida", "2020-01-01")], document("Per", 2026), config, overrides=overrides
    )
    assert objects(entity) == shown


def test_a_union_takes_several_objects_of_one_relation():
    config = CONFIG | {"attributes": {"ceo": {"rule": "union"}}}
    entity = fused([], document("Per") + document("Ida"), config)
    assert sorted(entity.values["ceo"]) == sorted(objects(entity)) == ["Ida", "Per"]


def test_a_label_decides_the_attribute_too():
    label = {"subject": "c", "relation": "boss", "object": "Per", "correct": True}
    records = [record("Ida", source=source) for source in "xyz"]
    rivals = [row for year in range(1990, 2026) for row in document("Ida", year)]
    entity = fused(records, [*rivals, *document("Per", None, "a"), label])
    assert (entity.values, entity.facts["ceo"][0].probability) == ({"ceo": "Per"}, 1)


@pytest.mark.parametrize(("honest", "wrong"), ["ab", "ba"])
def test_an_extractor_that_contradicts_records_loses_trust_where_there_are_none(honest, wrong):
    facts, names = [], [f"s{number}" for number in range(100)]
    for number, name in enumerate(names):
        facts += document("Right", None, honest, name)
        facts += document("Wrong" if number % 2 else "Right", None, wrong, name)
    records = [record("Right", cluster_id=name) for name in names[:60]]
    found = {one.cluster_id: one.values for one in fuse(records, facts=facts, config=CONFIG)}
    assert [found.get(name) for name in names[61::2]] == [{"ceo": "Right"}] * 20
