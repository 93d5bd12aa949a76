"""Read files of records, either as a batch to score or as changes to send."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np

from stream_fusion.core import limits
from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.core.group_index import GroupIndex, Indices
from stream_fusion.core.names import KnownNames
from stream_fusion.engine.state.latest import CurrentRecord, apply_record_change
from stream_fusion.formats.messages.times import UNDATED, row_stamp
from stream_fusion.formats.record_files.checked_rows import RecordRows, record_keys
from stream_fusion.formats.record_files.inputs import Inputs, RecordInputs
from stream_fusion.formats.tables.file_columns import FileColumn, is_sparse
from stream_fusion.fusion.batching import RecordColumns, cells_of, history_of
from stream_fusion.fusion.changes import RecordChange, RecordId, Stamp, ValueTimestamp
from stream_fusion.fusion.config_notes import unmatched_settings
from stream_fusion.fusion.unmatched_ignores import unmatched_ignores
from stream_fusion.records.batch import NO_CLAIM, TIME, Batch, Column, SparseCells
from stream_fusion.records.config_lookup import named_attributes
from stream_fusion.records.ignored import IgnoredClaims
from stream_fusion.records.model import RecordModel
from stream_fusion.values.meaning import CLEARED, NO_VALUE, Value

MOST_LEARNED = 64  # The attributes to learn, if there are more than a cluster may have.
_CHUNK_ROWS = 100_000


def read_batch(path: Inputs, config: Config) -> Batch:
    """Return the records that are current after all the changes in the files."""
    return RecordFile(path, config).batch()


def read_records(path: Inputs, config: Config) -> Iterator[RecordChange]:
    """Check the files whole, and then return each row's change in file order."""
    return RecordFile(path, config).changes()


def learnable(counts: Mapping[str, int], named: KnownNames) -> set[str]:
    """Choose the attributes that a model should learn, given each one's number of cells.

    If there are more than a cluster may have, only the commonest and the `named` ones are chosen.
    """
    if len(counts) <= limits.ATTRIBUTES:
        return set(counts)
    commonest = sorted(counts, key=lambda name: (-counts[name], name))[:MOST_LEARNED]
    return {*commonest, *filter(named.knows, counts)}


class Excerpt(NamedTuple):
    """Holds all rows of some records, with the inputs that they were read from."""

    inputs: RecordInputs
    rows: RecordRows


class RecordFile:
    """Holds the rows of one or more tables of records, concatenated in order."""

    def __init__(
        self, path: Inputs | Excerpt, config: Config, clusters_optional: bool = False
    ) -> None:
        """Read and check the files.

        With `clusters_optional`, rows need no cluster id, because one is assigned separately.
        """
        if not isinstance(path, Excerpt):
            path = Excerpt(inputs := RecordInputs(path, config, clusters_optional), inputs.read())
        self._config, self.inputs = config, path.inputs
        clusters, sources, record_ids, self._times, self._deleted, given = path.rows
        self.rows, self.notes = len(self._times), self.inputs.notes
        ignored = IgnoredClaims.of(config)
        by_source = _attributes_by_source(ignored, sources, given)
        ignores = list(unmatched_ignores(config, given, self.inputs.sources, by_source))
        self.misspelled_ignores = [str(found) for found in ignores if found.close_names]
        others = unmatched_settings(config, given, self.inputs.sources)
        self.unmatched = [*map(str, ignores), *others]
        columns = {
            name: _mark_cleared(column)
            for name, column in given.items()
            if not ignored.has_attribute(name)
        }
        self.attributes = sorted(columns)
        self._sparse, filled = None, (c.cells.codes != NO_CLAIM for c in columns.values())
        if is_sparse(len(columns), self.rows, sum(map(np.count_nonzero, filled))):
            self._sparse = SparseCells.of({n: c.filled() for n, c in columns.items()}, self.rows)
        dense = {} if self._sparse else {name: c.dense(self.rows) for name, c in columns.items()}
        self._records = RecordColumns(clusters, sources, record_ids, dense)

    def batch(self, model: RecordModel | None = None) -> Batch:
        """Return the current records, with the attributes that training or the model uses."""
        counts = self._sparse.counts() if self._sparse else {}
        dense = learnable(counts, named_attributes(self._config, model.attributes if model else ()))
        return replace(self.whole(dense), sparse=None)

    def cluster(self, cluster_id: str) -> Batch:
        """Return a batch with only this cluster, or an empty one if it does not exist."""
        rows = self._live_rows(cluster_id)
        used = self._sparse.of_rows(rows).counts() if self._sparse else {}
        return replace(
            self._batch(rows, {name for name, count in used.items() if count}), sparse=None
        )

    def whole(self, dense: Collection[str]) -> Batch:
        """Return the current records with all attributes, of which at least `dense` are columns."""
        return self._batch(self._live_rows(), dense)

    def _batch(self, rows: Indices, dense: Collection[str]) -> Batch:
        """Build the result of `whole` for these rows only."""
        updated = np.zeros(self.rows, TIME)
        updated["time"], updated["is_stated"] = self._times, self._times != UNDATED
        updated["sequence"] = np.arange(self.rows) * ValueTimestamp.of(_stamp(1, UNDATED)).sequence
        records, merged = self._records, self._current[1]
        if self._sparse:
            self._check_attributes(self._sparse, rows)
            columns, rest = self._sparse.columns(dense), self._sparse.without(dense)
            records = replace(records, attributes=columns, sparse=rest)
        changes = ((change.stamp.offset, change) for change in merged)
        history = history_of(changes, updated, dense if self._sparse else None)
        return records.arrange(rows, updated, history)

    def _live_rows(self, only_cluster: str | None = None) -> Indices:
        """Return the current rows that are in any cluster, or in `only_cluster`."""
        clusters, (rows, _) = self._records.clusters, self._current
        wanted = [only_cluster in (None, name) for name in clusters.values]
        live: Indices = rows[np.array([*wanted, False])[clusters.codes[rows]]]
        return live

    def _check_attributes(self, sparse: SparseCells, rows: Indices) -> None:
        """Raise an error if a cluster has more attributes than the limit."""
        clusters, cells, width = self._records.clusters, sparse.of_rows(rows), len(self.attributes)
        pairs = np.unique(clusters.codes[rows][cells.rows] * width + cells.attributes.codes)
        if (counts := np.bincount(pairs // width, minlength=1)).max() > limits.ATTRIBUTES:
            raise FusionError(
                f"{self.inputs.name}: the cluster {clusters.values[counts.argmax()]!r} has "
                f"{counts.max():,} attributes, and may have {limits.ATTRIBUTES}. Ignore some "
                "columns, or split it."
            )

    def clusters(self) -> dict[RecordId, str | None]:
        """Return the cluster id of each record that is not deleted, or None if it has none."""
        rows = self._existing_rows()
        return dict(zip(self._ids(rows), cells_of(self._records.clusters, rows), strict=True))

    def sources(self) -> set[str]:
        """Return the names of the sources, with "" if any row has no source."""
        sources = self._records.sources
        return {*sources.values, *([""] if (sources.codes == NO_CLAIM).any() else [])}

    def assign(self, clusters: Mapping[RecordId, str | None]) -> None:
        """Replace the cluster ids of all records. A record that is not listed gets none."""
        rows = self._existing_rows()
        assigned = Column.of([clusters.get(record) for record in self._ids(rows)])
        codes = np.full(self.rows, NO_CLAIM)
        codes[rows] = assigned.codes
        self._records = replace(self._records, clusters=Column(codes, assigned.values))

    def count_unclustered(self) -> int:
        """Count the records that exist but are in no cluster."""
        return int((self._records.clusters.codes[self._existing_rows()] == NO_CLAIM).sum())

    def _existing_rows(self) -> Indices:
        """Return the current row of each record that is not deleted."""
        rows, _ = self._current
        return rows[~self._deleted[rows]]

    def _ids(self, rows: Indices) -> Iterator[RecordId]:
        sources = (source or "" for source in cells_of(self._records.sources, rows))
        return zip(sources, cells_of(self._records.record_ids, rows), strict=True)

    def count_unmatched_deletes(self) -> int:
        """Count the deletes of records for which the files have nothing but deletes."""
        is_delete = self._deleted
        if not is_delete.any():
            return 0
        keys = self._record_keys()
        return int((~np.isin(keys[is_delete], keys[~is_delete])).sum())

    def _record_keys(self) -> Indices:
        return record_keys(self._records.sources, self._records.record_ids)

    @cached_property
    def _current(self) -> tuple[Indices, list[RecordChange]]:
        """Return the current rows, and a merged change for each record with several rows."""
        records = self._records
        if len(records.record_ids.values) == self.rows:
            return np.arange(self.rows), []
        by_record = GroupIndex.by(self._record_keys())
        is_alone = by_record.count()[by_record.of] == 1
        repeated = (~is_alone).nonzero()[0]
        current: dict[int, CurrentRecord] = {}
        for record, change in zip(
            by_record.of[repeated].tolist(), self._changes(repeated), strict=True
        ):
            current[record] = apply_record_change(current.get(record), change)
        merged = [record.change for record in current.values()]
        rows = np.array([change.stamp.offset for change in merged], np.intp)
        return np.concatenate((is_alone.nonzero()[0], rows)), merged

    def changes(self) -> Iterator[RecordChange]:
        """Return each row's change, in file order."""
        if self._sparse:
            self._check_attributes(self._sparse, self._live_rows())
        return self._changes(np.arange(self.rows))

    def _changes(self, rows: Indices) -> Iterator[RecordChange]:
        """Yield the change of each of these rows, decoding one chunk of rows at a time."""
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
        """Return the values of each of these rows by attribute, without the blank cells."""
        if self._sparse:
            return self._sparse.of_rows(rows).records()
        names = list(self._records.attributes)
        cells = [cells_of(column, rows) for column in self._records.attributes.values()]
        return (
            {name: value for name, value in zip(names, claims, strict=True) if value is not None}
            for claims in (zip(*cells, strict=True) if cells else repeat((), len(rows)))
        )


def _attributes_by_source(
    ignored: IgnoredClaims, sources: Column, columns: Mapping[str, FileColumn]
) -> dict[str, set[str]]:
    """Return the attributes with a value, for each source that has some of them ignored."""
    codes = {
        name: code for code, name in enumerate(sources.values) if ignored.has_some_claims_of(name)
    }
    found: dict[str, set[str]] = {name: set() for name in codes}
    for attribute, column in columns.items() if codes else ():
        present = set(np.unique(sources.codes[column.filled()[0]]).tolist())
        for name in (name for name, code in codes.items() if code in present):
            found[name].add(attribute)
    return found


def _mark_cleared(column: FileColumn) -> FileColumn:
    """Replace the text that means "no value" in a file with the engine's `CLEARED` marker."""
    codes, values = column.cells.codes, column.cells.values
    if NO_VALUE not in values:
        return column
    return column._replace(
        cells=Column.recoded(codes, [CLEARED if v == NO_VALUE else v for v in values])
    )


def _stamp(row: int, time: int) -> Stamp:
    return row_stamp(row, None if time == UNDATED else time)
