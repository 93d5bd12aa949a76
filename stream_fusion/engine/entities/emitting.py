"""This module fuses changed entities, and emits each fused record that differs from the last."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from stream_fusion.core import limits
from stream_fusion.core.errors import InvalidItem
from stream_fusion.core.json_codec import encode
from stream_fusion.engine.entities.golden import UNKNOWN_ROW, Golden
from stream_fusion.engine.entities.override_log import log_overrides
from stream_fusion.engine.entities.override_tracking import track_overrides
from stream_fusion.engine.entities.update import Update, split_removals
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import EntityChange
from stream_fusion.engine.state.isolation import attempt, find_failing_items, run_in_halves
from stream_fusion.engine.state.parts import Parts, decode_part
from stream_fusion.engine.state.store import Overlay, Rejection, Step, Store
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.accepted import without_citations
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.fuser import Fuser

# The key of a number that is added to every `version` that goes out. Only a restore writes it.
VERSION_BASE = b"p:version-base"

_ROWS_PER_CALL = 10_000
SAMPLE_SIZE = 8  # Per step, for the metrics on quality.
# The search for the changes at fault fuses about this many rows, so that others need not wait.
_TRIAL_ROWS, _FEWEST_TRIALS = 200_000, 32
_CALL_ROWS = 200  # What a call costs before its first row.
_SMALL_MOVE = 500  # Of a confidence, in ten-thousandths.


class Emit(Enum):
    """Which fused records are emitted."""

    IF_VALUES_DIFFER = auto()  # Or if a confidence has moved far. This is for a new model.
    IF_DIFFERENT = auto()
    ALWAYS = auto()


class EmittedVersion(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """The version and digests of what was last emitted for an entity.

    It outlives its entity, so that `version` keeps rising across a tombstone.
    """

    version: int = 0
    # The last fused record's digest. After a tombstone it is empty, or ">" and the survivor's id.
    digest: str = ""
    row: str = ""  # The last golden row's digest. It stays while that topic is turned off.
    # A new model emits the entity again only if it changes one of these two.
    content: str = ""  # A digest of the last record's values, facts and holds.
    confidences: tuple[int, ...] = ()  # Those of its attributes, in ten-thousandths.
    is_facts_only: bool = False  # The entity has facts and no record.

    def is_about(self, other: "EmittedVersion") -> bool:
        """Return whether both are for the same values, with nearly the same confidences."""
        pairs = zip(self.confidences, other.confidences, strict=False)
        is_alike = self.content == other.content and len(self.confidences) == len(other.confidences)
        return bool(self.content) and is_alike and all(abs(a - b) <= _SMALL_MOVE for a, b in pairs)

    @property
    def survivor(self) -> str | None:
        return self.digest[1:] if self.digest.startswith(">") else None


decode_emitted = msgspec.json.Decoder(EmittedVersion).decode
_NEVER_EMITTED = EmittedVersion()


class _Job(NamedTuple):
    """One entity's update, with its partition's table and the step that takes the results."""

    store: Store
    step: Step
    update: Update
    last: EmittedVersion
    version_base: int


@dataclass(frozen=True)
class Entities:
    """Updates, fuses and emits the entities of any number of partitions."""

    fuser: Fuser
    schema: Schema
    golden: Golden | None = None

    def apply(self, batches: Iterable[tuple[Store, Iterable[EntityChange], Step]]) -> None:
        """Apply the changes, and add the writes and fused records to each partition's step.

        Each entity is read, fused and emitted once, however many changes it has. The partitions'
        entities are fused together, since a call to the model has a fixed cost.
        """
        jobs = (_jobs(store, _by_cluster(c), step, self.schema) for store, c, step in batches)
        self._fuse_and_emit(chain.from_iterable(jobs), Emit.IF_DIFFERENT)

    def fuse_again(self, store: Store, names: Iterable[str], step: Step, emit: Emit) -> None:
        """Fuse these stored entities again, and emit those that `emit` asks for."""
        self._fuse_and_emit(_jobs(store, dict.fromkeys(names, ()), step, self.schema), emit)

    def _fuse_and_emit(self, jobs: Iterable[_Job], emit: Emit) -> None:
        """Fuse, write and emit the entities in batches, isolating any entity that fails."""
        for batch in _batches(_needing_fusion(jobs)):
            for group, results in run_in_halves(
                lambda group: self._fuse([job.update for job in group]), batch
            ):
                if isinstance(results, Exception):
                    self._reject_failing_changes(group[0], emit)
                    continue
                for job, (record, message) in zip(group, results, strict=True):
                    _write(job)
                    self._emit(job, record, message, emit)

    def _reject_failing_changes(self, job: _Job, emit: Emit) -> None:
        """Reject the changes that the entity cannot be fused with, and apply the others."""
        store, step, failing, last, _ = job
        cluster_id = failing.entity.cluster_id
        stored = read_parts(store, cluster_id)
        removals, others = split_removals(failing.changes, stored)

        def trial(changes: Sequence[EntityChange]) -> Update:
            return Update(cluster_id, stored, [*removals, *changes], self.schema)

        if isinstance(attempt(self._fuse, [trial([])]), Exception):
            kept = others  # No change is to blame, and one may remove a value that must go.
        else:
            trials = max(_FEWEST_TRIALS, _TRIAL_ROWS // (len(stored) + len(others) + _CALL_ROWS))
            kept, failed = find_failing_items(
                lambda changes: self._fuse([trial(changes)]), others, trials
            )
            step.rejections += [Rejection.of(change, error) for change, error in failed]
        job = job._replace(update=trial(kept))
        _write(job)
        result = attempt(self._fuse, [job.update])
        if not isinstance(result, Exception):
            self._emit(job, *result[0], emit)
            return
        step.rejections.append(Rejection.of(cluster_id, result))
        # The last fused record may show what has since been deleted, so it cannot stay.
        if removals or isinstance(result, InvalidItem) or not last.digest:
            self._emit(job, None, b"", emit)

    def _emit(self, job: _Job, record: FusedRecord | None, message: bytes, emit: Emit) -> None:
        """Emit the entity's fused record or tombstone, and its golden row, where they changed."""
        name, last = job.update.cluster_id, job.last
        digest = hashlib.blake2b(message, digest_size=16).hexdigest() if record else ""
        if survivor := job.update.merged_into:
            digest = f">{survivor}"
        row = UNKNOWN_ROW if emit is Emit.ALWAYS else last.row
        if self.golden:
            row = self.golden.publish(name, record, row, job.step)
        is_facts_only = record is not None and not record.members_total
        if is_facts_only != last.is_facts_only:
            count = int(Overlay(job.store, job.step.writes).get(keys.FACTS_ONLY) or 0)
            job.step.writes[keys.FACTS_ONLY] = encode(count + (1 if is_facts_only else -1))
        emitted = EmittedVersion(last.version + 1, digest, row, *_summary(record), is_facts_only)
        is_changed = emit is Emit.ALWAYS or digest != last.digest
        if not is_changed or (emit is Emit.IF_VALUES_DIFFER and emitted.is_about(last)):
            is_changed, emitted = False, replace(last, row=row, is_facts_only=is_facts_only)
        if emitted != last:
            job.step.writes[keys.named(keys.VERSIONS, name)] = encode(emitted)
        if is_changed:
            _publish(job, record, message, emitted)

    def _fuse(self, updates: Sequence[Update]) -> list[tuple[FusedRecord | None, bytes]]:
        """Fuse the entities in one call, and return each fused record with its message."""
        records = self.fuser.fuse([update.entity for update in updates])
        return [(record, _encode_within_limit(record)) for record in records]


def update_without_fusing(
    store: Store, changes: Iterable[EntityChange], step: Step, schema: Schema
) -> None:
    """Apply the changes to their entities' stored parts, and emit nothing."""
    for job in _jobs(store, _by_cluster(changes), step, schema):
        _write(job)


def _jobs(
    store: Store, changes: Mapping[str, Sequence[EntityChange]], step: Step, schema: Schema
) -> Iterator[_Job]:
    """Read the entities, and yield the result of applying each one's changes."""
    groups = store.read_groups([keys.named(keys.PARTS, name) for name in changes])
    versions = store.get_many([keys.named(keys.VERSIONS, name) for name in changes])
    version_base = int(store.get(VERSION_BASE) or 0)
    for (name, of_entity), group, version in zip(changes.items(), groups, versions, strict=True):
        parts = dict(zip(group, map(decode_part, group.values()), strict=True))
        last = decode_emitted(version) if version else _NEVER_EMITTED
        yield _Job(store, step, Update(name, parts, of_entity, schema), last, version_base)


def _by_cluster(changes: Iterable[EntityChange]) -> dict[str, list[EntityChange]]:
    """Group the changes by cluster, in key order.

    Neighbours in that order share the table's blocks, and often their values too.
    """
    grouped = defaultdict(list)
    for change in changes:
        assert change.cluster_id is not None  # The locator turns deletes into departures.
        grouped[change.cluster_id].append(change)
    return {name: grouped[name] for name in sorted(grouped)}


def _needing_fusion(jobs: Iterable[_Job]) -> Iterator[_Job]:
    """Yield the jobs that need fusing, and finish those whose changes altered no part."""
    for job in jobs:
        if job.update.written or not job.update.changes:
            yield job
        else:
            _write(job)


def read_parts(store: Store, cluster_id: str) -> Parts:
    """Return the stored parts of an entity, by key."""
    (entries,) = store.read_groups([keys.named(keys.PARTS, cluster_id)])
    return {key: decode_part(value) for key, value in entries.items()}


def _summary(record: FusedRecord | None) -> tuple[str, tuple[int, ...]]:
    """Return the `content` and `confidences` of a record's `EmittedVersion`."""
    if record is None:
        return "", ()
    cells = record.evidence.values()
    content = encode((record.values, record.facts, [cell.hold for cell in cells]))
    confidences = tuple([round(cell.confidence * 10_000) for cell in cells])
    return hashlib.blake2b(content, digest_size=8).hexdigest(), confidences


def _write(job: _Job) -> None:
    """Add an update's writes, messages and rejections to its step."""
    store, step, update = job.store, job.step, job.update
    for key, part in update.written.items():
        step.writes[key] = None if part is None else encode(part)
    if update.written:
        step.updated[update.cluster_id] = update.is_watched
    step.forwards += update.forwards
    if update.bound or update.lifts or update.erasure:
        track_overrides(store, step, update)
    if update.logged or update.erasure:
        log_overrides(store, step, update)
    step.rejections += update.refused
    step.outdated += update.outdated


def _publish(
    job: _Job, record: FusedRecord | None, message: bytes, emitted: EmittedVersion
) -> None:
    """Add a fused record with its version, or a tombstone, to the step's outputs."""
    step, entity = job.step, job.update.entity
    step.new_entities += emitted.version == 1
    if record:
        version = emitted.version + job.version_base
        message = message.replace(b',"version":1,', b',"version":%d,' % version, 1)
        if len(step.sample) < SAMPLE_SIZE:
            step.sample[emitted.digest] = entity, record
        elif emitted.digest < (highest := max(step.sample)):
            del step.sample[highest]
            step.sample[emitted.digest] = entity, record
    if survivor := job.update.merged_into:
        step.merged_into[entity.cluster_id] = survivor
    step.outputs[entity.cluster_id] = message if record else None


def _encode_within_limit(record: FusedRecord | None) -> bytes:
    """Encode a fused record, dropping details from it until it fits into a message.

    Citations go first, then alternatives, then the lists of records, and then the members. It
    raises `InvalidItem` if the record is still too large.
    """
    message = encode(record)
    if record and record.facts and len(message) > limits.FUSED_BYTES:
        record.facts = without_citations(record.facts)
        message = encode(record)
    if record is None or len(message) <= limits.FUSED_BYTES:
        return message
    excess = len(message) - limits.FUSED_BYTES
    for part in "alternatives", "records":
        sizes = {
            name: len(encode(getattr(evidence, part))) for name, evidence in record.evidence.items()
        }
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
            record.evidence[name] = replace(record.evidence[name], **{part: []})
            excess -= sizes[name] - len(b"[]")
            if excess <= 0:
                return encode(record)
    record.members = []
    if len(message := encode(record)) <= limits.FUSED_BYTES:
        return message
    raise InvalidItem("too_large", _TOO_LARGE)


def _batches(jobs: Iterable[_Job]) -> Iterator[list[_Job]]:
    """Group the jobs into batches for the model, with bounded rows and attributes.

    Scoring takes memory in proportion to rows times attributes.
    """
    batch: list[_Job] = []
    rows, attributes = 0, set[str]()
    for job in jobs:
        job_attributes = job.update.attributes
        if batch and (
            rows > _ROWS_PER_CALL or len(attributes | job_attributes) > limits.ATTRIBUTES
        ):
            yield batch
            batch, rows, attributes = [], 0, set()
        batch.append(job)
        rows += len(job.update.entity.records)
        attributes |= job_attributes
    if batch:
        yield batch


_TOO_LARGE = f"The fused record would be over {limits.FUSED_BYTES:,} bytes. Drop or cut values."
