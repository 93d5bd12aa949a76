"""Keeps the values that a record had before its current ones, so that a hold can restore them.

An attribute's earlier values are listed oldest first. A time without a value is listed as None.
"""

from bisect import bisect_right
from collections.abc import Callable, Collection
from itertools import pairwise
from operator import attrgetter

from msgspec.structs import replace

from stream_fusion.core import limits
from stream_fusion.core.json_codec import encode
from stream_fusion.fusion.changes import RecordChange
from stream_fusion.records.batch import EarlierValue, EarlierValues
from stream_fusion.values.meaning import Value

_time = attrgetter("time")


def is_blank(value: Value) -> bool:
    """Return whether a value is null or only white space, which both count as no value."""
    return value is None or (isinstance(value, str) and not value.strip())


def appended(versions: EarlierValues, replaced: EarlierValue) -> EarlierValues:
    """Return the earlier values with the one that has just been replaced."""
    return _trimmed((*versions, replaced))


def inserted(
    versions: EarlierValues, late: EarlierValue, is_same: Callable[[Value, Value], bool]
) -> EarlierValues:
    """Return the earlier values with one that a late change gave, in order of time."""
    place = bisect_right(versions, late.time, key=_time)
    before, after = list(versions[:place]), list(versions[place:])
    if before and is_same(before[-1].value, late.value):
        before[-1] = before[-1]._replace(last_time=max(before[-1].last_time, late.time))
        return (*before, *after)
    if before and before[-1].last_time > late.time:  # It was given before and after the late one.
        after.insert(0, before[-1]._replace(time=before[-1].last_time))
        before[-1] = before[-1]._replace(last_time=before[-1].time)
    if after and is_same(after[0].value, late.value):
        late = after.pop(0)._replace(time=late.time, sequence=late.sequence)
    elif after:
        after[0] = after[0]._replace(is_change=late.value is not None)
    late = late._replace(is_change=bool(before) and before[-1].value is not None)
    return _trimmed((*before, late, *after))


def with_earlier_values(record: RecordChange, earlier: dict[str, EarlierValues]) -> RecordChange:
    """Return the record with these earlier values, less those that do not fit the size limit."""
    earlier = {name: versions for name, versions in earlier.items() if versions}
    while len(encode(earlier)) > limits.EARLIER_VALUES_BYTES:
        largest = max(sorted(earlier), key=lambda name: len(encode(earlier[name])))
        if rest := _trimmed(earlier.pop(largest)[1:]):
            earlier[largest] = rest
    # A blank attribute needs a timestamp only to say when its last earlier value ended.
    history = {
        name: since
        for name, since in (record.history or {}).items()
        if name in earlier or not is_blank(record.values.get(name))
    }
    return replace(record, history=history or None, earlier=earlier or None)


def without_expired(record: RecordChange, cutoff: int, kept: Collection[str]) -> RecordChange:
    """Drop the values that were replaced before this log time, except in the `kept` attributes."""
    if not record.earlier:
        return record
    earlier = {
        name: _trimmed(tuple(v for v in versions if name in kept or v.replaced_at >= cutoff))
        for name, versions in record.earlier.items()
    }
    return record if earlier == record.earlier else with_earlier_values(record, earlier)


def _trimmed(versions: EarlierValues) -> EarlierValues:
    """Drop blanks from the start, and keep the list within its limit.

    The value that lasted the shortest goes first, so that a source which changes a record again
    and again does not push out the value that it had for long.
    """
    while versions and versions[0].value is None:
        versions = versions[1:]
    while len(versions) > limits.EARLIER_VALUES:
        durations = [after.time - before.time for before, after in pairwise(versions)]
        briefest = durations.index(min(durations))
        versions = _trimmed(versions[:briefest] + versions[briefest + 1 :])
    return versions
