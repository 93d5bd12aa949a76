"""Puts the stages together, with their keys and topics. `engine/routing.py` has the edges.

    input ─▶ intake ─ records, assignments ─▶ locations ─▶ crosswalk
               │                              │ ▲    ↺ primary key changes, sweeps after a truncate
               │         arrivals, departures,│ │watches,
               │         reports on watches   ▼ │exclusions
               └─ facts, overrides, merges, ─▶ entities ─▶ fused, golden
                  erasures                       ↺ accepted facts, placements, inheritances

Each stage after intake has a table, split into partitions by the stage's key. Changes reach a
partition through its *feed* topic, and its *changelog* topic holds the table. `loop.py` runs this.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from zlib import crc32

from stream_fusion import migrations
from stream_fusion.core.config import ColumnType, Config
from stream_fusion.engine.entities.golden import Golden, RowCodec, golden_settings
from stream_fusion.engine.entities.table import EntityTable
from stream_fusion.engine.locations import crosswalk
from stream_fusion.engine.locations.locator import locate
from stream_fusion.engine.routing import BROADCAST, EDGES, ENTITIES, LOCATIONS, TABLES
from stream_fusion.engine.state.forwards import (
    Change,
    EntityChange,
    FactErasure,
    LocationChange,
    WatchReport,
)
from stream_fusion.engine.state.latest import claim_of
from stream_fusion.engine.state.store import Batch, Step, Store
from stream_fusion.facts.fuser import FactModel
from stream_fusion.formats.connect.golden_rows import ConnectRows
from stream_fusion.formats.messages.input_items import (
    parse_fact,
    parse_identity,
    parse_override,
    parse_record,
)
from stream_fusion.formats.registry.wire import Schemas
from stream_fusion.fusion.changes import (
    ClaimChange,
    Withdrawal,
)
from stream_fusion.fusion.flat_rows import FlatColumn, FlatRows
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.records.model import RecordModel
from stream_fusion.stream.intake import Intake, Parser
from stream_fusion.stream.models_topic import Models


def record_key(change: LocationChange) -> str:
    """Return the key by which the locations table is partitioned: source and record id."""
    return f"{change.source}\0{change.record_id}"


def entity_key(change: EntityChange | ClaimChange | WatchReport | FactErasure | Withdrawal) -> str:
    """Return the key by which the entities table is partitioned.

    That is the cluster id or, for a fact, the subject at which its query began.
    """
    if isinstance(change, Withdrawal):  # It goes to every partition.
        return change.doc
    name = claim_of(change).root if isinstance(change, ClaimChange) else change.cluster_id
    assert name is not None  # The locator turns deletes into departures.
    return name


KEYS: dict[str, Callable[[Any], str]] = {LOCATIONS: record_key, ENTITIES: entity_key}


def partition_of(key: str, partitions: int) -> int:
    """Return the partition of a table that holds this key."""
    return crc32(key.encode()) % partitions


def partitions_of(table: str, change: Change, partitions: int) -> Sequence[int]:
    """Return the partitions of a table that a change goes to."""
    if type(change) in BROADCAST:
        return range(partitions)
    return (partition_of(KEYS[table](change), partitions),)


class Topics:
    """The names of a service's topics."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.records = f"{name}.records"
        self.facts = f"{name}.facts"
        self.overrides = f"{name}.overrides"
        self.clusters = f"{name}.clusters"
        self.parsers: dict[str, Parser] = {
            self.records: parse_record,
            self.facts: parse_fact,
            self.overrides: parse_override,
            self.clusters: parse_identity,
        }
        self.fused = f"{name}.fused"
        self.crosswalk = f"{name}.crosswalk"
        self.golden = f"{name}.golden"
        self.outputs = {LOCATIONS: self.crosswalk, ENTITIES: self.fused}
        self.models = f"{name}.models"
        self.dead_letters = f"{name}.dead-letters"
        self.tallies = f"{name}.internal.tallies"
        self.offsets = f"{name}.internal.offsets"
        self.config = f"{name}.internal.config"
        self.watch = f"{name}.internal.watch"
        self.feeds = {table: f"{name}.internal.{table}" for table in TABLES}
        self.changelogs = {table: f"{name}.internal.{table}-changelog" for table in TABLES}
        # What these hold exists nowhere else. They all have the same number of partitions.
        self.state = [*self.changelogs.values(), *self.feeds.values()]
        # The workers fill these again if they are deleted.
        self.derived = [self.tallies, self.offsets, self.config, self.watch]
        self.unpartitioned = [*self.derived, self.models, self.dead_letters]


@dataclass(frozen=True)
class TopicLayout:
    """The ids and partition counts of the topics, as the broker has them."""

    partitions: int
    ids: dict[str, str]  # Of the internal topics. One that is made again has a new id.
    outputs: dict[str, tuple[str, int]]  # Per table, its output topic's id and partitions.
    golden: tuple[str, int] | None = None  # Likewise, if the config asks for that topic.


class Topology:
    """The stages of one worker, built from its config and the current models."""

    def __init__(
        self,
        topics: Topics,
        layout: TopicLayout,
        config: Config,
        model: RecordModel | None,
        fact_model: FactModel | None,
        row_codec: Callable[[Sequence[FlatColumn]], RowCodec] = ConnectRows,
        schemas: Schemas | None = None,
    ) -> None:
        """Use these models, until the worker has read which ones the service has."""
        self.topics, self.layout, self.config = topics, layout, config
        self.given = Models(model, fact_model)
        self.golden_settings = golden_settings(config)
        self._row_codec = cache(row_codec)  # Making one may have to wait for a Schema Registry.
        self.intake = Intake(
            config,
            topics.parsers,
            schemas,
        )
        self.golden_columns(self.given)  # A mistake in the config is refused at once.
        self.use(self.given, ())

    def use(self, models: Models, golden_columns: Sequence[tuple[str, ColumnType]]) -> None:
        """Fuse with these models from now on. Without columns, there are no golden rows."""
        fusers, golden = Fusers(self.config, *models), None
        if golden_columns and self.layout.golden:
            rows = FlatRows(fusers.records, self.config, dict(golden_columns))
            golden = Golden(
                rows,
                self._row_codec(tuple(rows.columns)),
                self.layout.golden[0],
                bool(self.config.golden and self.config.golden.facts_only),
            )
        self.models, self.golden = models, golden
        self.fuser, self.fact_fuser = fusers.records, fusers.facts
        self.entities: EntityTable = EntityTable(
            self.fuser, self.fact_fuser.schema, golden, migrations.former_claim_keys
        )
        self.stages: dict[str, Callable[[Sequence[Batch]], list[Step]]] = {
            LOCATIONS: lambda batches: [locate(*batch) for batch in batches],
            ENTITIES: self.entities.apply,
        }
        self.first_steps: dict[str, Callable[[Store, list[str], bool], Step]] = {
            LOCATIONS: crosswalk.take_over,
            ENTITIES: self.entities.take_over,
        }

    def golden_columns(self, models: Models) -> tuple[FlatColumn, ...]:
        """Return the attributes' columns as these models and the config would make them.

        There are none if the config asks for no golden topic, or leaves them to a missing model.
        """
        if not (self.config.golden and (models.records or self.config.golden.columns)):
            return ()
        attributes = models.records.attributes if models.records else ()
        return FlatRows(Fuser(models.records, self.config), self.config, attributes).attributes

    def outputs(self) -> list[str]:
        """Return the topics to which this worker publishes results."""
        return [*self.topics.outputs.values(), *([self.topics.golden] if self.golden else ())]

    def subscription(self) -> list[str]:
        """Return the topics that the consumer group reads: the inputs and the feeds."""
        return [*self.intake.decoders, *self.topics.feeds.values()]

    def route(
        self, stage: str, changes: Iterable[Change]
    ) -> Mapping[tuple[str, int], list[Change]]:
        """Group the changes that a stage has made by their table and partition, keeping order."""
        routed: dict[tuple[str, int], list[Change]] = defaultdict(list)
        edges, partitions = EDGES[stage], self.layout.partitions
        for change in changes:
            table = edges[type(change)]
            for number in partitions_of(table, change, partitions):
                routed[table, number].append(change)
        return routed
