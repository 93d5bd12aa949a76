"""Implements `stream-fusion train`."""

from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.cli.common import options
from stream_fusion.cli.common.notes import show_notes
from stream_fusion.cli.models.labelled_records import from_files, from_service
from stream_fusion.cli.views import record_report
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.models.record_model import save_record_model


def train(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model folder to write.")],
    records: options.RecordsOrService = None,
    truth: Annotated[Path | None, typer.Option(metavar="FILE", help=options.TRUTH_HELP)] = None,
    clusters: options.ClustersFile = None,
    config: options.ConfigFile = None,
    cluster_column: options.ClusterColumn = None,
    source_column: options.SourceColumn = None,
    record_column: options.RecordColumn = None,
    time_column: options.TimeColumn = None,
    ignore_column: options.IgnoreColumn = None,
) -> None:
    """Train a record model. Without --truth, it learns only from how the sources agree.

    Without RECORDS, it trains on the service's records, and uses the service's overrides as truth.
    """
    from stream_fusion.learning import training  # SciPy would slow down `--help`.

    settings = options.config_from(
        config, cluster_column, source_column, record_column, time_column, ignore_column
    )
    if out.is_file():
        raise FusionError(f"{out}: this is a file, but a model is a folder. Pick another --out.")
    with record_report.progress() as progress:
        if records:
            (batch, labels, notes), holds = from_files(records, clusters, truth, settings), None
        else:
            options.refuse_without_records(clusters)
            batch, labels, notes, holds = from_service(context.obj, truth, settings)
        model, report = training.train(batch, labels, settings, progress, holds)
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
    record_report.show_groups(model.groups)
    record_report.show_sources(model, report.source_accuracy)
    record_report.show_undecidable(report.undecidable, report.outvoted)
    record_report.show_holds(model.holds)
    show_notes(notes)
    if model.holds_values:
        typer.echo("The model holds some frequent values as text: the names and prefixes above.")
    typer.echo(f"Wrote the model to {out}.")
