"""When a record first gave each of its values, from the changes that pass by."""

from msgspec.structs import replace

from stream_fusion.engine.changes import RecordChange, Since, Stamp
from stream_fusion.values.kinds import interpret
from stream_fusion.values.meaning import Kind, Value, is_same_value

_ANY_KIND = Kind()  # The tables outlive any model, so they know no kinds.
_NEVER = 2**63 - 1


def after_successor(earlier: RecordChange, later: RecordChange) -> RecordChange:
    """The later change, with the history of the one that it replaces."""
    history, known = {}, earlier.history or {}
    kept, floor = _since(earlier.stamp), earlier.stamp.time if earlier.stamp.dated else _NEVER
    for name, value in later.values.items():
        before = earlier.values.get(name)
        if _is_blank(value):
            continue
        if _is_same(before, value):
            history[name] = known.get(name, kept)
        else:
            history[name] = _since(later.stamp, floor, _is_real(before))
    return replace(later, history=history or None)


def after_latecomer(standing: RecordChange, late: RecordChange, filled: list[str]) -> RecordChange:
    """The standing change, with what an older one that came after it adds to its history.

    So a file may list the newest version first. A latecomer that falls between two changes with
    the standing value is left out, as are undated ones. `filled` names the unavailable
    attributes that have just taken their values from it.
    """
    history = (standing.history or {}) | dict.fromkeys(filled, Since.of(late.stamp, _NEVER))
    time = late.stamp.time
    for name, value in standing.values.items() if late.stamp.dated else ():
        since = history.get(name) or _since(standing.stamp)
        is_in_gap = (not since.floor or since.floor < time) and time < since.time
        if not is_in_gap or _is_blank(value) or name in (late.unavailable or ()):
            continue
        before = late.values.get(name)
        if _is_same(before, value):
            history[name] = Since.of(late.stamp, since.floor, since.is_change)
        else:
            history[name] = since._replace(floor=time, is_change=_is_real(before))
    return replace(standing, history=history or None)


def _since(stamp: Stamp, floor: int = 0, is_change: bool = False) -> Since:
    """Only times that order changes can place a latecomer, so others shut all latecomers out."""
    return Since.of(stamp, floor if stamp.dated else _NEVER, is_change)


def _is_blank(value: Value) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _is_real(value: Value) -> bool:
    return not (_is_blank(value) or interpret(_ANY_KIND, value).is_placeholder)


def _is_same(before: Value, value: Value) -> bool:
    """A new spelling of a value is no new value."""
    if before == value and type(before) is type(value):
        return True
    if _is_blank(before):
        return False
    return is_same_value(interpret(_ANY_KIND, before), interpret(_ANY_KIND, value))
