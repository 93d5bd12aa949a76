"""Computes features of the records that claim a value (the paper's section 3.2, algorithm 3)."""

from stream_fusion.core.group_index import Floats
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.features.candidates import Candidates
from stream_fusion.records.features.linear import is_highest


def vote_share(candidates: Candidates) -> Floats:
    """Return each candidate's share of its cell's votes."""
    return candidates.cells.shares


def most_votes(candidates: Candidates) -> Floats:
    """Return 1 for the candidates with the most votes in their cell, and 0 for the others."""
    return is_highest(candidates.cells.clusters, candidates.cells.votes)


def co_occurrence(candidates: Candidates) -> Floats:
    """Return how often each candidate occurs with each other attribute's predicted value.

    Each column is the share of that predicted value's records that hold the candidate.
    """
    cells, shares = candidates.cells, candidates.predictions.shares_of_wins
    together = cells.claims.sum_rows(shares[cells.rows] * cells.claim_votes[:, None])
    together[candidates.places[:, None] == candidates.context.statistics.partner_places] = 0
    return together


def truth_likeness(candidates: Candidates) -> Floats:
    """Return each candidate's share of its cell's records that are spelled like the truth."""
    cells = candidates.cells
    return cells.clusters.share(cells.claims.sum(candidates.predictions.truth_likeness[cells.rows]))


def record_formats(candidates: Candidates) -> SparseFeatures:
    """Count the votes for each candidate by record format, over the root of all its votes."""
    cells, context = candidates.cells, candidates.context
    claims, width = cells.claims, context.statistics.layouts.width
    amounts = cells.claim_votes * (cells.votes**-0.5)[claims.of]
    return SparseFeatures(claims.of, context.layouts[cells.rows], amounts, claims.size, width)
