"""Ranks the candidates of every cell of a batch."""

import numpy as np

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.core.group_index import Floats, Indices
from stream_fusion.records.batch import Batch
from stream_fusion.records.cells import Cells, Scores
from stream_fusion.records.claim_table import ClaimTable
from stream_fusion.records.confidence import full_scores
from stream_fusion.records.config_lookup import compared_attributes, groups_in_use
from stream_fusion.records.constraints import parse_constraints
from stream_fusion.records.domains import ClaimReader
from stream_fusion.records.features.context import FeatureContext
from stream_fusion.records.features.registry import FEATURES
from stream_fusion.records.mixtures import without_mixtures
from stream_fusion.records.model import AttributeModel, RecordModel
from stream_fusion.records.ranking import Ranking
from stream_fusion.records.source_votes import SourceVotes
from stream_fusion.records.stages import ModelTables, Parts, Scoring
from stream_fusion.records.ties import break_ties
from stream_fusion.records.vote import counted_votes, vote


class RecordScorer:
    """Ranks the candidates by the model, or by a vote where the model lacks the attribute.

    A cluster's ranking depends on its own rows and the model alone, never on the batch.
    """

    def __init__(self, model: RecordModel | None, config: Config) -> None:
        _check_constraints(model, config)
        self._model, self._tables = model, model and ModelTables(model)
        self._modelled = model.attributes if model else ()
        self.reader = ClaimReader(model.statistics.domains if model else {}, config)
        self.groups = groups_in_use(model.groups if model else (), config)
        # Rules, checks and constraints may look at a value's meaning even where it has no rival.
        learned = model.statistics.constraints if model else ()
        constrained = [field.attribute for rule in learned for field in rule.fields]
        self._compared = compared_attributes(config, constrained)

    def score(self, batch: Batch) -> ClaimTable:
        """Return the ranked claims of all attributes in the batch, with ties broken."""
        in_full, modelled = set(filter(self._compared.knows, batch.columns)), len(self._modelled)
        cells = self.reader.all_cells(batch, self._modelled, in_full)
        parts = [scoring.result()] if (scoring := self._scoring(batch, cells)) else []
        if len(cells.attributes) > modelled or not parts:
            others = cells.of_attributes(modelled, len(cells.attributes))
            parts.append(vote(others, self._votes(batch, others)))
        scores = parts[0] if len(parts) == 1 else Scores(*map(np.append, *parts))
        table = ClaimTable.of(batch, self.reader, cells, cells.ranking(scores, modelled))
        return without_mixtures(break_ties(table), self.groups)

    def rank(self, batch: Batch) -> dict[str, Ranking]:
        """Return the ranking of each of the batch's columns."""
        table = self.score(batch)
        return {name: table.of_attribute(name).ranking for name in batch.columns}

    def explain(self, batch: Batch) -> dict[str, Parts]:
        """Return what each feature adds to each candidate's score, by attribute.

        The candidates are in the order of the attribute's `Ranking`.
        """
        table, explained = self.score(batch), {}
        scoring = self._scoring(batch, table.cells)
        for place, name in enumerate(table.cells.attributes):
            if name not in batch.columns:
                continue
            cells = table.cells.of_attributes(place, place + 1)
            if self._model and scoring and name in self._modelled:
                parts = _explanation(scoring, place, self._model.by_attribute[name])
            else:
                votes = counted_votes(cells, self._votes(batch, cells))
                parts = {"trusted votes" if self._model else "votes": votes}
            order = _order_in(table.of_attribute(name).ranking, cells)
            explained[name] = {label: part[order] for label, part in parts.items()}
        return {name: explained[name] for name in batch.columns}

    def _scoring(self, batch: Batch, cells: Cells) -> Scoring | None:
        """Run the model, if there is one, on the cells of its attributes."""
        if not (self._model and self._tables):
            return None
        modelled = cells.of_attributes(0, len(self._modelled))
        return Scoring(self._tables, FeatureContext(batch, modelled, self._model.statistics))

    def _votes(self, batch: Batch, cells: Cells) -> Floats:
        """Return each candidate's votes, in attributes that no model covers.

        If there is a model, each source is weighted by the trust that it earned elsewhere.
        """
        if not ((model := self._model) and model.statistics.source_index.places):
            return cells.votes
        sources = SourceVotes.of(cells, model.statistics.source_index.locate(batch.sources))
        return sources.trusted_votes(model.source_trust / model.source_trust[-1]).round(9)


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


def _order_in(ranking: Ranking, cells: Cells) -> Indices:
    """Return the candidates of `cells` in the order that the ranking has them."""
    return cells.claims.common(ranking.candidate_of_row[cells.rows]).argsort()


def _explanation(scoring: Scoring, place: int, learned: AttributeModel) -> Parts:
    """Return what each feature adds to each of one attribute's candidates, by its label.

    Only differences within a cell matter, so each feature is shown against the cell's mean.
    """
    cells = scoring.candidates.all_cells.of_attributes(place, place + 1)
    own = scoring.candidates.places == place
    scale, explained = scoring.scale[own], {}
    scores = full_scores(cells, scoring.scores[own] * scale)
    used = learned.stages[-1] | (learned.prior_weights if scoring.is_novel[own].any() else {})
    parts = {id: part[own] for id, part in scoring.parts.items() if id in used and own.any()}
    for feature, part in parts.items():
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
    return explained
