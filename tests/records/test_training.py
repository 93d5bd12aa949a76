import random

import pytest

from stream_fusion.core.config import AttributeConfig, Config
from stream_fusion.core.errors import FusionError
from stream_fusion.records.evaluation import evaluate
from stream_fusion.records.training.outcomes import Outcomes
from stream_fusion.records.training.trainer import train
from stream_fusion.samples.records import generate_records
from tests.support.batches import batch_from, claims, ranked, truth_from

CITIES = ["Oslo", "Bergen", "Bodø", "Molde", "Hamar", "Skien", "Alta", "Moss"]


@pytest.fixture(scope="module")
def on_new_companies():
    rows, truth = generate_records(400, seed=9)
    batch = batch_from(rows)
    return lambda model: Outcomes.join(evaluate(model, batch, truth_from(truth), Config()).values())


def history(error_rates, copiers=(), clusters=200):
    """Cities from sources with these error rates; the copiers repeat the last of them."""
    chance, rows, truth = random.Random(0), [], {}
    for cluster in map(str, range(clusters)):
        city = chance.choice(CITIES)
        truth[cluster] = {"city": city}
        said = {
            source: chance.choice(CITIES) if chance.random() < rate else city
            for source, rate in error_rates.items()
        }
        said |= dict.fromkeys(copiers, list(said.values())[-1])
        rows += [row | {"cluster_id": cluster} for row in claims("city", **said)]
    return batch_from(rows), truth


def test_the_model_beats_the_vote_and_is_calibrated(trained, on_new_companies):
    model, report = trained
    outcomes = on_new_companies(model)
    assert outcomes.precision > outcomes.vote_precision + 0.05
    assert outcomes.calibration_error < 0.03
    assert Outcomes.join(report.held_out.values()).precision == pytest.approx(
        outcomes.precision, abs=0.02
    )
    assert max(report.source_accuracy, key=report.source_accuracy.get) == "registry"


@pytest.mark.long
def test_a_few_labels_do_no_worse_than_none(on_new_companies):
    rows, truth = generate_records(200, seed=3)
    none, *few = (
        on_new_companies(train(batch_from(rows), truth_from(truth[:count]), Config())[0])
        for count in (0, 1, 3, 10)
    )
    assert none.precision > none.vote_precision + 0.05
    assert min(outcomes.precision for outcomes in few) >= none.precision - 0.005


@pytest.mark.parametrize("labelled", [0, 5, 200])
def test_sources_that_repeat_the_same_mistakes_count_as_one(labelled):
    batch, truth = history({"A": 0.1, "B": 0.1, "C": 0.3}, copiers="DE")
    model, _ = train(batch, dict(list(truth.items())[:labelled]), Config())
    for ours, theirs in (("Oslo", "Bergen"), ("Bergen", "Oslo")):
        rows = claims("city", A=ours, B=ours, C=theirs, D=theirs, E=theirs)
        assert ranked(rows, "city", model)[0][0] == ours


def test_labels_unmask_copiers_that_agreement_cannot():
    batch, truth = history({"A": 0, "B": 0, "C": 0.3}, copiers="DE")
    model, _ = train(batch, dict(list(truth.items())[:20]), Config())
    rows = claims("city", A="Oslo", B="Oslo", C="Bergen", D="Bergen", E="Bergen")
    assert ranked(rows, "city", model)[0][0] == "Oslo"


def test_good_sources_are_not_taken_for_copies():
    batch, _ = history({"A": 0.03, "B": 0.03, "C": 0.03, "D": 0.5, "E": 0.5})
    model, _ = train(batch, {}, Config())
    assert len(set(model.statistics.source_index.copier_groups)) == 5


def test_a_system_of_record_wins_alone_and_its_absence_leaves_a_sound_vote():
    model, _ = train(*history({"master": 0, "A": 0.2, "B": 0.2, "C": 0.2}), Config())
    for ours, theirs in (("Oslo", "Bergen"), ("Bergen", "Oslo")):
        assert (
            ranked(claims("city", master=ours, A=theirs, B=theirs, C=theirs), "city", model)[0][0]
            == ours
        )
        value, confidence, _ = ranked(claims("city", A=ours, B=ours, C=theirs), "city", model)[0]
        assert value == ours
        assert confidence > 0.6


def test_unknown_sources_get_a_sound_vote_where_the_labels_favoured_a_minority():
    model, _ = train(*history({"A": 0.05, "C": 0.6}, copiers="DE", clusters=600), Config())
    assert ranked(claims("city", X="Paris", Y="Paris", Z="Rome"), "city", model)[0][0] == "Paris"


def test_a_format_betrays_a_system_of_record_that_is_not_named():
    chance, rows, truth = random.Random(0), [], {}
    for cluster in map(str, range(80)):
        right, wrong = chance.sample(range(100, 999), 2)
        truth[cluster] = {"size": right}
        rows.append({"cluster_id": cluster, "day": "2020-05-17", "size": right})
        rows += [
            {"cluster_id": cluster, "day": "May 17, 2020", "size": size}
            for size in (chance.choice([right, wrong]), wrong)
        ]
    model, _ = train(batch_from(rows), truth, Config())
    assert len(model.statistics.authorities.shapes.keys)
    new = [{"day": "2021-01-02", "size": 500}] + [{"day": "Jan 2, 2021", "size": 600}] * 3
    assert ranked(new, "size", model)[0][0] == 500


def test_a_list_of_names_is_backed_by_its_shortened_forms():
    spellings = ["Ada King, Bo Lund", "Lund, Bo; King, Ada", "Ada King", "King, Ada", "ADA KING"]
    rows = [{"source": f"s{n}", "authors": text} for n, text in enumerate(spellings)]
    model, _ = train(batch_from(rows), {}, Config())
    assert ranked(rows, "authors", model)[0][0] in spellings[:2]


def test_kinds_are_inferred_unless_the_config_sets_them(model):
    assert model.statistics.kinds == {
        "city": "proper_name",
        "company": "proper_name",
        "employees": "number",
        "founded": "time",
        "phone": "phone",
        "zip": "postcode",
    }
    config = Config(attributes={"City": AttributeConfig(kind="exact")})
    assert train(history({"A": 0})[0], {}, config)[0].statistics.kinds == {"city": "exact"}


def test_sources_that_differ_in_date_order_leave_it_open():
    rows = claims("day", us="12/25/2020", uk="25/12/2020")
    assert train(batch_from(rows), {}, Config())[0].statistics.kinds == {"day": "time"}


def test_the_order_of_rows_and_columns_does_not_change_the_model():
    rows, truth = generate_records(40, seed=4)
    turned = [dict(reversed(row.items())) for row in reversed(rows)]
    first, second = (
        train(batch_from(own), truth_from(truth), Config())[0] for own in (rows, turned)
    )
    assert first.id == second.id


@pytest.mark.parametrize(
    "rows",
    [
        [{"a": "x"}],
        [{"a": "x", "b": None}, {"a": "y", "b": "N/A"}],
        [{"source": "s", "a": value} for value in ([1], {"k": 2}, True, 1.5, "x")],
    ],
)
@pytest.mark.parametrize("truth", [{}, {"c": {"a": "x"}}, {"c": {"a": "no claim says this"}}])
def test_the_smallest_inputs_train(rows, truth):
    model, _ = train(batch_from(rows), truth, Config())
    assert 0 < ranked(rows, "a", model)[0][1] < 1


@pytest.mark.parametrize(
    ("rows", "truth", "problem"),
    [
        ([], {}, "no value to learn from"),
        ([{"a": None}], {}, "no value to learn from"),
        ([{"a": "x"}], {"elsewhere": {"a": "x"}}, "same cluster ids"),
    ],
)
def test_input_with_nothing_to_learn_from_is_refused(rows, truth, problem):
    with pytest.raises(FusionError, match=problem):
        train(batch_from(rows), truth, Config())
