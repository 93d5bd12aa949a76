import random

import numpy as np
import pytest

from stream_fusion.config import Config
from stream_fusion.records.evaluation import evaluate
from stream_fusion.records.features.candidates import Predictions
from stream_fusion.records.features.record_level import co_occurrence
from stream_fusion.records.training.trainer import prepare, train
from tests.records.batches import batch_from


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


def test_co_occurrence_is_the_share_of_the_predicted_values_records():
    places = [("1", "Oslo"), ("1", "Oslo"), ("1", "Oslo"), ("1", "Alta"), ("2", "Alta")]
    batch = batch_from([{"zip": code, "city": city} for code, city in places])
    context = prepare(batch, {}, Config(), lambda step: None).context
    votes = {name: cells.contests.votes for name, cells in context.cells.items()}
    beliefs = {name: 1.0 * (own == own.max()) for name, own in votes.items()}
    together = co_occurrence(Predictions(context, {}, beliefs).candidates("city")).sum(axis=1)
    assert together[np.argsort(-votes["city"])] == pytest.approx([3 / 4, 1 / 4])
