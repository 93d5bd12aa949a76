"""Implements `stream-fusion review`."""

from collections.abc import Callable, Iterable, Iterator, Sized
from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.cli.common import options
from stream_fusion.cli.common.notes import number_of
from stream_fusion.client.stored_state import read_ignored, read_stored_overrides
from stream_fusion.client.topic_io import read_fused
from stream_fusion.core.errors import FusionError
from stream_fusion.facts.claims import Verdict
from stream_fusion.formats.files.fact_files import read_facts
from stream_fusion.formats.files.fact_sheet import write_fact_sheet
from stream_fusion.formats.files.fused_files import read_fused_file
from stream_fusion.formats.files.override_files import read_overrides
from stream_fusion.formats.files.review_sheet import write_sheet
from stream_fusion.formats.files.verdict_files import holds_verdicts, read_verdicts
from stream_fusion.formats.io.file_names import output_name
from stream_fusion.formats.tables.writer import TABLES, checked_format
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.fusion.review_items import (
    Suspended,
    cells_to_review,
    facts_to_review,
    suspended_to_review,
    verdicts_in,
)
from stream_fusion.library.file_run import FileRun
from stream_fusion.settings.models import BrokerSettings


def review(
    context: typer.Context,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The sheet to write: .xlsx, .csv or .parquet.")
    ],
    fused: Annotated[
        Path | None,
        typer.Argument(
            metavar="FUSED",
            help="A .jsonl file from `fuse` or `fuse-facts`. If unset, the fused topic is read.",
        ),
    ] = None,
    limit: Annotated[
        int, typer.Option(min=1, metavar="N", help="The maximum number of cells or facts to list.")
    ] = 100,
    below: Annotated[
        float,
        typer.Option(
            min=0, max=1, metavar="P", help="List only those whose confidence is below this."
        ),
    ] = 1.0,
    attribute: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="List only this attribute or relation; repeatable."),
    ] = None,
    facts: Annotated[bool, typer.Option("--facts", help="List facts instead of cells.")] = False,
    overrides: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="The overrides that FUSED was made with, to list the suspended ones; repeatable.",
        ),
    ] = None,
    records: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="With --overrides, the records that FUSED was made from; repeatable.",
        ),
    ] = None,
    clusters: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="With --overrides, the --clusters file that FUSED was made with."
        ),
    ] = None,
    previous: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="With --overrides, the --previous file that FUSED was made with."
        ),
    ] = None,
    config: options.ConfigFile = None,
) -> None:
    """List the least confident cells, or facts, in a sheet for a person to fill in.

    Overrides that are suspended, or that every source contradicts, come first and are all listed.

    For a cell, type the right value under `correction`, or an x under `confirmed`. Then give the
    sheet to `send-overrides`, `fuse --overrides` or `export-truth`.

    For a fact, type yes or no under `correct`. Then give the sheet to `send-facts`, or to
    `fuse-facts` or `train-facts` with `--labels`.
    """
    settings: BrokerSettings = context.obj
    if (overrides or records or clusters or previous) and not (fused and overrides and records):
        raise FusionError(
            "To list a file's suspended overrides, give FUSED, --overrides and --records."
        )
    options.check_not_an_input(out, overrides)
    _check_replaceable(out)
    if fused and holds_verdicts(fused):
        _list_facts(out, facts_to_review(read_verdicts(fused), limit, below, attribute or ()))
        return
    entities: Iterable[FusedRecord] = read_fused_file(fused) if fused else read_fused(settings)
    if not fused and (ignored := read_ignored(settings)):
        entities = map(ignored.strip_fused, entities)  # The workers may not be done with them.
    if facts:
        _list_facts(out, facts_to_review(verdicts_in(entities), limit, below, attribute or ()))
        return
    placed, suspended = ([], []) if fused else read_stored_overrides(settings)
    if fused and records:
        run = FileRun(
            options.inputs_of(records),
            Fusers(options.config_from(config)),
            overrides=overrides,
            clusters=clusters,
            previous=previous,
            only_entity="",  # This matches no entity, so only the overrides' records are held.
        )
        placed, suspended = run.overrides, _with_ids_of(fused, run.suspended)
    _list_cells(
        out,
        entities,
        suspended_to_review(suspended, placed, attribute or ()),
        limit,
        below,
        attribute or [],
    )


def _with_ids_of(fused: Path, suspended: list[Suspended]) -> list[Suspended]:
    """Return the suspended overrides with their records' cluster ids as the fused file has them.

    Those are the ids that the steward sees. The file cuts its longest lists of members, so a record
    that it does not list keeps the id that it had.
    """
    wanted = {record for item in suspended for record in item.override.records or ()}
    cluster_of = {record: name for item in suspended for record, name in item.clusters.items()}
    for entity in read_fused_file(fused) if wanted else ():
        members = ((ref.source or "", ref.record_id) for ref in entity.members)
        cluster_of |= dict.fromkeys(wanted.intersection(members), entity.cluster_id)
    return [
        Suspended(override, {r: cluster_of[r] for r in override.records or () if r in cluster_of})
        for override, *_ in suspended
    ]


def _list_cells(
    out: Path,
    entities: Iterable[FusedRecord],
    suspended: list[Suspended],
    limit: int,
    below: float,
    attributes: list[str],
) -> None:
    """Write the review sheet of cells and overrides, and print a summary."""
    has_facts = False

    def noting_facts() -> Iterator[FusedRecord]:
        nonlocal has_facts
        for record in entities:
            has_facts |= bool(record.facts)
            yield record

    items = cells_to_review(noting_facts(), limit, below, attributes)
    write_sheet(out, items, suspended)
    least = [item.evidence for item in items if not item.evidence.contradicted]
    span = f", confident to {least[-1].confidence:.1%} at most" if least else ""
    typer.echo(f"Listed {number_of(len(least), 'cell')} in {output_name(out)}{span}.", err=True)
    if (contradicted := len(items) - len(least)) or suspended:
        counts = f"{len(suspended):,} suspended, {contradicted:,} contradicted by every source"
        typer.echo(f"Overrides come first: {counts}.", err=True)
    if has_facts:
        typer.echo("Note: the entities also have facts. --facts lists the doubtful ones.", err=True)


def _list_facts(out: Path, verdicts: list[Verdict]) -> None:
    """Write the review sheet of facts, and print their number."""
    write_fact_sheet(out, verdicts)
    typer.echo(f"Listed {number_of(len(verdicts), 'fact')} in {output_name(out)}.", err=True)


def _check_replaceable(out: Path) -> None:
    """Raise an error unless `out` is a table file that is new, empty or not yet filled in."""
    checked_format(out, *TABLES)

    def is_blank(read: Callable[[Path], Sized]) -> bool:
        try:
            return not read(out)
        except FusionError:
            return False

    has_content = out.is_file() and out.stat().st_size > 0
    if has_content and not (is_blank(read_overrides) or is_blank(read_facts)):
        raise FusionError(f"{out}: this is no blank sheet, and would be lost. Pick another --out.")
