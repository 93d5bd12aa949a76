"""A steward's decisions on which records belong together become pins, which outrank every run."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from stream_fusion.core.errors import FusionError
from stream_fusion.fusion.changes import Assignment, IdentityChange, Merge, RecordId
from stream_fusion.resolution.clustering import UNSENT, Clustering
from stream_fusion.resolution.matching import new_id


class Signature(NamedTuple):
    """Who made a decision, and why."""

    steward: str | None
    reason: str | None


def detach(
    state: Clustering, record: RecordId, into: str | None, by: Signature
) -> list[IdentityChange]:
    """Return the changes that move a record into the entity `into`, or else into a new one."""
    if record not in state.crosswalk:
        raise FusionError(f"There is no {described(record)}. Ids are compared exactly.")
    origin = state.entity_of(record)
    if into is not None:
        _check_exists(state, into)
        if into == origin:
            raise FusionError(f"The {described(record)} is in {into!r} already.")
    elif origin and _members(state, origin) == [record]:
        raise FusionError(
            f"The {described(record)} is alone in {origin!r} already. To move it, give --into."
        )
    target = into or new_id([record], state.used)
    return _with_merges(state, [Assignment(UNSENT, *record, target, True, origin, *by)])


def join(state: Clustering, name: str, into: str, by: Signature) -> list[IdentityChange]:
    """Return the changes that merge the entity `name` into `into`, and pin its records there."""
    if name == into:
        raise FusionError(f"Both ids are {name!r}. Name two entities.")
    _check_exists(state, name)
    _check_exists(state, into)
    records = sorted(record for record in state.records() if state.entity_of(record) == name)
    return _with_merges(state, [Assignment(UNSENT, *r, into, True, name, *by) for r in records])


def lift_detach(state: Clustering, record: RecordId) -> list[IdentityChange]:
    """Return the changes that remove a record's pin, so that the runs decide where it is."""
    if record not in state.pins:
        raise FusionError(f"No decision stands on the {described(record)}. {_SEE_LIST}")
    return _with_merges(state, [Assignment(UNSENT, *record, None, True)])


def lift_join(state: Clustering, name: str, into: str) -> list[IdentityChange]:
    """Return the changes that undo a steward's join of `name` to `into`.

    Each record goes back to the decision before, or else to where the runs have it.
    """
    pins = state.joins().get(name)
    if not pins or state.survivor(into) != state.survivor(name) or into == name:
        raise FusionError(f"No steward has joined {name!r} to {into!r}. {_SEE_LIST}")
    undone = []
    for pin in pins:
        steps = state.pins[pin.source, pin.record_id]
        if steps[-1].cluster_id == state.survivor(name):  # Else it has been detached since.
            earlier = steps[: steps.index(pin)]
            undone.append(replace(earlier[-1] if earlier else pin.emptied(), stamp=UNSENT))
    return _with_merges(state, undone)


def described(record: RecordId) -> str:
    """Return the words that name a record in a message, such as "record '17' of 'crm'"."""
    source, record_id = record
    return f"record {record_id!r} " + (f"of {source!r}" if source else "without a source")


def _with_merges(state: Clustering, pins: list[Assignment]) -> list[IdentityChange]:
    """Return the pins, preceded by the changes to merges that they cause.

    An entity that loses its last record merges into the one that gets most of its records. A merged
    id that gets a record has its merge lifted.
    """
    moves = {
        (record := (pin.source, pin.record_id)): pin.cluster_id or state.entity_without_pins(record)
        for pin in pins
    }
    targets = set(filter(None, moves.values()))
    changes: list[IdentityChange] = [
        Merge(UNSENT, name, None) for name in sorted(targets & state.merges.keys())
    ]
    for name in sorted(set(filter(None, map(state.entity_of, moves))) - targets):
        members = _members(state, name)
        if moves.keys() >= set(members) and (into := _commonest(map(moves.get, members))):
            changes.append(Merge(UNSENT, name, into))
    return [*changes, *pins]


def _commonest(names: Iterable[str | None]) -> str | None:
    """Return the most frequent name, and the first in sort order if there is a tie."""
    counts = Counter(filter(None, names))
    return min(counts, key=lambda name: (-counts[name], name), default=None)


def _members(state: Clustering, name: str) -> list[RecordId]:
    """Return the existing records that are in this entity."""
    return [record for record in state.crosswalk if state.entity_of(record) == name]


def _check_exists(state: Clustering, name: str) -> None:
    """Raise `FusionError` unless some record is in this entity."""
    if _members(state, name):
        return
    if name in state.merges:
        raise FusionError(f"{name!r} has merged into {state.survivor(name)!r}. Name that entity.")
    raise FusionError(f"No record is in an entity {name!r}. Ids are compared exactly.")


_SEE_LIST = "`stream-fusion decisions` lists those that stand."
