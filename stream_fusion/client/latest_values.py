"""Keeps the latest value of each key, as compaction would, in a temporary file."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from stream_fusion.engine.state import keys
from stream_fusion.formats.io.temporary import temporary_database

Entry = tuple[bytes, bytes]


class LatestValues:
    """The latest value of each key, without the keys that were deleted."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def scan(self, prefix: bytes = b"") -> Iterator[Entry]:
        """Yield the entries with this prefix, in key order. The keys must be UTF-8."""
        return self._database.execute(
            "SELECT key, value FROM latest WHERE key >= ? AND key < ? AND value IS NOT NULL "
            "ORDER BY key",
            (prefix, prefix + keys.END),
        )


@contextmanager
def latest_values(entries: Iterable[tuple[bytes, bytes | None]]) -> Iterator[LatestValues]:
    """Store these entries, later over earlier, for as long as the block lasts."""
    with temporary_database("the topic") as database:
        database.execute("CREATE TABLE latest (key BLOB UNIQUE, value BLOB)")
        database.executemany("INSERT OR REPLACE INTO latest VALUES (?, ?)", entries)
        yield LatestValues(database)
