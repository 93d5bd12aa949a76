"""Write files so that a failure, such as a full disk, leaves the old ones whole."""

import gzip
import io
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from stream_fusion.core import progress
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.io.file_names import STANDARD_STREAM


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that atomically replaces `path` if the block succeeds.

    Standard output, devices and pipes are written directly.
    """
    if path == STANDARD_STREAM:
        with progress.hidden(when=sys.stdout.isatty()):
            yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if path.exists() and not path.is_file():  # Such as /dev/stdout.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            finish(file)
        draft.replace(target)
    except OSError as error:
        kept = " The old file is unchanged." if target.exists() else ""
        raise FusionError(
            f"{path}: cannot write it: {error.strerror}.{kept} Check the disk's space and the "
            "folder's permissions."
        ) from None
    finally:
        if draft.exists():
            draft.unlink()


def finish(file: BinaryIO) -> None:
    """Flush a file to the disk. Some file systems report a full disk only at this point."""
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def create_binary(path: Path) -> Iterator[BinaryIO]:
    """Open a binary file for atomic writing, and compress it if its name ends in `.gz`."""
    with replacing(path) as file:
        if path.suffix.lower() != ".gz":
            yield file
            return
        with gzip.GzipFile(path.name, "wb", 3, file) as packed:
            yield packed  # type: ignore[misc]


@contextmanager
def create(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Open a text file for atomic writing, and compress it if its name ends in `.gz`."""
    with create_binary(path) as file:
        text = io.TextIOWrapper(file, encoding, newline="")
        try:
            yield text
        finally:
            text.detach()  # Else it would close the file, which may be standard output.
