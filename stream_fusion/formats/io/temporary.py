"""Keep data that would fill the memory in a nameless file, which vanishes with the process."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from stream_fusion.core.errors import FusionError
from stream_fusion.core.json_codec import decode, encode

T = TypeVar("T")


@contextmanager
def temporary_database(content: str) -> Iterator[sqlite3.Connection]:
    """Open a temporary SQLite database. `content` says in an error what it was to hold."""
    try:
        with closing(sqlite3.connect("")) as database:
            database.execute("PRAGMA journal_mode = OFF")
            yield database
    except sqlite3.OperationalError as error:
        raise FusionError(
            f"Cannot keep {content} in a temporary file: {error}. Set TMPDIR to a folder with room."
        ) from None


class Spilled(Sequence[T]):
    """Stores a sequence as JSON in a database, and rebuilds an item with `load` on each access."""

    def __init__(
        self, database: sqlite3.Connection, items: Iterable[Any], load: Callable[[Any], T]
    ) -> None:
        self._database, self._load = database, load
        database.execute("CREATE TABLE IF NOT EXISTS spilled (item BLOB)")
        (before,) = database.execute("SELECT count(*) FROM spilled").fetchone()
        added = database.executemany("INSERT INTO spilled VALUES (?)", zip(map(encode, items)))
        self._rows = range(before + 1, before + 1 + added.rowcount)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, place: Any) -> Any:
        query = "SELECT item FROM spilled WHERE rowid = ?"
        return self._load(decode(self._database.execute(query, [self._rows[place]]).fetchone()[0]))
