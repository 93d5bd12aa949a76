"""Refuses to undo a join or a take-out while a later decision builds on it.

Such an undo could not be exact, or would make the undo of the later decision go wrong. The commands
and the pages share these checks, since both plan with `plans.py`.
"""

from stream_fusion.core.errors import FusionError
from stream_fusion.engine.state.order import is_later, log_time
from stream_fusion.fusion.changes import Assignment, OverrideChange, RecordId, Stamp
from stream_fusion.resolution.clustering import Clustering
from stream_fusion.resolution.decision_log import OverrideLog, Recorded, standing
from stream_fusion.resolution.decisions import described


class LaterMove(FusionError):
    """Signals that a later join or take-out must be undone first."""

    def __init__(self, state: Clustering, pin: Assignment) -> None:
        self.record, self.origin = (pin.source, pin.record_id), pin.origin
        self.decided_at = state.decided_at(pin)
        move = (
            f"join of {pin.origin!r} to {pin.cluster_id!r}"
            if state.is_join(pin)
            else f"detach of the {described(self.record)}"
        )
        super().__init__(f"The later {move} builds on this decision. Undo that first.")


class LaterOverride(FusionError):
    """Signals that a later override or lift must be undone first."""

    def __init__(self, later: Recorded[OverrideChange]) -> None:
        self.ref, change = later.context.ref, later.change
        super().__init__(
            f"A later override or lift of {change.attribute!r} in {change.cluster_id!r} builds on "
            "this decision. Undo that first, on the server's Activity page."
        )


def check_join(state: Clustering, log: OverrideLog, name: str) -> None:
    """Raise `LaterMove` if a later move depends on the join of the id `name`."""
    if not (pins := state.joins().get(name)):
        return
    survivor, joined_at = state.survivor(name), state.merged_at(name)
    joined = {(pin.source, pin.record_id) for pin in pins}
    # Without the records that were taken out, the survivor may have none of its own to keep.
    is_all_it_has = joined.issuperset(state.members(survivor))
    with_overrides = {
        (context.taken_out, change.cluster_id)
        for change, context in standing(log)
        if is_later(change.stamp, joined_at)
    }
    for record, pin in _moves_since(state, joined_at):
        is_from_survivor = state.survivor(pin.origin or "") == survivor
        affects_survivor = is_all_it_has or (record, pin.origin) in with_overrides
        if not state.is_join(pin) and (record in joined or (is_from_survivor and affects_survivor)):
            raise LaterMove(state, pin)
    # A join that moved only these records would be left with no pin by which to undo it.
    later = {pin for record, pin in _moves_since(state, joined_at) if record in joined}
    for other, others_pins in sorted(state.joins().items()):
        if other != name and later.issuperset(others_pins):
            raise LaterMove(state, others_pins[0])


def check_take_out(state: Clustering, record: RecordId) -> None:
    """Raise `LaterMove` if records were moved into an entity that had only this record."""
    last = state.pins[record][-1]
    name, since = last.cluster_id or "", state.decided_at(last)
    arrivals = {other: pin for other, pin in _moves_since(state, since) if pin.cluster_id == name}
    if arrivals and {record, *arrivals}.issuperset(state.members(name)):
        raise LaterMove(state, next(iter(arrivals.values())))


def _moves_since(state: Clustering, since: Stamp) -> list[tuple[RecordId, Assignment]]:
    """Return the standing moves of records that stewards made after a stamp, the latest first."""
    moves = (
        (record, pin)
        for record, steps in state.pins.items()
        for pin in steps
        if is_later(state.decided_at(pin), since)
    )
    return sorted(moves, key=lambda move: log_time(state.decided_at(move[1])), reverse=True)
