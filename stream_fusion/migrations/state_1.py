"""Upgrades a service's state from format 1, which release 0.1.0 wrote."""

import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.entities.override_tracking import start_tracking
from stream_fusion.engine.entities.part_edits import PartEdits
from stream_fusion.engine.overrides.placement import first_records, id_of
from stream_fusion.engine.state.forwards import Placement, RecordLocation
from stream_fusion.engine.state.latest import (
    cell_of,
    live_overrides,
)
from stream_fusion.engine.state.order import is_same, resolve_order
from stream_fusion.engine.state.parts import without_content
from stream_fusion.engine.state.store import Step, Store, TallyMark, Writes
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.values.folding import caseless
from stream_fusion.values.normalization import normalize

_TABLES = "locations", "entities"
_ENTRIES_PER_WRITE = 10_000
# Format 1 folded these gaps into one space. A no-break space beside an ordinary one stayed.
_GAP = re.compile(r"[ \t-\r]+|(?<=\S)[^\S \t-\r]+(?=\S)")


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


def bind_overrides(store: Store, parts: PartEdits, step: Step) -> None:
    """Bind the overrides that name no records to the entity's present records.

    They are placed in the entity at once, so that they still apply while their records have yet to
    report.
    """
    if not (old := [part for part in parts.all(OverrideChange) if part.records is None]):
        return
    records, live = first_records(parts.members()), live_overrides(old)
    for override in old:
        bound = replace(override, records=records)
        parts.put(without_content(bound) if records else bound)
        if records and any(is_same(override.stamp, part.stamp) for part in live):
            parts.put(Placement(parts.cluster_id, id_of(bound), bound))
            start_tracking(store, step, bound, RecordLocation(True, parts.cluster_id))


def merge_override_spellings(parts: PartEdits) -> None:
    """Keep only each cell's contenders. Format 1 kept one for each spelling of the attribute."""
    by_cell = defaultdict(list)
    for override in parts.all(OverrideChange):
        by_cell[cell_of(override)].append(override)
    for overrides in by_cell.values():
        if len(overrides) > len({override.stamp.dated for override in overrides}):
            for override in overrides:
                parts.put(override, is_kept=False)
            for contender in reduce(resolve_order, overrides, list[OverrideChange]()):
                parts.put(contender)


def folded(text: str) -> str:
    """Return a relation or an object in the form in which format 1 compared it."""
    if text.isascii():
        return caseless(text)
    return _GAP.sub(" ", normalize("NFC", text.casefold()).strip())
