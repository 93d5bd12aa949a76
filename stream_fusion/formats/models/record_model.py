"""Save and load a record model."""

from pathlib import Path

from stream_fusion.formats.models.model_folder import ModelFolder
from stream_fusion.records.model import RecordModel

_FOLDER = ModelFolder(kind="record", version=3, command="train")


def save_record_model(model: RecordModel, folder: Path) -> None:
    """Write a record model to a folder."""
    _FOLDER.write(folder, *model.pack())


def load_record_model(folder: Path) -> RecordModel:
    """Read a record model from a folder, upgrading an older format."""
    return RecordModel.unpack(*_FOLDER.read(folder))


def record_model_bytes(model: RecordModel) -> bytes:
    """Return a record model's folder in one piece."""
    return _FOLDER.to_bytes(*model.pack())


def record_model_from_bytes(content: bytes, place: str) -> RecordModel:
    """Read the result of `record_model_bytes`. `place` names it in errors."""
    return RecordModel.unpack(*_FOLDER.from_bytes(content, place))
