"""Read the files that a command takes as its records, each with its source and settings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_fusion.core import limits
from stream_fusion.core.config import Config, FileConfig
from stream_fusion.core.errors import FusionError
from stream_fusion.core.names import KnownNames, first_respelled, name_key
from stream_fusion.formats.io.file_names import STANDARD_STREAM, name_of, plain_name
from stream_fusion.formats.messages.cell_text import TimeColumn
from stream_fusion.formats.record_files.checked_rows import RecordRows, checked_rows, joined_rows
from stream_fusion.formats.record_files.column_roles import ID_COLUMNS, USUAL_NAMES
from stream_fusion.formats.record_files.reader import read_chunks
from stream_fusion.formats.record_files.record_table import (
    RecordTable,
    id_text,
    whole_table,
)
from stream_fusion.formats.tables.file_columns import FileColumn
from stream_fusion.formats.tables.reader import Source
from stream_fusion.fusion.batching import cells_of
from stream_fusion.fusion.config_notes import listed
from stream_fusion.fusion.unknown_attributes import close_name
from stream_fusion.records.batch import NO_CLAIM, Column

_TOTALS = ("total", "totals", "grandtotal", "sum")


@dataclass(frozen=True)
class Named:
    """Pairs a table with the name of its source."""

    source: str
    table: Source


Inputs = Source | Sequence[Source | Named]


class InputFile(NamedTuple):
    """Holds one file's chunks of rows, and what is needed to parse them."""

    chunks: Sequence[RecordTable]
    times: Callable[[], TimeColumn]  # It reads all times, which plain ISO ones do not need.
    source: str | None  # The source of all its rows, unless a column gives each row's.


class RecordInputs:
    """Reads and checks a command's records files, and collects notes for the user.

    The attributes that describe the files are complete only after the files have been read.
    """

    def __init__(self, inputs: Inputs, config: Config, clusters_optional: bool) -> None:
        """Prepare to read. With `clusters_optional`, rows need no cluster id."""
        self.config, self._clusters_optional = config, clusters_optional
        self._given = inputs if isinstance(inputs, Sequence) else [inputs]
        self.name = ", ".join(name_of(e.table if isinstance(e, Named) else e) for e in self._given)
        self.notes: list[str] = []
        self.named_by_default: list[Named] = []
        self.without_values: list[Source] = []  # Their rows would empty their records.
        self.rows_without_id = 0
        self.sources: dict[str, None] = {}  # The dict serves as an ordered set.
        self._seen: set[str] = set()

    def read(self) -> RecordRows:
        """Read all files and return their rows, concatenated in order."""
        parts = []
        for file in self.files():
            table = whole_table(file.chunks, self.config)
            parts.append(self.rows(file, table))
            where = f"{name_of(table.path)}: " * (len(self._given) > 1)
            self.notes += (
                where + note for note in _with_source(table, file.source).lookalike_notes()
            )
            self.rows_without_id += int((table.column("record_id").codes == NO_CLAIM).sum())
            if not (table.attributes or parts[-1].deleted.all()):
                self.without_values.append(table.path)
        return joined_rows(parts)

    def files(
        self,
        most_rows: int | None = None,
        hold: Callable[[Iterable[RecordTable]], Sequence[RecordTable]] = list,
    ) -> Iterator[InputFile]:
        """Read each file once, in chunks of up to `most_rows`, which `hold` stores."""
        for given in self._given:
            path, source, file_config = self._settings(given)
            chunks = read_chunks(
                path,
                self.config,
                USUAL_NAMES,
                self._clusters_optional,
                file_config,
                bool(source),
                most_rows,
            )
            yield self._file(hold(chunks), source, file_config)
        self.notes += _notes_on_similar_sources(self.sources)
        self._check_ignored(self.name, self.config.columns.ignore, self._seen)

    def rows(self, file: InputFile, table: RecordTable) -> RecordRows:
        """Parse and check a table that has some or all of the file's rows."""
        table = _with_source(table, file.source)
        return checked_rows(table, file.times, self.config, self._clusters_optional)

    def _settings(self, given: Source | Named) -> tuple[Source, str | None, FileConfig]:
        """Return an input's table, its source name if known, and its settings in the config."""
        path, files = given.table if isinstance(given, Named) else given, self.config.files
        known, source = KnownNames(files), given.source if isinstance(given, Named) else None
        if not source and (plain := _plain_name(path)) and known.knows(plain):
            source = known.usual(plain)
        return path, source, files.get(known.usual(source or ""), FileConfig())

    def _file(
        self, chunks: Sequence[RecordTable], source: str | None, file_config: FileConfig
    ) -> InputFile:
        """Check a file's chunks as a whole, and decide its source and how to read its times."""
        last, sources = chunks[-1], dict[str, None]()
        self._seen |= last.header
        self._check_ignored(name_of(last.path), file_config.ignore, last.header)
        for chunk in chunks:
            _check_ids(chunk)
            sources |= dict.fromkeys(chunk.column("source").values)
        _check_for_totals(chunks)
        if not (source or sources) and len(self._given) > 1 and last.lines:
            source = self._name_by_default(last.path)
        source = None if file_config.source else source
        if source:
            _check_source(last.path, source, sources)
        self.sources |= {source: None} if source else sources
        times = (time for chunk in chunks for time in chunk.column("updated_at").values)
        return InputFile(chunks, cache(lambda: TimeColumn(times)), source)

    def _name_by_default(self, path: Source) -> str:
        """Name a file's source after the file, unless another file already got that name."""
        source = _plain_name(path) or name_of(path)
        if alike := [named.table for named in self.named_by_default if named.source == source]:
            raise FusionError(
                f"{name_of(alike[0])} and {name_of(path)} have no source column, and would "
                f"both be the source {source!r}. Give each as SOURCE=FILE."
            )
        self.named_by_default.append(Named(source, path))
        self.notes.append(f"{name_of(path)} has no source column, so its source is {source!r}.")
        return source

    def _check_ignored(self, place: str, ignored: Sequence[str], header: set[str]) -> None:
        """Report the columns that should be ignored but are not in the header.

        A likely misspelling is an error, because it would let in the data that was to stay out. Any
        other missing column only gets a note.
        """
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


def _plain_name(path: Source) -> str | None:
    return plain_name(path) if isinstance(path, Path) and path != STANDARD_STREAM else None


def _check_source(path: Source, source: str, in_column: Iterable[str]) -> None:
    """Raise an error if the source name is too long, or the source column contradicts it."""
    if others := set(in_column) - {source}:
        raise FusionError(
            f"{name_of(path)}: its source is to be {source!r}, but its source column has "
            f"{min(others)!r}. Ignore or rename that column; or, if it does hold the sources, set "
            f"`source` to its name under [files.{source}] in the config."
        )
    if len(source) > limits.NAME_LENGTH:
        raise FusionError(f"A source's name is over {limits.NAME_LENGTH} characters. Shorten it.")


def _with_source(table: RecordTable, source: str | None) -> RecordTable:
    """Return the table with this source in every row, or unchanged if none is given."""
    if not source:
        return table
    column = Column(np.zeros(len(table.lines), np.intp), [source])
    return replace(table, special=table.special | {"source": column})


def _notes_on_similar_sources(sources: Iterable[str]) -> Iterator[str]:
    """Yield a note on the first two sources that look like spellings of one name."""
    if pair := first_respelled(sources):
        yield (
            f"{pair[0]!r} and {pair[1]!r} count as two sources, and do not replace or delete "
            "each other's records. If they are one, spell it one way."
        )


def _check_ids(table: RecordTable) -> None:
    """Raise an error that names the row if an id is too long."""
    for role in ID_COLUMNS:
        if max(map(len, table.column(role).values), default=0) > limits.NAME_LENGTH:
            table.parse(role, partial(id_text, role))


def _check_for_totals(chunks: Sequence[RecordTable]) -> None:
    """Raise an error if the last row looks like a spreadsheet's row of totals."""
    table = chunks[-1]
    if not table.lines or table.column("source").codes[-1] != NO_CLAIM:
        return
    name = FileColumn(table.column("cluster_id")).cell(-1)
    if name and name_key(name).rstrip(":") in _TOTALS:
        occurrences = sum(cells_of(chunk.column("cluster_id")).count(name) for chunk in chunks)
        if occurrences == 1 and (len(chunks) > 1 or len(table.lines) > 1):
            raise table.error(
                -1, "This looks like a row of totals. Remove it or, if it is a record, move it up."
            )
