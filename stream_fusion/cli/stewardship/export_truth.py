"""Implements `stream-fusion export-truth`."""

from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.cli.common import options, stored
from stream_fusion.cli.common.notes import number_of, show_notes
from stream_fusion.client.stored_state import read_stored_overrides
from stream_fusion.client.topic_io import wait_for_overrides
from stream_fusion.core.errors import FusionError
from stream_fusion.engine.entities.stored_overrides import for_export
from stream_fusion.engine.state.latest import live_overrides
from stream_fusion.formats.files.fused_files import write_json_lines, write_values
from stream_fusion.formats.files.override_files import read_overrides
from stream_fusion.formats.io.file_names import output_name
from stream_fusion.formats.messages.input_items import to_item
from stream_fusion.formats.messages.json_items import Item
from stream_fusion.formats.record_files.truth_files import read_truth
from stream_fusion.formats.tables.json_rows import InMemoryRows
from stream_fusion.formats.tables.writer import checked_format
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.fusion.overrides import is_applied
from stream_fusion.library.file_run import FileRun
from stream_fusion.library.stored_records import with_overrides
from stream_fusion.settings.models import BrokerSettings


def export_truth(
    context: typer.Context,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help=f"The truth file: {options.ANY_OUTPUT}")
    ],
    overrides: Annotated[
        Path | None,
        typer.Argument(
            metavar="OVERRIDES",
            help="Overrides or a filled-in review sheet. If unset, the service's overrides are "
            "read.",
        ),
    ] = None,
    add_to: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A truth file to start from. Overrides replace its values."
        ),
    ] = None,
    records: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="The records to train on; repeatable. Each override follows its records to their "
            "cluster, and overrides that no longer apply are left out.",
        ),
    ] = None,
    previous: options.PreviousFile = None,
    clusters: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="With --records, a run of entity resolution that gives their clusters.",
        ),
    ] = None,
    model: options.ModelDir = None,
    config: options.ConfigFile = None,
) -> None:
    """Convert stewards' overrides to a truth file, for training the next model."""
    settings: BrokerSettings = context.obj
    as_table = checked_format(out) != "jsonl"
    options.check_not_an_input(out, overrides, records, clusters, previous, config)
    rules = options.config_from(config)
    if (clusters or previous) and not records:
        raise FusionError("--clusters and --previous go with --records. Give it, or drop them.")
    if not overrides:
        wait_for_overrides(settings)
    if records:
        source = overrides or InMemoryRows("the workers' overrides", _stored_items(settings))
        if overrides:
            fusers = Fusers(rules, *options.models_from(model, None))
        else:
            fusers = Fusers(rules, *stored.service_models(settings, rules, model))
        run = FileRun(
            options.inputs_of(records),
            fusers,
            overrides=source,
            clusters=clusters,
            previous=previous,
        )
        live, suspended = _unlapsed_overrides(run), len(run.suspended)
    else:
        live, suspended = _current_overrides(settings, overrides)
        if conditional := sum(override.source_values is not None for override in live):
            note = (
                f"{conditional:,} overrides last until the sources change; --records checks them."
            )
            show_notes([note])
    if suspended:
        show_notes([f"Suspended overrides are left out: {suspended:,}."])
    truth = with_overrides(read_truth(add_to, rules) if add_to else {}, live)
    if as_table:
        write_values(out, truth)
    else:
        write_json_lines(out, [{"cluster_id": name, "values": row} for name, row in truth.items()])
    cells = sum(map(len, truth.values()))
    typer.echo(
        f"Wrote {number_of(cells, 'true value')} to {output_name(out)}, "
        f"using {number_of(len(live), 'override')}.",
        err=True,
    )


def _stored_items(settings: BrokerSettings) -> list[Item]:
    """Return the workers' overrides as items of the overrides topic."""
    return list(map(to_item, for_export(*read_stored_overrides(settings))))


def _current_overrides(
    settings: BrokerSettings, file: Path | None
) -> tuple[list[OverrideChange], int]:
    """Return the current overrides of a file or of the workers, and the number suspended.

    Without the records, a file's overrides stay under the ids that they name.
    """
    placed, suspended = (read_overrides(file), []) if file else read_stored_overrides(settings)
    return live_overrides(placed), len(suspended)


def _unlapsed_overrides(run: FileRun) -> list[OverrideChange]:
    """Return the run's overrides, without those that have lapsed because the sources changed."""
    named = {
        override.cluster_id for override in run.overrides if override.source_values is not None
    }
    fused = (
        {record.cluster_id: record for record in run.fused() if record.cluster_id in named}
        if named
        else {}
    )
    return [
        override
        for override in run.overrides
        if override.source_values is None
        or (override.cluster_id in fused and is_applied(override, fused[override.cluster_id]))
    ]
