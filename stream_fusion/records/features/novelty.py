"""Cells of a sort that the labels never showed, where learned weights cannot be trusted.

If one source explained every label, the weights say nothing sound about the others, and may even
favour a minority. Such cells are scored as they would be without labels.
"""

import numpy as np

from stream_fusion.group_index import Flags, GroupIndex
from stream_fusion.records.features.context import FeatureContext


def situations(context: FeatureContext, attribute: str) -> Flags:
    """Per contested candidate: its cell lacks a system of record; it is mostly unknown sources."""
    cells = context.cells[attribute].contests
    claims = GroupIndex(cells.clusters.of[cells.claims.of], cells.clusters.size)
    is_stranger = context.batch_sources.place_of_row[cells.rows] == len(
        context.statistics.source_index.places
    )
    lacks_authority = claims.sum(context.is_authority[cells.rows]) == 0
    is_strange = 2 * claims.sum(is_stranger) > claims.count()
    return np.stack((lacks_authority, is_strange), axis=1)[cells.clusters.of]
