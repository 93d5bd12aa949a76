"""Stores which records belong together, from the crosswalk and the clusters topic."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from msgspec.structs import replace

from stream_fusion.client.clustering_reader import crosswalk_entry
from stream_fusion.core.json_codec import decoder, encode
from stream_fusion.formats.files.fused_files import UNREADABLE
from stream_fusion.fusion.changes import Assignment, Merge, RecordId
from stream_fusion.resolution.clustering import Clustering
from stream_fusion.stream.ports import Message
from stream_fusion.web.index import entities
from stream_fusion.web.index.database import Db, column, scalar

_decode: Callable[[bytes], Assignment | Merge] = decoder(Assignment | Merge)
_OF_RECORD = "WHERE source = ? AND record_id = ?"


def apply_crosswalk(db: Db, messages: Iterable[Message]) -> None:
    """Store or delete each record's cluster, as these messages of the crosswalk topic say."""
    latest = {}
    for message in messages:
        with suppress(*UNREADABLE, UnicodeDecodeError):  # Another producer wrote it.
            record, row = crosswalk_entry(message)
            latest[record] = row
    stored = [(name, source, row.cluster_id) for (source, name), row in latest.items() if row]
    db.executemany("REPLACE INTO crosswalk VALUES (?, ?, ?)", stored)
    deleted = [record for record, row in latest.items() if not row]
    db.executemany(f"DELETE FROM crosswalk {_OF_RECORD}", deleted)


def add_change(db: Db, change: Assignment | Merge) -> None:
    """Store an assignment or a merge, without its steward and reason."""
    record = "", ""
    if isinstance(change, Assignment):
        record = change.record_id, change.source
        change = replace(change, steward=None, reason=None)  # Free text would outlast an erasure.
    db.execute(
        "INSERT INTO identity VALUES (?, ?, ?, ?)", (*record, change.cluster_id, encode(change))
    )


def exists(db: Db, record: RecordId) -> bool:
    """Return whether the crosswalk has this record, in a cluster or not."""
    return bool(scalar(db, f"SELECT 1 FROM crosswalk {_OF_RECORD}", *record))


def cluster_of(db: Db, record: RecordId) -> str | None:
    """Return a record's cluster id, or None if it is unknown or waits for a cluster."""
    name: str | None = scalar(db, f"SELECT cluster_id FROM crosswalk {_OF_RECORD}", *record)
    return name


def unclustered_sources(db: Db, record_id: str) -> list[str]:
    """Return the sources whose record with this id is in no cluster."""
    query = "SELECT source FROM crosswalk WHERE record_id = ? AND cluster_id IS NULL"
    return column(db, query, record_id)


def clustering(db: Db, names: Collection[str], records: Collection[RecordId] = ()) -> Clustering:
    """Return the part of the clustering that a decision on these entities and records needs."""
    wanted = set(records)
    for name in names:
        wanted.update((member.source, member.record_id) for member in entities.records(db, name))
        query = "SELECT source, record_id FROM identity WHERE cluster_id = ? AND record_id != ''"
        wanted.update(db.execute(query, (name,)))
    query = f"SELECT change FROM identity {_OF_RECORD} ORDER BY rowid"
    changes = [_decode(encoded) for record in wanted for encoded in column(db, query, *record)]
    crosswalk = {record: cluster_of(db, record) for record in wanted if exists(db, record)}
    pending, visited = {*names, *Clustering(crosswalk, changes).used}, set[str]()
    query = "SELECT change FROM identity WHERE cluster_id = ? AND record_id = '' ORDER BY rowid"
    while pending:
        visited.add(name := pending.pop())
        merges = [m for m in map(_decode, column(db, query, name)) if isinstance(m, Merge)]
        pending |= {merge.merged_into for merge in merges if merge.merged_into} - visited
        changes += merges
    return Clustering(crosswalk, changes)
