"""The rows of records and clusters that bear on one entity, in memory that does not grow with them.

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
from stream_fusion.formats.record_files.cluster_files import ClusterFile, Entry, Selection
from stream_fusion.formats.record_files.inputs import InputFile, Inputs, RecordInputs
from stream_fusion.formats.record_files.record_file import Excerpt, RecordFile
from stream_fusion.formats.record_files.rows import RecordRows, joined_rows
from stream_fusion.formats.record_files.table import RecordTable, whole_table
from stream_fusion.formats.tables.file_columns import FileColumn
from stream_fusion.formats.tables.reader import CHUNK_ROWS, Row, Source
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
# A chunk has numbered only its own equal rows.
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
    """The two files, with what it takes to fuse this entity and to place the overrides."""
    with temporary_database("the records") as database:
        index = _Index(database, RecordInputs(records, config, may_wait=clusters is not None))
        index.want([cluster_id, *(each.cluster_id for each in overrides)])
        named = (record for each in overrides for record in each.records or ())
        database.executemany("INSERT OR IGNORE INTO records VALUES (?, ?)", named)
        assigned = ClusterFile(clusters, config, index) if clusters else None
        return RecordFile(index.excerpt(), config), assigned


class _Index(Selection):
    def __init__(self, database: sqlite3.Connection, inputs: RecordInputs) -> None:
        self._database, self._inputs = database, inputs
        database.executescript(_TABLES)
        self._files = list(inputs.files(CHUNK_ROWS, self._hold_chunks))
        self._attributes = [self._add(number, file) for number, file in enumerate(self._files)]
        database.execute(_NUMBER_MADE_IDS)

    def want(self, cluster_ids: Iterable[str]) -> None:
        self._database.executemany("INSERT OR IGNORE INTO clusters VALUES (?)", zip(cluster_ids))

    def excerpt(self) -> Excerpt:
        self._database.execute(_ADD_MEMBERS)
        parts = [self._needed_rows(number, file) for number, file in enumerate(self._files)]
        return Excerpt(self._inputs, joined_rows(parts))

    def hold(self, rows: Iterable[Row]) -> Iterable[Row]:
        return Spilled(self._database, map(tuple, rows), Row._make)

    def of_run(self, entries: Iterable[Entry]) -> Iterable[Entry]:
        """A record in two clusters is among them, so that the run is refused."""
        self._add_items((each[2], each[3], each[1], None, encode(each)) for each in entries)
        self._database.execute(_ADD_ASSIGNED_TWICE)
        return self._needed_items(Entry)

    def of_items(self, changes: Iterable[IdentityChange]) -> Iterable[IdentityChange]:
        """Every erasure is among them, since it takes facts from the consensus."""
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
        self._database.execute(_ADD_MEMBERS)
        decode = decoder(shape)
        return [decode(item) for (item,) in self._database.execute(_NEEDED_ITEMS)]

    def _hold_chunks(self, chunks: Iterable[RecordTable]) -> Sequence[RecordTable]:
        first = next(pending := iter(chunks))
        load = partial(_load, replace(first, lines=(), special={}, attributes={}))
        dumped = chain([_dump(first)], map(_dump, pending))
        return Spilled(self._database, dumped, load)

    def _add(self, number: int, file: InputFile) -> list[str]:
        """Returns the file's attributes, in the order that reading it whole would give."""
        attributes: list[str] = []
        for chunk, table in enumerate(file.chunks):
            if (names := list(table.attributes)) != attributes:
                attributes = sorted({*attributes, *names}) if chunk else names  # As of JSON.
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
        blank = dict.fromkeys(self._attributes[number], FileColumn(Column.of([])))
        chunks = [replace(file.chunks[-1], lines=(), special={}, attributes=blank)]
        found = self._database.execute(_NEEDED_ROWS, [number]).fetchall()
        for chunk, own in groupby(found, key=lambda row: row[0]):
            _, places, record_ids = zip(*own, strict=True)
            chunks.append(table := file.chunks[chunk].of_rows(np.array(places)))
            table.special["record_id"] = Column.of(record_ids)
        return self._inputs.rows(file, whole_table(chunks, self._inputs.config))


def _dump(table: RecordTable) -> Any:
    def column(cells: Column, rows: Any = None) -> Any:
        return cells.codes.tolist(), cells.values, rows if rows is None else rows.tolist()

    special = {role: column(own) for role, own in table.special.items()}
    return list(table.lines), special, {n: column(*own) for n, own in table.attributes.items()}


def _load(blank: RecordTable, dumped: Any) -> RecordTable:
    def column(codes: list[int], values: list[Any], rows: list[int] | None) -> FileColumn:
        cells = Column(np.array(codes, np.intp), values)
        return FileColumn(cells, rows if rows is None else np.array(rows, np.intp))

    lines, special, attributes = dumped
    return replace(
        blank,
        lines=lines,
        special={role: column(*own).cells for role, own in special.items()},
        attributes={name: column(*own) for name, own in attributes.items()},
    )
