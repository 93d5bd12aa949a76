"""Decides the cells in which facts meet records, by the model of `facts/timeline.py`.

The records are scored alone first. Each of their values then enters as one statement, with the odds
and the time that they give it. Each fact enters with the statements of its documents.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.facts.claims import Statement, Support
from stream_fusion.facts.settings import SETTINGS
from stream_fusion.facts.table import NO_TIME, latest_of
from stream_fusion.facts.timeline import (
    Statements,
    current_probabilities,
    statement_at,
    weight_of,
)
from stream_fusion.fusion.accepted import FACT_SOURCE
from stream_fusion.fusion.fact_claims import FactClaims, record_id_of
from stream_fusion.fusion.fused import AcceptedFact, AcceptedFacts
from stream_fusion.records.batch import NO_CLAIM, Batch
from stream_fusion.records.cells import cluster_of_rows, places_in
from stream_fusion.records.claim_table import ClaimTable
from stream_fusion.records.claims import REAL
from stream_fusion.records.confidence import MAX_CONFIDENCE


@dataclass
class FactCell:
    """Describes a cell in which facts compete. Its numbers are places in the scored table."""

    number: int
    # Each of these comes with the row of its claim.
    facts: list[tuple[AcceptedFact, int]] = field(default_factory=list)
    statements: list[tuple[int, Statement]] = field(default_factory=list)


FactCells = dict[tuple[str, str], FactCell]  # By cluster id and attribute.


def score_with_facts(
    score: Callable[[Batch], ClaimTable],
    batch: Batch,
    facts: Mapping[str, AcceptedFacts],
    claims: FactClaims,
) -> tuple[ClaimTable, FactCells]:
    """Score a batch that has the facts' claims, and rank the cells that they are in anew."""
    table = score(batch)
    if not (cells := _fact_cells(table, facts, claims) if facts and claims else {}):
        return table, cells
    candidate_of, by_number = table.ranking.candidate_of_row, {c.number: c for c in cells.values()}
    by_records = np.zeros(len(table.confidence))
    for row, chance, statement in _statements_of_records(score, table, by_number):
        by_number[table.cluster_of_row[row]].statements.append((row, statement))
        by_records[candidate_of[row]] += chance
    rates, ceilings = np.zeros((2, table.cluster_count))
    labels, accepted = np.zeros((2, len(table.confidence)))
    for cell in cells.values():
        for fact, row in cell.facts:
            support = _support_of(fact)
            cell.statements += ((row, statement) for statement in support.statements)
            rates[cell.number] = max(rates[cell.number], support.change_rate)
            ceilings[cell.number] = max(ceilings[cell.number], support.ceiling)
            accepted[candidate_of[row]] += fact.is_accepted
            labels[candidate_of[row]] += fact.probability == 1 and fact.is_accepted

    cell_of = table.cluster_of_candidate
    is_weighed = (ceilings[cell_of] > 0) & (table.tier_of_candidate == REAL)
    weighed = np.flatnonzero(is_weighed)
    rows, times, weights = Statements.of([s for cell in cells.values() for s in cell.statements])
    counts = is_weighed[candidate_of[rows]]
    places = weighed.searchsorted(candidate_of[rows[counts]])
    rivals = GroupIndex(cell_of[weighed], table.cluster_count)
    current = current_probabilities(
        rivals, rates, Statements(places, times[counts], weights[counts])
    )
    # The mistakes that all documents share matter less, the surer the records are.
    doubt = (1 - ceilings[cell_of[weighed]]) * (1 - by_records[weighed])
    is_labelled = rivals.sum(labels[weighed])[rivals.of] > 0
    confidence = np.where(is_labelled, rivals.share(labels[weighed]), current * (1 - doubt))
    return _ranked_anew(table, weighed, confidence, accepted > 0), cells


def _fact_cells(
    table: ClaimTable, facts: Mapping[str, AcceptedFacts], claims: FactClaims
) -> FactCells:
    """Find the facts' claims among the table's rows. An ignored or invalid one is not there."""
    batch, cells = table.batch, FactCells()
    claimed = {
        (subject, record_id_of(relation, fact)): (attribute, fact)
        for subject, of_subject in facts.items()
        for relation, attribute, listed in claims.feeding(of_subject)
        for fact in listed
    }
    rows = np.flatnonzero(_is_fact(batch)[table.cells.rows])
    numbers, origins = table.cluster_of_row[rows], table.cells.rows[rows]
    columns = rows, numbers, origins, table.cells.cluster_of_cell[numbers]
    for row, number, origin, cluster in zip(*(c.tolist() for c in columns), strict=True):
        subject = batch.cluster_ids[cluster]
        if found := claimed.get((subject, batch.record_ids[origin])):
            attribute, fact = found
            cells.setdefault((subject, attribute), FactCell(number)).facts.append((fact, row))
    return cells


def _is_fact(batch: Batch) -> Flags:
    """Flag the rows of the source `facts`."""
    flags = np.array([source == FACT_SOURCE for source in (*batch.sources.values, None)])
    is_fact: Flags = flags[batch.sources.codes]
    return is_fact


def _support_of(fact: AcceptedFact) -> Support:
    """Return a fact's support.

    A fact has none if it was decided before its relation fed an attribute. It then counts as just
    accepted, until the next rerun.
    """
    if fact.support:
        return fact.support
    weight = float(weight_of(np.array(SETTINGS.odds_at_quorum)))
    return Support((Statement(None, weight),), 0, 1, True, True)


def _statements_of_records(
    score: Callable[[Batch], ClaimTable], table: ClaimTable, cells: Mapping[int, FactCell]
) -> Iterator[tuple[int, float, Statement]]:
    """Score the cells' records without the facts, and yield one statement for each real value.

    It comes with a row of the table that has the value, and with the records' confidence in it.
    """
    batch, numbers = table.batch, np.array(sorted(cells))
    clusters = cluster_of_rows(batch)
    is_kept = np.isin(clusters, table.cells.cluster_of_cell[numbers]) & ~_is_fact(batch)
    if not len(kept := np.flatnonzero(is_kept)):
        return
    owners, sizes = np.unique(clusters[kept], return_counts=True)
    ids = [batch.cluster_ids[cluster] for cluster in owners.tolist()]
    alone = score(batch.of_rows(kept, ids, np.append(0, sizes.cumsum())))
    attributes = table.cells.attribute_of_cell
    for name in map(table.cells.attributes.__getitem__, np.unique(attributes[numbers]).tolist()):
        claims, span = alone.of_attribute(name), table.rows_of(name)
        row_in_table = np.full(len(clusters), NO_CLAIM)
        row_in_table[table.cells.rows[span]] = np.arange(span.start, span.stop)
        row_in_table = row_in_table[kept]
        rows = np.flatnonzero(claims.real & np.isin(table.cluster_of_row[row_in_table], numbers))
        values = GroupIndex.by(claims.ranking.candidate_of_row[rows])
        candidates = values.common(claims.ranking.candidate_of_row[rows])
        confidence, updated = claims.confidence[candidates], claims.batch.updated[rows]
        others = 1 - claims.total_confidence[claims.cluster_of_candidate[candidates]]
        weights = weight_of(confidence / others.clip(1 - MAX_CONFIDENCE)).round(9)
        # A record without a time counts as current, and so does a value that it gives.
        is_dated = values.sum(~updated["is_stated"]) == 0
        times = np.where(is_dated, latest_of(values, updated["time"]), NO_TIME)
        statements = map(statement_at, times.tolist(), weights.tolist())
        one_row = row_in_table[values.common(rows)]
        yield from zip(one_row.tolist(), confidence.tolist(), statements, strict=True)


def _ranked_anew(
    table: ClaimTable, weighed: Indices, confidence: Floats, is_accepted: Flags
) -> ClaimTable:
    """Rank the weighed candidates by these confidences, ahead of their cells' placeholders.

    A tie goes to the candidate of an accepted fact, as it does where there are no records.
    """
    ranking, cell_of = table.ranking, table.cluster_of_candidate
    is_changed = np.isin(cell_of, cell_of[weighed])
    confidences = np.where(is_changed, 0, ranking.confidence)
    scores = np.where(is_changed, -1, ranking.scores)
    confidences[weighed] = scores[weighed] = confidence.round(9)
    order = np.lexsort((~(is_accepted & is_changed), np.where(is_changed, -scores, 0), cell_of))
    ranking = replace(
        ranking,
        spelling=ranking.spelling[order],
        confidence=confidences[order],
        candidate_of_row=places_in(order)[ranking.candidate_of_row],
        parsed_codes=ranking.parsed_codes[order],
        scores=scores[order],
        votes=ranking.votes[order],
    )
    return replace(table, ranking=ranking)
