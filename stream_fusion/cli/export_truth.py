"""`stream-fusion export-truth`."""

from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.cli import options
from stream_fusion.config import Config
from stream_fusion.engine.latest import live_overrides
from stream_fusion.formats.fused_files import is_csv, write_json_lines, write_values
from stream_fusion.formats.override_files import read_overrides
from stream_fusion.formats.record_files import Truth, read_batch, read_truth
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.fusion.overrides import is_applied
from stream_fusion.records.names import KnownNames
from stream_fusion.service.kafka.clients import read_overrides_topic
from stream_fusion.service.settings import BrokerSettings


def export_truth(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The truth file: .csv or .jsonl.")],
    overrides: Annotated[
        Path | None,
        typer.Argument(
            metavar="OVERRIDES",
            help="Overrides or a filled-in review sheet. Without a file, the overrides topic.",
        ),
    ] = None,
    add_to: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Truth to start from. The overrides win over it."),
    ] = None,
    records: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The records to train on. Overrides that have lapsed for them are left out.",
        ),
    ] = None,
    model: options.ModelDir = None,
    config: options.ConfigFile = None,
) -> None:
    """Turn stewards' overrides into a truth file, so that they train the next model."""
    settings: BrokerSettings = context.obj
    as_csv = is_csv(out)
    options.check_not_an_input(out, overrides, records, config)
    rules = options.config_from(config)
    live = live_overrides(
        read_overrides(overrides) if overrides else read_overrides_topic(settings)
    )
    if records:
        live = _in_force(live, records, Fuser(options.models_from(model, None)[0], rules), rules)
    elif conditional := sum(override.source_values is not None for override in live):
        note = f"{conditional:,} overrides last until the sources change; --records checks them."
        typer.echo(f"Note: {note}", err=True)
    truth = _with_overrides(read_truth(add_to, rules) if add_to else {}, live)
    if as_csv:
        write_values(out, truth)
    else:
        write_json_lines(out, [{"cluster_id": name, "values": row} for name, row in truth.items()])
    cells = sum(map(len, truth.values()))
    typer.echo(f"Wrote {cells:,} true values to {out}, using {len(live):,} overrides.", err=True)


def _in_force(
    overrides: list[OverrideChange], records: Path, fuser: Fuser, config: Config
) -> list[OverrideChange]:
    fused = fuser.fuse_batch(read_batch(records, config), overrides, {})
    return [
        override
        for override in overrides
        if override.source_values is None
        or (override.cluster_id in fused and is_applied(override, fused[override.cluster_id]))
    ]


def _with_overrides(truth: Truth, overrides: list[OverrideChange]) -> Truth:
    """An override to no value says only that the old truth is wrong."""
    names = KnownNames(set().union(*truth.values()), [change.attribute for change in overrides])
    for override in overrides:
        truth.setdefault(override.cluster_id, {})[names.usual(override.attribute)] = override.value
    known = {
        cluster_id: {name: value for name, value in sorted(row.items()) if value is not None}
        for cluster_id, row in sorted(truth.items())
    }
    return {cluster_id: row for cluster_id, row in known.items() if row}
