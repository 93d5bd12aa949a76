"""Hold a records file in columns, with its special columns separate from its attributes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError, InvalidItem
from stream_fusion.core.group_index import Flags, Indices
from stream_fusion.core.names import KnownNames, name_key
from stream_fusion.formats.io.file_names import place_of
from stream_fusion.formats.messages.input_items import name_field
from stream_fusion.formats.tables.file_columns import FileColumn, end_to_end
from stream_fusion.formats.tables.reader import Source
from stream_fusion.formats.tables.spreadsheet import unguard
from stream_fusion.records.batch import NO_CLAIM, Column

WAITS = "waits"  # A special column for the JSON rows whose cluster id is null, and not missing.
CLUSTERS_APART = "If the clusters come apart, use `send --unclustered` or `fuse --clusters`."

# A column with such a name is not taken for the special one, but the user is asked.
_LOOKALIKES = {
    "source": ("--source-column", re.compile(r"source|system$|^(vendor|provider)(name)?$")),
    "record_id": ("--record-column", re.compile(r"^(record|row|customer|contact|account)?id$")),
    "updated_at": ("--time-column", re.compile(r"modified|updated|lastchange|^timestamp$")),
}

Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class RecordTable:
    """Holds some or all rows of one records file, with their line numbers for errors."""

    path: Source
    lines: Sequence[int]
    special: dict[str, Column]  # By role. Only those that the file has are present.
    attributes: dict[str, FileColumn]
    is_text: bool = False  # It is CSV or a workbook, in which an apostrophe may escape a cell.
    header: set[str] = field(default_factory=set)  # It is set only if the config maps columns.
    names_its_record_id: bool = False  # The user has said which column that is.

    def column(self, role: str) -> Column:
        """Return the special column with this role, or a blank one if the file lacks it."""
        return self.special.get(role) or Column(np.full(len(self.lines), NO_CLAIM), [])

    def parse(self, role: str, parse: Callable[[Any], Parsed]) -> list[Parsed]:
        """Parse each distinct value of a special column. An error names the value's first row."""
        return parse_column(self.path, self.lines, self.column(role), parse)

    def lookalike_notes(self) -> Iterator[str]:
        """Yield a note for each missing special column that an attribute's name resembles."""
        for role, (option, pattern) in _LOOKALIKES.items():
            alike = [name for name in self.attributes if pattern.search(name_key(name))]
            if alike and role not in self.special:
                yield (
                    f"The file has no {role} column, and {alike[0]!r} is fused as an attribute. "
                    f"If it is the {role}, name it with {option}."
                )

    def unguarded(self) -> "RecordTable":
        """Return the table without the apostrophes that escape cluster ids and values."""
        if not self.is_text:
            return self
        special = self.special | {"cluster_id": unguard_column(self.column("cluster_id"))}
        attributes = {
            name: FileColumn(unguard_column(cells), rows)
            for name, (cells, rows) in self.attributes.items()
        }
        return replace(self, special=special, attributes=attributes)

    def of_rows(self, rows: Indices) -> "RecordTable":
        """Return a table with only these rows."""
        length = len(self.lines)
        return replace(
            self,
            lines=[self.lines[row] for row in rows.tolist()],
            special={role: column.of_rows(rows) for role, column in self.special.items()},
            attributes={
                name: FileColumn(column.dense(length).of_rows(rows))
                for name, column in self.attributes.items()
            },
        )

    def require(self, holds: Flags, problem: str) -> None:
        """Raise an error about the first row for which `holds` is false."""
        if not holds.all():
            raise self.error(int(np.argmin(holds)), problem)

    def error(self, row: int, problem: str) -> FusionError:
        """Return an error that names the file and the line of this row."""
        return FusionError(f"{place_of(self.path, self.lines[row])}: {problem}")


def parse_column(
    path: Source, lines: Sequence[int], column: Column, parse: Callable[[Any], Parsed]
) -> list[Parsed]:
    """Parse each distinct value of a column. An error names the first line that has the value."""
    parsed = []
    for code, value in enumerate(column.values):
        try:
            parsed.append(parse(value))
        except InvalidItem as error:
            line = lines[int(np.argmax(column.codes == code))]
            raise FusionError(f"{place_of(path, line)}: {error}") from None
    return parsed


def unguard_column(column: Column) -> Column:
    """Return a column of text without the apostrophes that escape its cells."""
    if "\n'" not in "\n".join(["", *column.values]):
        return column
    return Column.recoded(column.codes, list(map(unguard, column.values)))


def whole_table(chunks: Sequence[RecordTable], config: Config) -> RecordTable:
    """Join the chunks of one file into one table, with attributes in the config's spelling."""
    table = chunks[0]
    if len(chunks) > 1:
        lengths = [len(chunk.lines) for chunk in chunks]
        special = end_to_end(
            [
                {role: FileColumn(cells) for role, cells in chunk.special.items()}
                for chunk in chunks
            ],
            lengths,
        )
        attributes = end_to_end([chunk.attributes for chunk in chunks], lengths).items()
        table = replace(
            table,
            lines=[line for chunk in chunks for line in chunk.lines],
            special={role: column.dense(sum(lengths)) for role, column in special.items()},
            attributes=dict(attributes),
        )
    names = KnownNames(config.attribute_names).header(list(table.attributes))
    return replace(table, attributes=dict(zip(names, table.attributes.values(), strict=True)))


def id_text(role: str, value: object) -> str:
    """Return an id as text, or raise `InvalidItem` if it is not a valid id."""
    return name_field({role: value}, role)
