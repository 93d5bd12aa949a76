"""Keeps what is ignored out of the index.

The workers record what they ignore in their changelog, so the server needs no config for this.
New messages are stripped before they are stored. When more is ignored, the stored rows are too.
"""

from collections.abc import Iterable

from stream_fusion.core.json_codec import encode, encode_sorted
from stream_fusion.engine.entities.ignoring import IGNORED, ignored_by_any, strip_entry
from stream_fusion.engine.state import keys
from stream_fusion.formats.files.fused_files import decode_fused
from stream_fusion.fusion.ignored import Ignored
from stream_fusion.stream.ports import Message
from stream_fusion.web.index import (
    activity,
    erasure,
    health,
    history,
    review,
    summaries,
    undo_log,
)
from stream_fusion.web.index.compression import compress, decompress
from stream_fusion.web.index.database import Db, column, get_metadata, rows_by_key, set_metadata

_REFRESH_BATCH = 1000


def store_worker_settings(db: Db, changelog: Iterable[Message]) -> None:
    """Store what each partition's worker ignores, as these changelog messages say.

    An earlier setting never replaces a later one, even when the changelog is read again.
    """
    db.executemany(
        """INSERT INTO ignored VALUES (?, ?, ?) ON CONFLICT (number) DO UPDATE
        SET at = excluded.at, setting = excluded.setting WHERE excluded.at > at""",
        [(m.partition, m.offset, m.value) for m in changelog if m.key == IGNORED],
    )


def ignored_by_workers(db: Db) -> Ignored:
    """Return everything that any worker ignores."""
    return ignored_by_any(column(db, "SELECT setting FROM ignored"))


def in_effect(db: Db) -> Ignored:
    """Return what the index leaves out."""
    return ignored_by_any([get_metadata(db, "ignored")])


def put_in_effect(db: Db, ignored: Ignored) -> None:
    """Record what is now ignored, and remove it from the stored rows.

    All of it happens in the caller's transaction, so no reader sees a part of the values.
    """
    if not in_effect(db).covers(ignored):
        _strip_state(db, ignored)
        _strip_entities(db, ignored)
        history.remove_ignored(db, ignored)
        activity.remove_ignored(db, ignored)
        names = filter(ignored.has_attribute, column(db, "SELECT name FROM attributes"))
        db.executemany("DELETE FROM attributes WHERE name = ?", zip(names))
        while summaries.refresh(db, _REFRESH_BATCH):
            pass
        health.remove_ignored(db, ignored)
        erasure.set_has_leftovers(db, True)
    set_metadata(db, "ignored", encode_sorted(ignored))


def _strip_state(db: Db, ignored: Ignored) -> None:
    """Remove ignored values from the copy of the workers' state, and mark its entities stale."""
    for key, value in rows_by_key(db, "state", "key", "value"):
        if (stripped := strip_entry(key, value, ignored)) == value:
            continue
        if stripped is None:
            db.execute("DELETE FROM state WHERE key = ?", (key,))
        else:
            db.execute("UPDATE state SET value = ? WHERE key = ?", (stripped, key))
        if key.startswith(keys.TRACKED_OVERRIDES):
            review.update_tracked_override(db, key, stripped)
        elif key.startswith(undo_log.SPACES):
            undo_log.track_entry(db, key, stripped)
        db.execute("INSERT OR IGNORE INTO stale VALUES (?)", (keys.name_in(key),))


def _strip_entities(db: Db, ignored: Ignored) -> None:
    """Remove ignored values from the fused records, and mark the changed ones stale."""
    for name, message in rows_by_key(db, "entities", "cluster_id", "record"):
        if (stripped := ignored.strip_fused(record := decode_fused(decompress(message)))) != record:
            row = compress(encode(stripped)), name
            db.execute("UPDATE entities SET record = ? WHERE cluster_id = ?", row)
            db.execute("INSERT OR IGNORE INTO stale VALUES (?)", (name,))
