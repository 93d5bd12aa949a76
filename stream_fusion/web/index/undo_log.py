"""Finds entries in the index's copy of the workers' logs of overrides and labels in `state`."""

from collections.abc import Collection

from stream_fusion.engine.entities.override_log import decode_logged, mentioned_records
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.undo_log import LogEntry, decode_entry
from stream_fusion.fusion.changes import OverrideChange, RecordId
from stream_fusion.web.index.database import Db, column

SPACES = keys.OVERRIDE_LOG, keys.LABEL_LOG


def track_entry(db: Db, key: bytes, value: bytes | None) -> None:
    """Note a new entry and the records that it mentions, or forget an entry that has gone."""
    db.execute("DELETE FROM logged_records WHERE key = ?", (key,))
    if value is None:
        db.execute("DELETE FROM newly_logged WHERE key = ?", (key,))
        return
    db.execute("INSERT OR IGNORE INTO newly_logged VALUES (?)", (key,))
    if isinstance(change := decode_entry(value), OverrideChange):
        rows = [(key, record_id, source) for source, record_id in sorted(mentioned_records(change))]
        db.executemany("INSERT INTO logged_records VALUES (?, ?, ?)", rows)


def overrides(
    db: Db, names: Collection[str], records: Collection[RecordId]
) -> list[OverrideChange]:
    """Return the overrides and lifts that named one of these ids or mention one of these records.

    Their undos come too. Those may be on any of the records that the entries mention.
    """
    found = _entries(db, names, records)
    mentioned = {record for change in found for record in mentioned_records(change)}
    return found if mentioned.issubset(records) else _entries(db, names, mentioned.union(records))


def take_new_entries(db: Db) -> list[LogEntry]:
    """Return the entries that have come since the last call."""
    found = column(db, "SELECT value FROM newly_logged CROSS JOIN state USING (key)")
    if found:
        db.execute("DELETE FROM newly_logged")
    return list(map(decode_entry, found))


def _entries(db: Db, names: Collection[str], records: Collection[RecordId]) -> list[OverrideChange]:
    found = set[bytes]()
    for name in names:
        home = keys.named(keys.OVERRIDE_LOG, name)
        query = "SELECT value FROM state WHERE key > ? AND key < ?"
        found.update(column(db, query, home, home + keys.END))
    query = """SELECT value FROM logged_records CROSS JOIN state USING (key)
        WHERE source = ? AND record_id = ?"""
    for record in records:
        found.update(column(db, query, *record))
    return list(map(decode_logged, sorted(found)))
