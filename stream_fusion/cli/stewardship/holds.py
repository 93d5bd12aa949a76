"""Implements `stream-fusion hold`, `holds`, `keep` and `release`."""

import sys
import time
from collections.abc import Iterator
from typing import Annotated

import typer
from msgspec.structs import replace

from stream_fusion.cli.common import options, stored
from stream_fusion.cli.common.notes import number_of, printable, show_notes
from stream_fusion.client.hold_preview import HoldPreview, preview_hold
from stream_fusion.client.model_decisions import revise_hold
from stream_fusion.client.stored_models import read_models_topic, write_models_topic
from stream_fusion.core import limits
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.files.hold_files import COLUMNS, describe_hold, hold_row, parse_hold
from stream_fusion.formats.tables.spreadsheet import write_csv
from stream_fusion.records.holds import Hold, Verdict
from stream_fusion.resolution.decisions import Signature
from stream_fusion.settings.models import BrokerSettings, HoldSettings
from stream_fusion.stream.models_topic import ModelsTopic
from stream_fusion.stream.topology import Topics

HoldId = Annotated[str, typer.Argument(metavar="ID", help="A hold's id, from `holds`.")]
Steward = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The name of the person who decides, which the pages show."),
]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="The reason for the decision.")]

_NOT_EXTENDED = (
    "The service no longer extends this hold. If the source is still broken, `hold` without "
    "--until sets its later changes aside too."
)


def hold(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The source that broke.")],
    start: Annotated[
        str,
        typer.Option(
            "--from",
            metavar="TIME",
            help="The time of the first bad change, such as 2026-03-01T09:00:00Z.",
        ),
    ],
    until: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="The time of the last bad change. If unset, the hold has no end."
        ),
    ] = None,
    attributes: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The attributes to hold. If unset, all are held."),
    ] = None,
    reason: Reason = None,
    steward: Steward = None,
    force: Annotated[
        bool, typer.Option("--force", help="Accept a source or attribute that no record has yet.")
    ] = False,
    config: options.ConfigFile = None,
) -> None:
    """Set aside the changes that a source made in a period, such as a bad load.

    Fusion then uses the value that each record had before. A change's time is the time that its
    source states, or else its arrival time. A time without a zone is UTC.
    """
    settings: HoldSettings = context.obj
    cells = {"source": source, "from": start, "until": until, "attributes": attributes}
    made = parse_hold(cells | {"reason": (reason or "").strip()})
    if attributes is not None and not made.attributes:
        raise FusionError("--attributes names none. Leave it out to hold all attributes.")
    if len(made.reason) > limits.FACT_TEXT_LENGTH:
        raise FusionError(f"--reason is over {limits.FACT_TEXT_LENGTH:,} characters. Shorten it.")
    preview = preview_hold(settings, options.config_from(config), made)
    if preview.sources and not force and (problem := preview.unknown_name()):
        raise FusionError(f"{problem} To hold it in advance, give --force.")
    _revise(settings, made := replace(made, changes=preview.changes), Signature(steward, None))
    typer.echo(f"The hold {made.id} is open: {printable(describe_hold(made))}.")
    show_notes([*_notes(preview, settings.hold_retention), *stored.no_worker_notes(settings)])


def list_holds(context: typer.Context) -> None:
    """Print all holds as CSV, for reading or for `fuse --holds`. Blank `attributes` means all."""
    holds = read_models_topic(context.obj).state.holds()
    rows = (list(hold_row(each).values()) for each in sorted(holds, key=lambda each: each.start))
    write_csv(sys.stdout, [list(COLUMNS), *rows])
    show_notes(() if holds else stored.no_worker_notes(context.obj))


def keep(
    context: typer.Context, hold_id: HoldId, steward: Steward = None, reason: Reason = None
) -> None:
    """Confirm that a hold's changes are wrong. They stay set aside until a person releases them."""
    _decide(context.obj, hold_id, "kept", Signature(steward, reason))


def release(
    context: typer.Context, hold_id: HoldId, steward: Steward = None, reason: Reason = None
) -> None:
    """Release a hold, so that its changes count again. The service will not hold them again."""
    _decide(context.obj, hold_id, "released", Signature(steward, reason))


def _decide(settings: BrokerSettings, hold_id: str, verdict: Verdict, by: Signature) -> None:
    """Keep or release the hold with this id, and say what was done."""
    holds = {listed.id: listed for listed in read_models_topic(settings).state.holds()}
    if not (found := holds.get(hold_id.strip())):
        raise FusionError(
            f"The service {settings.name!r} has no hold {hold_id!r}. `holds` lists the ids."
        )
    if found.state == verdict:
        typer.echo(f"The hold {found.id} was already {verdict}. Nothing was changed.")
        return
    _revise(settings, found.decided(verdict), by)
    typer.echo(f"The hold {found.id} is {verdict}: {printable(describe_hold(found))}.")
    if verdict == "kept" and found.is_automatic:
        show_notes([_NOT_EXTENDED])


def _revise(settings: BrokerSettings, revised: Hold, by: Signature) -> None:
    """Send a person's word on a hold."""
    topic = ModelsTopic(Topics(settings.name).models)
    write_models_topic(settings, revise_hold(topic, revised, by))


def _notes(preview: HoldPreview, retention: float) -> Iterator[str]:
    """Yield notes on a hold that may do less than the user expects."""
    if not preview.sources:
        yield "The service has no record with a source yet, so the names could not be checked."
    elif not preview.changes:
        yield "No stored change lies in that period so far. Check the times, and their zone."
    elif preview.without_earlier:
        yield (
            f"{number_of(preview.without_earlier, 'change')} of these came with no earlier value "
            "that is still kept. Such a value loses to any other claim, and otherwise stays."
        )
    if preview.hold.start / 1e6 < time.time() - retention:
        yield (
            f"--from lies more than {retention / 86400:g} days back, and a replaced value is kept "
            "only that long (--hold-retention). Changes that arrived before then cannot be undone."
        )
