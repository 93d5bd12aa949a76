"""Defines the arguments and options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.facts.fuser import FactModel
from stream_fusion.formats.config.config_file import load_config
from stream_fusion.formats.files.hold_files import read_holds
from stream_fusion.formats.io.file_names import split_sheet
from stream_fusion.formats.models.fact_model import load_fact_model
from stream_fusion.formats.models.record_model import load_record_model
from stream_fusion.formats.record_files.inputs import Named
from stream_fusion.records.holds import Hold
from stream_fusion.records.model import RecordModel

ANY_OUTPUT = ".jsonl, .csv, .parquet or .xlsx; or - for JSON Lines on standard output."
TRUTH_HELP = "True values for some clusters: cluster_id and attributes. A blank cell is unknown."
_RECORDS = (
    "Records with a cluster_id: CSV, JSON Lines, Parquet or .xlsx; or - for standard input. "
    "SOURCE=FILE names a file's source."
)

RecordsFiles = Annotated[list[Path], typer.Argument(metavar="RECORDS...", help=_RECORDS)]
RecordsOrService = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[RECORDS]...", help=f"{_RECORDS} If unset, the service's records are read."
    ),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", envvar="STREAM_FUSION_CONFIG", help="The TOML config file."
    ),
]
ModelDir = Annotated[
    Path | None,
    typer.Option(
        "--model", metavar="DIR", help="A record model from `train`. Without one, a vote decides."
    ),
]
FactModelDir = Annotated[
    Path | None, typer.Option("--fact-model", metavar="DIR", help="A model from `train-facts`.")
]
FactsFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--facts",
        metavar="FILE",
        help="Extracted facts, with cluster ids as subjects; repeatable, oldest first.",
    ),
]
OverridesFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--overrides",
        metavar="FILE",
        help="Stewards' overrides, or a filled-in review sheet; repeatable, oldest first.",
    ),
]
ClustersFile = Annotated[
    Path | None,
    typer.Option(
        "--clusters", metavar="FILE", help="A run of entity resolution: each record's cluster."
    ),
]
HoldsFile = Annotated[
    Path | None,
    typer.Option(
        "--holds", metavar="FILE", help="Holds to apply, in the format that `holds` prints."
    ),
]
PreviousFile = Annotated[
    Path | None,
    typer.Option(
        "--previous",
        metavar="FUSED",
        help="An earlier .jsonl output of `fuse`. Entities keep the ids that they have there.",
    ),
]


def _column_option(flag: str, meaning: str, usual: str) -> typer.models.OptionInfo:
    """Declare an option that names a column, in place of its usual name."""
    option: typer.models.OptionInfo = typer.Option(
        flag,
        metavar="NAME",
        help=f"The column with {meaning}, if it is not {usual}.",
        rich_help_panel="Columns",
    )
    return option


ClusterColumn = Annotated[
    str | None, _column_option("--cluster-column", "the entity's id", "cluster_id")
]
SourceColumn = Annotated[
    str | None, _column_option("--source-column", "the source", "source or source_dataset")
]
RecordColumn = Annotated[
    str | None, _column_option("--record-column", "the record's id", "record_id or unique_id")
]
TimeColumn = Annotated[
    str | None, _column_option("--time-column", "the time of the change", "updated_at")
]
IgnoreColumn = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore-column",
        metavar="NAME",
        help="A column of the records to leave out; repeatable.",
        rich_help_panel="Columns",
    ),
]


def inputs_of(paths: Iterable[Path]) -> list[Path | Named]:
    """Parse file arguments, in which SOURCE=FILE names a file's source.

    An argument that is itself the name of an existing file is taken as it is.
    """
    inputs: list[Path | Named] = []
    for path in paths:
        source, _, file = str(path).partition("=")
        is_named = (
            source.strip() and file and "/" not in source and not split_sheet(path)[0].exists()
        )
        inputs.append(Named(source.strip(), Path(file)) if is_named else path)
    return inputs


def refuse_without_records(*files: Path | list[Path] | None) -> None:
    """Raise an error if any of these options, which need a records file, was given."""
    if any(files):
        raise FusionError(
            "--facts, --overrides, --clusters, --previous and --holds go with a records file. Name "
            "one, or drop them."
        )


def config_from(
    path: Path | None,
    cluster_column: str | None = None,
    source_column: str | None = None,
    record_column: str | None = None,
    time_column: str | None = None,
    ignore_column: list[str] | None = None,
) -> Config:
    """Load the config file, and apply the column names from the command line on top."""
    config = load_config(path)
    columns = replace(
        config.columns,
        cluster_id=cluster_column or config.columns.cluster_id,
        source=source_column or config.columns.source,
        record_id=record_column or config.columns.record_id,
        updated_at=time_column or config.columns.updated_at,
        ignore=(*config.columns.ignore, *(ignore_column or ())),
    )
    return replace(config, columns=columns)


def models_from(
    model: Path | None, fact_model: Path | None
) -> tuple[RecordModel | None, FactModel | None]:
    """Load the record model and the fact model, or None for one whose folder is not given."""
    return (
        load_record_model(model) if model else None,
        load_fact_model(fact_model) if fact_model else None,
    )


def holds_from(path: Path | None) -> list[Hold]:
    """Read the holds in a file, if one is given."""
    return read_holds(path) if path else []


def check_not_an_input(out: Path, *inputs: Path | list[Path] | None) -> None:
    """Raise an error if writing `out` would overwrite one of the input files."""
    paths = (path for arg in inputs if arg for path in (arg if isinstance(arg, list) else [arg]))
    for given in inputs_of(paths) if out.is_file() else ():
        table = given.table if isinstance(given, Named) else given
        if (file := split_sheet(Path(str(table)))[0]).exists() and out.samefile(file):
            raise FusionError(
                f"{out}: this is also an input, and would be lost. Pick another --out."
            )
