"""Computes the features that choose among a value's spellings, with a row for each spelling."""

import numpy as np

from stream_fusion.core.group_index import Floats, GroupIndex, Indices
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.features.candidates import Candidates
from stream_fusion.records.features.linear import is_highest


def votes(candidates: Candidates) -> Floats:
    """Return the logarithm of each spelling's votes."""
    return np.log(candidates.all_cells.spelling_votes)


def most_votes(candidates: Candidates) -> Floats:
    """Return 1 for each candidate's most frequent spellings, and 0 for the others."""
    return is_highest(candidates.all_cells.candidates, candidates.all_cells.spelling_votes)


def quality(candidates: Candidates) -> Floats:
    """Return each spelling's quality, less that of its candidate's fullest and cleanest."""
    return candidates.all_cells.qualities


def format_bigrams(candidates: Candidates) -> Floats:
    """Return the log counts of each spelling's format bigrams."""
    return candidates.all_cells.bigrams(candidates.all_cells.codes)


def formats(candidates: Candidates) -> SparseFeatures:
    """Encode which of the known format shapes each spelling has."""
    size = candidates.all_cells.spellings.size
    return candidates.context.shape_counts(candidates.all_cells, GroupIndex(np.arange(size), size))


def sources(candidates: Candidates) -> SparseFeatures:
    """Return the votes for each spelling, with a column for each source."""
    places = candidates.context.batch_sources.place_of_row
    return _of_records(candidates, places, candidates.context.statistics.trust.shape[1])


def system_of_record(candidates: Candidates) -> Floats:
    """Return 1 for each spelling that a system of record uses, and 0 for the others."""
    cells = candidates.all_cells
    return cells.spellings.max(candidates.context.is_authority[cells.rows])


def completeness(candidates: Candidates) -> Floats:
    """Return the completeness of the fullest record that uses each spelling."""
    cells = candidates.all_cells
    return cells.spellings.max(candidates.context.completeness[cells.rows])


def record_formats(candidates: Candidates) -> SparseFeatures:
    """Return the votes for each spelling, with a column for each record format."""
    context = candidates.context
    return _of_records(candidates, context.layouts, context.statistics.layouts.width)


def _of_records(candidates: Candidates, column_of_row: Indices, width: int) -> SparseFeatures:
    """Sum each spelling's votes into its records' columns, over the root of all its votes."""
    cells = candidates.all_cells
    claims = cells.spellings
    amounts = cells.claim_votes / np.sqrt(cells.spelling_votes)[claims.of]
    return SparseFeatures(claims.of, column_of_row[cells.rows], amounts, claims.size, width)
