"""Which records belong together now: the crosswalk, under the clusters topic's standing items."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cmp_to_key

from stream_fusion.engine.order import is_later, is_same, settle
from stream_fusion.fusion.changes import Assignment, IdentityChange, Merge, RecordId, Stamp, heir_of

UNSENT = Stamp.in_log("", 0, 0, 0)  # Kafka gives an item its place in the log.


class Clustering:
    def __init__(
        self,
        crosswalk: Mapping[RecordId, str | None],
        changes: Iterable[IdentityChange] = (),
        former_ids: Iterable[str] = (),
    ) -> None:
        self.crosswalk = crosswalk  # The records that exist.
        self.used = {*former_ids, *filter(None, crosswalk.values())}
        assignments: dict[RecordId, list[Assignment]] = {}
        pins: dict[RecordId, list[Assignment]] = defaultdict(list)
        merges: dict[str, list[Merge]] = defaultdict(list)
        for change in changes:
            self.used.update(filter(None, _ids_in(change)))
            if isinstance(change, Merge):
                merges[change.cluster_id] = settle(merges[change.cluster_id], change)
            elif isinstance(change, Assignment):
                record = change.source, change.record_id
                if change.pinned:
                    pins[record].append(change)
                else:
                    held = assignments.get(record)
                    assignments[record] = settle(held, change) if held else [change]
        self.assigned = {
            record: name for record, own in assignments.items() if (name := own[0].cluster_id)
        }
        self.merges = {name: into for name, own in merges.items() if (into := own[0].merged_into)}
        # Per record, the stewards' decisions that led to where it is. The last one stands.
        self.pins = {record: steps for record, own in pins.items() if (steps := _steps(own))}

    def records(self) -> set[RecordId]:
        """Those that exist, and those that have a cluster to go to when they come."""
        return {*self.crosswalk, *self.assigned, *self.pins}

    def entity_of(self, record: RecordId) -> str | None:
        steps = self.pins.get(record)
        return steps[-1].cluster_id if steps else self.under_pins(record)

    def under_pins(self, record: RecordId) -> str | None:
        """Where the record would be without stewards."""
        if name := self.assigned.get(record):
            return name
        steps = self.pins.get(record)
        return steps[0].origin if steps else self.crosswalk.get(record)

    def joins(self) -> dict[str, list[Assignment]]:
        """Each id that a steward has joined to another, with the pins that moved its records."""
        found = defaultdict(list)
        for steps in self.pins.values():
            for pin in steps:
                into = self.merges.get(pin.origin or "")
                if pin.origin and into and self.heir(into) == self.heir(pin.cluster_id or ""):
                    found[pin.origin].append(pin)
        return dict(found)

    def heir(self, name: str) -> str:
        return heir_of(name, self.merges)


def _ids_in(change: IdentityChange) -> Iterator[str | None]:
    yield change.cluster_id
    if isinstance(change, Merge):
        yield change.merged_into
    elif isinstance(change, Assignment):
        yield change.origin


def _steps(pins: list[Assignment]) -> list[Assignment]:
    """A pin from a cluster that the record has left before replaces the steps since then."""
    pins.sort(key=cmp_to_key(lambda one, other: 1 if is_later(one.stamp, other.stamp) else -1))
    held, steps = list[Assignment](), list[Assignment]()
    for pin in pins:
        held = settle(held, pin)
        if is_same(held[0].stamp, pin.stamp):
            origins = [*(step.origin for step in steps), pin.origin]
            steps = [] if pin.is_empty else [*steps[: origins.index(pin.origin)], pin]
    return steps
