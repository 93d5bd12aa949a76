"""Commands that produce a file. Each checks the whole file before it sends any of it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.cli.options import (
    ClusterColumn,
    ConfigFile,
    RecordColumn,
    RecordsFile,
    SourceColumn,
    TimeColumn,
    config_from,
    show_notes,
)
from stream_fusion.cli.waiting import WaitingNotes
from stream_fusion.errors import FusionError
from stream_fusion.formats.fact_files import read_facts
from stream_fusion.formats.record_files import RecordFile
from stream_fusion.fusion.changes import InputChange
from stream_fusion.resolution import snapshots
from stream_fusion.service.kafka.clients import has_had_a_worker, send_changes
from stream_fusion.service.kafka.clustering_reader import read_crosswalk
from stream_fusion.service.settings import BrokerSettings
from stream_fusion.stream.topology import Topics

_EDITED_ROWS = (
    "If you edit such a row and send it again, it counts beside its old self. Give ids to records "
    "that change."
)


def send(
    context: typer.Context,
    records: RecordsFile,
    config: ConfigFile = None,
    cluster_column: ClusterColumn = None,
    source_column: SourceColumn = None,
    record_column: RecordColumn = None,
    time_column: TimeColumn = None,
    unclustered: Annotated[
        bool,
        typer.Option("--unclustered", help="Rows need no cluster id: `send-clusters` gives it."),
    ] = False,
    snapshot: Annotated[
        bool, typer.Option("--snapshot", help="Delete the other records of the file's sources.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Let a snapshot delete over half of a source.")
    ] = False,
) -> None:
    """Produce a file of records. Sending it twice changes nothing."""
    settings: BrokerSettings = context.obj
    columns = config_from(config, cluster_column, source_column, record_column, time_column)
    if force and not snapshot:
        raise FusionError("--force goes with --snapshot. Give both, or neither.")
    file = RecordFile(records, columns, may_wait=unclustered)
    if file.has_only_ids:
        raise FusionError(
            f"{records}: its rows have ids and no attribute, and would empty their records. If "
            "this is a run of entity resolution, give it to `stream-fusion send-clusters`."
        )
    show_notes(file.notes)
    if file.rows_without_id and not snapshot:
        show_notes([f"Rows without a record_id: {file.rows_without_id:,}. {_EDITED_ROWS}"])
    gone = []
    if snapshot:
        held = read_crosswalk(settings, columns, WaitingNotes())
        gone = snapshots.deletes(held, file.clusters(), file.sources(), force)
    _send(settings, Topics(settings.name).records, file.changes(), "record")
    if gone:  # Last, so that an entity whose records are replaced is never empty.
        _send(settings, Topics(settings.name).records, gone, "delete")


def send_facts(
    context: typer.Context,
    facts: Annotated[
        Path, typer.Argument(metavar="FILE", help="Facts or labels: CSV, JSON Lines or a TAC run.")
    ],
    config: ConfigFile = None,
) -> None:
    """Produce a file of extracted facts, or of known labels."""
    settings: BrokerSettings = context.obj
    changes = read_facts(facts, config_from(config).real_ids)
    _send(settings, Topics(settings.name).facts, changes, "fact")


def _send(settings: BrokerSettings, topic: str, changes: Iterable[InputChange], noun: str) -> None:
    count = send_changes(settings, topic, changes)
    typer.echo(f"Sent {count:,} {noun}{'' if count == 1 else 's'} to {topic}.", err=True)
    if not has_had_a_worker(settings):
        show_notes([f"No worker has run as {settings.name!r} yet. The messages wait for one."])
