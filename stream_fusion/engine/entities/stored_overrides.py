"""The overrides in the entities table, from one pass over its changelog."""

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
    """Each under the entity in which it applies, or for which it waits; and the suspended ones.

    Of two that have come to one cell, both are given. Only overrides and merges are held.
    """
    held: dict[bytes, bytes] = {}
    for key, value in entries:
        if value and _is_needed(key, value):
            held[key] = value
        else:
            held.pop(key, None)
    placed, suspended, named, survivors = [], [], [], {}
    for key, value in sorted(held.items()):
        if key.startswith(keys.VERSIONS):
            survivors[keys.name_in(key)] = decode_emitted(value).survivor or ""
        elif key.startswith(keys.PARTS):
            named += [part] if isinstance(part := decode_part(value), OverrideChange) else []
        elif isinstance(status := (followed := decode_tracked_override(value)).status, str):
            placed.append(replace(followed.override, cluster_id=status))
        elif status is OverrideStatus.SUSPENDED:
            reported = zip(followed.override.records or (), followed.reports, strict=True)
            now = {record: each.cluster_id for record, each in reported if each and each.exists}
            suspended.append(Suspended(followed.override, now, None in followed.reports))
    on_no_record = (each for each in live_overrides(named) if not each.records)
    placed += (
        replace(each, cluster_id=final_survivor(each.cluster_id, survivors))
        for each in on_no_record
    )
    return placed, suspended


def for_export(placed: list[OverrideChange], suspended: list[Suspended]) -> list[OverrideChange]:
    """In an order that gives the same cells again. Each says when it was decided."""
    standing = [*placed, *(each.override for each in suspended)]
    standing.sort(key=cmp_to_key(lambda a, b: 1 if outranks(a.stamp, b.stamp) else -1))
    latest: dict[tuple[str, str], int] = {}
    found = []
    for override in standing:
        cell, time = cell_of(override), override.stamp.time
        latest[cell] = max(time, latest.get(cell, time))
        found.append(replace(override, stamp=override.stamp.at(latest[cell])))
    return found


def _is_needed(key: bytes, value: bytes) -> bool:
    if key.startswith(keys.VERSIONS):
        return decode_emitted(value).survivor is not None
    overrides = keys.DATED_OVERRIDE_PART, keys.UNDATED_OVERRIDE_PART
    return key.startswith(keys.TRACKED_OVERRIDES) or keys.is_part(key, *overrides)
