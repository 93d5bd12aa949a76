"""All that the workers hold under one cluster id, read from their changelog."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from stream_fusion.client.state_reader import read_table
from stream_fusion.engine.entities.emitting import decode_emitted
from stream_fusion.engine.routing import ENTITIES
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import DeletedRecord, Exclusion, FactErasure, Inheritance
from stream_fusion.engine.state.parts import Part, decode_part
from stream_fusion.engine.state.store import Store
from stream_fusion.fusion.changes import Erasure, RecordChange, RecordId
from stream_fusion.kafka.log_reader import LogReader, reading
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.topology import Topics

Sort = TypeVar("Sort")

_SPACES = keys.PARTS, keys.VERSIONS, keys.TRACKED_OVERRIDES, keys.CLAIMS, keys.CLAIM_COUNTS


@dataclass(frozen=True)
class StoredEntity:
    """All that the entities table holds under one cluster id."""

    parts: list[Part]
    claims: int  # Extractions and labels, accepted or not.
    is_published: bool

    @property
    def records(self) -> list[RecordId]:
        return sorted((part.source, part.record_id) for part in self._all(RecordChange))

    @property
    def deleted_records(self) -> list[RecordId]:
        return sorted((part.source, part.record_id) for part in self._all(DeletedRecord))

    @property
    def kept_out(self) -> list[RecordId]:
        """The records that an erasure of this id keeps out."""
        return sorted((part.source, part.record_id) for part in self._all(Exclusion))

    @property
    def merged_ids(self) -> list[str]:
        """The ids that were merged into this one, directly or through others."""
        return sorted({name for part in self._all(Inheritance) for name in part.path})

    @property
    def last_erasure(self) -> Erasure | None:
        return next(iter(self._all(Erasure)), None)

    @property
    def is_erased(self) -> bool:
        """Whether the id has an erasure that has not been lifted."""
        return bool(self.last_erasure) and not any(part.lift for part in self._all(FactErasure))

    def _all(self, sort: type[Sort]) -> list[Sort]:
        return [part for part in self.parts if isinstance(part, sort)]


def read_stored_entity(settings: BrokerSettings, cluster_id: str) -> StoredEntity | None:
    """Return what is stored under the cluster id, or None if there is nothing."""
    with (
        reading(settings, "Try again.") as reader,
        following_entity(reader, Topics(settings.name), cluster_id) as read,
    ):
        return read()


@contextmanager
def following_entity(
    reader: LogReader, topics: Topics, cluster_id: str
) -> Iterator[Callable[[], StoredEntity | None]]:
    """Read the id's whole partition once, and give a function that returns its latest state."""
    prefixes = [keys.named(space, cluster_id) for space in _SPACES]
    with read_table(reader, topics, ENTITIES, prefixes, cluster_id) as table:

        def read() -> StoredEntity | None:
            table.catch_up()
            return _entity_in(table, cluster_id) if any(table.scan(b"")) else None

        yield read


def _entity_in(table: Store, cluster_id: str) -> StoredEntity:
    """Return what the table holds of an entity. An unknown id gives an empty result."""
    version = table.get(keys.named(keys.VERSIONS, cluster_id)) or b"[]"
    return StoredEntity(
        [decode_part(value) for _, value in table.scan(keys.named(keys.PARTS, cluster_id))],
        int(table.get(keys.named(keys.CLAIM_COUNTS, cluster_id)) or 0),
        bool(decode_emitted(version).digest),
    )
