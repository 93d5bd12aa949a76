"""Stores how far each partition has been read."""

from collections.abc import Mapping
from typing import NamedTuple

from stream_fusion.stream.ports import Fetch, Partition
from stream_fusion.web.index.database import Db, scalar


class Position(NamedTuple):
    """Holds the next offset to read in a partition, and what is needed to detect a rewind.

    No message from the offset `first` up to `next` had a later timestamp than `latest`.
    """

    topic_id: int
    next: int
    first: int
    latest: int


def load(db: Db) -> dict[Partition, Position]:
    """Return the stored position of each partition."""
    rows = db.execute("SELECT topic, number, topic_id, next, first, latest FROM offsets")
    return {Partition(topic, number): Position(*fields) for topic, number, *fields in rows}


def last_written(db: Db) -> int:
    """Return when a worker last changed the entities table, as far as the index has read."""
    query = "SELECT max(latest) FROM offsets WHERE topic GLOB '*.internal.entities-changelog'"
    return int(scalar(db, query) or 0)


def advance(db: Db, fetch: Fetch, topic_ids: Mapping[str, int]) -> None:
    """Move each fetched partition's position past the fetch."""
    for partition, next_offset in fetch.next_offsets.items():
        latest = max((m.timestamp for m in fetch.messages.get(partition, ())), default=0)
        db.execute(
            """INSERT INTO offsets VALUES (?, ?, ?, ?, 0, ?) ON CONFLICT (topic, number) DO UPDATE
            SET next = excluded.next, latest = max(latest, excluded.latest)""",
            (*partition, topic_ids[partition.topic], next_offset, latest),
        )
