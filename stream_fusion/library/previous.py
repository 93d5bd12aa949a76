"""An earlier output of `fuse`, whose ids the next one keeps."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from stream_fusion.core.errors import FusionError
from stream_fusion.engine.file_identities import Identities
from stream_fusion.engine.overrides.placement import first_records
from stream_fusion.formats.files.fused_files import read_fused_file
from stream_fusion.formats.messages.times import row_stamp
from stream_fusion.formats.record_files.cluster_files import ClusterFile
from stream_fusion.fusion.changes import Merge, OverrideChange, RecordId
from stream_fusion.fusion.config_notes import listed
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.resolution.clustering import Clustering
from stream_fusion.resolution.runs import RunPlan

_BEFORE = row_stamp(-1, None)


class Previous:
    def __init__(self, given: Path | Iterable[FusedRecord]) -> None:
        name, fused = (
            (given, read_fused_file(given)) if isinstance(given, Path) else ("previous", given)
        )
        self._members: dict[str, list[RecordId]] = {}
        self._merges: list[Merge] = []
        self.plan: RunPlan | None = None
        self._cut: list[str] = []  # Entities whose list of members is incomplete.
        has_records = False
        for entity in fused:
            members = [(each.source or "", each.record_id) for each in entity.members]
            self._members[entity.cluster_id] = sorted(members)
            if entity.members_total > len(members):
                self._cut.append(entity.cluster_id)
            absorbed = entity.merged_from or ()
            self._merges += (Merge(_BEFORE, each, entity.cluster_id) for each in absorbed)
            has_records |= any(why.records for why in entity.evidence.values())
        if has_records and not any(self._members.values()):
            raise FusionError(
                f"{name}: its entities list no members. Fuse their records again with this "
                "release, and give that file."
            )

    def identities(
        self, records: Mapping[RecordId, str | None], clusters: ClusterFile | None
    ) -> Identities:
        """Without a file of clusters, the records' own cluster ids are the run."""
        before = {record: name for name, own in self._members.items() for record in own}
        if clusters:
            run = clusters.run
            present = {record: before.get(record, own) for record, own in records.items()}
            if run is None:
                return Identities(present, [*self._merges, *clusters.changes()])
        else:
            run = {record: own for record, own in records.items() if own}
            present = {record: before.get(record) for record in records}
        self.plan = RunPlan(run, Clustering(present, self._merges, self._members))
        if self._cut:
            self.plan.warnings.append(
                f"--previous lists only some members of {listed(self._cut)}, and only those were "
                "matched. If the run splits such an entity, check which part has kept its id."
            )
        return Identities(present, [*self._merges, *self.plan.changes()])

    def bound(self, overrides: Iterable[OverrideChange]) -> Iterator[OverrideChange]:
        """One that names no record was made on those that its entity had."""
        for override in overrides:
            if override.records is None and (members := self._members.get(override.cluster_id)):
                override = replace(override, records=first_records(members))
            yield override
