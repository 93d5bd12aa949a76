"""Each entity's fused record, and what the workers made it of."""

from collections.abc import Iterable
from typing import NamedTuple

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.entities.emitting import EmittedVersion, decode_emitted
from stream_fusion.engine.entities.ignoring import strip_entry
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.parts import Part, decode_part, entity_of, records_among
from stream_fusion.facts.schema import Schema
from stream_fusion.formats.files.fused_files import UNREADABLE, decode_fused
from stream_fusion.fusion.changes import OverrideChange, RecordChange
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.ignored import Ignored
from stream_fusion.stream.ports import Message
from stream_fusion.web.index import erasure, history, review
from stream_fusion.web.index.database import Db, column, one, set_note
from stream_fusion.web.index.paging import LAST, Integer, Page, key_in, page_of


class Published(NamedTuple):
    record: FusedRecord
    time: int


def apply_fused(db: Db, messages: Iterable[Message], ignored: Ignored) -> None:
    attributes, model = set[str](), None
    replayed = dict(db.execute("SELECT number, next FROM replayed"))
    for message in messages:
        if not message.key:  # A purge's filler.
            continue
        name = message.key.decode(errors="replace")
        is_replay = message.offset < replayed.get(message.partition, 0)
        if message.value is None and not is_replay:
            survivor = dict(message.headers).get("merged_into")
            _end(db, name, message.timestamp, survivor.decode() if survivor else None)
        elif message.value and (record := _put(db, name, message, ignored, is_replay)):
            attributes.update(record.evidence)
            model = record.model
    db.executemany("INSERT OR IGNORE INTO attributes VALUES (?)", zip(attributes))
    if model:
        set_note(db, "model", model)


def apply_changelog(db: Db, messages: Iterable[Message], ignored: Ignored) -> None:
    for message in messages:
        key, value = message.key or b"", message.value
        if key.startswith(keys.VERSIONS) and value:
            _note_version(db, keys.name_in(key), decode_emitted(value), message.timestamp)
        elif key.startswith((keys.PARTS, keys.TRACKED_OVERRIDES)):
            value = strip_entry(key, value, ignored) if value and ignored else value
            erasure.note_state(db, key, value, message.timestamp)
            if value is None:
                db.execute("DELETE FROM state WHERE key = ?", (key,))
            else:
                db.execute("REPLACE INTO state VALUES (?, ?)", (key, value))
            if key.startswith(keys.TRACKED_OVERRIDES):
                review.note_followed(db, key, value)
            else:
                _mark_stale(db, keys.name_in(key))


def end_missed(db: Db, before: int) -> None:
    """Kafka drops tombstones in time, and a fused topic made anew has none. The changelog tells."""
    missed = """
        SELECT cluster_id, ended.time, survivor FROM ended CROSS JOIN entities USING (cluster_id)
        WHERE ended.version > entities.version AND ended.time < ?"""
    for row in db.execute(missed, (before,)).fetchall():
        _end(db, *row)


def published(db: Db, cluster_id: str) -> Published | None:
    query = "SELECT record, time FROM entities WHERE cluster_id = ?"
    row = db.execute(query, (cluster_id,)).fetchone()
    return Published(decode_fused(row[0]), row[1]) if row else None


def fused(db: Db, cluster_id: str | None) -> FusedRecord | None:
    found = published(db, cluster_id) if cluster_id else None
    return found.record if found else None


def time_of(db: Db, cluster_id: str) -> int:
    return int(one(db, "SELECT time FROM entities WHERE cluster_id = ?", cluster_id))


def newest(db: Db, limit: int, after: str) -> Page[FusedRecord]:
    query = "SELECT id, record FROM entities WHERE id < ? ORDER BY id DESC"
    rows = db.execute(query, (key_in(after, Integer, LAST),))
    return page_of(((key, decode_fused(record)) for key, record in rows), limit)


def resolve(db: Db, cluster_id: str) -> str | None:
    """The entity that has the id, or that it has merged into, perhaps by way of others."""
    name, passed = cluster_id, set[str]()
    while name and name not in passed:
        if one(db, "SELECT 1 FROM entities WHERE cluster_id = ?", name):
            return name
        passed.add(name)
        name = one(db, "SELECT survivor FROM ended WHERE cluster_id = ?", name)
    return None


def was_used(db: Db, cluster_id: str) -> bool:
    tables = "entities", "ended"
    return any(one(db, f"SELECT 1 FROM {each} WHERE cluster_id = ?", cluster_id) for each in tables)


def parts(db: Db, cluster_id: str) -> list[Part]:
    return _parts_from(db, keys.named(keys.PARTS, cluster_id), -1)


def records(db: Db, cluster_id: str, most: int = -1) -> list[RecordChange]:
    return records_among(
        _parts_from(db, keys.named(keys.PARTS, cluster_id) + keys.RECORD_PART, most)
    )


def overrides(db: Db, cluster_id: str) -> list[OverrideChange]:
    """Those that stand in it, whether they apply or have lapsed."""
    return entity_of(cluster_id, parts(db, cluster_id), Schema()).overrides


def attributes(db: Db) -> list[str]:
    return column(db, "SELECT name FROM attributes")


def _parts_from(db: Db, prefix: bytes, most: int) -> list[Part]:
    query = "SELECT value FROM state WHERE key > ? AND key < ? LIMIT ?"
    return list(map(decode_part, column(db, query, prefix, prefix + keys.END, most)))


def _put(
    db: Db, name: str, fetched: Message, ignored: Ignored, is_replay: bool
) -> FusedRecord | None:
    """A replay only gives the current record back what is no longer ignored."""
    message, time = fetched.value or b"", fetched.timestamp
    try:
        record = decode_fused(message)
    except (*UNREADABLE, UnicodeDecodeError):  # Some other producer's.
        return None
    if ignored and (stripped := ignored.strip_fused(record)) != record:
        record, message = stripped, encode(stripped)
    before = fused(db, name)
    if not is_replay:
        history.note(db, name, time, before, record)
    elif not before or before.version != record.version:
        return None
    _note_replaced(db, before, record, ignored)
    db.execute(
        """INSERT INTO entities VALUES (NULL, ?, ?, ?, ?) ON CONFLICT (cluster_id) DO UPDATE
        SET version = excluded.version, time = excluded.time, record = excluded.record""",
        (name, record.version, time, message),
    )
    _mark_stale(db, name)
    return record


def _note_replaced(db: Db, old: FusedRecord | None, new: FusedRecord, ignored: Ignored) -> None:
    """Alternatives name no source, so those of ignored sources go only with the record."""
    if old and old.model != new.model and (ignored.sources or ignored.source_attributes):
        erasure.note_leftovers(db, True)


def _end(db: Db, name: str, time: int, survivor: str | None) -> None:
    db.execute(
        """INSERT INTO ended VALUES (?, 0, ?, ?)
        ON CONFLICT (cluster_id) DO UPDATE SET survivor = excluded.survivor""",
        (name, time, survivor),
    )
    if before := fused(db, name):
        history.note(db, name, time, before, None, survivor)
        db.execute("DELETE FROM entities WHERE cluster_id = ?", (name,))
        # At once, since under a backlog its refresh may be long in coming.
        summary = "SELECT id FROM summaries WHERE cluster_id = ?"
        db.execute("DELETE FROM search WHERE rowid = ?", (one(db, summary, name),))
        erasure.note_removal(db, name)
        _mark_stale(db, name)


def _note_version(db: Db, name: str, emitted: EmittedVersion, time: int) -> None:
    if emitted.survivor or not emitted.digest:
        row = name, emitted.version, time, emitted.survivor
        db.execute("REPLACE INTO ended VALUES (?, ?, ?, ?)", row)
    else:
        db.execute("DELETE FROM ended WHERE cluster_id = ?", (name,))


def _mark_stale(db: Db, name: str) -> None:
    db.execute("INSERT OR IGNORE INTO stale VALUES (?)", (name,))
