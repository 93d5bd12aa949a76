"""Implements `send` and `send-facts`. Each checks the whole file before it sends any of it."""

from contextlib import suppress
from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from stream_fusion.cli.common.notes import WaitingNotes, show_notes
from stream_fusion.cli.common.options import (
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
from stream_fusion.cli.send.sending import (
    CHECK_SECONDS,
    CheckTime,
    IgnoreTimes,
    TimeOptions,
    send_and_report,
    send_rows,
)
from stream_fusion.client.clustering_reader import published_records, read_crosswalk
from stream_fusion.client.recent_input import records_sent_after
from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError, InvalidItem
from stream_fusion.engine.facts.erased_ids import is_content_id
from stream_fusion.formats.messages.times import parse_time
from stream_fusion.formats.record_files.inputs import Named
from stream_fusion.formats.record_files.record_file import RecordFile
from stream_fusion.fusion.changes import RecordChange
from stream_fusion.resolution import snapshots
from stream_fusion.settings.models import BrokerSettings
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
        typer.Option(
            "--unclustered",
            help="Accept rows without a cluster id. `send-clusters` assigns them later.",
        ),
    ] = False,
    snapshot: Annotated[
        bool,
        typer.Option(
            "--snapshot",
            help="Treat the file as complete, and delete all other records of its sources.",
        ),
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Let a snapshot delete over half of a source.")
    ] = False,
    as_of: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="The time at which the snapshot was taken. Records sent later are not deleted.",
        ),
    ] = None,
    ignore_times: IgnoreTimes = False,
    check_time: CheckTime = CHECK_SECONDS,
) -> None:
    """Send files of records to the service. Sending a file twice changes nothing."""
    settings: BrokerSettings = context.obj
    columns = config_from(
        config, cluster_column, source_column, record_column, time_column, ignore_column
    )
    if force and not snapshot:
        raise FusionError("--force goes with --snapshot. Give both, or neither.")
    if as_of and not snapshot:
        raise FusionError("--as-of goes with --snapshot. Give both, or neither.")
    taken_at = _parse_as_of(as_of) if as_of else None
    file = RecordFile(inputs_of(records), columns, clusters_optional=unclustered)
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
        _warn_of_earlier_rows(settings, file, check_time)
    changes, deletes = file.changes(), []
    if snapshot:
        crosswalk = read_crosswalk(settings, columns, WaitingNotes())
        later = set() if taken_at is None else records_sent_after(settings, columns, taken_at)
        deletes = snapshots.deletes(crosswalk, later.union(file.clusters()), file.sources(), force)
        if deletes and taken_at is None:
            _warn_of_later_records(settings, columns, records, deletes)
    topic, times = Topics(settings.name).records, TimeOptions(ignore_times, check_time)
    send_rows(settings, topic, changes, "record", file.rows, times, columns.real_ids)
    if deletes:  # Deletes go last, so an entity whose records are replaced is never empty.
        send_and_report(settings, topic, deletes, "delete")


def _parse_as_of(text: str) -> int:
    """Parse --as-of into microseconds since the epoch, or raise an error that shows the format."""
    try:
        return parse_time(text)
    except InvalidItem:
        raise FusionError(
            f"--as-of {text!r} is not a time. Write it like 2026-03-01T02:00:00+01:00."
        ) from None


def _warn_of_earlier_rows(settings: BrokerSettings, file: RecordFile, seconds: float) -> None:
    """Print how many rows without an id the service has of these sources and the file lacks.

    An edited row cannot be told from a new one, so this only reports what the file may replace.
    """
    published = None
    # Sending needs no right to read the crosswalk, so a failure here must not stop it.
    with suppress(FusionError):
        published = published_records(settings, seconds) if seconds else None
    if not published:
        return
    sources, absent = file.sources(), published.difference(file.clusters())
    if count := sum(source in sources and bool(is_content_id(name)) for source, name in absent):
        note = (
            "Earlier rows without a record_id that the service has of these sources, and the file "
            f"lacks: {count:,}. They still count. If the file replaces them, give --snapshot."
        )
        show_notes([note])


def _warn_of_later_records(
    settings: BrokerSettings, config: Config, paths: list[Path], deletes: list[RecordChange]
) -> None:
    """Print how many of a snapshot's deletes hit records that were sent after its files' time.

    They are deleted all the same, since an old export may be sent to undo a bad load.
    """
    tables = (given.table if isinstance(given, Named) else given for given in inputs_of(paths))
    times = [path.stat().st_mtime for path in tables if isinstance(path, Path) and path.is_file()]
    later = set()
    # A snapshot needs no right to read the records topic, so a failure here must not stop it.
    with suppress(FusionError):
        later = records_sent_after(settings, config, int(min(times) * 1e6)) if times else set()
    if count := sum((delete.source, delete.record_id) in later for delete in deletes):
        note = (
            "Records that this deletes although they were sent after the file was written: "
            f"{count:,}. If they are newer than the export, send them again, and from now on give "
            "the export's time as --as-of."
        )
        show_notes([note])
