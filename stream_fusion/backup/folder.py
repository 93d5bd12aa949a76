"""A backup on disk: a folder with a manifest, and one file of rows for each part of the state.

A file is a gzip stream of blocks. Each block is a 4-byte length and a MessagePack array of rows.
The manifest lists each file's SHA-256 and is written last, so a folder without it is incomplete.
"""

import gzip
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from stream_fusion.core.errors import FusionError
from stream_fusion.engine.state.store import STATE_FORMAT

BACKUP_FORMAT = 1
_MANIFEST = "backup.json"
_BLOCK_BYTES = 2**20
_LENGTH_BYTES = 4

# A key, a number and a value. The number is a table entry's partition, or a message's timestamp.
Row = tuple[bytes | None, int, bytes | None]

_decode_block = msgspec.msgpack.Decoder(list[Row]).decode


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """Describes a backup: its formats, its service, its offsets and its files' digests."""

    format: int = BACKUP_FORMAT
    state_format: int = STATE_FORMAT
    id: str
    name: str  # Of the service.
    created_at: str
    partitions: int
    config: dict[str, Any]  # What the workers' config ignores and reads.
    # Where the input that the backup lacks begins: topic, partition, offset and the topic's id.
    offsets: list[tuple[str, int, int, int]]
    files: dict[str, str] = {}  # The SHA-256 of each part.


class BackupWriter:
    """Writes a backup's files into a folder, which must be new or empty."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise FusionError(f"{folder} is not empty. Give a new folder for each backup.")
        self._folder, self._digests = folder, dict[str, str]()

    def write(self, part: str, rows: Iterable[Row]) -> int:
        """Write one part, and return the number of its rows."""
        count, path = 0, _path_of(self._folder, part)
        with open(path, "xb", opener=_for_owner_only) as file:
            with gzip.GzipFile(fileobj=file, mode="wb", compresslevel=1) as compressed:
                for block in _blocks(rows):
                    data = msgspec.msgpack.encode(block)
                    compressed.write(len(data).to_bytes(_LENGTH_BYTES) + data)
                    count += len(block)
            file.flush()
            os.fsync(file)
        self._digests[part] = _digest(path)
        return count

    def finish(self, manifest: Manifest) -> None:
        """Write the manifest with the files' digests, which marks the backup as complete."""
        manifest = msgspec.structs.replace(manifest, files=self._digests)
        with open(self._folder / _MANIFEST, "xb", opener=_for_owner_only) as file:
            file.write(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
            file.flush()
            os.fsync(file)

    def abandon(self) -> None:
        """Remove what was written, so that the same command can be run again."""
        for path in self._folder.glob(_path_of(self._folder, "*").name):
            path.unlink()


class Backup:
    """A backup that was found to be whole."""

    def __init__(self, folder: Path, parts: Iterable[str]) -> None:
        self._folder, self.manifest = folder, _read_manifest(folder)
        for part in parts:
            path = _path_of(folder, part)
            if not path.is_file() or _digest(path) != self.manifest.files.get(part):
                raise _incomplete(folder, f"{path.name} is missing, cut short or changed")

    def rows(self, part: str) -> Iterator[Row]:
        with gzip.open(_path_of(self._folder, part)) as file:
            while length := file.read(_LENGTH_BYTES):
                yield from _decode_block(file.read(int.from_bytes(length)))


class _Formats(msgspec.Struct):
    """The fields that every version of the manifest has."""

    format: int
    state_format: int


def _read_manifest(folder: Path) -> Manifest:
    """Read a backup's manifest, and refuse one that is missing, damaged or too new."""
    if not folder.is_dir():
        raise FusionError(f"{folder} is not a folder. Give one that `stream-fusion backup` wrote.")
    try:
        data = (folder / _MANIFEST).read_bytes()
        formats = msgspec.json.decode(data, type=_Formats)
        if formats.format > BACKUP_FORMAT or formats.state_format > STATE_FORMAT:
            raise FusionError(
                f"{folder} was written by a newer release (backup format {formats.format}, state "
                f"format {formats.state_format}). Restore it with that release or a later one."
            )
        return msgspec.json.decode(data, type=Manifest)
    except (FileNotFoundError, msgspec.DecodeError):
        raise _incomplete(folder, f"{_MANIFEST} is missing or damaged") from None


def _incomplete(folder: Path, cause: str) -> FusionError:
    """Return the error for a backup that is incomplete for this cause."""
    return FusionError(
        f"The backup in {folder} is incomplete: {cause}. Nothing was restored. Copy it again, or "
        "use another backup."
    )


def _blocks(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Group the rows into blocks of about `_BLOCK_BYTES`. The last block may be empty."""
    block: list[Row] = []
    size = 0
    for row in rows:
        block.append(row)
        size += len(row[0] or b"") + len(row[2] or b"") + _LENGTH_BYTES
        if size >= _BLOCK_BYTES:
            yield block
            block, size = [], 0
    yield block


def _path_of(folder: Path, part: str) -> Path:
    return folder / f"{part}.msgpack.gz"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _for_owner_only(path: str, flags: int) -> int:
    """A backup holds every record's values."""
    return os.open(path, flags, 0o600)
