"""The files that a command takes as its records, each checked, and then joined end to end."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_fusion.config import Config, FileConfig
from stream_fusion.engine import limits
from stream_fusion.errors import FusionError
from stream_fusion.formats.cell_text import TimeColumn, parse_flag
from stream_fusion.formats.file_columns import FileColumn, end_to_end
from stream_fusion.formats.file_names import STANDARD_STREAM, name_of, plain_name
from stream_fusion.formats.ids import placeholder_error, placeholders_among
from stream_fusion.formats.record_layout import ID_COLUMNS
from stream_fusion.formats.record_table import (
    CLUSTERS_APART,
    WAITS,
    RecordTable,
    id_text,
    read_table,
)
from stream_fusion.formats.row_ids import row_ids
from stream_fusion.formats.tables import Source
from stream_fusion.formats.times import UNDATED
from stream_fusion.fusion.batching import recode
from stream_fusion.fusion.config_notes import listed
from stream_fusion.fusion.unknown_attributes import close_name
from stream_fusion.records.batch import NO_CLAIM, Column, Indices
from stream_fusion.records.claims import Mask
from stream_fusion.records.names import KnownNames, name_key

NO_CLUSTER = "cluster_id is missing or blank. Give the entity's id, or remove the row."
_TOTALS = ("total", "totals", "grandtotal", "sum")


@dataclass(frozen=True)
class Named:
    """A table, with the name of its source."""

    source: str
    table: Source


Inputs = Source | Sequence[Source | Named]


class RecordRows(NamedTuple):
    """A row without a cluster is a delete, or waits for one."""

    clusters: Column
    sources: Column
    record_ids: Column
    times: Indices
    deleted: Mask
    attributes: Mapping[str, FileColumn]


class RecordInputs:
    def __init__(self, inputs: Inputs, config: Config, may_wait: bool) -> None:
        self._config, self._may_wait = config, may_wait
        given = inputs if isinstance(inputs, Sequence) else [inputs]
        self.name = ", ".join(name_of(e.table if isinstance(e, Named) else e) for e in given)
        self.notes: list[str] = []
        self.named_by_default: list[Named] = []
        self.without_values: list[Source] = []  # Their rows would empty their records.
        self.rows_without_id = 0
        self._seen: set[str] = set()
        parts = [self._rows(self._table(each, len(given) > 1)) for each in given]
        self.rows = parts[0] if len(parts) == 1 else _joined(parts)
        self.notes += _alike_sources(self.rows.sources)
        self._check_ignored(self.name, config.columns.ignore, self._seen)

    def _table(self, given: Source | Named, is_of_several: bool) -> RecordTable:
        path, files = given.table if isinstance(given, Named) else given, self._config.files
        known, source = KnownNames(files), given.source if isinstance(given, Named) else None
        plain = plain_name(path) if isinstance(path, Path) and path != STANDARD_STREAM else None
        if not source and plain and known.knows(plain):
            source = known.usual(plain)
        own = files.get(known.usual(source or ""), FileConfig())
        table = read_table(
            path, self._config, may_wait=self._may_wait, own=own, is_named=bool(source)
        )
        self._seen |= table.header
        self._check_ignored(name_of(path), own.ignore, table.header)
        _check_ids(table)
        _check_for_totals(table)
        if not source and is_of_several and not table.column("source").values and table.lines:
            source = plain or name_of(path)
            if alike := [each.table for each in self.named_by_default if each.source == source]:
                raise FusionError(
                    f"{name_of(alike[0])} and {name_of(path)} have no source column, and would "
                    f"both be the source {source!r}. Give each as SOURCE=FILE."
                )
            self.named_by_default.append(Named(source, path))
            self.notes.append(f"{name_of(path)} has no source column, so its source is {source!r}.")
        if source and not own.source:
            table = _with_source(table, source)
        where = f"{name_of(path)}: " * is_of_several
        self.notes += (where + note for note in table.doubts())
        return table

    def _rows(self, table: RecordTable) -> RecordRows:
        times = table.parse("updated_at", TimeColumn(table.column("updated_at").values).parse)
        dates, deleted = Column(table.column("updated_at").codes, times), _deletes(table)
        self.rows_without_id += int((table.column("record_id").codes == NO_CLAIM).sum())
        if not (table.attributes or deleted.all()):
            self.without_values.append(table.path)
        record_ids = _record_ids(table, dates)  # Of the cells as they are written.
        table = table.unguarded()
        clusters = _clusters(table, deleted, self._may_wait)
        _check_for_placeholders(table, ~deleted, self._config)
        if not table.names_its_record_id:
            _check_one_kind_of_id(table, record_ids)
        row_times = np.array([*times, UNDATED])[dates.codes]
        sources = table.column("source")
        return RecordRows(clusters, sources, record_ids, row_times, deleted, table.attributes)

    def _check_ignored(self, place: str, ignored: Sequence[str], header: set[str]) -> None:
        """A misspelled name would let in just what was to stay out."""
        present, left_out = KnownNames(header), KnownNames(ignored)
        if absent := [name for name in ignored if header and not present.knows(name)]:
            read = [name for name in header if not left_out.knows(name)]
            for name in absent:
                if close := close_name(name, read):
                    raise FusionError(
                        f"{place}: no column is named {name!r}, which is to be ignored. Did you "
                        f"mean {close!r}?"
                    )
            self.notes.append(f"{place}: found no column {listed(absent)} to ignore.")


def _with_source(table: RecordTable, source: str) -> RecordTable:
    if others := set(table.column("source").values) - {source}:
        raise FusionError(
            f"{name_of(table.path)}: its source is to be {source!r}, but its source column has "
            f"{min(others)!r}. Ignore or rename that column; or, if it does hold the sources, set "
            f"`source` to its name under [files.{source}] in the config."
        )
    if len(source) > limits.NAME_LENGTH:
        raise FusionError(f"A source's name is over {limits.NAME_LENGTH} characters. Shorten it.")
    column = Column(np.zeros(len(table.lines), np.intp), [source])
    return replace(table, special=table.special | {"source": column})


def _joined(parts: list[RecordRows]) -> RecordRows:
    """An attribute is spelled as in the first file that has it."""
    lengths = [len(part.times) for part in parts]
    names = KnownNames([], chain.from_iterable(part.attributes for part in parts))
    attributes = [
        dict(zip(names.header(list(part.attributes)), part.attributes.values(), strict=True))
        for part in parts
    ]
    ids = [dict(zip(ID_COLUMNS, map(FileColumn, part[:3]), strict=True)) for part in parts]
    clusters, sources, record_ids = (
        c.dense(sum(lengths)) for c in end_to_end(ids, lengths).values()
    )
    times = np.concatenate([part.times for part in parts])
    deleted = np.concatenate([part.deleted for part in parts])
    return RecordRows(
        clusters, sources, record_ids, times, deleted, end_to_end(attributes, lengths)
    )


def _alike_sources(sources: Column) -> Iterator[str]:
    first: dict[str, str] = {}
    for source in sources.values:
        if (other := first.setdefault(name_key(source), source)) != source:
            yield (
                f"{other!r} and {source!r} count as two sources, and do not replace or delete "
                "each other's records. If they are one, spell it one way."
            )
            return


def record_keys(sources: Column, record_ids: Column) -> Indices:
    return sources.codes * len(sources.codes) + record_ids.codes


def _check_one_kind_of_id(table: RecordTable, record_ids: Column) -> None:
    """From one table, Splink writes no source_dataset, and its own record_id may repeat."""
    for name, column in table.attributes.items():
        if name_key(name) == "uniqueid":
            splinks = column.dense(len(table.lines)).codes
            _, first, of_row = np.unique(
                record_keys(table.column("source"), record_ids), True, True
            )
            table.require(
                (splinks == splinks[first][of_row]) | (splinks == NO_CLAIM),
                f"An earlier row has this record_id and another {name}. Say which of the two "
                "identifies a record, with --record-column.",
            )


def _check_ids(table: RecordTable) -> None:
    for role in ID_COLUMNS:
        if max(map(len, table.column(role).values), default=0) > limits.NAME_LENGTH:
            table.parse(role, partial(id_text, role))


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
    table.require(deleted | waits | has_cluster, f"{NO_CLUSTER} {CLUSTERS_APART}")
    identified = table.column("record_id").codes != NO_CLAIM
    table.require(~deleted | identified, "A delete needs the record_id of its record. Give it.")
    table.require(has_cluster | identified, "A row without a cluster needs a record_id. Give it.")
    return replace(clusters, codes=np.where(deleted, NO_CLAIM, clusters.codes))


def _record_ids(table: RecordTable, dates: Column) -> Column:
    given = table.column("record_id")
    missing = np.flatnonzero(given.codes == NO_CLAIM)
    if not len(missing):
        return given
    content = [(name_key(name), column) for name, column in table.attributes.items()]
    content += [(role, FileColumn(table.column(role))) for role in ("cluster_id", "source")]
    made = row_ids([*content, ("updated_at", FileColumn(dates))], len(table.lines), missing)
    if not given.values:
        return made
    codes: Indices = given.codes.copy()
    codes[missing] = made.codes + len(given.values)
    return recode(codes, given.values + made.values)
