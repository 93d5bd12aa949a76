import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.ensemble import ExtraTreesClassifier

from stream_fusion.core.errors import FusionError
from stream_fusion.facts import fitting, training
from stream_fusion.facts.classifier import Classifier
from stream_fusion.facts.evaluation import NO_LABELS, evaluate_facts
from stream_fusion.facts.fuser import FactFuser
from stream_fusion.facts.schema import Schema
from stream_fusion.facts.settings import FactSettings
from stream_fusion.facts.training import Quality, best_cut, train_facts
from tests.support.fact_claims import CONFIG, config, generated, label, said, trained


@pytest.fixture
def few_trees(monkeypatch):
    monkeypatch.setattr(fitting, "SETTINGS", FactSettings(trees=5))


def test_each_method_is_calibrated_and_beats_the_vote_on_new_subjects():
    result = evaluate_facts(*generated(200), CONFIG, trained())
    f1 = {name: quality.f1 for name, quality in result.methods.items()}
    assert len(f1) == 12
    assert min(f1["consensus"], f1["classifier"], f1[NO_LABELS]) > f1["best vote"] + 0.02
    assert f1["default"] == f1[trained().learnt.method]
    assert max(result.calibration_errors[name] for name in ("consensus", "classifier")) < 0.04


def test_extractors_without_history_still_count():
    extractions, labels = generated(100)
    unknown = [replace(each, extractor=f"new {each.extractor}") for each in extractions]
    methods = evaluate_facts(unknown, labels, CONFIG, trained()).methods
    assert min(methods["consensus"].f1, methods["classifier"].f1) > 0.88


def test_the_method_that_wins_on_held_out_subjects_is_kept(monkeypatch, few_trees):
    """Only the classifier reads an object's words, and only its trees can be spoilt."""
    extractions, labels = generated(40)
    by_words = [replace(each, correct=each.object[0] < "M") for each in labels]
    result = train_facts(extractions, by_words, CONFIG)
    assert FactFuser(result.model, CONFIG).method == "classifier"
    assert result.trials["classifier"].quality.f1 > result.trials["consensus"].quality.f1
    told = train_facts(extractions, by_words, config(method="consensus")).model
    assert FactFuser(told, CONFIG).method == "consensus"

    monkeypatch.setattr(Classifier, "margins", lambda _, features: features["capital"])
    assert FactFuser(train_facts(extractions, labels, CONFIG).model, CONFIG).method == "consensus"


def test_cross_validation_finds_nothing_in_random_labels(few_trees):
    extractions, labels = generated(40)
    coins = np.random.default_rng(0).random(len(labels)) < 0.5
    noise = [replace(each, correct=bool(coin)) for each, coin in zip(labels, coins, strict=True)]
    result = evaluate_facts(extractions, noise, CONFIG)
    assert result.facts == len(labels)
    assert result.methods["default"].precision < 0.58


def test_training_ignores_the_order_of_claims(few_trees):
    extractions, labels = generated(15)
    one = train_facts(extractions, labels, CONFIG).model
    other = train_facts(extractions[::-1], labels[::-1], CONFIG).model
    assert FactFuser(one, CONFIG).id == FactFuser(other, CONFIG).id


def test_too_few_labels_leave_agreement_alone():
    extractions, labels = generated(15)
    only_true = [each for each in labels if each.correct]
    for given in [], labels[:12], only_true:
        result = train_facts(extractions, given, CONFIG)
        assert (result.model.learnt, result.trials) == (None, {})
        assert result.model.schema.single_valued == set(CONFIG.facts.single_valued)
    with pytest.raises(FusionError, match="too few labels"):
        evaluate_facts(extractions, labels[:12], CONFIG)


def test_one_subject_is_enough_to_learn_from(few_trees):
    names = [f"item {number}" for number in range(20)]
    claims = [
        said("good" if n < 10 else "bad", name, relation="makes") for n, name in enumerate(names)
    ]
    labels = [label(name, n < 10, relation="makes") for n, name in enumerate(names)]
    fuser = FactFuser(train_facts(claims, labels, CONFIG).model, CONFIG)
    assert {each.object for each in fuser.fuse(claims, []) if each.accepted} == set(names[:10])


def test_many_labels_are_sampled_by_subject(monkeypatch):
    monkeypatch.setattr(training, "MOST_LABELS", 100)
    extractions, labels = generated(40)
    table = training.labelled_table(extractions, labels, Schema())
    subjects = {key.root for key in table.keys}
    assert 100 <= len(table) < 120
    assert len(table.extractions) == sum(each.subject in subjects for each in extractions)


def test_stored_trees_predict_as_scikit_learn_does():
    features = np.random.default_rng(0).normal(size=(600, 4))
    trees = ExtraTreesClassifier(7, min_samples_leaf=3, random_state=0)
    trees.fit(features[:300], features[:300, 0] > features[:300, 1] ** 2)
    expected = trees.predict_proba(features)[:, 1]
    assert fitting.forest_of(trees).predict(features) == pytest.approx(expected, abs=1e-4)


def test_a_cut_cannot_part_equal_scores():
    scores, true = np.array([3, 2, 2, 1, 1, 1, 1]), np.array([1, 1, 0, 1, 0, 0, 0], bool)
    assert best_cut(scores, np.ones(7, bool), true) == Quality(right=2, accepted=3, true=3)
