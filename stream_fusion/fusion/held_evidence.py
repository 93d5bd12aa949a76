"""Shows in the fused records which values a hold has set aside, and how sure that leaves us.

An open hold is a question, since a real bulk change looks like a fault until others follow it. So a
value's confidence is the mean of what it gets with and without the hold, weighted by the chance
that the hold is wrong.
"""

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

_SOLE_HELD_VALUE = 0.5  # It keeps this share of its confidence, as its source was at fault.


def mark_held_values(
    fused: Mapping[str, FusedRecord],
    unheld: Mapping[str, FusedRecord],
    held: Iterable[HeldChange],
    reader: ClaimReader,
) -> None:
    """List each held value as an alternative, and lower its cell's confidence, in place.

    `unheld` has the records that the clusters with a held change would get without the holds.
    """
    by_cell = defaultdict(list)
    for change in held:
        by_cell[change.cluster_id, change.attribute].append(change)
    for (cluster_id, name), changes in by_cell.items():
        record, kind = fused[cluster_id], reader.kind(name, None)
        if evidence := record.evidence.get(name):
            otherwise = _Confidences(unheld[cluster_id], name, kind)
            record.evidence[name] = _marked(evidence, record.values.get(name), changes, otherwise)


class _Confidences:
    """The confidence of each value of one fused cell."""

    def __init__(self, record: FusedRecord, attribute: str, kind: Kind) -> None:
        self._kind, self._listed = kind, [Alternative(None, 1)]  # If no record has a value.
        if evidence := record.evidence.get(attribute):
            chosen = Alternative(record.values.get(attribute), evidence.confidence)
            self._listed = [chosen, *evidence.alternatives]

    def of(self, value: Value | None) -> float:
        return next((one.confidence for one in self._listed if self.are_same(value, one.value)), 0)

    def are_same(self, one: Value | None, other: Value | None) -> bool:
        if one is None or other is None:
            return one is other
        is_identical = one == other and type(one) is type(other)
        return is_identical or is_same_value(
            interpret(self._kind, one), interpret(self._kind, other)
        )


def _marked(
    evidence: Evidence, chosen: Value | None, changes: list[HeldChange], otherwise: _Confidences
) -> Evidence:
    """Return one cell's evidence with its held values."""
    values: list[Value | None] = []
    for change in changes:
        value = None if change.value == CLEARED else change.value
        if not any(otherwise.are_same(value, other) for other in (chosen, *values)):
            values.append(value)
    # If a held value has won, either other sources give it too, or nothing else is claimed.
    held_records = {(change.source, change.record_id) for change in changes}
    if not values and any((r.source, r.record_id) not in held_records for r in evidence.records):
        return evidence
    doubt = max(change.hold.chance_wrong for change in changes)

    def weighted(value: Value | None, confidence: float) -> float:
        return round((1 - doubt) * confidence + doubt * otherwise.of(value), CONFIDENCE_DIGITS)

    others, held, added = list(evidence.alternatives), [], 0
    for value in values:
        claimed = next((other for other in others if otherwise.are_same(value, other.value)), None)
        others = [other for other in others if other is not claimed]
        added += claimed is None
        held.append(Alternative(value, weighted(value, claimed.confidence if claimed else 0), True))
    others = [Alternative(other.value, weighted(other.value, other.confidence)) for other in others]
    if values:
        confidence = min(weighted(chosen, evidence.confidence), evidence.confidence)
    else:  # The held value is all that there is, and here the doubt is about that value.
        confidence = round(evidence.confidence * _SOLE_HELD_VALUE, CONFIDENCE_DIGITS)
    return replace(
        evidence,
        confidence=confidence,
        alternatives=sorted([*held, *others][:MAX_ALTERNATIVES], key=lambda one: -one.confidence),
        alternatives_total=evidence.alternatives_total + added,
        hold=changes[0].hold.id,
    )
