"""Store a model as `model.json` and `arrays.npz`, with a format version and a checksum."""

import hashlib
import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_fusion import migrations
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.io.output import finish, replacing

Arrays = dict[str, NDArray[Any]]


def kind_in(folder: Path) -> object:
    """Return the kind of model that a folder says it has. Reading the model reports any damage."""
    try:
        return json.loads((folder / "model.json").read_bytes())["kind"]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None


@dataclass(frozen=True)
class ModelFolder:
    """Reads and writes one kind of model, at the format version of this release."""

    kind: str
    version: int
    command: str  # The command that makes one.

    def write(self, folder: Path, content: dict[str, Any], arrays: Arrays) -> None:
        """Write a model's content and arrays. A failed write leaves the old files whole."""
        manifest, packed = self._files(content, arrays)
        # Neither file is replaced until both are on the disk.
        with replacing(folder / "model.json") as text:
            text.write(manifest)
            finish(text)
            with replacing(folder / "arrays.npz") as binary:
                binary.write(packed)

    def read(self, folder: Path) -> tuple[dict[str, Any], Arrays]:
        """Return a model's content and arrays, verified and migrated to the current format."""
        if not folder.is_dir():
            raise FusionError(
                f"{folder}: the model folder is missing. Check the path, or {self._remedy}."
            )
        return self._decode(str(folder), lambda name: (folder / name).read_bytes())

    def to_bytes(self, content: dict[str, Any], arrays: Arrays) -> bytes:
        """Return both files in one piece, with a zero byte between them."""
        return b"\0".join(self._files(content, arrays))

    def from_bytes(self, joined: bytes, place: str) -> tuple[dict[str, Any], Arrays]:
        """Read the result of `to_bytes` as `read` does a folder. `place` names it in errors."""
        manifest, _, packed = joined.partition(b"\0")
        return self._decode(place, {"model.json": manifest, "arrays.npz": packed}.__getitem__)

    @property
    def _remedy(self) -> str:
        return f"make one with `stream-fusion {self.command}`"

    def _files(self, content: dict[str, Any], arrays: Arrays) -> tuple[bytes, bytes]:
        """Return the bytes of `model.json` and of `arrays.npz`."""
        packed = io.BytesIO()
        np.savez_compressed(packed, allow_pickle=False, **arrays)
        manifest = {
            "kind": self.kind,
            "format": self.version,
            "checksum": _checksum(content, packed.getvalue()),
            "content": content,
        }
        return f"{json.dumps(manifest, indent=1)}\n".encode(), packed.getvalue()

    def _decode(self, place: str, read: Callable[[str], bytes]) -> tuple[dict[str, Any], Arrays]:
        """Verify and decode a model, whose files `read` returns by name."""

        def damaged(cause: str) -> FusionError:
            return FusionError(
                f"{place}: the model is cut short or damaged ({cause}). Copy it again, or "
                f"{self._remedy}."
            )

        try:
            manifest = json.loads(read("model.json"))
            self._check_format(place, manifest["kind"], manifest["format"])
            content, checksum = manifest["content"], manifest["checksum"]
            packed = read("arrays.npz")
        except FileNotFoundError as error:
            raise damaged(f"no {Path(error.filename).name}") from None
        except (ValueError, KeyError, TypeError):
            raise damaged("model.json is unreadable") from None
        if checksum != _checksum(content, packed):
            raise damaged("its checksum does not match")
        with np.load(io.BytesIO(packed), allow_pickle=False) as stored:
            arrays = dict(stored)
        return migrations.upgrade_model(self.kind, manifest["format"], content, arrays)

    def _check_format(self, place: str, kind: str, version: int) -> None:
        """Raise an error if the model is of another kind, or of a newer format."""
        if kind != self.kind:
            raise FusionError(
                f"{place}: this is a {kind} model, but a {self.kind} model is needed here. "
                f"Make one with `stream-fusion {self.command}`."
            )
        if version > self.version:
            raise FusionError(
                f"{place}: the model has a newer format ({version}) than this release reads "
                f"({self.version}). Upgrade stream-fusion."
            )


def _checksum(content: dict[str, Any], packed: bytes) -> str:
    return hashlib.sha256(json.dumps(content).encode() + packed).hexdigest()
