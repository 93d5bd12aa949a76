"""Run the engine once, over files or in-memory tables, without Kafka."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from stream_fusion.core import progress
from stream_fusion.core.errors import FusionError
from stream_fusion.engine.file_identities import Identities
from stream_fusion.engine.state.latest import live_claims
from stream_fusion.engine.unmatched_retractions import UnmatchedRetractions, unmatched_notes
from stream_fusion.formats.files.fact_files import notes_on_similar_extractors, read_facts
from stream_fusion.formats.files.override_files import read_overrides
from stream_fusion.formats.messages.times import in_file_order
from stream_fusion.formats.record_files.cluster_files import ClusterFile
from stream_fusion.formats.record_files.entity_excerpt import read_entity
from stream_fusion.formats.record_files.inputs import Inputs
from stream_fusion.formats.record_files.record_file import RecordFile
from stream_fusion.formats.tables.reader import Source
from stream_fusion.fusion.batching import batch_of, cluster_ranges, of_clusters
from stream_fusion.fusion.changes import IdentityChange, OverrideChange
from stream_fusion.fusion.config_notes import ineffective_settings, listed, unmatched_relations
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.fuser import MAX_BATCH_ROWS, MAX_MEMBERS
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.fusion.published_facts import has_accepted
from stream_fusion.library.previous import PreviousOutput
from stream_fusion.resolution.runs import RunPlan
from stream_fusion.values.meaning import Value

Result = TypeVar("Result")


class Part(NamedTuple):
    """Names some of the run's entities, which are fused in one step."""

    clusters: range  # Their places in the run's batch.
    subjects: list[str]  # The ids of those that have only facts.


def _as_list(files: Source | Sequence[Source] | None) -> Sequence[Source]:
    if files is None:
        return []
    return files if isinstance(files, Sequence) else [files]


class FileRun:
    """Reads records, clusters, overrides and facts, and fuses them into entities."""

    def __init__(
        self,
        records: Inputs,
        fusers: Fusers,
        overrides: Source | Sequence[Source] | None = None,
        facts: Source | Sequence[Source] | None = None,
        clusters: Source | None = None,
        previous: Path | Iterable[FusedRecord] | None = None,
        only_entity: str | None = None,
    ) -> None:
        """Read all inputs, resolve the entities' ids and decide the facts.

        With `only_entity`, the batch has just that entity, or the one that it has merged into.
        """
        config, model, fact_fuser = fusers.config, fusers.model, fusers.facts
        self._config, self._model, self.fuser = config, model, fusers.records
        changes = list(in_file_order(map(read_overrides, _as_list(overrides))))
        claims = list(in_file_order(read_facts(file, config.real_ids) for file in _as_list(facts)))
        # Matching ids takes all clusters, and so does learning from records which facts to trust.
        needs_all = previous is not None or bool(claims and self.fuser.fact_claims)
        if only_entity is not None and not needs_all:
            file, assigned = read_entity(only_entity, records, clusters, changes, config)
        else:
            file = RecordFile(records, config, clusters_optional=clusters is not None)
            assigned = ClusterFile(clusters, config) if clusters else None
        self.plan: RunPlan | None = None
        if previous is None:
            record_clusters = file.clusters() if changes or assigned else {}
            identity_changes: Iterable[IdentityChange] = assigned.changes() if assigned else ()
        elif without_id := file.inputs.rows_without_id:
            raise FusionError(
                f"{file.inputs.name}: {without_id:,} of its rows have no record_id, by which to "
                "find their previous entity. Give ids, or name their column with --record-column."
            )
        else:
            earlier = PreviousOutput(previous)
            record_clusters, identity_changes = earlier.match(file.clusters(), assigned)
            changes, self.plan = list(earlier.bind_to_members(changes)), earlier.plan
        identities = Identities(record_clusters, identity_changes, changes, fact_fuser.schema)
        if assigned or previous is not None:
            file.assign(identities.clusters)
        self._merged_too_often = identities.merged_too_often()
        self.overrides, self.suspended = identities.overrides(), identities.suspended()
        extractions, labels = live_claims(identities.not_erased(claims))
        self._extractors = {extraction.extractor for extraction in extractions}
        self._retractions = UnmatchedRetractions(claims)
        self._retractions.match(claims)
        self.merged_from, self._unclustered = identities.merged_from(), file.count_unclustered()
        self._file_notes, self._unmatched = file.notes, file.unmatched
        if facts:
            relations = {extraction.relation for extraction in extractions}
            self._unmatched += unmatched_relations(config, relations)
        run = assigned and assigned.run
        self._unknown_records = sum(record not in identities.clusters for record in run or ())
        self._unmatched_deletes = file.count_unmatched_deletes()
        self.rows, self.attributes = file.rows, file.attributes
        whole = batch_of({})
        if only_entity is None or (claims and self.fuser.fact_claims):
            whole = file.whole(set(filter(self.fuser.needs_column, file.attributes)))
        self.facts = identities.facts(
            fusers.accepted((extractions, labels), whole) if facts else {}
        )
        self.batch = whole if only_entity is None else file.cluster(self.survivor_of(only_entity))

    def fuse(self) -> list[FusedRecord]:
        """Return all fused records, in order of cluster id."""
        return list(self.fused())

    def fused(self) -> Iterator[FusedRecord]:
        """Yield the fused records, in order of cluster id.

        Fusing one part at a time is quicker than fusing all at once, and takes less memory.
        """
        for records in self.counted((part, self.fuse_part(part)) for part in self.parts()):
            yield from records

    def parts(self) -> Iterator[Part]:
        """Split the entities into parts of bounded size, in order of cluster id."""
        subjects = sorted(self._facts_only)
        for clusters in cluster_ranges(self.batch, MAX_BATCH_ROWS):
            count = bisect(subjects, self.batch.cluster_ids[clusters[-1]])
            yield Part(clusters, subjects[:count])
            subjects = subjects[count:]
        if subjects:
            yield Part(range(0), subjects)

    def fuse_part(self, part: Part) -> list[FusedRecord]:
        """Fuse the entities of one part, with their overrides and facts."""
        batch = of_clusters(self.batch, part.clusters)
        names = sorted([*batch.cluster_ids, *part.subjects])
        decisions = [override for name in names for override in self._overrides.get(name, ())]
        facts = {name: self.facts[name] for name in names if name in self.facts}
        fused = self.fuser.fuse_batch(batch, decisions, facts)
        for name in fused.keys() & self.merged_from.keys():
            fused[name].merged_from = self.merged_from[name][:MAX_MEMBERS]
        return list(filter(None, map(fused.get, names)))  # Ignored sources make no entity.

    def counted(self, results: Iterable[tuple[Part, Result]]) -> Iterator[Result]:
        """Yield each part's result, and show the progress.

        The display starts only after the first result, since no process may fork while it runs.
        """
        done, pending = 0, iter(results)
        first = list(islice(pending, 1))
        with progress.showing("Fusing", len(self.batch.cluster_ids), lambda: done):
            for part, result in chain(first, pending):
                done += len(part.clusters)
                yield result

    @cached_property
    def _overrides(self) -> dict[str, list[OverrideChange]]:
        """Return the overrides by cluster id."""
        by_entity = defaultdict(list)
        for override in self.overrides:
            by_entity[override.cluster_id].append(override)
        return by_entity

    @cached_property
    def entities(self) -> set[str]:
        """Return the ids of the entities that have records or facts."""
        return {*self.batch.cluster_ids, *self._facts_only}

    @cached_property
    def _facts_only(self) -> set[str]:
        """Return the ids of the entities that have accepted facts and no record."""
        subjects = self.facts.keys() - self.batch.cluster_ids if self.facts else ()
        return {name for name in subjects if has_accepted(self.facts[name])}

    def possible_values(self) -> dict[str, list[Value]]:
        """Return every attribute that the fused records may have, with its claims and overrides.

        Values that come from facts or from a file's sparse columns are not listed.
        """
        usual = self.fuser.names.usual
        from_facts = self._config.facts.attributes.values() if self.facts else ()
        values: dict[str, list[Value]] = {usual(n): [] for n in (*self.attributes, *from_facts)}
        for name, column in self.batch.columns.items():
            values.setdefault(usual(name), []).extend(column.values)
        for override in self.overrides:
            values.setdefault(usual(override.attribute), []).append(override.value)
        return values

    def survivor_of(self, cluster_id: str) -> str:
        """Return the id of the entity that this one has merged into, or else the same id."""
        return next(
            (name for name, merged in self.merged_from.items() if cluster_id in merged), cluster_id
        )

    def config_notes(self) -> list[str]:
        """Return notes on settings that have no effect or match nothing in the inputs."""
        return [*ineffective_settings(self._config, self._model is not None), *self._unmatched]

    def notes(self) -> Iterator[str]:
        """Yield notes on what the user may not expect, and on possible misspellings."""
        yield from self._file_notes
        usual = self.fuser.names.usual
        present = set(map(usual, self.attributes))
        if dropped := self.rows - len(self.batch.record_ids) - self._unclustered:
            yield f"Rows that are deletes, or that their record's later row replaced: {dropped:,}."
        if self._unclustered:
            yield f"Records that are in no cluster, and so in no entity: {self._unclustered:,}."
        if self._unknown_records:
            yield (
                f"Rows of the clusters that match no record: {self._unknown_records:,}. Sources "
                "and record ids are compared exactly."
            )
        if self.suspended:
            yield (
                "Overrides that are suspended, since no entity has most of their records: "
                f"{len(self.suspended):,}."
            )
        if self._merged_too_often:
            yield (
                f"The merges of {listed(self._merged_too_often)} are too long a chain, or a "
                "circle, so their facts are in no entity. Merge each straight into its survivor."
            )
        if self._unmatched_deletes:
            yield (
                f"Deletes that match no record: {self._unmatched_deletes:,}. Sources and record "
                "ids are compared exactly."
            )
        yield from self._notes_on_facts()
        if self._model and (unseen := present - set(self._model.attributes)):
            yield f"The model has not seen {listed(unseen)}, so a vote stands in for it."
        from_facts = set(self._config.facts.attributes.values())
        yield from self.config_notes()
        if added := {usual(change.attribute) for change in self.overrides} - present - from_facts:
            yield f"Overrides add {listed(added)}, which no record has."
        if absent := {change.cluster_id for change in self.overrides} - self.entities:
            yield f"Entities without a record, whose overrides are not used: {len(absent):,}."

    def _notes_on_facts(self) -> Iterator[str]:
        """Yield notes on extractors' names, unmatched retractions and subjects without a record."""
        yield from notes_on_similar_extractors(self._extractors)
        yield from unmatched_notes(len(self._retractions))
        if self._facts_only:
            yield (
                f"Subjects that have facts and no record: {len(self._facts_only):,}. They get no "
                "golden row, unless the config sets golden.facts_only."
            )
