"""A worker's data directory: a cache of the changelogs, tied to the topics that filled it."""

import fcntl
import hashlib
import json
import math
import os
import socket
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, Any

from stream_fusion import migrations
from stream_fusion.core.errors import FusionError
from stream_fusion.engine.routing import ENTITIES
from stream_fusion.engine.state.store import STATE_FORMAT
from stream_fusion.formats.messages.envelopes import check_format
from stream_fusion.stream.ports import Partition
from stream_fusion.stream.position import POSITION
from stream_fusion.stream.task import RESTORED
from stream_fusion.stream.topology import TopicLayout, Topics
from stream_fusion.worker.packed_table import PackedTable
from stream_fusion.worker.rocksdb import RocksDatabase, RocksTable, read_database

# Long enough for a partition to come back in a rolling restart.
_ABANDONED_SECONDS = 3600
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")  # Cloned machines may share all else.


class DataDir:
    """Opens and locks a worker's folder, and gives the loop its local tables."""

    def __init__(self, folder: Path, topics: Topics, layout: TopicLayout) -> None:
        self.folder = folder / topics.name
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = _locked(self.folder, "Give each its own --data-dir.")
        # A child that outlives the worker must not keep its successor out.
        os.register_at_fork(after_in_child=self._lock.close)
        self.worker_id = self._identify(topics, layout)
        self.copy_id = self._identify_copy()
        self._table_of = {changelog: table for table, changelog in topics.changelogs.items()}
        self._database = RocksDatabase(self.folder / "tables")
        migrations.upgrade_data_dir(self.folder, self._database.open, read_database)
        self._used_at = dict.fromkeys(self._database.tables, time.monotonic())

    def open(self, partition: Partition) -> RocksTable | PackedTable:
        self._used_at[self._name(partition)] = time.monotonic()
        table = self._database.open(self._name(partition))
        if self._table_of[partition.topic] != ENTITIES:
            return table
        (packed := PackedTable(table)).pack()
        return packed

    def remove(self, partition: Partition) -> None:
        self._remove(self._name(partition))

    def tidy(self, in_use: Collection[Partition], most_seconds: float = math.inf) -> None:
        """Note which tables are in use, and remove those that other workers have had for long."""
        self._used_at |= dict.fromkeys(map(self._name, in_use), now := time.monotonic())
        for name, used_at in list(self._used_at.items()):
            if now - used_at > min(_ABANDONED_SECONDS, most_seconds):
                self._remove(name)

    def compaction(self, period: float) -> Callable[[], None] | None:
        """Return a function that compacts the tables, or None if that was done in this period.

        The time of the last compaction outlasts a restart. The function is for another thread.
        """
        stamp = self.folder / "compacted"
        if stamp.exists() and 0 <= time.time() - stamp.stat().st_mtime < period:
            return None
        compact = self._database.compaction()

        def compact_and_note() -> None:
            compact()
            stamp.touch()

        return compact_and_note

    def flush(self) -> None:
        """Write out the buffers. If the changelogs are lost, these tables are the last copy."""
        for table in list(self._database.tables.values()):
            table.flush()

    def close(self) -> None:
        self._database.close()
        self._lock.close()

    def _name(self, changelog: Partition) -> str:
        return f"{self._table_of[changelog.topic]}-{changelog.number}"

    def _remove(self, name: str) -> None:
        del self._used_at[name]
        self._database.remove(name)

    def _identify(self, topics: Topics, layout: TopicLayout) -> str:
        """Return the worker's lasting id, and refuse a folder that other topics filled."""
        path = self.folder / "identity.json"
        try:
            stored: dict[str, Any] = json.loads(path.read_bytes())
        except FileNotFoundError:
            stored = {"format": 0, "topics": layout.ids, "worker": uuid.uuid4().hex}
        except ValueError:
            raise FusionError(
                f"{path} is damaged. Give another --data-dir: it is filled from Kafka."
            ) from None
        check_format(stored["format"], str(self.folder))
        known = stored["topics"].items()
        if any(layout.ids.get(name) != old for name, old in known if name in topics.state):
            raise FusionError(
                f"{self.folder} holds the state of other topics: those of another Kafka cluster, "
                "or ones since deleted. Check --broker. If those topics are gone, keep the folder, "
                "which may be the last copy: `stream-fusion backup FOLDER --from-data-dir DIR` "
                "saves it. To work on these topics instead, give another --data-dir."
            )
        if stored["format"] < STATE_FORMAT:
            draft = path.with_suffix(".draft")
            draft.write_text(json.dumps(stored | {"format": STATE_FORMAT}), encoding="utf-8")
            draft.rename(path)
        return str(stored["worker"])

    def _identify_copy(self) -> str:
        """Return an id that outlasts a restart, but that no copy of this folder has.

        It names the worker's Kafka transactions, and two workers with one name would fence each
        other. No other worker on this running kernel can hold the same lock file.
        """
        kernel = _BOOT_ID.read_text() if _BOOT_ID.exists() else socket.gethostname()
        lock = os.fstat(self._lock.fileno())
        identity = self.worker_id, kernel, lock.st_dev, lock.st_ino
        return hashlib.blake2b(repr(identity).encode(), digest_size=16).hexdigest()


def latest_copies(
    folders: Iterable[Path], topics: Topics
) -> Iterator[tuple[str, int, Iterator[tuple[bytes, bytes]]]]:
    """Yield each table, partition and its entries, from the stopped worker that had it last."""
    latest: dict[str, tuple[list[float], RocksTable]] = {}
    with ExitStack() as stack:
        for folder in (parent / topics.name for parent in folders):
            if not (folder / "tables").is_dir():
                raise FusionError(
                    f"{folder.parent} has no tables of {topics.name!r}. Give a worker's "
                    "--data-dir, and its --name."
                )
            stack.enter_context(_locked(folder, "Stop it first."))
            database = stack.enter_context(closing(RocksDatabase(folder / "tables")))
            for name, table in database.tables.items():
                # How far the copy had read its changelog, and when it was last current.
                progress = json.loads(table.get(RESTORED) or b"[]")
                if table.get(POSITION) and (name not in latest or progress > latest[name][0]):
                    latest[name] = progress, table
        for name, (_, table) in latest.items():
            table_name, _, number = name.partition("-")
            yield (
                table_name,
                int(number),
                (PackedTable(table) if table_name == ENTITIES else table).scan(b""),
            )


def _locked(folder: Path, remedy: str) -> IO[str]:
    """Return the folder's lock file, locked, or refuse if another process has it."""
    lock = (folder / "lock").open("w")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise FusionError(f"{folder} is in use by another worker. {remedy}") from None
    return lock
