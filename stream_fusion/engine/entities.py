"""The entities of one partition: when a fused record goes out, and when none can."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from stream_fusion.engine import keys, limits
from stream_fusion.engine.forwards import EntityChange
from stream_fusion.engine.isolation import attempt, isolate, sift
from stream_fusion.engine.parts import Parts, Update, by_risk, decode_part
from stream_fusion.engine.store import Rejection, Step, Store
from stream_fusion.errors import InvalidItem
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.accepted import without_citations
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.fuser import Entity, Fuser
from stream_fusion.json_codec import encode

_ROWS_PER_CALL = 10_000
_SAMPLE_SIZE = 8  # Per step, for the metrics on quality.
# The search for the changes at fault fuses about this many rows, so that others need not wait.
_TRIAL_ROWS, _FEWEST_TRIALS = 200_000, 32
_CALL_ROWS = 200  # What a call costs before its first row.


class Head(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Outlives its entity, so that `version` keeps rising across a tombstone."""

    version: int = 0
    digest: str = ""  # Of the last fused record; empty after a tombstone.


_decode_head = msgspec.json.Decoder(Head).decode


@dataclass(frozen=True)
class Entities:
    store: Store
    fuser: Fuser
    schema: Schema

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
        for batch in _batches(self._needing_fusion(updates, step)):
            for run, results in isolate(self._fuse, batch):
                if isinstance(results, Exception):
                    self._salvage(run[0], step, force)
                    continue
                for update, (record, message) in zip(run, results, strict=True):
                    self._write(update, step)
                    self._emit(update.entity, record, message, step, force)

    def _needing_fusion(self, updates: Iterable[Update], step: Step) -> Iterator[Update]:
        for update in updates:
            if update.written or not update.changes:
                yield update
            else:
                self._write(update, step)

    def _salvage(self, failing: Update, step: Step, force: bool) -> None:
        """Reject the changes that the entity cannot be fused with, and apply the others."""
        cluster_id = failing.entity.cluster_id
        stored = self._parts(cluster_id)
        removals, others = by_risk(failing.changes, stored)

        def trial(changes: Sequence[EntityChange]) -> Update:
            return self._update(cluster_id, stored, [*removals, *changes])

        if isinstance(attempt(self._fuse, [trial([])]), Exception):
            kept = others  # None is to blame, and one may take away what must not return.
        else:
            trials = max(_FEWEST_TRIALS, _TRIAL_ROWS // (len(stored) + len(others) + _CALL_ROWS))
            kept, failed = sift(lambda changes: self._fuse([trial(changes)]), others, trials)
            step.rejections += [Rejection.of(change, error) for change, error in failed]
        update = trial(kept)
        self._write(update, step)
        result = attempt(self._fuse, [update])
        if not isinstance(result, Exception):
            self._emit(update.entity, *result[0], step, force)
            return
        step.rejections.append(Rejection.of(cluster_id, result))
        # The last fused record may show what has since been deleted, so it cannot stay.
        if removals or isinstance(result, InvalidItem) or not self._head(cluster_id).digest:
            self._emit(update.entity, None, b"", step, force)

    def _parts(self, cluster_id: str) -> Parts:
        entries = self.store.scan(keys.named(keys.PARTS, cluster_id))
        return {key: decode_part(value) for key, value in entries}

    def _head(self, cluster_id: str) -> Head:
        stored = self.store.get(keys.named(keys.HEADS, cluster_id))
        return _decode_head(stored) if stored else Head()

    def _update(self, cluster_id: str, stored: Parts, changes: Sequence[EntityChange]) -> Update:
        return Update(cluster_id, stored, changes, self.schema)

    def _fuse(self, updates: Sequence[Update]) -> list[tuple[FusedRecord | None, bytes]]:
        records = self.fuser.fuse([update.entity for update in updates])
        return [(record, _within_limit(record)) for record in records]

    def _write(self, update: Update, step: Step) -> None:
        for key, part in update.written.items():
            step.writes[key] = None if part is None else encode(part)
        step.rejections += update.refused
        step.outdated += update.outdated

    def _emit(
        self, entity: Entity, record: FusedRecord | None, message: bytes, step: Step, force: bool
    ) -> None:
        head = self._head(entity.cluster_id)
        digest = hashlib.blake2b(message, digest_size=16).hexdigest() if record else ""
        if digest == head.digest and not force:
            return
        step.writes[keys.named(keys.HEADS, entity.cluster_id)] = encode(
            Head(head.version + 1, digest)
        )
        if record:
            record.version = head.version + 1
            step.sample[digest] = entity, record
            if len(step.sample) > _SAMPLE_SIZE:
                del step.sample[max(step.sample)]
        step.outputs[entity.cluster_id] = encode(record) if record else None


def _within_limit(record: FusedRecord | None) -> bytes:
    """The record's message. Citations, alternatives and then lists of records make way."""
    message = encode(record)
    if record and record.facts and len(message) > limits.FUSED_BYTES:
        record.facts = without_citations(record.facts)
        message = encode(record)
    if record is None or len(message) <= limits.FUSED_BYTES:
        return message
    excess = len(message) - limits.FUSED_BYTES
    for part in "alternatives", "records":
        sizes = {name: len(encode(getattr(each, part))) for name, each in record.evidence.items()}
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
            record.evidence[name] = replace(record.evidence[name], **{part: []})
            excess -= sizes[name] - len(b"[]")
            if excess <= 0:
                return encode(record)
    raise InvalidItem("too_large", _TOO_LARGE)


def _batches(updates: Iterable[Update]) -> Iterator[list[Update]]:
    """Scoring takes rows times attributes of memory, so both are bounded."""
    batch: list[Update] = []
    rows, attributes = 0, set[str]()
    for update in updates:
        own = update.attributes
        if batch and (rows > _ROWS_PER_CALL or len(attributes | own) > limits.ATTRIBUTES):
            yield batch
            batch, rows, attributes = [], 0, set()
        batch.append(update)
        rows += len(update.entity.records)
        attributes |= own
    if batch:
        yield batch


_TOO_LARGE = f"The fused record would be over {limits.FUSED_BYTES:,} bytes. Drop or cut values."
