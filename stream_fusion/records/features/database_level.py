"""Computes features of constraints and neighbouring records (the paper's 3.3, algorithm 4)."""

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.records.features.candidates import Candidates


def record_distance(candidates: Candidates) -> Floats:
    """Return the mean distance of each candidate's records from their cluster's mean."""
    cells, context = candidates.cells, candidates.context
    of_value = candidates.of_claims(context.remoteness)
    return cells.mean(np.sqrt(context.row_remoteness[cells.rows] + of_value))


def cluster_violations(candidates: Candidates) -> Floats:
    """Return how far each candidate's records violate each constraint within their cluster."""
    return _violations(candidates, scope=0)


def dataset_violations(candidates: Candidates) -> Floats:
    """Return how far each candidate's records contradict training's clusters, by constraint."""
    return _violations(candidates, scope=1)


def _violations(candidates: Candidates, scope: int) -> Floats:
    """Average the violations over each candidate's records, with a column per constraint.

    `scope` is 0 for violations within the cluster, and 1 for those of the frozen index.
    """
    context = candidates.context
    constraints = context.statistics.constraints
    means = np.zeros((candidates.cells.candidates.size, len(constraints)))
    for number, constraint in enumerate(constraints):
        named = {field.attribute for field in constraint.fields}
        is_named = np.array([name in named for name in candidates.cells.attributes])
        if (applies := is_named[candidates.cells.attribute_of_candidate]).any():
            by_row = context.violations[number][scope]
            violations = candidates.cells.mean(by_row[candidates.cells.rows])
            means[applies, number] = violations[applies]
    return means
