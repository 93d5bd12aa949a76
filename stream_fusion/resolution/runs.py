"""What must be sent so that a run of entity resolution stands, and stewards' decisions with it."""

from collections.abc import Iterator

from msgspec.structs import replace

from stream_fusion.fusion.changes import Assignment, IdentityChange, Merge, RecordId, heir_of
from stream_fusion.resolution.clustering import UNSENT, Clustering
from stream_fusion.resolution.matching import Run, match


class RunPlan:
    def __init__(self, run: Run, state: Clustering, as_given: bool = False) -> None:
        self._run, self._state = run, state
        present = {each: name for each in state.records() if (name := state.under_pins(each))}
        self.matching = match(run, present, self._is_member, state.used, as_given)
        ids = self.matching.ids
        # A join ends only if its id is given to other records altogether.
        self._joins = {
            name: pin
            for name, pins in state.joins().items()
            for pin in pins
            if not as_given or ids.get(run.get((pin.source, pin.record_id), "")) == name
        }
        self._lifted = sorted((state.merges.keys() - self._joins.keys()) & set(ids.values()))
        # A merge that stands was made when more of its records were there to tell.
        self.merges = {
            name: into for name, into in self.matching.merges.items() if name not in state.merges
        }
        self._merges_after = state.merges | self.merges
        for name in self._lifted:
            del self._merges_after[name]

    def changes(self) -> Iterator[IdentityChange]:
        """Merges come first: a tombstone needs its own, and they cannot be worked out later."""
        yield from (Merge(UNSENT, name, None) for name in self._lifted)
        yield from (Merge(UNSENT, *merge) for merge in self.merges.items())
        yield from self._pins()
        ids, assigned = self.matching.ids, self._state.assigned
        for record, label in self._run.items():
            if assigned.get(record) != ids[label]:
                yield Assignment(UNSENT, *record, ids[label])

    def summary(self) -> str:
        found = self.matching
        return (
            f"Clusters: {len(found.ids):,}. Kept ids: {found.kept:,}. Renames: {found.renamed:,}. "
            f"Merges: {len(self.merges):,}. Splits: {found.splits:,}. New entities: {found.new:,}."
        )

    def notes(self) -> Iterator[str]:
        held = self._state.crosswalk
        if unknown := sum(record not in held for record in self._run):
            yield (
                f"Records of the run that do not exist, and get their cluster if they come: "
                f"{unknown:,}. Sources and record ids are compared exactly."
            )
        if left_out := sum(record not in self._run for record in held):
            yield f"Records that the run leaves out, which stay where they are: {left_out:,}."

    def _is_member(self, record: RecordId) -> bool:
        return record in self._state.crosswalk and record not in self._state.pins

    def _pins(self) -> Iterator[Assignment]:
        """They follow an entity that merges away, and a joined one's new records get theirs."""
        for *_, pin in self._state.pins.values():
            if (name := pin.cluster_id) and name in self.matching.merges:
                heir = heir_of(name, self._merges_after)
                if heir != name:
                    yield replace(pin, stamp=UNSENT, cluster_id=heir)
        for record, label in self._run.items() if self._joins else ():
            if (name := self.matching.ids[label]) in self._joins and record not in self._state.pins:
                heir, join = heir_of(name, self._merges_after), self._joins[name]
                yield Assignment(UNSENT, *record, heir, True, name, join.steward, join.reason)
