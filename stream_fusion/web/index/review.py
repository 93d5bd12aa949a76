"""The queue of what is worth a steward's time, in the order of the `review` command."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from stream_fusion.core import limits
from stream_fusion.engine.entities.stored_overrides import stored_overrides
from stream_fusion.engine.state import keys
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.review_items import (
    Suspended,
    cells_to_review,
    facts_to_review,
    verdicts_in,
)
from stream_fusion.records.names import name_key
from stream_fusion.web.index.database import Db, column, one
from stream_fusion.web.index.paging import key_in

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


class Entry(NamedTuple):
    """Its fields are also its place in the queue."""

    rank: float  # A cell's or a fact's confidence.
    cluster_id: str  # For a suspended override, the cluster that it named.
    kind: Kind
    name: str  # An attribute or a relation.
    item: str  # A fact's object, or a suspended override's id.


class Filter(NamedTuple):
    scope: Scope = "all"
    name: str = ""
    below: float = 1.0


def note_entity(db: Db, cluster_id: str, record: FusedRecord | None) -> None:
    db.execute("DELETE FROM doubts WHERE cluster_id = ? AND kind != 'suspended'", (cluster_id,))
    if record is None:
        return
    rows = [
        ("contradicted", attribute, "", _CONTRADICTED)
        if evidence.contradicted
        else ("cell", attribute, "", evidence.confidence)
        for _, attribute, _, evidence, _ in cells_to_review([record], len(record.evidence))
    ]
    rows += (
        ("fact", fact.relation, fact.object, fact.probability)
        for fact in facts_to_review(verdicts_in([record]), limits.FACTS_PER_SUBJECT)
    )
    db.executemany(_INSERT, [(cluster_id, *row, name_key(row[1])) for row in rows])


def note_followed(db: Db, key: bytes, value: bytes | None) -> None:
    home, item = keys.name_in(key), key[key.index(0) + 1 :].decode()
    query = "DELETE FROM doubts WHERE cluster_id = ? AND kind = 'suspended' AND item = ?"
    db.execute(query, (home, item))
    if found := _suspended(key, value):
        name = found.override.attribute
        db.execute(_INSERT, (home, "suspended", name, item, _SUSPENDED, name_key(name)))


def suspended(db: Db, home: str, item: str) -> Suspended | None:
    key = keys.named(keys.TRACKED_OVERRIDES, home) + item.encode()
    return _suspended(key, one(db, "SELECT value FROM state WHERE key = ?", key))


def suspended_on(db: Db, home: str, attribute: str) -> list[Suspended]:
    query = "SELECT item FROM doubts WHERE cluster_id = ? AND kind = 'suspended' AND name = ?"
    found = (suspended(db, home, item) for item in column(db, query, home, attribute))
    return list(filter(None, found))


def queue(db: Db, wanted: Filter, after: str | None) -> Iterator[Entry]:
    start = key_in(after, Entry, Entry(_SUSPENDED - 1, "", "cell", "", ""))
    where, parameters = _where(wanted)
    order = "rank, cluster_id, kind, name, item"
    query = f"SELECT {order} {where} AND ({order}) > (?, ?, ?, ?, ?) ORDER BY {order}"
    return map(Entry._make, db.execute(query, (*parameters, *start)))


def count(db: Db, wanted: Filter, most: int) -> int:
    """It stops at `most`, to take no longer in a large index."""
    where, parameters = _where(wanted)
    return int(one(db, f"SELECT count(*) FROM (SELECT 1 {where} LIMIT ?)", *parameters, most))


def _where(wanted: Filter) -> tuple[str, list[object]]:
    index = "doubtful_facts" if wanted.scope == "facts" else "doubts_by_rank"
    named = "AND name_key = ?" if wanted.name else ""
    where = f"""FROM doubts INDEXED BY {"doubts_by_name" if named else index}
        WHERE rank < ? {_SCOPES[wanted.scope]} {named}"""
    below = 0 if wanted.scope == "overrides" else wanted.below
    return where, [below, name_key(wanted.name)] if named else [below]


def _suspended(key: bytes, value: bytes | None) -> Suspended | None:
    return next((each for each in stored_overrides([(key, value)])[1] if not each.is_new), None)
