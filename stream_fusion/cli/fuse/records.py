"""Implements `stream-fusion fuse`."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.cli.common import options
from stream_fusion.cli.common.collector import collector_paused
from stream_fusion.cli.common.cores import map_in_order, usable_cores
from stream_fusion.cli.common.notes import number_of, show_notes
from stream_fusion.core.config import Config
from stream_fusion.core.json_codec import as_text, decode, encode, encode_lines
from stream_fusion.formats.files.flat_tables import FlatTable
from stream_fusion.formats.files.fused_files import write_values
from stream_fusion.formats.io.file_names import output_name
from stream_fusion.formats.io.output import create_binary
from stream_fusion.formats.tables.spreadsheet import count_formulas
from stream_fusion.formats.tables.writer import checked_format, write_table
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.fusion.unknown_attributes import declared_attributes, refuse_misspellings
from stream_fusion.library.file_run import FileRun

_ROWS_PER_PROCESS = 20_000  # With fewer rows, a fork costs more than it saves.


def fuse(
    records: options.RecordsFiles,
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="Where to write: .jsonl for fused records, or - for those on standard output; "
            ".csv for their values; .parquet or .xlsx for flat, typed rows.",
        ),
    ],
    model: options.ModelDir = None,
    config: options.ConfigFile = None,
    facts: options.FactsFiles = None,
    fact_model: options.FactModelDir = None,
    overrides: options.OverridesFiles = None,
    clusters: options.ClustersFile = None,
    previous: options.PreviousFile = None,
    holds: options.HoldsFile = None,
    cluster_column: options.ClusterColumn = None,
    source_column: options.SourceColumn = None,
    record_column: options.RecordColumn = None,
    time_column: options.TimeColumn = None,
    ignore_column: options.IgnoreColumn = None,
) -> None:
    """Fuse files of records into one record per entity, as the worker would."""
    ending = checked_format(out)
    options.check_not_an_input(out, records, config, facts, overrides, clusters, holds)
    settings = options.config_from(
        config, cluster_column, source_column, record_column, time_column, ignore_column
    )
    fusers = Fusers(settings, *options.models_from(model, fact_model), options.holds_from(holds))
    with collector_paused():
        run = FileRun(
            options.inputs_of(records),
            fusers,
            overrides,
            facts,
            clusters=clusters,
            previous=previous,
        )
        known = declared_attributes(settings, fusers.model).union(run.attributes)
        refuse_misspellings(", ".join(map(str, overrides or ())), run.overrides, known)
        if ending in ("parquet", "xlsx"):
            table = FlatTable(fusers, settings, run.possible_values())
            write_table(
                out,
                table.columns,
                table.decode_rows(_encoded_rows(run, settings, table.encode_rows)),
            )
            show_notes(table.notes())
        elif ending == "csv":
            _write_csv(out, run, settings)
        else:
            with create_binary(out) as file:
                file.writelines(_encoded_parts(run, encode_lines))
    show_notes(run.notes())
    if run.plan:
        typer.echo(run.plan.summary(), err=True)
    fused = number_of(len(run.batch.record_ids), "record"), number_of(len(run.entities), "entity")
    typer.echo(f"Fused {' into '.join(fused)} in {output_name(out)}.", err=True)


def _write_csv(out: Path, run: FileRun, config: Config) -> None:
    """Write the fused values as CSV, with a note if any were escaped as spreadsheet formulas."""
    values: dict[str, dict[str, str]] = {}
    for part in _encoded_rows(run, config, _encode_values):
        values |= decode(part)
    write_values(out, values)
    cells = chain.from_iterable(map(dict.values, values.values()))
    if guarded := count_formulas(chain(values, cells)):
        note = (
            "Cells that got an apostrophe in front, so that no spreadsheet runs them: "
            f"{guarded:,}. Other programs read it as data, so give those .jsonl or .parquet."
        )
        show_notes([note])


def _encode_values(records: list[FusedRecord]) -> bytes:
    """Encode the records' values as text, by cluster id and attribute."""
    return encode(
        {
            record.cluster_id: {name: as_text(value) for name, value in record.values.items()}
            for record in records
        }
    )


def _encoded_rows(
    run: FileRun, config: Config, encode_part: Callable[[list[FusedRecord]], bytes]
) -> Iterator[bytes]:
    """Encode the parts of a table. If there is a golden topic, the table has that topic's rows."""
    if not config.golden or config.golden.facts_only:
        return _encoded_parts(run, encode_part)
    return _encoded_parts(run, lambda part: encode_part([r for r in part if r.members_total]))


def _encoded_parts(
    run: FileRun, encode_part: Callable[[list[FusedRecord]], bytes]
) -> Iterator[bytes]:
    """Fuse and encode the parts of a run in order, on several cores if it is large."""
    processes = min(usable_cores(), len(run.batch.record_ids) // _ROWS_PER_PROCESS) or 1
    return run.counted(
        map_in_order(lambda part: encode_part(run.fuse_part(part)), run.parts(), processes)
    )
