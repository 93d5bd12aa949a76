"""What a steward is asked next: a doubt, or a cell drawn at random."""

import threading
import time
from collections.abc import Iterator
from random import Random
from typing import Any

from msgspec import Struct

from stream_fusion.fusion.fused import AcceptedFact, Alternative, FusedRecord, RecordRef
from stream_fusion.fusion.review_items import Suspended, suspended_to_review
from stream_fusion.web.index import activity, entities, review
from stream_fusion.web.index.database import Db, one
from stream_fusion.web.index.review import Entry, Filter, Kind
from stream_fusion.web.pending import pending_on

_DRAWS = 2000
_LEASE_SECONDS = 120


class Doubt(Struct):
    """A cell or an accepted fact that may be wrong, or an override that needs a decision."""

    kind: Kind
    cluster_id: str
    attribute: str  # For a fact, its relation.
    value: Any
    confidence: float
    decided_by: str | None = None
    records: list[RecordRef] = []
    alternatives: list[Alternative] = []


def doubts(db: Db, wanted: Filter, after: str | None) -> Iterator[tuple[Entry, Doubt]]:
    for entry in review.queue(db, wanted, after):
        if doubt := _doubt(db, entry):
            yield entry, doubt


def suspended_override(db: Db, home: str, item: str) -> Suspended | None:
    if not (found := review.suspended(db, home, item)):
        return None
    names = set(filter(None, found.clusters.values()))
    placed = [each for name in names for each in entities.overrides(db, name)]
    return suspended_to_review([found], placed, ())[0]


def fact_in(record: FusedRecord, relation: str, target: str) -> AcceptedFact | None:
    return next((each for each in record.facts.get(relation, ()) if each.object == target), None)


def draw(db: Db, seed: int) -> Entry | None:
    """Every cell that no steward has decided is as likely, however many its entity has."""
    chance, names = Random(seed), entities.attributes(db)
    last = one(db, "SELECT max(id) FROM entities")
    for _ in range(_DRAWS if last and names else 0):
        name = one(db, "SELECT cluster_id FROM entities WHERE id = ?", chance.randint(1, last))
        record, attribute = entities.fused(db, name), chance.choice(names)
        evidence = record.evidence.get(attribute) if record else None
        if evidence and evidence.decided_by != "override":
            return Entry(evidence.confidence, name, "cell", attribute, "")
    return None


def is_decided(db: Db, entry: Entry) -> bool:
    """A steward has answered it, and the workers have yet to apply that."""
    is_fact = entry.kind == "fact"
    target = activity.fact(entry.name, entry.item) if is_fact else activity.cell(entry.name)
    return pending_on(db, entry.cluster_id, target) is not None


class Leases:
    """Two stewards who review at once are not shown the same doubt."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[object, float]] = {}  # By steward.
        self._lock = threading.Lock()

    def next_for(self, steward: str | None, db: Db, wanted: Filter, after: str) -> Entry | None:
        """Without a steward, it takes no lease."""
        with self._lock:
            now = time.monotonic()
            self._held = {name: held for name, held in self._held.items() if held[1] > now}
            taken = {held[0] for name, held in self._held.items() if name != steward}
            for entry, _ in doubts(db, wanted, after):
                if entry[1:] not in taken and not is_decided(db, entry):
                    if steward:
                        self._held[steward] = entry[1:], now + _LEASE_SECONDS
                    return entry
        return None


def _doubt(db: Db, entry: Entry) -> Doubt | None:
    """None if the queue has yet to hear that it is gone."""
    rank, name, kind, attribute, item = entry
    if kind == "suspended":
        if not (found := review.suspended(db, name, item)):
            return None
        refs = [RecordRef(source or None, own) for source, own in found.override.records or ()]
        return Doubt(kind, name, attribute, found.override.value, 0, "override", refs)
    record = entities.fused(db, name)
    if record and kind == "fact":
        return (
            Doubt(kind, name, attribute, item, rank) if fact_in(record, attribute, item) else None
        )
    if not (record and (evidence := record.evidence.get(attribute))):
        return None
    return Doubt(
        *(kind, name, attribute, record.values.get(attribute), evidence.confidence),
        *(evidence.decided_by, evidence.records, evidence.alternatives),
    )
