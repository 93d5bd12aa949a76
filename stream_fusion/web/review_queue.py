"""Chooses what a steward is asked next: a review item, or a cell drawn at random."""

import threading
import time
from collections.abc import Iterator
from random import Random
from typing import Any

from msgspec import Struct

from stream_fusion.fusion.fused import AcceptedFact, Alternative, FusedRecord, RecordRef
from stream_fusion.fusion.review_items import Suspended, suspended_to_review
from stream_fusion.web.index import activity, entities, review
from stream_fusion.web.index.database import Db, scalar
from stream_fusion.web.index.review import Filter, Kind, QueueEntry
from stream_fusion.web.pending import pending_on

_DRAWS = 2000
_LEASE_SECONDS = 120


# This is a review item in the API's form. The OpenAPI document publishes its name and docstring.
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


def review_items(db: Db, wanted: Filter, after: str | None) -> Iterator[tuple[QueueEntry, Doubt]]:
    """Yield each matching queue entry with its review item, skipping those that are gone."""
    for entry in review.queue(db, wanted, after):
        if item := _load_item(db, entry):
            yield entry, item


def suspended_override(db: Db, cluster_id: str, item: str) -> Suspended | None:
    """Return a suspended override as the review shows it, or None if it is not suspended."""
    if not (found := review.suspended(db, cluster_id, item)):
        return None
    names = set(filter(None, found.clusters.values()))
    placed = [override for name in names for override in entities.overrides(db, name)]
    return suspended_to_review([found], placed, ())[0]


def fact_in(record: FusedRecord, relation: str, fact_object: str) -> AcceptedFact | None:
    """Return the record's accepted fact with this relation and object, or None."""
    return next(
        (fact for fact in record.facts.get(relation, ()) if fact.object == fact_object), None
    )


def draw_random_cell(db: Db, seed: int) -> QueueEntry | None:
    """Draw a random cell for a spot check, or return None if none is found.

    Every cell without an override is equally likely, however many cells its entity has.
    """
    generator, names = Random(seed), entities.attributes(db)
    last = scalar(db, "SELECT max(id) FROM entities")
    for _ in range(_DRAWS if last and names else 0):
        name = scalar(
            db, "SELECT cluster_id FROM entities WHERE id = ?", generator.randint(1, last)
        )
        record, attribute = entities.fused(db, name), generator.choice(names)
        evidence = record.evidence.get(attribute) if record else None
        if evidence and evidence.decided_by != "override":
            return QueueEntry(evidence.confidence, name, "cell", attribute, "")
    return None


def target_of(entry: QueueEntry) -> str:
    """Return the target key of the decisions that answer a queue entry."""
    if entry.kind == "fact":
        return activity.fact_target(entry.name, entry.item)
    return activity.cell_target(entry.name)


def is_decided(db: Db, entry: QueueEntry) -> bool:
    """Return whether a steward has answered this entry, and the workers have yet to apply that."""
    return pending_on(db, entry.cluster_id, target_of(entry)) is not None


class Leases:
    """Reserves review items for a while, so that two stewards are not shown the same one."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[object, float]] = {}  # By steward.
        self._lock = threading.Lock()

    def next_for(
        self, steward: str | None, db: Db, wanted: Filter, after: str
    ) -> QueueEntry | None:
        """Return the next entry that is neither answered nor leased to another, and lease it.

        If `steward` is None, no lease is taken.
        """
        with self._lock:
            now = time.monotonic()
            self._held = {name: held for name, held in self._held.items() if held[1] > now}
            taken = {held[0] for name, held in self._held.items() if name != steward}
            for entry, _ in review_items(db, wanted, after):
                if entry[1:] not in taken and not is_decided(db, entry):
                    if steward:
                        self._held[steward] = entry[1:], now + _LEASE_SECONDS
                    return entry
        return None


def _load_item(db: Db, entry: QueueEntry) -> Doubt | None:
    """Load the review item of a queue entry, or return None if the entry is out of date."""
    rank, name, kind, attribute, item = entry
    if kind == "suspended":
        if not (found := review.suspended(db, name, item)):
            return None
        refs = [
            RecordRef(source or None, record_id)
            for source, record_id in found.override.records or ()
        ]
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
