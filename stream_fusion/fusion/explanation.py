"""Why one entity's fused record is what it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stream_fusion.core.group_index import Floats
from stream_fusion.fusion.batching import cells_of
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.fusion.fused import AcceptedFacts, FusedRecord, RecordRef
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.fusion.overrides import is_applied
from stream_fusion.records.batch import Batch
from stream_fusion.records.cells import claim_votes
from stream_fusion.records.claims import Claims
from stream_fusion.records.names import KnownNames
from stream_fusion.values.meaning import Value


@dataclass(frozen=True)
class ExplainedClaim:
    spelling: Value | None
    record: RecordRef
    since: int | None  # When the record first gave the value, if its source said.
    is_change: bool  # The record had another value before.
    is_outdated: bool  # A later value has taken most of its voice.


@dataclass(frozen=True)
class Candidate:
    value: Value
    confidence: float
    claims: list[ExplainedClaim]
    signals: dict[str, float]  # What each adds to the candidate's score.


@dataclass(frozen=True)
class Explanation:
    fused: FusedRecord
    candidates: dict[str, list[Candidate]]  # Per attribute, likeliest first.
    lapsed: dict[str, Value]  # Overrides that the sources have moved on from.
    applied: dict[str, OverrideChange]


def explain(
    fuser: Fuser,
    cluster_id: str,
    batch: Batch,
    overrides: Sequence[OverrideChange],
    facts: Mapping[str, AcceptedFacts],
    merged_from: Sequence[str] = (),
) -> Explanation | None:
    """The batch holds this cluster alone, or nothing. None if nothing is known of the entity."""
    facts = {cluster_id: facts[cluster_id]} if facts.get(cluster_id) else {}
    fused = fuser.fuse_batch(batch, overrides, facts).get(cluster_id)
    if fused is None:
        return None
    batch = fuser.prepare(batch, facts)
    signals = fuser.scorer.explain(batch) if batch.cluster_ids else {}
    candidates = {
        attribute: _candidates(claims, signals.get(attribute, {}))
        for attribute, claims in fuser.claims(batch).items()
        if claims.claimed.any()
    }
    lapsed, applied, names = {}, {}, KnownNames(fused.evidence)
    for override in overrides:
        if override.cluster_id != cluster_id or fuser.ignored.has_attribute(override.attribute):
            continue
        attribute = names.usual(fuser.names.usual(override.attribute))
        if is_applied(override, fused):
            applied[attribute] = override
        else:
            lapsed[attribute] = override.value
    if merged_from:
        fused.merged_from = list(merged_from)
    return Explanation(fused, candidates, lapsed, applied)


def _candidates(claims: Claims, signals: dict[str, Floats]) -> list[Candidate]:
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
    full = claim_votes(
        claims.cluster_of_row[cells.rows],
        claims.batch.sources.codes[cells.rows],
        claims.real[cells.rows],
    )
    for row, is_outdated in zip(
        cells.rows.tolist(), (cells.claim_votes < full).tolist(), strict=True
    ):
        witness = ExplainedClaim(
            claims.values[claims.column.codes[row]],
            RecordRef(sources[row], claims.batch.record_ids[row]),
            int(times["time"][row]) if times["is_stated"][row] else None,
            bool(times["is_change"][row]),
            is_outdated,
        )
        candidates[claims.ranking.candidate_of_row[row]].claims.append(witness)
    return candidates


def deciding_signals(candidate: Candidate, rival: Candidate, most: int) -> list[tuple[str, float]]:
    """The signals that most set a candidate's score apart from its rival's."""
    gaps = {name: added - rival.signals[name] for name, added in candidate.signals.items()}
    strongest = sorted(gaps.items(), key=lambda gap: -abs(gap[1]))[:most]
    return [(name, gap) for name, gap in strongest if abs(gap) >= 0.005]
