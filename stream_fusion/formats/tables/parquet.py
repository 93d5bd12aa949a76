"""Read and write Parquet files, and read folders of them as Spark writes them."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from re import Pattern

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.fs
import pyarrow.parquet

from stream_fusion.core.errors import FusionError
from stream_fusion.formats.io.output import replacing
from stream_fusion.formats.tables.columnar import Columnar, Filled, by_column
from stream_fusion.formats.tables.parquet_size import check_expansion
from stream_fusion.formats.tables.row_types import Columns, Rows

_COLUMNS_AT_ONCE = 100  # In memory, a null takes as much room as a number.
_GROUP_ROWS, _GROUP_CELLS = 100_000, 20_000_000
_BUFFER_BYTES = 1 << 16
_TYPES = {
    "text": pa.string(),
    "number": pa.float64(),
    "integer": pa.int64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
}


def read_parquet(path: Path) -> Columnar:
    """Open a Parquet file or folder as a table whose columns are read on demand."""
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    open_dataset = partial(
        pyarrow.dataset.dataset,
        str(path.absolute()),
        filesystem=pyarrow.fs.LocalFileSystem(),
        partitioning=_hive_partitioning(path),
    )
    with _reporting_damage(path):
        dataset = open_dataset()
        parts = (part.physical_schema for part in dataset.get_fragments())  # Not the first alone.
        schema = pa.unify_schemas([dataset.schema, *parts], promote_options="permissive")
        dataset = open_dataset(schema)
        length = dataset.count_rows()

    def filled(names: Sequence[str]) -> Iterator[Filled]:
        with _reporting_damage(path):
            check_expansion(path, dataset, names)
        for start in range(0, len(names), _COLUMNS_AT_ONCE):
            some = {
                name: pyarrow.dataset.field(name)
                for name in names[start : start + _COLUMNS_AT_ONCE]
            }
            with _reporting_damage(path):
                columns = dataset.to_table(some).columns
            yield from map(_filled, columns)

    def batches(names: Sequence[str], most_rows: int) -> Iterator[Columnar]:
        line = 1
        with _reporting_damage(path):
            check_expansion(path, dataset, names)
            for part in dataset.get_fragments():
                for length, columns in _batches(part, list(map(schema.field, names)), most_rows):
                    read_filled = partial(_of_batch, columns)
                    yield Columnar(str(path), list(names), length, read_filled, first_line=line)
                    line += length

    # pandas stores an index that has no name in a column that is named like this.
    header = [name for name in dataset.schema.names if not name.startswith("__index_level_")]
    return Columnar(str(path), header, length, filled, batches)


def write_parquet(path: Path, columns: Columns, rows: Rows, _: Pattern[str]) -> None:
    """Write typed rows as a Parquet file, one row group at a time."""
    schema = pa.schema([(name, _TYPES[kind]) for name, kind in columns.items()])
    pending, size = iter(rows), min(_GROUP_ROWS, _GROUP_CELLS // len(columns))
    with replacing(path) as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(pending, size)):
            arrays = []
            for field, (filled, cells) in zip(schema, by_column(columns, group), strict=True):
                places = np.full(len(group), len(cells))
                places[filled] = np.arange(len(cells))
                arrays.append(pa.array([*cells, None], field.type).take(places))
            writer.write_batch(pa.record_batch(arrays, schema))


def _hive_partitioning(path: Path) -> pyarrow.dataset.Partitioning | None:
    """Return a partitioning that reads folders such as `zip=00501` as columns of text.

    PyArrow would otherwise read such values as numbers.
    """
    parts = (part for file in path.rglob("*=*") for part in file.relative_to(path).parts)
    names = dict.fromkeys(part.partition("=")[0] for part in parts if "=" in part)
    schema = pa.schema([(name, pa.string()) for name in names])
    return pyarrow.dataset.partitioning(schema, flavor="hive") if names else None


def _batches(
    part: pyarrow.dataset.Fragment, fields: list[pa.Field], most_rows: int
) -> Iterator[tuple[int, dict[str, pa.Array]]]:
    """Yield the length and the columns of each batch of rows in one file.

    The dataset's own scanner is not used, because it would read the whole file ahead.
    """
    folders = pyarrow.dataset.get_partition_keys(part.partition_expression)
    stored = {field.name for field in fields}.intersection(part.physical_schema.names)
    with pyarrow.parquet.ParquetFile(
        part.open(), buffer_size=_BUFFER_BYTES, pre_buffer=False
    ) as file:
        for batch in file.iter_batches(most_rows, columns=list(stored), use_threads=False):
            columns = {
                field.name: batch[field.name].cast(field.type)
                if field.name in stored
                else pa.repeat(pa.scalar(folders.get(field.name), field.type), len(batch))
                for field in fields
            }
            yield len(batch), columns


def _of_batch(columns: dict[str, pa.Array], names: Sequence[str]) -> Iterator[Filled]:
    return (_filled(pa.chunked_array([columns[name]])) for name in names)


def _filled(column: pa.ChunkedArray) -> Filled:
    """Return the rows of a column that are not null, and their cells as Python values."""
    kind, cells = column.type, column.drop_null()
    if pa.types.is_timestamp(kind):  # Python has no nanoseconds.
        cells = cells.cast(pa.timestamp("us", kind.tz), safe=False)
    is_valid = column.is_valid().cast(pa.uint8()).combine_chunks()
    rows = np.flatnonzero(np.from_dlpack(is_valid))
    if pa.types.is_float32(kind):  # Their type tells which digits count.
        return rows, list(np.array(cells.to_pylist(), np.float32))
    return rows, cells.to_pylist(maps_as_pydicts="lossy")


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Turn PyArrow's errors in the block into a `FusionError` that names the file."""
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = str(error).splitlines()[0].rpartition("': ")[2].rstrip(".")
        raise FusionError(
            f"{path}: this cannot be read as Parquet ({cause}). Write or copy it again."
        ) from None
