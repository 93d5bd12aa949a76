"""Finds which of an entity's claims agree with its fused record."""

from collections.abc import Iterable, Iterator
from functools import cache

from stream_fusion.core.json_codec import as_text
from stream_fusion.fusion.changes import RecordChange
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.values.folding import caseless
from stream_fusion.values.meaning import Value


def claims_and_wins(
    records: Iterable[RecordChange], fused: FusedRecord
) -> Iterator[tuple[str, str, bool]]:
    """Yield each claim's source, its attribute as the fused record spells it, and whether it won.

    A claim wins if the evidence lists its record, or if it equals the fused value. Where the
    evidence's list is truncated, it also wins if it differs only in case, or if no other value was
    claimed.
    """
    listed = {
        (name, ref.source or "", ref.record_id)
        for name, evidence in fused.evidence.items()
        for ref in evidence.records
    }
    spelling_of = cache(fused.spelling_of)
    for record in records:
        for given, value in record.values.items():
            if value is not None and value != "":
                name = spelling_of(given)
                is_listed = (name, record.source, record.record_id) in listed
                yield record.source, name, is_listed or _agrees(value, name, fused)


def _agrees(value: Value, name: str, fused: FusedRecord) -> bool:
    """Return whether a claim that the evidence does not list agrees with the fused value."""
    winner, evidence = fused.values.get(name), fused.evidence.get(name)
    if value == winner or not evidence or evidence.records_total <= len(evidence.records):
        return bool(value == winner)
    return not evidence.alternatives_total or caseless(as_text(value)) == caseless(as_text(winner))
