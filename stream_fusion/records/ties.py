"""Breaks all the ties of an entity in favour of one record.

If each attribute broke its ties by itself, the records (37, kg) and (37000, g) could be fused into
37 g. So the records of an entity are put in one order of precedence, which every attribute follows:

1. The record that takes part in the most ties comes first.
2. Some ties are only near ones, so next comes the record whose tied values are the likeliest.
3. A hash of the source and the cluster id decides the rest. Each source thus wins its share of the
   entities, and the same ones on every run.
"""

from dataclasses import replace

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.records.batch import NO_CLAIM, Batch, text_hashes
from stream_fusion.records.cells import cluster_of_rows, places_in, scrambled
from stream_fusion.records.claim_table import ClaimTable
from stream_fusion.records.claims import CONFIDENCE_DIGITS, RankedClaims
from stream_fusion.records.ranking import Ranking
from stream_fusion.records.rules import leading_rows

# One more tie outweighs any sum of differences in confidence.
_POINTS_PER_TIE = 10 ** (CONFIDENCE_DIGITS + 4)


def break_ties(table: ClaimTable) -> ClaimTable:
    """Return the table with tied candidates in the order of their records."""
    batch, rows, settings = table.batch, table.cells.rows, table.reader.settings
    if not table.may_have_ties:
        precedence = _precedence(batch, np.zeros(len(batch.record_ids)))
        return replace(table, ranking=replace(table.ranking, precedence=precedence))
    is_leading, is_ruled = table.tied_for_first(), np.zeros(len(rows), bool)
    for name in (name for name in batch.columns if settings(name).rules):
        own = table.rows_of(name)
        is_ruled[own], is_leading[own] = True, False
        if "union" not in settings(name).rules:
            is_leading[own] = leading_rows(table.of_attribute(name), settings(name))[rows[own]]
    points = _points(table, is_leading)
    precedence = _precedence(batch, GroupIndex(rows, len(batch.record_ids)).sum(points))
    # A rule picks a row, whatever the order, so its near ties need no levelling.
    ranking = reordered(table, (points > 0) & ~is_ruled, precedence[rows])
    return replace(table, ranking=replace(ranking, precedence=precedence))


def _points(claims: RankedClaims, is_leading: Flags) -> Floats:
    """Give points to each leading row whose value shares first place with a different value."""
    rows, points = is_leading.nonzero()[0], np.zeros(len(is_leading))
    candidates = claims.ranking.candidate_of_row[rows]
    cells = GroupIndex(claims.cluster_of_row[rows], claims.cluster_count)
    confidence = claims.confidence[candidates]
    behind = np.rint((cells.max(confidence)[cells.of] - confidence) * 10**CONFIDENCE_DIGITS)
    is_tie = cells.sum(candidates != cells.max(candidates)[cells.of]) > 0
    points[rows] = (_POINTS_PER_TIE - behind) * is_tie[cells.of]
    return points


def _precedence(batch: Batch, points: Floats) -> Indices:
    """Rank the rows so that the higher rank wins. Only the rows of one cluster compare."""
    cluster = cluster_of_rows(batch)
    salt = batch.cluster_hashes[cluster] << 32
    by_record = scrambled(salt | text_hashes(batch.record_ids))
    sources = text_hashes([*batch.sources.values, ""])[batch.sources.codes]
    # The source counts before the record, so that more rows do not earn a source more ties.
    by_source = np.where(batch.sources.codes == NO_CLAIM, by_record, scrambled(salt | sources))
    return places_in(np.lexsort((by_record, by_source, points, cluster)))


def reordered(claims: RankedClaims, is_tied: Flags, precedence: Indices) -> Ranking:
    """Return the ranking with tied candidates ordered by precedence. Every row has a claim."""
    ranking, cluster = claims.ranking, claims.cluster_of_candidate
    candidates = GroupIndex(ranking.candidate_of_row, len(cluster))
    best = candidates.max(precedence)
    ranking = _levelled(ranking, cluster, candidates.sum(is_tied) > 0, best)
    cells = GroupIndex(cluster, claims.cluster_count)
    by_precedence = cells.order(-best)
    order = by_precedence[cells.order(-ranking.scores[by_precedence])]
    return replace(
        ranking,
        spelling=ranking.spelling[order],
        confidence=ranking.confidence[order],
        candidate_of_row=places_in(order)[ranking.candidate_of_row],
        parsed_codes=ranking.parsed_codes[order],
        scores=ranking.scores[order],
        votes=ranking.votes[order],
    )


def _levelled(ranking: Ranking, cluster: Indices, is_tied: Flags, precedence: Floats) -> Ranking:
    """Make a near tie an exact one, wherever precedence goes against the scores.

    The winner then never has a lower confidence than its alternatives.
    """
    cells, first = GroupIndex(cluster, len(ranking.starts) - 1), ranking.starts[cluster]
    is_winner = precedence == cells.max(np.where(is_tied, precedence, -1))[cluster]
    is_upset = cells.sum(is_winner & (ranking.scores < ranking.scores[first]))[cluster] > 0
    is_level = is_tied & is_upset
    mean = cells.sum(ranking.confidence * is_level) / np.maximum(cells.sum(is_level), 1)
    return replace(
        ranking,
        scores=np.where(is_level, ranking.scores[first], ranking.scores),
        confidence=np.where(is_level, mean[cluster], ranking.confidence),
    )
