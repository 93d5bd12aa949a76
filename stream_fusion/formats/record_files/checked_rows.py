"""Parse and check the ids, times and deletes in the rows of records files."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from stream_fusion.core.config import Config
from stream_fusion.core.group_index import Flags, Indices
from stream_fusion.core.names import KnownNames, name_key
from stream_fusion.formats.messages.cell_text import TimeColumn, parse_flag
from stream_fusion.formats.messages.ids import placeholder_error, placeholders_among
from stream_fusion.formats.messages.times import UNDATED, parse_plain_times
from stream_fusion.formats.record_files.column_roles import ID_COLUMNS
from stream_fusion.formats.record_files.record_table import (
    CLUSTERS_APART,
    WAITS,
    RecordTable,
)
from stream_fusion.formats.record_files.row_ids import row_ids
from stream_fusion.formats.tables.file_columns import FileColumn, end_to_end
from stream_fusion.records.batch import NO_CLAIM, Column

NO_CLUSTER = "cluster_id is missing or blank. Give the entity's id, or remove the row."


class RecordRows(NamedTuple):
    """Holds checked rows as columns. A row without a cluster is a delete, or waits for one."""

    clusters: Column
    sources: Column
    record_ids: Column
    times: Indices
    deleted: Flags
    attributes: Mapping[str, FileColumn]


def checked_rows(
    table: RecordTable,
    time_column: Callable[[], TimeColumn],
    config: Config,
    clusters_optional: bool,
) -> RecordRows:
    """Parse a table's special columns, and raise an error that names the row if one is bad."""
    times = parse_plain_times(table.column("updated_at").values)
    if times is None:
        times = table.parse("updated_at", time_column().parse)
    dates, deleted = Column(table.column("updated_at").codes, times), _deletes(table)
    record_ids = _record_ids(table, dates)  # The hash is of the cells as they are written.
    table = table.unguarded()
    clusters = _clusters(table, deleted, clusters_optional)
    _check_for_placeholders(table, ~deleted, config)
    if not table.names_its_record_id:
        _check_one_kind_of_id(table, record_ids)
    row_times = np.array([*times, UNDATED])[dates.codes]
    sources = table.column("source")
    return RecordRows(clusters, sources, record_ids, row_times, deleted, table.attributes)


def joined_rows(parts: list[RecordRows]) -> RecordRows:
    """Concatenate the rows of several files, spelling each attribute as its first file does."""
    if len(parts) == 1:
        return parts[0]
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


def record_keys(sources: Column, record_ids: Column) -> Indices:
    """Return a number for each row that is equal for the rows of the same record."""
    return sources.codes * len(sources.codes) + record_ids.codes


def _check_one_kind_of_id(table: RecordTable, record_ids: Column) -> None:
    """Raise an error if rows with the same record id differ in their `unique_id` column.

    For a single input table, Splink writes no `source_dataset`, so its output is not recognized.
    The data's own `record_id` column may then repeat across different records.
    """
    for name, column in table.attributes.items():
        if name_key(name) == "uniqueid":
            unique_ids = column.dense(len(table.lines)).codes
            _, first, of_row = np.unique(
                record_keys(table.column("source"), record_ids), True, True
            )
            table.require(
                (unique_ids == unique_ids[first][of_row]) | (unique_ids == NO_CLAIM),
                f"An earlier row has this record_id and another {name}. Say which of the two "
                "identifies a record, with --record-column.",
            )


def _check_for_placeholders(table: RecordTable, live: Flags, config: Config) -> None:
    """Raise an error if a cluster id or a record id is a placeholder, such as "NULL".

    A delete may name any id, so that it can remove a record that was once accepted as real.
    """
    for role in "cluster_id", "record_id":
        column = table.column(role)
        if placeholders := placeholders_among(column.values, config.real_ids):
            is_placeholder = np.array([*(value in placeholders for value in column.values), False])
            if (rows := np.flatnonzero(is_placeholder[column.codes] & live)).size:
                error = placeholder_error(role, column.values[column.codes[rows[0]]])
                raise table.error(int(rows[0]), str(error))


def _deletes(table: RecordTable) -> Flags:
    """Return whether each row is a delete."""
    flags = table.parse("deleted", lambda cell: parse_flag(cell, "deleted"))
    deleted: Flags = np.array([*flags, False])[table.column("deleted").codes]
    return deleted


def _clusters(table: RecordTable, deleted: Flags, clusters_optional: bool) -> Column:
    """Check that each row has the ids that it needs, and return the rows' clusters.

    A delete has no cluster, and neither has a record that waits to be assigned.
    """
    clusters = table.column("cluster_id")
    has_cluster = clusters.codes != NO_CLAIM
    waits = clusters_optional | (table.column(WAITS).codes != NO_CLAIM)
    table.require(deleted | waits | has_cluster, f"{NO_CLUSTER} {CLUSTERS_APART}")
    identified = table.column("record_id").codes != NO_CLAIM
    table.require(~deleted | identified, "A delete needs the record_id of its record. Give it.")
    table.require(has_cluster | identified, "A row without a cluster needs a record_id. Give it.")
    return replace(clusters, codes=np.where(deleted, NO_CLAIM, clusters.codes))


def _record_ids(table: RecordTable, dates: Column) -> Column:
    """Return each row's record id, generating one from the row's content where it is blank."""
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
    return Column.recoded(codes, given.values + made.values)
