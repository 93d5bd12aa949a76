"""Read extractions and labels from tables, TAC runs or filled-in review sheets."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from stream_fusion.core.errors import FusionError, InvalidItem
from stream_fusion.engine.state.latest import live_claims
from stream_fusion.facts.claims import Extraction, Label
from stream_fusion.formats.files import tac
from stream_fusion.formats.files.fact_sheet import (
    PERCENT,
    TRIPLE,
    VIA_COLUMNS,
    is_sheet_row,
    label_in,
)
from stream_fusion.formats.io.file_names import at_line, input_format
from stream_fusion.formats.io.text_input import open_text
from stream_fusion.formats.messages.cell_text import TimeColumn, parse_flag
from stream_fusion.formats.messages.ids import check_ids
from stream_fusion.formats.messages.input_items import parse_fact
from stream_fusion.formats.messages.json_items import Item, load_json
from stream_fusion.formats.messages.times import in_file_order, row_stamp
from stream_fusion.formats.tables.headers import MissingColumns
from stream_fusion.formats.tables.reader import Source, read_rows, unguarded
from stream_fusion.formats.tables.table import Row
from stream_fusion.fusion.changes import ClaimChange

_EVIDENCE = ("confidence", "doc", "start", "end")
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
)
_NO_NUMBER = {"", "na", "n/a", "nan", "null", "none"}


def read_facts(path: Source, real_ids: Collection[str] | None = None) -> list[ClaimChange]:
    """Return each row's change in file order. A row with an extractor and `correct` makes two.

    If `real_ids` is given, the subjects are meant as entity ids. A subject that looks like a
    placeholder is then refused, unless `real_ids` lists it.
    """
    return list(_changes(path, _rows(path), real_ids))


def read_claims(
    facts: Sequence[Source], labels: Sequence[Source] = ()
) -> tuple[list[Extraction], list[Label]]:
    """Return the extractions and labels that are current after all these files, in order."""
    return live_claims(in_file_order([*map(read_facts, facts), *map(_read_labels, labels)]))


def read_relations(path: Path) -> tuple[str, ...]:
    """Read one relation from each line, skipping blank lines and comments."""
    with open_text(path) as file:
        return tuple(name for name in map(str.strip, file) if name and not name.startswith("#"))


def _read_labels(path: Source) -> Iterator[ClaimChange]:
    """Read a file of labels, skipping the facts whose `correct` nobody has filled in."""
    rows = [
        Row(line, cells | {"extractor": None})
        for line, cells in _read_rows(path, (*TRIPLE, "correct"))
        if cells.get("correct") not in (None, "")
    ]
    if not rows:
        raise FusionError(f"{path}: found no label. Put 1 or 0 under `correct` for some facts.")
    return _changes(path, rows)


def _rows(path: Source) -> list[Row]:
    """Return the rows of a facts file, reading it as a TAC run if it has no header."""
    try:
        return list(_read_rows(path, TRIPLE))
    except MissingColumns:
        if isinstance(path, Path) and input_format(path) in (None, "csv") and tac.is_run(path):
            return tac.read_run(path)
        raise


def _read_rows(path: Source, required: Sequence[str]) -> Iterator[Row]:
    """Yield a table's rows unescaped. Of a review sheet, only the filled-in rows are yielded."""
    for row in read_rows(path, required, _OPTIONAL):
        line, cells = row
        if not is_sheet_row(cells):
            yield Row(line, unguarded(row))
        elif label := label_in(row):
            yield Row(line, label)


def _changes(
    path: Source, rows: list[Row], real_ids: Collection[str] | None = None
) -> Iterator[ClaimChange]:
    """Parse rows into changes, and name the line in any error."""
    times = TimeColumn(cells["updated_at"] for _, cells in rows if "updated_at" in cells)
    for offset, (line, cells) in enumerate(rows):
        with at_line(path, line):
            dated = cells.pop("updated_at", None)
            time = None if dated in (None, "") else times.parse(dated)
            for item in _items(cells):
                change = parse_fact(item, row_stamp(offset, time))
                if real_ids is not None:
                    check_ids(change, real_ids)
                yield change


def _items(item: Item) -> list[Item]:
    """Convert a row, whose cells may all be text, into one or two items of the facts topic."""
    item["confidence"] = _number(item.get("confidence"))
    for name in ("start", "end"):
        offset = item.get(name)
        item[name] = _number(offset.replace(",", "") if isinstance(offset, str) else offset)
    if "deleted" in item:
        item["deleted"] = parse_flag(item["deleted"], "deleted")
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


def _number(cell: object) -> object:
    """Parse a cell as a number, or return it unchanged so that a later check names its column.

    >>> [_number(cell) for cell in ["0,8", "80%", "683.0", "NaN", "high"]]
    [0.8, 0.8, 683, None, 'high']
    """
    if isinstance(cell, str):
        if cell.lower() in _NO_NUMBER:
            return None
        with suppress(ValueError):
            cell = float(cell.removesuffix("%").replace(",", ".")) / (100 if "%" in cell else 1)
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
