"""Commands that produce a file. Each checks the whole file before it sends any of it."""

from collections.abc import Iterable
from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from stream_fusion.cli.notes import WaitingNotes, number_of, show_notes
from stream_fusion.cli.options import (
    ClusterColumn,
    ConfigFile,
    IgnoreColumn,
    RecordColumn,
    RecordsFiles,
    SourceColumn,
    TimeColumn,
    config_from,
    inputs_of,
)
from stream_fusion.errors import FusionError
from stream_fusion.formats.fact_files import read_facts
from stream_fusion.formats.record_files import RecordFile
from stream_fusion.fusion.changes import InputChange
from stream_fusion.progress import counted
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
    records: RecordsFiles,
    config: ConfigFile = None,
    cluster_column: ClusterColumn = None,
    source_column: SourceColumn = None,
    record_column: RecordColumn = None,
    time_column: TimeColumn = None,
    ignore_column: IgnoreColumn = None,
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
    """Produce files of records. Sending them twice changes nothing."""
    settings: BrokerSettings = context.obj
    columns = config_from(
        config, cluster_column, source_column, record_column, time_column, ignore_column
    )
    if force and not snapshot:
        raise FusionError("--force goes with --snapshot. Give both, or neither.")
    file = RecordFile(inputs_of(records), columns, may_wait=unclustered)
    for named in file.inputs.named_by_default:  # Its next export may have another name.
        raise FusionError(
            f"{named.table}: it has no source column, so its record ids could be another file's. "
            f"Name its source, as in {quote(f'{named.source}={named.table}')}."
        )
    for table in file.inputs.without_values:
        raise FusionError(
            f"{table}: its rows have ids and no attribute, and would empty their records. If "
            "this is a run of entity resolution, give it to `stream-fusion send-clusters`."
        )
    show_notes(file.notes)
    if (without_id := file.inputs.rows_without_id) and not snapshot:
        show_notes([f"Rows without a record_id: {without_id:,}. {_EDITED_ROWS}"])
    changes, gone = file.changes(), []
    if snapshot:
        held = read_crosswalk(settings, columns, WaitingNotes())
        gone = snapshots.deletes(held, file.clusters(), file.sources(), force)
    send_and_report(settings, Topics(settings.name).records, changes, "record", file.rows)
    if gone:  # Last, so that an entity whose records are replaced is never empty.
        send_and_report(settings, Topics(settings.name).records, gone, "delete")


def send_facts(
    context: typer.Context,
    facts: Annotated[
        Path, typer.Argument(metavar="FILE", help="Facts or labels: a table, or a TAC run.")
    ],
    config: ConfigFile = None,
) -> None:
    """Produce a file of extracted facts, or of known labels."""
    settings: BrokerSettings = context.obj
    changes = read_facts(facts, config_from(config).real_ids)
    send_and_report(settings, Topics(settings.name).facts, changes, "fact", len(changes))


def send_and_report(
    settings: BrokerSettings,
    topic: str,
    changes: Iterable[InputChange],
    noun: str,
    total: int | None = None,
) -> None:
    count = send_changes(settings, topic, counted(changes, "Sending", total))
    typer.echo(f"Sent {number_of(count, noun)} to {topic}.", err=True)
    if not has_had_a_worker(settings):
        show_notes([f"No worker has run as {settings.name!r} yet. The messages wait for one."])
