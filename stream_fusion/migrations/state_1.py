"""Upgrades a service's state from format 1, which release 0.1.0 wrote."""

import shutil
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Protocol

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.state.store import TallyMark, Writes

_TABLES = "locations", "entities"
_ENTRIES_PER_WRITE = 10_000


class LocalTable(Protocol):
    """One partition of a table in a worker's data directory."""

    def write(self, writes: Writes) -> None: ...

    def flush(self) -> None: ...


def upgrade_data_dir(
    folder: Path,
    open_table: Callable[[str], LocalTable],
    read_database: Callable[[Path], Iterator[tuple[bytes, bytes]]],
) -> None:
    """Copy each partition that has a database of its own into the worker's one database.

    After a crash, the copying starts over.
    """
    for old in sorted(path for table in _TABLES for path in folder.glob(f"{table}-*")):
        table, entries = open_table(old.name), read_database(old)
        while writes := Writes(islice(entries, _ENTRIES_PER_WRITE)):
            table.write(writes)
        table.flush()
        old.rename(folder / f"removed-{old.name}")  # Half a table must not stay.
    for old in folder.glob("removed-*"):
        shutil.rmtree(old)


def producers_to_fence(version: int, changelog: str, partition: int) -> list[str]:
    """Return the transactional ids to fence before taking over a table of this format.

    The workers of format 1 are fenced by an id for each partition, and not by their group.
    """
    return [f"{changelog}.{partition}"] if version == 1 else []


def upgrade_tally(key: bytes, value: bytes) -> bytes:
    """Return a message of the tallies topic in a form that this release reads.

    A message of format 1 says only that its partition has facts. It becomes a mark without a
    model, so reruns wait until that partition has been counted again.
    """
    return encode((2, int(key), TallyMark("", 0))) if value.startswith(b"[1,") else value
