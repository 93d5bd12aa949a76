import subprocess
import sys

import msgspec
import pytest
from msgspec.structs import replace

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.facts.claims import Citation, Triple
from stream_fusion.facts.fuser import FactFuser
from stream_fusion.facts.tally import Tally
from tests.support.fact_claims import (
    CONFIG,
    accepted,
    config,
    fuser_of,
    generated,
    label,
    said,
    trained,
    triple,
)

MENLO_PARK = [said("a", "Menlo Park", 0.6), said("b", "menlo park ", 0.5)]
RIVALS = [*MENLO_PARK, said("c", "Palo Alto", 0.3)]
FIRST_STEP = Triple("c", "Headquartered_In", "MENLO PARK")


def second_step(via):
    return [said(name, "Acme", 0.9, "Menlo Park", "home_of", via) for name in "abc"]


def test_spellings_pool_and_the_winner_keeps_its_capitals(fuser):
    menlo_park, palo_alto = fuser.fuse(RIVALS, [])
    assert (menlo_park.object, menlo_park.extractors) == ("Menlo Park", ("a", "b"))
    assert menlo_park.accepted and not palo_alto.accepted
    assert menlo_park.probability == round(menlo_park.probability, 4) > palo_alto.probability


def test_subjects_are_compared_exactly(fuser):
    assert len(fuser.fuse([said("a", "x", subject="C"), said("b", "x", subject="c")], [])) == 2


def test_an_extractor_has_one_vote(fuser):
    repeats = [replace(RIVALS[2], doc=f"d{number}") for number in range(5)]
    verdicts = fuser.fuse(MENLO_PARK + repeats, [])
    assert accepted(verdicts) == ["Menlo Park"]
    assert verdicts[1].extractors == ("c",)


def test_a_tie_has_one_winner_in_any_order():
    tied = [said("a", "Oslo"), said("b", "Oslo"), said("c", "Bergen"), said("d", "Bergen")]
    for claims in tied, tied[::-1]:
        assert accepted(fuser_of().fuse(claims, [])) == ["Bergen"]
    assert accepted(FactFuser(None, Config()).fuse(tied, [])) == ["Bergen", "Oslo"]


def test_without_a_model_extractors_that_never_overlap_are_believed():
    apart = [said(name, name, relation=f"only_{name}") for name in "abcd"]
    assert accepted(fuser_of().fuse(apart[:1], [])) == ["a"]
    assert accepted(fuser_of().fuse(apart, [])) == ["a", "b", "c", "d"]


def test_a_label_decides_its_fact(fuser):
    refuted = fuser.fuse(RIVALS, [label("MENLO PARK", False)])[0]
    assert (refuted.probability, refuted.accepted) == (0, False)
    confirmed = fuser.fuse(RIVALS, [label("palo alto", True)])
    assert accepted(confirmed) == ["Palo Alto"]
    assert confirmed[1].probability == 1
    both = [label("Menlo Park", True), label("Palo Alto", True), label("Unheard Of", True)]
    assert accepted(fuser.fuse(RIVALS, both)) == ["Menlo Park"]


def test_a_second_step_counts_only_with_its_first(fuser):
    *_, second = fuser.fuse(RIVALS + second_step(FIRST_STEP), [])
    assert second.accepted
    assert second.via == Triple("c", "headquartered_in", "Menlo Park")
    assert (
        accepted(fuser.fuse(MENLO_PARK + second_step(FIRST_STEP), [label("Menlo Park", False)]))
        == []
    )
    for lost in "Palo Alto", "Never Extracted":
        via = replace(FIRST_STEP, object=lost)
        confirmed = label("Acme", True, "Menlo Park", "home_of", via)
        assert accepted(fuser.fuse(RIVALS + second_step(via), [confirmed])) == ["Menlo Park"]


@pytest.mark.parametrize("confidence", [None, 1.0, 0.0, -250.5, 1e299])
def test_a_confidence_that_never_varies_tells_nothing(confidence):
    fuser, (extractions, _) = fuser_of(), generated(10)
    constant = [replace(each, confidence=confidence) for each in extractions]
    missing = [replace(each, confidence=None) for each in extractions]
    assert fuser.fuse(constant, []) == fuser.fuse(missing, [])


@pytest.mark.parametrize("scale", [1, 100, -30])
def test_confidence_breaks_a_tie_on_any_scale(scale):
    sure, unsure = sorted([0.9 * scale, 0.2 * scale], reverse=True)
    claims = [said("a", "Oslo", sure), said("a", "Bergen", unsure)]
    assert accepted(fuser_of().fuse(claims, [])) == ["Oslo"]


def test_reliability_follows_precision_and_learns_from_labels(fuser):
    extractions, labels = generated(60)
    unaided = fuser.solve(fuser.tally(extractions, [])).reliability
    assert min(unaided["e1"], unaided["e3"]) > unaided["e4"] > unaided["e5"] > 0
    taught = fuser.solve(fuser.tally(extractions, labels)).reliability
    true = {triple(each) for each in labels if each.correct}
    own = {triple(each) for each in extractions if each.extractor == "e5"}
    assert taught["e5"] == pytest.approx(len(own & true) / len(own), abs=0.02)


def test_an_extractor_may_arrive_after_the_tally(fuser):
    for tally in Tally(), fuser.tally(*generated(10)):
        verdicts = fuser.decide(RIVALS, [], fuser.solve(tally))
        assert 1 > verdicts[0].probability > verdicts[1].probability > 0


def test_nothing_in_nothing_out(fuser):
    assert fuser.tally([], [label("x", True)]) == Tally()
    assert fuser.decide([], [label("x", True)], fuser.solve(Tally())) == fuser.fuse([], []) == []


def test_a_renamed_extractor_keeps_its_history_and_its_one_vote():
    extractions, _ = generated(10)
    earlier = [replace(each, extractor="first") for each in extractions if each.extractor == "e1"]
    renaming = config(renamed_extractors={"first": "second", "second": "e1"})
    renamed = FactFuser(trained(), renaming).fuse(extractions + earlier, [])
    assert renamed == FactFuser(trained(), CONFIG).fuse(extractions, [])
    with pytest.raises(FusionError, match="circle"):
        FactFuser(None, config(renamed_extractors={"a": "b", "b": "a"}))


def test_the_id_follows_model_and_config():
    other = config(single_valued=("makes",))
    fusers = [FactFuser(model, each) for model in (None, trained()) for each in (CONFIG, other)]
    assert len({fuser.id for fuser in fusers}) == 4
    assert FactFuser(None, config(single_valued=("MAKES", "makes"))).id == fusers[1].id


def test_each_row_of_a_crowded_tally_fits_a_message_and_holds_no_facts(fuser):
    names = [f"{number:0512}" for number in range(250)]
    crowd = [said(name, text, 0.5, "secret", "hidden") for name in names for text in "xyz"]
    labels = [label(text, text == "x", "secret", "hidden") for text in "xy"]
    tally = fuser.tally(crowd, labels)
    assert (tally.facts, tally.extractors) == (3, names)
    assert max(len(msgspec.json.encode(row)) for row in tally.rows.values()) < 500_000
    stored = msgspec.json.encode([tally, *fuser.votes(crowd, labels).values()])
    assert b"secret" not in stored and b"hidden" not in stored


def test_a_fact_cites_a_few_sources_with_every_extractor_first(fuser):
    many = [replace(said("a", "Oslo"), doc=f"d{n}", start=n, end=n + 4) for n in range(9)]
    [verdict] = fuser.fuse([said("b", "oslo"), replace(said("c", "Oslo"), doc="d9"), *many], [])
    assert verdict.sources[:2] == (Citation("a", "d0", 0, 4), Citation("c", "d9", None, None))
    assert (len(verdict.sources), verdict.sources_total) == (5, 11)


def test_the_classifier_needs_a_model():
    with pytest.raises(FusionError, match="needs a fact model"):
        FactFuser(None, config(method="classifier"))


def test_too_many_extractors_are_refused():
    with pytest.raises(FusionError, match="1,001 extractors"):
        fuser_of().fuse([said(f"e{number}", "x") for number in range(1001)], [])


def test_judging_needs_neither_scikit_learn_nor_scipy():
    code = (
        "import sys, stream_fusion.facts.fuser, stream_fusion.formats.models.fact_model;"
        "sys.exit(bool({'sklearn', 'scipy'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
