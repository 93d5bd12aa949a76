"""Read a records file of any format into columns, whole or in chunks of rows."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice

import numpy as np

from stream_fusion.core import limits
from stream_fusion.core.config import Config, FileConfig
from stream_fusion.core.json_codec import as_text
from stream_fusion.core.names import KnownNames
from stream_fusion.formats.io.file_names import at_line, name_of
from stream_fusion.formats.messages.input_items import check_values, name_field, values_of
from stream_fusion.formats.record_files.column_roles import ID_COLUMNS, USUAL_NAMES, ColumnRoles
from stream_fusion.formats.record_files.record_table import (
    CLUSTERS_APART,
    WAITS,
    RecordTable,
    id_text,
)
from stream_fusion.formats.tables.file_columns import file_columns_of
from stream_fusion.formats.tables.headers import MissingColumns
from stream_fusion.formats.tables.reader import Source, open_table
from stream_fusion.formats.tables.table import Row, Table, in_chunks
from stream_fusion.fusion.batching import columns_of
from stream_fusion.records.batch import NO_CLAIM, Column
from stream_fusion.values.meaning import NO_VALUE

_HEADERS = 4096  # This bounds a cache, since nearly every sparse row has different fields.
_MOST_BYTES_PER_CHARACTER = 6  # In JSON, as in \u0001.


def read_chunks(
    path: Source,
    config: Config,
    roles: Collection[str] = USUAL_NAMES,
    clusters_optional: bool = False,
    file_config: FileConfig | None = None,
    is_named: bool = False,
    most_rows: int | None = None,
) -> Iterator[RecordTable]:
    """Yield a file's rows as tables, checking each row against the limits of a message.

    `roles` are the special columns to look for. With `is_named`, the file's source is known without
    a column. Only an empty file yields an empty chunk.
    """
    file_config = file_config or FileConfig()
    column_roles = ColumnRoles(config, roles, file_config)
    ids = list(column_roles.headers_for(*["record_id"] * clusters_optional, "cluster_id"))
    present, last = set[str](), None
    try:
        with open_table(path, ids, any_one=True) as source:
            for chunk in _chunks(path, source, column_roles, most_rows):
                present.update(chunk.special)
                chunk = replace(
                    chunk,
                    header=column_roles.seen,
                    names_its_record_id="record_id" in column_roles.chosen,
                )
                if chunk.lines or not (last and last.lines):
                    last = chunk
                if chunk.lines:
                    yield chunk
    except MissingColumns as error:
        if clusters_optional:
            raise MissingColumns(f"{error} Name the records' ids with --record-column.") from None
        remedy = "If the entity's id has another name, give it with --cluster-column."
        apart = f" {CLUSTERS_APART}" if "record_id" in roles else ""
        raise MissingColumns(f"{error} {remedy}{apart}") from None
    assert last
    if not last.lines:
        yield last
        return
    optional = {"cluster_id": clusters_optional, "source": is_named and not file_config.source}
    absent = [
        (r, n) for r, n in column_roles.chosen.items() if r not in present and not optional.get(r)
    ]
    seen = KnownNames(column_roles.seen)
    absent += [(ours, name) for name, ours in file_config.rename.items() if not seen.knows(name)]
    for role, name in absent:
        found = ", ".join(map(repr, islice(last.attributes, limits.ATTRIBUTES)))
        raise MissingColumns(
            f"{name_of(path)}: no column is named {name!r}. For {role}, pick from {found}."
        )


def _chunks(
    path: Source,
    source: Table | Iterator[Row],
    column_roles: ColumnRoles,
    most_rows: int | None,
) -> Iterator[RecordTable]:
    """Yield the chunks of an open table, with the reader that suits its form."""
    if isinstance(source, Table):
        if source.is_text or "values" not in source.header:  # Else it has the topic's form.
            yield from _from_table(path, source, column_roles, most_rows)
            return
        source = source.rows()
    yield from (_from_json(path, items, column_roles) for items in in_chunks(source, most_rows))


def _from_table(
    path: Source, given: Table, column_roles: ColumnRoles, most_rows: int | None
) -> Iterator[RecordTable]:
    """Yield a table's chunks with their columns sorted into roles, and their ids as text."""
    with at_line(path, given.header_line):
        special, attributes = column_roles.split([name for name in given.header if name])
        for name in attributes:
            check_values({name: None})
    for lines, columns in given.chunks([*special.values(), *attributes.values()], most_rows):
        table = RecordTable(
            path,
            lines,
            {role: columns[name].dense(len(lines)) for role, name in special.items()},
            {attribute: columns[name] for attribute, name in attributes.items()},
            given.is_text,
        )
        for role in table.special.keys() & ID_COLUMNS:
            if not (table.is_text or set(map(type, table.special[role].values)) <= {str}):
                texts = table.parse(role, partial(id_text, role))
                table.special[role] = Column.recoded(table.special[role].codes, texts)
        _check_sizes(table)
        yield table


def _check_sizes(table: RecordTable) -> None:
    """Raise an error if a row exceeds the limits of a message.

    Sizes are estimated first, so that only the few rows that could be too large get the full check.
    """
    characters, cells = np.zeros((2, len(table.lines)), int)
    for name, column in table.attributes.items():
        codes, values = column.cells.codes, column.cells.values
        lengths = np.array([*map(len if table.is_text else _length, values), 0]) + len(name) + 1
        characters[column.at] += lengths[codes]
        if len(table.attributes) > limits.ATTRIBUTES:
            cells[column.at] += codes != NO_CLAIM
    large = characters * _MOST_BYTES_PER_CHARACTER >= limits.RECORD_BYTES
    for row in np.flatnonzero(large | (cells > limits.ATTRIBUTES)).tolist():
        found = ((name, column.cell(row)) for name, column in table.attributes.items())
        with at_line(table.path, table.lines[row]):
            check_values({name: cell for name, cell in found if cell is not None})


def _length(value: object) -> int:
    """Return a value's length as text, or the size limit if it may nest too deeply."""
    text = as_text(value)
    may_be_deep = text is not value and text.count("[") + text.count("{") > limits.NESTING
    return limits.RECORD_BYTES if may_be_deep else len(text)


def _from_json(path: Source, rows: Iterator[Row], column_roles: ColumnRoles) -> RecordTable:
    """Build a table from JSON rows, which are flat or have `values` as on the topic."""
    lines, specials, records = [], [], []
    split = lru_cache(_HEADERS)(column_roles.split)
    for line, item in rows:
        with at_line(path, line):
            special, attributes = split(tuple(item))
            cells = {role: item[name] for role, name in special.items()}
            if isinstance(item.get("values"), dict):
                values = values_of(item, cleared_as=NO_VALUE)
                if column_roles.is_mapped:
                    values = {
                        ours: values[n] for ours, n in column_roles.mapped(list(values)).items()
                    }
            else:
                values = {attribute: item[name] for attribute, name in attributes.items()}
            if len(values) > limits.ATTRIBUTES:  # An export may spell out its nulls.
                values = {name: value for name, value in values.items() if value not in (None, "")}
            check_values(values)
            for role in ID_COLUMNS:
                if not isinstance(cells.get(role), str | None):
                    cells[role] = name_field(cells, role)
        if cells.get("cluster_id", "") is None:
            cells[WAITS] = WAITS
        lines.append(line)
        specials.append(cells)
        records.append(values)
    return RecordTable(path, lines, columns_of(specials), file_columns_of(records))
