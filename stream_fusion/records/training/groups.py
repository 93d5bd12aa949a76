"""Learns which attributes belong together, as a street and its postcode do."""

from collections.abc import Mapping

import numpy as np
from scipy.sparse.csgraph import connected_components

from stream_fusion.core.group_index import Indices
from stream_fusion.records.batch import NO_CLAIM, Batch
from stream_fusion.records.cells import Cells, cluster_of_rows
from stream_fusion.records.settings import SETTINGS

_MOST_ATTRIBUTES = 100
_MOST_PAIRS = 10_000  # For each of the distances.
_DISTANCES = 1, 2, 3  # Each record is compared with the next few of its cluster.


def learn_groups(batch: Batch, cells: Mapping[str, Cells]) -> tuple[tuple[str, ...], ...]:
    """Return the groups of attributes in which two records that differ in one differ in another.

    One way is enough: amounts differ wherever their units do, but also where they do not.
    """
    names = sorted(sorted(cells, key=lambda name: -len(cells[name].rows))[:_MOST_ATTRIBUTES])
    rows = _pairs_of_rows(batch)
    said = np.array([_real_candidates(cells[name])[rows] for name in names])
    is_compared = (said != NO_CLAIM).all(axis=1)
    compared = is_compared.astype(np.float32)
    differs = (is_compared & (said[:, 0] != said[:, 1])).astype(np.float32)
    # For two attributes, these count the pairs of records that differ in both, that differ in the
    # first, and that have both at all.
    both, first, pairs = differs @ differs.T, differs @ compared.T, compared @ compared.T
    is_linked = (
        (both >= SETTINGS.group_min_pairs)
        & (both >= SETTINGS.group_share * first)
        & (first.T - both < SETTINGS.group_otherwise * (pairs - first))
    )
    count, group_of = connected_components(is_linked, directed=False)
    groups = ([names[at] for at in np.flatnonzero(group_of == group)] for group in range(count))
    return tuple(tuple(group) for group in groups if 1 < len(group) <= SETTINGS.largest_group)


def _pairs_of_rows(batch: Batch) -> Indices:
    """Return pairs of records of one cluster, as two arrays of rows."""
    clusters, pairs = cluster_of_rows(batch), []
    for distance in _DISTANCES:
        rows = np.flatnonzero(clusters[distance:] == clusters[:-distance])[:_MOST_PAIRS]
        pairs.append(np.stack((rows, rows + distance)))
    return np.hstack(pairs)


def _real_candidates(cells: Cells) -> Indices:
    """Return each row's candidate, or NO_CLAIM if it has no real value."""
    return cells.spread(
        np.where(cells.is_real[cells.claims.of], cells.claims.of, NO_CLAIM), NO_CLAIM
    )
