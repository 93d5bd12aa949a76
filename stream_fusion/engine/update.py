"""One entity with changes applied, and which of them it admits."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import reduce
from typing import TypeVar

from msgspec.structs import replace

from stream_fusion.engine import keys, limits
from stream_fusion.engine.forwards import (
    AcceptedChange,
    Change,
    Departure,
    EntityChange,
    Exclusion,
    FactErasure,
    Inheritance,
    Placement,
    RecoveredValues,
    ValuesWanted,
)
from stream_fusion.engine.latest import cell_of, live_overrides
from stream_fusion.engine.order import is_later, is_same, settle
from stream_fusion.engine.parts import (
    Part,
    Parts,
    bequest,
    entity_of,
    key_of,
    records_among,
    survivor_of,
    trace,
)
from stream_fusion.engine.placing import first_records, id_of, is_lifted
from stream_fusion.engine.store import Rejection
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.changes import Erasure, Merge, OverrideChange, RecordChange, RecordId
from stream_fusion.json_codec import encode

Sort = TypeVar("Sort")


class Update:
    """Nothing is written yet."""

    def __init__(
        self, cluster_id: str, stored: Parts, changes: Sequence[EntityChange], schema: Schema
    ) -> None:
        self.cluster_id, self.changes = cluster_id, changes
        self.written: dict[bytes, Part | None] = {}
        self.forwards: list[Change] = []
        self.refused: list[Rejection] = []
        self.outdated = 0
        # For `following.py`: overrides that are to follow records, and whether each is placed here
        # already; lifts that name no record; and an erasure.
        self.bound: list[tuple[OverrideChange, bool]] = []
        self.lifts: list[OverrideChange] = []
        self.erasure: Erasure | None = None
        self._parts, self._prefix = dict(stored), keys.named(keys.PARTS, cluster_id)
        records = records_among(stored.values())
        self._room = limits.RECORDS_PER_CLUSTER - len(records)
        # How many records have each attribute, if the limit is within reach.
        self._uses: Counter[str] | None = None
        if len(_attributes(records + records_among(changes))) > limits.ATTRIBUTES:
            self._uses = Counter(name for record in records for name in record.values)
        if len(records) < len(stored):
            self._bind_overrides_of_format_1()
        self._apply(changes)
        self.entity = entity_of(cluster_id, self._parts.values(), schema)
        self.attributes = _attributes(self.entity.records)
        self.merged_into = None if self.entity.records else survivor_of(self._parts.values())
        if not (records and self.entity.records):
            self._pass_on(stored)

    def _apply(self, changes: Sequence[EntityChange]) -> None:
        """Overrides and erasures come last, and so find the records that came with them."""
        last: list[OverrideChange | Erasure] = []
        for change in changes:
            match change:
                case RecordChange() | Departure():
                    self._replace_record(change)
                case OverrideChange() | Erasure():
                    last.append(change)
                case Merge():
                    self._settle(self._all(Merge), change)
                case ValuesWanted():
                    held = self._parts.get(self._prefix + key_of(change))
                    values = held.values if isinstance(held, RecordChange) else {}
                    self.forwards.append(RecoveredValues(change.source, change.record_id, values))
                case _:
                    self._put(change, is_kept=not _removes(change))
        for change in last:
            self._override(change) if isinstance(change, OverrideChange) else self._erase(change)

    def _replace_record(self, change: RecordChange | Departure) -> None:
        """Records arrive in order from the locator."""
        key = self._prefix + key_of(change)
        held, new = self._parts.get(key), change if isinstance(change, RecordChange) else None
        assert held is None or isinstance(held, RecordChange)
        if new and not held and self._room <= 0:
            self.refused.append(Rejection(new, "too_many", _TOO_MANY_RECORDS))
        elif not self._count_attributes(held.values if held else (), new.values if new else ()):
            self.refused.append(Rejection(change, "too_many", _TOO_MANY_ATTRIBUTES))
        else:
            self._room += bool(held) - bool(new)
            self._write(key, new)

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

    def _override(self, change: OverrideChange) -> None:
        is_given = bool(change.records)
        if change.records is None:
            change = replace(change, records=first_records(self._members()))
        if not is_given and any(is_later(each.stamp, change.stamp) for each in self._all(Erasure)):
            self.outdated += 1
            return
        held = [each for each in self._all(OverrideChange) if cell_of(each) == cell_of(change)]
        is_news = self._settle(held, trace(change) if change.records else change)
        if any(each.deleted and not each.records and is_lifted(change, each) for each in held):
            return
        # One that is read again must not take up the records that have the id by now.
        if change.records and (is_news or is_given):
            self.bound.append((change, False))
        elif change.deleted and is_news:
            self.lifts.append(change)

    def _bind_overrides_of_format_1(self) -> None:
        """They apply all along, while their records have yet to report."""
        if not (old := [each for each in self._all(OverrideChange) if each.records is None]):
            return
        records, live = first_records(self._members()), live_overrides(old)
        for override in old:
            bound = replace(override, records=records)
            self._put(trace(bound) if records else bound)
            if records and any(is_same(override.stamp, each.stamp) for each in live):
                self._put(Placement(self.cluster_id, id_of(bound), bound))
                self.bound.append((bound, True))

    def _erase(self, erasure: Erasure) -> None:
        """Records, placements and facts go when their own tables say so."""
        is_news = all(is_later(erasure.stamp, each.stamp) for each in self._all(Erasure))
        records: Collection[RecordId] = erasure.records or ()
        if erasure.records is None and is_news:
            excluded = [(each.source, each.record_id) for each in self._all(Exclusion)]
            records = excluded if erasure.lifted else self._members()
        for record in records:
            self.forwards.append(exclusion := Exclusion(erasure.stamp, *record, erasure.lifted))
            self._put(exclusion, is_kept=not erasure.lifted)
        if erasure.lifted or not is_news:
            return
        self.erasure = replace(erasure, records=())
        self._put(self.erasure)
        self.forwards.append(FactErasure(erasure.stamp, self.cluster_id))
        for name in sorted({each.path[-1] for each in self._all(Inheritance)}):
            self.forwards.append(replace(self.erasure, cluster_id=name))
        for override in self._all(OverrideChange):
            if is_later(erasure.stamp, override.stamp):
                self._put(override, is_kept=False)

    def _pass_on(self, stored: Parts) -> None:
        before = bequest(self.cluster_id, stored.values())
        after = bequest(self.cluster_id, self._parts.values())
        self.forwards += (each.withdrawn() for key, each in before.items() if key not in after)
        self.forwards += (each for key, each in after.items() if before.get(key) != each)

    def _settle(
        self, held: Sequence[OverrideChange | Merge], change: OverrideChange | Merge
    ) -> bool:
        """Returns whether the change is in contention, and new."""
        # Format 1 kept an override for each spelling of the attribute.
        settled = reduce(settle, [*held, change], list[OverrideChange | Merge]())
        is_repeat = any(is_same(each.stamp, change.stamp) for each in held)
        if is_repeat or (len(settled) == len(held) and all(each in held for each in settled)):
            self.outdated += 1
            return False
        for each in held:
            self._put(each, is_kept=False)
        for each in settled:
            self._put(each)
        return True

    def _members(self) -> list[RecordId]:
        return sorted((each.source, each.record_id) for each in records_among(self._parts.values()))

    def _all(self, sort: type[Sort]) -> list[Sort]:
        return [part for part in self._parts.values() if isinstance(part, sort)]

    def _put(self, part: Part, *, is_kept: bool = True) -> None:
        self._write(self._prefix + key_of(part), part if is_kept else None)

    def _write(self, key: bytes, part: Part | None) -> None:
        self.written[key] = part
        if part is None:
            self._parts.pop(key, None)
        else:
            self._parts[key] = part


def by_risk(
    changes: Sequence[EntityChange], stored: Parts
) -> tuple[list[EntityChange], list[EntityChange]]:
    """The changes that are never refused, since values must go; and the others, least first.

    Of those to one part, the last voids the earlier ones, unless stamps order them.
    """
    last: dict[object, EntityChange] = {}
    for place, change in enumerate(changes):
        if isinstance(change, OverrideChange | Merge | Erasure | ValuesWanted):
            last[place] = change
            continue
        last[key_of(change), _removes(change)] = change
        if _removes(change):
            last.pop((key_of(change), False), None)
    longest: dict[str, int] = defaultdict(int)
    for record in records_among(stored.values()):
        for name, value in record.values.items():
            longest[name] = max(longest[name], len(encode(value)))

    def growth(change: EntityChange) -> int:
        if not isinstance(change, RecordChange):
            return len(encode(change))
        return sum(max(len(encode(v)) - longest[name], 0) for name, v in change.values.items())

    removals = [change for change in last.values() if _removes(change)]
    return removals, sorted((c for c in last.values() if not _removes(c)), key=growth)


def _removes(change: EntityChange) -> bool:
    match change:
        case RecordChange():
            return False
        case OverrideChange():
            return change.value is None
        case Placement():
            return change.override is None
        case AcceptedChange():
            return not change.facts
        case Inheritance():
            return change.is_withdrawn
        case _:
            return True


def _attributes(records: list[RecordChange]) -> set[str]:
    return set().union(*[record.values for record in records])


_TOO_MANY_RECORDS = (
    f"The cluster already has {limits.RECORDS_PER_CLUSTER:,} records. Check the clustering."
)
_TOO_MANY_ATTRIBUTES = f"The cluster would have over {limits.ATTRIBUTES} attributes. Drop some."
