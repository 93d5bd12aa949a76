"""Constraints and neighbouring records (the paper's section 3.3, algorithm 4)."""

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.records.features.candidates import Candidates


def record_distance(candidates: Candidates) -> Floats:
    cells, context = candidates.cells, candidates.context
    own = context.remoteness[candidates.attribute][cells.claims.of]
    return cells.mean(np.sqrt(context.row_remoteness[cells.rows] + own))


def cluster_violations(candidates: Candidates) -> Floats:
    return _violations(candidates, scope=0)


def dataset_violations(candidates: Candidates) -> Floats:
    return _violations(candidates, scope=1)


def _violations(candidates: Candidates, scope: int) -> Floats:
    context = candidates.context
    constraints = context.statistics.constraints
    means = np.zeros((candidates.cells.candidates.size, len(constraints)))
    for number, constraint in enumerate(constraints):
        if any(field.attribute == candidates.attribute for field in constraint.fields):
            means[:, number] = candidates.mean_of_records(context.violations[number][scope])
    return means
