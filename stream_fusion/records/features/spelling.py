"""Features that choose among a value's spellings. Each has a row for every spelling."""

import numpy as np

from stream_fusion.core.group_index import Floats, GroupIndex, Indices
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.features.candidates import Candidates
from stream_fusion.records.features.linear import is_highest


def votes(candidates: Candidates) -> Floats:
    return np.log(candidates.all_cells.spelling_votes)


def most_votes(candidates: Candidates) -> Floats:
    return is_highest(candidates.all_cells.candidates, candidates.all_cells.spelling_votes)


def quality(candidates: Candidates) -> Floats:
    return candidates.all_cells.qualities


def format_bigrams(candidates: Candidates) -> Floats:
    return candidates.all_cells.bigrams(candidates.all_cells.codes)


def formats(candidates: Candidates) -> SparseFeatures:
    size = candidates.all_cells.spellings.size
    return candidates.context.shape_counts(candidates.all_cells, GroupIndex(np.arange(size), size))


def sources(candidates: Candidates) -> SparseFeatures:
    places = candidates.context.batch_sources.place_of_row
    return _of_records(candidates, places, len(candidates.statistics.trust))


def system_of_record(candidates: Candidates) -> Floats:
    cells = candidates.all_cells
    return cells.spellings.max(candidates.context.is_authority[cells.rows])


def completeness(candidates: Candidates) -> Floats:
    cells = candidates.all_cells
    return cells.spellings.max(candidates.context.completeness[cells.rows])


def record_formats(candidates: Candidates) -> SparseFeatures:
    context = candidates.context
    return _of_records(candidates, context.layouts, context.statistics.layouts.width)


def _of_records(candidates: Candidates, column_of_row: Indices, width: int) -> SparseFeatures:
    cells = candidates.all_cells
    claims = cells.spellings
    amounts = cells.claim_votes / np.sqrt(cells.spelling_votes)[claims.of]
    return SparseFeatures(claims.of, column_of_row[cells.rows], amounts, claims.size, width)
