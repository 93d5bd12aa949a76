"""Applies learned weights to a batch, stage by stage (the paper's section 4.1)."""

import numpy as np

from stream_fusion.records.batch import Floats
from stream_fusion.records.features.candidates import Candidates, Merits, Predictions
from stream_fusion.records.features.context import FeatureContext
from stream_fusion.records.features.linear import Features, Weights, contributions, total
from stream_fusion.records.features.novelty import situations
from stream_fusion.records.features.registry import FEATURES, SPELLING_FEATURES
from stream_fusion.records.model import AttributeModel, RecordModel

Parts = dict[str, Floats]  # By feature: its contribution to each candidate's score.


def spelling_merits(context: FeatureContext, weights: dict[str, Weights]) -> Merits:
    merits = {}
    for name, cells in context.cells.items():
        candidates, used = Predictions(context).candidates(name), weights[name]
        features = SPELLING_FEATURES.compute(candidates, used if len(cells.rows) else ())
        merits[name] = total(contributions(features, used), cells.spellings.size).round(9)
    return merits


def replay(model: RecordModel, context: FeatureContext, merits: Merits) -> dict[str, Parts]:
    """The last stage's contributions, for the attributes' contested candidates."""
    predictions = Predictions(context, merits)
    scorers = {
        name: _StageScorer(model.by_attribute[name], predictions.candidates(name))
        for name, cells in context.cells.items()
        if cells.has_contest
    }
    parts: dict[str, Parts] = {name: {} for name in context.cells}
    for stage in range(model.stage_count):
        if stage:
            beliefs = {name: scorer.beliefs(parts[name]) for name, scorer in scorers.items()}
            predictions = Predictions(context, merits, beliefs)
        parts |= {name: scorer.weigh(stage, predictions) for name, scorer in scorers.items()}
    return parts


class _StageScorer:
    """Computes only the features that have a weight, and the static ones only once."""

    def __init__(self, learned: AttributeModel, candidates: Candidates) -> None:
        self._learned, self._candidates = learned, candidates
        self._static: Features = {}
        novel = situations(candidates.context, candidates.attribute) & learned.novel
        self._is_novel = np.asarray(novel.any(axis=1))

    def beliefs(self, parts: Parts) -> Floats:
        cells = self._candidates.cells
        return cells.clusters.softmax(total(parts, cells.candidates.size))

    def weigh(self, stage: int, predictions: Predictions) -> Parts:
        parts = self._contributions(self._learned.stages[stage], predictions)
        if not self._is_novel.any():
            return parts
        prior = self._contributions(self._learned.prior_weights, predictions)
        return {
            id: np.where(self._is_novel, prior.get(id, 0.0), parts.get(id, 0.0))
            for id in FEATURES  # In one order, whichever cells the batch has.
            if id in parts or id in prior
        }

    def _contributions(self, weights: Weights, predictions: Predictions) -> Parts:
        dynamic = [id for id in weights if FEATURES[id].is_dynamic]
        missing = weights.keys() - self._static.keys() - set(dynamic)
        self._static |= FEATURES.compute(self._candidates, missing)
        candidates = predictions.candidates(self._candidates.attribute)
        features = self._static | FEATURES.compute(candidates, dynamic)
        return contributions(features, {id: weights[id] for id in FEATURES if id in weights})
