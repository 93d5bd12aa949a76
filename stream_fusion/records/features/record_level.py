"""Computes features of the records that claim a value (the paper's section 3.2, algorithm 3)."""

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.features.candidates import Candidates
from stream_fusion.records.features.linear import is_highest


def votes(candidates: Candidates) -> Floats:
    """Return the logarithm of each candidate's votes."""
    return np.log(candidates.cells.votes)


def vote_share(candidates: Candidates) -> Floats:
    """Return each candidate's share of its cell's votes."""
    return candidates.cells.shares


def most_votes(candidates: Candidates) -> Floats:
    """Return 1 for the candidates with the most votes in their cell, and 0 for the others."""
    return is_highest(candidates.cells.clusters, candidates.cells.votes)


def spelling_votes(candidates: Candidates) -> Floats:
    """Return the logarithm of the votes for each candidate's most frequent spelling."""
    return np.log(candidates.cells.candidates.max(candidates.cells.spelling_votes))


def most_spelling_votes(candidates: Candidates) -> Floats:
    """Return 1 for the candidates that have their cell's most frequent spelling, or else 0."""
    return is_highest(candidates.cells.clusters, spelling_votes(candidates))


def co_occurrence(candidates: Candidates) -> Floats:
    """Return how often each candidate occurs with each other attribute's predicted value.

    Each column is the share of that predicted value's records that hold the candidate.
    """
    cells, shares = candidates.cells, candidates.predictions.shares_of_wins
    together = cells.claims.sum_rows(shares[cells.rows] * cells.claim_votes[:, None])
    together[candidates.places[:, None] == candidates.context.statistics.partner_places] = 0
    return together


def record_wins(candidates: Candidates) -> Floats:
    """Return how often each candidate's records are right in other attributes, on average."""
    return candidates.cells.mean(_wins_elsewhere(candidates))


def best_record_wins(candidates: Candidates) -> Floats:
    """Return how often each candidate's best record is right in other attributes."""
    return candidates.cells.claims.max(_wins_elsewhere(candidates))


def completeness(candidates: Candidates) -> Floats:
    """Return the mean share of attributes that each candidate's records fill."""
    return candidates.mean_of_records(candidates.context.completeness)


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


def _wins_elsewhere(candidates: Candidates) -> Floats:
    """Return each claim's record's wins in the other attributes, over the number of partners."""
    cells, predictions = candidates.cells, candidates.predictions
    partners = candidates.context.statistics.partner_places
    is_partner = (candidates.places[:, None] == partners).any(axis=1)[cells.claims.of]
    own = candidates.of_claims(predictions.wins) * is_partner
    elsewhere: Floats = (predictions.all_wins[cells.rows] - own) / len(partners)
    return elsewhere
