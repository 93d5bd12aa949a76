"""Applies stewards' overrides to fused records."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from stream_fusion.core.json_codec import as_text
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.fusion.contradiction import is_contradicted
from stream_fusion.fusion.evidence import MAX_ALTERNATIVES, MAX_RECORDS, Refs
from stream_fusion.fusion.fused import Alternative, Evidence, FusedRecord
from stream_fusion.records.claims import RankedClaims
from stream_fusion.records.holds import HeldChange
from stream_fusion.values.meaning import Value


class Cell:
    """Holds what one cluster's records claim for one attribute, which may be nothing."""

    def __init__(
        self, claims: RankedClaims, cluster: int | None, held: Sequence[HeldChange] = ()
    ) -> None:
        # A hold is no change by the sources, so these values may come or go without a lapse.
        values = (value for change in held for value in (change.value, change.earlier))
        self._held = {as_text(value).strip() for value in values if value is not None}
        self.candidates: dict[int, Alternative] = {}
        self.candidate_of_row: dict[int, int] = {}
        self.candidate_of_text: dict[str, int] = {}
        if cluster is None:
            return
        ranking, codes = claims.ranking, claims.column.codes
        for candidate in range(*ranking.starts[cluster : cluster + 2]):
            value = claims.values[ranking.spelling[candidate]]
            self.candidates[candidate] = Alternative(value, float(claims.confidence[candidate]))
        for row in range(*claims.cluster_of_row.searchsorted((cluster, cluster + 1))):
            if claims.claimed[row]:
                self.candidate_of_row[row] = candidate = int(ranking.candidate_of_row[row])
                if (value := claims.values[codes[row]]) is not None:
                    self.candidate_of_text[as_text(value)] = candidate

    def candidate_for(self, value: Value) -> int | None:
        """Return the index of the candidate that has this spelling, or None if there is none."""
        if value is None:
            return next(
                (key for key, candidate in self.candidates.items() if candidate.value is None), None
            )
        return self.candidate_of_text.get(as_text(value).strip())

    def matches(self, source_values: list[Value]) -> bool:
        """Return whether all these values are still claimed, and none with another meaning is."""
        listed = [value for value in source_values if value not in (None, "")]
        seen = {self.candidate_for(v) for v in listed if as_text(v).strip() not in self._held}
        either_way = {self.candidate_of_text[t] for t in self._held & self.candidate_of_text.keys()}
        return seen - either_way == set(self.candidate_of_text.values()) - either_way


def is_applied(override: OverrideChange, fused: FusedRecord) -> bool:
    """Return whether an override decided this override's attribute in the fused record."""
    return any(
        evidence.decided_by == "override" and override.is_for(name)
        for name, evidence in fused.evidence.items()
    )


def _time_of(override: OverrideChange) -> str | None:
    """Return the override's `decided_at` in ISO format, or None if it has none.

    Kafka's timestamp is used only if the override names a steward or a reason. Any other override
    has only the time that it states, so that a stream and a file give the same record.
    """
    stamp = override.stamp
    if stamp.dated or (
        stamp.timestamp and stamp.time > 0 and (override.steward or override.reason)
    ):
        return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=stamp.time)).isoformat()
    return None


def apply_override(
    fused: FusedRecord, attribute: str, override: OverrideChange, cell: Cell, refs: Refs
) -> None:
    """Set an attribute's value and evidence in place, unless the override has lapsed.

    An override has lapsed if the sources no longer give its `source_values`.
    """
    if override.source_values is not None and not cell.matches(override.source_values):
        return
    agreed = cell.candidate_for(override.value)
    rows = [row for row, candidate in cell.candidate_of_row.items() if candidate == agreed]
    others = [other for candidate, other in cell.candidates.items() if candidate != agreed]
    evidence = Evidence(
        confidence=1.0,
        decided_by="override",
        records=[refs[row] for row in rows[:MAX_RECORDS]],
        alternatives=others[:MAX_ALTERNATIVES],
        records_total=len(rows),
        alternatives_total=len(others),
        steward=override.steward,
        reason=override.reason,
        decided_at=_time_of(override),
        contradicted=is_contradicted(override, cell.candidates, cell.candidate_of_text),
    )
    values = fused.values | {attribute: override.value}
    fused.values = {name: values[name] for name in sorted(values) if values[name] is not None}
    fused.evidence = dict(sorted((fused.evidence | {attribute: evidence}).items()))
