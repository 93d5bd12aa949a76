"""What compaction would leave of a topic, in memory that does not grow with it."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from stream_fusion.engine.state import keys
from stream_fusion.formats.io.temporary import temporary_database

Entry = tuple[bytes, bytes]


class LatestValues:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def scan(self, prefix: bytes = b"") -> Iterator[Entry]:
        """In order of key. What follows the prefix is UTF-8."""
        return self._database.execute(
            "SELECT key, value FROM latest WHERE key >= ? AND key < ? AND value IS NOT NULL "
            "ORDER BY key",
            (prefix, prefix + keys.END),
        )


@contextmanager
def latest_values(entries: Iterable[tuple[bytes, bytes | None]]) -> Iterator[LatestValues]:
    with temporary_database("the topic") as database:
        database.execute("CREATE TABLE latest (key BLOB UNIQUE, value BLOB)")
        database.executemany("INSERT OR REPLACE INTO latest VALUES (?, ?)", entries)
        yield LatestValues(database)
