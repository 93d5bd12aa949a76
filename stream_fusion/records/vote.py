"""Scores candidates without a model, by a vote over pooled spellings."""

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.records.cells import Cells, Scores
from stream_fusion.records.settings import SETTINGS
from stream_fusion.values.parsed import QUALITY_WEIGHT


def counted_votes(cells: Cells, votes: Floats | None = None) -> Floats:
    """Return each candidate's votes, cut down for placeholders and invalid values.

    An invalid value gets more than any placeholder, and both get less than any real value.
    """
    votes = cells.votes if votes is None else votes
    if cells.is_real.all():
        return votes
    slight = SETTINGS.placeholder_votes * (votes / (votes + 1) + ~cells.is_placeholder) / 2
    least_real = -cells.clusters.max(np.where(cells.is_real, -votes, -1), -1)[cells.clusters.of]
    return np.where(cells.is_real, votes, slight * least_real)


def vote(cells: Cells, weighted: Floats | None = None) -> Scores:
    """Score the candidates by their votes, or by the `weighted` votes if these are given."""
    votes = counted_votes(cells, weighted)
    totals = cells.clusters.sum(votes)[cells.clusters.of] + SETTINGS.votes_for_none
    merits = np.log(cells.spelling_votes) + QUALITY_WEIGHT * cells.qualities
    return Scores(votes, votes / totals, cells.codes[cells.candidates.best(merits)])
