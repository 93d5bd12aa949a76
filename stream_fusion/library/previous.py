"""Read an earlier output of `fuse`, so that the next one keeps its entity ids."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from stream_fusion.core.errors import FusionError
from stream_fusion.engine.overrides.placement import first_records
from stream_fusion.formats.files.fused_files import read_fused_file
from stream_fusion.formats.messages.times import row_stamp
from stream_fusion.formats.record_files.cluster_files import ClusterFile
from stream_fusion.fusion.changes import IdentityChange, Merge, OverrideChange, RecordId
from stream_fusion.fusion.config_notes import listed
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.resolution.clustering import Clustering
from stream_fusion.resolution.runs import RunPlan

_BEFORE = row_stamp(-1, None)


class PreviousOutput:
    """Holds the members and the merges of each entity in an earlier output."""

    def __init__(self, given: Path | Iterable[FusedRecord]) -> None:
        name, fused = (
            (given, read_fused_file(given)) if isinstance(given, Path) else ("previous", given)
        )
        self._members: dict[str, list[RecordId]] = {}
        self._merges: list[Merge] = []
        self.plan: RunPlan | None = None
        self._truncated: list[str] = []  # Entities whose list of members is incomplete.
        has_records = False
        for entity in fused:
            members = [(member.source or "", member.record_id) for member in entity.members]
            self._members[entity.cluster_id] = sorted(members)
            if entity.members_total > len(members):
                self._truncated.append(entity.cluster_id)
            absorbed = entity.merged_from or ()
            self._merges += (Merge(_BEFORE, merged_id, entity.cluster_id) for merged_id in absorbed)
            has_records |= any(evidence.records for evidence in entity.evidence.values())
        if has_records and not any(self._members.values()):
            raise FusionError(
                f"{name}: its entities list no members. Fuse their records again with this "
                "release, and give that file."
            )

    def match(
        self, records: Mapping[RecordId, str | None], clusters: ClusterFile | None
    ) -> tuple[dict[RecordId, str | None], list[IdentityChange]]:
        """Match the new clusters to the earlier entities.

        Return each record's earlier entity, and the changes that lead to the new ones. Without a
        file of clusters, the records' own cluster ids serve as the run of entity resolution.
        If there is a run, this also sets `plan`.
        """
        before = {record: name for name, members in self._members.items() for record in members}
        if clusters:
            run = clusters.run
            present = {
                record: before.get(record, cluster_id) for record, cluster_id in records.items()
            }
            if run is None:
                return present, [*self._merges, *clusters.changes()]
        else:
            run = {record: cluster_id for record, cluster_id in records.items() if cluster_id}
            present = {record: before.get(record) for record in records}
        self.plan = RunPlan(run, Clustering(present, self._merges, self._members))
        if self._truncated:
            self.plan.warnings.append(
                f"--previous lists only some members of {listed(self._truncated)}, and only those "
                "were matched. If the run splits such an entity, check which part has kept its id."
            )
        return present, [*self._merges, *self.plan.changes()]

    def bind_to_members(self, overrides: Iterable[OverrideChange]) -> Iterator[OverrideChange]:
        """Yield the overrides, giving each that names no records those that its entity had."""
        for override in overrides:
            if override.records is None and (members := self._members.get(override.cluster_id)):
                override = replace(override, records=first_records(members))
            yield override
