"""Lists the changes that records have made, each with what the other sources said about it.

An observation holds times, flags and short hashes, but no value.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_fusion.core.json_codec import as_text
from stream_fusion.records.batch import NO_CLAIM, TIME, Batch, Column
from stream_fusion.records.cells import cluster_of_rows
from stream_fusion.records.domains import ClaimReader
from stream_fusion.records.holds import Hold, is_in_any_period
from stream_fusion.values.meaning import Value
from stream_fusion.values.parsed import are_same

NEVER = 2**63 - 1

OBSERVATION = np.dtype(
    [
        ("time", "<i8"),
        ("followed_at", "<i8"),  # When another source next took the new value, or NEVER.
        ("entity", "<u4"),  # This field and the next two are hashes.
        ("old", "<u4"),
        ("new", "<u4"),
        ("weight", "<f4"),  # How many changes it stands for in a sample.
        ("agrees", "?"),  # Other sources had the new value already.
        ("breaks", "?"),  # It does not agree, and another source had the old value.
        ("is_quantity", "?"),  # The new value is a number or a time.
        ("edit", "u1"),
        ("label", "i1"),  # 1 if a label has the new value, and -1 if it has the old one.
    ]
)
Observations = NDArray[Any]  # Of OBSERVATION.
Series = tuple[str, str]  # A source and an attribute.
Labels = Mapping[str, Mapping[str, Value]]  # By cluster id and attribute.


class Edit(IntEnum):
    """The form of a change. Real changes seldom have any but the first."""

    ORDINARY = 0
    BLANKED = 1
    RESCALED = 2  # By a power of ten.
    REVERTED = 3  # To a value that the record had earlier.
    COPIED = 4  # From another attribute of the record.
    CUT_SHORT = 5
    RETYPED = 6  # It is invalid, or has letters in place of digits or the other way round.
    REPLACED_HELD = 7  # A held value gave way to a new one, and not to the value before the hold.


class _Version(NamedTuple):
    """One value that a record has or had."""

    row: int
    source: int
    time: int
    value: Value | None
    candidate: int  # Equal for one cell's values that mean the same. NO_CLAIM if it is no value.
    identity: int
    magnitude: float
    is_invalid: bool
    is_change: bool
    is_true: bool  # A label has it.


_BLANK = 0, math.nan, False  # The identity, magnitude and `is_invalid` of a time without a value.
_SHORTEST_CUT = 3
_MOST_VERSIONS = 500  # A larger cell is left out, since each change is compared with all of it.


def observe(
    batch: Batch, reader: ClaimReader, labels: Labels, holds: Sequence[Hold] = ()
) -> dict[Series, Observations]:
    """Return the changes in the batch, by source and attribute.

    A change is left out if no other source has the attribute, or if it fills a blank, or only
    adds to the old spelling.
    """
    found: dict[Series, list[tuple[object, ...]]] = defaultdict(list)
    for name in sorted(batch.value_times.keys() & batch.columns.keys()):
        applied = [hold for hold in holds if hold.is_applied and hold.has_attribute(name)]
        for cluster, records in _cells_with_changes(batch, name, reader, labels):
            entity = int(batch.cluster_hashes[cluster])
            for versions in records:
                others = [other for other in records if other[0].source != versions[0].source]
                if len(versions) > 1 and others:
                    source = batch.sources.values[versions[0].source]
                    of_source = [hold for hold in applied if hold.has_source(source)]
                    found[source, name] += _changes(batch, entity, versions, others, of_source)
    return {series: np.array(rows, OBSERVATION) for series, rows in found.items() if rows}


def _cells_with_changes(
    batch: Batch, name: str, reader: ClaimReader, labels: Labels
) -> Iterator[tuple[int, list[list[_Version]]]]:
    """Yield each cluster in which the attribute has changed, with each record's versions."""
    times, column, cluster_of = batch.times_of(name), batch.columns[name], cluster_of_rows(batch)
    is_listed = (column.codes != NO_CLAIM) | (times["earlier"] != 0)
    is_listed &= np.isin(cluster_of, cluster_of[times["earlier"] != 0])
    listed = np.flatnonzero(is_listed & (batch.sources.codes != NO_CLAIM))
    entries: list[tuple[int, int, Value | None, bool]] = []
    for row, code, (time, _, _, is_change, place) in zip(
        listed.tolist(), column.codes[listed].tolist(), times[listed].tolist(), strict=True
    ):
        entries += ((row, v.time, v.value, v.is_change) for v in batch.earlier_values[place])
        entries.append((row, time, None if code == NO_CLAIM else column.values[code], is_change))
    if not entries:
        return
    rows = np.array([entry[0] for entry in entries])
    meanings = _meanings(batch, name, rows, [entry[2] for entry in entries], reader, labels)
    sources = batch.sources.codes.tolist()
    cells: dict[int, dict[int, list[_Version]]] = defaultdict(lambda: defaultdict(list))
    for cluster, (row, time, value, is_change), (*meaning, is_true) in zip(
        cluster_of[rows].tolist(), entries, meanings, strict=True
    ):
        version = _Version._make((row, sources[row], time, value, *meaning, is_change, is_true))
        cells[cluster][row].append(version)
    for cluster, records in cells.items():
        if sum(map(len, records.values())) <= _MOST_VERSIONS:
            yield cluster, list(records.values())


def _meanings(
    batch: Batch,
    name: str,
    rows: NDArray[np.intp],
    values: list[Value | None],
    reader: ClaimReader,
    labels: Labels,
) -> Iterator[tuple[int, int, float, bool, bool]]:
    """Pool the versions as fusion pools claims, and yield the fields of `_Version` that gives."""
    cluster_of = cluster_of_rows(batch)[rows]
    firsts = np.flatnonzero(np.diff(cluster_of, prepend=-1))
    names = [batch.cluster_ids[cluster] for cluster in cluster_of[firsts].tolist()]
    bare = replace(batch, columns={}, value_times={})
    versions = replace(
        bare.of_rows(rows, names, np.append(firsts, len(rows))),
        updated=np.zeros(len(rows), TIME),
        columns={name: Column.of(values)},
    )
    cells = reader.cells(versions, name)
    parsed = cells.parsed[cells.codes[cells.spellings.of]]
    candidates = np.where(parsed["is_placeholder"], NO_CLAIM, cells.claims.of)
    is_true = np.zeros(len(parsed), bool)
    if labels:
        true = Column.of([labels.get(cluster_id, {}).get(name) for cluster_id in names])
        codes = true.codes[cells.clusters.of[cells.claims.of]]
        known = codes != NO_CLAIM
        is_true[known] = are_same(parsed[known], reader.parse(name, true.values)[codes[known]])
    fields = candidates, parsed["identity"] & 0xFFFFFFFF, parsed["magnitude"], parsed["is_invalid"]
    by_row = zip(*(field.tolist() for field in (*fields, is_true)), strict=True)
    claims = dict(zip(cells.rows.tolist(), by_row, strict=True))
    return (claims.get(row, (NO_CLAIM, *_BLANK, False)) for row in range(len(rows)))


def _changes(
    batch: Batch,
    entity: int,
    versions: list[_Version],
    others: list[list[_Version]],
    holds: list[Hold],
) -> Iterator[tuple[object, ...]]:
    """Yield the observation of each change that one record made to one attribute.

    No other source shares a held value, so a change from it could never look suspect. Unless it
    repairs the record, such a change is therefore compared with the last value that is not held.
    """
    last_not_held = versions[0]
    for place, (previous, new) in enumerate(pairwise(versions)):
        if not is_in_any_period(previous.time, holds):
            last_not_held = previous
        is_repair = new.candidate == last_not_held.candidate
        old = previous if is_repair else last_not_held
        if old.candidate in (NO_CLAIM, new.candidate) or old.is_invalid:
            continue
        edit = _edit(batch, versions[:place], old, new)
        if edit is None:
            continue
        if edit is Edit.ORDINARY and old is not previous:
            edit = Edit.REPLACED_HELD
        # A record that came later counts with its first value, but not in favour of the change.
        then = [max((v for v in o if v.time <= new.time), default=o[0], key=_time) for o in others]
        for_new = _support([v for v in then if v.time <= new.time], new.candidate)
        for_old = _support(then, old.candidate)
        agrees = for_new[1] > 0 and for_new >= for_old
        later = (v.time for o in others for v in o if v.candidate == new.candidate)
        followed_at = min((time for time in later if time > new.time), default=NEVER)
        flags = agrees, not agrees and for_old[1] > 0, not math.isnan(new.magnitude)
        hashes = entity, old.identity, new.identity
        yield new.time, followed_at, *hashes, 1, *flags, edit, new.is_true - old.is_true


def _time(version: _Version) -> int:
    return version.time


def _support(versions: list[_Version], candidate: int) -> tuple[float, int]:
    """Return when one of the versions last changed to the candidate, and how many sources have it.

    A source that has changed to a value says more for it than any that have merely kept another.
    """
    backing = [version for version in versions if version.candidate == candidate]
    changed = max((version.time for version in backing if version.is_change), default=-math.inf)
    return changed, len({version.source for version in backing})


def _edit(batch: Batch, before: list[_Version], old: _Version, new: _Version) -> Edit | None:
    """Classify a change. Return None for a new spelling, which has the old one's characters."""
    if new.candidate == NO_CLAIM:
        return Edit.BLANKED
    if old.magnitude and (ratio := new.magnitude / old.magnitude) > 0 and math.isfinite(ratio):
        power = math.log10(ratio)
        if round(power) and abs(power - round(power)) < 1e-3:
            return Edit.RESCALED
    if any(version.candidate == new.candidate for version in before):
        return Edit.REVERTED
    was, now = (_characters(version.value) for version in (old, new))
    are_quantities = not math.isnan(old.magnitude + new.magnitude)
    if (
        not are_quantities
        and len(was) >= _SHORTEST_CUT
        and (was in now or sorted(was) == sorted(now))
    ):
        return None
    if len(now) >= _SHORTEST_CUT and was.startswith(now) and not are_quantities:
        return Edit.CUT_SHORT
    if new.is_invalid or (was.isdigit(), was.isalpha()) == (now.isalpha(), now.isdigit()) != (0, 0):
        return Edit.RETYPED
    codes = ((column, column.codes[new.row]) for column in batch.columns.values())
    same = sum(code != NO_CLAIM and column.values[code] == new.value for column, code in codes)
    return Edit.COPIED if same > 1 else Edit.ORDINARY


def _characters(value: Value) -> str:
    """Return a value's letters and digits, in lower case."""
    return "".join(filter(str.isalnum, as_text(value).casefold()))
