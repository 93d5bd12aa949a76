"""Keeps attributes that belong together, such as an amount and its unit, from being mixed.

A *mixture* is a combination of winners that no record has. It gives way to the record that is
expected to have the most of these attributes right.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_fusion.core.group_index import GroupIndex, Indices
from stream_fusion.records.cells import cluster_of_rows
from stream_fusion.records.claim_table import ClaimTable
from stream_fusion.records.claims import CONFIDENCE_DIGITS, REAL
from stream_fusion.records.ties import reordered

_NONE = np.zeros(0, np.intp)


def without_mixtures(table: ClaimTable, groups: Sequence[Sequence[str]]) -> ClaimTable:
    """Return the table with one record's values in first place, wherever a group was mixed."""
    if not groups or len(table.confidence) < table.cluster_count + 2:
        return table  # A mixture takes two disputes.
    chosen = np.concatenate([_replacements(table, names) for names in groups])
    if not len(chosen):
        return table
    ranking, cells = table.ranking, table.cluster_of_row
    # A value that is promoted ties with the former winner, and its record has precedence.
    is_tied = np.isin(ranking.candidate_of_row, ranking.starts[cells[chosen]])
    is_tied[chosen] = True
    precedence = ranking.precedence[table.cells.rows]
    precedence[chosen] = len(ranking.precedence)
    return replace(table, ranking=reordered(table, is_tied, precedence))


def _replacements(table: ClaimTable, names: Sequence[str]) -> Indices:
    """Return the claims that must win in place of others, so that one group is not mixed.

    Only a record that has all of its cluster's attributes in the group is chosen. A cluster is left
    as it is if no such record has one of the winners, since that value would be lost for a gap.
    """
    claims: Indices = np.r_[tuple(map(table.rows_of, names))]
    claims = claims[table.tier_of_candidate[table.ranking.candidate_of_row[claims]] == REAL]
    candidates, cell = table.ranking.candidate_of_row[claims], table.cluster_of_row[claims]
    wins = candidates == table.ranking.starts[cell]
    if wins.all():
        return _NONE
    records = GroupIndex(table.cells.rows[claims], len(table.batch.record_ids))
    clusters = GroupIndex(cluster_of_rows(table.batch), len(table.batch.cluster_ids))
    cells = GroupIndex.by(cell)
    by_cluster = GroupIndex(cells.common(clusters.of[records.of]), clusters.size)
    size = by_cluster.count()[clusters.of]
    is_complete = records.count() == size
    is_mixed = clusters.sum(records.sum(wins) == size) == 0
    is_mixed &= by_cluster.sum(cells.sum(wins & is_complete[records.of]) == 0) == 0
    if not is_mixed.any():
        return _NONE
    expected = records.sum(table.confidence[candidates]).round(CONFIDENCE_DIGITS) * is_complete
    is_best = is_complete & (expected == clusters.max(expected)[clusters.of])
    precedence = np.where(is_best & is_mixed[clusters.of], table.ranking.precedence, -1)
    is_chosen = (precedence >= 0) & (precedence == clusters.max(precedence)[clusters.of])
    return np.asarray(claims[is_chosen[records.of] & ~wins])
