"""A steward's decisions on which records belong together become pins, which outrank every run."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from stream_fusion.core.errors import FusionError
from stream_fusion.fusion.changes import Assignment, IdentityChange, Merge, RecordId, final_survivor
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
    elif origin and state.members(origin) == [record]:
        raise FusionError(
            f"The {described(record)} is alone in {origin!r} already. To move it, give --into."
        )
    target = into or new_id([record], state.used)
    return _with_merges(state, [Assignment(UNSENT, *record, target, True, origin, *by)])


def join(state: Clustering, name: str, into: str, by: Signature) -> list[IdentityChange]:
    """Return the changes that merge the entity `name` into `into`, and pin its records there.

    The merge is pinned too, so that records which arrive under `name` later follow.
    """
    if name == into:
        raise FusionError(f"Both ids are {name!r}. Name two entities.")
    _check_exists(state, name)
    _check_exists(state, into)
    records = sorted(record for record in state.records() if state.entity_of(record) == name)
    pins = [Assignment(UNSENT, *record, into, True, name, *by) for record in records]
    return [Merge(UNSENT, name, into, pinned=True), *pins]


def lift_detach(state: Clustering, record: RecordId) -> list[IdentityChange]:
    """Return the changes that undo a record's last move.

    It goes back to the decision before, or else to where the runs have it.
    """
    if not (steps := state.pins.get(record)):
        raise FusionError(f"No decision stands on the {described(record)}. {_SEE_LIST}")
    if state.is_join(last := steps[-1]) and last.origin in state.joined:
        raise FusionError(
            f"The {described(record)} was last moved by the join of {last.origin!r} to "
            f"{last.cluster_id!r}. Undo that first, or take the record out."
        )
    return _with_merges(state, [_step_before(steps, last)])


def lift_join(state: Clustering, name: str, into: str) -> list[IdentityChange]:
    """Return the changes that undo a steward's join of `name` to `into`.

    Each record goes back to the decision before, or else to where the runs have it.
    """
    pins = state.joins().get(name)
    if not pins or state.survivor(into) != state.survivor(name) or into == name:
        raise FusionError(f"No steward has joined {name!r} to {into!r}. {_SEE_LIST}")
    undone = [
        _step_before(state.pins[record], pin)
        for pin in pins
        if state.entity_of(record := (pin.source, pin.record_id)) == state.survivor(name)
    ]
    if not undone:
        raise FusionError(f"Every record of {name!r} has been moved again since. Undo that first.")
    return _with_merges(state, undone, lifted=name)


def described(record: RecordId) -> str:
    """Return the words that name a record in a message, such as "record '17' of 'crm'"."""
    source, record_id = record
    return f"record {record_id!r} " + (f"of {source!r}" if source else "without a source")


def _step_before(steps: list[Assignment], pin: Assignment) -> Assignment:
    """Return the pin that one of a record's steps replaced, or a lift if it replaced none."""
    earlier = steps[: steps.index(pin)]
    return replace(earlier[-1] if earlier else pin.emptied(), stamp=UNSENT)


def _with_merges(
    state: Clustering, pins: list[Assignment], lifted: str | None = None
) -> list[IdentityChange]:
    """Return the pins, preceded by the changes to merges that they cause.

    An entity that loses its last record merges into the one that gets most of its records. A merged
    id that gets a record has its merge lifted. A steward's join stays, and passes the record on,
    unless it is that of the id `lifted`.
    """
    joined = {name: into for name, into in state.joined.items() if name != lifted}
    moves: dict[RecordId, str | None] = {}
    for pin in pins:
        record = pin.source, pin.record_id
        target = pin.cluster_id or state.entity_without_pins(record)
        moves[record] = target and final_survivor(target, joined)
    targets = set(filter(None, moves.values()))
    changes: list[IdentityChange] = [
        Merge(UNSENT, name, None) for name in sorted(targets & state.merges.keys())
    ]
    if lifted in state.joined and lifted not in targets:  # A run has come to agree with the join.
        changes.append(Merge(UNSENT, lifted, state.joined[lifted]))
    for name in sorted(set(filter(None, map(state.entity_of, moves))) - targets):
        members = state.members(name)
        if moves.keys() >= set(members) and (into := _commonest(map(moves.get, members))):
            changes.append(Merge(UNSENT, name, into))
    return [*changes, *pins]


def _commonest(names: Iterable[str | None]) -> str | None:
    """Return the most frequent name, and the first in sort order if there is a tie."""
    counts = Counter(filter(None, names))
    return min(counts, key=lambda name: (-counts[name], name), default=None)


def _check_exists(state: Clustering, name: str) -> None:
    """Raise `FusionError` unless some record is in this entity."""
    if state.members(name):
        return
    if name in state.merges:
        raise FusionError(f"{name!r} has merged into {state.survivor(name)!r}. Name that entity.")
    raise FusionError(f"No record is in an entity {name!r}. Ids are compared exactly.")


_SEE_LIST = "`stream-fusion decisions` lists those that stand."
