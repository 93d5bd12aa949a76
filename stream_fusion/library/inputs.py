"""Convert what a Python caller passes, which may be paths or the same content in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from types import GeneratorType
from typing import Any, Protocol

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.facts.fuser import FactModel
from stream_fusion.formats.config.config_file import load_config, parse_config
from stream_fusion.formats.models.fact_model import load_fact_model
from stream_fusion.formats.models.record_model import load_record_model
from stream_fusion.formats.record_files.inputs import Inputs, Named
from stream_fusion.formats.tables.json_rows import InMemoryRows
from stream_fusion.formats.tables.reader import Source
from stream_fusion.formats.tables.table import Table
from stream_fusion.records.model import RecordModel


class Frame(Protocol):
    """Stands for a data frame of pandas, Polars or PyArrow."""

    @property
    def columns(self) -> Any: ...


PathName = str | PathLike[str]
Rows = PathName | Frame | Iterable[Mapping[str, Any]]
Tables = Rows | Sequence[PathName]
Records = Tables | Mapping[str, Rows]
Settings = PathName | dict[str, Any] | None


def source_of(name: str, rows: Rows) -> Source:
    """Wrap a path, a data frame or dicts for the table reader. `name` is shown in errors."""
    if isinstance(rows, str | PathLike):
        return Path(rows)
    if not isinstance(rows, list | tuple | GeneratorType):
        # Narwhals takes a while to import.
        from stream_fusion.formats.tables.frames import read_frame

        if frame := read_frame(name, rows):
            return frame
    elif isinstance(rows, list | tuple) and rows and hasattr(rows[0], "columns"):
        raise FusionError(
            f"{name}: this is a list of data frames. Join them, or give records as a dict of "
            "frames by source."
        )
    if not isinstance(rows, Iterable) or isinstance(rows, Mapping):
        kind = type(rows).__name__
        raise FusionError(
            f"{name}: this is a {kind}. Give a path, a data frame or a list of dicts."
        )
    return InMemoryRows(name, rows)


def dicts_of(name: str, rows: Frame | Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """Yield the rows of a data frame or of an iterable of dicts, and refuse anything else."""
    source = source_of(name, rows)
    if isinstance(source, Table):
        yield from (row.cells for row in source.rows())
        return
    for row in source.rows if isinstance(source, InMemoryRows) else [source]:
        if not isinstance(row, Mapping):
            raise FusionError(f"{name}: give a data frame or a list of dicts.")
        yield row


def optional_source(name: str, rows: Rows | None) -> Source | None:
    return None if rows is None else source_of(name, rows)


def inputs_of(records: Any) -> Inputs:
    """Convert a `records` argument: one table, a list of paths, or tables by source."""
    if isinstance(records, Mapping):
        if not records or not all(isinstance(name, str) and name.strip() for name in records):
            raise FusionError("records: a dict must have a table under each source's name.")
        return [
            Named(name, source_of(f"records[{name!r}]", rows)) for name, rows in records.items()
        ]
    return list(map(Path, records)) if _are_paths(records) else source_of("records", records)


def sources_of(name: str, tables: Any) -> list[Source]:
    """Return a source for each path in a list, one for a single table, and none for None."""
    if tables is None:
        return []
    return list(map(Path, tables)) if _are_paths(tables) else [source_of(name, tables)]


def _are_paths(given: object) -> bool:
    if not isinstance(given, list | tuple) or not given:
        return False
    return all(isinstance(item, str | PathLike) for item in given)


def config_of(settings: Settings) -> Config:
    """Return the config in a dict or a TOML file, or the defaults for None."""
    if isinstance(settings, dict):
        return parse_config(settings)
    return load_config(None if settings is None else Path(settings))


def model_of(model: RecordModel | PathName | None) -> RecordModel | None:
    """Load the record model if a path is given, and otherwise return the argument."""
    return load_record_model(Path(model)) if isinstance(model, str | PathLike) else model


def fact_model_of(model: FactModel | PathName | None) -> FactModel | None:
    """Load the fact model if a path is given, and otherwise return the argument or None."""
    if isinstance(model, str | PathLike):
        return load_fact_model(Path(model)) if model else None
    return model
