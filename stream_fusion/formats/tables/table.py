"""Define the columnar form in which CSV, workbooks, Parquet and data frames are all read."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from stream_fusion.formats.tables.file_columns import FileColumn
from stream_fusion.fusion.batching import cells_of

CHUNK_ROWS = 10_000  # A file that is not held whole is read this many rows at a time.

T = TypeVar("T")


class Row(NamedTuple):
    """Holds a row's line number and its cells by column name."""

    line: int
    cells: dict[str, Any]


class TextRow(Row):
    """Marks a row of CSV or of a workbook, in which an apostrophe may escape a cell."""


class Chunk(NamedTuple):
    """Holds consecutive rows of a table as columns, with each row's line number.

    Text is trimmed, blank cells make no claim, and empty rows are left out.
    """

    lines: Sequence[int]
    columns: dict[str, FileColumn]


@dataclass(frozen=True)
class Table:
    """Gives access to an open table, whose cells are read only on demand.

    `chunks(names, most_rows)` yields the named columns in chunks of up to `most_rows` rows. If that
    is None, or the table is in memory already, it yields one chunk. It never yields none.
    """

    name: str
    header: list[str]
    chunks: Callable[[Sequence[str], int | None], Iterator[Chunk]]
    header_line: int = 1
    is_text: bool = False  # It is CSV or a workbook, in which an apostrophe may escape a cell.

    def __str__(self) -> str:
        return self.name

    def rows(self, names: Mapping[str, str] | None = None) -> Iterator[Row]:
        """Yield the rows without their blank cells.

        If `names` is given, only the columns among its keys are read, and are renamed by it.
        """
        if names is None:
            names = {name: name for name in self.header}
        for lines, columns in self.chunks(list(names), CHUNK_ROWS):
            rows: list[dict[str, Any]] = [{} for _ in lines]
            for given, name in names.items():
                filled, cells = columns[given].filled()
                for row, cell in zip(filled.tolist(), cells_of(cells), strict=True):
                    rows[row][name] = cell
            yield from map(TextRow if self.is_text else Row, lines, rows)


def in_chunks(rows: Iterable[T], most_rows: int | None) -> Iterator[Iterator[T]]:
    """Split the rows into chunks of up to `most_rows`, and yield at least one chunk.

    Each chunk must be read to its end before the next one is taken.
    """
    pending = iter(rows)
    yield islice(pending, most_rows)
    for first in pending:
        yield chain([first], islice(pending, most_rows and most_rows - 1))
