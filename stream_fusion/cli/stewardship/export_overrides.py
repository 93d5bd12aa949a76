"""Implements `stream-fusion export-overrides`."""

from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.cli.common import options
from stream_fusion.cli.common.notes import number_of
from stream_fusion.client.stored_state import read_stored_overrides
from stream_fusion.client.topic_io import wait_for_overrides
from stream_fusion.core.errors import FusionError
from stream_fusion.engine.entities.stored_overrides import for_export
from stream_fusion.formats.files.fused_files import write_json_lines
from stream_fusion.formats.files.override_files import read_overrides
from stream_fusion.formats.io.file_names import output_format, output_name
from stream_fusion.formats.messages.input_items import to_item
from stream_fusion.settings.models import BrokerSettings


def export_overrides(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .jsonl file to write.")],
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILES",
            help="Overrides and review sheets to combine, oldest first. If unset, the service's "
            "overrides are read.",
        ),
    ] = None,
) -> None:
    """Write overrides, with their records, to one file for `send-overrides` or `fuse`."""
    settings: BrokerSettings = context.obj
    if output_format(out) != "jsonl":
        raise FusionError(f"{out}: a table would lose the values' types. End the name in .jsonl.")
    options.check_not_an_input(out, *files or ())
    if files:
        changes = [change for file in files for change in read_overrides(file)]
    else:
        wait_for_overrides(settings)
        changes = for_export(*read_stored_overrides(settings))
    write_json_lines(out, map(to_item, changes))
    typer.echo(f"Wrote {number_of(len(changes), 'override')} to {output_name(out)}.", err=True)
