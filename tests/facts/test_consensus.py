"""What Consensus Maximization decides that a count of the votes does not."""

from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from stream_fusion.core.logistic import calibration_error
from stream_fusion.facts.table import FactTable
from tests.support.fact_claims import (
    accepted,
    f1,
    fuser_of,
    generated,
    label,
    said,
    training,
    triple,
)


def crowd(profiles, subjects=100, mistakes=12):
    """Each extractor has a recall and a chance of each mistake. True objects start with t."""
    random = Random(0)
    return [
        said(f"e{number}", f"{sort}{each}", subject=f"s{subject}", relation="r")
        for subject in range(subjects)
        for number, (recall, slip) in enumerate(profiles)
        for sort, count, chance in (("t", 2, recall), ("f", mistakes, slip))
        for each in range(count)
        if random.random() < chance
    ]


def by(names, text, subject="new"):
    return [said(name, text, subject=subject, relation="r") for name in names.split()]


def test_two_extractors_that_others_confirm_beat_two_that_they_do_not():
    claims = crowd([(0.8, 0.01)] * 4 + [(0.1, 0.1)] * 2)
    verdicts = fuser_of().fuse(claims + by("e0 e1", "good") + by("e4 e5", "poor"), [])
    assert accepted(verdicts[:2]) == ["good"]


def test_labels_move_the_weights_and_so_the_verdicts_on_other_facts():
    claims = crowd([(0.5, 0.05)] * 4)
    rivals = [said(name, name, subject="new") for name in ("e0", "e1")]
    for best in "e0", "e1":
        own = {triple(each) for each in claims if each.extractor == best}
        labels = [label(c.object, triple(c) in own, c.subject, c.relation) for c in claims]
        assert accepted(fuser_of().fuse(claims + rivals, labels)[:2]) == [best]


def test_the_quorum_rises_where_agreement_is_common():
    verdicts = fuser_of().fuse(crowd([(0.6, 0.05)] * 30, subjects=30), [])
    assert sum(len(each.extractors) > 1 and each.object[0] == "f" for each in verdicts) > 100
    assert {text[0] for text in accepted(verdicts)} == {"t"}
    assert len(accepted(verdicts)) == 60


def test_an_alike_fact_breaks_a_tie():
    tied = [said(name, text) for name in "ab" for text in ("Alder", "Yew")]
    support = [said(name, "Yew Road", relation="street") for name in "abcd"]
    assert accepted(fuser_of().fuse(tied, [])) == ["Alder"]
    assert accepted(fuser_of().fuse(tied + support, [])) == ["Yew", "Yew Road"]


def catalogue(products, watts_also_reads_brands):
    brands = ["a", "b", "w"] if watts_also_reads_brands else ["a", "b"]
    return [
        *(
            said(e, "Oak", subject=f"p{n}", relation="brand")
            for n in range(products)
            for e in brands
        ),
        *(said("w", f"{n + 5} W", subject=f"p{n}", relation="watts") for n in range(products)),
    ]


@pytest.mark.parametrize("products", [1, 5, 300])
@pytest.mark.parametrize("overlap", [False, True])
def test_silence_outside_an_extractors_ground_is_no_vote_against(products, overlap):
    assert len(accepted(fuser_of().fuse(catalogue(products, overlap), []))) == 2 * products


def test_a_few_strays_do_not_make_an_extractor_cover_a_relation():
    def watts(strays):
        claims = [
            said(e, f"{e} volts", subject=f"p{n}", relation="watts")
            for n in range(strays)
            for e in "abc"
        ]
        verdicts = fuser_of().fuse(catalogue(300, True) + claims, [])
        return sum(text.endswith(" W") for text in accepted(verdicts))

    assert (watts(strays=2), watts(strays=200)) == (300, 0)


def test_in_open_extraction_a_relation_of_ones_own_is_no_ground():
    agreed = [said(e, "x", subject=f"s{n}", relation=f"r{n}") for n in range(50) for e in "abcd"]
    lone = [said(e, "y", subject=f"s{n}", relation=f"{e}{n}") for n in range(50) for e in "abcd"]
    assert accepted(fuser_of().fuse(agreed + lone, [])) == ["x"] * 50


def test_what_one_extractor_alone_covers_does_not_lower_its_reliability():
    extractions, fuser = generated(60)[0], fuser_of()
    watts = [said("e1", "5 W", subject=f"p{n}", relation="watts") for n in range(500)]
    before, after = (fuser.solve(fuser.tally(c, [])) for c in (extractions, extractions + watts))
    assert after.reliability["e1"] == pytest.approx(before.reliability["e1"], abs=0.02)


def test_without_labels_agreement_makes_nothing_certain():
    extractions, labels = generated(100, extractors=20)
    verdicts = fuser_of().fuse(extractions + by(" ".join(f"e{n}" for n in range(1, 21)), "x"), [])
    true = {triple(each) for each in labels if each.correct}
    chances = np.array([each.probability for each in verdicts])
    assert 0.8 < chances.max() <= 0.85
    assert calibration_error(chances, np.array([triple(each) in true for each in verdicts])) < 0.15


def test_with_labels_it_follows_the_meta_classifiers_and_finds_what_they_miss():
    extractions, labels = generated(200)
    taught, untaught = (fuser_of(each).fuse(extractions, []) for each in ("consensus", "no model"))
    assert f1(taught, labels) > f1(untaught, labels)
    trial = training().trials["consensus"]
    assert trial.quality.f1 > trial.without_consensus.f1


def test_a_meta_classifiers_yes_does_not_spread_to_alike_facts():
    fuser, claims = fuser_of("consensus"), by("e1 e2 e3", "Elm") + by("e4", "Elm Road")
    consensus, table = fuser.solve(fuser.tally(*generated(20))), FactTable(claims, [], fuser.schema)
    first = np.array([[True] * 6, [False] * 6])
    gains = consensus.scores(table, first) - consensus.scores(table, None)
    assert gains[0] > 1 and gains[1] == 0


@pytest.mark.parametrize("method", ["no model", "classifier"])
def test_most_new_facts_leave_a_large_consensus_as_it_is(method):
    fuser, (extractions, _) = fuser_of(method), generated(60)
    tally, ids = fuser.tally(extractions, []), []
    for _ in range(9):
        tally.add(tally)
    for each in extractions[:40]:
        tally.add(fuser.tally([replace(each, subject="new")], []))
        ids.append(fuser.solve(tally).id)
    assert len(set(ids)) < 5
