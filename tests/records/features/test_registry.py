"""The same checks for every feature in the registry."""

from functools import cache

import numpy as np
import pytest

from stream_fusion.core.config import AttributeConfig, Config
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.domains import ClaimReader
from stream_fusion.records.features.candidates import Predictions
from stream_fusion.records.features.context import FeatureContext
from stream_fusion.records.features.linear import weight_table
from stream_fusion.records.features.registry import FEATURES, SPELLING_FEATURES
from stream_fusion.records.settings import Regularization
from stream_fusion.records.stages import spelling_merits
from stream_fusion.records.training.sampling import take
from stream_fusion.records.training.softmax import Design
from stream_fusion.records.training.stagewise import Stagewise
from stream_fusion.records.training.trainer import prepare
from tests.support.batches import batch_from
from tests.support.feature_cases import CASES, SPELLING_CASES, Chance

ENTRIES = [pytest.param(id, False, id=id) for id in FEATURES]
ENTRIES += [pytest.param(id, True, id=f"spelling-{id}") for id in SPELLING_FEATURES]
every_entry = pytest.mark.parametrize(("id", "of_spellings"), ENTRIES)


def training_set_of(case, trust=None):
    chance, rows, truth = Chance(0), [], {}
    chance.trust = trust
    for cluster in map(str, range(240 if case.given else 100)):
        own, true = case.make(chance)
        for row in map(dict, own):
            rows.append(row | {"cluster_id": f"{cluster}{'+' * (row.pop('elsewhere', -1) + 1)}"})
            rows[-1].pop("elsewhere", None)
        if true:
            truth[cluster] = true if isinstance(true, dict) else {"a": true}
    batch = batch_from(rows)
    kinds = dict.fromkeys(batch.columns, "text") | {"a": case.kind}
    attributes = {name: AttributeConfig(kind=kind) for name, kind in kinds.items()}
    config = Config(attributes=attributes, constraints=case.constraints)
    return prepare(batch, truth, config, lambda step: None), config


@cache
def trained(id, of_spellings):
    case = (SPELLING_CASES if of_spellings else CASES)[id]
    training_set, config = training_set_of(case)
    if id.startswith("trusted"):
        statistics = training_set.context.statistics
        trust = dict(
            zip(statistics.source_index.places, statistics.profiles["a"].trust, strict=False)
        )
        training_set, config = training_set_of(case, trust)
    return case, Stagewise(training_set), config


def dense(feature):
    if not isinstance(feature, SparseFeatures):
        return np.column_stack([feature])
    matrix = np.zeros((feature.size, feature.width))
    np.add.at(matrix, (feature.rows, feature.columns), feature.amounts)
    return matrix


def computed(id, of_spellings, clusters):
    """The feature for these clusters of its case, and the cluster of each of its rows."""
    _, stagewise, config = trained(id, of_spellings)
    whole = stagewise.training_set.context
    batch, reader = take(whole.batch, clusters), ClaimReader(whole.statistics.domains, config)
    context = FeatureContext(batch, reader.all_cells(batch), whole.statistics)
    spelling = weight_table(list(stagewise.spelling.values()), SPELLING_FEATURES)
    merits = spelling_merits(context, spelling)
    predictions = Predictions(context, merits, context.cells.contests.shares)
    feature = (SPELLING_FEATURES if of_spellings else FEATURES)[id]
    own = reader.cells(batch, "a")
    owners = own.clusters.of[own.candidates.of] if of_spellings else own.contests.clusters.of
    return dense(feature.compute(predictions.candidates(own))), owners


def test_every_feature_has_a_case_and_a_label_of_its_own():
    assert CASES.keys() == FEATURES.keys()
    assert SPELLING_CASES.keys() == SPELLING_FEATURES.keys()
    assert len({feature.label for feature in FEATURES.values()}) == len(FEATURES)


@every_entry
def test_it_varies_within_a_cell(id, of_spellings):
    values, owners = computed(id, of_spellings, np.arange(20))
    assert np.isfinite(values).all()
    assert (np.diff(values, axis=0)[np.diff(owners) == 0] != 0).any()


@every_entry
def test_it_ignores_the_batch(id, of_spellings):
    together, owners = computed(id, of_spellings, np.arange(20))
    for cluster in 0, 7, 19:
        alone, _ = computed(id, of_spellings, np.array([cluster]))
        assert alone.tobytes() == together[owners == cluster].tobytes()


@every_entry
def test_it_alone_wins_its_case(id, of_spellings):
    """Each feature in turn is fitted to half of the labels, and tried on the other half."""
    case, stagewise, _ = trained(id, of_spellings)
    training_set = stagewise.training_set
    labels, candidates = training_set.labels["a"], training_set.candidates[0]
    if of_spellings:
        features = SPELLING_FEATURES.compute(candidates, SPELLING_FEATURES)
        rivals, is_true = labels.cells.candidates, labels.is_exact
        folds = np.where(training_set.is_real, training_set.folds, -1)[labels.cells.clusters.of]
    else:
        features = stagewise.first_features[0]
        if FEATURES[id].prior:  # It is part of the predictions, so what reads them is no rival.
            static = stagewise.static[0]
            features = {name: static[name] for name in static if name != "truth_likeness"}
        rivals, is_true = candidates.cells.clusters, labels.contested_targets > 0
        folds = np.where(training_set.is_real, training_set.folds, -1)
    is_taught, is_tried = (
        np.isin(folds, own) & (rivals.sum(is_true) > 0) for own in ([0, 1], [2, 3])
    )

    def precision(tried):
        design = Design.of([{name: features[name] for name in {tried, *case.given}}], [rivals])
        start = np.zeros((1, len(design.scales)))
        weights = design.fit(1.0 * is_true * is_taught[rivals.of], start, Regularization(0.01))
        scores = design.scores(weights).round(6)
        hits = rivals.share(scores == rivals.max(scores)[rivals.of]) * is_true
        return rivals.sum(hits)[is_tried].mean()

    own, others = precision(id), {name: precision(name) for name in features if name != id}
    runner_up = max(others, key=others.get)
    assert own >= 0.9
    assert own > others[runner_up] + 0.03, runner_up
