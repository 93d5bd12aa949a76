"""A record model's folder."""

from pathlib import Path

from stream_fusion.formats.model_folder import ModelFolder
from stream_fusion.formats.record_model_migration import from_format_1
from stream_fusion.records.model import RecordModel

_FOLDER = ModelFolder(kind="record", version=2, command="train", migrations=(from_format_1,))


def save_record_model(model: RecordModel, folder: Path) -> None:
    _FOLDER.write(folder, *model.pack())


def load_record_model(folder: Path) -> RecordModel:
    return RecordModel.unpack(*_FOLDER.read(folder))
