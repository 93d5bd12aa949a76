"""This module collects the edits to one entity's parts. Nothing is written yet."""

from typing import TypeVar

from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import Change
from stream_fusion.engine.state.parts import Part, Parts, key_of, records_among
from stream_fusion.fusion.changes import RecordId

PartType = TypeVar("PartType")


class PartEdits:
    """One entity's parts before and after edits, with the writes and messages that result.

    The keys that its methods take are those of `key_of`, without the entity's prefix.
    """

    def __init__(self, cluster_id: str, stored: Parts) -> None:
        self.cluster_id, self.stored, self.current = cluster_id, stored, dict(stored)
        self.written: dict[bytes, Part | None] = {}
        self.forwards: list[Change] = []
        self._prefix = keys.named(keys.PARTS, cluster_id)

    def get(self, key: bytes, part_type: type[PartType]) -> PartType | None:
        """Return the part with this key, or None if it is absent or of another type."""
        part = self.current.get(self._prefix + key)
        return part if isinstance(part, part_type) else None

    def get_stored(self, key: bytes) -> Part | None:
        """Return the part as it was before the changes."""
        return self.stored.get(self._prefix + key)

    def all(self, part_type: type[PartType]) -> list[PartType]:
        """Return all current parts of this type."""
        return [part for part in self.current.values() if isinstance(part, part_type)]

    def members(self) -> list[RecordId]:
        """Return the ids of the entity's current records, sorted."""
        records = records_among(self.current.values())
        return sorted((record.source, record.record_id) for record in records)

    def put(self, part: Part, *, is_kept: bool = True) -> None:
        """Store the part under its key, or delete that key if `is_kept` is false."""
        self.write(key_of(part), part if is_kept else None)

    def write(self, key: bytes, part: Part | None) -> None:
        """Store a part under this key. None deletes the key."""
        self.written[self._prefix + key] = part
        if part is None:
            self.current.pop(self._prefix + key, None)
        else:
            self.current[self._prefix + key] = part
