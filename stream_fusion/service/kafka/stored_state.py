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
from stream_fusion.errors import FusionError
from stream_fusion.facts.claims import Extraction, Label
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.fuser import Entity
from stream_fusion.service.kafka.catching_up import CatchingUp, Progress
from stream_fusion.service.kafka.latest_values import Entry, LatestValues, latest_values
from stream_fusion.service.kafka.log_reader import reading
from stream_fusion.service.settings import BrokerSettings
from stream_fusion.stream.topology import ENTITIES, Topics


@dataclass(frozen=True)
class StoredState:
    _table: LatestValues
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

    def _by_name(self, space: bytes) -> Iterator[tuple[str, Iterator[Entry]]]:
        return groupby(self._table.scan(space), lambda entry: keys.name_in(entry[0]))


@contextmanager
def stored_state(
    settings: BrokerSettings, config: Config, waiting: Progress, *spaces: bytes
) -> Iterator[StoredState]:
    """Of the keys in these spaces, once running workers have applied what was sent so far."""
    topics, refusions = Topics(settings.name), {}
    with reading(settings, "Try again.") as reader:
        if not reader.admin.partitions(topics.changelogs[ENTITIES]):
            raise FusionError(
                f"No worker has run as {settings.name!r}. Start one, check --name, or name a file."
            )
        workers = CatchingUp(reader, topics, [own.topic for own in config.topics])
        is_current = workers.wait_for_entities(waiting)

        def entries() -> Iterator[tuple[bytes, bytes | None]]:
            for message in reader.whole(topics.changelogs[ENTITIES]):
                if message.key == keys.REFUSION and message.value:
                    refusions[message.partition] = msgspec.json.decode(message.value, type=Refusion)
                elif message.key and message.key.startswith(spaces):
                    yield message.key, message.value

        with latest_values(entries()) as table:
            ids = {each.model.partition("/")[0] for each in refusions.values()}
            yield StoredState(table, is_current, ids)
