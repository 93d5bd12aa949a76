"""Trust without labels, on generated sources whose accuracy is known."""

from random import Random

import numpy as np
import pytest

from stream_fusion.cli.views.record_report import show_undecidable
from stream_fusion.core.config import Config
from stream_fusion.records.batch import NO_CLAIM
from stream_fusion.records.evaluation import evaluate
from stream_fusion.records.training.outcomes import Outcomes
from stream_fusion.records.training.trainer import train
from stream_fusion.samples.records import generate_records
from tests.support.batches import batch_from, claims, ranked, truth_from


def codes(accuracies, clusters=400, asked=None, hard=0.0, attributes="a"):
    """Errors are all different, except in a hard cell, where every source makes the same one."""
    chance, rows, truth = Random(0), [], {}
    for cluster in map(str, range(clusters)):
        true = {name: f"t{chance.getrandbits(40):x}z" for name in attributes}
        truth[cluster], is_hard = true, chance.random() < hard
        for source in chance.sample(sorted(accuracies), asked or len(accuracies)):
            said = {
                name: own
                if chance.random() < accuracies[source]
                else f"w{chance.getrandbits(40):x}z"
                for name, own in true.items()
            }
            said = dict.fromkeys(attributes, f"hard{cluster}z") if is_hard else said
            rows.append({"cluster_id": cluster, "source": source, **said})
    return batch_from(rows), truth


def outcomes(model, batch, truth):
    return Outcomes.join(evaluate(model, batch, truth, Config()).values())


def test_two_sources_stay_level_and_the_report_says_why():
    model, report = train(codes({"good": 0.95, "poor": 0.6})[0], {}, Config())
    assert report.undecidable == ["a"]
    (_, first, _), (_, second, _) = ranked(claims("a", good="x", poor="y"), "a", model)
    assert 0.35 < second <= first < 0.5


def test_a_third_source_shows_who_is_right():
    accuracies = {"good": 0.95, "fair": 0.75, "poor": 0.5}
    model, report = train(codes(accuracies)[0], {}, Config())
    assert report.undecidable == []
    known = model.statistics.profiles["a"]
    learned = 1 / (1 + known.wrong_values * np.exp(-known.trust))
    assert dict(zip(model.sources, learned, strict=False)) == pytest.approx(accuracies, abs=0.06)


def test_two_good_sources_of_three_are_not_taken_for_copiers():
    model, _ = train(codes({"A": 0.97, "B": 0.97, "C": 0.4})[0], {}, Config())
    assert ranked(claims("a", A="x", B="x", C="y"), "a", model)[0][1] > 0.85


def test_thousands_of_sources_each_earn_their_own_trust():
    accuracies = {f"s{n}": 0.9 if n % 2 else 0.25 for n in range(2500)}
    batch, truth = codes(accuracies, clusters=6000, asked=4)
    model, _ = train(batch, {}, Config())
    result = outcomes(model, batch, truth)
    assert len(model.sources) == 2500
    assert result.precision > result.vote_precision + 0.04


def test_copiers_lose_though_they_are_half_of_the_sources_and_copy_carelessly():
    rows, truth = generate_records(120, seed=2)
    chance = Random(0)
    for row in rows:
        if row["source"] in ("directory", "leads") and chance.random() < 0.25:
            row["employees"] = str(chance.randrange(10**6))
            row["phone"] = f"415 555 {chance.randrange(100, 200):04}"
    batch = batch_from(rows)
    model, _ = train(batch, {}, Config())
    groups = dict(zip(model.sources, model.statistics.source_index.copier_groups, strict=True))
    assert groups["web"] == groups["directory"] == groups["leads"] != groups["crm"]
    assert outcomes(model, batch, truth_from(truth)).precision > 0.9


def test_confidence_allows_for_errors_that_all_sources_share():
    batch, truth = codes({f"s{n}": 0.75 for n in range(10)}, clusters=600, hard=0.08)
    result = outcomes(train(batch, {}, Config())[0], batch, truth)
    assert result.confidence.max() < 0.95
    assert result.calibration_error < 0.06


def test_sources_that_hardly_err_may_be_believed():
    batch, truth = codes({f"s{n}": 0.99 for n in range(5)})
    assert outcomes(train(batch, {}, Config())[0], batch, truth).confidence.mean() > 0.96


def test_a_new_attribute_uses_the_trust_earned_elsewhere():
    model, _ = train(codes({"good": 0.95, "fair": 0.75, "poor": 0.5})[0], {}, Config())
    for ours, theirs in ("xy", "yx"):
        assert ranked(claims("new", good=ours, poor=theirs), "new", model)[0][0] == ours


def nameless(values, count):
    """Records without a source. Seven in ten claims are right."""
    chance, rows, truth = Random(0), [], {}
    for cluster in map(str, range(300)):
        true, *wrong = values(chance)
        truth[cluster] = {"a": true}
        said = [true if chance.random() < 0.7 else chance.choice(wrong) for _ in range(count)]
        rows += [{"cluster_id": cluster, "a": own} for own in said]
    return batch_from(rows), truth


def breeds(chance):
    pair = chance.choice([["pug", "boxer"], ["lab", "husky"]])
    return chance.sample(pair, 2)


def prices(chance):
    true = chance.randint(100, 900)
    return [true, *range(true + 3, true + 40)]


@pytest.mark.parametrize(("values", "count"), [(breeds, 9), (prices, 50)])
def test_records_without_sources_do_as_well_as_the_vote_and_know_it(values, count):
    batch, truth = nameless(values, count)
    result = outcomes(train(batch, {}, Config())[0], batch, truth)
    assert result.precision >= result.vote_precision > 0.85
    assert result.calibration_error < 0.2  # They might be copies, so it stays on the low side.


def test_only_labels_of_sure_cells_lift_confidence_past_the_unlabelled_ceiling():
    batch, truth = codes({"A": 0.7, "B": 0.7, "C": 0.7}, clusters=1000)
    claimed = batch.columns["a"].codes.reshape(-1, 3)
    doubtful = {
        cluster: truth[cluster]
        for cluster, own in zip(batch.cluster_ids, claimed, strict=True)
        if len(set(own)) == 3
    }
    low, high = (train(batch, labels, Config())[0] for labels in (doubtful, truth))
    unanimous = ranked(claims("a", A="x", B="x", C="x"), "a", high)[0][1]
    assert low.by_attribute["a"].calibration.ceiling < 0.95 < unanimous


def two_camps():
    """In `a`, A and E mean something else than the others. Only A and B give `pair`."""
    chance, rows = Random(0), []
    elsewhere = dict.fromkeys("AE", 0.3) | dict.fromkeys("BCD", 0.7)
    for cluster in map(str, range(300)):
        for source, accuracy in elsewhere.items():
            own = f"w{chance.getrandbits(40):x}z"
            rows.append(
                {
                    "cluster_id": cluster,
                    "source": source,
                    "a": f"net{cluster}z" if source in "AE" else f"gross{cluster}z",
                    "b": f"t{cluster}z" if chance.random() < accuracy else own,
                    "pair": own if source in "AB" else None,
                }
            )
    return train(batch_from(rows), {}, Config())


def test_a_source_that_is_outvoted_everywhere_loses_its_vote_and_the_report_says_so():
    model, report = two_camps()
    assert report.undecidable == ["pair"]
    assert report.outvoted["a"] == ["A", "E"]
    assert ranked(claims("a", A="x", B="y"), "a", model)[0][0] == "y"


def test_an_attribute_with_two_sources_borrows_trust_where_the_rank_holds():
    batch, truth = codes({"fair": 0.75, "good": 0.95, "poor": 0.3}, attributes="ab")
    batch.columns["b"].codes[::3] = NO_CLAIM
    model, _ = train(batch, {}, Config())
    assert evaluate(model, batch, truth, Config())["b"].precision > 0.9


def test_sources_that_are_right_together_among_near_numbers_are_no_copiers():
    chance, rows = Random(0), []
    for cluster in map(str, range(300)):
        true = chance.randint(1000, 9000)
        errors = {name: chance.randint(-20, 20) for name in "CDEFG"}
        errors |= {name: chance.randint(100, 900) * (chance.random() < 0.08) for name in "AB"}
        rows += [{"cluster_id": cluster, "source": s, "a": true + e} for s, e in errors.items()]
    model, _ = train(batch_from(rows), {}, Config())
    assert len(set(model.statistics.source_index.copier_groups)) == 7


def test_a_source_that_is_in_no_dispute_is_no_third_opinion():
    rows = [
        {"cluster_id": str(cluster), "source": source, "a": f"{camp}{cluster}z"}
        for cluster in range(100)
        for camp, sources in (("net", "ABC"), ("gross", "DE"))
        for source in sources
    ]
    idle = [{"source": "idle", "a": "x"}]
    alone, beside_idle = (train(batch_from(own), {}, Config())[0] for own in (rows, rows + idle))
    dispute = claims("a", A="x", B="x", C="x", D="y", E="y")
    (value, chance, _), expected = (ranked(dispute, "a", own)[0] for own in (beside_idle, alone))
    assert (value, chance) == ("x", pytest.approx(expected[1], abs=0.01))


def test_train_names_the_outvoted_sources_unless_it_already_called_the_attribute_open(capsys):
    show_undecidable(["open"], {"open": ["B"], "price": ["A"]})
    shown = " ".join(capsys.readouterr().out.split())
    assert "cannot tell who is right in 'open'" in shown
    assert "In 'price', a few sources mostly outvote 'A'" in shown
    assert "'B'" not in shown
