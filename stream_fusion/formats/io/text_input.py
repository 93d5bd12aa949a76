"""Open text from a file, a gzipped file or standard input."""

import gzip
import io
import os
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, TextIO

from stream_fusion.core import progress
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.io.expansion import UNPACKED, Budget
from stream_fusion.formats.io.file_names import STANDARD_STREAM, name_of

_BLOCK_BYTES = 1 << 20


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8 text and show progress. Bad encoding or compression raises `FusionError`."""
    try:
        with _open_binary(path) as raw, _showing_progress(path, raw):
            unpacked: Any = _open_gzip(path, raw) if path.suffix.lower() == ".gz" else raw
            yield io.TextIOWrapper(unpacked, "utf-8-sig", newline="")
    except UnicodeDecodeError:
        remedy = "Save it as UTF-8 (in Excel, as 'CSV UTF-8')."
        if path == STANDARD_STREAM:
            remedy = "Pipe in CSV or JSON Lines, or name the file."
        raise FusionError(f"{name_of(path)}: this is not UTF-8 text. {remedy}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise FusionError(
            f"{path}: the gzip file is cut short or damaged. Copy it again."
        ) from None


def _open_gzip(path: Path, raw: IO[bytes]) -> gzip.GzipFile:
    """Open a gzip file, after checking that it does not expand too far.

    The content is measured first, because unpacking is far quicker than reading the rows.
    """
    unpacked = gzip.GzipFile(fileobj=raw)
    if raw.seekable():
        remedy = "Check that it is the right file. If it is, unpack it first."
        budget = Budget(path, os.fstat(raw.fileno()).st_size, UNPACKED, remedy)
        while block := unpacked.read(_BLOCK_BYTES):
            budget.spend(len(block), "unpacking")
        unpacked.rewind()
    return unpacked


def _open_binary(path: Path) -> IO[bytes]:
    """Open a file, or a copy of a stream, since some commands read their input twice."""
    if path == STANDARD_STREAM:
        copy = _copy_of_stream(sys.stdin.buffer)
    elif path.parent.name in ("dev", "fd") and path.is_fifo():  # As from a shell's <(...).
        copy = _copy_of_pipe(path, path.stat().st_ino)
    else:
        return path.open("rb")
    os.lseek(copy.fileno(), 0, os.SEEK_SET)
    return os.fdopen(copy.fileno(), "rb", closefd=False)


@cache
def _copy_of_pipe(path: Path, _inode: int) -> IO[bytes]:
    with path.open("rb") as pipe:
        return _copy_of_stream(pipe)


@cache
def _copy_of_stream(stream: IO[bytes]) -> IO[bytes]:
    """Copy a stream once to a nameless temporary file, which vanishes with the process."""
    copy = TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.flush()
    return copy


def _showing_progress(path: Path, file: IO[bytes]) -> AbstractContextManager[object]:
    """Return a context that shows how much of the file has been read."""
    label, number = f"Reading {name_of(path)}", file.fileno()
    if not file.seekable():
        return progress.showing(label)
    return progress.showing(
        label, os.fstat(number).st_size, lambda: os.lseek(number, 0, os.SEEK_CUR)
    )
