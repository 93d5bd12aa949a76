"""This module plans the messages that apply a run, and keep stewards' decisions in force."""

from collections import Counter
from collections.abc import Container, Iterator
from functools import cached_property

from msgspec.structs import replace

from stream_fusion.fusion.changes import (
    Assignment,
    IdentityChange,
    Merge,
    final_survivor,
    merge_chain,
)
from stream_fusion.fusion.config_notes import listed
from stream_fusion.resolution.clustering import UNSENT, Clustering
from stream_fusion.resolution.earlier_ids import earlier_ids
from stream_fusion.resolution.history import Run, RunHeader, Snapshot, digest_of
from stream_fusion.resolution.matching import match
from stream_fusion.resolution.path_compression import shortcuts

# A run that goes beyond these more likely comes from a broken job than from a better model.
ENTITIES_CHANGED_FREELY = 10  # Of more than these, it may merge away or split at most half.
MOST_MERGED_INTO_ONE = 100


class RunPlan:
    """Matches a run of entity resolution to the present entities, and plans its changes."""

    def __init__(self, run: Run, state: Clustering, as_given: bool = False) -> None:
        self._run, self._state, self._digest = run, state, digest_of(run)
        self._as_given = as_given
        self.warnings: list[str] = []  # The caller adds what it knows of gaps in `state`.
        self._present = {r: name for r in state.records() if (name := state.entity_without_pins(r))}
        earlier = ([], []) if as_given else earlier_ids(run, self._digest, self._present, state)
        self.matching = match(
            run, self._present, state.is_member, state.used, as_given, earlier, state.erased
        )
        ids, joins = self.matching.ids, state.joins()
        # A join ends only if its id is given to other records altogether.
        self._joins = {
            name: pin
            for name, pins in joins.items()
            for pin in pins
            if not as_given or ids.get(run.get((pin.source, pin.record_id), "")) == name
        }
        self._lifted = sorted((state.merges.keys() - self._joins.keys()) & set(ids.values()))
        # An existing merge is kept, since it was decided when more of its records were there.
        self.merges = {
            name: into for name, into in self.matching.merges.items() if name not in state.merges
        }
        self._merges_after = state.merges | self.merges
        for name in self._lifted:
            del self._merges_after[name]
        self._redirected = self._redirect_merges({*joins, *state.erased, *self._present.values()})
        self._redirected |= self._shortcuts(joins)

    def changes(self) -> Iterator[IdentityChange]:
        """Yield the merges, pins and assignments that apply the run.

        Merges come first, since a tombstone must name its survivor, and they cannot be worked out
        later.
        """
        yield from (Merge(UNSENT, name, None) for name in self._lifted)
        yield from (Merge(UNSENT, *merge) for merge in (self.merges | self._redirected).items())
        yield from self._pins()
        ids, assigned = self.matching.ids, self._state.assigned
        moving = [r for r, label in self._run.items() if assigned.get(r) != ids[label]]
        resumes = self._state.history.is_resumed_by(self._digest)
        header = None if resumes else str(RunHeader(self._digest, len(moving)))
        for record in moving:
            # Only a worker knows a record's own cluster id, so the history needs it written down.
            origin = None if record in assigned else self._present.get(record)
            yield Assignment(UNSENT, *record, ids[self._run[record]], origin=origin, reason=header)
            header = None

    def counts(self) -> str:
        """Return one line that counts the run's clusters, kept ids, merges and splits."""
        found = self.matching
        return (
            f"Clusters: {len(found.ids):,}. Kept ids: {found.kept:,}. Renames: {found.renamed:,}. "
            f"Merges: {len(self.merges):,}. Splits: {len(found.splits):,}. "
            f"New entities: {len(found.ids) - found.kept - self._restored_count:,}."
        ) + (f" Restored ids: {self._restored_count:,}." if self._restored_count else "")

    def summary(self) -> str:
        """Return the counts and warnings that `fuse --previous` prints, as it refuses no run."""
        warnings = list(self.warnings)
        if self.excess:
            warnings.append(
                f"this run {self.excess}. If that is a mistake, fuse a good run with an output "
                "from before this one as --previous."
            )
        return "\nWarning: ".join([self.counts(), *warnings])

    @cached_property
    def excess(self) -> str | None:
        """Say how the run changes too much to be sent unchecked, or return None."""
        entities = {name for r, name in self._present.items() if r in self._state.crosswalk}
        merges = {name: into for name, into in self.matching.merges.items() if name in entities}
        changed = len(merges.keys() | (self.matching.splits & entities))
        if changed > max(ENTITIES_CHANGED_FREELY, len(entities) / 2):
            return f"merges away or splits {changed:,} of the {len(entities):,} entities"
        for survivor, count in Counter(merges.values()).most_common(1):
            if count > MOST_MERGED_INTO_ONE:
                return f"merges {count:,} entities into {survivor!r}"
        return None

    def notes(self) -> Iterator[str]:
        """Yield notes for the user on reassigned ids, unknown records and records left out."""
        existing = self._state.crosswalk
        if self._as_given and (reassigned := self.matching.reassigned):
            yield (
                f"Ids that go to other records altogether, and take their facts along: "
                f"{len(reassigned):,} ({listed(reassigned)}). If your tool's labels change between "
                "runs, leave out --as-given. To undo this run, send the earlier one again."
            )
        if unknown := sum(record not in existing for record in self._run):
            yield (
                f"Records of the run that do not exist, and get their cluster if they come: "
                f"{unknown:,}. Sources and record ids are compared exactly."
            )
        if left_out := sum(record not in self._run for record in existing):
            yield f"Records that the run leaves out, which stay where they are: {left_out:,}."

    @cached_property
    def _restored_count(self) -> int:
        """Count the ids that have no record now, and had some before."""
        absent = set(self.matching.ids.values()).difference(self._present.values())
        return len(absent & self._state.used)

    def _redirect_merges(self, excepted: set[str]) -> dict[str, str]:
        """Merge an id elsewhere if the run moves most of its last records there.

        This makes the id's facts follow those records. Return each such id with its new survivor.
        """
        last: dict[str, Snapshot] = {}
        for snapshot in self._state.history.snapshots(self._present) if self._state.merges else ():
            if snapshot.records and snapshot.cluster_id in self._merges_after:
                last.setdefault(snapshot.cluster_id, snapshot)
        merges, redirected = self._merges_after, {}
        # Those nearest to the survivor come first, since the ids merged into them go along.
        for name in sorted(last.keys() - excepted, key=lambda n: (len(merge_chain(n, merges)), n)):
            records = list(filter(self._state.is_member, last[name].records))
            moves = Counter(
                self.matching.ids[self._run[record]]
                for record in records
                if record in self._run
                and self.matching.ids[self._run[record]] != self._present.get(record)
            )
            for target, count in moves.most_common(1):
                chain = merge_chain(target, merges)
                is_elsewhere = chain[-1] != final_survivor(name, merges) and name not in chain
                if 2 * count > len(records) and is_elsewhere:
                    merges[name] = redirected[name] = target
        return redirected

    def _shortcuts(self, joins: Container[str]) -> dict[str, str]:
        """Return the ids in long chains of merges, each with its final survivor.

        `joins` has the ids that a steward merged with the `join` command. They keep their merge,
        because a join is recognized by it.
        """
        state = self._state
        left_out = (r for r in state.crosswalk if r not in self._run and state.is_member(r))
        # A chain ends at an id that keeps a record or is erased, since its merge does not hold.
        ends = {*map(self._present.get, left_out), *state.erased}
        holding = {name: into for name, into in self._merges_after.items() if name not in ends}
        return shortcuts(holding, fixed=joins)

    def _pins(self) -> Iterator[Assignment]:
        """Yield the pins that keep stewards' decisions in force after the run.

        Pins follow their entity as it merges or returns, and a joined id's new records get pins.
        """
        for record, (*_, pin) in self._state.pins.items():
            chosen = self._state.chosen_entities.get(record)
            if name := chosen or (pin.cluster_id in self.matching.merges and pin.cluster_id):
                survivor = final_survivor(name, self._merges_after)
                if survivor != pin.cluster_id:
                    yield replace(pin, stamp=UNSENT, cluster_id=survivor)
        for record, label in self._run.items() if self._joins else ():
            if (name := self.matching.ids[label]) in self._joins and record not in self._state.pins:
                survivor, join = final_survivor(name, self._merges_after), self._joins[name]
                yield Assignment(UNSENT, *record, survivor, True, name, join.steward, join.reason)
