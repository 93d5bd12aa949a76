"""Ranks the candidates of every cell of a batch."""

import numpy as np

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.core.group_index import Floats, Indices
from stream_fusion.records.batch import Batch
from stream_fusion.records.cells import Cells, cluster_of_rows
from stream_fusion.records.claims import Claims
from stream_fusion.records.confidence import full_scores
from stream_fusion.records.constraints import parse_constraints
from stream_fusion.records.domains import ClaimReader
from stream_fusion.records.features.candidates import SpellingScores
from stream_fusion.records.features.context import FeatureContext
from stream_fusion.records.features.registry import FEATURES
from stream_fusion.records.model import RecordModel
from stream_fusion.records.ranking import Ranking
from stream_fusion.records.source_votes import SourceVotes
from stream_fusion.records.stages import Parts, Scoring, replay, spelling_merits
from stream_fusion.records.ties import break_ties
from stream_fusion.records.vote import counted_votes, vote


class RecordScorer:
    """Ranks the candidates by the model, or by a vote where the model lacks the attribute.

    A cluster's ranking depends on its own rows and the model alone, never on the batch.
    """

    def __init__(self, model: RecordModel | None, config: Config) -> None:
        _check_constraints(model, config)
        self._model = model
        self.reader = ClaimReader(model.statistics.domains if model else {}, config)

    def rank(self, batch: Batch) -> dict[str, Ranking]:
        """Return the ranking of each attribute in the batch, with ties broken."""
        rankings = {}
        if model := self._model:
            context = self._context(model, batch)
            merits = _merits(model, context)
            for name, scoring in replay(model, context, merits).items():
                if name in batch.columns:
                    rankings[name] = _ranking(scoring, merits[name])
        cluster_of_row, claims = cluster_of_rows(batch), {}
        for name in batch.columns:
            ranking = rankings.get(name) or vote(*self._votes(batch, name))
            claims[name] = Claims(batch, cluster_of_row, name, self.reader, ranking)
        return break_ties(batch, claims)

    def explain(self, batch: Batch) -> dict[str, Parts]:
        """Return what each feature adds to each candidate's score, by attribute.

        The candidates are in the order of the attribute's `Ranking`.
        """
        explained, rankings = {}, self.rank(batch)
        if model := self._model:
            context = self._context(model, batch)
            for name, scoring in replay(model, context, _merits(model, context)).items():
                if name in rankings:
                    explained[name] = _explanation(scoring, rankings[name])
        for name in batch.columns.keys() - explained.keys():
            cells, votes = self._votes(batch, name)
            votes = counted_votes(cells, votes)[_order_in(rankings[name], cells)]
            explained[name] = {"trusted votes" if model else "votes": votes}
        return {name: explained[name] for name in batch.columns}

    def _context(self, model: RecordModel, batch: Batch) -> FeatureContext:
        """Parse the batch's cells for each of the model's attributes."""
        cells = {name: self.reader.cells(batch, name) for name in model.attributes}
        return FeatureContext(batch, cells, model.statistics)

    def _votes(self, batch: Batch, name: str) -> tuple[Cells, Floats]:
        """Return the cells of an attribute that no model covers, and each candidate's votes.

        If there is a model, each source is weighted by the trust that it earned elsewhere.
        """
        cells, model = self.reader.cells(batch, name), self._model
        votes = cells.votes
        if model and model.sources:
            sources = SourceVotes.of(cells, model.statistics.source_index.locate(batch.sources))
            votes = sources.trusted_votes(model.source_trust / model.source_trust[-1]).round(9)
        return cells, votes


def _check_constraints(model: RecordModel | None, config: Config) -> None:
    """Raise an error if a constraint is malformed, or the model was trained without it."""
    parse_constraints(config.constraints)
    for rule in config.constraints:
        # A constraint on a single value needs no training.
        untrained = (parsed for parsed in parse_constraints([rule]) if not parsed.sole_attribute)
        if (
            model
            and any(untrained)
            and not set(parse_constraints([rule], model.attributes)).issubset(
                model.statistics.constraints
            )
        ):
            raise FusionError(
                f"constraints: the model was trained without {rule!r}, so it would be ignored. "
                "Run `stream-fusion train` with this config, or remove the rule."
            )


def _merits(model: RecordModel, context: FeatureContext) -> SpellingScores:
    """Return the model's score for each spelling, by attribute."""
    return spelling_merits(
        context, {name: learned.spelling for name, learned in model.by_attribute.items()}
    )


def _ranking(scoring: Scoring, merits: Floats) -> Ranking:
    """Rank the scored candidates, each in the spelling that has the highest merit."""
    cells = scoring.candidates.all_cells
    spellings = cells.codes[cells.candidates.best(merits)]
    return cells.ranking(
        "model", full_scores(cells, scoring.scores), scoring.confidence(), spellings
    )


def _order_in(ranking: Ranking, cells: Cells) -> Indices:
    """Return the candidates of `cells` in the order that the ranking has them."""
    return cells.claims.common(ranking.candidate_of_row[cells.rows]).argsort()


def _explanation(scoring: Scoring, ranking: Ranking) -> Parts:
    """Return each feature's contribution to each candidate's score, by the feature's label.

    Only differences within a cell matter, so each feature is shown against the cell's mean.
    """
    cells, scale = scoring.candidates.all_cells, scoring.scale
    scores = full_scores(cells, scoring.scores * scale)
    explained = {}
    for feature, part in scoring.parts.items():
        rivals = cells.contests.clusters
        label = FEATURES[feature].label
        explained[label] = np.zeros(len(scores))
        means = rivals.sum(part)[rivals.of] / rivals.count()[rivals.of]
        explained[label][cells.is_contested] = (part - means) * scale
    if not cells.is_real.all():
        level = cells.clusters.sum(scores * cells.is_real)
        level /= np.maximum(cells.clusters.sum(cells.is_real), 1)
        handicap = np.where(cells.is_real, 0, scores - level[cells.clusters.of])
        explained["placeholder"] = handicap * cells.is_placeholder
        explained["invalid value"] = handicap * ~cells.is_placeholder
    order = _order_in(ranking, cells)
    return {feature: part[order] for feature, part in explained.items()}
