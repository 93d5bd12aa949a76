"""`stream-fusion fuse`."""

from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.cli import options
from stream_fusion.cli.collector import collector_paused
from stream_fusion.formats.fused_files import is_csv, write_fused
from stream_fusion.fusion.unknown_attributes import declared_attributes, refuse_misspellings
from stream_fusion.library.file_run import FileRun


def fuse(
    records: options.RecordsFile,
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE", help="Where to write: .jsonl for fused records, .csv for their values."
        ),
    ],
    model: options.ModelDir = None,
    config: options.ConfigFile = None,
    facts: options.FactsFile = None,
    fact_model: options.FactModelDir = None,
    overrides: options.OverridesFile = None,
    clusters: options.ClustersFile = None,
    previous: options.PreviousFile = None,
    cluster_column: options.ClusterColumn = None,
    source_column: options.SourceColumn = None,
    record_column: options.RecordColumn = None,
    time_column: options.TimeColumn = None,
) -> None:
    """Fuse a file of records into one record per entity, as the worker would."""
    is_csv(out)
    options.check_not_an_input(out, records, config, facts, overrides, clusters)
    settings = options.config_from(
        config, cluster_column, source_column, record_column, time_column
    )
    models = options.models_from(model, fact_model)
    with collector_paused():
        run = FileRun(
            records, settings, *models, overrides, facts, clusters=clusters, previous=previous
        )
        known = declared_attributes(settings, models[0]).union(run.batch.columns)
        refuse_misspellings(overrides, run.overrides, known)
        write_fused(out, run.fused())
    options.show_notes(run.notes())
    if run.plan:
        typer.echo(run.plan.summary(), err=True)
    count = len(run.batch.record_ids)
    typer.echo(f"Fused {count:,} records into {len(run.entities):,} entities in {out}.", err=True)
