"""Taking an erased entity out of the index, in whatever order the topics are read.

Its fused record and parts go with their tombstones. What remains is its past: history, stewards'
decisions, and the bytes of deleted rows.
"""

from stream_fusion.engine.entities.override_tracking import decode_tracked_override
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import Exclusion
from stream_fusion.engine.state.parts import decode_part
from stream_fusion.fusion.changes import RecordId
from stream_fusion.web.index.database import Db, column, note, one, set_note

_LEFTOVERS = "has leftovers"

_ERASED = """INSERT INTO erased_entities VALUES (?, ?, 0) ON CONFLICT (cluster_id) DO UPDATE
    SET until = excluded.until, is_over = 0 WHERE excluded.until > until"""
# Until when each cluster's past may show what was erased: its own, or a record that it once had.
_TAINTED = """
    SELECT cluster_id, until FROM erased_entities UNION ALL
    SELECT cluster_id, time FROM erased_records CROSS JOIN departures USING (record_id, source)
    WHERE time <= coalesce(lifted_at, time)"""
_FORGET = [
    *(
        f"""DELETE FROM {table} WHERE id IN (
            SELECT id FROM ({_TAINTED}) AS tainted CROSS JOIN {table} AS past
            WHERE past.{name} = tainted.cluster_id AND time <= until {kept})"""
        for table, name, kept in (
            ("history", "cluster_id", ""),
            ("activity", "cluster_id", "AND target != 'erasure'"),
            ("activity", "origin", ""),
        )
    ),
    """DELETE FROM activity WHERE id IN (
        SELECT id FROM erased_records CROSS JOIN mentions USING (record_id, source)
        CROSS JOIN activity WHERE id = mentions.activity AND time <= coalesce(lifted_at, time))""",
]
# The workers take an entity apart in steps, so its past reaches to the tombstone.
_EXTEND = """
    UPDATE erased_entities SET is_over = 1, until = ends.time FROM (
        SELECT cluster_id, min(time) AS time FROM erased_entities CROSS JOIN history
        USING (cluster_id) WHERE NOT is_over AND is_end AND time >= until GROUP BY cluster_id
    ) AS ends WHERE ends.cluster_id = erased_entities.cluster_id"""


def note_state(db: Db, key: bytes, value: bytes | None, time: int) -> None:
    """Before a message of the changelog is stored."""
    is_erasure = keys.is_part(key, keys.ERASURE_PART)
    if value is None:
        held = one(db, "SELECT value FROM state WHERE key = ?", key)
        if held and is_erasure and isinstance(part := decode_part(held), Exclusion):
            query = "UPDATE erased_records SET lifted_at = ? WHERE record_id = ? AND source = ?"
            db.execute(query, (time, part.record_id, part.source))
        elif held and key.startswith(keys.TRACKED_OVERRIDES):
            named = decode_tracked_override(held).override.records or ()
            if any(_is_erased(db, each) for each in named):
                set_note(db, _LEFTOVERS, True)
        note_removal(db, keys.name_in(key))
    elif is_erasure:
        if isinstance(part := decode_part(value), Exclusion):
            row = part.record_id, part.source
            db.execute("REPLACE INTO erased_records VALUES (?, ?, NULL)", row)
        else:
            db.execute(_ERASED, (keys.name_in(key), time))
        set_note(db, _LEFTOVERS, True)


def note_removal(db: Db, cluster_id: str) -> None:
    if was_erased(db, cluster_id):
        set_note(db, _LEFTOVERS, True)


def forget(db: Db) -> None:
    db.execute(_EXTEND)
    if sum(db.execute(statement).rowcount for statement in _FORGET):
        set_note(db, _LEFTOVERS, True)


def has_leftovers(db: Db) -> bool:
    """Whether the files may hold bytes of what was erased."""
    return bool(note(db, _LEFTOVERS))


def note_leftovers(db: Db, are_there: bool) -> None:
    set_note(db, _LEFTOVERS, are_there)


def was_erased(db: Db, cluster_id: str) -> bool:
    return bool(one(db, "SELECT 1 FROM erased_entities WHERE cluster_id = ?", cluster_id))


def erased_ids(db: Db) -> tuple[list[str], list[RecordId]]:
    records = db.execute("SELECT source, record_id FROM erased_records").fetchall()
    return column(db, "SELECT cluster_id FROM erased_entities"), records


def _is_erased(db: Db, record: RecordId) -> bool:
    return bool(one(db, "SELECT 1 FROM erased_records WHERE source = ? AND record_id = ?", *record))
