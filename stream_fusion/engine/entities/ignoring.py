"""This module keeps the values of ignored attributes out of the entities table.

Intake drops them from new input. But the table may hold values from before the setting, and the
locations table forwards its own earlier copies until `locations/ignoring.py` has removed them. So
stored values are removed when the entities are fused again, and each arriving change is stripped.

Each partition also records what is ignored, for readers that do not have the config.
"""

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import TypeVar, cast

import msgspec
from msgspec.structs import replace

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.entities.override_log import decode_logged
from stream_fusion.engine.entities.override_tracking import (
    apply_watch_reports,
    decode_tracked_override,
)
from stream_fusion.engine.facts.buffer import FactBuffer
from stream_fusion.engine.facts.label_log import decode_logged_label
from stream_fusion.engine.facts.subject import Subject
from stream_fusion.engine.overrides.placement import id_of
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import (
    AcceptedChange,
    Inheritance,
    Placement,
    Rank,
    RecordLocation,
    WatchReport,
)
from stream_fusion.engine.state.latest import claim_of
from stream_fusion.engine.state.parts import Part, decode_part
from stream_fusion.engine.state.store import Overlay, Step, Store
from stream_fusion.facts.ignored import uses_relation
from stream_fusion.fusion.changes import OverrideChange, RecordChange
from stream_fusion.fusion.ignored import Ignored

IGNORED = b"p:ignored"  # The key of the setting. A partition without it ignores nothing.

AnyChange = TypeVar("AnyChange")

_decode_ignored = msgspec.json.Decoder(Ignored).decode


def ignored_by_any(settings: Iterable[bytes | None]) -> Ignored:
    """Combine the partitions' stored settings, which differ during a rolling restart."""
    return reduce(or_, map(_decode_ignored, filter(None, settings)), Ignored())


def strip_change(change: AnyChange, ignored: Ignored) -> AnyChange:
    """Return the change without ignored values. One that has nothing else becomes a removal."""
    stripped: object = change
    match change:
        case RecordChange():
            stripped = ignored.strip_record(change)
        case OverrideChange() if ignored.has_attribute(change.attribute):
            stripped = change.emptied()
        case Placement(override=OverrideChange(attribute=name)) if ignored.has_attribute(name):
            stripped = replace(change, override=None)
        case AcceptedChange():
            stripped = replace(change, facts=ignored.strip_facts(change.facts))
        case Inheritance(part=OverrideChange(attribute=name)) if ignored.has_attribute(name):
            stripped = change.withdrawn()
        case Inheritance(part=AcceptedChange() as inherited):
            part = strip_change(inherited, ignored)
            stripped = replace(change, part=part) if part.facts else change.withdrawn()
    return cast(AnyChange, stripped)


def strip_part(part: Part, ignored: Ignored) -> Part | None:
    """Return a stored part without ignored values, or None if nothing of it is left."""
    match stripped := strip_change(part, ignored):
        case Placement(override=None) | Inheritance(is_withdrawn=True):
            return None
        case AcceptedChange() if not stripped.facts:
            return None
    return stripped


def strip_entry(key: bytes, value: bytes, ignored: Ignored) -> bytes | None:
    """Return a table entry's value without ignored values, or None if nothing is left.

    Only parts, overrides and logged labels are stripped. Other entries pass unchanged.
    """
    if key.startswith(keys.TRACKED_OVERRIDES):
        return (
            None
            if ignored.has_attribute(decode_tracked_override(value).override.attribute)
            else value
        )
    if key.startswith(keys.OVERRIDE_LOG):
        return None if ignored.has_attribute(decode_logged(value).attribute) else value
    if key.startswith(keys.LABEL_LOG):
        return None if uses_relation(decode_logged_label(value).label, ignored.relations) else value
    if not key.startswith(keys.PARTS):
        return value
    stripped = strip_part(part := decode_part(value), ignored)
    if stripped is None:
        return None
    return value if stripped == part else encode(stripped)


def strip_entries(store: Store, prefix: bytes, ignored: Ignored, step: Step) -> None:
    """Remove the ignored values from the entries whose keys have this prefix."""
    for key, value in store.scan(prefix):
        if (stripped := strip_entry(key, value, ignored)) != value:
            step.writes[key] = stripped


def remove_from_overrides(store: Store, cluster_id: str, ignored: Ignored, step: Step) -> None:
    """End the overrides on ignored attributes, as if each of their records had a later one."""
    replaced = RecordLocation(True, None, Rank.REPLACED)
    stored = store.scan(keys.named(keys.TRACKED_OVERRIDES, cluster_id))
    reports = [
        WatchReport(cluster_id, id_of(override), record, replaced)
        for override in (decode_tracked_override(value).override for _, value in stored)
        if ignored.has_attribute(override.attribute)
        for record in override.records or ()
    ]
    withdrawn_here = list(apply_watch_reports(store, step, reports))
    step.forwards += withdrawn_here


def remove_from_claims(store: Store, root: str, ignored: Ignored, step: Step) -> None:
    """Remove a subject's facts of ignored relations. The next rerun decides the others again."""
    subject = Subject.of(root, store.scan(keys.named(keys.CLAIMS, root)))
    changes = (c for claim in subject.claims.values() for slot in claim.values() for c in slot)
    kept = [change for change in changes if not uses_relation(claim_of(change), ignored.relations)]
    if not subject.keep(kept, step):
        return
    left = {name: ignored.strip_facts(facts) for name, facts in subject.decisions.items()}
    FactBuffer(Overlay(store, step.writes)).withdraw_accepted(subject, left, step)
