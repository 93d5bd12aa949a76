"""Files of fused records: JSON Lines holds them whole, CSV their values."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from stream_fusion.errors import FusionError
from stream_fusion.formats.output import create, create_binary
from stream_fusion.formats.spreadsheet import write_csv
from stream_fusion.formats.tables import open_text
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.json_codec import decoder, encode_lines

_CHUNK_RECORDS = 200
UNREADABLE = msgspec.DecodeError, RecursionError

T = TypeVar("T")

decode_fused: Callable[[bytes | str], FusedRecord] = decoder(FusedRecord)


def is_csv(path: Path) -> bool:
    """Whether a file that we write is to be CSV. If not, it is JSON Lines."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in (".csv", ".jsonl", ".ndjson", ".json", ""):
        raise FusionError(f"{path}: cannot write {suffix}. End the name in .jsonl or .csv.")
    return suffix == ".csv"


def write_json_lines(path: Path, items: Iterable[Any]) -> None:
    pending = iter(items)
    with create_binary(path) as file:
        while chunk := list(islice(pending, _CHUNK_RECORDS)):
            file.write(encode_lines(chunk))


def write_values(path: Path, values: dict[str, dict[str, Any]]) -> None:
    """A row for each cluster id, and a column for each attribute."""
    names = sorted(set().union(*values.values()))
    rows = ([cluster_id, *map(row.get, names)] for cluster_id, row in values.items())
    with create(path) as file:
        write_csv(file, chain([["cluster_id", *names]], rows))


def write_fused(path: Path, records: Iterable[FusedRecord]) -> None:
    if is_csv(path):
        write_values(path, {record.cluster_id: record.values for record in records})
    else:
        write_json_lines(path, records)


def read_fused_file(path: Path) -> Iterator[FusedRecord]:
    return read_json_lines(path, decode_fused, "a fused record", "fuse")


def read_json_lines(path: Path, decode: Callable[[str], T], what: str, command: str) -> Iterator[T]:
    """A file that one of our commands wrote."""
    with open_text(path) as file:
        for line, text in enumerate(file, 1):
            try:
                if not text.isspace():
                    yield decode(text)
            except UNREADABLE as error:
                raise FusionError(
                    f"{path}, line {line}: this is not {what} ({error}). "
                    f"Make the file with `stream-fusion {command} --out FILE.jsonl`."
                ) from None
