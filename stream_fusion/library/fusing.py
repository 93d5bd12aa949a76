"""Fuse records and facts from Python."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from stream_fusion.core.config import GoldenConfig
from stream_fusion.core.names import name_key
from stream_fusion.facts.claims import Verdict
from stream_fusion.facts.fuser import FactModel
from stream_fusion.formats.files.fact_files import read_claim_columns
from stream_fusion.formats.files.flat_tables import FlatTable
from stream_fusion.formats.files.hold_files import read_holds
from stream_fusion.formats.files.verdict_files import verdict_table
from stream_fusion.formats.models import fact_model as fact_folders
from stream_fusion.formats.models.record_model import load_record_model
from stream_fusion.formats.tables.json_rows import InMemoryRows
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.library.file_run import FileRun
from stream_fusion.library.inputs import (
    Frame,
    PathName,
    Records,
    Rows,
    Settings,
    Tables,
    config_of,
    dicts_of,
    fact_model_of,
    inputs_of,
    model_of,
    optional_source,
    source_of,
    sources_of,
)
from stream_fusion.records.model import RecordModel

if TYPE_CHECKING:
    from stream_fusion.formats.tables.frames import FrameLibrary

EarlierResult = PathName | Iterable[FusedRecord] | None


def load_model(folder: PathName) -> RecordModel:
    """Load the record model in a folder that `save_model` or `stream-fusion train` wrote."""
    return load_record_model(Path(folder))


def load_fact_model(folder: PathName) -> FactModel:
    """Load the fact model in a folder that `save_model` or `stream-fusion train-facts` wrote."""
    return fact_folders.load_fact_model(Path(folder))


class Fuser:
    """Prepares models and a config once, for many calls.

    It holds no entities between calls, and serves one thread at a time.

    >>> fuser = Fuser()
    >>> fuser.fuse_entity("c1", [{"city": "Oslo"}, {"city": "Oslo"}, {"city": "Bergen"}]).values
    {'city': 'Oslo'}
    """

    def __init__(
        self,
        model: RecordModel | PathName | None = None,
        *,
        config: Settings = None,
        fact_model: FactModel | PathName | None = None,
        holds: Rows | None = None,
    ) -> None:
        held = [] if holds is None else read_holds(source_of("holds", holds))
        self._fusers = Fusers(config_of(config), model_of(model), fact_model_of(fact_model), held)

    def fuse(
        self,
        records: Records,
        *,
        overrides: Tables | None = None,
        facts: Tables | None = None,
        clusters: Rows | None = None,
        previous: EarlierResult = None,
    ) -> list[FusedRecord]:
        """Return one fused record per entity. See `stream_fusion.fuse` for the arguments."""
        return self._fuse(records, overrides, facts, clusters, previous)

    def fuse_entity(
        self,
        cluster_id: str,
        records: Frame | Iterable[Mapping[str, Any]],
        *,
        overrides: Frame | Iterable[Mapping[str, Any]] | None = None,
    ) -> FusedRecord | None:
        """Fuse rows that all belong to one entity, and so need no cluster id.

        The result is None if no record is current, as when all are deleted.
        """

        def of_entity(name: str, rows: Any, column: str) -> InMemoryRows:
            key, given = name_key(column), dicts_of(name, rows)
            rest = ({n: v for n, v in row.items() if name_key(str(n)) != key} for row in given)
            return InMemoryRows(name, (row | {column: cluster_id} for row in rest))

        run = FileRun(
            of_entity("records", records, self._fusers.config.columns.cluster_id or "cluster_id"),
            self._fusers,
            None if overrides is None else of_entity("overrides", overrides, "cluster_id"),
        )
        return next(iter(run.fuse()), None)

    def fuse_facts(self, facts: Tables, labels: Tables | None = None) -> list[Verdict]:
        """Return a verdict on each distinct fact, as `stream_fusion.fuse_facts` does."""
        claims = read_claim_columns(sources_of("facts", facts), sources_of("labels", labels))
        return self._fusers.facts.fuse(*claims)

    def to_frame(
        self,
        results: Sequence[FusedRecord] | Sequence[Verdict],
        library: "FrameLibrary" = "pandas",
        *,
        confidence: bool = False,
        source: bool = False,
    ) -> Any:
        """Return a data frame with a flat, typed row for each fused record or verdict.

        `confidence` and `source` add a column for each attribute, as the config's `golden` does.
        """
        from stream_fusion.formats.tables.frames import make_frame

        if verdicts := [result for result in results if isinstance(result, Verdict)]:
            return make_frame(library, *verdict_table(verdicts))
        config, fused = self._fusers.config, [e for e in results if isinstance(e, FusedRecord)]
        golden = config.golden or GoldenConfig()
        golden = replace(
            golden, confidence=confidence or golden.confidence, source=source or golden.source
        )
        values = defaultdict(list)
        for record in fused:
            for name in record.evidence:
                values[name].append(record.values.get(name))
        table = FlatTable(self._fusers, replace(config, golden=golden), values)
        frame = make_frame(library, table.columns, table.rows(fused))
        for note in table.notes():
            warnings.warn(note, stacklevel=2)
        return frame

    def _fuse(
        self,
        records: Records,
        overrides: Tables | None,
        facts: Tables | None,
        clusters: Rows | None,
        previous: EarlierResult,
    ) -> list[FusedRecord]:
        """Fuse the inputs, and warn the library's caller of settings that have no effect."""
        run = FileRun(
            inputs_of(records),
            self._fusers,
            sources_of("overrides", overrides),
            sources_of("facts", facts),
            clusters=optional_source("clusters", clusters),
            previous=Path(previous) if isinstance(previous, str | PathLike) else previous,
        )
        for note in run.config_notes():
            warnings.warn(note, stacklevel=3)
        return run.fuse()


def fuse(
    records: Records,
    model: RecordModel | PathName | None = None,
    *,
    config: Settings = None,
    overrides: Tables | None = None,
    facts: Tables | None = None,
    fact_model: FactModel | PathName | None = None,
    clusters: Rows | None = None,
    previous: EarlierResult = None,
    holds: Rows | None = None,
) -> list[FusedRecord]:
    """Return one fused record per entity, in order of cluster id, as `stream-fusion fuse` does.

    `records`, `overrides` and `facts` are each a file's path, a list of paths, a data frame or an
    iterable of dicts. `records` may also be a dict of tables by source. `config` is a TOML file's
    path or a dict laid out as that file is. Without a model, a vote decides.

    `clusters` is a run of entity resolution, given as records are. `previous` is an earlier result,
    or the path of its .jsonl file: entities keep the ids that they have there. `holds` has a row
    for each period of a source to set aside, with `source`, `from`, `until` and `attributes`.

    >>> [fused] = fuse([
    ...     {"cluster_id": "c1", "source": "crm", "city": "Oslo"},
    ...     {"cluster_id": "c1", "source": "erp", "city": "Oslo"},
    ...     {"cluster_id": "c1", "source": "web", "city": "Bergen"},
    ... ])
    >>> fused.values, fused.evidence["city"].records_total
    ({'city': 'Oslo'}, 2)
    """
    fuser = Fuser(model, config=config, fact_model=fact_model, holds=holds)
    return fuser._fuse(records, overrides, facts, clusters, previous)


def fuse_facts(
    facts: Tables,
    model: FactModel | PathName | None = None,
    *,
    labels: Tables | None = None,
    config: Settings = None,
) -> list[Verdict]:
    """Return a verdict on each distinct fact, as `stream-fusion fuse-facts` does."""
    return Fuser(config=config, fact_model=model).fuse_facts(facts, labels)
