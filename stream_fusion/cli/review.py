"""`stream-fusion review`."""

from collections.abc import Callable, Iterable, Iterator, Sized
from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.errors import FusionError
from stream_fusion.facts.claims import Verdict
from stream_fusion.formats.fact_files import read_facts
from stream_fusion.formats.fact_sheet import write_fact_sheet
from stream_fusion.formats.fused_files import read_fused_file
from stream_fusion.formats.override_files import read_overrides
from stream_fusion.formats.review_sheet import write_sheet
from stream_fusion.formats.verdict_files import holds_verdicts, read_verdicts
from stream_fusion.fusion.doubts import doubtful_facts, least_confident, verdicts_in
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.service.kafka.clients import read_fused
from stream_fusion.service.settings import BrokerSettings


def review(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The sheet to write, a .csv file.")],
    fused: Annotated[
        Path | None,
        typer.Argument(
            metavar="FUSED",
            help="A .jsonl file from `fuse` or `fuse-facts`. Without one, the fused topic.",
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="The most rows to list.")] = 100,
    below: Annotated[
        float, typer.Option(min=0, max=1, metavar="P", help="Only those less confident than this.")
    ] = 1.0,
    attribute: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this attribute or relation; repeatable."),
    ] = None,
    facts: Annotated[bool, typer.Option("--facts", help="List facts, and not cells.")] = False,
) -> None:
    """List the least confident cells, or facts, in a sheet for a person to fill in.

    For a cell, type the right value under `correction`, or an x under `confirmed`. Then give the
    sheet to `send-overrides`, `fuse --overrides` or `export-truth`.

    For a fact, type yes or no under `correct`. Then give the sheet to `send-facts`, or to
    `fuse-facts` or `train-facts` with `--labels`.
    """
    settings: BrokerSettings = context.obj
    _check_replaceable(out)
    if fused and holds_verdicts(fused):
        _list_facts(out, doubtful_facts(read_verdicts(fused), limit, below, attribute or ()))
        return
    records: Iterable[FusedRecord] = read_fused_file(fused) if fused else read_fused(settings)
    if facts:
        _list_facts(out, doubtful_facts(verdicts_in(records), limit, below, attribute or ()))
        return
    has_facts = False

    def noting_facts() -> Iterator[FusedRecord]:
        nonlocal has_facts
        for record in records:
            has_facts |= bool(record.facts)
            yield record

    doubts = least_confident(noting_facts(), limit, below, attribute or ())
    write_sheet(out, doubts)
    span = f", confident to {doubts[-1].evidence.confidence:.1%} at most" if doubts else ""
    typer.echo(f"Listed {len(doubts):,} cells in {out}{span}.", err=True)
    if has_facts:
        typer.echo("Note: the entities also have facts. --facts lists the doubtful ones.", err=True)


def _list_facts(out: Path, doubts: list[Verdict]) -> None:
    write_fact_sheet(out, doubts)
    typer.echo(f"Listed {len(doubts):,} facts in {out}.", err=True)


def _check_replaceable(out: Path) -> None:
    """Only a sheet that nobody has filled in is overwritten."""
    if out.suffix.lower() not in (".csv", ""):
        raise FusionError(f"{out}: the sheet is a CSV file. End its name in .csv.")

    def is_blank(read: Callable[[Path], Sized]) -> bool:
        try:
            return not read(out)
        except FusionError:
            return False

    has_content = out.is_file() and out.stat().st_size > 0
    if has_content and not (is_blank(read_overrides) or is_blank(read_facts)):
        raise FusionError(f"{out}: this is no blank sheet, and would be lost. Pick another --out.")
