"""The one way in which commands read the workers' tables.

A table's changelog topic holds all of it. The reader replays that topic into a temporary file, so
its memory does not grow with the table.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from stream_fusion.core.errors import FusionError
from stream_fusion.engine.state.store import Store
from stream_fusion.formats.io.temporary import temporary_database
from stream_fusion.kafka.admin import Offsets
from stream_fusion.kafka.log_reader import LogReader
from stream_fusion.stream.ports import Message, Partition
from stream_fusion.stream.topology import Topics, partition_of


class TableCopy(Store):
    """A local copy of a table, which the engine can read as a `Store`.

    A few keys, such as those of a partition's progress, exist in every partition. `scan` yields
    such a key once for each.
    """

    def __init__(
        self,
        reader: LogReader,
        partitions: Iterable[Partition],
        prefixes: tuple[bytes, ...],
        database: sqlite3.Connection,
    ) -> None:
        self._reader, self._prefixes, self._database = reader, prefixes, database
        self.offsets: Offsets = dict.fromkeys(partitions, 0)  # The next ones to read.
        database.execute("CREATE TABLE entries (key BLOB, part INT, value BLOB, UNIQUE(key, part))")

    def catch_up(self) -> None:
        """Apply all changes that the workers have committed since the last call."""
        self.apply(self._reader.with_progress(dict(self.offsets), self.offsets.update))

    def apply(self, messages: Iterable[Message]) -> None:
        """Apply messages of the changelog. A message without a value deletes its key."""
        rows = (
            (message.key, message.partition, message.value)
            for message in messages
            if message.key and message.key.startswith(self._prefixes)
        )
        self._database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)

    def get(self, key: bytes) -> bytes | None:
        return next(iter(self.by_partition(key).values()), None)

    def by_partition(self, key: bytes) -> dict[int, bytes]:
        """Return the key's value in each partition that has it."""
        query = "SELECT part, value FROM entries WHERE key = ? AND value IS NOT NULL"
        return dict(self._database.execute(query, [key]))

    def entries(self) -> Iterator[tuple[bytes, int, bytes]]:
        """Yield every key with its partition and value, in key order."""
        return self._database.execute(
            "SELECT key, part, value FROM entries WHERE value IS NOT NULL ORDER BY key, part"
        )

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """Yield the entries whose keys have the prefix and are not below `start`, in key order."""
        query = "SELECT key, value FROM entries WHERE key >= ? AND value IS NOT NULL ORDER BY key"
        for key, value in self._database.execute(query, [max(prefix, start)]):
            if not key.startswith(prefix):
                return
            yield key, value


@contextmanager
def read_table(
    reader: LogReader,
    topics: Topics,
    table: str,
    prefixes: Iterable[bytes] = (b"",),
    partition_key: str | None = None,
) -> Iterator[TableCopy]:
    """Copy the entries of a table whose keys start with one of the prefixes.

    With a `partition_key`, such as a cluster id, only the partition that holds it is read.
    """
    if not (partitions := reader.admin.partitions(topics.changelogs[table])):
        raise FusionError(
            f"No worker has run as {topics.name!r}. Start one, check --name, or name a file."
        )
    if partition_key is not None:
        number = partition_of(partition_key, len(partitions))
        partitions = [partition for partition in partitions if partition.number == number]
    with temporary_database("the workers' table") as database:
        copy = TableCopy(reader, partitions, tuple(prefixes), database)
        copy.catch_up()
        yield copy
