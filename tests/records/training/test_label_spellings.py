"""Labels that are spelled like no claim teach what other labels do, or else nothing."""

from random import Random

import pytest

from stream_fusion.records.evaluation import evaluate
from stream_fusion.records.training.trainer import train
from tests.support.batches import NO_CONFIG, batch_from, claims, ranked

COLOURS = {"red": "R", "green": "G", "blue": "B"}


def world(make, spell):
    """Only labels show that the registry is right where the two others agree against it."""
    chance, rows, truth = Random(0), [], {}
    for cluster in map(str, range(150)):
        true = make(chance)
        common = true if chance.random() < 0.75 else make(chance)
        said = claims("x", registry=true, one=common, two=common)
        rows += [row | {"cluster_id": cluster} for row in said]
        truth[cluster] = {"x": spell(true)}
    return batch_from(rows), truth


def number(chance):
    return f"{chance.randint(1000, 90_000) / 100:.2f}"


def word(chance):
    return "".join(chance.choices("abdeiklmnoru", k=7))


@pytest.mark.parametrize(
    ("make", "spell", "right", "wrong"),
    [
        (lambda chance: chance.choice(list(COLOURS)), COLOURS.get, "red", "blue"),
        (number, lambda text: round(float(text) * 100), "12.50", "71.25"),
        (number, lambda text: round(float(text)), "12.50", "71.25"),
        (word, "ref:{}".format, "kalimba", "dormund"),
        (lambda chance: f"ref:{word(chance)}", lambda text: text[4:], "ref:kalimba", "ref:dormund"),
    ],
)
def test_labels_in_their_own_spelling_teach_whom_to_trust(make, spell, right, wrong):
    batch, truth = world(make, spell)
    model, report = train(batch, truth, NO_CONFIG)
    value, confidence, _ = ranked(claims("x", registry=right, one=wrong, two=wrong), "x", model)[0]
    assert (value, report.findings["x"].unused_labels) == (right, None)
    assert confidence > 0.7
    assert evaluate(model, batch, truth, NO_CONFIG)["x"].precision > 0.95


def test_labels_that_match_nothing_are_reported_and_change_nothing():
    batch, truth = world(word, lambda text: text[::-1].upper() + "q")
    model, report = train(batch, truth, NO_CONFIG)
    assert report.findings["x"].unused_labels == (0, 150)
    assert model.id == train(batch, {}, NO_CONFIG)[0].id


def test_labels_that_often_give_a_longer_name_do_not_lower_the_confidence():
    batch, truth = world(word, lambda text: f"{text} {text[::2]}" if text < "k" else text)
    model = train(batch, truth, NO_CONFIG)[0]
    said = claims("x", registry="kalimba", one="kalimba", two="kalimba")
    assert ranked(said, "x", model)[0][1] > 0.9
