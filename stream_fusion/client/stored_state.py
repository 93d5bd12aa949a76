"""All entities and facts that the workers hold, read from their changelog.

What the workers ignore is left out, whatever config the command has.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

import msgspec
from msgspec.structs import replace

from stream_fusion.client.catching_up import CatchingUp, Progress
from stream_fusion.client.state_reader import TableCopy, read_table
from stream_fusion.core.config import Config
from stream_fusion.engine.entities.ignoring import IGNORED, ignored_by_any, strip_entry, strip_part
from stream_fusion.engine.entities.stored_overrides import stored_overrides
from stream_fusion.engine.entities.table import RefusionProgress
from stream_fusion.engine.facts.subject import Subject
from stream_fusion.engine.routing import ENTITIES
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.latest import current_claims
from stream_fusion.engine.state.parts import Part, decode_part, entity_of
from stream_fusion.facts.claims import Extraction, Label
from stream_fusion.facts.ignored import uses_relation
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.fusion.fuser import Entity
from stream_fusion.fusion.ignored import Ignored
from stream_fusion.fusion.review_items import Suspended
from stream_fusion.kafka.log_reader import reading
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.topology import Topics


@dataclass(frozen=True)
class StoredState:
    """The entities table, read as entities and facts."""

    _table: TableCopy
    is_current: bool  # Workers run, and it has all that was sent before it was read.
    fuser_ids: set[str]  # Of the models and config that its partitions were last given.
    ignored: Ignored

    def entities(self, schema: Schema) -> Iterator[Entity]:
        """Yield each entity, with the records assigned to it and the overrides that apply in it."""
        for name, parts in self._parts_without(self.ignored):
            entity = entity_of(name, parts, schema)
            records = [r for r in entity.records if not self.ignored.has_source(r.source)]
            yield replace(entity, records=records)

    def parts(self) -> Iterator[tuple[str, list[Part]]]:
        """Yield each cluster id with its stored parts.

        The values of ignored sources are included, so that another config can fuse them.
        """
        return self._parts_without(self.ignored.for_all_sources())

    def claims(self) -> tuple[list[Extraction], list[Label]]:
        """Return the current extractions and labels."""
        subjects = (Subject.of(name, entries) for name, entries in self._by_name(keys.CLAIMS))
        facts, labels = current_claims(c for subject in subjects for c in subject.claims.values())
        return (
            [fact for fact in facts if not uses_relation(fact, self.ignored.relations)],
            [label for label in labels if not uses_relation(label, self.ignored.relations)],
        )

    def _parts_without(self, ignored: Ignored) -> Iterator[tuple[str, list[Part]]]:
        """Yield each entity's id and stored parts, without the ignored values."""
        for name, entries in self._by_name(keys.PARTS):
            parts = [decode_part(value) for _, value in entries]
            if ignored:
                parts = [kept for part in parts if (kept := strip_part(part, ignored))]
            yield name, parts

    def _by_name(self, space: bytes) -> Iterator[tuple[str, Iterator[tuple[bytes, bytes]]]]:
        return groupby(self._table.scan(space), lambda entry: keys.name_in(entry[0]))


@contextmanager
def stored_state(
    settings: BrokerSettings, config: Config, waiting: Progress | None, *spaces: bytes
) -> Iterator[StoredState]:
    """Read these key spaces, once running workers have applied all that was sent so far.

    `waiting` is told of their progress. Without it, the state is read at once.
    """
    topics = Topics(settings.name)
    with reading(settings, "Try again.") as reader:
        workers = CatchingUp(reader, topics, [topic.topic for topic in config.topics])
        is_current = waiting is not None and workers.wait_for_entities(waiting)
        with read_table(reader, topics, ENTITIES, [*spaces, keys.REFUSION, IGNORED]) as table:
            yield StoredState(table, is_current, _fuser_ids(table), ignored_in(table))


def read_stored_overrides(settings: BrokerSettings) -> tuple[list[OverrideChange], list[Suspended]]:
    """Return the overrides that the workers have placed, and those that are suspended."""
    spaces = keys.PARTS, keys.VERSIONS, keys.TRACKED_OVERRIDES, IGNORED
    with (
        reading(settings, "Try again.") as reader,
        read_table(reader, Topics(settings.name), ENTITIES, spaces) as table,
    ):
        ignored, entries = ignored_in(table).for_all_sources(), table.scan(b"")
        if not ignored:
            return stored_overrides(entries)
        return stored_overrides((key, strip_entry(key, value, ignored)) for key, value in entries)


def read_ignored(settings: BrokerSettings) -> Ignored:
    """Return what the workers ignore."""
    with (
        reading(settings, "Try again.") as reader,
        read_table(reader, Topics(settings.name), ENTITIES, [IGNORED]) as table,
    ):
        return ignored_in(table)


def read_settings(settings: BrokerSettings, cluster_id: str) -> tuple[Ignored, set[str]]:
    """Return what a cluster id's partition ignores, and the id of the fuser it was last given."""
    prefixes = IGNORED, keys.REFUSION
    with (
        reading(settings, "Try again.") as reader,
        read_table(reader, Topics(settings.name), ENTITIES, prefixes, cluster_id) as table,
    ):
        return ignored_in(table), _fuser_ids(table)


def _fuser_ids(table: TableCopy) -> set[str]:
    stored = table.by_partition(keys.REFUSION).values()
    models = (msgspec.json.decode(value, type=RefusionProgress).model for value in stored)
    return {model.partition("/")[0] for model in models}


def ignored_in(table: TableCopy) -> Ignored:
    """Return what any partition of the table records as ignored."""
    return ignored_by_any(table.by_partition(IGNORED).values())
