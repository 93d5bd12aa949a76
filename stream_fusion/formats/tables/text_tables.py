"""Turn the rows of text in a CSV file or a sheet into a table of columns."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute

from stream_fusion.core.errors import FusionError
from stream_fusion.core.group_index import Flags, Indices
from stream_fusion.formats.io.file_names import name_of, place_of
from stream_fusion.formats.tables.arrow_columns import encode_text, to_arrow, to_numpy
from stream_fusion.formats.tables.file_columns import FileColumn
from stream_fusion.formats.tables.headers import check_distinct
from stream_fusion.formats.tables.table import CHUNK_ROWS, Chunk, Table

_BLOCK_CELLS = 2_000_000  # A wide table is read in fewer rows at a time, since most are blank.


class TextBlock(NamedTuple):
    """Holds consecutive rows, each with as many cells as the header."""

    lines: Indices
    cells: pa.Array  # All cells of the first column, then those of the second, and so on.


def text_table(
    path: Path,
    header_line: int,
    given: Sequence[str],
    read_blocks: Callable[[int], Iterator[TextBlock]],
) -> Table:
    """Return the table with this header, which can be read only once.

    `read_blocks` yields the other rows, in blocks of up to the given number.
    """
    header = [name.strip() for name in given]
    check_distinct(place_of(path, header_line), header)

    def chunks(names: Sequence[str], most_rows: int | None) -> Iterator[Chunk]:
        place_of_name = {name: place for place, name in enumerate(header)}
        places = {name: place_of_name[name] for name in names}
        blocks = read_blocks(min(most_rows or CHUNK_ROWS, _BLOCK_CELLS // len(header) + 1))
        if most_rows and (first := next(blocks, None)):
            yield from (_chunk(path, header, [block], places) for block in chain([first], blocks))
        else:
            yield _chunk(path, header, blocks, places)

    return Table(name_of(path), header, chunks, header_line, is_text=True)


def unnamed_cell(path: Path, line: int, place: int) -> FusionError:
    """Return the error for a value that is in no column of the header."""
    return FusionError(
        f"{place_of(path, line)}: cell {place + 1} has no column name. Name its column in the "
        "header, or put quotes around a value that holds the separator."
    )


def _chunk(
    path: Path, header: list[str], blocks: Iterable[TextBlock], places: dict[str, int]
) -> Chunk:
    """Dictionary-encode the columns at these places, holding only their filled cells."""
    lines, wanted = array("q"), np.isin(np.arange(len(header)), list(places.values()))
    rows = {place: [np.zeros(0, np.intp)] for place in places.values()}
    texts: dict[int, list[pa.Array]] = {place: [] for place in places.values()}
    for block in blocks:
        cells = pyarrow.compute.utf8_trim_whitespace(block.cells)
        is_filled, is_data = _filled_cells(path, header, block._replace(cells=cells))
        is_kept = is_filled & is_data & wanted[:, None]
        kept = cells.take(to_arrow(np.flatnonzero(is_kept)))
        kept_rows = (len(lines) + is_data.cumsum() - 1)[is_kept.nonzero()[1]]
        bounds = [0, *is_kept.sum(axis=1).cumsum().tolist()]
        for place in np.flatnonzero(np.diff(bounds)).tolist():
            rows[place].append(kept_rows[bounds[place] : bounds[place + 1]])
            texts[place].append(kept[bounds[place] : bounds[place + 1]])
        lines.frombytes(block.lines[is_data].tobytes())
    columns = {}
    for name, place in places.items():
        filled = np.concatenate(rows.pop(place))
        column = encode_text(pa.chunked_array(texts.pop(place), pa.string()))
        columns[name] = FileColumn(column, None if len(filled) == len(lines) else filled)
    pa.default_memory_pool().release_unused()  # Fusing cannot use what PyArrow keeps for reuse.
    return Chunk(lines, columns)


def _filled_cells(path: Path, header: list[str], block: TextBlock) -> tuple[Flags, Flags]:
    """Return which trimmed cells are filled, by column and row, and which rows hold data.

    A blank row holds none, and neither does a repeat of the header, as in files joined end to end.
    """
    sizes = to_numpy(pyarrow.compute.binary_length(block.cells)).reshape(len(header), -1)
    is_filled = sizes > 0
    # The first column may go unnamed: pandas and R put row numbers there.
    unnamed = [place for place in range(1, len(header)) if not header[place]]
    for row, column in np.argwhere(is_filled[unnamed].T)[:1]:
        raise unnamed_cell(path, block.lines[row], unnamed[column])
    is_data = is_filled.sum(axis=0) > 0
    is_alike = np.equal(sizes.T, [len(name.encode()) for name in header])
    for row in np.flatnonzero(is_alike.all(axis=1)).tolist():
        cells = to_arrow(np.arange(row, len(block.cells), len(block.lines)))
        is_data[row] = block.cells.take(cells).to_pylist() != header
    return is_filled, is_data
