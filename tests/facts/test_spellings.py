import pytest
from msgspec.structs import replace

from stream_fusion.facts.claims import Triple
from stream_fusion.facts.fuser import FactFuser
from stream_fusion.formats.config.config_file import parse_config
from tests.support.fact_claims import accepted, fuser_of, label, said


def each_by_another(*texts, **fields):
    return [said(f"e{number}", text, **fields) for number, text in enumerate(texts, 1)]


@pytest.mark.parametrize(
    "texts",
    [
        ("Alphabet Inc", "Alphabet Inc.", "Alphabet, Inc."),
        ("2 Oct 2015", "2015-10-02", "October 2, 2015"),
        ("Menlo \xa0Park", "Menlo Park", "menlo\xa0 park"),
        ("Müller", "MU\u0308LLER", "M&uuml;ller"),
        ("1,200.50", "1200.5", "$1,200.50"),
        ("https://Oak.example/Shop", "https://oak.example/shop", "www.oak.example/Shop"),
    ],
)
def test_spellings_are_one_accepted_fact(fuser, texts):
    [verdict] = fuser.fuse(each_by_another(*texts), [])
    assert (verdict.accepted, verdict.extractors) == (True, ("e1", "e2", "e3"))
    assert sorted([verdict.object, *verdict.spellings]) == sorted(texts)


@pytest.mark.parametrize(
    "texts", [("C", "C++", "C#"), ("1.5", "15", "-1.5"), ("2015-10-02", "2016-10-02", "Oct 2")]
)
def test_different_values_stay_apart(texts):
    assert len(fuser_of().fuse(each_by_another(*texts), [])) == 3


def test_the_fuller_spelling_is_published_unless_a_label_vouches_for_another():
    claims = each_by_another("2015", "2015", "2 October 2015")
    assert accepted(fuser_of().fuse(claims, [])) == ["2 October 2015"]
    assert accepted(fuser_of().fuse(claims, [label("2015", True)])) == ["2015"]


def test_a_label_reaches_its_fact_in_any_spelling_that_says_as_much():
    claims = each_by_another("2 Oct 2015", "2015-10-02")
    assert accepted(fuser_of().fuse(claims, [label("October 2nd, 2015", False)])) == []
    assert fuser_of().fuse(claims, [label("2015", False)]) == fuser_of().fuse(claims, [])


def test_second_steps_pool_whichever_way_they_spell_their_first():
    first = each_by_another("Oak Inc.", "Oak, Inc.")
    second = [
        replace(said(name, "Oslo", subject="oak"), via=Triple("c", "headquartered_in", text))
        for name, text in (("e1", "Oak, Inc."), ("e2", "OAK INC"))
    ]
    owner, seat = fuser_of().fuse(first + second, [])
    assert (seat.accepted, seat.extractors, seat.via.object) == (True, ("e1", "e2"), owner.object)


@pytest.mark.parametrize(
    ("settings", "texts", "facts"),
    [
        ({"facts": {"kinds": {"R": "company"}}}, ("Oak Ltd", "Oak Limited"), 1),
        ({"facts": {"kinds": {"r": "version"}}}, ("3.1", "3.10"), 2),
        ({"facts": {"kinds": {"r": "exact"}}}, ("Oak.", "Oak", "OAK"), 2),
        (
            {"facts": {"attributes": {"r": "a"}}, "attributes": {"a": {"locale": "en_GB"}}},
            ("03/04/2020", "3 April 2020"),
            1,
        ),
        (
            {"facts": {"attributes": {"r": "a"}}, "attributes": {"a": {"kind": "name"}}},
            ("Ada King", "King, Ada"),
            1,
        ),
    ],
)
def test_the_config_gives_a_relation_its_kind(settings, texts, facts):
    claims = each_by_another(*texts, relation="r")
    assert len(FactFuser(None, parse_config(settings)).fuse(claims, [])) == facts
    assert len(fuser_of().fuse(claims, [])) != facts
