"""A records file in columns, with its special columns told from its attributes."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import asdict

from stream_fusion.config import Config
from stream_fusion.engine import limits
from stream_fusion.errors import FusionError, InvalidItem
from stream_fusion.formats.messages import check_values, name_field, values_of
from stream_fusion.formats.tables import (
    Grid,
    MissingColumns,
    Row,
    Source,
    at_line,
    open_table,
    place_of,
)
from stream_fusion.fusion.batching import columns_of
from stream_fusion.records.batch import NO_CLAIM, Column
from stream_fusion.records.names import KnownNames, configured_attributes, name_key
from stream_fusion.values.meaning import NO_VALUE

# The names that each special column is found under. The second ones are Splink's.
USUAL_NAMES = {
    "cluster_id": ("cluster_id",),
    "source": ("source", "source_dataset"),
    "record_id": ("record_id", "unique_id"),
    "updated_at": ("updated_at",),
    "deleted": ("deleted",),
}
ID_COLUMNS = ("cluster_id", "source", "record_id")
WAITS = "waits"  # A special column for the JSON rows whose cluster id is null, and not missing.
CLUSTERS_APART = "If the clusters come apart, use `send --unclustered` or `fuse --clusters`."

# A column with such a name is not taken for the special one, but the user is asked.
_LOOKALIKES = {
    "source": ("--source-column", re.compile(r"source|system$|^(vendor|provider)(name)?$")),
    "record_id": ("--record-column", re.compile(r"^(record|row|customer|contact|account)?id$")),
    "updated_at": ("--time-column", re.compile(r"modified|updated|lastchange|^timestamp$")),
}
_CHUNK_ROWS = 256  # Few enough that their cells are still in the processor's cache when coded.
_MOST_BYTES_PER_CHARACTER = 6  # In JSON, as in \u0001.

Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class RecordTable:
    path: Source
    lines: Sequence[int]
    special: dict[str, Column]  # Those that the file has.
    attributes: dict[str, Column]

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
        """Sources that may be one, and attributes that may have been meant as special columns."""
        first: dict[str, str] = {}
        for source in self.column("source").values:
            if (other := first.setdefault(name_key(source), source)) != source:
                yield (
                    f"{other!r} and {source!r} count as two sources, and do not replace or delete "
                    "each other's records. If they are one, spell it one way."
                )
                break
        for role, (option, pattern) in _LOOKALIKES.items():
            alike = [name for name in self.attributes if pattern.search(name_key(name))]
            if alike and role not in self.special:
                yield (
                    f"The file has no {role} column, and {alike[0]!r} is fused as an attribute. "
                    f"If it is the {role}, name it with {option}."
                )

    def error(self, row: int, problem: str) -> FusionError:
        return FusionError(f"{place_of(self.path, self.lines[row])}: {problem}")


def read_table(
    path: Source, config: Config, roles: Collection[str] = USUAL_NAMES, may_wait: bool = False
) -> RecordTable:
    """The file's cells, each row within the limits of a message. `roles` are its special ones."""
    layout = _Layout(config, roles)
    ids = [*(layout.names["record_id"] if may_wait else ()), *layout.names["cluster_id"]]
    try:
        with open_table(path, ids, any_one=may_wait) as source:
            if isinstance(source, Grid):
                table = _from_csv(path, source, layout)
            else:
                table = _from_json(path, source, layout)
    except MissingColumns as error:
        if may_wait:
            raise MissingColumns(f"{error} Name the records' ids with --record-column.") from None
        remedy = "If the entity's id has another name, give it with --cluster-column."
        apart = f" {CLUSTERS_APART}" if "record_id" in roles else ""
        raise MissingColumns(f"{error} {remedy}{apart}") from None
    for role, name in asdict(config.columns).items():
        is_optional = may_wait and role == "cluster_id"
        if name and role not in table.special and table.lines and not is_optional:
            found = ", ".join(map(repr, table.attributes))
            raise MissingColumns(
                f"{path}: no column is named {name!r}. For {role}, pick from {found}."
            )
    return table


class _Layout:
    def __init__(self, config: Config, roles: Collection[str]) -> None:
        chosen = {role: (name,) for role, name in asdict(config.columns).items() if name}
        taken = KnownNames(name for (name,) in chosen.values())
        self.names = {
            role: chosen.get(role) or tuple(name for name in usual if not taken.knows(name))
            for role, usual in USUAL_NAMES.items()
            if role in roles
        }
        self._special = KnownNames(name for names in self.names.values() for name in names)
        self.attributes = KnownNames(configured_attributes(config))

    def split(self, header: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
        """The header's name for each special column, and for each attribute."""
        given = dict(zip(self._special.header(header), header, strict=True))
        special, is_splinks = {}, "source_dataset" in given
        for role, names in self.names.items():
            if present := [given[name] for name in names if name in given]:
                # In Splink's output, `source` and `record_id` are among the data's own columns.
                special[role] = present[-1 if is_splinks else 0]
        rest = [name for name in header if name not in special.values()]
        return special, dict(zip(self.attributes.header(rest), rest, strict=True))


def _from_csv(path: Source, grid: Grid, layout: _Layout) -> RecordTable:
    special, attributes = layout.split([name for name in grid.header if name])
    with at_line(path, grid.header_line):
        check_values(dict.fromkeys(attributes))
    lines, columns = _code_columns(grid)
    table = RecordTable(
        path,
        lines,
        {role: columns[name] for role, name in special.items()},
        {attribute: columns[name] for attribute, name in attributes.items()},
    )
    _check_sizes(table)
    return table


def _code_columns(grid: Grid) -> tuple[Sequence[int], dict[str, Column]]:
    """As `Column.of` would, but a chunk at a time: only distinct cells stay in memory."""
    lines = array("q")
    coders = [defaultdict(count().__next__, {"": NO_CLAIM}) for _ in grid.header]
    codes = [bytearray() for _ in grid.header]
    while chunk := list(islice(grid.rows, _CHUNK_ROWS)):
        numbers, rows = zip(*chunk, strict=True)
        lines.extend(numbers)
        for coder, coded, cells in zip(coders, codes, zip(*rows, strict=True), strict=True):
            found = map(coder.__getitem__, map(str.strip, cells))
            coded.extend(np.fromiter(found, np.intp, len(cells)).data)
    return lines, {
        name: Column(np.frombuffer(coded, np.intp), list(coder)[1:])
        for name, coder, coded in zip(grid.header, coders, codes, strict=True)
    }


def _check_sizes(table: RecordTable) -> None:
    """Puts the few rows that could be too large through the check that messages get."""
    characters = np.zeros(len(table.lines), int)
    for name, column in table.attributes.items():
        lengths = np.array([*map(len, column.values), 0]) + len(name) + 1
        characters += lengths[column.codes]
    large = characters * _MOST_BYTES_PER_CHARACTER >= limits.RECORD_BYTES
    for row in np.flatnonzero(large).tolist():
        cells = {
            name: column.values[column.codes[row]]
            for name, column in table.attributes.items()
            if column.codes[row] != NO_CLAIM
        }
        with at_line(table.path, table.lines[row]):
            check_values(cells)


def _from_json(path: Source, rows: Iterator[Row], layout: _Layout) -> RecordTable:
    """Rows are flat, or in the topic's form with `values`."""
    lines, specials, records = [], [], []
    splits: dict[tuple[str, ...], tuple[dict[str, str], dict[str, str]]] = {}
    seen: set[str] = set()
    for line, item in rows:
        if (header := tuple(item)) not in splits:
            splits[header] = layout.split(header)
        special, attributes = splits[header]
        cells = {role: item[name] for role, name in special.items()}
        with at_line(path, line):
            if isinstance(item.get("values"), dict):
                values = values_of(item, cleared_as=NO_VALUE)
            else:
                values = {attribute: item[name] for attribute, name in attributes.items()}
            seen.update(check_values(values))
            if len(seen) > limits.ATTRIBUTES:
                raise InvalidItem(
                    "too_large", f"The file has over {limits.ATTRIBUTES} attributes. Split it."
                )
            for role in ID_COLUMNS:
                if not isinstance(cells.get(role), str | None):
                    cells[role] = name_field(cells, role)
        if cells.get("cluster_id", "") is None:
            cells[WAITS] = WAITS
        lines.append(line)
        specials.append(cells)
        records.append(values)
    columns = columns_of(records)
    names = layout.attributes.header(list(columns))
    attribute_columns = dict(zip(names, columns.values(), strict=True))
    return RecordTable(path, lines, columns_of(specials), attribute_columns)
