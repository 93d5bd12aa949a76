"""Read and write files of fused records. JSON Lines holds them whole, and CSV their values."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from stream_fusion.core.errors import FusionError
from stream_fusion.core.json_codec import decoder, encode_lines
from stream_fusion.formats.io.file_names import input_format, place_of
from stream_fusion.formats.io.output import create_binary
from stream_fusion.formats.io.text_input import open_text
from stream_fusion.formats.tables.row_types import Columns
from stream_fusion.formats.tables.writer import write_table
from stream_fusion.fusion.fused import FusedRecord

_CHUNK_RECORDS = 200
UNREADABLE = msgspec.DecodeError, RecursionError

T = TypeVar("T")

decode_fused: Callable[[bytes | str], FusedRecord] = decoder(FusedRecord)


def write_json_lines(path: Path, items: Iterable[Any]) -> None:
    """Write each item as a line of JSON."""
    pending = iter(items)
    with create_binary(path) as file:
        while chunk := list(islice(pending, _CHUNK_RECORDS)):
            file.write(encode_lines(chunk))


def write_values(path: Path, values: dict[str, dict[str, Any]]) -> None:
    """Write a table with a row for each cluster id, and a column of text for each attribute."""
    names = sorted(set().union(*values.values()))
    id_column = "cluster_id"
    while id_column in names:  # It is an attribute if another column held the entities' ids.
        id_column = f"fused_{id_column}"
    columns: Columns = dict.fromkeys([id_column, *names], "text")
    write_table(path, columns, (row | {id_column: name} for name, row in values.items()))


def read_fused_file(path: Path) -> Iterator[FusedRecord]:
    """Read the fused records in a JSON Lines file that `fuse` wrote."""
    return read_json_lines(path, decode_fused, "a fused record", "fuse")


def read_json_lines(path: Path, decode: Callable[[str], T], what: str, command: str) -> Iterator[T]:
    """Decode each line of a file that `command` wrote. Errors call a line's content `what`."""
    remedy = f"Make the file with `stream-fusion {command} --out FILE.jsonl`."
    if input_format(path) in ("parquet", "xlsx"):
        raise FusionError(f"{path}: flat rows lack the evidence that this needs. {remedy}")
    with open_text(path) as file:
        for line, text in enumerate(file, 1):
            try:
                if not text.isspace():
                    yield decode(text)
            except UNREADABLE as error:
                raise FusionError(
                    f"{place_of(path, line)}: this is not {what} ({error}). {remedy}"
                ) from None
