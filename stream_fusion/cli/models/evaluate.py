"""Implements `stream-fusion evaluate`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.cli.common import options
from stream_fusion.cli.common.notes import show_notes
from stream_fusion.cli.models.labelled_records import from_files, from_service
from stream_fusion.cli.views import record_report
from stream_fusion.core.errors import FusionError
from stream_fusion.core.names import KnownNames
from stream_fusion.formats.models.record_model import load_record_model
from stream_fusion.fusion.batching import respelled
from stream_fusion.records.holds import Hold, apply_holds, merged_holds
from stream_fusion.records.ignored import without_ignored


def evaluate(
    context: typer.Context,
    truth: Annotated[Path, typer.Option(metavar="FILE", help=options.TRUTH_HELP)],
    records: options.RecordsOrService = None,
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="A model that was trained on other labels. If unset, the command cross-validates "
            "by cluster.",
        ),
    ] = None,
    folds: Annotated[int, typer.Option(min=2, help="The number of cross-validation folds.")] = 3,
    ablate: Annotated[
        bool,
        typer.Option(
            "--ablate",
            help="Also show how much each group of signals, the stages and augmentation "
            "contribute.",
        ),
    ] = False,
    clusters: options.ClustersFile = None,
    config: options.ConfigFile = None,
    cluster_column: options.ClusterColumn = None,
    source_column: options.SourceColumn = None,
    record_column: options.RecordColumn = None,
    time_column: options.TimeColumn = None,
    ignore_column: options.IgnoreColumn = None,
) -> None:
    """Measure held-out precision and calibration for each attribute, compared with a vote.

    Without RECORDS, it uses the service's records, and the service's overrides count as truth too.
    """
    from stream_fusion.learning import training  # SciPy would slow down `--help`.
    from stream_fusion.records import evaluation

    if model and ablate:
        raise FusionError("--ablate trains models of its own. Leave out --model.")
    settings = options.config_from(
        config, cluster_column, source_column, record_column, time_column, ignore_column
    )
    trained = load_record_model(model) if model else None
    with record_report.progress() as progress:
        holds: Sequence[Hold] | None = None
        if records:
            batch, labels, notes = from_files(records, clusters, truth, settings, trained)
        else:
            options.refuse_without_records(clusters)
            batch, labels, notes, holds = from_service(context.obj, truth, settings)
        if labels.keys().isdisjoint(batch.cluster_ids):
            place = ", ".join(map(str, records)) if records else "the service"
            raise FusionError(
                f"{truth}: it has no value for any cluster of {place}. "
                "Check that both use the same cluster ids."
            )
        if trained:
            names = KnownNames(trained.attributes)
            batch = respelled(batch, names)
            labels = {c: {names.usual(a): v for a, v in row.items()} for c, row in labels.items()}
            trained = replace(trained, holds=merged_holds(trained.holds, holds or ()))
            outcomes = evaluation.evaluate(trained, batch, labels, settings)
        else:
            batch = without_ignored(batch, settings)
            holds = training.find_holds(batch, {}, settings) if holds is None else holds
            batch, _ = apply_holds(batch, holds)
            outcomes = evaluation.cross_validate(batch, labels, settings, folds, progress)
        variants = evaluation.ablate(batch, labels, settings, progress) if ablate else None
    record_report.show_outcomes(outcomes)
    if variants:
        record_report.show_ablation(variants)
    show_notes(notes)
