"""Reads a records file of any format into columns, whole or in chunks of rows."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, compress, count, islice
from typing import TypeVar

import numpy as np

from stream_fusion.core import limits
from stream_fusion.core.config import Config, FileConfig
from stream_fusion.core.json_codec import as_text
from stream_fusion.formats.io.file_names import name_of
from stream_fusion.formats.messages.input_items import check_values, name_field, values_of
from stream_fusion.formats.record_files.column_roles import ID_COLUMNS, USUAL_NAMES, ColumnRoles
from stream_fusion.formats.record_files.table import CLUSTERS_APART, WAITS, RecordTable, id_text
from stream_fusion.formats.tables.columnar import Columnar
from stream_fusion.formats.tables.file_columns import FileColumn, file_columns_of, is_sparse
from stream_fusion.formats.tables.grids import Grid, MissingColumns
from stream_fusion.formats.tables.reader import Row, Source, at_line, open_table, rows_of
from stream_fusion.fusion.batching import columns_of, recode
from stream_fusion.records.batch import NO_CLAIM, Column
from stream_fusion.records.names import KnownNames
from stream_fusion.values.meaning import NO_VALUE

_CODED_ROWS = 256  # Few enough that their cells are still in the processor's cache when coded.
_HEADERS = 4096  # In a sparse file, nearly every row has its own.
_MOST_BYTES_PER_CHARACTER = 6  # In JSON, as in \u0001.

_Rows = Iterator[tuple[int, list[str]]]
T = TypeVar("T")


def read_chunks(
    path: Source,
    config: Config,
    roles: Collection[str] = USUAL_NAMES,
    may_wait: bool = False,
    own: FileConfig | None = None,
    is_named: bool = False,
    most_rows: int | None = None,
) -> Iterator[RecordTable]:
    """The file's cells, each row within the limits of a message. `roles` are its special columns.

    With `is_named`, its source is known without a column. Only an empty file has an empty chunk.
    """
    own = own or FileConfig()
    layout = ColumnRoles(config, roles, own)
    ids = list(layout.headers_for(*["record_id"] * may_wait, "cluster_id"))
    present, last = set[str](), None
    try:
        with open_table(path, ids, any_one=True) as source:
            for chunk in _chunks(path, source, layout, most_rows):
                present.update(chunk.special)
                chunk = replace(
                    chunk, header=layout.seen, names_its_record_id="record_id" in layout.chosen
                )
                if chunk.lines or not (last and last.lines):
                    last = chunk
                if chunk.lines:
                    yield chunk
    except MissingColumns as error:
        if may_wait:
            raise MissingColumns(f"{error} Name the records' ids with --record-column.") from None
        remedy = "If the entity's id has another name, give it with --cluster-column."
        apart = f" {CLUSTERS_APART}" if "record_id" in roles else ""
        raise MissingColumns(f"{error} {remedy}{apart}") from None
    assert last
    if not last.lines:
        yield last
        return
    optional = {"cluster_id": may_wait, "source": is_named and not own.source}
    absent = [(r, n) for r, n in layout.chosen.items() if r not in present and not optional.get(r)]
    seen = KnownNames(layout.seen)
    absent += [(ours, name) for name, ours in own.rename.items() if not seen.knows(name)]
    for role, name in absent:
        found = ", ".join(map(repr, islice(last.attributes, limits.ATTRIBUTES)))
        raise MissingColumns(
            f"{name_of(path)}: no column is named {name!r}. For {role}, pick from {found}."
        )


def _chunks(
    path: Source,
    source: Grid | Columnar | Iterator[Row],
    layout: ColumnRoles,
    most_rows: int | None,
) -> Iterator[RecordTable]:
    if isinstance(source, Grid):
        for rows in _at_most(most_rows, source.rows):
            yield _from_grid(path, source._replace(rows=rows), layout)
        return
    if isinstance(source, Columnar):
        if "values" not in source.header:  # Else it has the topic's form.
            yield from _from_columns(path, source, layout, most_rows)
            return
        source = rows_of(source, source.header, source.header)
    yield from (_from_json(path, items, layout) for items in _at_most(most_rows, source))


def _at_most(count: int | None, rows: Iterator[T]) -> Iterator[Iterator[T]]:
    """One run at least. Each must be read to its end before the next."""
    yield islice(rows, count)
    for first in rows:
        yield chain([first], islice(rows, count and count - 1))


def _split(
    path: Source, line: int, header: Sequence[str], layout: ColumnRoles
) -> tuple[dict[str, str], dict[str, str]]:
    with at_line(path, line):
        special, attributes = layout.split([name for name in header if name])
        for name in attributes:
            check_values({name: None})
    return special, attributes


def _from_grid(path: Source, grid: Grid, layout: ColumnRoles) -> RecordTable:
    special, attributes = _split(path, grid.header_line, grid.header, layout)
    first = list(islice(grid.rows, _CODED_ROWS))
    filled = sum(len(cells) - cells.count("") for _, cells in first)
    code = _code_filled if is_sparse(len(attributes), len(first), filled) else _code_columns
    lines, coded = code(chain(first, grid.rows), len(grid.header))
    columns = dict(zip(grid.header, coded, strict=True))
    table = RecordTable(
        path,
        lines,
        {role: columns[name].dense(len(lines)) for role, name in special.items()},
        {attribute: columns[name] for attribute, name in attributes.items()},
        is_text=True,
    )
    _check_sizes(table)
    return table


def _code_columns(rows: _Rows, width: int) -> tuple[Sequence[int], list[FileColumn]]:
    """As `Column.of` would, but a chunk at a time: only distinct cells stay in memory."""
    lines = array("q")
    coders = [defaultdict(count().__next__, {"": NO_CLAIM}) for _ in range(width)]
    codes = [bytearray() for _ in range(width)]
    while chunk := list(islice(rows, _CODED_ROWS)):
        numbers, some = zip(*chunk, strict=True)
        lines.extend(numbers)
        for coder, coded, cells in zip(coders, codes, zip(*some, strict=True), strict=True):
            found = map(coder.__getitem__, map(str.strip, cells))
            coded.extend(np.fromiter(found, np.intp, len(cells)).data)
    return lines, [
        FileColumn(Column(np.frombuffer(coded, np.intp), list(coder)[1:]))
        for coder, coded in zip(coders, codes, strict=True)
    ]


def _code_filled(rows: _Rows, width: int) -> tuple[Sequence[int], list[FileColumn]]:
    lines, places = array("q"), list(range(width))
    filled: list[tuple[list[int], list[str]]] = [([], []) for _ in places]
    for row, (line, cells) in enumerate(rows):
        lines.append(line)
        for place in compress(places, cells):
            filled[place][0].append(row)
            filled[place][1].append(cells[place])
    return lines, [FileColumn(Column.of(cells), np.array(own, np.intp)) for own, cells in filled]


def _from_columns(
    path: Source, given: Columnar, layout: ColumnRoles, most_rows: int | None
) -> Iterator[RecordTable]:
    special, attributes = _split(path, 1, given.header, layout)
    names = [*special.values(), *attributes.values()]
    for chunk in given.chunks(names, most_rows) if most_rows else [given]:
        yield _from_typed(path, chunk, special, attributes)


def _from_typed(
    path: Source, given: Columnar, special: dict[str, str], attributes: dict[str, str]
) -> RecordTable:
    columns = list(given.columns([*special.values(), *attributes.values()]))
    is_used = np.zeros(given.length, bool)
    for column in columns:
        is_used[column.filled()[0]] = True
    if not is_used.all():  # Empty rows are skipped, as in every file.
        new_rows = np.cumsum(is_used) - 1
        columns = [
            FileColumn(cells, new_rows[rows]) for rows, cells in map(FileColumn.filled, columns)
        ]
    lines = (np.flatnonzero(is_used) + given.first_line).tolist()
    table = RecordTable(
        path,
        lines,
        {role: column.dense(len(lines)) for role, column in zip(special, columns, strict=False)},
        dict(zip(attributes, columns[len(special) :], strict=True)),
    )
    for role in table.special.keys() & ID_COLUMNS:
        if not set(map(type, table.special[role].values)) <= {str}:
            texts = table.parse(role, partial(id_text, role))
            table.special[role] = recode(table.special[role].codes, texts)
    _check_sizes(table)
    return table


def _check_sizes(table: RecordTable) -> None:
    """Puts the few rows that could be past a limit through the check that messages get."""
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
    """What may nest too deeply counts as too long."""
    text = as_text(value)
    may_be_deep = text is not value and text.count("[") + text.count("{") > limits.NESTING
    return limits.RECORD_BYTES if may_be_deep else len(text)


def _from_json(path: Source, rows: Iterator[Row], layout: ColumnRoles) -> RecordTable:
    """Rows are flat, or in the topic's form with `values`."""
    lines, specials, records = [], [], []
    split = lru_cache(_HEADERS)(layout.split)
    for line, item in rows:
        with at_line(path, line):
            special, attributes = split(tuple(item))
            cells = {role: item[name] for role, name in special.items()}
            if isinstance(item.get("values"), dict):
                values = values_of(item, cleared_as=NO_VALUE)
                if layout.is_mapped:
                    values = {ours: values[n] for ours, n in layout.mapped(list(values)).items()}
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
