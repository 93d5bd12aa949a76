import random

import numpy as np
import pytest

from stream_fusion.core.config import Config
from stream_fusion.records.evaluation import evaluate
from stream_fusion.records.features.candidates import Predictions
from stream_fusion.records.features.record_level import co_occurrence
from stream_fusion.records.scorer import RecordScorer
from stream_fusion.records.training.trainer import prepare, train
from tests.support.batches import batch_from, claims


def entities(count, seed):
    """Some cities are never right, and the right size is in the record with the right city."""
    chance, rows, truth = random.Random(seed), [], {}
    for cluster in map(str, range(count)):
        sizes = chance.sample(range(100, 999), 2)
        truth[cluster] = {"city": chance.choice(["Oslo", "Alta"]), "size": sizes[0]}
        wrong = {"city": chance.choice(["Moss", "Voss"]), "size": sizes[1]}
        rows += [row | {"cluster_id": cluster} for row in (truth[cluster], wrong)]
    return batch_from(rows), truth


def test_a_later_stage_carries_one_attributes_verdict_to_another():
    model, report = train(*entities(100, seed=0), Config())
    assert model.stage_count == report.hyperparameters.stages > 1
    assert evaluate(model, *entities(100, seed=1), Config())["size"].precision == 1


def test_one_stage_has_co_occurrence_from_the_agreements_first_guess():
    def entities(seed):
        """Two records agree on the city. Of the two sizes, theirs is the right one."""
        chance, rows, truth = random.Random(seed), [], {}
        for cluster in map(str, range(100)):
            city, *others, size, wrong = (f"x{n}" for n in chance.sample(range(10**5, 10**6), 5))
            truth[cluster] = {"size": size}
            pairs = zip((city, city, *others), (size, size, wrong, wrong), strict=True)
            rows += [{"cluster_id": cluster, "city": one, "size": other} for one, other in pairs]
        return batch_from(rows), truth

    model, _ = train(*entities(seed=0), Config())
    assert model.stage_count == 1
    assert evaluate(model, *entities(seed=1), Config())["size"].precision == 1
    parts = RecordScorer(model, Config()).explain(entities(seed=1)[0])["size"]
    assert (parts["co-occurrence"][::2] > 0).all()


def test_weak_labels_carry_what_agreement_knows_to_unlabelled_sources():
    """Without them, weights fitted to the two labelled sources get the other four wrong."""
    chance, rows, truth = random.Random(0), [], {}
    for cluster in map(str, range(700)):
        true, *wrong = (f"x{n}" for n in chance.sample(range(10**5, 10**6), 5))
        truth[cluster] = {"a": true}
        if int(cluster) < 300:
            said = (
                {"P": true.upper(), "Q": wrong[0]}
                if chance.random() < 0.9
                else {"P": wrong[0], "Q": true}
            )
        else:
            said = {
                source: true if chance.random() < accuracy else other
                for source, accuracy, other in zip(
                    "ABCD", (0.95, 0.5, 0.5, 0.5), wrong, strict=True
                )
            }
        rows += [row | {"cluster_id": cluster} for row in claims("a", **said)]
    batch, labels = batch_from(rows), dict(list(truth.items())[:300])
    unlabelled = dict(list(truth.items())[300:])
    assert (
        evaluate(train(batch, labels, Config())[0], batch, unlabelled, Config())["a"].precision
        > 0.9
    )


def test_co_occurrence_is_the_share_of_the_predicted_values_records():
    places = [("1", "Oslo"), ("1", "Oslo"), ("1", "Oslo"), ("1", "Alta"), ("2", "Alta")]
    batch = batch_from([{"zip": code, "city": city} for code, city in places])
    training_set = prepare(batch, {}, Config(), lambda step: None)
    cells = {name: known.cells for name, known in training_set.labels.items()}
    votes = {name: own.contests.votes for name, own in cells.items()}
    beliefs = np.concatenate([1.0 * (own == own.max()) for own in votes.values()])
    predictions = Predictions(training_set.context, beliefs=beliefs)
    together = co_occurrence(predictions.candidates(cells["city"])).sum(axis=1)
    assert together[np.argsort(-votes["city"])] == pytest.approx([3 / 4, 1 / 4])
