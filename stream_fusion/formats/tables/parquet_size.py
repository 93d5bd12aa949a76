"""Measure what Parquet columns expand to, before they are read.

Parquet stores a repeated value once, so a few kilobytes can stand for a billion rows, or for
gigabytes of text.
"""

from collections.abc import Collection, Iterator
from itertools import accumulate, product
from pathlib import Path

import pyarrow as pa
import pyarrow.compute
import pyarrow.dataset
import pyarrow.parquet

from stream_fusion.formats.io.expansion import BYTES_PER_CELL, BYTES_PER_ROW, DECODED, Budget

_BATCH_ROWS = 65_536
_BYTES_PER_LIST_ITEM = 64  # Each becomes a Python object, where equal cells share one.
_REMEDY = "Leave out the rows or columns that repeat. If they are real, write the table as CSV."


def check_expansion(path: Path, dataset: pyarrow.dataset.Dataset, names: Collection[str]) -> None:
    """Raise an error if these columns expand too far."""
    budget = Budget(
        path, sum(Path(file).stat().st_size for file in dataset.files), DECODED, _REMEDY
    )
    rows = dataset.count_rows()
    budget.spend(rows * BYTES_PER_ROW, f"its {rows:,} rows")
    for part in dataset.get_fragments():
        _spend_on_part(budget, part, set(names))


def _spend_on_part(budget: Budget, part: pyarrow.dataset.Fragment, names: set[str]) -> None:
    """Charge one file to the budget: its cells by the metadata, and its text by reading it."""
    metadata, batch_rows = part.metadata, _BATCH_ROWS
    texts: dict[int, str] = {}  # The name of the column that each leaf of text belongs to.
    prefixed = set[int]()
    for leaf, name, chunk in _chunks(metadata, names):
        # A null takes little room, unless its column has a fixed width.
        nulls = (chunk.statistics and chunk.statistics.null_count) or 0
        column = metadata.schema.column(leaf)
        size = chunk.num_values * (1 + max(column.length, 0))
        if column.max_repetition_level:
            size += chunk.num_values * _BYTES_PER_LIST_ITEM
        else:
            size += (chunk.num_values - nulls) * BYTES_PER_CELL
        budget.spend(max(size, chunk.total_uncompressed_size), _cause(name))
        if chunk.physical_type == "BYTE_ARRAY":
            texts[leaf] = name
        if any(encoding.endswith("BYTE_ARRAY") for encoding in chunk.encodings):
            # These cannot be read as a dictionary. No value is longer than its chunk, though.
            prefixed.add(leaf)
            batch_rows = min(batch_rows, budget.allowed // (chunk.total_uncompressed_size + 1) + 1)
    with pyarrow.parquet.ParquetFile(
        part.open(), metadata=metadata, read_dictionary=list(texts.keys() - prefixed)
    ) as file:
        # Each row group has a dictionary of its own, and PyArrow 20 cannot join nested ones.
        for name, group in product(dict.fromkeys(texts.values()), range(metadata.num_row_groups)):
            for batch in file.iter_batches(batch_rows, [group], [name], use_threads=False):
                budget.spend(sum(map(_text_bytes, batch.columns)), _cause(name))


def _chunks(
    metadata: pyarrow.parquet.FileMetaData, names: set[str]
) -> Iterator[tuple[int, str, pyarrow.parquet.ColumnChunkMetaData]]:
    """Yield the stored chunks of these columns. A nested column has a leaf for each field."""
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    for leaf in range(metadata.num_columns):
        prefixes = accumulate(metadata.schema.column(leaf).path.split("."), "{}.{}".format)
        if name := next(filter(names.__contains__, prefixes), None):
            yield from ((leaf, name, group.column(leaf)) for group in groups)


def _text_bytes(array: pa.Array) -> int:
    """Return the length of all the text in an array, with each repeat counted."""
    if isinstance(array, pa.ExtensionArray):
        return _text_bytes(array.storage)
    if pa.types.is_dictionary(array.type):
        lengths = pyarrow.compute.binary_length(array.dictionary).take(array.indices)
        return int(pyarrow.compute.sum(lengths, min_count=0).as_py())
    if pa.types.is_struct(array.type):
        return sum(map(_text_bytes, array.flatten()))
    if pa.types.is_nested(array.type):
        return _text_bytes(array.values)
    return int(array.nbytes)


def _cause(name: str) -> str:
    return f"the values of column {name!r}"
