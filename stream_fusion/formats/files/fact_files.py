"""Read extractions and labels from tables, TAC runs or filled-in review sheets."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path

from stream_fusion.core import notes
from stream_fusion.core.errors import FusionError, InvalidItem
from stream_fusion.core.names import KnownNames, first_respelled
from stream_fusion.engine.state.latest import live_claims
from stream_fusion.engine.unmatched_retractions import UnmatchedRetractions, unmatched_notes
from stream_fusion.facts.claims import Extraction, Label
from stream_fusion.facts.columns import Extractions
from stream_fusion.formats.files import tac
from stream_fusion.formats.files.current_extractions import Changes, current_extractions
from stream_fusion.formats.files.fact_sheet import (
    PERCENT,
    TRIPLE,
    VIA_COLUMNS,
    is_sheet_row,
    label_in,
)
from stream_fusion.formats.files.plain_facts import NUMBER_PARSERS, read_plain
from stream_fusion.formats.io.file_names import at_line, input_format
from stream_fusion.formats.io.text_input import open_text
from stream_fusion.formats.messages.cell_text import TimeColumn, parse_flag
from stream_fusion.formats.messages.ids import check_ids
from stream_fusion.formats.messages.input_items import parse_fact
from stream_fusion.formats.messages.json_items import Item, load_json
from stream_fusion.formats.messages.times import (
    PLAIN_TIME,
    format_time,
    in_file_order,
    parse_as_of,
    row_stamp,
)
from stream_fusion.formats.tables.headers import MissingColumns
from stream_fusion.formats.tables.reader import (
    Source,
    named_rows,
    noting_unused,
    open_table,
    read_rows,
    unguarded,
)
from stream_fusion.formats.tables.table import CHUNK_ROWS, Row, Table, in_chunks
from stream_fusion.fusion.changes import FactInput, LabelChange

_TIMES = "updated_at", "as_of"
_EVIDENCE = ("confidence", "doc", "start", "end", "as_of")
_OPTIONAL = (
    "extractor",
    "via",
    "correct",
    "deleted",
    "updated_at",
    *_EVIDENCE,
    *VIA_COLUMNS,
    PERCENT,
    "verdict",
    "replacing",
    # A review sheet and the pages' labels have these too.
    "spellings",
    "sources",
    "context",
)
_KNOWN = KnownNames([*TRIPLE, *_OPTIONAL])
_WITHDRAWAL = "extractor", "doc", "deleted"  # A file of withdrawals needs no other column.


def read_facts(path: Source, real_ids: Collection[str] | None = None) -> list[FactInput]:
    """Return each row's change in file order. A row with an extractor and `correct` makes two.

    If `real_ids` is given, the subjects are meant as entity ids. A subject that looks like a
    placeholder is then refused, unless `real_ids` lists it.
    """
    with _open(path) as table:
        return list(_changes(path, _fact_rows(named_rows(table, _KNOWN)), real_ids))


def read_claims(
    facts: Sequence[Source], labels: Sequence[Source] = ()
) -> tuple[list[Extraction], list[Label]]:
    """Return the extractions and labels that are current after all these files, in order."""
    extractions, current_labels = read_claim_columns(facts, labels)
    return list(extractions), current_labels


def read_claim_columns(
    facts: Sequence[Source], labels: Sequence[Source] = ()
) -> tuple[Extractions, list[Label]]:
    """Return what `read_claims` does, with the extractions in columns, which take less memory."""
    found: list[list[LabelChange]] = [[] for _ in facts]
    extractions, unmatched = current_extractions(
        chain.from_iterable(map(_read_columns, facts, found))
    )
    files: list[Iterable[FactInput]] = [*found, *map(_read_labels, labels)]
    changes = list(in_file_order(files))
    of_labels = UnmatchedRetractions(changes)
    of_labels.match(changes)
    notes.note(*unmatched_notes(unmatched + len(of_labels)))
    notes.note(*notes_on_similar_extractors(extractions.extractor.values))
    return extractions, live_claims(changes)[1]


def notes_on_similar_extractors(extractors: Iterable[str]) -> Iterator[str]:
    """Yield a note on the first two extractors that look like spellings of one name."""
    if pair := first_respelled(sorted(set(extractors))):
        yield (
            f"{pair[0]!r} and {pair[1]!r} look like one extractor. Spell it one way, or it has two "
            "votes unless facts.renamed_extractors joins them."
        )


def read_relations(path: Path) -> tuple[str, ...]:
    """Read one relation from each line, skipping blank lines and comments."""
    with open_text(path) as file:
        return tuple(name for name in map(str.strip, file) if name and not name.startswith("#"))


def _read_labels(path: Source) -> Iterator[FactInput]:
    """Read a file of labels, skipping the facts whose `correct` nobody has filled in."""
    rows = [
        Row(line, cells | {"extractor": None})
        for line, cells in _fact_rows(read_rows(path, (*TRIPLE, "correct"), _OPTIONAL))
        if cells.get("correct") not in (None, "")
    ]
    if not rows:
        raise FusionError(f"{path}: found no label. Put 1 or 0 under `correct` for some facts.")
    return _changes(path, rows)


@contextmanager
def _open(path: Source) -> Iterator[Table | Iterator[Row]]:
    """Open a facts file, which may hold only withdrawals, or be a TAC run without a header."""
    with ExitStack() as stack:
        try:
            table = stack.enter_context(open_table(path, TRIPLE))
        except MissingColumns as error:
            if isinstance(path, Path) and input_format(path) in (None, "csv") and tac.is_run(path):
                table = iter(tac.read_run(path))
            else:
                try:
                    table = stack.enter_context(open_table(path, _WITHDRAWAL))
                except MissingColumns:
                    raise error from None
        yield noting_unused(path, table, _KNOWN)


def _read_columns(path: Source, labels: list[LabelChange]) -> Iterator[Changes]:
    """Yield a file's changes of extractions a chunk at a time, and add its others to `labels`.

    A file is parsed by column for as long as it is plain, and from then on by row.
    """
    with _open(path) as table:
        rest = yield from read_plain(table, _KNOWN)
        for some in in_chunks(_changes(path, _fact_rows(rest)), CHUNK_ROWS):
            changes = list(some)
            labels += [change for change in changes if isinstance(change, LabelChange)]
            yield Changes.of([c for c in changes if not isinstance(c, LabelChange)])


def _fact_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Yield the rows unescaped. Of a review sheet, only the filled-in rows are yielded."""
    for row in rows:
        line, cells = row
        if not is_sheet_row(cells):
            yield Row(line, unguarded(row))
        elif label := label_in(row):
            yield Row(line, label)


def _changes(
    path: Source, rows: Iterable[Row], real_ids: Collection[str] | None = None
) -> Iterator[FactInput]:
    """Parse rows into changes, and name the line in any error."""
    for offset, ((line, cells), times) in enumerate(_with_time_columns(rows)):
        with at_line(path, line):
            dated = cells.pop("updated_at", None)
            time = None if dated in (None, "") else times["updated_at"].parse(dated)
            if (as_of := parse_as_of(cells.get("as_of"), times["as_of"].parse)) is not None:
                cells["as_of"] = format_time(as_of)
            for item in _items(cells):
                change = parse_fact(item, row_stamp(offset, time))
                if real_ids is not None:
                    check_ids(change, real_ids)
                yield change


def _with_time_columns(rows: Iterable[Row]) -> Iterator[tuple[Row, dict[str, TimeColumn]]]:
    """Yield each row with the readers of its times. Rows are held only if a time needs others."""
    pending, plain = iter(rows), dict.fromkeys(_TIMES, TimeColumn(()))
    for row in pending:
        given = map(row.cells.get, _TIMES)
        if any(cell and isinstance(cell, str) and not PLAIN_TIME.match(cell) for cell in given):
            rest = [row, *pending]
            times = {name: TimeColumn(cells.get(name) for _, cells in rest) for name in _TIMES}
            yield from ((row, times) for row in rest)
        else:
            yield row, plain


def _items(item: Item) -> list[Item]:
    """Convert a row, whose cells may all be text, into one or two items of the facts topic."""
    for name, parse in NUMBER_PARSERS.items():
        item[name] = parse(item.get(name))
    for flag in item.keys() & {"deleted", "replacing"}:
        item[flag] = parse_flag(item[flag], flag)
    if isinstance(item.get("via"), str):
        with suppress(InvalidItem):
            item["via"] = load_json(item["via"].encode())
    elif any(map(item.get, VIA_COLUMNS)):
        item["via"] = dict(zip(TRIPLE, map(item.get, VIA_COLUMNS), strict=True))
    correct = item.pop("correct", None)
    if correct in (None, ""):
        return [item]
    label = item | {"correct": parse_flag(str(correct).removesuffix(".0"), "correct")}
    if not item.get("extractor"):
        return [label]
    return [item] if item.get("deleted") else [item, label]
