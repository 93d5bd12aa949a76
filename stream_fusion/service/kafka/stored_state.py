"""All entities and facts that the workers hold, read from their changelog."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

import msgspec

from stream_fusion.config import Config
from stream_fusion.engine import keys
from stream_fusion.engine.entity_table import Refusion
from stream_fusion.engine.fact_subject import Subject
from stream_fusion.engine.latest import standing_claims
from stream_fusion.engine.parts import Part, decode_part, entity_of
from stream_fusion.engine.stored_overrides import stored_overrides
from stream_fusion.facts.claims import Extraction, Label
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.fusion.doubts import Suspended
from stream_fusion.fusion.fuser import Entity
from stream_fusion.service.kafka.catching_up import CatchingUp, Progress
from stream_fusion.service.kafka.log_reader import reading
from stream_fusion.service.kafka.state_reader import TableCopy, read_table
from stream_fusion.service.settings import BrokerSettings
from stream_fusion.stream.topology import ENTITIES, Topics


@dataclass(frozen=True)
class StoredState:
    _table: TableCopy
    is_current: bool  # Workers run, and it has all that was sent before it was read.
    fuser_ids: set[str]  # Of the models and config that its partitions were last given.

    def entities(self, schema: Schema) -> Iterator[Entity]:
        """Records are in their assigned clusters, and overrides where they apply."""
        return (entity_of(name, own, schema) for name, own in self.parts())

    def parts(self) -> Iterator[tuple[str, list[Part]]]:
        for name, entries in self._by_name(keys.PARTS):
            yield name, [decode_part(value) for _, value in entries]

    def claims(self) -> tuple[list[Extraction], list[Label]]:
        subjects = (Subject.of(name, entries) for name, entries in self._by_name(keys.CLAIMS))
        return standing_claims(claim for each in subjects for claim in each.claims.values())

    def _by_name(self, space: bytes) -> Iterator[tuple[str, Iterator[tuple[bytes, bytes]]]]:
        return groupby(self._table.scan(space), lambda entry: keys.name_in(entry[0]))


@contextmanager
def stored_state(
    settings: BrokerSettings, config: Config, waiting: Progress, *spaces: bytes
) -> Iterator[StoredState]:
    """Of the keys in these spaces, once running workers have applied what was sent so far."""
    topics = Topics(settings.name)
    with reading(settings, "Try again.") as reader:
        workers = CatchingUp(reader, topics, [own.topic for own in config.topics])
        is_current = workers.wait_for_entities(waiting)
        with read_table(reader, topics, ENTITIES, [*spaces, keys.REFUSION]) as table:
            stored = table.by_partition(keys.REFUSION).values()
            models = (msgspec.json.decode(value, type=Refusion).model for value in stored)
            yield StoredState(table, is_current, {model.partition("/")[0] for model in models})


def read_stored_overrides(settings: BrokerSettings) -> tuple[list[OverrideChange], list[Suspended]]:
    """Return the overrides that the workers have placed, and those that are suspended."""
    spaces = keys.PARTS, keys.VERSIONS, keys.FOLLOWED
    with (
        reading(settings, "Try again.") as reader,
        read_table(reader, Topics(settings.name), ENTITIES, spaces) as table,
    ):
        return stored_overrides(table.scan(b""))
