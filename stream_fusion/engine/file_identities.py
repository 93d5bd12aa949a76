"""Applies assignments, merges, erasures and overrides to files, by the same code as a stream.

The engine's two tables run here in memory, without fusing. They get only the records that a merge,
an erasure or an override concerns, and get them without their values.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from stream_fusion.engine.entities.emitting import read_parts, update_without_fusing
from stream_fusion.engine.entities.stored_overrides import stored_overrides
from stream_fusion.engine.entities.table import apply_all_but_entity_changes
from stream_fusion.engine.facts.erased_ids import decode_erased
from stream_fusion.engine.locations.locator import locate
from stream_fusion.engine.locations.membership import cluster_of, decode_record
from stream_fusion.engine.routing import EDGES, ENTITIES, INTAKE, LOCATIONS, TABLES
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import AcceptedChange, Change
from stream_fusion.engine.state.latest import Membership, claim_of
from stream_fusion.engine.state.parts import entity_of, survivor_of
from stream_fusion.engine.state.store import MemoryStore, Step
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.accepted import facts_of_entity
from stream_fusion.fusion.changes import (
    Assignment,
    Erasure,
    FactInput,
    IdentityChange,
    Merge,
    OverrideChange,
    RecordChange,
    RecordId,
    Stamp,
    Withdrawal,
)
from stream_fusion.fusion.fused import AcceptedFacts
from stream_fusion.fusion.fuser import Entity
from stream_fusion.fusion.review_items import Suspended

Stamped = RecordChange | Merge | Erasure | OverrideChange
_MOST_FILES = 2**20


class Identities:
    """Each record's cluster, and what merges, erasures and overrides make of the entities."""

    def __init__(
        self,
        records: Mapping[RecordId, str | None],
        changes: Iterable[IdentityChange],
        overrides: Sequence[OverrideChange],
        schema: Schema,
    ) -> None:
        """Apply the changes to `records`, which has the cluster that each record itself names."""
        self._schema = schema
        self._tables = {table: MemoryStore() for table in TABLES}
        memberships: dict[RecordId, Membership] = defaultdict(Membership)
        merges: list[Merge] = []
        erasures: list[Erasure] = []
        for change in changes:
            if isinstance(change, Assignment):
                record = change.source, change.record_id
                memberships[record] = memberships[record].assigned(change)
            elif isinstance(change, Merge):
                merges.append(change)
            else:
                erasures.append(change)
        self.clusters = dict(records)
        for record in memberships.keys() & records.keys():
            self.clusters[record] = memberships[record].cluster(records[record])

        concerned = self._records_concerned(merges, [*erasures, *overrides])
        # Files have no order among each other, so they count as if they had been sent in this one.
        # After a lift, users send again what the erasure had removed.
        log: list[Sequence[Stamped]] = [concerned, merges, overrides, erasures]
        if any(erasure.lifted for erasure in erasures):
            log += [concerned, overrides]
        for position, sent in enumerate(log):
            stamped = [_at_position(change, position) for change in sent]
            # A lift acts on what its erasure has caused, so each of those is applied by itself.
            for batch in ([change] for change in stamped) if sent is erasures else [stamped]:
                self._send(INTAKE, batch)
        if erasures or any(merge.pinned for merge in merges):
            self._follow_erasures_and_joins()

    def overrides(self) -> list[OverrideChange]:
        """Return the overrides that apply, each under its entity's id."""
        return [override for entity in self._entities.values() for override in entity.overrides]

    def suspended(self) -> list[Suspended]:
        """Return the overrides that apply nowhere, since no entity has most of their records."""
        return stored_overrides(self._tables[ENTITIES].scan(keys.TRACKED_OVERRIDES))[1]

    def merged_from(self) -> dict[str, list[str]]:
        """Return the ids that have merged into each surviving entity."""
        entities = self._entities.values()
        return {entity.cluster_id: entity.merged_from for entity in entities if entity.merged_from}

    def merged_too_often(self) -> list[str]:
        """Return the ids whose chain of merges is past the limit, or goes round in a circle."""
        arrived = {name for names in self.merged_from().values() for name in names}
        return [
            name
            for name in sorted(self._entities.keys() - arrived - self._erased_ids)
            if survivor_of(read_parts(self._tables[ENTITIES], name).values())
        ]

    def not_erased(self, claims: Iterable[FactInput]) -> Iterator[FactInput]:
        """Yield the claims whose root and subject are not erased.

        Since files have no order among each other, only a lift lets an erased id's facts in.
        """
        for change in claims:
            claim = None if isinstance(change, Withdrawal) else claim_of(change)
            if not claim or self._erased_ids.isdisjoint((claim.root, claim.subject)):
                yield change

    def facts(self, accepted: Mapping[str, AcceptedFacts]) -> dict[str, AcceptedFacts]:
        """Return the accepted facts by entity, with those of merged ids under their survivors."""
        by_entity = {
            name: facts_of_entity([((0, name), facts)], self._schema)
            for name, facts in accepted.items()
        }
        if known := accepted.keys() & self._entities.keys():
            self._send(ENTITIES, [AcceptedChange(name, name, accepted[name]) for name in known])
            by_entity |= {name: entity.facts for name, entity in self._read_entities().items()}
        return {name: facts for name, facts in by_entity.items() if facts}

    def _records_concerned(
        self, merges: Collection[Merge], others: Collection[Erasure | OverrideChange]
    ) -> list[RecordChange]:
        """Return the records that these changes name, and those in the clusters that they name."""
        clusters = {change.cluster_id for change in merges} | {c.cluster_id for c in others}
        named = {record for change in others for record in change.records or ()}
        stamp = Stamp.in_log("", 0, 0, 0)
        return [
            RecordChange(stamp, *record, cluster_id, {}, is_blank=True)
            for record, cluster_id in (self.clusters.items() if clusters else ())
            if cluster_id in clusters or record in named
        ]

    def _send(self, stage: str, changes: Iterable[Change]) -> None:
        """Apply changes that come from this stage, and all that they cause in both tables."""
        queues: dict[str, list[Change]] = {table: [] for table in TABLES}
        while True:
            for change in changes:
                queues[EDGES[stage][type(change)]].append(change)
            if not (stage := next(filter(queues.get, TABLES), "")):
                return
            step = self._apply(stage, queues[stage])
            self._tables[stage].write(step.writes)
            queues[stage], changes = [], step.forwards

    def _apply(self, table: str, changes: list[Change]) -> Step:
        """Run the changes through one table's stage, without fusing, and return its step."""
        store = self._tables[table]
        if table == LOCATIONS:
            return locate(store, changes)
        for_entities = apply_all_but_entity_changes(store, changes, step := Step())
        update_without_fusing(store, for_entities, step, self._schema)
        return step

    def _follow_erasures_and_joins(self) -> None:
        """Drop the erased records from `clusters`, and move those that a join has redirected."""
        for _, stored in self._tables[LOCATIONS].scan(keys.LOCATIONS):
            record = decode_record(stored)
            identity, membership = (
                (record.change.source, record.change.record_id),
                record.membership,
            )
            if membership and membership.is_erased:
                self.clusters.pop(identity, None)
            elif membership and membership.redirects:
                self.clusters[identity] = cluster_of(record)

    @cached_property
    def _erased_ids(self) -> set[str]:
        states = (decode_erased(value) for _, value in self._tables[ENTITIES].scan(keys.ERASED))
        return {state.cluster_id for state in states if not state.lift}

    @cached_property
    def _entities(self) -> dict[str, Entity]:
        return self._read_entities()

    def _read_entities(self) -> dict[str, Entity]:
        """Return every entity of the entities table, by id."""
        store = self._tables[ENTITIES]
        names = dict.fromkeys(keys.name_in(key) for key, _ in store.scan(keys.PARTS))
        return {
            name: entity_of(name, read_parts(store, name).values(), self._schema) for name in names
        }


def _at_position(change: Stamped, position: int) -> Stamped:
    """Return the change with a stamp that comes after those of all lower positions.

    The rows of files have one log time, so their partition orders them. It is the file's number.
    """
    partition = position * _MOST_FILES + change.stamp.partition
    return replace(change, stamp=change.stamp._replace(partition=partition))
