"""Derives each entity's search words, review items, win counts and health.

They depend on both the fused record and the source records, which arrive on different topics. So a
change only marks its entity as stale, and a backlog's many changes cost one refresh.
"""

from collections import Counter, defaultdict
from time import time as clock
from typing import NamedTuple

import msgspec

from stream_fusion.core.json_codec import encode
from stream_fusion.fusion.fuser import MAX_MEMBERS
from stream_fusion.web.index import entities, health, review, search
from stream_fusion.web.index.compression import compress, decompress
from stream_fusion.web.index.database import Db, column, scalar
from stream_fusion.web.index.health import HOUR, Claim

_Key = tuple[object, str, bool | None]  # A row's key in a table of counts, and a claim's `has_won`.

_decode_wins = msgspec.json.Decoder(list[Claim]).decode


class WinCount(NamedTuple):
    """Counts how many claims there are, and how many of them agree with the fused value."""

    claims: int
    won: int

    @property
    def rate(self) -> float:
        return self.won / self.claims


def refresh(db: Db, limit: int) -> int:
    """Recompute the summaries of up to `limit` stale entities, and return how many were done."""
    names, now = column(db, "SELECT cluster_id FROM stale LIMIT ?", limit), int(clock() * 1000)
    current_delta, replaced = Counter[Claim](), Counter[Claim]()
    # The claims by the hour in which they were fused, or by None if that hour has counted them.
    fresh = defaultdict[int | None, Counter[Claim]](Counter)
    for name in names:
        query = "SELECT id, version, wins FROM summaries WHERE cluster_id = ?"
        summary_id, version, stored_wins = db.execute(query, (name,)).fetchone() or (None, 0, None)
        record, time = entities.published(db, name) or (None, 0)
        review.update_entity(db, name, record)
        old_claims = _decode_wins(decompress(stored_wins)) if stored_wins else []
        current_delta.subtract(old_claims)
        if record is None:
            db.execute("DELETE FROM summaries WHERE id = ?", (summary_id,))
            db.execute("DELETE FROM search WHERE rowid = ?", (summary_id,))
            health.set_changes(db, summary_id or 0, ())
            continue
        records = entities.records(db, name, MAX_MEMBERS)
        claims, changes = health.claims_of(records, record, now)
        fresh[time - time % HOUR if record.version != version else None].update(claims)
        version = record.version if claims else version
        row = summary_id, name, version, search.hit_of(record), compress(encode(claims))
        summary_id = db.execute("REPLACE INTO summaries VALUES (?, ?, ?, ?, ?)", row).lastrowid or 0
        search.update_entity(db, summary_id, record, records)
        if old_claims or changes:
            health.set_changes(db, summary_id, changes)
            replaced.update(health.replaced(old_claims, claims))
    current, hourly = Counter[_Key](), Counter[_Key]()
    for hour, counts in fresh.items():
        current_delta.update(counts)
        for claim, count in counts.items() if hour is not None else ():
            hourly[hour, claim.source, claim.has_won] += count
    for claim, count in current_delta.items():
        current[claim.source, claim.attribute, claim.has_won] += count
    db.executemany("DELETE FROM stale WHERE cluster_id = ?", zip(names))
    _add_counts(db, "wins", "source, attribute", current)
    _add_counts(db, "wins_by_hour", "time, source", hourly)
    current_delta.update(replaced)
    health.add_counts(db, current_delta)
    return len(names)


def stale_count(db: Db) -> int:
    """Return the number of entities that wait for a refresh."""
    return int(scalar(db, "SELECT count(*) FROM stale"))


def wins(db: Db) -> dict[tuple[str, str], WinCount]:
    """Return the win counts of the current entities, by source and attribute."""
    rows = db.execute("SELECT * FROM wins WHERE claims > 0")
    return {(source, name): WinCount(*counts) for source, name, *counts in rows}


def wins_over_time(db: Db, source: str, since: int, step: int) -> dict[int, WinCount]:
    """Return a source's win counts in intervals of `step` milliseconds, by their start.

    A claim counts in the interval in which its entity was fused.
    """
    query = """SELECT time - time % ?, sum(claims), sum(won) FROM wins_by_hour
        WHERE time >= ? AND source = ? AND claims > 0 GROUP BY 1 ORDER BY 1"""
    return {time: WinCount(*counts) for time, *counts in db.execute(query, (step, since, source))}


def expire(db: Db, cutoff: int) -> None:
    """Delete the hourly win counts whose hour ended before the cutoff."""
    db.execute("DELETE FROM wins_by_hour WHERE time < ?", (cutoff - HOUR,))


def _add_counts(db: Db, table: str, key: str, counts: Counter[_Key]) -> None:
    """Add claims and wins to a table's counters. A negative count subtracts."""
    db.executemany(
        f"""INSERT INTO {table} VALUES (?, ?, ?, ?) ON CONFLICT ({key}) DO UPDATE
        SET claims = claims + excluded.claims, won = won + excluded.won""",
        [
            (*row, count * (has_won is not None), count * bool(has_won))
            for (*row, has_won), count in counts.items()
            if count
        ],
    )
