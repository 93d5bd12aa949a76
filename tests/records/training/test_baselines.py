"""Labels never hurt: agreement and simple rules compete with the learned stages."""

import pytest

from stream_fusion.core.config import Config
from stream_fusion.records.evaluation import evaluate
from stream_fusion.records.training.trainer import train
from tests.support.batches import batch_from
from tests.support.feature_cases import Chance

RULES = {
    "max": lambda rows: max(rows, key=lambda row: row["a"]),
    "min": lambda rows: min(rows, key=lambda row: row["a"]),
    "source_priority": lambda rows: min(rows, key=lambda row: row["source"]),
    "oldest": lambda rows: min(rows, key=lambda row: row["on_day"]),
}


def clusters(choose, count=200):
    """Two of five sources agree, on a value that is no likelier for it."""
    chance, rows, truth = Chance(2), [], {}
    for cluster in map(str, range(count)):
        values, days = chance.numbers(4), chance.sample(range(1, 30), 5)
        own = [
            {"cluster_id": cluster, "source": f"s{n}", "a": value, "on_day": day}
            for n, (value, day) in enumerate(zip([*values, values[-1]], days, strict=True))
        ]
        truth[cluster] = {"a": choose(own)["a"]}
        rows += own
    return batch_from(rows), truth


def first(truth, count):
    return dict(list(truth.items())[:count])


@pytest.mark.parametrize("rule", RULES)
def test_ten_labels_find_the_rule_that_the_truth_follows(rule):
    batch, truth = clusters(RULES[rule])
    model, report = train(batch, first(truth, 10), Config())
    assert evaluate(model, batch, truth, Config())["a"].precision == 1
    assert report.winners["a"] == rule or rule == "source_priority"  # The model learns that too.


@pytest.mark.parametrize("labelled", [10, 30, 100])
def test_labels_do_no_harm_where_agreement_is_already_the_best_that_can_be(labelled):
    """A fifth of the cells fool most sources, so the agreement is often sure and wrong."""
    chance, rows, truth = Chance(1), [], {}
    for cluster in map(str, range(700)):
        true, decoy = chance.sample(["pug", "lab", "boxer", "husky"], 2)
        truth[cluster], usual = {"a": true}, decoy if chance.random() < 0.2 else true
        for source in chance.sample(range(40), 7):
            said = usual if chance.random() < 0.5 + source / 90 else chance.choice([true, decoy])
            rows.append({"cluster_id": cluster, "source": f"s{source}", "a": said})
    batch, tried = batch_from(rows), dict(list(truth.items())[100:])
    none, some = (
        evaluate(train(batch, first(truth, count), Config())[0], batch, tried, Config())["a"]
        for count in (0, labelled)
    )
    assert some.precision >= max(none.precision, none.vote_precision) - 0.01


def noisy_words():
    """Nothing but agreement tells who is right, and many features fit a few labels by chance."""
    chance, rows, truth = Chance(2), [], {}
    for cluster in map(str, range(400)):
        true, *others = (chance.word(chance.randint(3, 20)) for _ in range(4))
        truth[cluster] = {"a": true}
        for source in chance.sample(range(12), 5):
            said = true if chance.random() < 0.3 + source / 40 else chance.choice(others)
            rows.append({"cluster_id": cluster, "source": f"s{source}", "a": said})
    return batch_from(rows), truth


def test_ten_labels_do_no_harm_on_average():
    batch, truth = noisy_words()
    samples = [dict(list(truth.items())[start : start + 10]) for start in range(0, 80, 10)]
    none, *some = (
        evaluate(train(batch, labels, Config())[0], batch, truth, Config())["a"].precision
        for labels in ({}, *samples)
    )
    assert sum(some) / len(some) >= none - 0.01
