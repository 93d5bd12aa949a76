"""From what a steward decides on a page to the changes that make it so, and those that undo it."""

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
from stream_fusion.records.names import name_key
from stream_fusion.resolution import decisions
from stream_fusion.resolution.clustering import UNSENT, Clustering
from stream_fusion.resolution.decisions import Signature
from stream_fusion.resolution.matching import new_id
from stream_fusion.values.folding import caseless
from stream_fusion.values.meaning import Value
from stream_fusion.web.index import activity, entities, identity
from stream_fusion.web.index.database import Db
from stream_fusion.web.pending import pending_on

_PLACES = 9  # Each has a key.


class Plan(NamedTuple):
    changes: Sequence[InputChange]
    undo: Sequence[InputChange] = ()


class Conflict(Exception):
    """What the steward saw is no longer so."""

    def __init__(self, other: activity.Entry | None = None) -> None:
        self.other = other  # The decision that came between, if it was one.


def basis(db: Db, cluster_id: str, target: str, *seen: object) -> str:
    """A form carries this: the last decision on its target, and a digest of what it showed."""
    last = activity.latest(db, cluster_id, target)
    return f"{last.time if last else 0}.{blake2b(encode(seen), digest_size=8).hexdigest()}"


def cell_basis(db: Db, record: FusedRecord, attribute: str) -> str:
    evidence, value = record.evidence.get(attribute), record.values.get(attribute)
    claimed = sorted(map(encode, claimed_values(value, evidence))) if evidence else []
    return basis(db, record.cluster_id, activity.cell(attribute), value, claimed, record.members)


def members_basis(db: Db, record: FusedRecord) -> str:
    return basis(db, record.cluster_id, activity.MEMBERS, record.members)


def places_of(db: Db, suspended: Suspended) -> list[FusedRecord]:
    """The entities that have its records."""
    names = sorted(set(filter(None, suspended.clusters.values())))
    return [record for name in names[:_PLACES] if (record := entities.fused(db, name))]


def suspended_basis(db: Db, suspended: Suspended) -> str:
    name, attribute = suspended.override.cluster_id, suspended.override.attribute
    cells = [cell_basis(db, record, attribute) for record in places_of(db, suspended)]
    return basis(db, name, activity.cell(attribute), *cells)


def check(db: Db, cluster_id: str, target: str, given: str, present: str) -> None:
    if given != present:
        is_decided = given.partition(".")[0] != present.partition(".")[0]
        raise Conflict(activity.latest(db, cluster_id, target) if is_decided else None)


def set_cell(
    db: Db, record: FusedRecord, attribute: str, value: Value | None, lapses: bool, by: Signature
) -> Plan:
    claimed = None
    if lapses and (evidence := record.evidence.get(attribute)) and lists_all_claims(evidence):
        claimed = claimed_values(record.values.get(attribute), evidence) or None
    change = OverrideChange(UNSENT, record.cluster_id, attribute, value, claimed, False, None, *by)
    return _with_undo(db, record, change)


def lift_cell(db: Db, record: FusedRecord, attribute: str, by: Signature) -> Plan:
    change = OverrideChange(UNSENT, record.cluster_id, attribute, None, None, True, None, *by)
    return _with_undo(db, record, change)


def settle_suspended(db: Db, suspended: Suspended, put_on: str | None, by: Signature) -> Plan:
    """Lifts it and, with `put_on`, makes it again on those of its records that are there."""
    old = replace(suspended.override, stamp=UNSENT)
    lift = replace(old.emptied(), steward=by.steward, reason=by.reason)
    if put_on is None:
        return Plan([lift], [old])
    there = tuple(each for each in old.records or () if suspended.clusters.get(each) == put_on)
    if not (there and (record := entities.fused(db, put_on))):
        raise Conflict
    new = OverrideChange(UNSENT, put_on, old.attribute, old.value, None, False, None, *by)
    placed = _with_undo(db, record, replace(bind_to_entity(new, record), records=there))
    return Plan([lift, *placed.changes], [*placed.undo, old])


def label_fact(name: str, relation: str, fact: AcceptedFact, correct: bool) -> Plan:
    labels = _labels(name, relation, [fact], correct)
    undo = [LabelChange(UNSENT, each, deleted=True) for each in labels]
    if fact.probability == 1:  # It had a label already.
        undo = [LabelChange(UNSENT, replace(each, correct=True)) for each in labels]
    return Plan([LabelChange(UNSENT, each) for each in labels], undo)


def withdraw_label(db: Db, name: str, relation: str, fact: AcceptedFact) -> Plan:
    """It may have been given under an id that has merged since."""
    spellings, labels = set(map(caseless, (fact.object, *fact.spellings))), set[Label]()
    for part in entities.parts(db, name):
        if isinstance(own := part.part if isinstance(part, Inheritance) else part, AcceptedChange):
            labelled = (each for each in own.facts.get(relation, ()) if each.probability == 1)
            alike = [each for each in labelled if caseless(each.object) in spellings]
            labels.update(_labels(own.cluster_id, relation, alike, True))
    if not labels:
        raise Conflict
    return Plan(
        [LabelChange(UNSENT, each, deleted=True) for each in labels],
        [LabelChange(UNSENT, each) for each in labels],
    )


def detach(db: Db, name: str, record: RecordId, by: Signature) -> Plan:
    state = identity.clustering(db, [name], [record])
    if state.entity_of(record) != name:
        raise Conflict(activity.latest(db, name, activity.MEMBERS))
    while entities.was_used(db, fresh := new_id([record], state.used)):
        state.used.add(fresh)
    return Plan(decisions.detach(state, record, None, by))


def join(db: Db, name: str, into: str, by: Signature) -> Plan:
    return Plan(decisions.join(identity.clustering(db, [name, into]), name, into, by))


def lift_detach(db: Db, name: str, record: RecordId) -> Plan:
    return Plan(decisions.lift_detach(identity.clustering(db, [name], [record]), record))


def lift_join(db: Db, name: str, into: str) -> Plan:
    if not (changes := decisions.lift_join(identity.clustering(db, [name, into]), name, into)):
        raise FusionError(f"Every record of {name!r} has been moved again since. Lift those moves.")
    return Plan(changes)


def standing_pins(state: Clustering, name: str) -> tuple[list[str], list[RecordId]]:
    """The ids that stewards have joined to the entity, and the records that they moved into it."""
    joins = {own: pins for own, pins in state.joins().items() if state.heir(own) == name}
    joined = {pin for pins in joins.values() for pin in pins}
    last = {record: steps[-1] for record, steps in state.pins.items()}
    moved = [record for record, pin in last.items() if pin.cluster_id == name and pin not in joined]
    return sorted(joins), sorted(moved)


def _with_undo(db: Db, record: FusedRecord, change: OverrideChange) -> Plan:
    change, key = bind_to_entity(change, record), name_key(change.attribute)
    standing = entities.overrides(db, record.cluster_id)
    before = next((each for each in standing if name_key(each.attribute) == key), None)
    if last := pending_on(db, record.cluster_id, activity.cell(change.attribute)):
        before = last.decision.override
    undo = replace(before or change.emptied(), stamp=UNSENT, records=change.records)
    return Plan([change], [undo])


def _labels(name: str, relation: str, facts: list[AcceptedFact], correct: bool) -> list[Label]:
    verdicts = verdicts_in([FusedRecord(name, 0, "", {}, {}, {relation: facts})])
    return [Label(name, relation, each.object, each.via, correct) for each in verdicts]
