"""This module applies assignments, merges and erasures to files, where all records are known.

The tables apply the same rules to a stream, one change at a time.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec.structs import replace

from stream_fusion.core import limits
from stream_fusion.engine.facts.erased_ids import bars_content_ids, is_content_id
from stream_fusion.engine.overrides.placement import place_all
from stream_fusion.engine.state.forwards import RecordLocation
from stream_fusion.engine.state.latest import (
    Membership,
    claim_of,
    current_overrides,
    is_lifted_in,
    live_overrides,
)
from stream_fusion.engine.state.order import resolve_order
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.accepted import facts_of_entity
from stream_fusion.fusion.changes import (
    Assignment,
    ClaimChange,
    Erasure,
    IdentityChange,
    Merge,
    OverrideChange,
    RecordId,
    merge_chain,
)
from stream_fusion.fusion.fused import AcceptedFacts


class Identities:
    """Each record's cluster and each merged id's survivor, after all identity changes."""

    def __init__(
        self, records: Mapping[RecordId, str | None], changes: Iterable[IdentityChange]
    ) -> None:
        """Apply the changes to `records`, which has the cluster that each record itself names."""
        memberships: dict[RecordId, Membership] = defaultdict(Membership)
        merges: dict[str, list[Merge]] = defaultdict(list)
        erasures: list[Erasure] = []
        for change in changes:
            if isinstance(change, Assignment):
                record = change.source, change.record_id
                memberships[record] = memberships[record].assigned(change)
            elif isinstance(change, Merge):
                merges[change.cluster_id] = resolve_order(merges[change.cluster_id], change)
            else:
                erasures.append(change)
        self.clusters = dict(records)
        for record in memberships.keys() & records.keys():
            self.clusters[record] = memberships[record].cluster(records[record])
        self._erase(erasures)
        self._members = _members(self.clusters)
        self._survivors = {
            name: merge.merged_into
            for name, (merge, *_) in merges.items()
            if merge.merged_into and name not in self._members
        }

    def overrides(
        self, changes: Collection[OverrideChange]
    ) -> tuple[list[OverrideChange], list[OverrideChange]]:
        """Return the current overrides, each under its entity's id, and the suspended ones."""
        placed, suspended = place_all(
            changes, lambda name: sorted(self._members.get(name, ())), self._location_of
        )
        cells, applied = current_overrides(changes), []
        for override in placed:
            if override.records:
                applied.append(override)
            elif survivor := self._final_survivor(override.cluster_id):
                onwards = merge_chain(override.cluster_id, self._survivors)[1:]
                if not any(is_lifted_in(name, override, cells) for name in onwards):
                    applied.append(replace(override, cluster_id=survivor))
        return live_overrides(applied), suspended

    def not_erased(self, claims: Iterable[ClaimChange]) -> Iterator[ClaimChange]:
        """Yield the claims whose root and subject are not erased.

        Files have no order among each other, so only a lift lets an erased id's facts in.
        """
        for change in claims:
            claim = claim_of(change)
            if not (self._is_erased(claim.root) or self._is_erased(claim.subject)):
                yield change

    def facts(self, accepted: dict[str, AcceptedFacts], schema: Schema) -> dict[str, AcceptedFacts]:
        """Return the accepted facts by entity, with those of merged ids under their survivors."""
        by_survivor = defaultdict(list)
        for name, facts in accepted.items():
            if survivor := self._final_survivor(name):
                distance = len(merge_chain(name, self._survivors)) - 1
                by_survivor[survivor].append(((distance, name), facts))
        merged = {
            name: facts_of_entity(facts_by_distance, schema)
            for name, facts_by_distance in by_survivor.items()
        }
        return {name: facts for name, facts in merged.items() if facts}

    def merged_from(self) -> dict[str, list[str]]:
        """Return the ids that have merged into each surviving entity."""
        found = defaultdict(list)
        for name in sorted(self._survivors):
            if survivor := self._final_survivor(name):
                found[survivor].append(name)
        return found

    def merged_too_often(self) -> list[str]:
        """Return the ids whose chain of merges is past the limit, or goes round in a circle."""
        return [
            name
            for name in self._survivors
            if not (self._final_survivor(name) or self._is_erased(name))
        ]

    def _erase(self, erasures: list[Erasure]) -> None:
        """Apply erasures and lifts in order, and remove the erased records from the clusters."""
        members = _members(self.clusters) if erasures else {}
        self._erased_ids: set[str] = set()
        self._erased: set[RecordId] = set()
        for erasure in erasures:
            present = members.get(erasure.cluster_id, [])
            records = present if erasure.records is None else list(erasure.records)
            if erasure.lifted:
                self._erased_ids.discard(erasure.cluster_id)
                self._erased.difference_update(records)
                continue
            self._erased_ids.add(erasure.cluster_id)
            self._erased.update(records)
            if bars_content_ids([record_id for _, record_id in records], is_open=False):
                self._erased.update(record for record in present if is_content_id(record[1]))
        for record in self._erased:
            self.clusters.pop(record, None)

    def _location_of(self, record: RecordId) -> RecordLocation:
        exists, cluster_id = record in self.clusters, self.clusters.get(record)
        return RecordLocation(exists, cluster_id, is_erased=record in self._erased)

    def _is_erased(self, name: str) -> bool:
        """Return whether this id, or any id that it has merged into, is erased."""
        erased = self._erased_ids
        return bool(erased) and not erased.isdisjoint(merge_chain(name, self._survivors))

    def _final_survivor(self, name: str) -> str | None:
        """Return the id at the end of this id's chain of merges, which may be the id itself.

        Return None if the chain is erased, too long, or a cycle.
        """
        survivor, distance = name, 0
        while survivor in self._survivors and distance < limits.MERGES_IN_A_CHAIN:
            survivor, distance = self._survivors[survivor], distance + 1
        return None if survivor in self._survivors or self._is_erased(name) else survivor


def _members(clusters: Mapping[RecordId, str | None]) -> dict[str, list[RecordId]]:
    """Return the records of each cluster."""
    members = defaultdict(list)
    for record, name in clusters.items():
        if name:
            members[name].append(record)
    return dict(members)
