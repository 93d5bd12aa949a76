"""Features of the sources that claim a value (the paper's section 3.3), and trust in them."""

from stream_fusion.core.group_index import Floats
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.features.candidates import Candidates


def sources(candidates: Candidates) -> SparseFeatures:
    votes = candidates.source_votes
    is_contested = candidates.all_cells.is_contested
    owners, kept = votes.candidates.only(is_contested), is_contested[votes.candidates.of]
    width = len(candidates.statistics.trust)
    return SparseFeatures(owners.of, votes.places[kept], votes.weights[kept], owners.size, width)


def trusted_votes(candidates: Candidates) -> Floats:
    return candidates.trusted_votes


def trusted_share(candidates: Candidates) -> Floats:
    return candidates.trusted_shares


def confusions(candidates: Candidates) -> Floats:
    cells, votes = candidates.all_cells, candidates.source_votes
    return candidates.statistics.confusions.scores(cells, votes)[cells.is_contested]


def system_of_record(candidates: Candidates) -> Floats:
    return candidates.cells.claims.max(candidates.context.is_authority[candidates.cells.rows])
