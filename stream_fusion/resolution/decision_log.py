"""A decision is a few messages, each of which records what it replaced, so that it can be undone.

The messages of one decision share a reference. An undo names that reference, and sends what was
replaced again. The server has this log in its index, and the commands read the overrides topic.
"""

import secrets
from collections.abc import Collection, Iterable, Sequence
from functools import cmp_to_key
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from stream_fusion.engine.overrides.placement import first_records
from stream_fusion.engine.state.forwards import Inheritance, Placement
from stream_fusion.engine.state.latest import cell_of, live_overrides
from stream_fusion.engine.state.order import outranks
from stream_fusion.engine.state.parts import Part, records_among
from stream_fusion.fusion.changes import InputChange, LabelChange, OverrideChange, RecordId
from stream_fusion.resolution.clustering import UNSENT, Clustering
from stream_fusion.resolution.decisions import Signature

AnyChange = TypeVar("AnyChange", bound=InputChange, covariant=True)


class Context(Struct, frozen=True, omit_defaults=True):
    """Holds the `context` field of a decision's messages, which the workers ignore."""

    ref: str | None = None
    steward: str | None = None
    reason: str | None = None
    # What was in effect before, the winner last. None if the sender did not say.
    replaced: tuple[OverrideChange | LabelChange, ...] | None = None
    is_side_effect: bool = False  # Another message of the decision describes it.
    confirms: bool = False
    undoes: str | bool = False  # A decision's reference. True if that is not known.
    undoes_move_from: str | None = None  # The origin of the join or take-out that a pin undoes.
    taken_out: RecordId | None = None  # The override stays behind as this record leaves.
    # For a cell that was drawn at random: the model that decided it, and whether it was right.
    checked_model: str | None = None
    was_right: bool | None = None


class Recorded(NamedTuple, Generic[AnyChange]):
    """Holds one change of a decision with its context."""

    change: AnyChange
    context: Context = Context()


Plan = Sequence[Recorded[InputChange]]  # The changes of one decision, in the order of sending.
OverrideLog = Sequence[Recorded[OverrideChange]]  # The earliest comes first.


def signed(plan: Plan, by: Signature) -> Plan:
    """Return the plan with a new reference, and with its steward and reason on every change."""
    ref = secrets.token_hex(8)
    return [
        Recorded(change, replace(context, ref=ref, steward=by.steward, reason=by.reason))
        for change, context in plan
    ]


def standing(log: OverrideLog) -> OverrideLog:
    """Return the changes of the decisions that are no undo, and have not been undone."""
    undone = {context.undoes for _, context in log}
    return [entry for entry in log if not (entry.context.undoes or entry.context.ref in undone)]


def overlap(one: OverrideChange, other: OverrideChange) -> bool:
    """Return whether two overrides are for one attribute of the same record, or of the same id."""
    if not (one.records and other.records):
        return cell_of(one) == cell_of(other)
    return one.is_for(other.attribute) and not set(one.records).isdisjoint(other.records)


def current_overrides(parts: Collection[Part], log: OverrideLog) -> list[OverrideChange]:
    """Return an entity's overrides with their records, the winner of each cell last.

    The log adds those that the workers have yet to apply.
    """
    stored = [part.part if isinstance(part, Inheritance) else part for part in parts]
    named = live_overrides(part for part in stored if isinstance(part, OverrideChange))
    found = [override for override in named if not override.records]
    found += (part.override for part in parts if isinstance(part, Placement) and part.override)
    found.sort(key=cmp_to_key(lambda one, other: 1 if outranks(one.stamp, other.stamp) else -1))
    members = {(part.source, part.record_id) for part in records_among(parts)}

    def is_newer(change: OverrideChange) -> bool:
        rivals = (override for override in found if override.is_for(change.attribute))
        is_bound = change.deleted or bool(change.records)
        return is_bound and all(outranks(change.stamp, rival.stamp) for rival in rivals)

    live = _replay(found, [change for change, _ in log if is_newer(change)])
    return [override for override in live if override in found or _has_most_of(members, override)]


def completed(log: OverrideLog, state: Clustering, records: Collection[RecordId]) -> OverrideLog:
    """Fill in what other producers leave out: an override's records, and what it replaced.

    `records` are those that an override may have been made on. What it replaced is known only as
    far as the log reaches back.
    """
    entries, live = [], list[OverrideChange]()
    for change, context in log:
        if change.records is None:
            members = (r for r in records if state.entity_at(r, change.stamp) == change.cluster_id)
            change = replace(change, records=first_records(sorted(members)))
        if context.replaced is None:
            context = replace(context, replaced=tuple(o for o in live if overlap(o, change)))
        entries.append(Recorded(change, context))
        live = _replay(live, [change])
    return entries


def reverted(entries: OverrideLog) -> list[Recorded[OverrideChange]]:
    """Return the changes that take back these entries, and restore what they replaced.

    The first change for each decision describes its undo.
    """
    plan = list[Recorded[OverrideChange]]()
    for change, context in reversed(entries):
        restored = replaced_overrides(context)
        is_covered = change.records and any(o.records == change.records for o in restored)
        for undoing in restored if change.deleted or is_covered else [change.emptied(), *restored]:
            is_described = any(entry.context.undoes == context.ref for entry in plan)
            undo = Context(
                undoes=context.ref or True, is_side_effect=is_described or bool(context.taken_out)
            )
            plan.append(Recorded(replace(undoing, stamp=UNSENT), undo))
    return plan


def replaced_overrides(context: Context) -> list[OverrideChange]:
    """Return the overrides that a change replaced, the winner last."""
    return [change for change in context.replaced or () if isinstance(change, OverrideChange)]


def _replay(live: list[OverrideChange], changes: Iterable[OverrideChange]) -> list[OverrideChange]:
    """Return the overrides that are left after these later overrides and lifts."""
    for change in changes:
        live = [override for override in live if not _replaces(change, override)]
        live += [] if change.deleted else [change]
    return live


def _replaces(change: OverrideChange, override: OverrideChange) -> bool:
    """Return whether a later change ends an override, by the rule of `placement.py`."""
    if not (change.records and override.records):
        return overlap(change, override)
    shared = set(change.records).intersection(override.records)
    return change.is_for(override.attribute) and 2 * len(shared) >= len(override.records)


def _has_most_of(members: set[RecordId], override: OverrideChange) -> bool:
    return 2 * len(members.intersection(override.records or ())) > len(override.records or ())
