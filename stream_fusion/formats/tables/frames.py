"""Read and build data frames of pandas, Polars and the other libraries that Narwhals supports."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, Literal, get_args

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from stream_fusion.core.errors import FusionError
from stream_fusion.formats.tables.arrow_columns import encode_column
from stream_fusion.formats.tables.file_columns import FileColumn
from stream_fusion.formats.tables.headers import check_distinct
from stream_fusion.formats.tables.row_types import Columns, Rows, by_column
from stream_fusion.formats.tables.table import Chunk, Table
from stream_fusion.formats.tables.typed_cells import encode_cells, typed_chunk

FrameLibrary = Literal["pandas", "polars", "pyarrow"]

_TYPES = {
    "text": nw.String(),
    "number": nw.Float64(),
    "integer": nw.Int64(),
    "boolean": nw.Boolean(),
    "date": nw.Date(),
    "timestamp": nw.Datetime("us", "UTC"),
}
# pandas' plain types have no null, and it has none for dates.
_PANDAS_TYPES = {
    "text": "string",
    "number": "float64",
    "integer": "Int64",
    "boolean": "boolean",
    "date": "datetime64[s]",
    "timestamp": "datetime64[us, UTC]",
}


def read_frame(name: str, native: Any) -> Table | None:
    """Wrap a data frame as a `Table`, or return None if the object is not a data frame."""
    if nw.dependencies.is_pandas_like_dataframe(native):
        named = [level for level in native.index.names if level is not None and level not in native]
        native = (native.reset_index(named) if named else native).rename(columns=str)
        check_distinct(name, list(native.columns))
    frame = nw.from_native(native, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return None

    def chunks(names: Sequence[str], _: int | None) -> Iterator[Chunk]:
        columns = (_encode(frame.get_column(column)) for column in names)
        yield typed_chunk(name, range(1, len(frame) + 1), names, columns)

    return Table(name, frame.columns, chunks)


def _encode(column: nw.Series[Any]) -> FileColumn:
    """Dictionary-encode a column through PyArrow, unless that has no type for its cells."""
    is_pandas = column.implementation.is_pandas_like()
    may_mix_types = is_pandas and column.to_native().dtype.name in ("object", "category")
    if may_mix_types or column.dtype in (nw.Object, nw.Unknown, nw.Int128, nw.UInt128):
        filled = np.flatnonzero(~column.is_null().to_numpy())
        return FileColumn(encode_cells(column.drop_nulls().to_list()), filled)
    return encode_column(pa.chunked_array([column.to_arrow()]))


def make_frame(library: FrameLibrary, columns: Columns, rows: Rows) -> Any:
    """Build a data frame of this library from typed columns and rows."""
    if library not in get_args(FrameLibrary):
        raise FusionError(f"library: {library!r} is unknown. Pick from {get_args(FrameLibrary)}.")
    rows, data = list(rows), {}
    for name, (filled, cells) in zip(columns, by_column(columns, rows), strict=True):
        column = np.full(len(rows), None, object)
        column[filled] = cells
        if library == "pandas":
            data[name] = import_module(library).Series(column, dtype=_PANDAS_TYPES[columns[name]])
        else:
            series = nw.new_series(name, column.tolist(), _TYPES[columns[name]], backend=library)
            data[name] = series.to_native()
    return nw.from_dict(data, backend=library).to_native()
