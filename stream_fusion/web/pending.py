"""Tells whether a decision that Kafka has received shows in the fused records yet."""

import time

from stream_fusion.fusion.changes import LabelChange, OverrideChange
from stream_fusion.fusion.fused import FusedRecord, RecordRef
from stream_fusion.values.folding import caseless
from stream_fusion.web.index import entities, identity, review
from stream_fusion.web.index.activity import ActivityEntry, Decision, latest
from stream_fusion.web.index.database import Db
from stream_fusion.web.wording import decided_time

_PENDING_SECONDS = 600  # After this, a later change is assumed to have replaced the decision.


def is_pending(db: Db, entry: ActivityEntry) -> bool:
    """Return whether a decision is recent, and its effect does not show in the index yet."""
    is_recent = time.time() - entry.time / 1000 < _PENDING_SECONDS
    return is_recent and not _has_taken_effect(db, entry.decision)


def pending_on(db: Db, cluster_id: str, target: str) -> ActivityEntry | None:
    """Return the latest decision on a target if it is still pending, or else None."""
    last = latest(db, cluster_id, target)
    return last if last and is_pending(db, last) else None


def _has_taken_effect(db: Db, decision: Decision) -> bool:
    """Return whether the index shows the effect of a decision."""
    record = entities.fused(db, entities.resolve(db, decision.cluster_id))
    if decision.override:
        return _shows_override(record, decision.override) or _is_suspended(db, decision.override)
    if decision.label:
        return _shows_label(record, decision.label)
    return _shows_move(db, record, decision)


def _shows_override(record: FusedRecord | None, change: OverrideChange) -> bool:
    """Return whether the fused record reflects this override or lift, or a later override."""
    if record is None:
        return change.deleted
    evidence = record.evidence.get(name := record.spelling_of(change.attribute))
    if not (evidence and evidence.decided_by == "override"):
        return change.deleted
    if (decided := decided_time(evidence)) is not None:
        return decided >= change.stamp.time // 1000
    return not change.deleted and record.values.get(name) == change.value


def _is_suspended(db: Db, change: OverrideChange) -> bool:
    """Return whether this override, or a later one on its cell, is suspended."""
    found = review.suspended_on(db, change.cluster_id, change.attribute)
    return any(suspended.override.stamp.time >= change.stamp.time for suspended in found)


def _shows_label(record: FusedRecord | None, change: LabelChange) -> bool:
    """Return whether the fused record's facts reflect this label, or its withdrawal."""
    label = change.label
    probabilities = [
        fact.probability
        for fact in (record.facts.get(caseless(label.relation), ()) if record else ())
        if caseless(label.object) in map(caseless, (fact.object, *fact.spellings))
    ]
    if change.deleted:
        return 1 not in probabilities if label.correct else bool(probabilities)
    return 1 in probabilities if label.correct else not probabilities


def _shows_move(db: Db, target: FusedRecord | None, decision: Decision) -> bool:
    """Return whether the moved records have left their origin and joined the target.

    Only the first ten records are checked.
    """
    present = [record for record in decision.records[:10] if identity.exists(db, record)]
    moved = {RecordRef(source or None, record_id) for source, record_id in present}
    origin = entities.fused(db, decision.origin) if decision.origin != decision.cluster_id else None
    if origin and not moved.isdisjoint(origin.members):
        return False
    if target and len(target.members) < target.members_total:
        return all(identity.cluster_of(db, record) == target.cluster_id for record in present)
    return moved <= set(target.members if target else ())
