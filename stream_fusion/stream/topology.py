"""The stages, their keys and their edges.

    input topics ─▶ intake ─ records ─▶ locations ─ arrivals, departures ─▶ entities ─▶ fused
                       │                 ▲     │                            ▲ ▲    │
                       │                 └─────┘ handovers                  │ └────┘ accepted facts
                       └──────────────────────── facts, labels, overrides ──┘

Each stage after intake has a table, split into partitions by the stage's key. Changes reach a
partition through its *feed* topic, and its *changelog* topic holds the table. `loop.py` runs this.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

from stream_fusion.config import Config
from stream_fusion.engine.entity_table import EntityTable
from stream_fusion.engine.forwards import (
    AcceptedChange,
    Change,
    Departure,
    Handover,
    LocationChange,
)
from stream_fusion.engine.latest import claim_of
from stream_fusion.engine.locator import locate
from stream_fusion.engine.store import Batch, Step
from stream_fusion.facts.fuser import FactFuser, FactModel
from stream_fusion.formats.messages import parse_fact, parse_override, parse_record
from stream_fusion.fusion.changes import (
    ClaimChange,
    FactChange,
    LabelChange,
    OverrideChange,
    RecordChange,
)
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.records.model import RecordModel
from stream_fusion.stream.intake import Intake

INTAKE, LOCATIONS, ENTITIES = "intake", "locations", "entities"
TABLES = LOCATIONS, ENTITIES  # In the order of the flow.

# From a stage, each kind of change goes to one table.
EDGES: dict[str, dict[type, str]] = {
    INTAKE: {
        RecordChange: LOCATIONS,
        FactChange: ENTITIES,
        LabelChange: ENTITIES,
        OverrideChange: ENTITIES,
    },
    LOCATIONS: {RecordChange: ENTITIES, Departure: ENTITIES, Handover: LOCATIONS},
    ENTITIES: {AcceptedChange: ENTITIES},
}


def record_key(change: LocationChange) -> str:
    return f"{change.source}\0{change.record_id}"


def entity_key(change: Change) -> str:
    """The cluster, or for a fact the subject at which its query began."""
    name = claim_of(change).root if isinstance(change, ClaimChange) else change.cluster_id
    assert name is not None  # The locator turns deletes into departures.
    return name


KEYS: dict[str, Callable[[Any], str]] = {LOCATIONS: record_key, ENTITIES: entity_key}


def partition_of(key: str, partitions: int) -> int:
    return crc32(key.encode()) % partitions


class Topics:
    def __init__(self, name: str) -> None:
        self.name = name
        self.records = f"{name}.records"
        self.facts = f"{name}.facts"
        self.overrides = f"{name}.overrides"
        self.fused = f"{name}.fused"
        self.dead_letters = f"{name}.dead-letters"
        self.tallies = f"{name}.internal.tallies"
        self.feeds = {table: f"{name}.internal.{table}" for table in TABLES}
        self.changelogs = {table: f"{name}.internal.{table}-changelog" for table in TABLES}


@dataclass(frozen=True)
class Layout:
    """The topics as they are on the broker."""

    partitions: int
    ids: dict[str, str]  # Of the internal topics. One that is made again has a new id.
    fused_id: str
    fused_partitions: int


class Topology:
    def __init__(
        self,
        topics: Topics,
        layout: Layout,
        config: Config,
        model: RecordModel | None,
        fact_model: FactModel | None,
    ) -> None:
        self.topics, self.layout = topics, layout
        self.fact_fuser = FactFuser(fact_model, config)
        self.fuser = Fuser(model, config, self.fact_fuser.id if fact_model else None)
        self.intake = Intake(
            config,
            {
                topics.records: parse_record,
                topics.facts: parse_fact,
                topics.overrides: parse_override,
            },
        )
        self.entities = EntityTable(self.fuser, self.fact_fuser.schema)
        self.stages: dict[str, Callable[[Sequence[Batch]], list[Step]]] = {
            LOCATIONS: lambda batches: [locate(*batch) for batch in batches],
            ENTITIES: self.entities.apply,
        }

    def subscription(self) -> list[str]:
        return [*self.intake.decoders, *self.topics.feeds.values()]

    def route(
        self, stage: str, changes: Iterable[Change | Handover]
    ) -> Mapping[tuple[str, int], list[Change | Handover]]:
        """What a stage sends on, in order, by table and partition."""
        routed, edges, partitions = defaultdict(list), EDGES[stage], self.layout.partitions
        for change in changes:
            table = edges[type(change)]
            routed[table, partition_of(KEYS[table](change), partitions)].append(change)
        return routed
