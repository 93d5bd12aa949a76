"""Train and save models from Python."""

import warnings
from pathlib import Path

from stream_fusion.core.errors import FusionError
from stream_fusion.facts.fuser import FactModel
from stream_fusion.facts.settings import SETTINGS
from stream_fusion.formats.files.fact_files import read_claim_columns
from stream_fusion.formats.models.fact_model import save_fact_model
from stream_fusion.formats.models.record_model import save_record_model
from stream_fusion.formats.record_files.record_file import read_batch
from stream_fusion.formats.record_files.truth_files import read_truth
from stream_fusion.learning import training as record_training
from stream_fusion.library.inputs import (
    PathName,
    Records,
    Rows,
    Settings,
    Tables,
    config_of,
    inputs_of,
    source_of,
    sources_of,
)
from stream_fusion.records.model import RecordModel


def train(records: Records, truth: Rows | None = None, *, config: Settings = None) -> RecordModel:
    """Train a record model, as `stream-fusion train` does. Without truth, it learns from agreement.

    `records` and `truth` are each a file's path, a data frame or an iterable of dicts. `config` is
    a TOML file's path or a dict laid out as that file is.
    """
    settings = config_of(config)
    batch = read_batch(inputs_of(records), settings)
    labels = {} if truth is None else read_truth(source_of("truth", truth), settings, batch.columns)
    model, _ = record_training.train(batch, labels, settings)
    return model


def train_facts(
    facts: Tables, labels: Tables | None = None, *, config: Settings = None
) -> FactModel:
    """Train a fact model, as `stream-fusion train-facts` does. `facts` may hold labels too."""
    from stream_fusion.facts import training  # Records have no need of scikit-learn.

    extractions, known = read_claim_columns(
        sources_of("facts", facts), sources_of("labels", labels)
    )
    if not extractions:
        raise FusionError("facts: found no extraction. Give rows with an extractor.")
    result = training.train_facts(extractions, known, config_of(config))
    if not result.model.learnt:
        warnings.warn(
            f"Found {result.true:,} true and {result.false:,} false labelled facts, and learning "
            f"takes {SETTINGS.fewest_labels} of each. This model goes by the consensus alone.",
            stacklevel=2,
        )
    return result.model


def save_model(model: RecordModel | FactModel, folder: PathName) -> None:
    """Write a record model or a fact model to a folder, for the library or commands to load."""
    if isinstance(model, FactModel):
        save_fact_model(model, Path(folder))
    else:
        save_record_model(model, Path(folder))
