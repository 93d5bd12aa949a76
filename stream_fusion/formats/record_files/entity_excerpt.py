"""Read only the records and clusters that affect one entity, without holding the files in memory.

Any later row may move or delete a record, and the id that is made for a row depends on those before
it. So the files are read once into a temporary database, which then says what rows are needed.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from typing import Any

import numpy as np

from stream_fusion.core.config import Config
from stream_fusion.core.json_codec import decoder, encode
from stream_fusion.formats.io.temporary import Spilled, temporary_database
from stream_fusion.formats.record_files.checked_rows import RecordRows, joined_rows
from stream_fusion.formats.record_files.cluster_files import ClusterFile, ClusterFilter, RunRow
from stream_fusion.formats.record_files.inputs import InputFile, Inputs, RecordInputs
from stream_fusion.formats.record_files.record_file import Excerpt, RecordFile
from stream_fusion.formats.record_files.record_table import RecordTable, whole_table
from stream_fusion.formats.tables.file_columns import FileColumn
from stream_fusion.formats.tables.reader import Source
from stream_fusion.formats.tables.table import CHUNK_ROWS, Row
from stream_fusion.fusion.batching import cells_of
from stream_fusion.fusion.changes import Assignment, IdentityChange, Merge, OverrideChange
from stream_fusion.records.batch import NO_CLAIM, Column

_TABLES = """
CREATE TABLE rows (file, chunk, place, source, record_id, cluster_id);
CREATE TABLE made (file, chunk, place, source, hash, cluster_id);
CREATE TABLE items (source, record_id, cluster_id, merged_into, item);
CREATE INDEX merges ON items (cluster_id) WHERE merged_into IS NOT NULL;
CREATE INDEX survivors ON items (merged_into) WHERE merged_into IS NOT NULL;
CREATE TABLE clusters (cluster_id PRIMARY KEY);
CREATE TABLE records (source, record_id, PRIMARY KEY (source, record_id));
"""
# Generated ids are numbered again, because each chunk has counted only its own equal rows.
_NUMBER_MADE_IDS = """
INSERT INTO rows
SELECT file, chunk, place, source,
    hash || '-' || row_number() OVER (PARTITION BY file, hash ORDER BY rowid), cluster_id
FROM made
"""
_ADD_MERGED_CLUSTERS = """
WITH RECURSIVE linked (name) AS (
    SELECT cluster_id FROM clusters
    UNION
    SELECT CASE name WHEN cluster_id THEN merged_into ELSE cluster_id END FROM linked JOIN items
    ON cluster_id = name AND merged_into IS NOT NULL OR merged_into = name
)
INSERT OR IGNORE INTO clusters SELECT name FROM linked
"""
_ADD_MEMBERS = """
INSERT OR IGNORE INTO records
SELECT source, record_id FROM rows WHERE cluster_id IN clusters
UNION ALL
SELECT source, record_id FROM items WHERE cluster_id IN clusters AND record_id IS NOT NULL
"""
_ADD_ASSIGNED_TWICE = """
INSERT OR IGNORE INTO records
SELECT source, record_id FROM items
GROUP BY source, record_id HAVING min(cluster_id) != max(cluster_id) LIMIT 1
"""
_NEEDED_ITEMS = """
SELECT item FROM items
WHERE (source, record_id) IN records OR record_id IS NULL AND cluster_id IN clusters ORDER BY rowid
"""
_NEEDED_ROWS = """
SELECT chunk, place, record_id FROM rows WHERE file = ? AND (source, record_id) IN records
ORDER BY chunk, place
"""


def read_entity(
    cluster_id: str,
    records: Inputs,
    clusters: Source | None,
    overrides: Sequence[OverrideChange],
    config: Config,
) -> tuple[RecordFile, ClusterFile | None]:
    """Return excerpts of the records and the clusters, enough to fuse this one entity.

    The excerpts also have the records that are needed to find the entity of each override.
    """
    with temporary_database("the records") as database:
        index = _RowIndex(
            database, RecordInputs(records, config, clusters_optional=clusters is not None)
        )
        index.want([cluster_id, *(override.cluster_id for override in overrides)])
        named = (record for override in overrides for record in override.records or ())
        database.executemany("INSERT OR IGNORE INTO records VALUES (?, ?)", named)
        assigned = ClusterFile(clusters, config, index) if clusters else None
        return RecordFile(index.excerpt(), config), assigned


class _RowIndex(ClusterFilter):
    """Indexes the ids of all rows in SQLite, to find the rows that some clusters need."""

    def __init__(self, database: sqlite3.Connection, inputs: RecordInputs) -> None:
        self._database, self._inputs = database, inputs
        database.executescript(_TABLES)
        self._files = list(inputs.files(CHUNK_ROWS, self._hold_chunks))
        self._attributes = [self._add(number, file) for number, file in enumerate(self._files)]
        database.execute(_NUMBER_MADE_IDS)

    def want(self, cluster_ids: Iterable[str]) -> None:
        """Add these clusters to those that the excerpt must cover."""
        self._database.executemany("INSERT OR IGNORE INTO clusters VALUES (?)", zip(cluster_ids))

    def excerpt(self) -> Excerpt:
        """Return all rows of every record that is needed for the wanted clusters."""
        self._database.execute(_ADD_MEMBERS)
        parts = [self._needed_rows(number, file) for number, file in enumerate(self._files)]
        return Excerpt(self._inputs, joined_rows(parts))

    def hold(self, rows: Iterable[Row]) -> Iterable[Row]:
        return Spilled(self._database, map(tuple, rows), Row._make)

    def filter_run(self, run_rows: Iterable[RunRow]) -> Iterable[RunRow]:
        """Return the needed rows of a run.

        If any record is in two clusters, the rows of one such are included, so the run is refused.
        """
        self._add_items((row[2], row[3], row[1], None, encode(row)) for row in run_rows)
        self._database.execute(_ADD_ASSIGNED_TWICE)
        return self._needed_items(RunRow)

    def filter_items(self, changes: Iterable[IdentityChange]) -> Iterable[IdentityChange]:
        """Return the needed changes, following merges in both directions.

        Every erasure is included, because it removes facts from the consensus.
        """
        erased = set()

        def row(change: IdentityChange) -> tuple[object, ...]:
            if isinstance(change, Assignment):
                return change.source, change.record_id, change.cluster_id, None, encode(change)
            if isinstance(change, Merge):
                return None, None, change.cluster_id, change.merged_into, encode(change)
            erased.add(change.cluster_id)
            return None, None, change.cluster_id, None, encode(change)

        self._add_items(map(row, changes))
        self.want(erased)
        self._database.execute(_ADD_MERGED_CLUSTERS)
        return self._needed_items(IdentityChange)

    def _add_items(self, rows: Iterable[tuple[object, ...]]) -> None:
        self._database.executemany("INSERT INTO items VALUES (?, ?, ?, ?, ?)", rows)

    def _needed_items(self, shape: Any) -> list[Any]:
        """Return the stored items about the wanted clusters and their records, in file order."""
        self._database.execute(_ADD_MEMBERS)
        decode = decoder(shape)
        return [decode(item) for (item,) in self._database.execute(_NEEDED_ITEMS)]

    def _hold_chunks(self, chunks: Iterable[RecordTable]) -> Sequence[RecordTable]:
        """Store a file's chunks in the database, and return a sequence that loads them lazily."""
        first = next(pending := iter(chunks))
        load = partial(_load, replace(first, lines=(), special={}, attributes={}))
        dumped = chain([_dump(first)], map(_dump, pending))
        return Spilled(self._database, dumped, load)

    def _add(self, number: int, file: InputFile) -> list[str]:
        """Index a file's rows, and return its attributes in the order of a whole read."""
        attributes: list[str] = []
        for chunk, table in enumerate(file.chunks):
            if (names := list(table.attributes)) != attributes:
                attributes = sorted({*attributes, *names}) if chunk else names  # JSON sorts them.
            rows, given, made = self._inputs.rows(file, table), [], []
            ids = map(cells_of, (rows.sources, rows.record_ids, rows.clusters))
            has_id = (table.column("record_id").codes != NO_CLAIM).tolist()
            for place, (source, record_id, name) in enumerate(zip(*ids, strict=True)):
                if has_id[place]:
                    given.append((number, chunk, place, source or "", record_id, name))
                else:
                    made.append((number, chunk, place, source or "", record_id.split("-")[0], name))
            self._database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", given)
            self._database.executemany("INSERT INTO made VALUES (?, ?, ?, ?, ?, ?)", made)
        return attributes

    def _needed_rows(self, number: int, file: InputFile) -> RecordRows:
        """Load and check the rows of one file that belong to the needed records."""
        blank = dict.fromkeys(self._attributes[number], FileColumn(Column.of([])))
        chunks = [replace(file.chunks[-1], lines=(), special={}, attributes=blank)]
        found = self._database.execute(_NEEDED_ROWS, [number]).fetchall()
        for chunk, in_chunk in groupby(found, key=lambda row: row[0]):
            _, places, record_ids = zip(*in_chunk, strict=True)
            chunks.append(table := file.chunks[chunk].of_rows(np.array(places)))
            table.special["record_id"] = Column.of(record_ids)
        return self._inputs.rows(file, whole_table(chunks, self._inputs.config))


def _dump(table: RecordTable) -> Any:
    """Return a table's lines and columns in a form that can be written as JSON."""

    def column(cells: Column, rows: Any = None) -> Any:
        return cells.codes.tolist(), cells.values, rows if rows is None else rows.tolist()

    special = {role: column(stored) for role, stored in table.special.items()}
    return (
        list(table.lines),
        special,
        {n: column(*stored) for n, stored in table.attributes.items()},
    )


def _load(blank: RecordTable, dumped: Any) -> RecordTable:
    """Rebuild a table from the result of `_dump`, taking its other fields from `blank`."""

    def column(codes: list[int], values: list[Any], rows: list[int] | None) -> FileColumn:
        cells = Column(np.array(codes, np.intp), values)
        return FileColumn(cells, rows if rows is None else np.array(rows, np.intp))

    lines, special, attributes = dumped
    return replace(
        blank,
        lines=lines,
        special={role: column(*stored).cells for role, stored in special.items()},
        attributes={name: column(*stored) for name, stored in attributes.items()},
    )
