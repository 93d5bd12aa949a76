"""Store a model as `model.json` and `arrays.npz`, with a format version and a checksum."""

import hashlib
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_fusion import migrations
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.io.output import finish, replacing

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class ModelFolder:
    """Reads and writes one kind of model, at the format version of this release."""

    kind: str
    version: int
    command: str  # The command that makes one.

    def write(self, folder: Path, content: dict[str, Any], arrays: Arrays) -> None:
        """Write a model's content and arrays. A failed write leaves the old files whole."""
        packed = io.BytesIO()
        np.savez_compressed(packed, allow_pickle=False, **arrays)
        manifest = {
            "kind": self.kind,
            "format": self.version,
            "checksum": _checksum(content, packed.getvalue()),
            "content": content,
        }
        # Neither file is replaced until both are on the disk.
        with replacing(folder / "model.json") as text:
            text.write(f"{json.dumps(manifest, indent=1)}\n".encode())
            finish(text)
            with replacing(folder / "arrays.npz") as binary:
                binary.write(packed.getvalue())

    def read(self, folder: Path) -> tuple[dict[str, Any], Arrays]:
        """Return a model's content and arrays, verified and migrated to the current format."""
        remedy = f"make one with `stream-fusion {self.command}`"
        if not folder.is_dir():
            raise FusionError(
                f"{folder}: the model folder is missing. Check the path, or {remedy}."
            )
        damaged = f"{folder}: the model is cut short or damaged ({{}}). Copy it again, or {remedy}."
        try:
            manifest = json.loads((folder / "model.json").read_bytes())
            self._check_format(folder, manifest["kind"], manifest["format"])
            content, checksum = manifest["content"], manifest["checksum"]
            packed = (folder / "arrays.npz").read_bytes()
        except FileNotFoundError as error:
            raise FusionError(damaged.format(f"no {Path(error.filename).name}")) from None
        except (ValueError, KeyError, TypeError):
            raise FusionError(damaged.format("model.json is unreadable")) from None
        if checksum != _checksum(content, packed):
            raise FusionError(damaged.format("its checksum does not match"))
        with np.load(io.BytesIO(packed), allow_pickle=False) as stored:
            arrays = dict(stored)
        return migrations.upgrade_model(self.kind, manifest["format"], content, arrays)

    def _check_format(self, folder: Path, kind: str, version: int) -> None:
        """Raise an error if the model is of another kind, or of a newer format."""
        if kind != self.kind:
            raise FusionError(
                f"{folder}: this is a {kind} model, but a {self.kind} model is needed here. "
                f"Make one with `stream-fusion {self.command}`."
            )
        if version > self.version:
            raise FusionError(
                f"{folder}: the model has a newer format ({version}) than this release reads "
                f"({self.version}). Upgrade stream-fusion."
            )


def _checksum(content: dict[str, Any], packed: bytes) -> str:
    return hashlib.sha256(json.dumps(content).encode() + packed).hexdigest()
