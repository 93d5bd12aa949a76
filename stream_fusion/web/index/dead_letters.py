"""Indexes where each dead letter came from and why it was refused, but not its content."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec

from stream_fusion.formats.messages.dead_letters import REASONS
from stream_fusion.stream.ports import Message, Partition
from stream_fusion.web.index.database import Db
from stream_fusion.web.index.paging import LAST, Integer, Page, decode_cursor, page_of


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


_decode = msgspec.json.Decoder(DeadLetterHead).decode
_SELECT = "SELECT id, number, at, time, head FROM letters"


def apply(db: Db, messages: Iterable[Message]) -> None:
    """Index these dead letters, skipping unreadable ones and the later parts of split ones."""
    for message in messages:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            head = _decode(message.value or b"")
            if head.reason in REASONS and head.part in (None, 1):
                place = message.partition, message.offset, message.timestamp
                row = *place, head.reason, msgspec.json.encode(head)
                db.execute("INSERT INTO letters VALUES (NULL, ?, ?, ?, ?, ?)", row)


def trim(db: Db, starts: Mapping[Partition, int]) -> None:
    """Delete the dead letters below each partition's start offset, which count as dealt with."""
    rows = [(partition.number, start) for partition, start in starts.items()]
    db.executemany("DELETE FROM letters WHERE number = ? AND at < ?", rows)


def counts(db: Db) -> dict[str, int]:
    """Return the number of dead letters for each reason, the most common first."""
    return dict(db.execute("SELECT reason, count(*) FROM letters GROUP BY 1 ORDER BY 2 DESC, 1"))


def list_page(db: Db, reason: str, limit: int, after: str | None) -> Page[DeadLetter]:
    """Return a page of dead letters, the latest first. An empty reason matches all."""
    last = decode_cursor(after, tuple[Integer, Integer], (LAST, LAST))
    where = "(time, id) < (?, ?)" + " AND reason = ?" * bool(reason)
    query = f"{_SELECT} WHERE {where} ORDER BY time DESC, id DESC"
    rows = db.execute(query, (*last, reason) if reason else last)
    keyed = (
        ((time, key), DeadLetter(partition, offset, time, _decode(head)))
        for key, partition, offset, time, head in rows
    )
    return page_of(keyed, limit)


def at_offset(db: Db, partition: int, offset: int) -> DeadLetter | None:
    """Return the dead letter at this partition and offset, or None if there is none."""
    row = db.execute(f"{_SELECT} WHERE number = ? AND at = ?", (partition, offset)).fetchone()
    return DeadLetter(partition, offset, row[3], _decode(row[4])) if row else None
