"""Fusing from Python."""

import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from stream_fusion.formats.fact_model import load_fact_model
from stream_fusion.formats.record_model import load_record_model
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.library.file_run import FileRun
from stream_fusion.library.inputs import PathName, Rows, Settings, config_of, source_of
from stream_fusion.records.model import RecordModel


def load_model(folder: PathName) -> RecordModel:
    """The model in a folder that `save_model` or `stream-fusion train` wrote."""
    return load_record_model(Path(folder))


def fuse(
    records: Rows,
    model: RecordModel | None = None,
    *,
    config: Settings = None,
    overrides: Rows | None = None,
    facts: Rows | None = None,
    fact_model: PathName | None = None,
    clusters: Rows | None = None,
    previous: PathName | Iterable[FusedRecord] | None = None,
) -> list[FusedRecord]:
    """One fused record per entity, in order of cluster id, as `stream-fusion fuse` gives them.

    `records`, `overrides` and `facts` are each a file's path or an iterable of dicts. `config` is
    a TOML file's path or a dict laid out as that file is. Without a model, a vote decides.

    `clusters` is a run of entity resolution, given as records are. `previous` is an earlier result,
    or the path of its .jsonl file: entities keep the ids that they have there.

    >>> [fused] = fuse([
    ...     {"cluster_id": "c1", "source": "crm", "city": "Oslo"},
    ...     {"cluster_id": "c1", "source": "erp", "city": "Oslo"},
    ...     {"cluster_id": "c1", "source": "web", "city": "Bergen"},
    ... ])
    >>> fused.values, fused.evidence["city"].records_total
    ({'city': 'Oslo'}, 2)
    """
    run = FileRun(
        source_of("records", records),
        config_of(config),
        model,
        load_fact_model(Path(fact_model)) if fact_model else None,
        None if overrides is None else source_of("overrides", overrides),
        None if facts is None else source_of("facts", facts),
        clusters=None if clusters is None else source_of("clusters", clusters),
        previous=Path(previous) if isinstance(previous, str | PathLike) else previous,
    )
    for note in run.config_notes():
        warnings.warn(note, stacklevel=2)
    return run.fuse()
