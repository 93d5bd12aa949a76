"""A records file in columns, with its special columns told from its attributes."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import chain, compress, count, islice
from typing import Any, TypeVar

import numpy as np

from stream_fusion.config import Config, FileConfig
from stream_fusion.engine import limits
from stream_fusion.errors import FusionError, InvalidItem
from stream_fusion.formats.columnar import Columnar
from stream_fusion.formats.file_columns import FileColumn, file_columns_of, is_sparse
from stream_fusion.formats.file_names import name_of
from stream_fusion.formats.messages import check_values, name_field, values_of
from stream_fusion.formats.record_layout import ID_COLUMNS, USUAL_NAMES, Layout
from stream_fusion.formats.spreadsheet import unguard
from stream_fusion.formats.tables import (
    Grid,
    MissingColumns,
    Row,
    Source,
    at_line,
    open_table,
    place_of,
    rows_of,
)
from stream_fusion.fusion.batching import columns_of, recode
from stream_fusion.records.batch import NO_CLAIM, Column
from stream_fusion.records.claims import Mask
from stream_fusion.records.names import KnownNames, name_key
from stream_fusion.records.text import as_text
from stream_fusion.values.meaning import NO_VALUE

WAITS = "waits"  # A special column for the JSON rows whose cluster id is null, and not missing.
CLUSTERS_APART = "If the clusters come apart, use `send --unclustered` or `fuse --clusters`."

# A column with such a name is not taken for the special one, but the user is asked.
_LOOKALIKES = {
    "source": ("--source-column", re.compile(r"source|system$|^(vendor|provider)(name)?$")),
    "record_id": ("--record-column", re.compile(r"^(record|row|customer|contact|account)?id$")),
    "updated_at": ("--time-column", re.compile(r"modified|updated|lastchange|^timestamp$")),
}
_CHUNK_ROWS = 256  # Few enough that their cells are still in the processor's cache when coded.
_HEADERS = 4096  # In a sparse file, nearly every row has its own.
_MOST_BYTES_PER_CHARACTER = 6  # In JSON, as in \u0001.

Parsed = TypeVar("Parsed")
_Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class RecordTable:
    path: Source
    lines: Sequence[int]
    special: dict[str, Column]  # Those that the file has.
    attributes: dict[str, FileColumn]
    is_text: bool = False  # CSV or a workbook, in which an apostrophe may guard a cell.
    header: set[str] = field(default_factory=set)  # Of a file whose columns the config maps.
    names_its_record_id: bool = False  # The user has said which column that is.

    def column(self, role: str) -> Column:
        return self.special.get(role) or Column(np.full(len(self.lines), NO_CLAIM), [])

    def parse(self, role: str, parse: Callable[[Any], Parsed]) -> list[Parsed]:
        """Each distinct value of a special column, parsed."""
        column, parsed = self.column(role), []
        for code, value in enumerate(column.values):
            try:
                parsed.append(parse(value))
            except InvalidItem as error:
                raise self.error(int(np.argmax(column.codes == code)), str(error)) from None
        return parsed

    def doubts(self) -> Iterator[str]:
        """Attributes that may have been meant as special columns."""
        for role, (option, pattern) in _LOOKALIKES.items():
            alike = [name for name in self.attributes if pattern.search(name_key(name))]
            if alike and role not in self.special:
                yield (
                    f"The file has no {role} column, and {alike[0]!r} is fused as an attribute. "
                    f"If it is the {role}, name it with {option}."
                )

    def unguarded(self) -> "RecordTable":
        """Its cluster ids and values, without the apostrophes that we write for spreadsheets."""
        if not self.is_text:
            return self
        special = self.special | {"cluster_id": _unguarded(self.column("cluster_id"))}
        attributes = {n: c._replace(cells=_unguarded(c.cells)) for n, c in self.attributes.items()}
        return replace(self, special=special, attributes=attributes)

    def require(self, holds: Mask, problem: str) -> None:
        if not holds.all():
            raise self.error(int(np.argmin(holds)), problem)

    def error(self, row: int, problem: str) -> FusionError:
        return FusionError(f"{place_of(self.path, self.lines[row])}: {problem}")


def _unguarded(column: Column) -> Column:
    if "\n'" not in "\n".join(["", *column.values]):
        return column
    return recode(column.codes, list(map(unguard, column.values)))


def read_table(
    path: Source,
    config: Config,
    roles: Collection[str] = USUAL_NAMES,
    may_wait: bool = False,
    own: FileConfig | None = None,
    is_named: bool = False,
) -> RecordTable:
    """The file's cells, each row within the limits of a message. `roles` are its special ones.

    With `is_named`, its source is known without a column.
    """
    own = own or FileConfig()
    layout = Layout(config, roles, own)
    ids = list(layout.headers_for(*["record_id"] * may_wait, "cluster_id"))
    try:
        with open_table(path, ids, any_one=True) as source:
            if isinstance(source, Grid):
                table = _from_grid(path, source, layout)
            elif not isinstance(source, Columnar):
                table = _from_json(path, source, layout)
            elif "values" in source.header:  # The topic's form.
                table = _from_json(path, rows_of(source, source.header, source.header), layout)
            else:
                table = _from_columns(path, source, layout)
    except MissingColumns as error:
        if may_wait:
            raise MissingColumns(f"{error} Name the records' ids with --record-column.") from None
        remedy = "If the entity's id has another name, give it with --cluster-column."
        apart = f" {CLUSTERS_APART}" if "record_id" in roles else ""
        raise MissingColumns(f"{error} {remedy}{apart}") from None
    optional = {"cluster_id": may_wait, "source": is_named and not own.source}
    absent = [
        (r, n) for r, n in layout.chosen.items() if r not in table.special and not optional.get(r)
    ]
    seen = KnownNames(layout.seen)
    absent += [(ours, name) for name, ours in own.rename.items() if not seen.knows(name)]
    for role, name in absent if table.lines else ():
        found = ", ".join(map(repr, islice(table.attributes, limits.ATTRIBUTES)))
        raise MissingColumns(
            f"{name_of(path)}: no column is named {name!r}. For {role}, pick from {found}."
        )
    return replace(table, header=layout.seen, names_its_record_id="record_id" in layout.chosen)


def _split(
    path: Source, line: int, header: Sequence[str], layout: Layout
) -> tuple[dict[str, str], dict[str, str]]:
    with at_line(path, line):
        special, attributes = layout.split([name for name in header if name])
        for name in attributes:
            check_values({name: None})
    return special, attributes


def _from_grid(path: Source, grid: Grid, layout: Layout) -> RecordTable:
    special, attributes = _split(path, grid.header_line, grid.header, layout)
    first = list(islice(grid.rows, _CHUNK_ROWS))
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
    while chunk := list(islice(rows, _CHUNK_ROWS)):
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


def _from_columns(path: Source, given: Columnar, layout: Layout) -> RecordTable:
    special, attributes = _split(path, 1, given.header, layout)
    columns = list(given.columns([*special.values(), *attributes.values()]))
    is_used = np.zeros(given.length, bool)
    for column in columns:
        is_used[column.filled()[0]] = True
    if not is_used.all():  # Empty rows are skipped, as in every file.
        new_rows = np.cumsum(is_used) - 1
        columns = [
            FileColumn(cells, new_rows[rows]) for rows, cells in map(FileColumn.filled, columns)
        ]
    lines = (np.flatnonzero(is_used) + 1).tolist()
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


def id_text(role: str, value: object) -> str:
    return name_field({role: value}, role)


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


def _from_json(path: Source, rows: Iterator[Row], layout: Layout) -> RecordTable:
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
    columns = file_columns_of(records)
    names = layout.attributes.header(list(columns))
    attribute_columns = dict(zip(names, columns.values(), strict=True))
    return RecordTable(path, lines, columns_of(specials), attribute_columns)
