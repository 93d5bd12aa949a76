"""The ranking without a model: a vote over pooled spellings."""

import numpy as np

from stream_fusion.records.batch import Floats
from stream_fusion.records.cells import Cells
from stream_fusion.records.ranking import Ranking

_VOTES_FOR_NONE = 0.2  # Every claim may be wrong: a lone claim gets 0.83, and each of two 0.45.
_PLACEHOLDER_VOTES = 0.02  # The most that a placeholder gets, however many records hold it.
MIN_REAL_VOTES = 2 * _PLACEHOLDER_VOTES


def counted_votes(cells: Cells) -> Floats:
    votes = cells.votes
    return np.where(cells.is_real, votes, _PLACEHOLDER_VOTES * votes / (votes + 1))


def vote(cells: Cells, votes: Floats) -> Ranking:
    totals = cells.clusters.sum(votes)[cells.clusters.of] + _VOTES_FOR_NONE
    return cells.ranking("vote", votes, votes / totals, cells.usual_codes)
