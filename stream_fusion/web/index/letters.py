"""The dead letters: where each came from, and its cause."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec

from stream_fusion.formats.messages.dead_letters import REASONS
from stream_fusion.stream.ports import Message, Partition
from stream_fusion.web.index.database import Db
from stream_fusion.web.index.paging import LAST, Integer, Page, key_in, page_of


class Head(msgspec.Struct, omit_defaults=True):
    """The fields of a letter that hold no value."""

    reason: str
    detail: str
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    item: int | None = None
    cluster_id: str | None = None
    part: int | None = None


class Letter(NamedTuple):
    number: int  # Its own partition and offset.
    at: int
    time: int
    head: Head


_decode = msgspec.json.Decoder(Head).decode
_LETTERS = "SELECT id, number, at, time, head FROM letters"


def apply(db: Db, messages: Iterable[Message]) -> None:
    for message in messages:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            head = _decode(message.value or b"")
            if head.reason in REASONS and head.part in (None, 1):
                place = message.partition, message.offset, message.timestamp
                row = *place, head.reason, msgspec.json.encode(head)
                db.execute("INSERT INTO letters VALUES (NULL, ?, ?, ?, ?, ?)", row)


def trim(db: Db, starts: Mapping[Partition, int]) -> None:
    """Those that were cleared from the topic are dealt with."""
    rows = [(partition.number, start) for partition, start in starts.items()]
    db.executemany("DELETE FROM letters WHERE number = ? AND at < ?", rows)


def counts(db: Db) -> dict[str, int]:
    return dict(db.execute("SELECT reason, count(*) FROM letters GROUP BY 1 ORDER BY 2 DESC, 1"))


def listed(db: Db, reason: str, limit: int, after: str | None) -> Page[Letter]:
    """The latest first."""
    last = key_in(after, tuple[Integer, Integer], (LAST, LAST))
    where = "(time, id) < (?, ?)" + " AND reason = ?" * bool(reason)
    query = f"{_LETTERS} WHERE {where} ORDER BY time DESC, id DESC"
    rows = db.execute(query, (*last, reason) if reason else last)
    keyed = (((time, key), Letter(n, at, time, _decode(head))) for key, n, at, time, head in rows)
    return page_of(keyed, limit)


def at_place(db: Db, number: int, at: int) -> Letter | None:
    row = db.execute(f"{_LETTERS} WHERE number = ? AND at = ?", (number, at)).fetchone()
    return Letter(number, at, row[3], _decode(row[4])) if row else None
