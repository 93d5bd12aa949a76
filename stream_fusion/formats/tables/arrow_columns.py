"""Dictionary-encode PyArrow's arrays, which is how every table's columns are read.

PyArrow imports pandas, if that is installed, whenever it converts from Python or to NumPy. That
takes longer than reading most files, so numbers cross over as plain buffers.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute
from numpy.typing import NDArray

from stream_fusion.core.group_index import Indices
from stream_fusion.formats.tables.file_columns import FileColumn
from stream_fusion.formats.tables.typed_cells import encode_cells
from stream_fusion.records.batch import Column


def encode_column(column: pa.ChunkedArray) -> FileColumn:
    """Dictionary-encode the cells of a column that are not null or blank, as JSON values.

    >>> (cells, rows) = encode_column(pa.chunked_array([[" a", None, "b", "a", " "]]))
    >>> cells.codes.tolist(), cells.values, rows.tolist()
    ([0, 1, 0], ['a', 'b'], [0, 2, 3])
    """
    kind = column.type
    if is_text := pa.types.is_string(kind) or pa.types.is_large_string(kind):
        column = pyarrow.compute.utf8_trim_whitespace(column)
    is_filled = pyarrow.compute.binary_length(column) if is_text else column.is_valid()
    filled = to_numpy(pyarrow.compute.indices_nonzero(_joined(is_filled))).astype(np.intp)
    rows = None if len(filled) == len(column) else filled
    cells = column if rows is None else column.filter(is_filled.cast(pa.bool_()))
    return FileColumn(encode_text(cells) if is_text else _encode_typed(cells), rows)


def encode_text(cells: pa.ChunkedArray) -> Column:
    """Dictionary-encode text that is trimmed and not blank."""
    encoded = _joined(cells.cast(pa.large_string())).dictionary_encode()
    return Column(to_numpy(encoded.indices).astype(np.intp), encoded.dictionary.to_pylist())


def _encode_typed(cells: pa.ChunkedArray) -> Column:
    """Dictionary-encode cells that are not null, converting each distinct one where possible."""
    kind = cells.type
    if pa.types.is_timestamp(kind):  # Python has no nanoseconds.
        cells = cells.cast(pa.timestamp("us", kind.tz), safe=False)
    if pa.types.is_integer(kind) or pa.types.is_temporal(kind) or pa.types.is_float64(kind):
        encoded = _joined(cells).dictionary_encode()
        distinct = encode_cells(encoded.dictionary.to_pylist())
        return Column(distinct.codes[to_numpy(encoded.indices)], distinct.values)
    listed = cells.to_pylist(maps_as_pydicts="lossy")
    if pa.types.is_float32(kind):  # Their type tells which digits count.
        listed = list(np.array(listed, np.float32))
    return encode_cells(listed)


def _joined(column: pa.ChunkedArray) -> pa.Array:
    return pa.concat_arrays(column.chunks) if len(column) else pa.nulls(0, column.type)


def to_numpy(numbers: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Return a read-only view of numbers that have no nulls."""
    return np.from_dlpack(_joined(numbers) if isinstance(numbers, pa.ChunkedArray) else numbers)


def to_arrow(indices: Indices) -> pa.Array:
    """Return a view of contiguous indices."""
    return pa.Array.from_buffers(pa.int64(), len(indices), [None, pa.py_buffer(indices)])
