"""A worker's data directory: a cache of the changelogs, tied to the topics that filled it."""

import fcntl
import json
import math
import shutil
import time
import uuid
from collections.abc import Callable, Collection
from itertools import islice
from pathlib import Path
from typing import Any

from stream_fusion.engine.store import STATE_FORMAT, Writes
from stream_fusion.errors import FusionError
from stream_fusion.formats.envelopes import check_format
from stream_fusion.service.rocks import RocksDatabase, RocksTable, read_database
from stream_fusion.stream.ports import Partition
from stream_fusion.stream.topology import TABLES, Layout, Topics

# Long enough for a partition to come back in a rolling restart.
_ABANDONED_SECONDS = 3600


class DataDir:
    def __init__(self, folder: Path, topics: Topics, layout: Layout) -> None:
        self.folder = folder / topics.name
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = (self.folder / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FusionError(
                f"{self.folder} is in use by another worker. Give each its own --data-dir."
            ) from None
        self.worker_id = self._identify(layout)
        self._table_of = {changelog: table for table, changelog in topics.changelogs.items()}
        self._database = RocksDatabase(self.folder / "tables")
        self._move_in_tables_of_format_1()
        self._used_at = dict.fromkeys(self._database.tables, time.monotonic())

    def open(self, partition: Partition) -> RocksTable:
        self._used_at[self._name(partition)] = time.monotonic()
        return self._database.open(self._name(partition))

    def remove(self, partition: Partition) -> None:
        self._remove(self._name(partition))

    def tidy(self, in_use: Collection[Partition], most_seconds: float = math.inf) -> None:
        """Notes which tables are current, and removes those that went to other workers."""
        self._used_at |= dict.fromkeys(map(self._name, in_use), now := time.monotonic())
        for name, used_at in list(self._used_at.items()):
            if now - used_at > min(_ABANDONED_SECONDS, most_seconds):
                self._remove(name)

    def compaction(self, period: float) -> Callable[[], None] | None:
        """Work for another thread, if none has ended within the period, even before a restart."""
        stamp = self.folder / "compacted"
        if stamp.exists() and 0 <= time.time() - stamp.stat().st_mtime < period:
            return None
        compact = self._database.compaction()

        def compact_and_note() -> None:
            compact()
            stamp.touch()

        return compact_and_note

    def close(self) -> None:
        self._database.close()
        self._lock.close()

    def _name(self, changelog: Partition) -> str:
        return f"{self._table_of[changelog.topic]}-{changelog.number}"

    def _remove(self, name: str) -> None:
        del self._used_at[name]
        self._database.remove(name)

    def _identify(self, layout: Layout) -> str:
        path = self.folder / "identity.json"
        try:
            stored: dict[str, Any] = json.loads(path.read_bytes())
        except FileNotFoundError:
            stored = {"format": 0, "topics": layout.ids, "worker": uuid.uuid4().hex}
        except ValueError:
            raise FusionError(f"{path} is damaged. Delete {self.folder}.") from None
        check_format(stored["format"], str(self.folder))
        if stored["topics"] != layout.ids:
            raise FusionError(
                f"{self.folder} holds the state of other topics: those of another Kafka cluster, "
                "or ones since deleted. Check --broker; then delete the folder, or give another "
                "--data-dir."
            )
        if stored["format"] < STATE_FORMAT:
            draft = path.with_suffix(".draft")
            draft.write_text(json.dumps(stored | {"format": STATE_FORMAT}), encoding="utf-8")
            draft.rename(path)
        return str(stored["worker"])

    def _move_in_tables_of_format_1(self) -> None:
        """Each had a database of its own. After a crash, the copying starts over."""
        for folder in sorted(each for table in TABLES for each in self.folder.glob(f"{table}-*")):
            table, entries = self._database.open(folder.name), read_database(folder)
            while writes := Writes(islice(entries, 10_000)):
                table.write(writes)
            table.flush()
            folder.rename(self.folder / f"removed-{folder.name}")  # Half a table must not stay.
        for folder in self.folder.glob("removed-*"):
            shutil.rmtree(folder)
