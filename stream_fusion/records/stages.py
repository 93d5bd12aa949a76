"""Applies learned weights to a batch, stage by stage (the paper's section 4.1).

"Beliefs" are the probabilities of a cell's candidates. "The agreement" is the scoring that needs no
labels: the features with their prior weights.
"""

from functools import cached_property

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex
from stream_fusion.records.cells import Scores
from stream_fusion.records.confidence import UNLABELLED, Calibrations, full_scores
from stream_fusion.records.features.candidates import Candidates, Predictions
from stream_fusion.records.features.context import FeatureContext
from stream_fusion.records.features.linear import (
    Features,
    WeightTable,
    table_contributions,
    total,
    weight_table,
)
from stream_fusion.records.features.registry import FEATURES, SPELLING_FEATURES
from stream_fusion.records.model import RecordModel

Parts = dict[str, Floats]  # By feature: its contribution to each candidate's score.


class ModelTables:
    """Holds what a model learned for each attribute as tables, which apply to all at once."""

    def __init__(self, model: RecordModel) -> None:
        learned = list(model.by_attribute.values())
        self.stages = [
            weight_table([own.stages[stage] for own in learned], FEATURES)
            for stage in range(model.stage_count)
        ]
        self.spelling = weight_table([own.spelling for own in learned], SPELLING_FEATURES)
        self.priors = weight_table([own.prior_weights for own in learned], FEATURES)
        self.novel = np.array([own.novel for own in learned])
        self.calibrations = Calibrations([own.calibration for own in learned])
        self.reads_all_merits = any("truth_likeness" in stage for stage in self.stages)


def spelling_merits(context: FeatureContext, weights: WeightTable, in_cell: bool = True) -> Floats:
    """Return the score of each spelling, or 0 if there is no other to compare it with.

    A spelling is compared with the others of its cell if `in_cell`, or else of its candidate.
    """
    cells, merits = context.cells, np.zeros(context.cells.spellings.size)
    spellings = cells.candidates.count()
    has_choice = (cells.clusters.sum(spellings)[cells.clusters.of] if in_cell else spellings) > 1
    if has_choice.any():
        compared = cells.only(has_choice)
        features = SPELLING_FEATURES.compute(Predictions(context).candidates(compared), weights)
        attributes = compared.attribute_of_candidate[compared.candidates.of]
        parts = table_contributions(features, weights, attributes)
        merits[has_choice[cells.candidates.of]] = total(parts, len(attributes)).round(9)
    return merits


class Scoring:
    """Scores the candidates of all the model's attributes, one stage after another.

    It computes only the features that have a weight, and the static ones only once.
    """

    def __init__(self, tables: ModelTables, context: FeatureContext) -> None:
        self._tables, self._static = tables, Features()
        self._merits = spelling_merits(context, tables.spelling, tables.reads_all_merits)
        self.candidates = Predictions(context, self._merits).candidates()
        self.parts: Parts = {}  # Of the last stage.
        self.scores = np.zeros(0)  # Per contested candidate, as is `scale`.
        self.scale = np.ones(0)  # The factor that turns a score into log-odds.
        if context.cells.has_contest:
            self._run_stages()

    def result(self) -> Scores:
        """Return the score, confidence and best spelling of every candidate, contested or not."""
        cells = self.candidates.all_cells
        log_odds = full_scores(cells, self.scores * self.scale)
        return Scores(
            full_scores(cells, self.scores),
            self._tables.calibrations.confidence(self.candidates, log_odds),
            cells.codes[cells.candidates.best(self._merits)],
        )

    @cached_property
    def is_novel(self) -> Flags:
        """Flag the contested candidates in a situation that the labels hardly ever showed."""
        if not self._tables.novel.any():
            return np.zeros(len(self.candidates.places), bool)
        novel = situations(self.candidates) & self._tables.novel[self.candidates.places]
        return np.asarray(novel.any(axis=1))

    def _run_stages(self) -> None:
        """Score by each stage's weights in turn. Novel cells get the agreement's."""
        candidates, is_novel = self.candidates, self.is_novel
        rivals, has_novel = candidates.cells.clusters, is_novel.any()
        for stage, weights in enumerate(self._tables.stages):
            dynamic = {}
            if ids := [id for id in weights if FEATURES[id].is_dynamic]:
                beliefs = rivals.softmax(self.scores if stage else self._first_guess())
                predictions = Predictions(candidates.context, self._merits, beliefs)
                dynamic = FEATURES.compute(predictions.candidates(), ids)
            self.parts = self._contributions(weights, dynamic)
            if has_novel:
                self.parts = {
                    id: np.where(is_novel, self._agreement.get(id, 0.0), self.parts.get(id, 0.0))
                    for id in FEATURES  # In one order, whichever cells the batch has.
                    if id in self.parts or id in self._agreement
                }
            self.scores = total(self.parts, len(rivals.of))
        self.scale = self._tables.calibrations.scale(candidates)
        if has_novel:
            self.scale = np.where(is_novel, UNLABELLED.scale(candidates), self.scale)

    def _first_guess(self) -> Floats:
        """Return the agreement's log-odds, which the first stage takes as its input."""
        scores = total(self._agreement, len(self.candidates.places))
        return scores * UNLABELLED.scale(self.candidates)

    @cached_property
    def _agreement(self) -> Parts:
        """Return each feature's contribution under the prior weights."""
        return self._contributions(self._tables.priors, {})

    def _contributions(self, weights: WeightTable, dynamic: Features) -> Parts:
        """Compute the static features that have these weights, and return what all contribute."""
        missing = weights.keys() - self._static.keys() - dynamic.keys()
        self._static |= FEATURES.compute(self.candidates, missing)
        return table_contributions(self._static | dynamic, weights, self.candidates.places)


def situations(candidates: Candidates) -> Flags:
    """Flag two situations for each contested candidate, in two columns.

    In the first, its cell has no claim from a system of record. In the second, most of the cell's
    claims come from unknown sources.

    If one source explained every label, the weights say nothing sound about the others. So a cell
    in a situation that the labels never showed is scored as it would be without labels.
    """
    cells, context = candidates.cells, candidates.context
    unknown = len(context.statistics.source_index.places)
    claims = GroupIndex(cells.clusters.of[cells.claims.of], cells.clusters.size)
    is_unknown = context.batch_sources.place_of_row[cells.rows] == unknown
    lacks_authority = claims.sum(context.is_authority[cells.rows]) == 0
    is_mostly_unknown = 2 * claims.sum(is_unknown) > claims.count()
    return np.array((lacks_authority, is_mostly_unknown)).T[cells.clusters.of]
