"""A cluster gets back the id that its records had before, which is how a run is undone.

A run that has been sent before gets the ids that it got then. In any other run, a cluster takes an
earlier id if it has most of the records that the id had, and is more similar to those than to any
present entity. Similarity is the Jaccard index of the two sets of records.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from stream_fusion.fusion.changes import RecordId
from stream_fusion.resolution.clustering import Clustering
from stream_fusion.resolution.history import History, Run, Snapshot

Pair = tuple[str, str]  # A label of the run, and an id.


class _Candidate(NamedTuple):
    """An id that a cluster could get back, with its similarity to the id's earlier records."""

    similarity: float
    run: int
    label: str
    cluster_id: str


def earlier_ids(
    run: Run, digest: str, present: Mapping[RecordId, str], state: Clustering
) -> tuple[list[Pair], list[Pair]]:
    """Return pairs of a label and the earlier id that its cluster should get back.

    The first list is found from the entities' members, and the second from the other records, which
    are pinned or do not exist.
    """
    history = state.history
    if history.is_resumed_by(digest):
        # Judging from the same state as the interrupted attempt gives the same ids.
        present = history.entities_after(len(history.runs) - 2, present)
        history = History(history.runs[:-1])
    if (number := history.last_complete(digest)) is not None:
        entities = history.entities_after(number, present)
        pairs = {label: entities[record] for record, label in run.items() if record in entities}
        return [pair for pair in pairs.items() if pair[1] not in state.erased], []
    similar = _SimilarClusters(run, present, state, history)
    of_members = [*similar.pairs(state.is_member), *similar.pairs_by_label()]
    return of_members, similar.pairs(lambda record: not state.is_member(record))


class _SimilarClusters:
    """Finds the clusters of a run that resemble what an id had before an earlier run."""

    def __init__(
        self, run: Run, present: Mapping[RecordId, str], state: Clustering, history: History
    ) -> None:
        self._run, self._present, self._state = run, present, state
        snapshots = history.snapshots(present)
        self._snapshots = [past for past in snapshots if past.cluster_id not in state.erased]
        self._first_runs = history.first_runs() if self._snapshots else {}
        if 2 * len(run) <= len(present):
            # So small a run is partial, and what it leaves out is not taken for newer records.
            self._first_runs = dict.fromkeys(self._first_runs, -1)

    def pairs(self, counts: Callable[[RecordId], bool]) -> list[Pair]:
        """Return the pairs, best first, going only by the records for which `counts` is true."""
        run = {r: label for r, label in self._run.items() if counts(r)} if self._snapshots else {}
        if not run:
            return []
        present = _PresentSimilarity(run, self._present, self._first_runs, counts)
        found = [
            candidate
            for snapshot in self._snapshots
            for candidate in self._candidates(snapshot, run, present.cluster_sizes, counts)
            if candidate.similarity > present.best_similarity(candidate)
        ]
        found.sort(key=lambda pair: (-pair.similarity, -pair.run, pair.cluster_id, pair.label))
        return [(candidate.label, candidate.cluster_id) for candidate in found]

    def pairs_by_label(self) -> list[Pair]:
        """Pair labels with the merged ids of the same name, if nothing says which records they had.

        That is so with `fuse --previous`. Since labels may be arbitrary, this also requires that
        the run calls a part of the survivor by the survivor's id.
        """
        state, live = self._state, set(self._present.values())
        known = {snapshot.cluster_id for snapshot in self._snapshots}
        survivors = {name: state.survivor(name) for name in state.merges.keys() - known - live}
        named = {*survivors, *survivors.values()} - state.erased
        origins = defaultdict[str, Counter[str]](Counter)
        for record, label in self._run.items() if named else ():
            if label in named and record in self._present:
                origins[label][self._present[record]] += 1

        def is_mostly_in(label: str, entity: str) -> bool:
            return 2 * origins[label][entity] > origins[label].total()

        return [
            (label, label)
            for name, survivor in sorted(survivors.items())
            if is_mostly_in(name, survivor) and is_mostly_in(survivor, survivor)
            for label in (survivor, name)
        ]

    def _candidates(
        self,
        snapshot: Snapshot,
        run: Run,
        cluster_sizes: Mapping[str, int],
        counts: Callable[[RecordId], bool],
    ) -> Iterator[_Candidate]:
        """Yield the cluster that has more than half of the snapshot's records, if there is one."""
        name, first_runs = snapshot.cluster_id, self._first_runs

        def is_relevant(record: RecordId) -> bool:
            """Return whether a record of the snapshot counts in the comparison."""
            if record in self._run:
                return counts(record)
            if counts(record):
                # If no run had named it by then, it may be newer than the run that is sent again.
                return first_runs.get(record, snapshot.run) < snapshot.run
            # An entity whose own records were deleted does not pass to one that had left it.
            return self._present.get(record) == name

        records = list(filter(is_relevant, snapshot.records))
        for label, shared in Counter(filter(None, map(run.get, records))).most_common(1):
            if 2 * shared > len(records):
                similarity = _jaccard(shared, cluster_sizes[label], len(records))
                yield _Candidate(similarity, snapshot.run, label, name)


class _PresentSimilarity:
    """Measures how similar the run's clusters are to the entities as they are now."""

    def __init__(
        self,
        run: Run,
        present: Mapping[RecordId, str],
        first_runs: Mapping[RecordId, int],
        counts: Callable[[RecordId], bool],
    ) -> None:
        self.cluster_sizes = Counter(run.values())
        self._entity_sizes = Counter[str]()
        self._by_label = defaultdict[str, Counter[str]](Counter)
        self._by_entity = defaultdict[str, Counter[str]](Counter)
        self._left_out = defaultdict[str, Counter[int]](Counter)  # By the first run to name them.
        self._best_of_entity: dict[tuple[str, int], float] = {}
        for record, entity in present.items():
            if label := run.get(record):
                self._entity_sizes[entity] += 1
                self._by_label[label][entity] += 1
                self._by_entity[entity][label] += 1
            elif record in first_runs and counts(record):
                self._left_out[entity][first_runs[record]] += 1

    def best_similarity(self, candidate: _Candidate) -> float:
        """Return the best similarity that the candidate's cluster or its id has at present."""
        _, run, label, name = candidate
        if (name, run) not in self._best_of_entity:
            of_entity = (self._similarity(other, name, run) for other in self._by_entity[name])
            self._best_of_entity[name, run] = max(of_entity, default=0)
        of_cluster = (self._similarity(label, entity, run) for entity in self._by_label[label])
        return max(self._best_of_entity[name, run], max(of_cluster, default=0))

    def _similarity(self, label: str, entity: str, run: int) -> float:
        """Return the Jaccard index of a cluster of the run and a present entity.

        A partial run says nothing of the records that it leaves out, so those do not count.

        An earlier run that is sent again also leaves out the records that came after it. Those do.
        """
        newer = sum(count for first, count in self._left_out[entity].items() if first >= run)
        size = self._entity_sizes[entity] + newer
        return _jaccard(self._by_label[label][entity], self.cluster_sizes[label], size)


def _jaccard(shared: int, size: int, other_size: int) -> float:
    """Return the Jaccard index of two sets, from their sizes and that of their intersection."""
    return shared / (size + other_size - shared)
