"""This module reads the overrides of the entities table, in one pass over its changelog."""

from collections.abc import Iterable
from functools import cmp_to_key

from msgspec.structs import replace

from stream_fusion.engine.entities.emitting import decode_emitted
from stream_fusion.engine.entities.override_tracking import decode_tracked_override
from stream_fusion.engine.overrides.placement import OverrideStatus
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.latest import cell_of, live_overrides
from stream_fusion.engine.state.order import outranks
from stream_fusion.engine.state.parts import decode_part
from stream_fusion.fusion.changes import OverrideChange, final_survivor
from stream_fusion.fusion.review_items import Suspended


def stored_overrides(
    entries: Iterable[tuple[bytes, bytes | None]],
) -> tuple[list[OverrideChange], list[Suspended]]:
    """Return the overrides that apply, and the suspended ones.

    Each of the former has the id of the entity in which it applies, or for which it waits. If two
    have come to one cell, both are returned. Only overrides and merges are held in memory.
    """
    needed: dict[bytes, bytes] = {}
    for key, value in entries:
        if value and _is_needed(key, value):
            needed[key] = value
        else:
            needed.pop(key, None)
    placed, suspended, named, survivors = [], [], [], {}
    for key, value in sorted(needed.items()):
        if key.startswith(keys.VERSIONS):
            survivors[keys.name_in(key)] = decode_emitted(value).survivor or ""
        elif key.startswith(keys.PARTS):
            named += [part] if isinstance(part := decode_part(value), OverrideChange) else []
        elif isinstance(status := (tracked := decode_tracked_override(value)).status, str):
            placed.append(replace(tracked.override, cluster_id=status))
        elif status is OverrideStatus.SUSPENDED:
            reported = zip(tracked.override.records or (), tracked.reports, strict=True)
            now = {
                record: report.cluster_id for record, report in reported if report and report.exists
            }
            suspended.append(Suspended(tracked.override, now, None in tracked.reports))
    on_no_record = (override for override in live_overrides(named) if not override.records)
    placed += (
        replace(override, cluster_id=final_survivor(override.cluster_id, survivors))
        for override in on_no_record
    )
    return [override.as_decided() for override in placed], suspended


def for_export(placed: list[OverrideChange], suspended: list[Suspended]) -> list[OverrideChange]:
    """Return all overrides in an order that gives the same cells when they are sent again.

    Each is dated with the time of its decision, but no earlier than the override before it in its
    cell.
    """
    overrides = [*placed, *(entry.override.as_decided() for entry in suspended)]
    overrides.sort(key=cmp_to_key(lambda a, b: 1 if outranks(a.stamp, b.stamp) else -1))
    latest: dict[tuple[str, str], int] = {}
    found = []
    for override in overrides:
        cell, time = cell_of(override), override.stamp.time
        latest[cell] = max(time, latest.get(cell, time))
        found.append(replace(override, stamp=override.stamp.at(latest[cell])))
    return found


def _is_needed(key: bytes, value: bytes) -> bool:
    """Return whether a table entry holds an override or a merged id's survivor."""
    if key.startswith(keys.VERSIONS):
        return decode_emitted(value).survivor is not None
    overrides = keys.DATED_OVERRIDE_PART, keys.UNDATED_OVERRIDE_PART
    return key.startswith(keys.TRACKED_OVERRIDES) or keys.is_part(key, *overrides)
