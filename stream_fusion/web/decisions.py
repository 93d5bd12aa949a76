"""Turns a steward's decision on a page into the changes that apply it and those that undo it."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

from msgspec.structs import replace

from stream_fusion.core.errors import FusionError
from stream_fusion.core.json_codec import encode
from stream_fusion.engine.overrides.new_overrides import bind_to_entity
from stream_fusion.engine.state.forwards import AcceptedChange, Inheritance
from stream_fusion.facts.claims import Label
from stream_fusion.fusion.changes import InputChange, LabelChange, OverrideChange, RecordId
from stream_fusion.fusion.fused import AcceptedFact, FusedRecord
from stream_fusion.fusion.review_items import (
    Suspended,
    claimed_values,
    lists_all_claims,
    verdicts_in,
)
from stream_fusion.resolution import decisions
from stream_fusion.resolution.clustering import UNSENT, Clustering
from stream_fusion.resolution.decisions import Signature
from stream_fusion.resolution.matching import new_id
from stream_fusion.values.folding import caseless
from stream_fusion.values.meaning import Value
from stream_fusion.web.index import activity, entities, identity
from stream_fusion.web.index.database import Db
from stream_fusion.web.pending import pending_on

_MAX_CANDIDATES = 9  # The page gives each entity one of the keys 1 to 9.


class Plan(NamedTuple):
    """Holds the changes that apply a decision, and those that undo it."""

    changes: Sequence[InputChange]
    undo: Sequence[InputChange] = ()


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


def set_cell(
    db: Db, record: FusedRecord, attribute: str, value: Value | None, lapses: bool, by: Signature
) -> Plan:
    """Plan an override of a cell. With `lapses`, it lasts only until the sources change.

    `lapses` has no effect unless the evidence lists all the claimed values.
    """
    claimed = None
    if lapses and (evidence := record.evidence.get(attribute)) and lists_all_claims(evidence):
        claimed = claimed_values(record.values.get(attribute), evidence) or None
    change = OverrideChange(UNSENT, record.cluster_id, attribute, value, claimed, False, None, *by)
    return _with_undo(db, record, change)


def lift_cell(db: Db, record: FusedRecord, attribute: str, by: Signature) -> Plan:
    """Plan the removal of a cell's override."""
    change = OverrideChange(UNSENT, record.cluster_id, attribute, None, None, True, None, *by)
    return _with_undo(db, record, change)


def resolve_suspended(db: Db, suspended: Suspended, put_on: str | None, by: Signature) -> Plan:
    """Plan to lift a suspended override and, with `put_on`, to make it again on that entity.

    The new override names those of the old one's records that are in that entity.
    """
    old = replace(suspended.override, stamp=UNSENT)
    lift = replace(old.emptied(), steward=by.steward, reason=by.reason)
    if put_on is None:
        return Plan([lift], [old])
    members = tuple(
        member for member in old.records or () if suspended.clusters.get(member) == put_on
    )
    if not (members and (record := entities.fused(db, put_on))):
        raise Conflict
    new = OverrideChange(UNSENT, put_on, old.attribute, old.value, None, False, None, *by)
    placed = _with_undo(db, record, replace(bind_to_entity(new, record), records=members))
    return Plan([lift, *placed.changes], [*placed.undo, old])


def label_fact(name: str, relation: str, fact: AcceptedFact, correct: bool) -> Plan:
    """Plan the labels that mark an accepted fact as right or wrong."""
    labels = _labels(name, relation, [fact], correct)
    undo = [LabelChange(UNSENT, label, deleted=True) for label in labels]
    if fact.probability == 1:  # It had a label already.
        undo = [LabelChange(UNSENT, replace(label, correct=True)) for label in labels]
    return Plan([LabelChange(UNSENT, label) for label in labels], undo)


def withdraw_label(db: Db, name: str, relation: str, fact: AcceptedFact) -> Plan:
    """Plan the withdrawal of the labels that mark a fact as right.

    A label may have been given under an id that has merged since, so inherited state is searched
    too.
    """
    spellings, labels = set(map(caseless, (fact.object, *fact.spellings))), set[Label]()
    for part in entities.parts(db, name):
        if isinstance(
            unwrapped := part.part if isinstance(part, Inheritance) else part, AcceptedChange
        ):
            labelled = (
                accepted
                for accepted in unwrapped.facts.get(relation, ())
                if accepted.probability == 1
            )
            alike = [accepted for accepted in labelled if caseless(accepted.object) in spellings]
            labels.update(_labels(unwrapped.cluster_id, relation, alike, True))
    if not labels:
        raise Conflict
    return Plan(
        [LabelChange(UNSENT, label, deleted=True) for label in labels],
        [LabelChange(UNSENT, label) for label in labels],
    )


def detach(db: Db, name: str, record: RecordId, by: Signature) -> Plan:
    """Plan to move a record out of its entity, into a new one whose id was never used."""
    state = identity.clustering(db, [name], [record])
    if state.entity_of(record) != name:
        raise Conflict(activity.latest(db, name, activity.MEMBERS))
    while entities.was_used(db, fresh := new_id([record], state.used)):
        state.used.add(fresh)
    return Plan(decisions.detach(state, record, None, by))


def join(db: Db, name: str, into: str, by: Signature) -> Plan:
    """Plan to move all records of the entity `name` into the entity `into`."""
    return Plan(decisions.join(identity.clustering(db, [name, into]), name, into, by))


def lift_detach(db: Db, name: str, record: RecordId) -> Plan:
    """Plan to take back a steward's move of a record."""
    return Plan(decisions.lift_detach(identity.clustering(db, [name], [record]), record))


def lift_join(db: Db, name: str, into: str) -> Plan:
    """Plan to take back a steward's join of `name` to `into`."""
    if not (changes := decisions.lift_join(identity.clustering(db, [name, into]), name, into)):
        raise FusionError(f"Every record of {name!r} has been moved again since. Lift those moves.")
    return Plan(changes)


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


def _with_undo(db: Db, record: FusedRecord, change: OverrideChange) -> Plan:
    """Plan an override or a lift, with an undo that restores the cell's previous override."""
    change = bind_to_entity(change, record)
    current = entities.overrides(db, record.cluster_id)
    before = next((override for override in current if override.is_for(change.attribute)), None)
    if last := pending_on(db, record.cluster_id, activity.cell_target(change.attribute)):
        before = last.decision.override
    undo = replace(before or change.emptied(), stamp=UNSENT, records=change.records)
    return Plan([change], [undo])


def _labels(name: str, relation: str, facts: list[AcceptedFact], correct: bool) -> list[Label]:
    """Return the labels that mark these accepted facts of a subject as correct or not."""
    verdicts = verdicts_in([FusedRecord(name, 0, "", {}, {}, {relation: facts})])
    return [Label(name, relation, verdict.object, verdict.via, correct) for verdict in verdicts]
