"""This module tracks when a record first gave each of its values, and which it had before."""

import math
import re
from typing import Any

from msgspec.structs import replace

from stream_fusion.core.json_codec import as_text
from stream_fusion.core.names import name_key
from stream_fusion.engine.state.earlier_values import (
    appended,
    inserted,
    is_blank,
    with_earlier_values,
)
from stream_fusion.engine.state.order import log_time
from stream_fusion.fusion.changes import RecordChange, Stamp, ValueTimestamp
from stream_fusion.records.batch import EarlierValue
from stream_fusion.values.differences import plainly_differ
from stream_fusion.values.kinds import interpret
from stream_fusion.values.meaning import Kind, Value, is_same_value

# The tables outlive any model, so they know no attribute's kind. Two spellings therefore count as
# one value if they are equal under any of these kinds.
_ANY_KIND = Kind()
_KINDS_OF_WORDS = [Kind(name) for name in ("boolean", "street", "company", "name", "list")]
_KINDS_OF_DIGITS = [Kind(name) for name in ("boolean", "postcode", "phone")]
_LONGEST_RESPELLED = 200
_WORD = re.compile(r"[^\W\d]{2}")
_NEVER = 2**63 - 1


def merge_newer_change(earlier: RecordChange, later: RecordChange) -> RecordChange:
    """Return the later change, with its history brought forward from the earlier one.

    A value that stays the same keeps its timestamp. A new value dates from the later change, and
    the one that it replaces joins the earlier values. A delete keeps nothing.
    """
    if later.is_empty:
        return later
    earlier = _spelled_like(earlier, later)
    old, new, versions = earlier.values, later.values, dict(earlier.earlier or {})
    history = dict.fromkeys((*new, *old, *versions), _value_timestamp(earlier.stamp))
    history |= earlier.history or {}
    floor = earlier.stamp.time if earlier.stamp.dated else _NEVER
    for name, since in history.items():
        before, value = old.get(name), new.get(name)
        # The first test is `_is_same`'s own. Most values pass it, and are spared the call.
        if (before == value and type(before) is type(value)) or _is_same(before, value):
            continue
        history[name] = _value_timestamp(later.stamp, floor, _is_real(before))
        replaced = _version(before, since, earlier.stamp.time, later.stamp)
        versions[name] = appended(versions.get(name, ()), replaced)
    deleted_at = earlier.stamp.time if earlier.is_empty else earlier.deleted_at
    return with_earlier_values(replace(later, history=history, deleted_at=deleted_at), versions)


def merge_late_change(current: RecordChange, late: RecordChange, filled: list[str]) -> RecordChange:
    """Return the current change, with what an older, late change adds to its history.

    This lets a file list the newest version first. A late change is ignored if it is undated, or
    falls between two changes with the current value. `filled` names the unavailable attributes that
    have just taken their values from it.
    """
    if current.is_empty:
        return current
    late = _spelled_like(late, current)
    history = (current.history or {}) | dict.fromkeys(filled, ValueTimestamp.of(late.stamp, _NEVER))
    time, versions = late.stamp.time, dict(current.earlier or {})
    is_deleted = current.deleted_at is not None and time <= current.deleted_at
    if late.is_empty and late.stamp.dated and not is_deleted:
        current = replace(current, deleted_at=time)
    for name in {**current.values, **late.values, **versions} if late.stamp.dated else ():
        since = history.get(name) or _value_timestamp(current.stamp)
        if time >= since.time or since.floor == _NEVER or name in (late.unavailable or ()):
            continue
        before, is_in_gap = late.values.get(name), not since.floor or since.floor < time
        if is_in_gap and _is_same(before, current.values.get(name)):
            history[name] = ValueTimestamp.of(late.stamp, since.floor, since.is_change)
            continue
        if is_in_gap:
            history[name] = since._replace(floor=time, is_change=_is_real(before))
        known = versions.get(name, ())
        if late.is_empty:  # The values from before a delete go with it.
            versions[name] = tuple(version for version in known if version.time > time)
        elif not is_deleted:
            version = _version(before, ValueTimestamp.of(late.stamp), time, late.stamp)
            versions[name] = inserted(known, version, _is_same)
    return with_earlier_values(replace(current, history=history), versions)


def _spelled_like(record: RecordChange, other: RecordChange) -> RecordChange:
    """Return the record with the other's spelling of each attribute, so that histories join."""
    if record.values.keys() == other.values.keys() and not other.earlier:
        return record
    own, others = ({*change.values, *(change.earlier or ())} for change in (record, other))
    new = {name_key(name): name for name in sorted(others - own)}
    names = {old: new.pop(key) for old in sorted(own - others) if (key := name_key(old)) in new}
    if not names:
        return record

    def renamed(by_name: dict[str, Any] | None) -> dict[str, Any]:
        return {names.get(name, name): item for name, item in (by_name or {}).items()}

    values, history, earlier = map(renamed, (record.values, record.history, record.earlier))
    return replace(record, values=values, history=history or None, earlier=earlier or None)


def _version(value: Value, since: ValueTimestamp, last_time: int, replaced: Stamp) -> EarlierValue:
    """Return the entry for a value that is no longer current, since the change `replaced`."""
    kept = None if is_blank(value) else value
    return EarlierValue(kept, *since[:4], last_time, log_time(replaced))


def _value_timestamp(stamp: Stamp, floor: int = 0, is_change: bool = False) -> ValueTimestamp:
    """Return the timestamp of a value that this change first gave.

    A late change can be placed in the history only if changes are ordered by time. So an undated
    change gets a floor that no late change passes.
    """
    return ValueTimestamp.of(stamp, floor if stamp.dated else _NEVER, is_change)


def _is_real(value: Value) -> bool:
    """Return whether a value is neither blank nor a placeholder."""
    return not (is_blank(value) or interpret(_ANY_KIND, value, in_full=False).is_placeholder)


def _is_same(before: Value, value: Value) -> bool:
    """Return whether two values are equal, or are spellings of the same value."""
    if before == value and type(before) is type(value):
        return True
    if is_blank(before) or is_blank(value):
        return is_blank(before) and is_blank(value)
    texts = as_text(before), as_text(value)
    if plainly_differ(*texts):
        return False
    old, new = interpret(_ANY_KIND, before), interpret(_ANY_KIND, value)
    if is_same_value(old, new):
        return True
    # As phones or postcodes, amounts that differ only in their decimal point would be equal.
    are_amounts = not (math.isnan(old.magnitude) or math.isnan(new.magnitude))
    if are_amounts or max(map(len, texts)) > _LONGEST_RESPELLED:
        return False
    has_words = all(_WORD.search(text) for text in texts)
    kinds = _KINDS_OF_WORDS if has_words else _KINDS_OF_DIGITS
    return any(is_same_value(interpret(kind, before), interpret(kind, value)) for kind in kinds)
