"""Implements `stream-fusion send-clusters`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.cli.common import options
from stream_fusion.cli.common.collector import collector_paused
from stream_fusion.cli.common.notes import WaitingNotes, number_of, show_notes
from stream_fusion.cli.send.sending import send_and_report
from stream_fusion.client.clustering_reader import read_clustering
from stream_fusion.client.recent_input import start_counting
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.record_files.cluster_files import ClusterFile
from stream_fusion.fusion.changes import IdentityChange
from stream_fusion.resolution.runs import RunPlan
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.topology import Topics


def send_clusters(
    context: typer.Context,
    clusters: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A file with each record's cluster_id, source and record_id."
        ),
    ],
    as_given: Annotated[
        bool, typer.Option("--as-given", help="Use the file's cluster ids as the entities' ids.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Report what would change, and send nothing.")
    ] = False,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Send the run even if it merges or splits unusually many entities."
        ),
    ] = False,
    config: options.ConfigFile = None,
    cluster_column: options.ClusterColumn = None,
    source_column: options.SourceColumn = None,
    record_column: options.RecordColumn = None,
) -> None:
    """Send a run of entity resolution. Entities keep their ids, whatever labels the run uses."""
    settings: BrokerSettings = context.obj
    rules = options.config_from(config, cluster_column, source_column, record_column)
    with collector_paused():
        file = ClusterFile(clusters, rules)
        if file.run is None:
            show_notes(["The file holds items of the topic, which go as they are."])
            send_identity(settings, file.changes(), dry_run)
            return
        if not file.run:
            raise FusionError(f"{clusters}: the run has no rows. Check the job that wrote it.")
        count_new_items = start_counting(settings, Topics(settings.name).clusters)
        plan = RunPlan(file.run, read_clustering(settings, rules, WaitingNotes()), as_given)
        typer.echo(plan.counts())
        show_notes(plan.notes())
        if plan.excess and not force:
            advice = (
                "Check the job that wrote it and the columns that were read. If the run is right, "
                "or undoes a wrong one, give --force."
            )
            if not dry_run:
                raise FusionError(
                    f"{clusters}: refused, as the run {plan.excess}. {advice} Nothing was sent."
                )
            typer.echo(f"This run would be refused, as it {plan.excess}. {advice}")
        changes = list(plan.changes())
        send_identity(settings, changes, dry_run)
        if not dry_run and (others := count_new_items() - len(changes)) > 0:
            typer.echo(
                f"Warning: another run or a steward sent {number_of(others, 'change')} while this "
                "run was planned and sent, so entities may be a mix of both. Once the other sender "
                "is done, send the run that should count again."
            )


def send_identity(
    settings: BrokerSettings, changes: Iterable[IdentityChange], dry_run: bool = False
) -> None:
    """Send changes to the clusters topic or, in a dry run, only print their number."""
    topic = Topics(settings.name).clusters
    if not dry_run:
        send_and_report(settings, topic, changes, "change")
        return
    typer.echo(f"Would send {number_of(sum(1 for _ in changes), 'change')} to {topic}.", err=True)
