"""Implements `stream-fusion sample`."""

from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.core.errors import FusionError
from stream_fusion.formats.io.output import create
from stream_fusion.formats.tables.spreadsheet import write_csv
from stream_fusion.samples.facts import generate_facts
from stream_fusion.samples.history import generate_history
from stream_fusion.samples.trickle import EXTRACTORS

Companies = Annotated[int, typer.Option(min=1, metavar="N", help="The number of companies.")]
Seed = Annotated[
    int, typer.Option(metavar="N", help="The random seed. The same seed gives the same data.")
]

_FILES = "records.csv", "truth.csv", "facts.csv", "labels.csv"


def sample(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder to write the files to.")
    ],
    companies: Companies = 1000,
    seed: Seed = 0,
) -> None:
    """Write generated companies: records.csv, truth.csv, facts.csv and labels.csv."""
    paths = [folder / name for name in _FILES]
    if taken := next(filter(Path.exists, paths), None):
        raise FusionError(f"{taken} already exists. Give another folder.")
    tables = *generate_history(companies, seed), *generate_facts(companies, EXTRACTORS, seed)
    for path, rows in zip(paths, tables, strict=True):
        with create(path) as file:  # Codes stay bare, as a source exports them.
            write_csv(file, [list(rows[0]), *(list(row.values()) for row in rows)])
        typer.echo(f"Wrote {len(rows):,} rows to {path}.", err=True)
