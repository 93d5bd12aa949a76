"""What compaction would leave of a topic, in memory that does not grow with it."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from stream_fusion.engine import keys
from stream_fusion.errors import FusionError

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
    """They lie in a temporary file that has no name, and so goes with the process."""
    try:
        with closing(sqlite3.connect("")) as database:
            database.execute("PRAGMA journal_mode = OFF")
            database.execute("CREATE TABLE latest (key BLOB UNIQUE, value BLOB)")
            database.executemany("INSERT OR REPLACE INTO latest VALUES (?, ?)", entries)
            yield LatestValues(database)
    except sqlite3.OperationalError as error:
        raise FusionError(
            f"Cannot keep the topic in a temporary file: {error}. Set TMPDIR to a folder with room."
        ) from None
