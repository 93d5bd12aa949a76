"""Read files that say which records belong together.

Such a file holds either a run of entity resolution or the items of the clusters topic.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice
from sys import intern

import numpy as np

from stream_fusion.core import limits
from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError, InvalidItem
from stream_fusion.core.names import KnownNames
from stream_fusion.formats.io.file_names import at_line, place_of
from stream_fusion.formats.messages.ids import check_ids, placeholder_error, placeholders_among
from stream_fusion.formats.messages.input_items import name_field, parse_identity
from stream_fusion.formats.messages.json_items import Item
from stream_fusion.formats.messages.times import row_stamp
from stream_fusion.formats.record_files.column_roles import ID_COLUMNS, USUAL_NAMES
from stream_fusion.formats.record_files.record_table import id_text, parse_column, unguard_column
from stream_fusion.formats.tables.headers import MissingColumns
from stream_fusion.formats.tables.json_rows import DeadLetterRow
from stream_fusion.formats.tables.reader import Source, note_unused, open_table
from stream_fusion.formats.tables.table import CHUNK_ROWS, Chunk, Row, Table
from stream_fusion.fusion.changes import Assignment, IdentityChange, RecordId
from stream_fusion.records.batch import NO_CLAIM, Column
from stream_fusion.resolution.clustering import Clustering

_ORDERING = {"updated_at", "deleted", "pinned", "merged_into", "erased"}
_FIELDS = {*ID_COLUMNS, *_ORDERING, "from", "steward", "reason", "records"}
_OPTIONS = dict(zip(ID_COLUMNS, ("cluster", "source", "record"), strict=True))
_SCREENED_ROWS = 256
_NO_SOURCE = (
    "The rows have no source. If they have one under another name, give it with --source-column; "
    "or keep one row."
)

RunRow = tuple[int, str, str, str]  # A line number, and ids in the order of `ID_COLUMNS`.


class ClusterFilter:
    """Chooses what to keep of a clusters file. This base class keeps everything, in memory."""

    def hold(self, rows: Iterable[Row]) -> Iterable[Row]:
        """Store the rows that are read before the file's form is known."""
        return list(rows)

    def filter_run(self, run_rows: Iterable[RunRow]) -> Iterable[RunRow]:
        """Return the rows to keep of a run of entity resolution."""
        return run_rows

    def filter_items(self, changes: Iterable[IdentityChange]) -> Iterable[IdentityChange]:
        """Return the changes to keep of a file of the clusters topic's items."""
        return changes


class ClusterFile:
    """Reads a file of clusters, as a run of entity resolution or as the topic's items.

    A JSON Lines file counts as items if it has only the fields of items, and among them one that a
    run lacks, such as `deleted` or `merged_into`. So does a file with dead letters.
    """

    def __init__(
        self, path: Source, config: Config, selection: ClusterFilter | None = None
    ) -> None:
        self._path, self._config, self._selection = path, config, selection or ClusterFilter()
        chosen = config.columns.chosen
        # The config's names are those of the records, which a run need not share.
        self._chosen: dict[str, str] = {role: chosen[role] for role in ID_COLUMNS if role in chosen}
        self._items: list[IdentityChange] | None = None
        self.run: dict[RecordId, str] | None = None  # None if the file says more than a run can.
        headers = [*filter(None, [chosen.get("cluster_id")]), "cluster_id"]
        try:
            with open_table(path, headers, any_one=True, of_clusters=True) as table:
                if isinstance(table, Table):
                    self.run = self._collect_run(self._from_table(table))
                else:
                    self._read_json(table)
        except MissingColumns as error:
            raise MissingColumns(f"{error} {_option_hint('cluster_id')}") from None

    def changes(self) -> Iterator[IdentityChange]:
        """Return the file's content as changes, with its cluster ids exactly as written."""
        if self._items is not None:
            return iter(self._items)
        rows = enumerate((self.run or {}).items())
        return (Assignment(row_stamp(row, None), *record, name) for row, (record, name) in rows)

    def _read_json(self, rest: Iterator[Row]) -> None:
        """Find out whether JSON rows are a run or the topic's items, and read them as such."""
        fields, has_dead_letters = set[str](), False

        def until_known() -> Iterator[Row]:
            nonlocal has_dead_letters
            for row in rest:
                has_dead_letters |= isinstance(row, DeadLetterRow)
                fields.update(() if isinstance(row, DeadLetterRow) else row.cells)
                yield row
                if not fields <= _FIELDS:
                    return  # A run, which may have many columns, is not held whole.

        rows = chain(self._selection.hold(until_known()), rest)
        if not has_dead_letters and not (fields <= _FIELDS and fields & _ORDERING):
            self.run = self._collect_run(self._from_json(rows))
            return
        self._items = list(self._selection.filter_items(self._parsed(rows)))
        if not has_dead_letters and all(map(_is_plain_assignment, self._items)):
            self.run = Clustering({}, self._items).assigned

    def _parsed(self, rows: Iterable[Row]) -> Iterator[IdentityChange]:
        """Yield each row as an assignment, a merge or an erasure, with its ids checked."""
        for number, (line, item) in enumerate(rows):
            with at_line(self._path, line):
                change = parse_identity(item, row_stamp(number, None))
                check_ids(change, self._config.real_ids)
            yield change

    def _from_table(self, table: Table) -> Iterator[RunRow]:
        """Yield the line, cluster, source and record id of each row of a table."""
        with at_line(self._path, table.header_line):
            names = self._columns(table.header)
        note_unused(self._path, [name for name in table.header if name not in names])
        for chunk in table.chunks(list(filter(None, names)), CHUNK_ROWS):
            clusters, sources, records = (self._ids_in(chunk, name) for name in names)
            if table.is_text:
                clusters = unguard_column(clusters)
            ids = (_texts_of(column) for column in (clusters, sources, records))
            yield from zip(chunk.lines, *ids, strict=True)

    def _ids_in(self, chunk: Chunk, name: str | None) -> Column:
        """Return the chunk's column of this name as text, or a blank one for no name."""
        if name is None:
            return Column(np.full(len(chunk.lines), NO_CLAIM), [])
        column = chunk.columns[name].dense(len(chunk.lines))
        if set(map(type, column.values)) <= {str}:
            return column
        texts = parse_column(self._path, chunk.lines, column, partial(id_text, name))
        return Column(column.codes, texts)

    def _from_json(self, rows: Iterable[Row]) -> Iterator[RunRow]:
        """Yield the line, cluster, source and record id of each JSON object."""
        columns, fields = cache(self._columns), dict[str, object]()
        for line, item in rows:
            fields |= item
            with at_line(self._path, line):
                cluster, source, record = (_text(item, name) for name in columns(tuple(item)))
            yield line, cluster, source, record
        used = self._columns(list(fields)) if fields else ()
        note_unused(self._path, [name for name in fields if name not in used])

    def _columns(self, header: Sequence[str]) -> list[str | None]:
        """Return the header's name for each of `ID_COLUMNS`, or None for a missing source.

        As in records files, Splink's names take priority in Splink's output.
        """
        usual = [name for role in ID_COLUMNS for name in USUAL_NAMES[role]]
        known = KnownNames([*self._chosen.values(), *usual])
        given, found = dict(zip(known.header(header), header, strict=True)), []
        for role in ID_COLUMNS:
            names = USUAL_NAMES[role][:: -1 if "source_dataset" in given else 1]
            names = (self._chosen[role], *names) if role in self._chosen else names
            found.append(next((given[name] for name in names if name in given), None))
            if not found[-1] and (role != "source" or role in self._chosen):
                raise InvalidItem("missing_field", f"{names[0]} is missing. {_option_hint(role)}")
        return found

    def _collect_run(self, run_rows: Iterator[RunRow]) -> dict[RecordId, str]:
        """Return each record's cluster, and raise an error if a record is in two."""
        run: dict[RecordId, str] = {}
        for line, label, source, record_id in self._selection.filter_run(
            self._with_real_ids(run_rows)
        ):
            if (other := run.setdefault((intern(source), record_id), intern(label))) != label:
                remedy = "Keep one of the two rows." if source else _NO_SOURCE
                raise FusionError(
                    f"{place_of(self._path, line)}: This record is in the cluster {label!r}, and "
                    f"an earlier row has it in {other!r}. {remedy}"
                )
        return run

    def _with_real_ids(self, run_rows: Iterator[RunRow]) -> Iterator[RunRow]:
        """Yield the rows, and raise an error at an id that is blank, too long or a placeholder.

        The ids are screened a batch at a time, and only a batch that fails is checked row by row.
        """
        while batch := list(islice(run_rows, _SCREENED_ROWS)):
            _, labels, sources, record_ids = zip(*batch, strict=True)
            ids = {*labels, *record_ids}
            if (
                "" in ids
                or max(map(len, [*ids, *set(sources)])) > limits.NAME_LENGTH
                or placeholders_among(ids, self._config.real_ids)
            ):
                for run_row in batch:
                    self._check_ids(*run_row)
            yield from batch

    def _check_ids(self, line: int, label: str, source: str, record_id: str) -> None:
        """Raise an error that names the line if an id is invalid or a placeholder."""
        with at_line(self._path, line):
            for role, value in ("cluster_id", label), ("record_id", record_id):
                if placeholders_among([name_field({role: value}, role)], self._config.real_ids):
                    raise placeholder_error(role, value)
            if source:
                name_field({"source": source}, "source")


def _is_plain_assignment(change: IdentityChange) -> bool:
    """Return whether a change only puts a record in a cluster, as a row of a run does."""
    return isinstance(change, Assignment) and not (change.pinned or change.is_empty)


def _texts_of(column: Column) -> Iterator[str]:
    """Return each row's text, or "" where the column is blank."""
    return map([*column.values, ""].__getitem__, column.codes.tolist())


def _text(item: Item, name: str | None) -> str:
    """Return an id field as trimmed text, or "" if it is missing."""
    value = item.get(name or "")
    if isinstance(value, str | None):
        return (value or "").strip()
    return name_field(item, name or "")


def _option_hint(role: str) -> str:
    return f"If that column has another name, give it with --{_OPTIONS[role]}-column."
