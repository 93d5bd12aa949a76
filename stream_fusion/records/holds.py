"""A hold sets aside the changes that one source made in a period, such as a bad load.

Each record then counts with the value that it had before. A value with no earlier one loses to any
other claim. Nothing is deleted, so the changes count again when the hold is released.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct, structs

from stream_fusion.core.group_index import Flags, Indices
from stream_fusion.core.json_codec import encode
from stream_fusion.core.names import name_key
from stream_fusion.records.batch import NO_CLAIM, Batch, Column, EarlierValue, Times
from stream_fusion.records.cells import cluster_of_rows
from stream_fusion.values.kinds import interpret
from stream_fusion.values.meaning import Kind, Value

# An open hold is applied, and so is one that a person has kept, which means that they confirmed it.
# An alert only reports a period, since a rule makes its source the winner.
HoldState = Literal["open", "kept", "alert", "released"]
Verdict = Literal["kept", "released"]
USUAL_CHANCE_WRONG = 0.25
_NO_END = 2**63 - 1


class Hold(Struct, frozen=True, omit_defaults=True):
    """Names a source's changes from `start` to `end`, both included. Models and topics store it.

    Times are microseconds since 1970. A change's time is the one that its source states, or else
    its arrival.
    """

    id: str
    source: str
    attributes: tuple[str, ...]  # If it is empty, all attributes are held.
    start: int
    end: int | None
    state: HoldState = "open"
    reason: str = ""
    is_automatic: bool = False  # Only such a hold is adjusted or released without a person.
    changes: int = 0  # About how many changes it covers, or 0 if they were not counted.
    chance_wrong: float = USUAL_CHANCE_WRONG  # That its changes are real after all.

    @property
    def last_time(self) -> int:
        return _NO_END if self.end is None else self.end

    @property
    def is_applied(self) -> bool:
        return self.state in ("open", "kept")

    @property
    def is_undecided(self) -> bool:
        return self.state in ("open", "alert")

    def decided(self, verdict: Verdict) -> "Hold":
        """Return the hold as a person has kept or released it. A kept hold is no longer doubted."""
        chance_wrong = 0.0 if verdict == "kept" else self.chance_wrong
        return structs.replace(self, state=verdict, chance_wrong=chance_wrong)

    def has_source(self, name: str) -> bool:
        return name_key(name) == name_key(self.source)

    def has_attribute(self, name: str) -> bool:
        return not self.attributes or name_key(name) in map(name_key, self.attributes)

    def covers(self, times: Indices) -> Flags:
        """Flag the times that lie in the period."""
        return (times >= self.start) & (times <= self.last_time)


def hold_id(source: str, attributes: Iterable[str], start: int, end: int | None) -> str:
    """Return an id for a new hold. The same hold gets the same id, wherever it is made."""
    identity = name_key(source), sorted(map(name_key, attributes)), start, end
    return blake2b(encode(identity), digest_size=4).hexdigest()


def merged_holds(*lists: Iterable[Hold]) -> tuple[Hold, ...]:
    """Return all the holds in order of id. Of two with one id, that of the later list counts."""
    by_id = {hold.id: hold for holds in lists for hold in holds}
    return tuple(by_id[name] for name in sorted(by_id))


def is_in_any_period(time: int, holds: Iterable[Hold]) -> bool:
    """Return whether a time lies in the period of at least one of the holds."""
    return any(hold.start <= time <= hold.last_time for hold in holds)


class HeldChange(NamedTuple):
    """Describes a record's current value that a hold has set aside."""

    cluster_id: str
    attribute: str
    source: str
    record_id: str
    value: Value | None  # None if the change blanked the attribute.
    earlier: Value | None  # The value that counts instead, if there is one.
    hold: Hold


def apply_holds(batch: Batch, holds: Sequence[Hold]) -> tuple[Batch, list[HeldChange]]:
    """Return the batch as it counts under the holds, and the changes that they set aside."""
    if not (holds := [hold for hold in holds if hold.is_applied]):
        return batch, []
    rows_of = {
        hold: np.array([*is_held, False])[batch.sources.codes]
        for hold in holds
        if any(is_held := list(map(hold.has_source, batch.sources.values)))
    }
    columns, value_times = dict(batch.columns), dict(batch.value_times)
    held: list[HeldChange] = []
    for name in batch.columns:
        relevant = {hold: rows for hold, rows in rows_of.items() if hold.has_attribute(name)}
        if changes := list(_held_rows(batch, name, relevant)):
            columns[name], value_times[name] = _without_changes(batch, name, changes)
            held += (change for _, change, _ in changes)
    return replace(batch, columns=columns, value_times=value_times), held


_HeldRow = tuple[int, HeldChange, EarlierValue | None]


def _held_rows(batch: Batch, name: str, rows_of: dict[Hold, Flags]) -> Iterator[_HeldRow]:
    """Yield each row whose current value a hold covers, with the value that it had before."""
    times, column = batch.times_of(name), batch.column(name)
    pending = (column.codes != NO_CLAIM) | (times["earlier"] != 0)
    for hold, is_of_source in rows_of.items():
        rows = np.flatnonzero(pending & is_of_source & hold.covers(times["time"]))
        pending[rows] = False
        # The value before this one may be held too, by this hold or by another.
        periods = [other for other in rows_of if other.has_source(hold.source)]
        clusters = batch.starts.searchsorted(rows, "right") - 1
        for row, cluster in zip(rows.tolist(), clusters.tolist(), strict=True):
            before = _last_not_held(batch.earlier_values[times["earlier"][row]], periods)
            code, source = column.codes[row], batch.sources.values[batch.sources.codes[row]]
            values = None if code == NO_CLAIM else column.values[code], before and before.value
            record = source, batch.record_ids[row]
            yield row, HeldChange(batch.cluster_ids[cluster], name, *record, *values, hold), before


def _last_not_held(earlier: Sequence[EarlierValue], holds: Sequence[Hold]) -> EarlierValue | None:
    """Return the last value that was given outside the holds, or None if that was blank."""
    for version in reversed(earlier):
        if not is_in_any_period(version.time, holds):
            return None if version.value is None else version
    return None


def _without_changes(batch: Batch, name: str, changes: list[_HeldRow]) -> tuple[Column, Times]:
    """Return the attribute's column and times, with the held rows' earlier values."""
    column, times = batch.column(name), batch.times_of(name).copy()
    codes, values = column.codes.copy(), list(column.values)
    is_new = np.zeros(len(codes), bool)
    for row, _, before in changes:
        if before:
            codes[row] = len(values)
            values.append(before.value)
            times[row] = (before.time, before.sequence, before.is_stated, before.is_change, 0)
        else:
            is_new[row] = True
    if is_new.any():
        cluster = cluster_of_rows(batch)
        others = np.flatnonzero(np.isin(cluster, cluster[is_new]) & ~is_new & (codes != NO_CLAIM))
        is_real = [not interpret(Kind(), values[code]).is_placeholder for code in codes[others]]
        codes[is_new & np.isin(cluster, cluster[others[np.array(is_real, bool)]])] = NO_CLAIM
    return Column.recoded(codes, values).of_rows(np.arange(len(codes))), times
