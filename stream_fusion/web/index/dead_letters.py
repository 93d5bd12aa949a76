"""Indexes where each dead letter came from and why it was refused, but not its content."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import msgspec

from stream_fusion.formats.messages.dead_letters import REASONS
from stream_fusion.stream.ports import Message, Partition
from stream_fusion.web.index.database import Db, scalar
from stream_fusion.web.index.paging import LAST, Integer, Page, decode_cursor, page_of

Outcome = Literal["resent", "dismissed"]


class DeadLetterHead(msgspec.Struct, omit_defaults=True):
    """Holds the fields of a dead letter that contain no record values."""

    reason: str
    detail: str
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    item: int | None = None
    cluster_id: str | None = None
    part: int | None = None


class DeadLetter(NamedTuple):
    """Holds a dead letter's position in the dead-letter topic, its time and its metadata."""

    partition: int
    offset: int
    time: int
    head: DeadLetterHead
    # These are set once a steward has dealt with it.
    outcome: Outcome | None
    steward: str | None
    handled_at: int | None


_decode = msgspec.json.Decoder(DeadLetterHead).decode
_SELECT = "SELECT id, number, at, time, head, outcome, steward, handled_at FROM letters"


def apply(db: Db, messages: Iterable[Message]) -> None:
    """Index these dead letters, skipping unreadable ones and the later parts of split ones."""
    for message in messages:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            head = _decode(message.value or b"")
            if head.reason in REASONS and head.part in (None, 1):
                place = message.partition, message.offset, message.timestamp
                row = *place, head.reason, msgspec.json.encode(head)
                db.execute(
                    "INSERT INTO letters VALUES (NULL, ?, ?, ?, ?, ?, NULL, NULL, NULL)", row
                )


def trim(db: Db, starts: Mapping[Partition, int]) -> None:
    """Delete the dead letters below each partition's start offset, which count as dealt with."""
    rows = [(partition.number, start) for partition, start in starts.items()]
    db.executemany("DELETE FROM letters WHERE number = ? AND at < ?", rows)


def counts(db: Db) -> dict[str, int]:
    """Return the number of open dead letters for each reason, the most common first."""
    query = "SELECT reason, count(*) FROM letters WHERE outcome IS NULL GROUP BY 1"
    return dict(db.execute(f"{query} ORDER BY 2 DESC, 1"))


def count_all(db: Db) -> int:
    """Return the number of dead letters, whether they are open or not."""
    return int(scalar(db, "SELECT count(*) FROM letters"))


def list_page(
    db: Db, reason: str, limit: int, after: str | None, *, handled: bool = False
) -> Page[DeadLetter]:
    """Return a page of open or handled dead letters, the latest first. No reason matches all."""
    last = decode_cursor(after, tuple[Integer, Integer], (LAST, LAST))
    where = f"(time, id) < (?, ?) AND outcome IS {'NOT NULL' if handled else 'NULL'}"
    query = f"{_SELECT} WHERE {where}{' AND reason = ?' * bool(reason)} ORDER BY time DESC, id DESC"
    rows = db.execute(query, (*last, reason) if reason else last)
    return page_of((((row[3], row[0]), _letter_in(row)) for row in rows), limit)


def at_offset(db: Db, partition: int, offset: int) -> DeadLetter | None:
    """Return the dead letter at this partition and offset, or None if there is none."""
    row = db.execute(f"{_SELECT} WHERE number = ? AND at = ?", (partition, offset)).fetchone()
    return _letter_in(row) if row else None


def set_outcome(
    db: Db, letter: DeadLetter, outcome: Outcome | None, steward: str, time: int
) -> None:
    """Record what a steward did with a dead letter. None opens it again."""
    db.execute(
        "UPDATE letters SET outcome = ?, steward = ?, handled_at = ? WHERE number = ? AND at = ?",
        (outcome, steward, time, letter.partition, letter.offset),
    )


def _letter_in(row: tuple[Any, ...]) -> DeadLetter:
    _, partition, offset, time, head, *handling = row
    return DeadLetter(partition, offset, time, _decode(head), *handling)
