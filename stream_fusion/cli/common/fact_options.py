"""Defines the arguments and options that the fact commands share."""

from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from stream_fusion.core.config import Config
from stream_fusion.formats.config.config_file import load_config
from stream_fusion.formats.files.fact_files import read_relations

FACTS_HELP = "Extractions: CSV, JSON Lines, Parquet, .xlsx or TAC runs. Several files are combined."

FactFiles = Annotated[list[Path], typer.Argument(metavar="FACTS", help=FACTS_HELP)]
LabelFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--labels",
        metavar="FILE",
        help="Known facts: subject, relation, object and correct (1 or 0). May be repeated.",
    ),
]
SingleValuedFile = Annotated[
    Path | None,
    typer.Option(
        "--single-valued",
        metavar="FILE",
        help="A file of relations that have one true object per subject, one per line. They "
        "are added to those in the config.",
    ),
]


def fact_config_from(path: Path | None, single_valued: Path | None) -> Config:
    """Load the config, and add the single-valued relations that a file lists."""
    config = load_config(path)
    listed = config.facts.single_valued + (read_relations(single_valued) if single_valued else ())
    return replace(config, facts=replace(config.facts, single_valued=listed))
