"""Save and load a fact model. The manifest holds it, with each array replaced by its name."""

from pathlib import Path

import msgspec

from stream_fusion.core.group_index import Numbers
from stream_fusion.facts.fuser import FactModel
from stream_fusion.formats.models.model_folder import Arrays, ModelFolder

_FOLDER = ModelFolder("fact", version=2, command="train-facts")


def save_fact_model(model: FactModel, folder: Path) -> None:
    """Write a fact model to a folder."""
    arrays: Arrays = {}

    def set_aside(array: Numbers) -> str:
        name = f"array{len(arrays)}"
        arrays[name] = array
        return name

    _FOLDER.write(
        folder, msgspec.to_builtins(model, enc_hook=set_aside, order="deterministic"), arrays
    )


def load_fact_model(folder: Path) -> FactModel:
    """Read a fact model from a folder, upgrading an older format."""
    content, arrays = _FOLDER.read(folder)
    return msgspec.convert(content, FactModel, dec_hook=lambda _, name: arrays[name])
