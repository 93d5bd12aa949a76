"""Builds fused values and their evidence, for a whole batch at a time."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_fusion.core.group_index import Indices
from stream_fusion.fusion.batching import cells_of
from stream_fusion.fusion.fused import Alternative, Evidence, RecordRef
from stream_fusion.records.batch import NO_CLAIM, Batch
from stream_fusion.records.claims import CONFIDENCE_DIGITS, Claims, RankedClaims
from stream_fusion.records.union import unions
from stream_fusion.values.meaning import Value

MAX_RECORDS = 5
MAX_ALTERNATIVES = 10
_DECIDERS: tuple[Literal["vote", "model"], ...] = "vote", "model"

Refs = NDArray[np.object_]  # A RecordRef per row.


class FusedCells(NamedTuple):
    """Holds parallel lists, with one entry for each cluster that gets a value."""

    clusters: list[int]
    values: list[Value | None]  # None means that the winning claim is that there is no value.
    evidence: list[Evidence]


def refs_of(batch: Batch) -> Refs:
    """Return the source and record id of each row of the batch."""
    refs = map(RecordRef, cells_of(batch.sources), batch.record_ids)
    return np.fromiter(refs, object, len(batch.record_ids))


def likeliest_cells(claims: RankedClaims, refs: Refs, clusters: Indices) -> FusedCells:
    """Choose the likeliest candidate of each of these clusters, which must have one.

    The evidence lists first the rows that have the published spelling.
    """
    ranking = claims.ranking
    chosen = ranking.starts[clusters]
    rows = _rows_claiming(claims, chosen)
    is_respelled = ranking.spelling[ranking.candidate_of_row[rows]] != claims.column.codes[rows]
    rows = rows[(claims.cluster_of_row[rows] * 2 + is_respelled).argsort(kind="stable")]
    return _cells(claims, refs, chosen, ranking.spelling[chosen], rows)


def cells_from_rows(
    claims: Claims, refs: Refs, picks: Indices, rules: Sequence[str], group: str | None = None
) -> FusedCells:
    """Build cells from the rows that a rule or a group picked.

    The evidence lists the picked row first, or the one with the full value if that has a copy.
    """
    picks = picks[picks != NO_CLAIM]
    picks = claims.without_copies(picks[claims.claimed[picks]])
    chosen = claims.ranking.candidate_of_row[picks]
    rows = _rows_claiming(claims, chosen)
    rows = rows[np.lexsort((~np.isin(rows, picks), claims.cluster_of_row[rows]))]
    return _cells(
        claims, refs, chosen, claims.column.codes[picks], rows, ", ".join(rules) or None, group
    )


def union_cells(claims: Claims, refs: Refs) -> FusedCells:
    """Build cells that hold the union of each cluster's claims.

    A union's confidence is the probability that it includes a correct claim.
    """
    values, rows = unions(claims)
    owners = claims.cluster_of_row[rows]
    clusters = np.unique(owners)
    confidence = np.minimum(claims.total_confidence[clusters], 1 - 10.0**-CONFIDENCE_DIGITS)
    listed, totals = _first_per_cluster(refs[rows].tolist(), owners, clusters, MAX_RECORDS)
    evidence = [
        Evidence(round(chance, CONFIDENCE_DIGITS), "rule", records, [], total, 0, rule="union")
        for chance, records, total in zip(confidence.tolist(), listed, totals, strict=True)
    ]
    return FusedCells(
        clusters.tolist(), [values[cluster] for cluster in clusters.tolist()], evidence
    )


def _rows_claiming(claims: RankedClaims, chosen: Indices) -> Indices:
    """Return the rows that claim one of the chosen candidates."""
    is_chosen = np.zeros(len(claims.confidence) + 1, bool)
    is_chosen[chosen] = True
    return is_chosen[claims.ranking.candidate_of_row].nonzero()[0]


def _cells(
    claims: RankedClaims,
    refs: Refs,
    chosen: Indices,
    spellings: Indices,
    rows: Indices,
    rule: str | None = None,
    group: str | None = None,
) -> FusedCells:
    """Build a cell for each chosen candidate, with the other candidates as its alternatives.

    `spellings` has the code of each value to publish. `rows` has the supporting rows, grouped by
    cluster and in the order in which the evidence lists them.
    """
    value_of = claims.values.__getitem__
    clusters = claims.cluster_of_candidate[chosen]
    records, records_totals = _first_per_cluster(
        refs[rows].tolist(), claims.cluster_of_row[rows], clusters, MAX_RECORDS
    )
    lost = np.ones(len(claims.confidence), bool)
    lost[chosen] = False
    losers = map(value_of, claims.ranking.spelling[lost].tolist())
    alternatives, alternatives_totals = _first_per_cluster(
        list(map(Alternative, losers, claims.confidence[lost].tolist())),
        claims.cluster_of_candidate[lost],
        clusters,
        MAX_ALTERNATIVES,
    )
    is_modelled = claims.ranking.is_modelled[clusters].tolist()
    evidence = map(
        Evidence,
        claims.confidence[chosen].tolist(),
        repeat("rule") if rule else map(_DECIDERS.__getitem__, is_modelled),
        records,
        alternatives,
        records_totals,
        alternatives_totals,
        repeat(rule),
        repeat(group),
    )
    return FusedCells(clusters.tolist(), list(map(value_of, spellings.tolist())), list(evidence))


def _first_per_cluster(
    items: list[Any], owners: Indices, clusters: Indices, most: int
) -> tuple[list[list[Any]], list[int]]:
    """Return each cluster's first `most` items, and each cluster's total number of items.

    `owners` gives each item's cluster, and must be sorted.
    """
    starts = owners.searchsorted(clusters)
    totals = owners.searchsorted(clusters, "right") - starts
    ends = starts + np.minimum(totals, most)
    spans = zip(starts.tolist(), ends.tolist(), strict=True)
    return [items[start:end] for start, end in spans], totals.tolist()
