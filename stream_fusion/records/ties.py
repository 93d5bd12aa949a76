"""Breaks all the ties of an entity in favour of one record.

If each attribute broke its ties by itself, the records (37, kg) and (37000, g) could be fused into
37 g. So the records of an entity are put in one order of precedence, which every attribute follows:

1. The record that takes part in the most ties comes first.
2. Some ties are only near ones, so next comes the record whose tied values are the likeliest.
3. A hash of the source and the cluster id decides the rest. Each source thus wins its share of the
   entities, and the same ones on every run.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.records.batch import NO_CLAIM, Batch, RecordKey, text_hashes
from stream_fusion.records.cells import cluster_of_rows, scrambled
from stream_fusion.records.claims import CONFIDENCE_DIGITS, Claims
from stream_fusion.records.ranking import Ranking
from stream_fusion.records.rules import leading_rows

# One more tie outweighs any sum of differences in confidence.
_POINTS_PER_TIE = 10 ** (CONFIDENCE_DIGITS + 4)


def break_ties(batch: Batch, claims: Mapping[str, Claims]) -> dict[str, Ranking]:
    """Return each attribute's ranking, with tied candidates in the order of their records."""
    points = {name: _points(attribute) for name, attribute in claims.items()}
    total = np.zeros(len(batch.record_ids), np.intp)
    if batch.tie_points:
        keys = _record_keys(batch, np.arange(len(total)))
        total += np.array([batch.tie_points.get(key, 0) for key in keys], np.intp)
    for of_attribute in points.values():
        total += of_attribute
    precedence = _precedence(batch, total)
    return {name: _reordered(claims[name], points[name] > 0, precedence) for name in claims}


def tie_points(claims: Iterable[Claims]) -> Counter[RecordKey]:
    """Return the points that these attributes add to the precedence of each record."""
    total: Counter[RecordKey] = Counter()
    for attribute in claims:
        points = _points(attribute)
        rows = np.flatnonzero(points)
        keys = _record_keys(attribute.batch, rows)
        for key, earned in zip(keys, points[rows].tolist(), strict=True):
            total[key] += earned
    return total


def _points(claims: Claims) -> Indices:
    """Give points to each row whose value shares first place with a different value."""
    settings, cluster = claims.reader.settings(claims.name), claims.cluster_of_row
    points = np.zeros(len(cluster), np.intp)
    if "union" in settings.rules or not claims.may_have_ties:
        return points
    rows = np.flatnonzero(leading_rows(claims, settings))
    candidates = claims.ranking.candidate_of_row[rows]
    cells = GroupIndex(cluster[rows], len(claims.batch.cluster_ids))
    confidence = claims.confidence[candidates]
    behind = np.rint((cells.max(confidence)[cells.of] - confidence) * 10**CONFIDENCE_DIGITS)
    is_tie = cells.sum(candidates != cells.max(candidates)[cells.of]) > 0
    points[rows] = (_POINTS_PER_TIE - behind) * is_tie[cells.of]
    return points


def _precedence(batch: Batch, points: Indices) -> Indices:
    """Rank the rows so that the higher rank wins. Only the rows of one cluster compare."""
    cluster = cluster_of_rows(batch)
    salt = batch.cluster_hashes[cluster] << 32
    by_record = scrambled(salt | text_hashes(batch.record_ids))
    sources = np.append(text_hashes(batch.sources.values), 0)[batch.sources.codes]
    # The source counts before the record, so that more rows do not earn a source more ties.
    by_source = np.where(batch.sources.codes == NO_CLAIM, by_record, scrambled(salt | sources))
    return np.lexsort((by_record, by_source, points, cluster)).argsort()


def _reordered(claims: Claims, is_tied: Flags, precedence: Indices) -> Ranking:
    """Return the attribute's ranking, with tied candidates ordered by precedence."""
    ranking = replace(claims.ranking, precedence=precedence)
    if not claims.may_have_ties:
        return ranking
    rows, cluster = np.flatnonzero(claims.claimed), claims.cluster_of_candidate
    candidates = GroupIndex(ranking.candidate_of_row[rows], len(cluster))
    best = candidates.max(precedence[rows])
    if not claims.reader.settings(claims.name).rules:  # A rule picks a row, whatever the order.
        ranking = _levelled(ranking, cluster, candidates.sum(is_tied[rows]) > 0, best)
    order = np.lexsort((-best, -ranking.scores, cluster))
    return replace(
        ranking,
        spelling=ranking.spelling[order],
        confidence=ranking.confidence[order],
        candidate_of_row=claims.per_row(order.argsort(), NO_CLAIM),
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


def _record_keys(batch: Batch, rows: Indices) -> Iterator[RecordKey]:
    """Yield the cluster id, source and record id of each of these rows."""
    sources = [*batch.sources.values, None]
    clusters, codes = cluster_of_rows(batch)[rows].tolist(), batch.sources.codes[rows].tolist()
    for row, cluster, code in zip(rows.tolist(), clusters, codes, strict=True):
        yield batch.cluster_ids[cluster], sources[code], batch.record_ids[row]
