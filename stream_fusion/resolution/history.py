"""This module works out from the clusters topic which records each id had before each run.

The topic keeps every assignment. A record's first one names, as `from`, the entity that the record
was in by its own cluster id. The first one of a run has a `RunHeader` as its `reason`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

from stream_fusion.core.json_codec import encode
from stream_fusion.fusion.changes import Assignment, RecordId

Run = Mapping[RecordId, str]  # Each record's label. A label means nothing outside its run.

_HEADER = re.compile(r"Run (\w+), assignments: (\d{1,12})").fullmatch


class RunHeader(NamedTuple):
    """Identifies a run. It is written as the `reason` of the run's first assignment."""

    digest: str
    assignments: int  # With this number, an interrupted run can be told from a complete one.

    def __str__(self) -> str:
        return f"Run {self.digest}, assignments: {self.assignments}"

    @classmethod
    def parse(cls, reason: str | None) -> "RunHeader | None":
        """Return the header in an assignment's reason, or None if the reason is no header."""
        found = _HEADER(reason) if reason else None
        return cls(found[1], int(found[2])) if found else None


def digest_of(run: Run) -> str:
    """Return a digest of the run's clusters, which depends on neither labels nor order."""
    clusters = defaultdict(list)
    for record, label in run.items():
        clusters[label].append(record)
    return blake2b(encode(sorted(map(sorted, clusters.values()))), digest_size=8).hexdigest()


@dataclass
class SentRun:
    """One run as the clusters topic shows it."""

    header: RunHeader | None = None  # Other producers and earlier releases write none.
    origins: dict[RecordId, str | None] = field(default_factory=dict)  # Where its records were.

    @property
    def is_interrupted(self) -> bool:
        return self.header is not None and len(self.origins) < self.header.assignments


class Snapshot(NamedTuple):
    """The records that an id had just before a run changed them."""

    cluster_id: str
    run: int  # The run's place in the history.
    records: tuple[RecordId, ...]


class History:
    """The runs that were sent, oldest first, rebuilt from the items of the clusters topic."""

    def __init__(self, runs: Iterable[SentRun] = ()) -> None:
        self.runs = list(runs)
        self._follows_merge = False

    def add_merge(self) -> None:
        """Note that a merge was read, which may mark the start of a run without a header."""
        self._follows_merge = True

    def add_assignment(self, assignment: Assignment, origin: str | None) -> None:
        """Add an assignment to the last run, or start a new run with it.

        A header starts a run. Without one, a run is recognized by two facts: its merges come first,
        and it assigns no record twice.
        """
        record = assignment.source, assignment.record_id
        header = RunHeader.parse(assignment.reason)
        last = self.runs[-1] if self.runs else None
        if last is None or header or record in last.origins:
            is_first = True
        else:
            is_first = not last.is_interrupted if last.header else self._follows_merge
        if is_first:
            self.runs.append(SentRun(header))
        self.runs[-1].origins[record], self._follows_merge = origin, False

    def is_resumed_by(self, digest: str) -> bool:
        """Return whether the last run was interrupted, and had the clusters with this digest."""
        last = self.runs[-1] if self.runs else SentRun()
        return last.is_interrupted and last.header is not None and last.header.digest == digest

    def last_complete(self, digest: str) -> int | None:
        """Return the place of the latest run with these clusters that was sent whole."""
        for number, run in reversed(list(enumerate(self.runs))):
            if run.header and run.header.digest == digest and not run.is_interrupted:
                return number
        return None

    def entities_after(
        self, number: int, present: Mapping[RecordId, str]
    ) -> Mapping[RecordId, str]:
        """Return each record's entity as it was before the runs that followed this one."""
        earlier: dict[RecordId, str | None] = dict(present)
        for run in reversed(self.runs[number + 1 :]):
            earlier.update(run.origins)
        return {record: name for record, name in earlier.items() if name}

    def first_runs(self) -> dict[RecordId, int]:
        """Return the first run that assigned each record."""
        numbered = reversed(list(enumerate(self.runs)))
        return {record: number for number, run in numbered for record in run.origins}

    def snapshots(self, present: Mapping[RecordId, str]) -> Iterator[Snapshot]:
        """Undo the runs one by one, and yield what each changed id had. The latest come first."""
        moves = list(self._moves(present))
        # An id that has only ever gained new records has no other state to go back to.
        members: dict[str, set[RecordId]] = {
            name: set()
            for _, of_run in moves
            for _, origin, target in of_run
            for name in (origin, target)
            if origin and name
        }
        for record, name in present.items() if members else ():
            if name in members:
                members[name].add(record)
        for number, of_run in moves if members else ():
            changed = set[str]()
            for record, origin, target in of_run:
                if target and target in members:
                    members[target].discard(record)
                    changed.add(target)
                if origin:
                    members[origin].add(record)
                    changed.add(origin)
            yield from (Snapshot(name, number, tuple(members[name])) for name in changed)

    def _moves(
        self, present: Mapping[RecordId, str]
    ) -> Iterator[tuple[int, list[tuple[RecordId, str | None, str | None]]]]:
        """Yield each run's records that changed entity, with origin and target, latest first."""
        earlier: dict[RecordId, str | None] = {}
        for number, run in reversed(list(enumerate(self.runs))):
            moved = [
                (record, origin, target)
                for record, origin in run.origins.items()
                if origin != (target := earlier.get(record, present.get(record)))
            ]
            if number:
                earlier.update((record, origin) for record, origin, _ in moved)
            yield number, moved
