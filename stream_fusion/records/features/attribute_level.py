"""Features of a value by itself and beside its rivals (the paper's section 3.1, algorithm 2)."""

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.features.candidates import Candidates
from stream_fusion.records.features.linear import is_highest


def format_bigrams(candidates: Candidates) -> Floats:
    return candidates.cells.bigrams(candidates.cells.usual_codes)


def formats(candidates: Candidates) -> SparseFeatures:
    return candidates.context.shape_counts(candidates.cells, candidates.cells.candidates)


def value_distance(candidates: Candidates) -> Floats:
    return np.sqrt(candidates.context.remoteness[candidates.attribute])


def running_value(candidates: Candidates) -> Floats:
    return candidates.predictions.beliefs[candidates.attribute]


def frequency(candidates: Candidates) -> Floats:
    return np.log(candidates.statistics.frequencies.of(candidates.cells.usual["canonical"]))


def value(candidates: Candidates) -> SparseFeatures:
    common, size = candidates.statistics.common_values, candidates.cells.candidates.size
    places = common.find(candidates.cells.usual["canonical"])
    return SparseFeatures(np.arange(size), places, np.ones(size), size, common.width)


def highest(candidates: Candidates) -> Floats:
    return _is_extreme(candidates, 1)


def lowest(candidates: Candidates) -> Floats:
    return _is_extreme(candidates, -1)


def median(candidates: Candidates) -> Floats:
    cells = candidates.cells
    magnitudes = cells.usual["magnitude"]
    votes = cells.votes * ~np.isnan(magnitudes)
    return cells.clusters.is_median(np.nan_to_num(magnitudes), votes).astype(np.float64)


def longest(candidates: Candidates) -> Floats:
    cells = candidates.cells
    return is_highest(cells.clusters, cells.usual["format"]["bigrams"].sum(axis=1))


def _is_extreme(candidates: Candidates, sign: int) -> Floats:
    magnitudes = sign * candidates.cells.usual["magnitude"]
    ordered = np.where(np.isnan(magnitudes), -np.inf, magnitudes)
    return is_highest(candidates.cells.clusters, ordered)
