"""The entities of one partition: their parts, and when a fused record goes out."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from stream_fusion.engine import keys, limits
from stream_fusion.engine.accepted import merge_accepted
from stream_fusion.engine.changes import (
    AcceptedChange,
    Departure,
    EntityChange,
    OverrideChange,
    RecordChange,
)
from stream_fusion.engine.fused import FusedRecord
from stream_fusion.engine.fusion import Entity, Fuser
from stream_fusion.engine.isolation import isolate, sift
from stream_fusion.engine.store import Rejection, Step, Store
from stream_fusion.errors import InvalidItem
from stream_fusion.json_codec import decoder, encode

Part = RecordChange | OverrideChange | AcceptedChange
Parts = dict[bytes, Part]

_ROWS_PER_CALL = 10_000
_SAMPLE_SIZE = 8  # Per step, for the metrics on quality.
decode_part: Callable[[bytes], Part] = decoder(Part)


class Head(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Outlives its entity, so that `version` keeps rising across a tombstone."""

    version: int = 0
    digest: str = ""  # Of the last fused record; empty after a tombstone.


_decode_head = msgspec.json.Decoder(Head).decode


@dataclass
class _Update:
    """An entity with changes applied, before anything is written."""

    entity: Entity
    changes: Sequence[EntityChange]
    written: dict[bytes, Part | None] = field(default_factory=dict)
    refused: list[Rejection] = field(default_factory=list)
    outdated: int = 0


@dataclass(frozen=True)
class Entities:
    store: Store
    fuser: Fuser
    single_valued: frozenset[str]

    def apply(self, changes: Iterable[EntityChange], step: Step) -> None:
        """Each entity is read, fused and emitted once, however many changes it has."""
        by_cluster = defaultdict(list)
        for change in changes:
            assert change.cluster_id is not None  # The locator turns deletes into departures.
            by_cluster[change.cluster_id].append(change)
        # In key order, neighbours share the table's blocks, and often their values too.
        self._settle(sorted(by_cluster.items()), step, force=False)

    def fuse_again(self, cluster_ids: Iterable[str], step: Step, *, force: bool) -> None:
        """With `force`, emit even what has not changed."""
        self._settle(((cluster_id, ()) for cluster_id in cluster_ids), step, force)

    def _settle(
        self, work: Iterable[tuple[str, Sequence[EntityChange]]], step: Step, force: bool
    ) -> None:
        updates = (self._update(name, self._parts(name), changes) for name, changes in work)
        for batch in _batches(updates):
            for run, results in isolate(self._fuse, batch):
                if isinstance(results, Exception):
                    self._salvage(run[0], step, force)
                    continue
                for update, (record, message) in zip(run, results, strict=True):
                    self._write(update, step)
                    self._emit(update.entity, record, message, step, force)

    def _salvage(self, failing: _Update, step: Step, force: bool) -> None:
        """Reject the changes that the entity cannot be fused with, and apply the others."""
        cluster_id = failing.entity.cluster_id
        stored = self._parts(cluster_id)
        # A departure is never refused, since its values must go, and it voids what came before.
        departures = [change for change in failing.changes if isinstance(change, Departure)]
        left_at = {
            _part_key(c): n for n, c in enumerate(failing.changes) if isinstance(c, Departure)
        }
        others = [c for n, c in enumerate(failing.changes) if n > left_at.get(_part_key(c), -1)]

        def trial(changes: Sequence[EntityChange]) -> _Update:
            return self._update(cluster_id, stored, [*departures, *changes])

        kept, failed = sift(lambda changes: self._fuse([trial(changes)]), others)
        step.rejections += [Rejection.of(change, error) for change, error in failed]
        update = trial(kept)
        self._write(update, step)
        ((_, result),) = isolate(self._fuse, [update])
        if isinstance(result, Exception):
            step.rejections.append(Rejection.of(cluster_id, result))
        else:
            self._emit(update.entity, *result[0], step, force)

    def _parts(self, cluster_id: str) -> Parts:
        entries = self.store.scan(keys.named(keys.PARTS, cluster_id))
        return {key: decode_part(value) for key, value in entries}

    def _update(self, cluster_id: str, stored: Parts, changes: Sequence[EntityChange]) -> _Update:
        parts, prefix = dict(stored), keys.named(keys.PARTS, cluster_id)
        written: dict[bytes, Part | None] = {}
        refused, outdated = [], 0
        room = limits.RECORDS_PER_CLUSTER - sum(type(p) is RecordChange for p in parts.values())
        for change in changes:
            key = prefix + _part_key(change)
            held = parts.get(key)
            if isinstance(change, Departure) or (
                isinstance(change, AcceptedChange) and not change.facts
            ):
                room += isinstance(parts.pop(key, None), RecordChange)
                written[key] = None
            elif _is_outdated(change, held):
                outdated += 1
            elif isinstance(change, RecordChange) and held is None and room <= 0:
                refused.append(Rejection(change, "too_many", _TOO_MANY_RECORDS))
            else:
                room -= isinstance(change, RecordChange) and held is None
                parts[key] = written[key] = change
        entity = entity_of(cluster_id, list(parts.values()), self.single_valued)
        return _Update(entity, changes, written, refused, outdated)

    def _fuse(self, updates: Sequence[_Update]) -> list[tuple[FusedRecord | None, bytes]]:
        entities = [update.entity for update in updates]
        # `_batches` puts an entity with too many attributes in a batch of its own.
        if len(_attributes(entities[0])) > limits.ATTRIBUTES:
            raise InvalidItem("too_many", _TOO_MANY_ATTRIBUTES)
        results = [(record, encode(record)) for record in self.fuser.fuse(entities)]
        if max(len(message) for _, message in results) > limits.FUSED_BYTES:
            raise InvalidItem("too_large", _TOO_LARGE)
        return results

    def _write(self, update: _Update, step: Step) -> None:
        for key, part in update.written.items():
            step.writes[key] = None if part is None else encode(part)
        step.rejections += update.refused
        step.outdated += update.outdated

    def _emit(
        self, entity: Entity, record: FusedRecord | None, message: bytes, step: Step, force: bool
    ) -> None:
        key = keys.named(keys.HEADS, entity.cluster_id)
        stored = self.store.get(key)
        head = _decode_head(stored) if stored else Head()
        digest = hashlib.blake2b(message, digest_size=16).hexdigest() if record else ""
        if digest == head.digest and not force:
            return
        step.writes[key] = encode(Head(head.version + 1, digest))
        if record:
            record.version = head.version + 1
            step.sample[digest] = entity, record
            if len(step.sample) > _SAMPLE_SIZE:
                del step.sample[max(step.sample)]
        step.outputs[entity.cluster_id] = encode(record) if record else None


def entity_of(cluster_id: str, parts: list[Part], single_valued: Collection[str]) -> Entity:
    records = [part for part in parts if type(part) is RecordChange]
    if len(records) == len(parts):
        return Entity(cluster_id, records)
    overrides = [part for part in parts if isinstance(part, OverrideChange) and not part.deleted]
    accepted = [part.facts for part in parts if isinstance(part, AcceptedChange)]
    return Entity(cluster_id, records, overrides, merge_accepted(accepted, single_valued))


def _part_key(change: EntityChange) -> bytes:
    if isinstance(change, OverrideChange):
        return b"o" + encode(change.attribute)
    if isinstance(change, AcceptedChange):
        return b"a" + encode(change.root)
    return b"r" + keys.location(change.source, change.record_id)


def _is_outdated(change: Part, held: Part | None) -> bool:
    """Records arrive in order from the locator; overrides come straight from their topic."""
    return (
        isinstance(change, OverrideChange)
        and isinstance(held, OverrideChange)
        and held.stamp >= change.stamp
    )


def _attributes(entity: Entity) -> set[str]:
    return set().union(*[record.values for record in entity.records])


def _batches(updates: Iterable[_Update]) -> Iterator[list[_Update]]:
    """Scoring takes rows times attributes of memory, so both are bounded."""
    batch: list[_Update] = []
    rows, attributes = 0, set[str]()
    for update in updates:
        own = _attributes(update.entity)
        if batch and (rows > _ROWS_PER_CALL or len(attributes | own) > limits.ATTRIBUTES):
            yield batch
            batch, rows, attributes = [], 0, set()
        batch.append(update)
        rows += len(update.entity.records)
        attributes |= own
    if batch:
        yield batch


_TOO_MANY_RECORDS = (
    f"The cluster already has {limits.RECORDS_PER_CLUSTER:,} records. Check the clustering."
)
_TOO_MANY_ATTRIBUTES = f"The cluster would have over {limits.ATTRIBUTES} attributes. Drop some."
_TOO_LARGE = f"The fused record would be over {limits.FUSED_BYTES:,} bytes. Drop or cut values."
