"""Shows in the fused records which values a hold has set aside."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from stream_fusion.fusion.evidence import MAX_ALTERNATIVES
from stream_fusion.fusion.fused import Alternative, Evidence, FusedRecord
from stream_fusion.records.claims import CONFIDENCE_DIGITS
from stream_fusion.records.domains import ClaimReader
from stream_fusion.records.holds import HeldChange
from stream_fusion.values.kinds import interpret
from stream_fusion.values.meaning import CLEARED, Kind, Value, is_same_value

# An open hold is a question, since a real bulk change looks like a fault until others follow it.
# This is the share of a cell's confidence that goes to its held values meanwhile.
CHANCE_THAT_A_HOLD_IS_WRONG = 0.25


def mark_held_values(
    fused: Mapping[str, FusedRecord], held: Iterable[HeldChange], reader: ClaimReader
) -> None:
    """List each held value as an alternative, and lower its cell's confidence, in place."""
    by_cell = defaultdict(list)
    for change in held:
        by_cell[change.cluster_id, change.attribute].append(change)
    for (cluster_id, name), changes in by_cell.items():
        record = fused[cluster_id]
        if evidence := record.evidence.get(name):
            kind, chosen = reader.kind(name, None), record.values.get(name)
            record.evidence[name] = _marked(evidence, chosen, changes, kind)


def _marked(
    evidence: Evidence, chosen: Value | None, changes: list[HeldChange], kind: Kind
) -> Evidence:
    """Return one cell's evidence with its held values."""
    values: list[Value | None] = []
    for change in changes:
        value = None if change.value == CLEARED else change.value
        if not any(_are_same(value, other, kind) for other in (chosen, *values)):
            values.append(value)
    # If a held value has won, either other sources give it too, or nothing else is claimed.
    held_records = {(change.source, change.record_id) for change in changes}
    if not values and any((r.source, r.record_id) not in held_records for r in evidence.records):
        return evidence

    def lowered(confidence: float, gain: float = 0) -> float:
        return round(confidence * (1 - CHANCE_THAT_A_HOLD_IS_WRONG) + gain, CONFIDENCE_DIGITS)

    others, held, added = list(evidence.alternatives), [], 0
    for value in values:
        claimed = next((other for other in others if _are_same(value, other.value, kind)), None)
        others = [other for other in others if other is not claimed]
        added += claimed is None
        gain = CHANCE_THAT_A_HOLD_IS_WRONG / len(values)
        held.append(Alternative(value, lowered(claimed.confidence if claimed else 0, gain), True))
    others = [Alternative(other.value, lowered(other.confidence)) for other in others]
    listed = sorted([*held, *others][:MAX_ALTERNATIVES], key=lambda other: -other.confidence)
    return replace(
        evidence,
        confidence=lowered(evidence.confidence),
        alternatives=listed,
        alternatives_total=evidence.alternatives_total + added,
        hold=changes[0].hold.id,
    )


def _are_same(one: Value | None, other: Value | None, kind: Kind) -> bool:
    if one is None or other is None:
        return one is other
    return is_same_value(interpret(kind, one), interpret(kind, other))
