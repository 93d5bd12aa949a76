"""Turns a steward's decision on a page into the changes that apply it.

Each change records what it replaces, which `undo.py` restores.
"""

from collections.abc import Collection
from functools import partial
from hashlib import blake2b

from msgspec.structs import replace

from stream_fusion.core.errors import FusionError
from stream_fusion.core.json_codec import encode
from stream_fusion.engine.overrides.new_overrides import bind_to_entity
from stream_fusion.engine.state.forwards import AcceptedChange, Inheritance
from stream_fusion.facts.claims import Label, relation_key
from stream_fusion.fusion.changes import Context, LabelChange, OverrideChange, RecordId
from stream_fusion.fusion.fused import AcceptedFact, FusedRecord
from stream_fusion.fusion.review_items import (
    Suspended,
    claimed_values,
    lists_all_claims,
    verdicts_in,
)
from stream_fusion.resolution.clustering import UNSENT, Clustering
from stream_fusion.resolution.decision_log import Plan, Recorded, current_overrides
from stream_fusion.resolution.decisions import Signature
from stream_fusion.resolution.matching import new_id
from stream_fusion.resolution.plans import Planner
from stream_fusion.values.folding import caseless
from stream_fusion.values.meaning import Value
from stream_fusion.web.index import activity, entities, erasure, identity, undo_log
from stream_fusion.web.index.database import Db
from stream_fusion.web.pending import pending_on

_MAX_CANDIDATES = 9  # The page gives each entity one of the keys 1 to 9.


class Conflict(Exception):
    """Signals that what the steward saw has changed since the page was shown."""

    def __init__(self, other: activity.ActivityEntry | None = None) -> None:
        self.other = other  # The decision that came between, if it was one.


def basis(db: Db, cluster_id: str, target: str, *seen: object) -> str:
    """Return the token with which a form detects concurrent changes, like an HTTP ETag.

    It holds the time of the last decision on the target, and a digest of what the form showed.
    """
    last = activity.latest(db, cluster_id, target)
    return f"{last.time if last else 0}.{blake2b(encode(seen), digest_size=8).hexdigest()}"


def cell_basis(db: Db, record: FusedRecord, attribute: str) -> str:
    """Return the `basis` of a cell, which covers its value, its claims and the entity's records."""
    evidence, value = record.evidence.get(attribute), record.values.get(attribute)
    claimed = sorted(map(encode, claimed_values(value, evidence))) if evidence else []
    return basis(
        db, record.cluster_id, activity.cell_target(attribute), value, claimed, record.members
    )


def members_basis(db: Db, record: FusedRecord) -> str:
    """Return the `basis` of a decision on which records an entity has."""
    return basis(db, record.cluster_id, activity.MEMBERS, record.members)


def candidate_entities(db: Db, suspended: Suspended) -> list[FusedRecord]:
    """Return the first few entities that now have records of a suspended override."""
    names = sorted(set(filter(None, suspended.clusters.values())))
    return [record for name in names[:_MAX_CANDIDATES] if (record := entities.fused(db, name))]


def suspended_basis(db: Db, suspended: Suspended) -> str:
    """Return the `basis` of a suspended override, which covers each cell that it could go to."""
    name, attribute = suspended.override.cluster_id, suspended.override.attribute
    cells = [cell_basis(db, record, attribute) for record in candidate_entities(db, suspended)]
    return basis(db, name, activity.cell_target(attribute), *cells)


def check_basis(db: Db, cluster_id: str, target: str, given: str, present: str) -> None:
    """Raise `Conflict` if the basis that a form sent is not the present one."""
    if given != present:
        is_decided = given.partition(".")[0] != present.partition(".")[0]
        raise Conflict(activity.latest(db, cluster_id, target) if is_decided else None)


def planner_for(db: Db, names: Collection[str], records: Collection[RecordId] = ()) -> Planner:
    """Return a planner for decisions on these entities and records."""
    state = identity.clustering(db, names, records)
    scope = {*names, *state.used}, state.crosswalk.keys() | {*records}
    stored_log = partial(undo_log.overrides, db, *scope)
    return Planner(
        state, activity.override_log(db, *scope), stored_log, partial(entities.parts, db)
    )


def record_override(
    db: Db, record: FusedRecord, change: OverrideChange
) -> Recorded[OverrideChange]:
    """Bind an override or a lift to an entity, and note the overrides that it replaces there.

    An override that has outlasted the erasure of one of its records is not noted. Its value may be
    the erased entity's, and so must not be kept for an undo. If the new override repeats a value,
    as a confirmation does, an erasure must find it wherever it would have found the old one.
    """
    name, change = record.cluster_id, bind_to_entity(change, record)
    log = activity.override_log(db, [name], change.records or ())
    current = current_overrides(entities.parts(db, name), log)
    replaced = []
    for override in (o for o in current if o.is_for(change.attribute)):
        if override.value == change.value:
            change = change.derived_from(override.all_records)
        if not erasure.is_on_erased_record(db, override):
            replaced.append(override)
    return Recorded(change, Context(replaced=tuple(replaced)))


def set_cell(
    db: Db, record: FusedRecord, attribute: str, value: Value | None, lapses: bool, by: Signature
) -> Recorded[OverrideChange]:
    """Plan an override of a cell. With `lapses`, it lasts only until the sources change.

    `lapses` has no effect unless the evidence lists all the claimed values.
    """
    claimed = None
    if lapses and (evidence := record.evidence.get(attribute)) and lists_all_claims(evidence):
        claimed = claimed_values(record.values.get(attribute), evidence) or None
    change = OverrideChange(UNSENT, record.cluster_id, attribute, value, claimed, False, None, *by)
    return record_override(db, record, change)


def lift_cell(db: Db, record: FusedRecord, attribute: str, by: Signature) -> Plan:
    """Plan the removal of a cell's override."""
    change = OverrideChange(UNSENT, record.cluster_id, attribute, None, None, True, None, *by)
    return [record_override(db, record, change)]


def resolve_suspended(db: Db, suspended: Suspended, put_on: str | None, by: Signature) -> Plan:
    """Plan to lift a suspended override and, with `put_on`, to make it again on that entity.

    The new override names those of the old one's records that are in that entity.
    """
    old = suspended.override
    change = replace(old.emptied(), stamp=UNSENT, steward=by.steward, reason=by.reason)
    lift = Recorded(change, Context(replaced=(old,), is_side_effect=put_on is not None))
    if put_on is None:
        return [lift]
    members = tuple(
        member for member in old.records or () if suspended.clusters.get(member) == put_on
    )
    if not (members and (record := entities.fused(db, put_on))):
        raise Conflict
    new = OverrideChange(UNSENT, put_on, old.attribute, old.value, None, False, None, *by)
    new = replace(bind_to_entity(new, record), records=members).derived_from(old.all_records)
    return [lift, record_override(db, record, new)]


def label_fact(db: Db, name: str, relation: str, fact: AcceptedFact, correct: bool | None) -> Plan:
    """Plan the labels that mark an accepted fact as right or wrong. None withdraws its labels.

    They go to the ids that the fact came under, so that it keeps them if a merge is lifted.
    """
    plan: list[Recorded[LabelChange]] = []
    for label, before in _labels_for(db, name, relation, fact).items():
        if correct is None and not (before and before.label.correct):
            continue
        if waiting := pending_on(db, label.subject, activity.fact_target(relation, label.object)):
            before = waiting.decision.label
        change = LabelChange(UNSENT, replace(label, correct=correct is not False), correct is None)
        context = Context(replaced=(before,) if before else (), is_side_effect=bool(plan))
        plan.append(Recorded(change, context))
    if not plan:
        raise Conflict
    return plan


def detach(db: Db, name: str, record: RecordId, by: Signature) -> Plan:
    """Plan to move a record out of its entity, into a new one whose id was never used."""
    planner = planner_for(db, [name], [record])
    if (state := planner.state).entity_of(record) != name:
        raise Conflict(activity.latest(db, name, activity.MEMBERS))
    while entities.was_used(db, fresh := new_id([record], state.used)):
        state.used.add(fresh)
    return planner.detach(record, None, by)


def join(db: Db, name: str, into: str, by: Signature) -> Plan:
    """Plan to move all records of the entity `name` into the entity `into`."""
    return planner_for(db, [name, into]).join(name, into, by)


def check_settled(db: Db, name: str) -> None:
    """Refuse a decision on an entity whose records are about to change."""
    if pending_on(db, name, activity.MEMBERS):
        raise FusionError(
            "A join or a take-out on this entity waits for the workers. Decide once it is applied."
        )


def current_pins(state: Clustering, name: str) -> tuple[list[str], list[RecordId]]:
    """Return the ids that stewards joined to an entity, and the records that they moved into it."""
    joins = {
        joined_id: pins
        for joined_id, pins in state.joins().items()
        if state.survivor(joined_id) == name
    }
    joined = {pin for pins in joins.values() for pin in pins}
    last = {record: steps[-1] for record, steps in state.pins.items()}
    moved = [record for record, pin in last.items() if pin.cluster_id == name and pin not in joined]
    return sorted(joins), sorted(moved)


def _labels_for(
    db: Db, name: str, relation: str, fact: AcceptedFact
) -> dict[Label, LabelChange | None]:
    """Return each label that would mark an entity's fact as right, with the one that it has now."""
    spellings = set(map(caseless, (fact.object, *fact.spellings)))
    labels: dict[Label, LabelChange | None] = {}
    for stored in entities.parts(db, name):
        part = stored.part if isinstance(stored, Inheritance) else stored
        if not isinstance(part, AcceptedChange):
            continue
        alike = [
            accepted
            for spelling, facts in part.facts.items()
            if relation_key(spelling) == relation_key(relation)
            for accepted in facts
            if not spellings.isdisjoint(map(caseless, (accepted.object, *accepted.spellings)))
        ]
        for found in verdicts_in([FusedRecord(part.cluster_id, 0, "", {}, {}, {relation: alike})]):
            label = Label(part.cluster_id, relation, found.object, found.via, True)
            labels.setdefault(label, None)
            if found.probability in (0, 1):
                labels[label] = LabelChange(UNSENT, replace(label, correct=bool(found.probability)))
    return labels
