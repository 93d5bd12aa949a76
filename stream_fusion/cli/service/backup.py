"""Implements `stream-fusion backup` and `stream-fusion restore`."""

from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.backup.folder import Backup, BackupWriter
from stream_fusion.backup.parts import all_parts
from stream_fusion.backup.restoring import restore_backup
from stream_fusion.backup.writing import write_backup
from stream_fusion.cli.common.notes import WaitingNotes, number_of, show_notes
from stream_fusion.kafka.log_reader import reading
from stream_fusion.settings.models import BrokerSettings, RestoreSettings
from stream_fusion.stream.topology import Topics


def backup(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
    from_data_dir: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR",
            help="Read the tables from a stopped worker's --data-dir, if Kafka has lost them. "
            "Give it once for each worker.",
        ),
    ] = None,
) -> None:
    """Write the service's state to a folder. Workers may keep running."""
    settings: BrokerSettings = context.obj
    writer = BackupWriter(folder)
    try:
        with reading(settings, "No backup was made; try again.") as reader:
            topics = Topics(settings.name)
            report = write_backup(reader, topics, writer, from_data_dir or (), WaitingNotes())
    except BaseException:
        writer.abandon()
        raise
    show_notes(report.notes)
    typer.echo(
        f"Backed up {settings.name!r} to {folder}: {report.entries:,} entries of its state and "
        f"{number_of(report.unread, 'unread input message')}. "
        "An entity that you erase later stays in this backup."
    )


def restore(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A folder from `backup`.")],
) -> None:
    """Restore a backup under an unused --name, on any cluster. Start the workers afterwards."""
    settings: RestoreSettings = context.obj
    saved = Backup(folder, all_parts(Topics(settings.name)))
    with reading(settings, "Run the same command again to go on.") as reader:
        is_new = restore_backup(reader, settings, saved)
    taken = f"The backup of {saved.manifest.name!r} from {saved.manifest.created_at}"
    if not is_new:
        typer.echo(f"{taken} was already restored as {settings.name!r}. Nothing was changed.")
        return
    typer.echo(
        f"{taken} is restored as {settings.name!r}. Start the workers with the same config "
        "as before. Once they have caught up, repeat any `erase` since that time."
    )
