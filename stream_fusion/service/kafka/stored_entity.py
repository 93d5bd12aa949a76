"""All that the workers hold under one cluster id, read from their changelog."""

from dataclasses import dataclass
from typing import TypeVar

from stream_fusion.engine import keys
from stream_fusion.engine.entities import decode_emitted
from stream_fusion.engine.forwards import Exclusion, Inheritance
from stream_fusion.engine.parts import Part, decode_part
from stream_fusion.fusion.changes import Erasure, RecordChange, RecordId
from stream_fusion.service.kafka.clients import read_topic
from stream_fusion.service.settings import BrokerSettings
from stream_fusion.stream.topology import ENTITIES, Topics

Sort = TypeVar("Sort")

_SPACES = keys.PARTS, keys.VERSIONS, keys.FOLLOWED, keys.CLAIMS, keys.CLAIM_COUNTS


@dataclass(frozen=True)
class StoredEntity:
    parts: list[Part]
    claims: int  # Extractions and labels, accepted or not.
    is_published: bool

    @property
    def records(self) -> list[RecordId]:
        return sorted((each.source, each.record_id) for each in self._all(RecordChange))

    @property
    def kept_out(self) -> list[RecordId]:
        return sorted((each.source, each.record_id) for each in self._all(Exclusion))

    @property
    def merged_ids(self) -> list[str]:
        return sorted({name for each in self._all(Inheritance) for name in each.path})

    @property
    def last_erasure(self) -> Erasure | None:
        return next(iter(self._all(Erasure)), None)

    def _all(self, sort: type[Sort]) -> list[Sort]:
        return [part for part in self.parts if isinstance(part, sort)]


def read_stored_entity(settings: BrokerSettings, cluster_id: str) -> StoredEntity | None:
    """This reads the whole of its partition."""
    prefixes = tuple(keys.named(space, cluster_id) for space in _SPACES)
    topic = Topics(settings.name).changelogs[ENTITIES]
    messages = read_topic(settings, topic, cluster_id=cluster_id)
    latest = {each.key: each.value for each in messages if each.key.startswith(prefixes)}
    if not (held := {key: value for key, value in latest.items() if value is not None}):
        return None
    version = held.get(keys.named(keys.VERSIONS, cluster_id), b"[]")
    return StoredEntity(
        [decode_part(value) for key, value in held.items() if key.startswith(keys.PARTS)],
        int(held.get(keys.named(keys.CLAIM_COUNTS, cluster_id), 0)),
        bool(decode_emitted(version).digest),
    )
