"""Parse facts by column, which reads each distinct cell once, as far as the rows are plain.

A plain row is a valid extraction with no first step, label or retraction, and with ISO times or
none. The others are left for `fact_files`, which reads by row and can name the line of an error.
"""

from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from stream_fusion.core.errors import InvalidItem
from stream_fusion.core.names import KnownNames
from stream_fusion.facts.columns import FIELDS, Encoded, Extractions
from stream_fusion.formats.files.current_extractions import Changes
from stream_fusion.formats.messages.input_items import parse_extraction_field
from stream_fusion.formats.messages.times import (
    UNDATED,
    parse_plain_times,
)
from stream_fusion.formats.tables.reader import (
    known_columns,
    named_rows,
)
from stream_fusion.formats.tables.spreadsheet import unguard
from stream_fusion.formats.tables.table import CHUNK_ROWS, Row, Table

_PLAIN = {*FIELDS, "updated_at"} - {"via"}
_TYPES = {str, int, type(None)}
_NUMBER_TYPES = _TYPES | {float}
_ROWS_AT_ONCE = 50_000  # Of a table. The more there are, the more of their cells repeat.
_NO_NUMBER = {"", "na", "n/a", "nan", "null", "none"}


def read_plain(
    table: Table | Iterator[Row], known: KnownNames
) -> Generator[Changes, None, Iterable[Row]]:
    """Yield chunks of changes for as long as they are plain, and return the rows that are left."""
    return _plain_table(table, known) if isinstance(table, Table) else _plain_rows(table, known)


def _plain_table(table: Table, known: KnownNames) -> Generator[Changes, None, Iterable[Row]]:
    """Do what `read_plain` does, for a table."""
    names = known_columns(table, known)
    chunks = table.chunks(list(names), _ROWS_AT_ONCE)
    for chunk in chunks:
        size, cells = len(chunk.lines), {}
        for given, name in names.items():
            column = chunk.columns[given].dense(size)
            if column.values:
                values = map(unguard, column.values) if table.is_text else column.values
                cells[name] = Encoded(column.codes + 1, [None, *values]).take(np.arange(size))
        if (plain := _plain_changes(cells, size)) is None:
            break
        yield plain
    else:
        return ()
    return replace(table, chunks=lambda *_: chain([chunk], chunks)).rows(names)


def _plain_rows(items: Iterator[Row], known: KnownNames) -> Generator[Changes, None, Iterable[Row]]:
    """Do what `read_plain` does, for rows of JSON."""
    rows = named_rows(items, known)
    while some := list(islice(rows, CHUNK_ROWS)):
        cells = {}
        for name in filter(known.knows, set().union(*(row.cells for row in some))):
            column = [row.cells.get(name) for row in some]
            # Encoding would take 1, 1.0 and true for one value, as only a confidence may.
            if not set(map(type, column)) <= (_NUMBER_TYPES if name == "confidence" else _TYPES):
                return chain(some, rows)
            cells[name] = Encoded.of(column)
        if (plain := _plain_changes(cells, len(some))) is None:
            return chain(some, rows)
        yield plain
    return ()


def _plain_changes(cells: dict[str, Encoded[Any]], size: int) -> Changes | None:
    """Parse each distinct cell once, or return None unless every row is just a valid extraction."""
    if not _PLAIN.issuperset(cells):
        return None
    blank: Encoded[Any] = Encoded(np.zeros(size, np.intp), [None] * bool(size))
    dated = cells.get("updated_at", blank)
    texts = [cell for cell in dated.values if cell is not None]
    stated = [cell for cell in cells.get("as_of", blank).values if cell is not None]
    if (times := parse_plain_times(texts)) is None or parse_plain_times(stated) is None:
        return None
    try:
        fields = [
            blank if name == "via" else cells.get(name, blank).map(partial(_parse_cell, name))
            for name in FIELDS
        ]
    except InvalidItem:
        return None  # Reading by row names the line.
    time_of = dict(zip(texts, times, strict=True))
    stamps = dated.array(lambda cell: time_of.get(cell, UNDATED))
    return Changes(Extractions(*fields), stamps, np.zeros(size, bool))


def _parse_cell(name: str, cell: object) -> Any:
    """Parse a cell as the named field of an extraction."""
    return parse_extraction_field(
        name, NUMBER_PARSERS[name](cell) if name in NUMBER_PARSERS else cell
    )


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


def _offset(cell: object) -> object:
    """Parse a cell as `_number` does, but with commas as thousands separators."""
    if isinstance(cell, str) and cell.isdecimal() and len(cell) < 16:
        return int(cell)
    return _number(cell.replace(",", "") if isinstance(cell, str) else cell)


NUMBER_PARSERS = {"confidence": _number, "start": _offset, "end": _offset}
