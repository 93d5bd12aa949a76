"""Files of records, as a batch to score or as changes to send."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np
from msgspec import structs

from stream_fusion.core import limits
from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.core.group_index import Indices
from stream_fusion.engine.state.latest import CurrentRecord, apply_record_change
from stream_fusion.formats.messages.times import UNDATED, row_stamp
from stream_fusion.formats.record_files.inputs import Inputs, RecordInputs
from stream_fusion.formats.record_files.rows import RecordRows, record_keys
from stream_fusion.formats.tables.file_columns import FileColumn, is_sparse
from stream_fusion.fusion.batching import RecordColumns, cells_of, recode, value_times_of
from stream_fusion.fusion.changes import RecordChange, RecordId, Stamp, ValueTimestamp
from stream_fusion.fusion.config_notes import unmatched_settings
from stream_fusion.fusion.sparse import SparseCells, named_attributes
from stream_fusion.fusion.unmatched_ignores import unmatched_ignores
from stream_fusion.records.batch import NO_CLAIM, TIME, Batch, Column
from stream_fusion.records.ignored import ignored_attributes
from stream_fusion.records.model import RecordModel
from stream_fusion.records.names import KnownNames
from stream_fusion.values.meaning import CLEARED, NO_VALUE, Value

MOST_LEARNED = 64  # Of more attributes than a cluster may have.
_CHUNK_ROWS = 100_000


def read_batch(path: Inputs, config: Config) -> Batch:
    """The records that stand after the file's changes."""
    return RecordFile(path, config).batch()


def read_records(path: Inputs, config: Config) -> Iterator[RecordChange]:
    """Each row's change, in the file's order. The whole file is checked before the first."""
    return RecordFile(path, config).changes()


def learnable(counts: Mapping[str, int], named: KnownNames) -> set[str]:
    """The attributes that a model is to have, by the number of their cells."""
    if len(counts) <= limits.ATTRIBUTES:
        return set(counts)
    commonest = sorted(counts, key=lambda name: (-counts[name], name))[:MOST_LEARNED]
    return {*commonest, *filter(named.knows, counts)}


class Excerpt(NamedTuple):
    """All rows of some records, from inputs that have been read."""

    inputs: RecordInputs
    rows: RecordRows


class RecordFile:
    """One table of records, or several end to end."""

    def __init__(self, path: Inputs | Excerpt, config: Config, may_wait: bool = False) -> None:
        """With `may_wait`, rows need no cluster id, as they are assigned apart."""
        if not isinstance(path, Excerpt):
            path = Excerpt(inputs := RecordInputs(path, config, may_wait), inputs.read())
        self._config, self.inputs = config, path.inputs
        clusters, sources, record_ids, self._times, self._deleted, given = path.rows
        self.rows, self.notes = len(self._times), self.inputs.notes
        by_source = _attributes_by_source(config, sources, given)
        ignores = list(unmatched_ignores(config, given, self.inputs.sources, by_source))
        self.misspelled_ignores = [str(found) for found in ignores if found.close_names]
        others = unmatched_settings(config, given, self.inputs.sources)
        self.unmatched = [*map(str, ignores), *others]
        ignored = ignored_attributes(config)
        columns = {
            name: _with_cleared(own) for name, own in given.items() if not ignored.knows(name)
        }
        self.attributes = sorted(columns)
        self._sparse, filled = None, (c.cells.codes != NO_CLAIM for c in columns.values())
        if is_sparse(len(columns), self.rows, sum(map(np.count_nonzero, filled))):
            self._sparse = SparseCells.of({n: c.filled() for n, c in columns.items()}, self.rows)
        dense = {} if self._sparse else {name: c.dense(self.rows) for name, c in columns.items()}
        self._records = RecordColumns(clusters, sources, record_ids, dense)

    def batch(self, model: RecordModel | None = None) -> Batch:
        """With the attributes that training takes, and any that the model has."""
        counts = self._sparse.counts() if self._sparse else {}
        return self.parts(learnable(counts, named_attributes(self._config, model)))[0]

    def cluster(self, cluster_id: str) -> Batch:
        """That one alone, or nothing."""
        rows = self._live_rows(cluster_id)
        used = self._sparse.of_rows(rows).counts() if self._sparse else {}
        return self._parts(rows, {name for name, count in used.items() if count})[0]

    def parts(self, dense: Collection[str]) -> tuple[Batch, SparseCells | None]:
        """A batch with these attributes at least, and its rows' cells of any others."""
        return self._parts(self._live_rows(), dense)

    def _parts(self, rows: Indices, dense: Collection[str]) -> tuple[Batch, SparseCells | None]:
        updated = np.zeros(self.rows, TIME)
        updated["time"], updated["is_stated"] = self._times, self._times != UNDATED
        updated["sequence"] = np.arange(self.rows) * ValueTimestamp.of(_stamp(1, UNDATED)).sequence
        records, settled = self._records, self._standing[1]
        if self._sparse:
            self._check_attributes(self._sparse, rows)
            records = replace(records, attributes=self._sparse.columns(dense))
            settled = [_with_history_of(dense, each) for each in settled]
        value_times = value_times_of(((each.stamp.offset, each) for each in settled), updated)
        rest = self._sparse and self._sparse.of_rows(records.ordered(rows)).without(dense)
        return records.arrange(rows, updated, value_times), rest

    def _live_rows(self, only_cluster: str | None = None) -> Indices:
        clusters, (rows, _) = self._records.clusters, self._standing
        wanted = [only_cluster in (None, name) for name in clusters.values]
        live: Indices = rows[np.array([*wanted, False])[clusters.codes[rows]]]
        return live

    def _check_attributes(self, sparse: SparseCells, rows: Indices) -> None:
        clusters, own, width = self._records.clusters, sparse.of_rows(rows), len(self.attributes)
        pairs = np.unique(clusters.codes[rows][own.rows] * width + own.attributes.codes)
        if (counts := np.bincount(pairs // width, minlength=1)).max() > limits.ATTRIBUTES:
            raise FusionError(
                f"{self.inputs.name}: the cluster {clusters.values[counts.argmax()]!r} has "
                f"{counts.max():,} attributes, and may have {limits.ATTRIBUTES}. Ignore some "
                "columns, or split it."
            )

    def clusters(self) -> dict[RecordId, str | None]:
        """Each record that exists, with its cluster if it has one."""
        rows = self._existing_rows()
        return dict(zip(self._ids(rows), cells_of(self._records.clusters, rows), strict=True))

    def sources(self) -> set[str]:
        sources = self._records.sources
        return {*sources.values, *([""] if (sources.codes == NO_CLAIM).any() else [])}

    def assign(self, clusters: Mapping[RecordId, str | None]) -> None:
        """Gives all records these clusters in the place of their own."""
        rows = self._existing_rows()
        assigned = Column.of([clusters.get(record) for record in self._ids(rows)])
        codes = np.full(self.rows, NO_CLAIM)
        codes[rows] = assigned.codes
        self._records = replace(self._records, clusters=Column(codes, assigned.values))

    def waiting(self) -> int:
        return int((self._records.clusters.codes[self._existing_rows()] == NO_CLAIM).sum())

    def _existing_rows(self) -> Indices:
        rows, _ = self._standing
        return rows[~self._deleted[rows]]

    def _ids(self, rows: Indices) -> Iterator[RecordId]:
        sources = (source or "" for source in cells_of(self._records.sources, rows))
        return zip(sources, cells_of(self._records.record_ids, rows), strict=True)

    def idle_deletes(self) -> int:
        is_delete = self._deleted
        if not is_delete.any():
            return 0
        keys = self._record_keys()
        return int((~np.isin(keys[is_delete], keys[~is_delete])).sum())

    def _record_keys(self) -> Indices:
        return record_keys(self._records.sources, self._records.record_ids)

    @cached_property
    def _standing(self) -> tuple[Indices, list[RecordChange]]:
        """The rows that stand, and the changes of those that are not their record's only one."""
        records = self._records
        if len(records.record_ids.values) == self.rows:
            return np.arange(self.rows), []
        keys = self._record_keys()
        _, record_of_row, counts = np.unique(keys, return_inverse=True, return_counts=True)
        is_alone = counts[record_of_row] == 1
        rivals = np.flatnonzero(~is_alone)
        standing: dict[int, CurrentRecord] = {}
        for record, change in zip(
            record_of_row[rivals].tolist(), self._changes(rivals), strict=True
        ):
            standing[record] = apply_record_change(standing.get(record), change)
        settled = [record.change for record in standing.values()]
        rows = np.array([change.stamp.offset for change in settled], np.intp)
        return np.append(np.flatnonzero(is_alone), rows), settled

    def changes(self) -> Iterator[RecordChange]:
        if self._sparse:
            self._check_attributes(self._sparse, self._live_rows())
        return self._changes(np.arange(self.rows))

    def _changes(self, rows: Indices) -> Iterator[RecordChange]:
        records = self._records
        columns = records.clusters, records.sources, records.record_ids
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = rows[start : start + _CHUNK_ROWS]
            numbers = chunk.tolist(), self._times[chunk].tolist(), self._deleted[chunk].tolist()
            cells = (cells_of(column, chunk) for column in columns)
            listed = zip(*numbers, *cells, self._values(chunk), strict=True)
            for row, time, is_delete, cluster_id, source, record_id, filled in listed:
                values = {} if is_delete else filled
                ids, is_blank = (source or "", record_id, cluster_id), not (values or is_delete)
                yield RecordChange(_stamp(row, time), *ids, values, is_blank=is_blank)

    def _values(self, rows: Indices) -> Iterator[dict[str, Value]]:
        if self._sparse:
            return self._sparse.of_rows(rows).records()
        names = list(self._records.attributes)
        cells = [cells_of(column, rows) for column in self._records.attributes.values()]
        return (
            {name: value for name, value in zip(names, claims, strict=True) if value is not None}
            for claims in (zip(*cells, strict=True) if cells else repeat((), len(rows)))
        )


def _attributes_by_source(
    config: Config, sources: Column, columns: Mapping[str, FileColumn]
) -> dict[str, set[str]]:
    """Return the attributes with a value, for each source that has some of them ignored."""
    wanted = KnownNames(
        name for name, source in config.sources.items() if not isinstance(source.ignore, bool)
    )
    codes = {name: code for code, name in enumerate(sources.values) if wanted.knows(name)}
    found: dict[str, set[str]] = {name: set() for name in codes}
    for attribute, column in columns.items() if codes else ():
        present = set(np.unique(sources.codes[column.filled()[0]]).tolist())
        for name in (name for name, code in codes.items() if code in present):
            found[name].add(attribute)
    return found


def _with_history_of(attributes: Collection[str], change: RecordChange) -> RecordChange:
    history = {name: since for name, since in (change.history or {}).items() if name in attributes}
    return structs.replace(change, history=history)


def _with_cleared(column: FileColumn) -> FileColumn:
    codes, values = column.cells.codes, column.cells.values
    if NO_VALUE not in values:
        return column
    return column._replace(cells=recode(codes, [CLEARED if v == NO_VALUE else v for v in values]))


def _stamp(row: int, time: int) -> Stamp:
    return row_stamp(row, None if time == UNDATED else time)
