"""The stored parts of one entity, and which changes to them it admits."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import reduce

from stream_fusion.engine import keys, limits
from stream_fusion.engine.forwards import AcceptedChange, Departure, EntityChange
from stream_fusion.engine.latest import cell_of, live_overrides
from stream_fusion.engine.order import settle
from stream_fusion.engine.store import Rejection
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.accepted import merge_accepted
from stream_fusion.fusion.changes import OverrideChange, RecordChange
from stream_fusion.fusion.fuser import Entity
from stream_fusion.json_codec import decoder, encode

Part = RecordChange | OverrideChange | AcceptedChange
Parts = dict[bytes, Part]

decode_part: Callable[[bytes], Part] = decoder(Part)


class Update:
    """An entity with changes applied, before anything is written."""

    def __init__(
        self,
        cluster_id: str,
        stored: Parts,
        changes: Sequence[EntityChange],
        schema: Schema,
    ) -> None:
        self.changes = changes
        self.written: dict[bytes, Part | None] = {}
        self.refused: list[Rejection] = []
        self.outdated = 0
        self._parts, self._prefix = dict(stored), keys.named(keys.PARTS, cluster_id)
        records = _records(stored.values())
        self._room = limits.RECORDS_PER_CLUSTER - len(records)
        # How many records have each attribute, if the limit is within reach.
        self._uses: Counter[str] | None = None
        if len(_attributes(records + _records(changes))) > limits.ATTRIBUTES:
            self._uses = Counter(name for record in records for name in record.values)
        self._apply(changes)
        self.entity = entity_of(cluster_id, list(self._parts.values()), schema)
        self.attributes = _attributes(self.entity.records)

    def _apply(self, changes: Sequence[EntityChange]) -> None:
        overrides = []
        for change in changes:
            if isinstance(change, OverrideChange):
                overrides.append(change)
            elif isinstance(change, AcceptedChange):
                self._put(self._prefix + _key(change), change if change.facts else None)
            else:
                self._replace_record(change)
        if overrides:
            self._settle_overrides(overrides)

    def _replace_record(self, change: RecordChange | Departure) -> None:
        """Records arrive in order from the locator."""
        key = self._prefix + _key(change)
        held, new = self._parts.get(key), change if isinstance(change, RecordChange) else None
        assert held is None or isinstance(held, RecordChange)
        if new and not held and self._room <= 0:
            self.refused.append(Rejection(new, "too_many", _TOO_MANY_RECORDS))
        elif not self._count_attributes(held.values if held else (), new.values if new else ()):
            self.refused.append(Rejection(change, "too_many", _TOO_MANY_ATTRIBUTES))
        else:
            self._room += bool(held) - bool(new)
            self._put(key, new)

    def _count_attributes(self, old: Collection[str], new: Collection[str]) -> bool:
        """False, and nothing is counted, if the exchange would pass the limit."""
        if (uses := self._uses) is None:
            return True
        freed = [name for name in old if uses[name] == 1 and name not in new]
        if len(uses) - len(freed) + sum(name not in uses for name in new) > limits.ATTRIBUTES:
            return False
        uses.update(iter(new))
        uses.subtract(iter(old))
        for name in freed:
            del uses[name]
        return True

    def _settle_overrides(self, changes: list[OverrideChange]) -> None:
        cells = defaultdict(list)
        for part in self._parts.values():
            if isinstance(part, OverrideChange):
                cells[cell_of(part)].append(part)
        for change in changes:
            held = cells[cell_of(change)]
            # Format 1 kept an override for each spelling of the attribute.
            settled = reduce(settle, [*held, change], list[OverrideChange]())
            if len(settled) == len(held) and all(each in held for each in settled):
                self.outdated += 1
                continue
            for each in held:
                self._put(self._prefix + _key(each), None)
            for each in settled:
                self._put(self._prefix + _key(each), each)
            cells[cell_of(change)] = settled

    def _put(self, key: bytes, part: Part | None) -> None:
        self.written[key] = part
        if part is None:
            self._parts.pop(key, None)
        else:
            self._parts[key] = part


def entity_of(cluster_id: str, parts: list[Part], schema: Schema) -> Entity:
    records = _records(parts)
    if len(records) == len(parts):
        return Entity(cluster_id, records)
    overrides = live_overrides(part for part in parts if isinstance(part, OverrideChange))
    accepted = [part.facts for part in parts if isinstance(part, AcceptedChange)]
    return Entity(cluster_id, records, overrides, merge_accepted(accepted, schema))


def by_risk(
    changes: Sequence[EntityChange], stored: Parts
) -> tuple[list[EntityChange], list[EntityChange]]:
    """The changes that are never refused, since values must go; and the others, least first.

    Of those to one record or one subject's facts, the last voids the earlier ones.
    """
    last: dict[object, EntityChange] = {}
    for place, change in enumerate(changes):
        is_voided = not isinstance(change, OverrideChange)
        last[(_key(change), isinstance(change, Departure)) if is_voided else place] = change
        if isinstance(change, Departure):
            last.pop((_key(change), False), None)
    longest: dict[str, int] = defaultdict(int)
    for record in _records(stored.values()):
        for name, value in record.values.items():
            longest[name] = max(longest[name], len(encode(value)))

    def growth(change: EntityChange) -> int:
        if not isinstance(change, RecordChange):
            return len(encode(change))
        return sum(max(len(encode(v)) - longest[name], 0) for name, v in change.values.items())

    removals = [change for change in last.values() if _removes(change)]
    return removals, sorted((c for c in last.values() if not _removes(c)), key=growth)


def _removes(change: EntityChange) -> bool:
    if isinstance(change, OverrideChange):
        return change.value is None
    return isinstance(change, Departure) or (
        isinstance(change, AcceptedChange) and not change.facts
    )


def _key(change: EntityChange) -> bytes:
    if isinstance(change, OverrideChange):
        return (b"o" if change.stamp.dated else b"u") + encode(change.attribute)
    if isinstance(change, AcceptedChange):
        return b"a" + encode(change.root)
    return b"r" + keys.location(change.source, change.record_id)


def _records(parts: Iterable[EntityChange]) -> list[RecordChange]:
    return [part for part in parts if type(part) is RecordChange]


def _attributes(records: list[RecordChange]) -> set[str]:
    return set().union(*[record.values for record in records])


_TOO_MANY_RECORDS = (
    f"The cluster already has {limits.RECORDS_PER_CLUSTER:,} records. Check the clustering."
)
_TOO_MANY_ATTRIBUTES = f"The cluster would have over {limits.ATTRIBUTES} attributes. Drop some."
