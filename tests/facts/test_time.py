"""Facts have a time, and one relation may have many names."""

from random import Random

import pytest

from stream_fusion import fuse, fuse_facts
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.files.fact_files import read_claim_columns, read_facts
from stream_fusion.formats.messages.times import format_time
from stream_fusion.formats.tables.json_rows import InMemoryRows
from tests.support.fact_claims import accepted, document, fuser_of

CEO = {"facts": {"single_valued": ["ceo"]}}
OLD = [*document("Ida", 2017), *document("Ida", 2018), *document("Ida", 2019)]


@pytest.mark.parametrize(
    ("later", "winner"),
    [
        (document("Per", 2026), "Per"),
        (document("Per", 2025, "ab") + document("Per", 2026, "bc"), "Per"),
        (document("Per", 2026, "c"), "Ida"),
        (document("Per", "2019-02"), "Ida"),
        (document("Per", 2023) + document("Ida", 2024), "Ida"),
        (document("Not mentioned", 2026), "Ida"),
    ],
)
def test_a_later_well_supported_statement_wins_and_one_wrong_document_does_not(later, winner):
    assert accepted(fuse_facts(OLD + later, config=CEO)) == [winner]


def test_the_earlier_object_is_an_alternative_with_its_date():
    facts = OLD + document("Per", "2026-03-01") + document("Junk", 2020, "c")
    [fused] = fuse([{"cluster_id": "c", "x": 1}], facts=facts, config=CEO)
    [fact] = fused.facts["ceo"]
    assert (fact.object, fact.as_of) == ("Per", "2026-03-01")
    assert [(other.object, other.as_of) for other in fact.alternatives] == [("Ida", "2019-01-01")]


def test_updated_at_stands_in_for_as_of_but_does_not_replace_it():
    facts = OLD + document("Per", 2026)
    sent = [row | {"as_of": None, "updated_at": f"{row['as_of']}-01-01"} for row in facts]
    assert fuse_facts(sent, config=CEO) == fuse_facts(facts, config=CEO)
    resent = [row | {"updated_at": "2026-06-01"} for row in OLD] + document("Per", 2026)
    assert fuse_facts(resent, config=CEO) == fuse_facts(facts, config=CEO)


def test_each_relation_learns_whether_it_changes():
    chance, facts = Random(0), []
    for number in range(200):
        moved = chance.randrange(2010, 2030)
        for year in chance.sample(range(2010, 2026), 3):
            is_wrong = chance.random() < 0.1
            for relation, true in ("headquartered_in", year >= moved), ("founded_in", "then"):
                said = f"wrong {year}" if is_wrong else f"right {true}"
                facts += document(said, year, subject=f"s{number}", relation=relation)
    for relation in "headquartered_in", "founded_in":
        for said, year in ("old", 2012), ("old", 2013), ("new", 2025):
            facts += document(said, year, subject="asked", relation=relation)
    verdicts = fuser_of().fuse(*read_claim_columns([InMemoryRows("facts", facts)]))
    found = {v.relation: v.object for v in verdicts if v.subject == "asked" and v.accepted}
    assert found == {"headquartered_in": "new", "founded_in": "old"}


def test_among_facts_labelled_true_the_latest_wins():
    labels = [
        {"subject": "c", "relation": "ceo", "object": o, "correct": 1} for o in ("Ida", "Per")
    ]
    assert accepted(fuse_facts(OLD + document("Per", 2026) + labels, config=CEO)) == ["Per"]


@pytest.mark.parametrize(
    ("cells", "dates"),
    [
        (["2019", "1950-03", "N/A", ""], ["2019-01-01", "1950-03-01", None, None]),
        (["201904", "2019/4", "20190402.0"], ["2019-04-01", "2019-04-01", "2019-04-02"]),
        (["43556", "43557"], ["2019-04-01", "2019-04-02"]),
        (["2/1/2020", "13/1/2020", "Mar 3, 2021"], ["2020-01-02", "2020-01-13", "2021-03-03"]),
    ],
)
def test_dates_are_read_as_people_write_them(tmp_path, cells, dates):
    rows = [f'e,c,ceo,o{number},"{cell}"' for number, cell in enumerate(cells)]
    (path := tmp_path / "facts.csv").write_text(
        "\n".join(["extractor,subject,relation,object,As Of", *rows])
    )
    for extractions in [c.extraction for c in read_facts(path)], read_claim_columns([path])[0]:
        assert [one.as_of and format_time(one.as_of)[:10] for one in extractions] == dates


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("soon", "is not a time"),
        ("2999", "is in the future"),
        (43556, "is a number"),
        (0, "is a number"),
    ],
)
def test_a_bad_date_is_refused_by_name(cell, cause):
    with pytest.raises(FusionError, match=f"as_of {cause}"):
        fuse_facts(document("Ida", cell))


def test_a_date_as_a_number_is_no_count_of_seconds():
    facts = document("Ida", 2019) + document("Per", 20260301)
    assert [v.as_of for v in fuse_facts(facts, config=CEO) if v.accepted] == ["2026-03-01"]


def named(*relations):
    return [
        row
        for e, name in zip("abc", relations, strict=True)
        for row in document("Oak", None, e, relation=name)
    ]


@pytest.mark.parametrize(
    ("relations", "settings", "name"),
    [
        (("works at", "Works-At", "works_at"), {}, "works_at"),
        (("worksAt", "works_at", "works_at"), {"single_valued": ["Works At"]}, "works at"),
        (
            ("employer", "boss", "job"),
            {"renamed_relations": {"Boss": "job", "job": "employer"}},
            "employer",
        ),
        (
            ("job", "employer", "boss"),
            {"attributes": dict.fromkeys(["job", "employer", "boss"], "job")},
            "job",
        ),
    ],
)
def test_one_relation_is_judged_once_whatever_it_is_called(relations, settings, name):
    label = {"subject": "c", "relation": relations[1], "object": "oak", "correct": True}
    facts, config = [*named(*relations), label], {"facts": settings}
    [fused] = fuse([{"cluster_id": "c", "x": 1}], facts=facts, config=config)
    found = {
        key: [(f.extractors, f.probability) for f in listed] for key, listed in fused.facts.items()
    }
    assert found == {name: [(("a", "b", "c"), 1)]}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"renamed_relations": {"a": "b", "B": "a"}}, "in a circle"),
        ({"renamed_relations": {"a": "b"}, "attributes": {"a": "x", "b": "y"}}, "feed one"),
    ],
)
def test_names_that_contradict_each_other_are_refused(settings, cause):
    with pytest.raises(FusionError, match=cause):
        fuse_facts(OLD, config={"facts": settings})
