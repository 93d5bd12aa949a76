"""Keeps the queue of review items, in the same order as the `review` command.

The `doubts` table holds the queue.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from stream_fusion.core import limits
from stream_fusion.core.names import name_key
from stream_fusion.engine.entities.stored_overrides import stored_overrides
from stream_fusion.engine.state import keys
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.review_items import (
    Suspended,
    facts_to_review,
    is_doubtful,
    verdicts_in,
)
from stream_fusion.web.index.database import Db, column, scalar
from stream_fusion.web.index.paging import decode_cursor

Kind = Literal["suspended", "contradicted", "cell", "fact"]
Scope = Literal["all", "cells", "facts", "overrides"]

# Overrides come before the least confident cell.
_SUSPENDED, _CONTRADICTED = -2.0, -1.0
_SCOPES = {
    "all": "",
    "cells": "AND kind != 'fact'",
    "facts": "AND kind = 'fact'",
    "overrides": "",
}
_INSERT = "INSERT OR IGNORE INTO doubts VALUES (?, ?, ?, ?, ?, ?)"


class QueueEntry(NamedTuple):
    """Identifies one review item. The fields, in this order, are also the queue's sort key."""

    rank: float  # A cell's or a fact's confidence.
    cluster_id: str  # For a suspended override, the cluster that it named.
    kind: Kind
    name: str  # An attribute or a relation.
    item: str  # A fact's object, or a suspended override's id.


class Filter(NamedTuple):
    """Selects review items by kind, by attribute or relation, and by an upper bound on rank."""

    scope: Scope = "all"
    name: str = ""
    below: float = 1.0


def update_entity(db: Db, cluster_id: str, record: FusedRecord | None) -> None:
    """Replace an entity's review items with those of its fused record.

    Suspended overrides are left alone, since they do not come from the fused record.
    """
    db.execute("DELETE FROM doubts WHERE cluster_id = ? AND kind != 'suspended'", (cluster_id,))
    if record is None:
        return
    rows = [
        ("contradicted", attribute, "", _CONTRADICTED)
        if evidence.contradicted
        else ("cell", attribute, "", evidence.confidence)
        for attribute, evidence in record.evidence.items()
        if evidence.contradicted or is_doubtful(evidence)
    ]
    if record.facts:
        rows += (
            ("fact", fact.relation, fact.object, fact.probability)
            for fact in facts_to_review(verdicts_in([record]), limits.FACTS_PER_SUBJECT)
        )
    db.executemany(_INSERT, [(cluster_id, *row, name_key(row[1])) for row in rows])


def update_tracked_override(db: Db, key: bytes, value: bytes | None) -> None:
    """Add a tracked override to the queue if it is suspended, and remove it otherwise."""
    cluster_id, item = keys.name_in(key), key[key.index(0) + 1 :].decode()
    query = "DELETE FROM doubts WHERE cluster_id = ? AND kind = 'suspended' AND item = ?"
    db.execute(query, (cluster_id, item))
    if found := _decode_suspended(key, value):
        name = found.override.attribute
        db.execute(_INSERT, (cluster_id, "suspended", name, item, _SUSPENDED, name_key(name)))


def suspended(db: Db, cluster_id: str, item: str) -> Suspended | None:
    """Return the override with the id `item` that named this cluster, if it is suspended."""
    key = keys.named(keys.TRACKED_OVERRIDES, cluster_id) + item.encode()
    return _decode_suspended(key, scalar(db, "SELECT value FROM state WHERE key = ?", key))


def suspended_on(db: Db, cluster_id: str, attribute: str) -> list[Suspended]:
    """Return the suspended overrides that named this cluster and attribute."""
    query = "SELECT item FROM doubts WHERE cluster_id = ? AND kind = 'suspended' AND name = ?"
    found = (suspended(db, cluster_id, item) for item in column(db, query, cluster_id, attribute))
    return list(filter(None, found))


def queue(db: Db, wanted: Filter, after: str | None) -> Iterator[QueueEntry]:
    """Return the matching entries after a cursor, the most urgent first."""
    start = decode_cursor(after, QueueEntry, QueueEntry(_SUSPENDED - 1, "", "cell", "", ""))
    where, parameters = _where(wanted)
    order = "rank, cluster_id, kind, name, item"
    query = f"SELECT {order} {where} AND ({order}) > (?, ?, ?, ?, ?) ORDER BY {order}"
    return map(QueueEntry._make, db.execute(query, (*parameters, *start)))


def count(db: Db, wanted: Filter, limit: int) -> int:
    """Count the matching entries up to `limit`, so that a large index takes no longer."""
    where, parameters = _where(wanted)
    return int(scalar(db, f"SELECT count(*) FROM (SELECT 1 {where} LIMIT ?)", *parameters, limit))


def _where(wanted: Filter) -> tuple[str, list[object]]:
    """Return the FROM and WHERE clauses for a filter, with their parameters."""
    index = "doubtful_facts" if wanted.scope == "facts" else "doubts_by_rank"
    named = "AND name_key = ?" if wanted.name else ""
    where = f"""FROM doubts INDEXED BY {"doubts_by_name" if named else index}
        WHERE rank < ? {_SCOPES[wanted.scope]} {named}"""
    below = 0 if wanted.scope == "overrides" else wanted.below
    return where, [below, name_key(wanted.name)] if named else [below]


def _decode_suspended(key: bytes, value: bytes | None) -> Suspended | None:
    """Decode a tracked override, and return it if it is suspended.

    One whose records have not all reported yet is left out, since it may apply in a moment.
    """
    return next(
        (override for override in stored_overrides([(key, value)])[1] if not override.is_new), None
    )
