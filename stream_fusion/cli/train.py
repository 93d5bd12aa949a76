"""`stream-fusion train`."""

from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.cli import options, record_report
from stream_fusion.errors import FusionError
from stream_fusion.formats.record_files import RecordFile, read_truth
from stream_fusion.formats.record_model import save_record_model

TRUTH_HELP = "True values for some clusters: cluster_id and attributes. A blank cell is unknown."


def train(
    records: options.RecordsFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model folder to write.")],
    truth: Annotated[Path | None, typer.Option(metavar="FILE", help=TRUTH_HELP)] = None,
    config: options.ConfigFile = None,
    cluster_column: options.ClusterColumn = None,
    source_column: options.SourceColumn = None,
    record_column: options.RecordColumn = None,
    time_column: options.TimeColumn = None,
) -> None:
    """Learn a record model. Without --truth, it learns from the sources' agreement alone."""
    from stream_fusion.records.training import trainer  # SciPy would slow down `--help`.

    settings = options.config_from(
        config, cluster_column, source_column, record_column, time_column
    )
    if out.is_file():
        raise FusionError(f"{out}: this is a file, but a model is a folder. Pick another --out.")
    with record_report.progress() as progress:
        file = RecordFile(records, settings)
        batch = file.batch()
        labels = read_truth(truth, settings, batch.columns) if truth else {}
        if truth and not labels:
            raise FusionError(f"{truth}: found no true value. Fill some in, or leave out --truth.")
        model, report = trainer.train(batch, labels, settings, progress)
    save_record_model(model, out)

    if report.hyperparameters:
        record_report.show_outcomes(report.held_out, model.statistics.kinds, report.winners)
        stages, share = report.hyperparameters.stages, report.hyperparameters.augmentation
        typer.echo(
            f"Stages of the model: {stages}. Training clusters added by augmentation: {share:.0%}."
        )
    else:
        record_report.show_kinds(model.statistics.kinds)
    record_report.show_findings(report.findings)
    record_report.show_sources(model, report.source_accuracy)
    record_report.show_undecidable(report.undecidable, report.outvoted)
    options.show_notes([*file.notes, *file.unmatched])
    typer.echo(f"Wrote the model to {out}.")
