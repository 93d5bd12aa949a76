"""Manages the index's SQLite file. One thread indexes, and each request reads a snapshot."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from stream_fusion import migrations
from stream_fusion.core.errors import FusionError, Unavailable
from stream_fusion.web.index.compression import compress

FORMAT = 2
_SCHEMA = Path(__file__).with_name("schema.sql")
_FILE = "index.sqlite"
_PAGE_ROWS = 1000
_BUSY_MILLISECONDS = 15_000

Db = sqlite3.Connection


class Database:
    """Locks the index's folder, and opens, creates or upgrades the SQLite file in it."""

    def __init__(self, folder: Path, rebuild: bool = False) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)  # A volume's group may have been let in.
        self.folder, self._path = folder, folder / _FILE
        self._lock = (folder / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise FusionError(
                f"{folder} is in use by another server. Give each its own --data-dir."
            ) from None
        for file in self._files() if rebuild else ():
            file.unlink()
        self._path.touch(0o600)  # SQLite gives its other files the same mode.
        self.writer = self._connect()
        try:
            self._prepare()
        except sqlite3.DatabaseError as error:
            self.close()
            raise self.failure(error) from None

    @staticmethod
    def exists_in(folder: Path) -> bool:
        return (folder / _FILE).exists()

    @contextmanager
    def reading(self) -> Iterator[Db]:
        """Yield a read-only connection that sees one consistent snapshot."""
        with closing(self._connect()) as db:
            db.executescript("PRAGMA query_only = ON; BEGIN")
            yield db

    @contextmanager
    def writing(self) -> Iterator[Db]:
        """Yield the writer's connection in a transaction, which commits unless the block raises."""
        with self.writer:
            self.writer.execute("BEGIN IMMEDIATE")
            yield self.writer

    @contextmanager
    def writing_for_request(self) -> Iterator[Db]:
        """Yield a connection of its own for a brief write, once the indexer's batch has ended."""
        try:
            with closing(self._connect()) as db:
                db.execute(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")
                yield db
        except sqlite3.OperationalError as error:
            raise Unavailable(f"The index cannot be written ({error}).") from None

    def rewrite(self) -> bool:
        """Rewrite the files so that they keep no byte of a deleted row.

        Return False if a reader has kept the rewrite from finishing.

        `secure_delete` would not do: it misses what a page keeps of the rows that were moved off
        it, and the full-text index keeps deleted words until its segments are merged.
        """
        self.writer.execute("INSERT INTO search (search) VALUES ('optimize')")
        self.writer.execute("VACUUM")
        return not scalar(self.writer, "PRAGMA wal_checkpoint(TRUNCATE)")

    def size(self) -> int:
        """Return the total size of the index's files, in bytes."""
        return sum(file.stat().st_size for file in self._files())

    def failure(self, error: sqlite3.Error) -> FusionError:
        """Turn an SQLite error into one that names the file and a remedy."""
        return FusionError(
            f"{self._path}: {error}. Check the disk, and that it has room. If the file is "
            "damaged, start with --rebuild."
        )

    def close(self) -> None:
        self.writer.close()
        self._lock.close()

    def _files(self) -> list[Path]:
        return list(self.folder.glob(f"{self._path.name}*"))

    def _connect(self) -> Db:
        return sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)

    def _prepare(self) -> None:
        """Configure SQLite and migrate the schema to `FORMAT`. A newer format is refused."""
        if (version := scalar(self.writer, "PRAGMA user_version")) > FORMAT:
            self.close()
            raise FusionError(
                f"{self._path} was written by a newer release (format {version}; this one reads "
                f"{FORMAT}). Upgrade this server, or start it with --rebuild."
            )
        # A rewrite's copy holds all values, so it stays in the private folder.
        folder = str(self.folder.resolve()).replace("'", "''")
        self.writer.executescript(f"""
            PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
            PRAGMA cache_size = -48000; PRAGMA wal_autocheckpoint = 8000;
            PRAGMA journal_size_limit = {2**27}; PRAGMA foreign_keys = ON;
            PRAGMA temp_store_directory = '{folder}';
        """)
        if version < FORMAT:
            self.writer.create_function("compress", 1, compress)  # For the migrations.
            is_new = version == 0
            script = _SCHEMA.read_text("utf-8") if is_new else migrations.index_upgrade(version)
            self.writer.executescript(f"BEGIN; {script}; PRAGMA user_version = {FORMAT}; COMMIT")


def scalar(db: Db, query: str, *parameters: object) -> Any:
    """Return the first column of a query's first row, or None if it has no rows."""
    row = db.execute(query, parameters).fetchone()
    return row and row[0]


def column(db: Db, query: str, *parameters: object) -> list[Any]:
    """Return the first column of all of a query's rows."""
    return [row[0] for row in db.execute(query, parameters)]


def rows_by_key(db: Db, table: str, key: str, columns: str) -> Iterator[Any]:
    """Yield a table's rows in the order of a unique key. The caller may change them meanwhile."""
    query = f"SELECT {key}, {columns} FROM {table} %s ORDER BY {key} LIMIT {_PAGE_ROWS}"
    rows = db.execute(query % "").fetchall()
    while rows:
        yield from rows
        rows = db.execute(query % f"WHERE {key} > ?", rows[-1][:1]).fetchall()


def get_metadata(db: Db, name: str) -> Any:
    """Return a value from the key-value table `notes`, or None if it is not set."""
    return scalar(db, "SELECT value FROM notes WHERE name = ?", name)


def set_metadata(db: Db, name: str, value: object) -> None:
    """Store a value in the key-value table `notes`."""
    db.execute("REPLACE INTO notes VALUES (?, ?)", (name, value))
