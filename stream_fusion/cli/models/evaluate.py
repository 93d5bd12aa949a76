"""Implements `stream-fusion evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.cli.common import options
from stream_fusion.cli.common.notes import show_notes
from stream_fusion.cli.views import record_report
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.models.record_model import load_record_model
from stream_fusion.formats.record_files.record_file import RecordFile
from stream_fusion.formats.record_files.truth_files import read_truth
from stream_fusion.fusion.batching import rename
from stream_fusion.records.holds import apply_holds
from stream_fusion.records.ignored import without_ignored
from stream_fusion.records.names import KnownNames


def evaluate(
    records: options.RecordsFiles,
    truth: Annotated[Path, typer.Option(metavar="FILE", help=options.TRUTH_HELP)],
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="A model trained on other labels. Without one, cross-validates by cluster.",
        ),
    ] = None,
    folds: Annotated[int, typer.Option(min=2, help="The folds of the cross-validation.")] = 3,
    ablate: Annotated[
        bool,
        typer.Option(
            "--ablate", help="Also show what each group of signals, stages and augmentation add."
        ),
    ] = False,
    config: options.ConfigFile = None,
    cluster_column: options.ClusterColumn = None,
    source_column: options.SourceColumn = None,
    record_column: options.RecordColumn = None,
    time_column: options.TimeColumn = None,
    ignore_column: options.IgnoreColumn = None,
) -> None:
    """Measure held-out precision and calibration per attribute, beside a vote."""
    from stream_fusion.learning import training  # SciPy would slow down `--help`.
    from stream_fusion.records import evaluation

    if model and ablate:
        raise FusionError("--ablate trains models of its own. Leave out --model.")
    settings = options.config_from(
        config, cluster_column, source_column, record_column, time_column, ignore_column
    )
    trained = load_record_model(model) if model else None
    with record_report.progress() as progress:
        file = RecordFile(options.inputs_of(records), settings)
        batch = file.batch(trained)
        if trained:
            batch = rename(batch, KnownNames(trained.attributes).respellings(batch.columns))
        labels = read_truth(truth, settings, batch.columns)
        if labels.keys().isdisjoint(batch.cluster_ids):
            raise FusionError(
                f"{truth}: it has no value for any cluster of {file.inputs.name}. "
                "Check that both use the same cluster ids."
            )
        if trained:
            outcomes = evaluation.evaluate(trained, batch, labels, settings)
        else:
            batch = without_ignored(batch, settings)
            batch, _ = apply_holds(batch, training.find_holds(batch, {}, settings))
            outcomes = evaluation.cross_validate(batch, labels, settings, folds, progress)
        variants = evaluation.ablate(batch, labels, settings, progress) if ablate else None
    record_report.show_outcomes(outcomes)
    if variants:
        record_report.show_ablation(variants)
    show_notes([*file.notes, *file.unmatched])
