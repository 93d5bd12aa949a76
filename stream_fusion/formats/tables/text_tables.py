"""Turn the rows of text in a CSV file or a sheet into a table of columns."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, compress, count, islice
from pathlib import Path

import numpy as np

from stream_fusion.core.errors import FusionError
from stream_fusion.formats.io.file_names import name_of, place_of
from stream_fusion.formats.tables.file_columns import FileColumn, is_sparse
from stream_fusion.formats.tables.headers import check_distinct
from stream_fusion.formats.tables.table import Chunk, Table, in_chunks
from stream_fusion.records.batch import NO_CLAIM, Column

TextRows = Iterator[tuple[int, list[str]]]  # Each row's line number and its cells.

_BATCH_ROWS = 256  # Few enough that their cells are still in the processor's cache when encoded.


def text_table(path: Path, rows: TextRows) -> Table:
    """Return the table whose header is the first of these rows. It can be read only once."""
    header_line, given = next(rows)
    header = [name.strip() for name in given]
    check_distinct(place_of(path, header_line), header)
    body = _data_rows(path, given, rows)

    def chunks(names: Sequence[str], most_rows: int | None) -> Iterator[Chunk]:
        place_of_name = {name: place for place, name in enumerate(header)}
        places = {name: place_of_name[name] for name in names}
        for some in in_chunks(body, most_rows):
            first = list(islice(some, _BATCH_ROWS))
            filled = sum(len(cells) - cells.count("") for _, cells in first)
            encode = _encode_sparse if is_sparse(len(places), len(first), filled) else _encode_dense
            yield encode(chain(first, some), places)

    return Table(name_of(path), header, chunks, header_line, is_text=True)


def _encode_dense(rows: TextRows, places: dict[str, int]) -> Chunk:
    """Dictionary-encode the columns at these places, with a code for every row.

    This does what `Column.of` does, but a batch at a time, so only distinct cells stay in memory.
    Copying the cells into PyArrow to encode them there takes longer, and twice the memory.
    """
    lines = array("q")
    code_of = {name: defaultdict(count().__next__, {"": NO_CLAIM}) for name in places}
    codes = {name: bytearray() for name in places}
    while batch := list(islice(rows, _BATCH_ROWS)):
        numbers, texts = zip(*batch, strict=True)
        lines.extend(numbers)
        by_place = list(zip(*texts, strict=True))
        for name, place in places.items():
            found = map(code_of[name].__getitem__, by_place[place])
            codes[name].extend(np.fromiter(found, np.intp, len(batch)).data)
    return Chunk(lines, {name: _trimmed(codes[name], list(code_of[name])[1:]) for name in places})


def _trimmed(codes: bytearray, texts: list[str]) -> FileColumn:
    """Return the column of these codes, with any outer spaces trimmed from its distinct texts."""
    column = Column(np.frombuffer(codes, np.intp), texts)
    is_trimmed = list(map(str.strip, texts)) == texts
    return FileColumn(column if is_trimmed else Column.recoded(column.codes, texts))


def _encode_sparse(rows: TextRows, places: dict[str, int]) -> Chunk:
    """Dictionary-encode only the filled cells of the columns at these places."""
    lines, all_places = array("q"), list(range(max(places.values()) + 1))
    filled_rows: list[list[int]] = [[] for _ in all_places]
    texts: list[list[str]] = [[] for _ in all_places]
    for row, (line, cells) in enumerate(rows):
        lines.append(line)
        for place in compress(all_places, cells):
            filled_rows[place].append(row)
            texts[place].append(cells[place])
    columns = {
        name: FileColumn(Column.of(texts[place]), np.array(filled_rows[place], np.intp))
        for name, place in places.items()
    }
    return Chunk(lines, columns)


def _data_rows(path: Path, header: list[str], rows: TextRows) -> TextRows:
    """Yield the rows in the header's width, and skip blank rows and repeats of the header."""
    width = len(header)
    # The first column may go unnamed: pandas and R put row numbers there.
    unnamed = [place for place in range(1, width) if not header[place].strip()]
    for row in rows:
        line, cells = row
        if len(cells) != width or unnamed:
            cells = _fit_to_header(path, line, cells, width, unnamed)
            row = line, cells
        # Files joined end to end repeat their header.
        if (cells[0].strip() or "".join(cells).strip()) and cells != header:
            yield row


def _fit_to_header(
    path: Path, line: int, cells: list[str], width: int, unnamed: list[int]
) -> list[str]:
    """Pad or cut a row to the header's width, and raise an error if a value has no column."""
    if len(cells) == 1 < width and cells[0].strip():
        raise FusionError(
            f"{place_of(path, line)}: this line is not split into cells as the header is. If it is "
            "a note or a footer, remove it; if it is a row, give it the header's separator."
        )
    cells = cells + [""] * (width - len(cells))
    for column in chain(unnamed, range(width, len(cells))):
        if cells[column].strip():
            raise FusionError(
                f"{place_of(path, line)}: cell {column + 1} has no column name. Name its column in "
                "the header, or put quotes around a value that holds the separator."
            )
    return cells[:width]
