"""This module applies changes to one entity, and refuses those that would pass a limit."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from stream_fusion.core import limits
from stream_fusion.core.json_codec import encode
from stream_fusion.engine.entities.erasure import apply_erasures
from stream_fusion.engine.entities.part_edits import PartEdits
from stream_fusion.engine.entities.redirects import redirect_records
from stream_fusion.engine.facts.erased_ids import keeps_out, note_kept_out
from stream_fusion.engine.overrides.placement import first_records, is_lifted
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import (
    AcceptedChange,
    DeletedRecord,
    Departure,
    EntityChange,
    FactErasure,
    Inheritance,
    Placement,
)
from stream_fusion.engine.state.latest import cell_of
from stream_fusion.engine.state.order import is_later, is_same, resolve_order
from stream_fusion.engine.state.parts import (
    Parts,
    changed_inheritances,
    entity_of,
    is_watched,
    key_of,
    records_among,
    survivor_of,
    without_content,
)
from stream_fusion.engine.state.store import Rejection
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.batching import column_names
from stream_fusion.fusion.changes import Erasure, Merge, OverrideChange, RecordChange


class Update:
    """The result of applying changes to one entity's stored parts. Nothing is written yet.

    `entity` is ready to be fused, `written` has the parts to store or delete, and `forwards` has
    the messages to send.
    """

    def __init__(
        self, cluster_id: str, stored: Parts, changes: Sequence[EntityChange], schema: Schema
    ) -> None:
        self.cluster_id, self.changes = cluster_id, changes
        self._parts = PartEdits(cluster_id, stored)
        self.written, self.forwards = self._parts.written, self._parts.forwards
        self.refused: list[Rejection] = []
        self.outdated = 0
        # For `override_tracking.py`: overrides that are to follow records, lifts that name no
        # record, and an erasure.
        self.bound: list[OverrideChange] = []
        self.lifts: list[OverrideChange] = []
        self.erasure: Erasure | None = None
        self.logged: list[OverrideChange] = []  # For `override_log.py`, with their contexts.
        records = records_among(stored.values())
        self._room = limits.RECORDS_PER_CLUSTER - len(records)
        # How many records have each attribute, if the limit is within reach.
        self._uses: Counter[str] | None = None
        self._deletions: int | None = None  # Counted when first needed.
        if _may_pass_attribute_limit(records + records_among(changes)):
            self._uses = Counter(name for record in records for name in record.values)
        self._apply(changes)
        self._drop_distant_inheritances()
        self.entity = entity_of(cluster_id, self._parts.current.values(), schema)
        self.attributes = column_names(self.entity.records)
        self.is_watched = is_watched(self._parts.current.values()) or is_watched(stored.values())
        self.merged_into = (
            None if self.entity.records else survivor_of(self._parts.current.values())
        )
        has_other_parts = len(self._parts.current) > len(self.entity.records)
        has_merge = has_other_parts and bool(self._parts.all(Merge))
        if has_merge:
            redirect_records(self._parts)
        if has_merge or not (records and self.entity.records):
            self._forward_to_survivor(stored)

    def _apply(self, changes: Sequence[EntityChange]) -> None:
        """Apply each change to the parts.

        Erasures and overrides come last, and so find the records that came with them.
        """
        erasures: list[Erasure] = []
        overrides: list[OverrideChange] = []
        for change in changes:
            match change:
                case RecordChange() | Departure():
                    self._replace_record(change)
                case OverrideChange():
                    overrides.append(change)
                case Erasure():
                    erasures.append(change)
                case DeletedRecord(is_withdrawn=False):
                    self._note_deletion(change)
                case Merge():
                    self._resolve_order(self._parts.all(Merge), change)
                case _:
                    self._parts.put(change, is_kept=not _is_removal(change))
        self.erasure = apply_erasures(self._parts, erasures)
        for override in filter(self._passes_erasure, overrides):
            self._apply_override(override)

    def _replace_record(self, change: RecordChange | Departure) -> None:
        """Add, replace or remove a record, unless that would pass a limit.

        No stamps are compared, since the locations table sends a record's changes in order.
        """
        old = self._parts.get(key := key_of(change), RecordChange)
        new = change if isinstance(change, RecordChange) else None
        if new and not old and self._room <= 0:
            self.refused.append(Rejection(new, "too_many", _TOO_MANY_RECORDS))
        elif not self._count_attributes(old.values if old else (), new.values if new else ()):
            self.refused.append(Rejection(change, "too_many", _TOO_MANY_ATTRIBUTES))
        else:
            self._room += bool(old) - bool(new)
            self._parts.write(key, new)

    def _note_deletion(self, deleted: DeletedRecord) -> None:
        """Add a record to the entity's list of deleted records, if there is room.

        Every update of the entity reads this list, so its length is limited.
        """
        if self._deletions is None:
            self._deletions = len(self._parts.all(DeletedRecord))
        if self._deletions < limits.DELETED_RECORDS:
            self._deletions += 1
            self._parts.put(deleted)

    def _count_attributes(self, old: Collection[str], new: Collection[str]) -> bool:
        """Count a record's new attributes instead of its old ones, if the limit allows it.

        Return False, and count nothing, if the entity would have too many attributes.
        """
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

    def _passes_erasure(self, override: OverrideChange) -> bool:
        """Return whether the id's erasure, if there is one, admits the override.

        An override that is kept out is counted as outdated.
        """
        if not (erased := self._erasure_that_bars(override)):
            return True
        # One from before the erasure follows the records that it names, which may be elsewhere by
        # now. A lift holds no value, and may be meant for such an override.
        if override.records and (override.deleted or is_later(erased.stamp, override.stamp)):
            return True
        self.forwards += note_kept_out(erased, override.stamp)
        self.outdated += 1
        return False

    def _erasure_that_bars(self, override: OverrideChange) -> FactErasure | None:
        """Return the id's erasure, unless the override was sent after the id reopened."""
        erased = self._parts.get(keys.ERASED_ID_PART, FactErasure)
        return erased if erased and keeps_out(erased, override.stamp) else None

    def _apply_override(self, change: OverrideChange) -> None:
        """Store an override or a lift, and note it for the log and for tracking."""
        names_records = bool(change.records)
        if change.records is None:
            change = replace(change, records=first_records(self._parts.members()))
        entry, change = change, replace(change, context=None)
        contenders = [
            override
            for override in self._parts.all(OverrideChange)
            if cell_of(override) == cell_of(change)
        ]
        is_new = self._resolve_order(
            contenders, without_content(change) if change.records else change
        )
        if (is_new or names_records) and not self._erasure_that_bars(change):
            self.logged.append(entry)
        if any(
            lift.deleted and not lift.records and is_lifted(change, lift) for lift in contenders
        ):
            return
        # One that is read again must not take up the records that have the id by now.
        if change.records and (is_new or names_records):
            self.bound.append(change)
        elif change.deleted and is_new:
            self.lifts.append(change)

    def _drop_distant_inheritances(self) -> None:
        """Refuse what has come through too many merges, and report the id that it came from.

        Every id in a chain stores what all earlier ones pass on, so without a limit the work grows
        with the cube of the chain's length. The rule depends only on the merges that hold, and not
        on their order, so files give the same result.
        """
        for inherited in self._parts.all(Inheritance):
            if len(inherited.path) > limits.MERGES_IN_A_CHAIN:
                self._parts.put(inherited, is_kept=False)
                if inherited.part is None and len(inherited.path) == limits.MERGES_IN_A_CHAIN + 1:
                    self.refused.append(Rejection(inherited.path[0], "too_many", _TOO_MANY_MERGES))

    def _forward_to_survivor(self, stored: Parts) -> None:
        """Send the survivor the inheritances that changed, and withdraw those that ended."""
        old, new = stored, self._parts.current
        if all(keys.is_part(key, keys.INHERITANCE_PART) for key in self.written):
            # Each inheritance is passed on by itself, so the untouched ones need no comparison.
            old, new = _touched(old, self.written), _touched(new, self.written)
        self.forwards += changed_inheritances(self.cluster_id, old, new)

    def _resolve_order(
        self, before: Sequence[OverrideChange | Merge], change: OverrideChange | Merge
    ) -> bool:
        """Store the contenders after the change, and return whether the change altered them."""
        after = resolve_order(before, change)
        is_repeat = any(is_same(contender.stamp, change.stamp) for contender in before)
        if is_repeat or (
            len(after) == len(before) and all(contender in before for contender in after)
        ):
            self.outdated += 1
            return False
        for contender in before:
            self._parts.put(contender, is_kept=False)
        for contender in after:
            self._parts.put(contender)
        return True


def split_removals(
    changes: Sequence[EntityChange], stored: Parts
) -> tuple[list[EntityChange], list[EntityChange]]:
    """Split changes into removals, which are never refused, and the others.

    Removals must apply, since their values must go. The others are sorted by how much they add to
    the entity, least first. The last change to a part supersedes the earlier ones, unless stamps
    order them.
    """
    last: dict[object, EntityChange] = {}
    for place, change in enumerate(changes):
        if isinstance(change, OverrideChange | Merge | Erasure):
            last[place] = change
            continue
        last[key_of(change), _is_removal(change)] = change
        if _is_removal(change):
            last.pop((key_of(change), False), None)
    longest: dict[str, int] = defaultdict(int)
    for record in records_among(stored.values()):
        for name, value in record.values.items():
            longest[name] = max(longest[name], len(encode(value)))

    def growth(change: EntityChange) -> int:
        if not isinstance(change, RecordChange):
            return len(encode(change))
        return sum(max(len(encode(v)) - longest[name], 0) for name, v in change.values.items())

    removals = [change for change in last.values() if _is_removal(change)]
    return removals, sorted((c for c in last.values() if not _is_removal(c)), key=growth)


def _is_removal(change: EntityChange) -> bool:
    """Return whether the change brings no values, and so can only take some away."""
    match change:
        case RecordChange():
            return False
        case OverrideChange():
            return change.value is None
        case Placement():
            return change.override is None
        case AcceptedChange():
            return not change.facts
        case Inheritance() | DeletedRecord():
            return change.is_withdrawn
        case _:
            return True


def _touched(parts: Parts, written: Collection[bytes]) -> Parts:
    """Return the parts without the inheritances that were not written."""
    return {k: part for k, part in parts.items() if k in written or type(part) is not Inheritance}


def _may_pass_attribute_limit(records: list[RecordChange]) -> bool:
    """Return whether the records have more attributes between them than an entity may have."""
    values = [record.values for record in records]
    return (
        sum(map(len, values)) > limits.ATTRIBUTES
        and len(set[str]().union(*values)) > limits.ATTRIBUTES
    )


_TOO_MANY_RECORDS = (
    f"The cluster already has {limits.RECORDS_PER_CLUSTER:,} records. Check the clustering."
)
_TOO_MANY_ATTRIBUTES = f"The cluster would have over {limits.ATTRIBUTES} attributes. Drop some."
_TOO_MANY_MERGES = (
    f"This id is over {limits.MERGES_IN_A_CHAIN} merges away from its survivor, which therefore "
    "lacks its facts and overrides. Merge it straight into the survivor, or send a run with "
    "`send-clusters`, which does so."
)
