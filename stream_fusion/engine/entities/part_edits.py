"""The parts of one entity while changes are applied to them. Nothing is written yet."""

from typing import TypeVar

from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import Change
from stream_fusion.engine.state.parts import Part, Parts, key_of, records_among
from stream_fusion.fusion.changes import RecordId

Sort = TypeVar("Sort")


class PartEdits:
    """The keys that its methods take are those of `key_of`, without the entity's prefix."""

    def __init__(self, cluster_id: str, stored: Parts) -> None:
        self.cluster_id, self.stored, self.current = cluster_id, stored, dict(stored)
        self.written: dict[bytes, Part | None] = {}
        self.forwards: list[Change] = []
        self._prefix = keys.named(keys.PARTS, cluster_id)

    def get(self, key: bytes, sort: type[Sort]) -> Sort | None:
        part = self.current.get(self._prefix + key)
        return part if isinstance(part, sort) else None

    def get_stored(self, key: bytes) -> Part | None:
        """Return the part as it was before the changes."""
        return self.stored.get(self._prefix + key)

    def all(self, sort: type[Sort]) -> list[Sort]:
        return [part for part in self.current.values() if isinstance(part, sort)]

    def members(self) -> list[RecordId]:
        records = records_among(self.current.values())
        return sorted((record.source, record.record_id) for record in records)

    def put(self, part: Part, *, is_kept: bool = True) -> None:
        self.write(key_of(part), part if is_kept else None)

    def write(self, key: bytes, part: Part | None) -> None:
        self.written[self._prefix + key] = part
        if part is None:
            self.current.pop(self._prefix + key, None)
        else:
            self.current[self._prefix + key] = part
