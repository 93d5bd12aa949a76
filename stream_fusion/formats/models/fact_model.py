"""Save and load a fact model. The manifest holds it, with each array replaced by its name."""

from pathlib import Path
from typing import Any

import msgspec

from stream_fusion.core.group_index import Numbers
from stream_fusion.facts.fuser import FactModel
from stream_fusion.formats.models.model_folder import Arrays, ModelFolder

_FOLDER = ModelFolder("fact", version=3, command="train-facts")


def save_fact_model(model: FactModel, folder: Path) -> None:
    """Write a fact model to a folder."""
    _FOLDER.write(folder, *_pack(model))


def load_fact_model(folder: Path) -> FactModel:
    """Read a fact model from a folder, upgrading an older format."""
    return _unpack(*_FOLDER.read(folder))


def fact_model_bytes(model: FactModel) -> bytes:
    """Return a fact model's folder in one piece."""
    return _FOLDER.to_bytes(*_pack(model))


def fact_model_from_bytes(content: bytes, place: str) -> FactModel:
    """Read the result of `fact_model_bytes`. `place` names it in errors."""
    return _unpack(*_FOLDER.from_bytes(content, place))


def _pack(model: FactModel) -> tuple[dict[str, Any], Arrays]:
    arrays: Arrays = {}

    def set_aside(array: Numbers) -> str:
        name = f"array{len(arrays)}"
        arrays[name] = array
        return name

    return msgspec.to_builtins(model, enc_hook=set_aside, order="deterministic"), arrays


def _unpack(content: dict[str, Any], arrays: Arrays) -> FactModel:
    return msgspec.convert(content, FactModel, dec_hook=lambda _, name: arrays[name])
