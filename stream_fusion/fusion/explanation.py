"""Explains how one entity's fused record was decided."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.fusion.batching import cells_of
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.fusion.fused import AcceptedFacts, FusedRecord, RecordRef
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.fusion.overrides import is_applied
from stream_fusion.records.batch import Batch
from stream_fusion.records.cells import claim_votes
from stream_fusion.records.claims import Claims
from stream_fusion.records.holds import HeldChange, apply_holds
from stream_fusion.values.meaning import Value

WITH_FACTS = "records and documents, by date"  # The one signal of a cell with facts.


@dataclass(frozen=True)
class ExplainedClaim:
    """Describes one record's claim for a candidate value."""

    spelling: Value | None
    record: RecordRef
    since: int | None  # When the record first gave the value, if its source said.
    is_change: bool  # The record had another value before.
    is_outdated: bool  # A later value has taken most of its vote weight.


@dataclass(frozen=True)
class Candidate:
    """Describes one possible value of an attribute, with the claims and signals behind it."""

    value: Value
    confidence: float
    claims: list[ExplainedClaim]
    signals: dict[str, float]  # This is what each signal adds to the candidate's score.


@dataclass(frozen=True)
class Explanation:
    """Holds a fused record with all the candidates and overrides that were considered."""

    fused: FusedRecord
    candidates: dict[str, list[Candidate]]  # Per attribute, likeliest first.
    lapsed: dict[str, Value]  # Overrides that the sources have moved on from.
    applied: dict[str, OverrideChange]
    held: list[HeldChange]


def explain(
    fuser: Fuser,
    cluster_id: str,
    batch: Batch,
    overrides: Sequence[OverrideChange],
    facts: Mapping[str, AcceptedFacts],
    merged_from: Sequence[str] = (),
) -> Explanation | None:
    """Explain one entity's fused record, or return None if nothing is known of the entity.

    The batch must hold only this cluster, or be empty.
    """
    facts = {cluster_id: facts[cluster_id]} if facts.get(cluster_id) else {}
    fused = fuser.fuse_batch(batch, overrides, facts).get(cluster_id)
    if fused is None:
        return None
    batch, held = apply_holds(fuser.claimed(batch, facts), fuser.holds)
    signals = fuser.scorer.explain(batch) if batch.cluster_ids else {}
    scored, with_facts = fuser.claims(batch, facts)
    for attribute in with_facts:  # The records' own signals are only a part of such a decision.
        signals[attribute] = {WITH_FACTS: np.log(scored[attribute].confidence.clip(0.0001))}
    candidates = {
        attribute: _candidates(claims, signals.get(attribute, {}))
        for attribute, claims in scored.items()
        if claims.claimed.any()
    }
    lapsed, applied = {}, {}
    for override in overrides:
        if override.cluster_id != cluster_id or fuser.ignored.has_attribute(override.attribute):
            continue
        attribute = fuser.cell_name(fused, override.attribute)
        if is_applied(override, fused):
            applied[attribute] = override
        else:
            lapsed[attribute] = override.value
    if merged_from:
        fused.merged_from = list(merged_from)
    return Explanation(fused, candidates, lapsed, applied, held)


def _candidates(claims: Claims, signals: dict[str, Floats]) -> list[Candidate]:
    """Return one attribute's candidates, likeliest first, each with its claims and signals."""
    candidates = [
        Candidate(
            claims.values[code],
            float(claims.confidence[place]),
            [],
            {name: float(added[place]) for name, added in signals.items()},
        )
        for place, code in enumerate(claims.ranking.spelling)
    ]
    cells = claims.reader.cells(claims.batch, claims.name)
    sources, times = cells_of(claims.batch.sources), claims.times
    full_votes = claim_votes(
        claims.cluster_of_row[cells.rows],
        claims.batch.sources.codes[cells.rows],
        claims.real[cells.rows],
    )
    for row, is_outdated in zip(
        cells.rows.tolist(), (cells.claim_votes < full_votes).tolist(), strict=True
    ):
        claim = ExplainedClaim(
            claims.values[claims.column.codes[row]],
            RecordRef(sources[row], claims.batch.record_ids[row]),
            int(times["time"][row]) if times["is_stated"][row] else None,
            bool(times["is_change"][row]),
            is_outdated,
        )
        candidates[claims.ranking.candidate_of_row[row]].claims.append(claim)
    return candidates


def deciding_signals(candidate: Candidate, other: Candidate, most: int) -> list[tuple[str, float]]:
    """Return the signals that most separate two candidates' scores, each with its difference."""
    gaps = {name: added - other.signals[name] for name, added in candidate.signals.items()}
    strongest = sorted(gaps.items(), key=lambda gap: -abs(gap[1]))[:most]
    return [(name, gap) for name, gap in strongest if abs(gap) >= 0.005]
