"""Counts each source's values for each attribute over time, and lists the changes among them.

A value counts at the time that a hold would go by: the one that its source states, or else its
arrival. Only counts, times and ids are stored here, and no values.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from stream_fusion.fusion.changes import RecordChange
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.ignored import Ignored
from stream_fusion.fusion.wins import claims_and_wins
from stream_fusion.records.holds import Hold
from stream_fusion.web.index.database import Db, column

HOUR = 3_600_000
DAY = 24 * HOUR
# Older values are counted in longer periods, or a backfill would write a row for each of them.
HOURLY_FOR, DAILY_FOR, LONGEST_PERIOD = 8 * DAY, 92 * DAY, 28 * DAY

_IN_HOLD = "FROM changes WHERE source = ? AND attribute = ? AND time BETWEEN ? AND ?"


class Claim(Struct, array_like=True, frozen=True, gc=False):
    """Describes one record's claim for one attribute, as an entity's summary stores it."""

    source: str
    attribute: str
    has_won: bool | None  # None if the record has blanked the attribute, which claims nothing.
    period: int | None = None  # Its start, in milliseconds. An index of format 1 has none.
    is_change: bool = False


class Change(NamedTuple):
    """Tells when a record's current value replaced another, in microseconds."""

    source: str
    attribute: str
    time: int


class Counts(NamedTuple):
    """Counts a period's values, those that agree with the fused value, and the changes."""

    claims: int
    won: int
    changes: int


def claims_of(
    records: Collection[RecordChange], fused: FusedRecord, now: int
) -> tuple[list[Claim], list[Change]]:
    """Return an entity's claims, and the changes among them."""
    blanked = (
        (record, given, fused.spelling_of(given), None)
        for record in records
        for given in record.earlier or ()
        if record.values.get(given) is None
    )
    claims, changes = [], []
    for record, given, name, has_won in *claims_and_wins(records, fused), *blanked:
        if has_won is not None and name not in fused.evidence:
            continue
        since = record.history.get(given) if record.history else None
        time = since.time if since else record.stamp.time
        if is_change := has_won is None or (since is not None and since.is_change):
            changes.append(Change(record.source, name, time))
        moment = time // 1000
        age = now - moment
        length = HOUR if age < HOURLY_FOR else DAY if age < DAILY_FOR else LONGEST_PERIOD
        claims.append(Claim(record.source, name, has_won, moment - moment % length, is_change))
    return claims, changes


def replaced(old: list[Claim], new: list[Claim]) -> Iterator[Claim]:
    """Yield the old claims that a change in a later period has replaced.

    They stay counted, so that a bad load still shows after the source is repaired.
    """
    if not any(claim.is_change for claim in new):
        return
    before, after = Counter(old), Counter(new)
    changed = {(c.source, c.attribute): c.period or 0 for c in after - before if c.is_change}
    for claim in (before - after).elements():
        if (claim.period or 0) < changed.get((claim.source, claim.attribute), 0):
            yield claim


def set_changes(db: Db, summary_id: int, changes: Iterable[Change]) -> None:
    """Replace the list of an entity's changes."""
    db.execute("DELETE FROM changes WHERE summary = ?", (summary_id,))
    db.executemany("INSERT INTO changes VALUES (?, ?, ?, ?)", [(summary_id, *c) for c in changes])


def add_counts(db: Db, claims: Counter[Claim]) -> None:
    """Add these claims to their periods. A negative count subtracts."""
    rows = defaultdict[tuple[str, str, int], list[int]](lambda: [0, 0, 0])
    for claim, count in claims.items():
        if count and claim.period is not None:
            row = rows[claim.attribute, claim.source, claim.period]
            row[0] += count * (claim.has_won is not None)
            row[1] += count * bool(claim.has_won)
            row[2] += count * claim.is_change
    db.executemany(
        """INSERT INTO health VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET claims = claims
        + excluded.claims, won = won + excluded.won, changes = changes + excluded.changes""",
        [(*key, *counts) for key, counts in rows.items()],
    )


def over_time(db: Db, source: str, attribute: str, since: int, step: int) -> dict[int, Counts]:
    """Return the counts in intervals of `step` milliseconds, by their start."""
    query = """SELECT time - time % ?, sum(claims), sum(won), sum(changes) FROM health
        WHERE attribute = ? AND source = ? AND time >= ? AND claims + changes > 0 GROUP BY 1"""
    rows = db.execute(query, (step, attribute, source, since))
    return {time: Counts(*counts) for time, *counts in rows}


def series(db: Db) -> list[tuple[str, str]]:
    """Return each source and attribute that has a claim or was blanked, the commonest first."""
    query = """SELECT source, attribute FROM wins WHERE claims > 0 OR EXISTS (
        SELECT 1 FROM changes WHERE source = wins.source AND attribute = wins.attribute
    ) ORDER BY claims DESC"""
    return db.execute(query).fetchall()


def series_in(db: Db, hold: Hold) -> list[tuple[str, str]]:
    """Return the sources and attributes that a hold names, as the index spells them."""
    return [row for row in series(db) if hold.has_source(row[0]) and hold.has_attribute(row[1])]


def changed_entities(db: Db, hold: Hold, limit: int) -> list[str]:
    """Return up to `limit` entities for each attribute, which have a change in a hold's period."""
    query = f"SELECT cluster_id FROM summaries WHERE id IN (SELECT summary {_IN_HOLD} LIMIT ?)"
    found = (
        column(db, query, *row, hold.start, hold.last_time, limit) for row in series_in(db, hold)
    )
    return list(dict.fromkeys(name for names in found for name in names))


def count_changes(db: Db, hold: Hold) -> dict[str, int]:
    """Count for each attribute the current values that replaced another in a hold's period."""
    counts = Counter[str]()
    for source, name in series_in(db, hold):
        period = hold.start, hold.last_time
        counts[name] += column(db, f"SELECT count(*) {_IN_HOLD}", source, name, *period)[0]
    return dict((+counts).most_common())


def remove_ignored(db: Db, ignored: Ignored) -> None:
    """Delete the counts of ignored attributes and sources, also those of replaced values."""
    series = db.execute("SELECT DISTINCT source, attribute FROM health").fetchall()
    gone = [row for row in series if ignored.has_claim(*row)]
    db.executemany("DELETE FROM health WHERE source = ? AND attribute = ?", gone)
