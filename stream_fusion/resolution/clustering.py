"""This module works out which records belong together, from the crosswalk and clusters topics."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cmp_to_key

from stream_fusion.engine.state.order import is_later, is_same, resolve_order
from stream_fusion.fusion.changes import (
    Assignment,
    Erasure,
    IdentityChange,
    Merge,
    OverrideChange,
    RecordId,
    Stamp,
    final_survivor,
    merge_chain,
)
from stream_fusion.resolution.history import History

UNSENT = Stamp.in_log("", 0, 0, 0)  # Kafka gives an item its place in the log.


class Clustering:
    """The current assignments, pins, merges and erasures, with the history of the runs."""

    def __init__(
        self,
        crosswalk: Mapping[RecordId, str | None],
        changes: Iterable[IdentityChange] = (),
        former_ids: Iterable[str] = (),
    ) -> None:
        """Replay the changes of the clusters topic on top of the crosswalk.

        `crosswalk` maps each existing record to its cluster. `former_ids` are ids that were once in
        use, and count as taken.
        """
        self.crosswalk = crosswalk  # The records that exist.
        self.used = {*former_ids, *filter(None, crosswalk.values())}
        self.history = History()
        self.merges: dict[str, str] = {}
        self.joined: dict[str, str] = {}  # Those of the merges that redirect records.
        self.erased: set[str] = set()  # With the ids that had merged into them.
        # For a pin that has followed a merge, the entity that the steward chose.
        self.chosen_entities: dict[RecordId, str] = {}
        assignments: dict[RecordId, list[Assignment]] = {}
        pins: dict[RecordId, list[Assignment]] = defaultdict(list)
        self._merges: dict[str, list[Merge]] = defaultdict(list)
        self._decided_at: dict[tuple[RecordId, int], Stamp] = {}  # By a step's place.
        self._erasures: list[Erasure] = []
        for change in changes:
            self.used.update(filter(None, _ids_in(change)))
            if isinstance(change, Merge):
                self._add_merge(change)
            elif isinstance(change, Erasure):
                (self.erased.discard if change.lifted else self.erased.add)(change.cluster_id)
                self._erasures += [] if change.lifted else [change]
            elif change.pinned:
                self._add_pin(change, pins[change.source, change.record_id])
            else:
                self._add_assignment(change, assignments)
        self.assigned = {
            record: name
            for record, contenders in assignments.items()
            if (name := contenders[0].cluster_id)
        }
        self.erased |= {
            name
            for name in (self.merges if self.erased else ())
            if not self.erased.isdisjoint(merge_chain(name, self.merges))
        }
        # Per record, the stewards' decisions that led to where it is. The last one is current.
        self.pins = {
            record: steps for record, record_pins in pins.items() if (steps := _steps(record_pins))
        }

    def records(self) -> set[RecordId]:
        """Return the records that exist, and those that have a cluster to go to when they come."""
        return {*self.crosswalk, *self.assigned, *self.pins}

    def is_member(self, record: RecordId) -> bool:
        """Return whether the record exists, and is where the runs have put it."""
        return record in self.crosswalk and record not in self.pins

    def entity_of(self, record: RecordId) -> str | None:
        """Return the record's entity, with stewards' pins and joins applied."""
        steps = self.pins.get(record)
        name = steps[-1].cluster_id if steps else self.entity_without_pins(record)
        return name and final_survivor(name, self.joined)

    def members(self, name: str) -> list[RecordId]:
        """Return the existing records that are in this entity, sorted."""
        return sorted(record for record in self.crosswalk if self.entity_of(record) == name)

    def entity_at(self, record: RecordId, stamp: Stamp) -> str | None:
        """Return where the record was before the stewards' decisions that came after a stamp."""
        for pin in self.pins.get(record, ()):
            if is_later(self.decided_at(pin), stamp):
                return pin.origin
        return self.entity_of(record)

    def is_taken_out_since(self, record: RecordId, stamp: Stamp) -> bool:
        """Return whether a steward has moved the record after this stamp, other than by a join."""
        return any(
            is_later(self.decided_at(pin), stamp) and not self.is_join(pin)
            for pin in self.pins.get(record, ())
        )

    def is_join(self, pin: Assignment) -> bool:
        """Return whether one of a record's steps belongs to a join that still stands."""
        into = self.merges.get(pin.origin or "")
        if not (pin.origin and into and self.survivor(into) == self.survivor(pin.cluster_id or "")):
            return False
        # A join sends its merge first. A later merge came after the record was taken out.
        return not is_later(self.merged_at(pin.origin), self.decided_at(pin))

    def is_erased_since(self, override: OverrideChange) -> bool:
        """Return whether a later erasure named the override's entity, or one of its records."""
        return any(
            is_later(erasure.stamp, override.stamp)
            and (
                erasure.cluster_id in merge_chain(override.cluster_id, self.merges)
                or not set(erasure.records or ()).isdisjoint(override.records or ())
            )
            for erasure in self._erasures
        )

    def decided_at(self, pin: Assignment) -> Stamp:
        """Return when a steward made one of a record's steps, which may have been sent again."""
        record = pin.source, pin.record_id
        return self._decided_at.get((record, self.pins[record].index(pin)), pin.stamp)

    def merged_at(self, name: str) -> Stamp:
        """Return the stamp of a merged id's current merge."""
        return self._merges[name][0].stamp

    def entity_without_pins(self, record: RecordId) -> str | None:
        """Return the entity that the record would be in without stewards' pins."""
        if name := self.assigned.get(record):
            return name
        steps = self.pins.get(record)
        return steps[0].origin if steps else self.crosswalk.get(record)

    def joins(self) -> dict[str, list[Assignment]]:
        """Return each id that a steward has joined to another, with the pins of its records."""
        found = defaultdict(list)
        for pin in (pin for steps in self.pins.values() for pin in steps if self.is_join(pin)):
            found[pin.origin or ""].append(pin)
        return dict(found)

    def survivor(self, name: str) -> str:
        """Return the id at the end of this id's chain of merges, which may be the id itself."""
        return final_survivor(name, self.merges)

    def _add_merge(self, merge: Merge) -> None:
        """Order a merge among those of its id, and update that id's survivor."""
        name = merge.cluster_id
        self._merges[name] = resolve_order(self._merges[name], merge)
        if survivor := self._merges[name][0].merged_into:
            self.merges[name] = survivor
        else:
            self.merges.pop(name, None)
        if survivor and self._merges[name][0].pinned:
            self.joined[name] = survivor
        else:
            self.joined.pop(name, None)
        self.history.add_merge()

    def _add_pin(self, pin: Assignment, earlier: list[Assignment]) -> None:
        """Append a pin to its record's earlier ones, and note when and what the steward chose."""
        record = pin.source, pin.record_id
        if _repeated_step(steps := _steps(list(earlier)), pin) == len(steps):
            self._decided_at[record, len(steps)] = pin.stamp
        if earlier:
            chosen = self.chosen_entities.pop(record, earlier[-1].cluster_id)
            is_same_decision = pin.origin == earlier[-1].origin and pin.cluster_id != chosen
            if chosen and is_same_decision and self.survivor(chosen) == pin.cluster_id:
                self.chosen_entities[record] = chosen
        earlier.append(pin)

    def _add_assignment(
        self, assignment: Assignment, assignments: dict[RecordId, list[Assignment]]
    ) -> None:
        """Order an assignment among its record's, and add it to the history if it is current."""
        contenders = assignments.get(record := (assignment.source, assignment.record_id))
        assignments[record] = now = (
            resolve_order(contenders, assignment) if contenders else [assignment]
        )
        if is_same(now[0].stamp, assignment.stamp):
            before = contenders[0].cluster_id if contenders else None
            self.history.add_assignment(assignment, before or assignment.origin)


def _ids_in(change: IdentityChange) -> Iterator[str | None]:
    """Yield every cluster id that a change mentions."""
    yield change.cluster_id
    if isinstance(change, Merge):
        yield change.merged_into
    elif isinstance(change, Assignment):
        yield change.origin


def _steps(pins: list[Assignment]) -> list[Assignment]:
    """Reduce a record's pins to the decisions that led to where it is, oldest first.

    A lift clears them. A pin that repeats an earlier step replaces it and the steps since then.
    """
    pins.sort(key=cmp_to_key(lambda one, other: 1 if is_later(one.stamp, other.stamp) else -1))
    contenders, steps = list[Assignment](), list[Assignment]()
    for pin in pins:
        contenders = resolve_order(contenders, pin)
        if is_same(contenders[0].stamp, pin.stamp):
            steps = [] if pin.is_empty else [*steps[: _repeated_step(steps, pin)], pin]
    return steps


def _repeated_step(steps: list[Assignment], pin: Assignment) -> int:
    """Return the place of the step that a pin sends again, or the next place if the pin is new.

    A run sends the last step again with another destination, and a lift sends the one before.
    """
    for place, step in reversed(list(enumerate(steps))):
        if (step.origin, step.cluster_id) == (pin.origin, pin.cluster_id):
            return place
    return len(steps) - bool(steps and steps[-1].origin == pin.origin)
