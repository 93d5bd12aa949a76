"""Files of records, as a batch to score or as changes to send, and files of their truth."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from stream_fusion.config import Columns, Config
from stream_fusion.engine import limits
from stream_fusion.engine.latest import StandingRecord, settle_record
from stream_fusion.errors import FusionError
from stream_fusion.formats.cell_text import TimeColumn, parse_flag
from stream_fusion.formats.ids import placeholder_error, placeholders_among
from stream_fusion.formats.messages import name_field
from stream_fusion.formats.record_table import (
    CLUSTERS_APART,
    ID_COLUMNS,
    WAITS,
    RecordTable,
    read_table,
)
from stream_fusion.formats.row_ids import row_ids
from stream_fusion.formats.spreadsheet import unguard
from stream_fusion.formats.tables import GivenRows, MissingColumns, Source
from stream_fusion.formats.times import UNDATED, row_stamp
from stream_fusion.fusion.batching import RecordColumns, cells_of, recode, value_times_of
from stream_fusion.fusion.changes import RecordChange, RecordId, Since, Stamp
from stream_fusion.fusion.config_notes import unmatched_names
from stream_fusion.records.batch import NO_CLAIM, TIME, Batch, Column, Indices, Value
from stream_fusion.records.claims import Mask
from stream_fusion.records.ignored import ignored_attributes
from stream_fusion.records.names import KnownNames, name_key
from stream_fusion.values.meaning import CLEARED, NO_VALUE

Truth = dict[str, dict[str, Value]]  # Cluster id -> attribute -> the true value.

_CHUNK_ROWS = 100_000
_TOTALS = ("total", "totals", "grandtotal", "sum")
_NO_CLUSTER = "cluster_id is missing or blank. Give the entity's id, or remove the row."


def read_batch(path: Source, config: Config) -> Batch:
    """The records that stand after the file's changes."""
    return RecordFile(path, config).batch()


def read_records(path: Source, config: Config) -> Iterator[RecordChange]:
    """Each row's change, in the file's order. The whole file is checked before the first."""
    return RecordFile(path, config).changes()


class RecordFile:
    def __init__(self, path: Source, config: Config, may_wait: bool = False) -> None:
        """With `may_wait`, rows need no cluster id, as they are assigned apart."""
        table = read_table(path, config, may_wait=may_wait)
        _check_ids(table)
        _check_for_totals(table)
        times = table.parse("updated_at", TimeColumn(table.column("updated_at").values).parse)
        dates = Column(table.column("updated_at").codes, times)
        self.rows, self.notes = len(table.lines), list(table.doubts())
        self.unmatched = list(
            unmatched_names(config, table.attributes, table.column("source").values)
        )
        self.rows_without_id = int((table.column("record_id").codes == NO_CLAIM).sum())
        self._times = np.array([*times, UNDATED])[dates.codes]
        ignored = ignored_attributes(config)
        attributes = {
            name: _with_cleared(column)
            for name, column in table.attributes.items()
            if not ignored.knows(name)
        }
        self._deleted = _deletes(table)
        self.has_only_ids = not (table.attributes or self._deleted.all())
        clusters = _clusters(table, self._deleted, may_wait)
        self._records = RecordColumns(
            clusters, table.column("source"), _record_ids(table, dates), attributes
        )
        _check_for_placeholders(table, ~self._deleted, config)
        if not config.columns.record_id:
            self._check_one_kind_of_id(table)

    def batch(self, only_cluster: str | None = None) -> Batch:
        records = self._records
        updated = np.zeros(self.rows, TIME)
        updated["time"], updated["is_stated"] = self._times, self._times != UNDATED
        updated["sequence"] = np.arange(self.rows) * Since.of(_stamp(1, UNDATED)).sequence
        rows, settled = self._standing
        wanted = [only_cluster in (None, name) for name in records.clusters.values]
        live = np.array([*wanted, False])[records.clusters.codes[rows]]
        value_times = value_times_of(((each.stamp.offset, each) for each in settled), updated)
        return records.arrange(rows[live], updated, value_times)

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
        return self._records.sources.codes * self.rows + self._records.record_ids.codes

    def _check_one_kind_of_id(self, table: RecordTable) -> None:
        """From one table, Splink writes no source_dataset, and its own record_id may repeat."""
        for name, splinks in table.attributes.items():
            if name_key(name) == "uniqueid":
                _, first, of_row = np.unique(self._record_keys(), True, True)
                _require(
                    table,
                    (splinks.codes == splinks.codes[first][of_row]) | (splinks.codes == NO_CLAIM),
                    f"An earlier row has this record_id and another {name}. Say which of the two "
                    "identifies a record, with --record-column.",
                )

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
        standing: dict[int, StandingRecord] = {}
        for record, change in zip(
            record_of_row[rivals].tolist(), self._changes(rivals), strict=True
        ):
            standing[record] = settle_record(standing.get(record), change)
        settled = [record.change for record in standing.values()]
        rows = np.array([change.stamp.offset for change in settled], np.intp)
        return np.append(np.flatnonzero(is_alone), rows), settled

    def changes(self) -> Iterator[RecordChange]:
        return self._changes(np.arange(self.rows))

    def _changes(self, rows: Indices) -> Iterator[RecordChange]:
        records = self._records
        names = list(records.attributes)
        columns = records.clusters, records.sources, records.record_ids
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = rows[start : start + _CHUNK_ROWS]
            cells = [cells_of(column, chunk) for column in (*columns, *records.attributes.values())]
            numbers = chunk.tolist(), self._times[chunk].tolist(), self._deleted[chunk].tolist()
            listed = zip(*numbers, *cells, strict=True)
            for row, time, is_delete, cluster_id, source, record_id, *claims in listed:
                filled = () if is_delete else zip(names, claims, strict=True)
                values = {name: value for name, value in filled if value is not None}
                ids, is_blank = (source or "", record_id, cluster_id), not (values or is_delete)
                yield RecordChange(_stamp(row, time), *ids, values, is_blank=is_blank)


def _with_cleared(column: Column) -> Column:
    if NO_VALUE not in column.values:
        return column
    return recode(
        column.codes, [CLEARED if value == NO_VALUE else value for value in column.values]
    )


def _stamp(row: int, time: int) -> Stamp:
    return row_stamp(row, None if time == UNDATED else time)


def read_truth(path: Source, config: Config, attributes: Iterable[str] | None = None) -> Truth:
    """The true values of these attributes, or of all. A blank cell is unknown; a later row wins."""
    table = _truth_table(path, config)
    columns = table.attributes
    if attributes is not None:
        wanted = list(attributes)
        named = zip(KnownNames(wanted).header(list(columns)), columns.values(), strict=True)
        columns = {name: column for name, column in named if name in wanted}
        if not columns:
            raise FusionError(
                f"{path}: none of its columns is an attribute of the records. "
                f"Name them as in the records: {', '.join(map(repr, wanted))}."
            )
    _require(table, table.column("cluster_id").codes != NO_CLAIM, _NO_CLUSTER)
    cluster_ids = list(map(unguard, cells_of(table.column("cluster_id"))))
    truth: Truth = {}
    for name, column in columns.items():
        for cluster_id, value in zip(cluster_ids, cells_of(column), strict=True):
            if value is not None:
                truth.setdefault(cluster_id, {})[name] = unguard(value)
    return truth


def _truth_table(path: Source, config: Config) -> RecordTable:
    """Its ids are under the records' name for them or, as we export them, under cluster_id."""
    named = Config(columns=Columns(cluster_id=config.columns.cluster_id))
    try:
        return read_table(path, named, ["cluster_id"])
    except MissingColumns:
        if isinstance(path, GivenRows):  # They cannot be read twice.
            raise
        return read_table(path, Config(), ["cluster_id"])


def _check_ids(table: RecordTable) -> None:
    for role in ID_COLUMNS:
        if max(map(len, table.column(role).values), default=0) > limits.NAME_LENGTH:
            table.parse(role, partial(_checked_id, role))


def _checked_id(role: str, value: str) -> str:
    return name_field({role: value}, role)


def _check_for_placeholders(table: RecordTable, live: Mask, config: Config) -> None:
    """A delete may name any id: it takes away what an earlier release let in."""
    for role in "cluster_id", "record_id":
        column = table.column(role)
        if doubtful := placeholders_among(column.values, config.real_ids):
            is_doubtful = np.array([*(value in doubtful for value in column.values), False])
            if (rows := np.flatnonzero(is_doubtful[column.codes] & live)).size:
                error = placeholder_error(role, column.values[column.codes[rows[0]]])
                raise table.error(int(rows[0]), str(error))


def _check_for_totals(table: RecordTable) -> None:
    clusters = table.column("cluster_id")
    if len(table.lines) > 1 and (last := clusters.codes[-1]) != NO_CLAIM:
        alone = last not in clusters.codes[:-1]
        sourced = table.column("source").codes[-1] != NO_CLAIM
        if alone and not sourced and name_key(clusters.values[last]).rstrip(":") in _TOTALS:
            raise table.error(
                -1, "This looks like a row of totals. Remove it or, if it is a record, move it up."
            )


def _deletes(table: RecordTable) -> Mask:
    flags = table.parse("deleted", lambda cell: parse_flag(cell, "deleted"))
    deleted: Mask = np.array([*flags, False])[table.column("deleted").codes]
    return deleted


def _clusters(table: RecordTable, deleted: Mask, may_wait: bool) -> Column:
    """Each row's cluster; none for a delete, or for a record that waits to be assigned."""
    clusters = table.column("cluster_id")
    has_cluster = clusters.codes != NO_CLAIM
    waits = may_wait | (table.column(WAITS).codes != NO_CLAIM)
    _require(table, deleted | waits | has_cluster, f"{_NO_CLUSTER} {CLUSTERS_APART}")
    identified = table.column("record_id").codes != NO_CLAIM
    _require(table, ~deleted | identified, "A delete needs the record_id of its record. Give it.")
    _require(table, has_cluster | identified, "A row without a cluster needs a record_id. Give it.")
    return replace(clusters, codes=np.where(deleted, NO_CLAIM, clusters.codes))


def _record_ids(table: RecordTable, dates: Column) -> Column:
    given = table.column("record_id")
    missing = np.flatnonzero(given.codes == NO_CLAIM)
    if not len(missing):
        return given
    content = [(name_key(name), column) for name, column in table.attributes.items()]
    content += [(role, table.column(role)) for role in ("cluster_id", "source")]
    made = row_ids([*content, ("updated_at", dates)], missing)
    if not given.values:
        return made
    codes: Indices = given.codes.copy()
    codes[missing] = made.codes + len(given.values)
    return recode(codes, given.values + made.values)


def _require(table: RecordTable, holds: Mask, problem: str) -> None:
    if not holds.all():
        raise table.error(int(np.argmin(holds)), problem)
