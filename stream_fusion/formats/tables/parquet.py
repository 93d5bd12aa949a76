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
from stream_fusion.formats.tables.arrow_columns import encode_column
from stream_fusion.formats.tables.parquet_size import check_expansion
from stream_fusion.formats.tables.row_types import Columns, Rows, by_column
from stream_fusion.formats.tables.table import Chunk, Table, in_chunks
from stream_fusion.formats.tables.typed_cells import typed_chunk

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


def read_parquet(path: Path) -> Table:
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

    def chunks(names: Sequence[str], most_rows: int | None) -> Iterator[Chunk]:
        with _reporting_damage(path):
            check_expansion(path, dataset, names)
        if not (most_rows and length):
            columns = map(encode_column, _whole_columns(path, dataset, names))
            yield typed_chunk(path, range(1, length + 1), names, columns)
            return
        line, fields = 1, list(map(schema.field, names))
        with _reporting_damage(path):
            for part in dataset.get_fragments():
                for count, arrays in _batches(part, fields, most_rows):
                    columns = map(encode_column, arrays)
                    yield typed_chunk(path, range(line, line + count), names, columns)
                    line += count

    # pandas stores an index that has no name in a column that is named like this.
    header = [name for name in dataset.schema.names if not name.startswith("__index_level_")]
    return Table(str(path), header, chunks)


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


def _whole_columns(
    path: Path, dataset: pyarrow.dataset.Dataset, names: Sequence[str]
) -> Iterator[pa.ChunkedArray]:
    """Yield these columns with all their rows, reading only some columns at a time."""
    for some in in_chunks(names, _COLUMNS_AT_ONCE):
        with _reporting_damage(path):
            table = dataset.to_table({name: pyarrow.dataset.field(name) for name in some})
        yield from table.columns


def _batches(
    part: pyarrow.dataset.Fragment, fields: list[pa.Field], most_rows: int
) -> Iterator[tuple[int, list[pa.ChunkedArray]]]:
    """Yield the length and the columns of each batch of rows in one file.

    The dataset's own scanner is not used, because it would read the whole file ahead.
    """
    folders = pyarrow.dataset.get_partition_keys(part.partition_expression)
    stored = {field.name for field in fields}.intersection(part.physical_schema.names)
    with pyarrow.parquet.ParquetFile(
        part.open(), buffer_size=_BUFFER_BYTES, pre_buffer=False
    ) as file:
        for batch in file.iter_batches(most_rows, columns=list(stored), use_threads=False):
            columns = (
                batch[field.name].cast(field.type)
                if field.name in stored
                else pa.repeat(pa.scalar(folders.get(field.name), field.type), len(batch))
                for field in fields
            )
            yield len(batch), [pa.chunked_array([column]) for column in columns]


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
