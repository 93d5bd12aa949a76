"""Training from Python."""

from pathlib import Path

from stream_fusion.formats.record_files import read_batch, read_truth
from stream_fusion.formats.record_model import save_record_model
from stream_fusion.library.inputs import PathName, Rows, Settings, config_of, source_of
from stream_fusion.records.model import RecordModel
from stream_fusion.records.training import trainer


def train(records: Rows, truth: Rows | None = None, *, config: Settings = None) -> RecordModel:
    """The model that `stream-fusion train` learns. Without truth, agreement alone teaches it.

    `records` and `truth` are each a file's path or an iterable of dicts. `config` is a TOML file's
    path or a dict laid out as that file is.
    """
    settings = config_of(config)
    batch = read_batch(source_of("records", records), settings)
    labels = {} if truth is None else read_truth(source_of("truth", truth), settings, batch.columns)
    model, _ = trainer.train(batch, labels, settings)
    return model


def save_model(model: RecordModel, folder: PathName) -> None:
    """Writes the folder that `load_model` and every `--model` option take."""
    save_record_model(model, Path(folder))
