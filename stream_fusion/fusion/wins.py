"""Which of an entity's claims agree with its fused record."""

from collections.abc import Callable, Iterable, Iterator

from stream_fusion.fusion.changes import RecordChange
from stream_fusion.fusion.fused import FusedRecord


def claims_and_wins(
    records: Iterable[RecordChange], fused: FusedRecord, usual: Callable[[str], str]
) -> Iterator[tuple[str, str, bool]]:
    """Each claim's source and attribute, and whether it wins.

    It does if the evidence lists it or, since that list is cut, if it spells the value.
    """
    listed = {
        (name, ref.source or "", ref.record_id)
        for name, evidence in fused.evidence.items()
        for ref in evidence.records
    }
    for record in records:
        for given, value in record.values.items():
            if value is not None and value != "":
                name = usual(given)
                is_listed = (name, record.source, record.record_id) in listed
                yield record.source, name, is_listed or value == fused.values.get(name)
