"""Computes features of the sources that claim a value (the paper's section 3.3) and their trust."""

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.features.candidates import Candidates
from stream_fusion.records.source_votes import SourceVotes


def sources(candidates: Candidates) -> SparseFeatures:
    """Return each source's vote for each candidate, with a column for each source."""
    votes = candidates.source_votes
    is_contested = candidates.all_cells.is_contested
    owners, kept = votes.candidates.only(is_contested), is_contested[votes.candidates.of]
    width = candidates.context.statistics.trust.shape[1]
    return SparseFeatures(owners.of, votes.places[kept], votes.weights[kept], owners.size, width)


def trusted_votes(candidates: Candidates) -> Floats:
    """Return each candidate's votes, weighted by the trust in their sources."""
    return candidates.trusted_votes


def confusions(candidates: Candidates) -> Floats:
    """Return what the sources' confusion matrices add to each candidate's score."""
    scores = np.zeros(candidates.cells.candidates.size)
    for place, (known, own) in enumerate(candidates.by_attribute()):
        if own.stop > own.start and len(known.confusions.base_rates):
            cells = candidates.all_cells.of_attributes(place, place + 1)
            votes = SourceVotes.of(cells, candidates.context.batch_sources)
            scores[own] = known.confusions.scores(cells, votes)[cells.is_contested]
    return scores


def system_of_record(candidates: Candidates) -> Floats:
    """Return 1 for each candidate that a system of record claims, and 0 for the others."""
    return candidates.cells.claims.max(candidates.context.is_authority[candidates.cells.rows])
