"""Commands that produce a file. Each checks the whole file before it sends any of it."""

from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from stream_fusion.cli.notes import WaitingNotes, show_notes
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
from stream_fusion.cli.sending import (
    CHECK_SECONDS,
    CheckTime,
    IgnoreTimes,
    TimeOptions,
    send_and_report,
    send_rows,
)
from stream_fusion.errors import FusionError
from stream_fusion.formats.fact_files import read_facts
from stream_fusion.formats.record_files import RecordFile
from stream_fusion.resolution import snapshots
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
    ignore_times: IgnoreTimes = False,
    check_time: CheckTime = CHECK_SECONDS,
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
    show_notes([*file.notes, *file.misspelled_ignores])
    if (without_id := file.inputs.rows_without_id) and not snapshot:
        show_notes([f"Rows without a record_id: {without_id:,}. {_EDITED_ROWS}"])
    changes, gone = file.changes(), []
    if snapshot:
        held = read_crosswalk(settings, columns, WaitingNotes())
        gone = snapshots.deletes(held, file.clusters(), file.sources(), force)
    topic, times = Topics(settings.name).records, TimeOptions(ignore_times, check_time)
    send_rows(settings, topic, changes, "record", file.rows, times, columns.real_ids)
    if gone:  # Last, so that an entity whose records are replaced is never empty.
        send_and_report(settings, topic, gone, "delete")


def send_facts(
    context: typer.Context,
    facts: Annotated[
        Path, typer.Argument(metavar="FILE", help="Facts or labels: a table, or a TAC run.")
    ],
    config: ConfigFile = None,
    ignore_times: IgnoreTimes = False,
    check_time: CheckTime = CHECK_SECONDS,
) -> None:
    """Produce a file of extracted facts, or of known labels."""
    settings: BrokerSettings = context.obj
    real_ids, times = config_from(config).real_ids, TimeOptions(ignore_times, check_time)
    changes = read_facts(facts, real_ids)
    send_rows(settings, Topics(settings.name).facts, changes, "fact", len(changes), times, real_ids)
