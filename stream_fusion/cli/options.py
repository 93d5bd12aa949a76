"""Arguments and options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from stream_fusion.config import Config
from stream_fusion.errors import FusionError
from stream_fusion.facts.fuser import FactModel
from stream_fusion.formats.config_file import load_config
from stream_fusion.formats.fact_model import load_fact_model
from stream_fusion.formats.record_model import load_record_model
from stream_fusion.records.model import RecordModel

RecordsFile = Annotated[
    Path,
    typer.Argument(
        metavar="RECORDS", help="Records with a cluster_id: CSV or JSON Lines, plain or gzipped."
    ),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", envvar="STREAM_FUSION_CONFIG", help="The TOML config."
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
FactsFile = Annotated[
    Path | None,
    typer.Option("--facts", metavar="FILE", help="Extracted facts, with cluster ids as subjects."),
]
OverridesFile = Annotated[
    Path | None,
    typer.Option(
        "--overrides", metavar="FILE", help="Stewards' overrides, or a filled-in review sheet."
    ),
]
ClustersFile = Annotated[
    Path | None,
    typer.Option(
        "--clusters", metavar="FILE", help="A run of entity resolution: each record's cluster."
    ),
]
PreviousFile = Annotated[
    Path | None,
    typer.Option(
        "--previous", metavar="FUSED", help="An earlier .jsonl output, whose ids entities keep."
    ),
]


def _column_option(flag: str, meaning: str, usual: str) -> typer.models.OptionInfo:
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


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        typer.echo(f"Note: {note}", err=True)


def config_from(
    path: Path | None,
    cluster_column: str | None = None,
    source_column: str | None = None,
    record_column: str | None = None,
    time_column: str | None = None,
) -> Config:
    """The config file's settings, with column names from the command line on top."""
    config = load_config(path)
    columns = replace(
        config.columns,
        cluster_id=cluster_column or config.columns.cluster_id,
        source=source_column or config.columns.source,
        record_id=record_column or config.columns.record_id,
        updated_at=time_column or config.columns.updated_at,
    )
    return replace(config, columns=columns)


def models_from(
    model: Path | None, fact_model: Path | None
) -> tuple[RecordModel | None, FactModel | None]:
    return (
        load_record_model(model) if model else None,
        load_fact_model(fact_model) if fact_model else None,
    )


def check_not_an_input(out: Path, *inputs: Path | None) -> None:
    if out.is_file() and any(given and given.exists() and out.samefile(given) for given in inputs):
        raise FusionError(f"{out}: this is also an input, and would be lost. Pick another --out.")
