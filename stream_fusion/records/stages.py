"""Applies learned weights to a batch, stage by stage (the paper's section 4.1).

"Beliefs" are the probabilities of a cell's candidates. "The agreement" is the scoring that needs no
labels: the features with their prior weights.
"""

from functools import cached_property

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex
from stream_fusion.records.confidence import UNLABELLED
from stream_fusion.records.features.candidates import Candidates, Predictions, SpellingScores
from stream_fusion.records.features.context import FeatureContext
from stream_fusion.records.features.linear import Features, Weights, contributions, total
from stream_fusion.records.features.registry import FEATURES, SPELLING_FEATURES
from stream_fusion.records.model import AttributeModel, RecordModel

Parts = dict[str, Floats]  # By feature: its contribution to each candidate's score.


def spelling_merits(context: FeatureContext, weights: dict[str, Weights]) -> SpellingScores:
    """Return the score of each spelling, by attribute."""
    merits = {}
    for name, cells in context.cells.items():
        candidates, used = Predictions(context).candidates(name), weights[name]
        features = SPELLING_FEATURES.compute(candidates, used if len(cells.rows) else ())
        merits[name] = total(contributions(features, used), cells.spellings.size).round(9)
    return merits


def replay(
    model: RecordModel, context: FeatureContext, merits: SpellingScores
) -> dict[str, "Scoring"]:
    """Run the model's stages in order, and return each attribute as the last one scored it."""
    predictions = Predictions(context, merits)
    scorings = {
        name: Scoring(learned, predictions.candidates(name))
        for name, learned in model.by_attribute.items()
    }
    contested = {
        name: scoring
        for name, scoring in scorings.items()
        if scoring.candidates.all_cells.has_contest
    }
    for stage in range(model.stage_count):
        if any(scoring.needs_beliefs(stage) for scoring in contested.values()):
            beliefs = {
                name: scoring.beliefs() if stage else scoring.first_guess()
                for name, scoring in contested.items()
            }
            predictions = Predictions(context, merits, beliefs)
        for scoring in contested.values():
            scoring.weigh(stage, predictions)
    return scorings


class Scoring:
    """Scores one attribute's candidates, one stage after another.

    It computes only the features that have a weight, and the static ones only once.
    """

    def __init__(self, learned: AttributeModel, candidates: Candidates) -> None:
        self.candidates = candidates
        self.parts: Parts = {}  # Of the latest stage.
        self._learned = learned
        self._static: Features = {}

    @property
    def scores(self) -> Floats:
        """Return each contested candidate's score in the latest stage."""
        return total(self.parts, int(self.candidates.all_cells.is_contested.sum()))

    def needs_beliefs(self, stage: int) -> bool:
        """Return whether the stage uses a feature that reads the previous stage's beliefs."""
        return any(FEATURES[id].is_dynamic for id in self._learned.stages[stage])

    def first_guess(self) -> Floats:
        """Return the agreement's beliefs, which the first stage takes as its input."""
        rivals = self.candidates.cells.clusters
        scores = total(self._agreement, len(rivals.of))
        return rivals.softmax(scores * UNLABELLED.scale(self.candidates))

    def beliefs(self) -> Floats:
        """Return each contested candidate's probability in the latest stage."""
        return self.candidates.cells.clusters.softmax(self.scores)

    def weigh(self, stage: int, predictions: Predictions) -> None:
        """Score the candidates by one stage's weights. Novel cells get the agreement's."""
        self.parts = self._contributions(self._learned.stages[stage], predictions)
        if self._is_novel.any():
            self.parts = {
                id: np.where(self._is_novel, self._agreement.get(id, 0.0), self.parts.get(id, 0.0))
                for id in FEATURES  # In one order, whichever cells the batch has.
                if id in self.parts or id in self._agreement
            }

    @property
    def scale(self) -> Floats:
        """Return for each contested candidate the factor that turns its score into log-odds."""
        if not self.parts:
            return np.ones(len(self.scores))
        scale = self._learned.calibration.scale(self.candidates)
        if self._is_novel.any():
            return np.where(self._is_novel, UNLABELLED.scale(self.candidates), scale)
        return scale

    def confidence(self) -> Floats:
        """Return the confidence of every candidate, contested or not."""
        return self._learned.calibration.confidence(self.candidates, self.scores * self.scale)

    @cached_property
    def _is_novel(self) -> Flags:
        """Flag the contested candidates in a situation that the labels hardly ever showed."""
        if not self._learned.novel.any():
            return np.zeros(1, bool)
        novel = situations(self.candidates.context, self.candidates.attribute) & self._learned.novel
        return np.asarray(novel.any(axis=1))

    @cached_property
    def _agreement(self) -> Parts:
        """Return each feature's contribution under the prior weights."""
        return self._contributions(self._learned.prior_weights, self.candidates.predictions)

    def _contributions(self, weights: Weights, predictions: Predictions) -> Parts:
        """Compute the features that have these weights, and return what each contributes."""
        dynamic = [id for id in weights if FEATURES[id].is_dynamic]
        missing = weights.keys() - self._static.keys() - set(dynamic)
        self._static |= FEATURES.compute(self.candidates, missing)
        candidates = predictions.candidates(self.candidates.attribute)
        features = self._static | FEATURES.compute(candidates, dynamic)
        return contributions(features, {id: weights[id] for id in FEATURES if id in weights})


def situations(context: FeatureContext, attribute: str) -> Flags:
    """Flag two situations for each contested candidate, in two columns.

    In the first, its cell has no claim from a system of record. In the second, most of the cell's
    claims come from unknown sources.

    If one source explained every label, the weights say nothing sound about the others. So a cell
    in a situation that the labels never showed is scored as it would be without labels.
    """
    cells, unknown = context.cells[attribute].contests, len(context.statistics.source_index.places)
    claims = GroupIndex(cells.clusters.of[cells.claims.of], cells.clusters.size)
    is_unknown = context.batch_sources.place_of_row[cells.rows] == unknown
    lacks_authority = claims.sum(context.is_authority[cells.rows]) == 0
    is_mostly_unknown = 2 * claims.sum(is_unknown) > claims.count()
    return np.stack((lacks_authority, is_mostly_unknown), axis=1)[cells.clusters.of]
