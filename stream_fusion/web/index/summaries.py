"""What follows from an entity's fused record and records together: words, doubts and wins.

They come by two topics, so an entity is only marked as stale at first. A backlog's many changes
then cost one refresh.
"""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import msgspec

from stream_fusion.core.json_codec import encode
from stream_fusion.fusion.fuser import MAX_MEMBERS
from stream_fusion.fusion.wins import claims_and_wins
from stream_fusion.records.names import KnownNames
from stream_fusion.web.index import entities, review, search
from stream_fusion.web.index.database import Db, column, one

HOUR = 3_600_000

Outcomes = Counter[tuple[str, str, bool]]  # By source, attribute, and whether the claims won.

_decode_wins = msgspec.json.Decoder(list[tuple[str, str, bool]]).decode


class Share(NamedTuple):
    claims: int
    won: int

    @property
    def rate(self) -> float:
        return self.won / self.claims


def refresh(db: Db, most: int) -> int:
    """Return the number of entities that were refreshed."""
    names = column(db, "SELECT cluster_id FROM stale LIMIT ?", most)
    usual = cache(KnownNames(entities.attributes(db) if names else ()).usual)
    standing, hourly = Outcomes(), Counter[tuple[int, str, bool]]()
    for name in names:
        db.execute("INSERT OR IGNORE INTO summaries VALUES (NULL, ?, 0, NULL, '[]')", (name,))
        query = "SELECT id, version, wins FROM summaries WHERE cluster_id = ?"
        row, version, counted = db.execute(query, (name,)).fetchone()
        record, time = entities.published(db, name) or (None, 0)
        records = entities.records(db, name, MAX_MEMBERS)
        search.note_entity(db, row, record, records)
        review.note_entity(db, name, record)
        standing.subtract(_decode_wins(counted))
        if record is None:
            db.execute("DELETE FROM summaries WHERE id = ?", (row,))
            continue
        claims = [c for c in claims_and_wins(records, record, usual) if c[1] in record.evidence]
        standing.update(claims)
        if record.version != version:
            hourly.update((time - time % HOUR, source, has_won) for source, _, has_won in claims)
        db.execute(
            "UPDATE summaries SET version = ?, hit = ?, wins = ? WHERE id = ?",
            (record.version if claims else version, search.hit_of(record), encode(claims), row),
        )
    db.executemany("DELETE FROM stale WHERE cluster_id = ?", zip(names))
    _add(db, "wins", "source, attribute", standing.items())
    _add(db, "wins_by_hour", "time, source", hourly.items())
    return len(names)


def stale_count(db: Db) -> int:
    return int(one(db, "SELECT count(*) FROM stale"))


def wins(db: Db) -> dict[tuple[str, str], Share]:
    """By source and attribute, of the entities as they are now."""
    rows = db.execute("SELECT * FROM wins WHERE claims > 0")
    return {(source, name): Share(*counts) for source, name, *counts in rows}


def wins_over_time(db: Db, source: str, since: int, step: int) -> dict[int, Share]:
    """Of the entities that were fused in each step of time."""
    query = """SELECT time - time % ?, sum(claims), sum(won) FROM wins_by_hour
        WHERE time >= ? AND source = ? GROUP BY 1 ORDER BY 1"""
    return {time: Share(*counts) for time, *counts in db.execute(query, (step, since, source))}


def expire(db: Db, cutoff: int) -> None:
    db.execute("DELETE FROM wins_by_hour WHERE time < ?", (cutoff - HOUR,))


def _add(
    db: Db, table: str, key: str, counts: Iterable[tuple[tuple[object, str, bool], int]]
) -> None:
    db.executemany(
        f"""INSERT INTO {table} VALUES (?, ?, ?, ?) ON CONFLICT ({key}) DO UPDATE
        SET claims = claims + excluded.claims, won = won + excluded.won""",
        [(*row, count, count * has_won) for (*row, has_won), count in counts if count],
    )
