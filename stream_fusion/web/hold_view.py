"""Builds the data of a hold's page: what its source changed, and what the other sources say."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec.structs import replace

from stream_fusion.client.hold_preview import HoldPreview
from stream_fusion.core.json_codec import as_text
from stream_fusion.core.names import name_key
from stream_fusion.fusion.batching import batch_of
from stream_fusion.fusion.changes import RecordChange
from stream_fusion.fusion.fuser import MAX_MEMBERS
from stream_fusion.records.holds import HeldChange, Hold, apply_holds
from stream_fusion.values.meaning import Value
from stream_fusion.web.entity_view import Explainer
from stream_fusion.web.index import entities, health
from stream_fusion.web.index.database import Db

Backing = Literal["before", "after", "both", "neither", "silent"]

_EXAMPLES, _COMPARED = 12, 100


class Example(NamedTuple):
    """Holds one change, with the other sources' values for its cell."""

    change: HeldChange
    time: int  # In milliseconds.
    others: list[tuple[Value, list[str]]]  # Each value with its sources, the commonest first.
    backing: Backing  # Which of the change's two values those agree with.


@dataclass
class HoldView:
    """Holds the changes in a hold's period, as they are now."""

    counts: dict[str, int]  # By attribute.
    examples: list[Example]
    backing: Counter[Backing]  # Of a larger sample than the examples.


def view_hold(db: Db, explainer: Explainer, hold: Hold) -> HoldView:
    """Find the changes that a hold sets aside, or would if it were open.

    The values come from the index's copy of the records, so they follow erasure and `ignore`.
    """
    counts = health.count_changes(db, hold)
    per_attribute = -(-_COMPARED // (len(counts) or 1))
    names = health.changed_entities(db, hold, per_attribute)[:_COMPARED]
    records = {name: found for name in names if (found := entities.records(db, name, MAX_MEMBERS))}
    held = []
    if records:
        with explainer.lock:
            batch = explainer.fuser.claimed(batch_of(records), {})
        held = apply_holds(batch, [replace(hold, state="open")])[1]
    # The period may reach back so far that no change has a value from before it.
    changes = [change for change in held if change.earlier is not None] or held
    compared = [_example(explainer, change, records[change.cluster_id]) for change in changes]
    compared.sort(key=lambda example: (example.time, example.change.cluster_id))
    examples = compared[:: -(-len(compared) // _EXAMPLES) or 1]
    return HoldView(counts, examples, Counter(example.backing for example in compared))


def unknown_name(db: Db, hold: Hold) -> str | None:
    """Return sentences on a source or attribute of the hold that no record has, or None."""
    series = health.series(db)
    attributes = {name for source, name in series if hold.has_source(source)}
    return HoldPreview(hold, {source for source, _ in series if source}, attributes).unknown_name()


def _example(explainer: Explainer, change: HeldChange, records: list[RecordChange]) -> Example:
    """Compare a change with what the other sources of its entity say."""
    key, time = name_key(change.attribute), 0
    values, sources = dict[str, Value](), defaultdict[str, set[str]](set)
    for record in records:
        if (record.source, record.record_id) == (change.source, change.record_id):
            times = (
                at.time for name, at in (record.history or {}).items() if name_key(name) == key
            )
            time = next(times, record.stamp.time) // 1000
        elif not change.hold.has_source(record.source):
            for name, value in record.values.items():
                if name_key(name) == key and value is not None and (text := as_text(value)).strip():
                    values[text] = value
                    sources[text].add(record.source or "No source")
    others = [(values[text], sorted(sources[text])) for text in sorted(values)]
    others.sort(key=lambda other: -len(other[1]))
    has_before, has_after = (
        any(explainer.means_the_same(change.attribute, claimed, value) for value in values.values())
        for claimed in (change.earlier, change.value)
    )
    backing: Backing = "neither" if others else "silent"
    if has_before or has_after:
        backing = "both" if has_before and has_after else "before" if has_before else "after"
    return Example(change, time, others, backing)
