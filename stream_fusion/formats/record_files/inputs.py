"""The files that a command takes as its records, each with its source and settings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_fusion.core import limits
from stream_fusion.core.config import Config, FileConfig
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.io.file_names import STANDARD_STREAM, name_of, plain_name
from stream_fusion.formats.messages.cell_text import TimeColumn
from stream_fusion.formats.record_files.column_roles import ID_COLUMNS, USUAL_NAMES
from stream_fusion.formats.record_files.reader import read_chunks
from stream_fusion.formats.record_files.rows import RecordRows, checked_rows, joined_rows
from stream_fusion.formats.record_files.table import (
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
from stream_fusion.records.names import KnownNames, name_key

_TOTALS = ("total", "totals", "grandtotal", "sum")


@dataclass(frozen=True)
class Named:
    """A table, with the name of its source."""

    source: str
    table: Source


Inputs = Source | Sequence[Source | Named]


class InputFile(NamedTuple):
    chunks: Sequence[RecordTable]
    times: TimeColumn
    source: str | None  # For all its rows, if no column is to have it.


class RecordInputs:
    """What it says of the files holds once they have been read."""

    def __init__(self, inputs: Inputs, config: Config, may_wait: bool) -> None:
        """With `may_wait`, rows need no cluster id, as they are assigned apart."""
        self.config, self._may_wait = config, may_wait
        self._given = inputs if isinstance(inputs, Sequence) else [inputs]
        self.name = ", ".join(name_of(e.table if isinstance(e, Named) else e) for e in self._given)
        self.notes: list[str] = []
        self.named_by_default: list[Named] = []
        self.without_values: list[Source] = []  # Their rows would empty their records.
        self.rows_without_id = 0
        self.sources: dict[str, None] = {}  # In order.
        self._seen: set[str] = set()

    def read(self) -> RecordRows:
        """All files, end to end."""
        parts = []
        for file in self.files():
            table = whole_table(file.chunks, self.config)
            parts.append(self.rows(file, table))
            where = f"{name_of(table.path)}: " * (len(self._given) > 1)
            self.notes += (where + note for note in _with_source(table, file.source).doubts())
            self.rows_without_id += int((table.column("record_id").codes == NO_CLAIM).sum())
            if not (table.attributes or parts[-1].deleted.all()):
                self.without_values.append(table.path)
        return joined_rows(parts)

    def files(
        self,
        most_rows: int | None = None,
        hold: Callable[[Iterable[RecordTable]], Sequence[RecordTable]] = list,
    ) -> Iterator[InputFile]:
        """Each is read once, and `hold` keeps its chunks."""
        for given in self._given:
            path, source, own = self._settings(given)
            chunks = read_chunks(
                path, self.config, USUAL_NAMES, self._may_wait, own, bool(source), most_rows
            )
            yield self._file(hold(chunks), source, own)
        self.notes += _alike_sources(self.sources)
        self._check_ignored(self.name, self.config.columns.ignore, self._seen)

    def rows(self, file: InputFile, table: RecordTable) -> RecordRows:
        """Of a table with some of the file's rows, or all."""
        table = _with_source(table, file.source)
        return checked_rows(table, file.times, self.config, self._may_wait)

    def _settings(self, given: Source | Named) -> tuple[Source, str | None, FileConfig]:
        path, files = given.table if isinstance(given, Named) else given, self.config.files
        known, source = KnownNames(files), given.source if isinstance(given, Named) else None
        if not source and (plain := _plain_name(path)) and known.knows(plain):
            source = known.usual(plain)
        return path, source, files.get(known.usual(source or ""), FileConfig())

    def _file(
        self, chunks: Sequence[RecordTable], source: str | None, own: FileConfig
    ) -> InputFile:
        last, sources = chunks[-1], dict[str, None]()
        self._seen |= last.header
        self._check_ignored(name_of(last.path), own.ignore, last.header)
        for chunk in chunks:
            _check_ids(chunk)
            sources |= dict.fromkeys(chunk.column("source").values)
        _check_for_totals(chunks)
        if not (source or sources) and len(self._given) > 1 and last.lines:
            source = self._name_by_default(last.path)
        source = None if own.source else source
        if source:
            _check_source(last.path, source, sources)
        self.sources |= {source: None} if source else sources
        times = (time for chunk in chunks for time in chunk.column("updated_at").values)
        return InputFile(chunks, TimeColumn(times), source)

    def _name_by_default(self, path: Source) -> str:
        source = _plain_name(path) or name_of(path)
        if alike := [each.table for each in self.named_by_default if each.source == source]:
            raise FusionError(
                f"{name_of(alike[0])} and {name_of(path)} have no source column, and would "
                f"both be the source {source!r}. Give each as SOURCE=FILE."
            )
        self.named_by_default.append(Named(source, path))
        self.notes.append(f"{name_of(path)} has no source column, so its source is {source!r}.")
        return source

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


def _plain_name(path: Source) -> str | None:
    return plain_name(path) if isinstance(path, Path) and path != STANDARD_STREAM else None


def _check_source(path: Source, source: str, in_column: Iterable[str]) -> None:
    if others := set(in_column) - {source}:
        raise FusionError(
            f"{name_of(path)}: its source is to be {source!r}, but its source column has "
            f"{min(others)!r}. Ignore or rename that column; or, if it does hold the sources, set "
            f"`source` to its name under [files.{source}] in the config."
        )
    if len(source) > limits.NAME_LENGTH:
        raise FusionError(f"A source's name is over {limits.NAME_LENGTH} characters. Shorten it.")


def _with_source(table: RecordTable, source: str | None) -> RecordTable:
    if not source:
        return table
    column = Column(np.zeros(len(table.lines), np.intp), [source])
    return replace(table, special=table.special | {"source": column})


def _alike_sources(sources: Iterable[str]) -> Iterator[str]:
    first: dict[str, str] = {}
    for source in sources:
        if (other := first.setdefault(name_key(source), source)) != source:
            yield (
                f"{other!r} and {source!r} count as two sources, and do not replace or delete "
                "each other's records. If they are one, spell it one way."
            )
            return


def _check_ids(table: RecordTable) -> None:
    for role in ID_COLUMNS:
        if max(map(len, table.column(role).values), default=0) > limits.NAME_LENGTH:
            table.parse(role, partial(id_text, role))


def _check_for_totals(chunks: Sequence[RecordTable]) -> None:
    table = chunks[-1]
    if not table.lines or table.column("source").codes[-1] != NO_CLAIM:
        return
    name = FileColumn(table.column("cluster_id")).cell(-1)
    if name and name_key(name).rstrip(":") in _TOTALS:
        own = sum(cells_of(chunk.column("cluster_id")).count(name) for chunk in chunks)
        if own == 1 and (len(chunks) > 1 or len(table.lines) > 1):
            raise table.error(
                -1, "This looks like a row of totals. Remove it or, if it is a record, move it up."
            )
