"""Plans take-outs and undos, with what they mean for overrides, for commands and pages alike.

An override follows its records, which is right when a run moves them. A steward's move must leave
it with the entity that was corrected, so these plans send it again on the records that stay.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from stream_fusion.engine.overrides.placement import first_records
from stream_fusion.engine.state.forwards import Redirect
from stream_fusion.engine.state.order import is_later, log_time
from stream_fusion.engine.state.parts import Part
from stream_fusion.fusion.changes import (
    Assignment,
    Context,
    IdentityChange,
    OverrideChange,
    RecordId,
    merge_chain,
)
from stream_fusion.resolution import decisions
from stream_fusion.resolution.clustering import Clustering
from stream_fusion.resolution.decision_log import (
    OverrideLog,
    Plan,
    Recorded,
    after_changes,
    as_log,
    combined,
    completed,
    current_overrides,
    has_replaced,
    overlap,
    reverted,
    sent_again,
    standing,
)
from stream_fusion.resolution.decisions import Signature
from stream_fusion.resolution.undo_order import LaterOverride, check_join, check_take_out


@dataclass(frozen=True)
class Planner:
    """Plans decisions from the clustering, the log of overrides and the entities' stored parts.

    Overrides come first in a plan, so that none is suspended while its records move.
    """

    state: Clustering
    sent: OverrideLog  # What was sent lately, which the workers may have yet to apply.
    read_stored_log: Callable[[], Iterable[OverrideChange]]  # Only an undo needs the workers' log.
    parts_of: Callable[[str], Collection[Part]]

    @cached_property
    def log(self) -> OverrideLog:
        """Return all overrides and lifts that are still known."""
        return combined(as_log(self.read_stored_log()), self.sent)

    def overrides(self, name: str) -> list[OverrideChange]:
        """Return an entity's overrides, the winner of each cell last."""
        return current_overrides(self.parts_of(name), self.sent)

    def detach(self, record: RecordId, into: str | None, by: Signature) -> Plan:
        """Plan to take a record out of its entity, which keeps its overrides."""
        pins = decisions.detach(self.state, record, into, by)
        origin = self.state.entity_of(record) or ""
        kept = self._kept(origin, self.overrides(origin) if origin else [], {record})
        return [
            *(Recorded(change, replace(context, taken_out=record)) for change, context in kept),
            *map(Recorded, pins),
        ]

    def join(self, name: str, into: str, by: Signature) -> Plan:
        """Plan to join the entity `name` to the entity `into`."""
        return [*map(Recorded, decisions.join(self.state, name, into, by))]

    def lift_detach(self, record: RecordId) -> Plan:
        """Plan to undo a record's last move, and the overrides that were made on it alone since.

        The overrides that stayed behind get the record back, unless they have changed meanwhile.
        """
        pins = decisions.lift_detach(self.state, record)
        check_take_out(self.state, record)
        self._check_left_behind(record)
        pin, name = self.state.pins[record][-1], self.state.entity_of(record) or ""
        home = self.state.survivor(pin.origin or "")
        log = self.completed_log([name, home])
        alone = [
            entry
            for entry in standing(log)
            if entry.change.records == (record,)
            and not entry.context.taken_out
            and self.state.entity_at(record, entry.change.stamp) != pin.origin
            and is_later(entry.change.stamp, self.state.decided_at(pin))
        ]
        unchanged = [entry for entry in self._left_behind(record) if not _changed_since(entry, log)]
        current = _on_other_attributes(self.overrides(name), alone)
        restored = reverted([*unchanged, *alone])
        return [
            *self._kept(name, current, {record}),
            *self._addressed(restored, {record: home}),
            *self._as_undo(pins, [pin]),
        ]

    def lift_join(self, name: str, into: str) -> Plan:
        """Plan to undo a join, and the overrides that were made on both entities together."""
        check_join(self.state, self.log, name)
        pins = decisions.lift_join(self.state, name, into)
        survivor, joined_at = self.state.survivor(name), self.state.merged_at(name)
        members = set(self.state.members(survivor))
        moved = {(pin.source, pin.record_id) for pin in pins if isinstance(pin, Assignment)}
        leaving = members & (moved | self._redirected_from(name))

        def is_on_both(override: OverrideChange) -> bool:
            named = members.intersection(override.records or ())
            return bool(named & leaving and named - leaving)

        later = list[Recorded[OverrideChange]]()
        for entry in standing(self.completed_log([survivor])):
            is_since = is_later(entry.change.stamp, joined_at) and not entry.context.taken_out
            # One that replaced such an override goes too, or its own undo would bring that back.
            builds_on_them = any(has_replaced(entry, change) for change, _ in later)
            if is_since and (is_on_both(entry.change) or builds_on_them):
                later.append(entry)
        restored = [Recorded(_within(change, members), undo) for change, undo in reverted(later)]
        # Any that is still on both is older than the join or the log, and stays with the survivor.
        left = after_changes(self.overrides(survivor), (change for change, _ in restored))
        return [
            *self._addressed(restored, dict.fromkeys(leaving, name)),
            *self._kept(survivor, filter(is_on_both, left), leaving),
            *self._as_undo(pins, self.state.joins()[name]),
        ]

    def revert(self, entries: OverrideLog, taken_out: Collection[RecordId]) -> Plan:
        """Plan to undo these overrides and lifts, leaving alone the records taken out since."""
        plan = [
            Recorded(_within(change, set(change.records or ()).difference(taken_out)), undo)
            for change, undo in reverted(entries)
        ]
        return self._addressed(plan, {})

    def completed_log(self, names: Iterable[str]) -> OverrideLog:
        """Return the log, with each override on these entities bound to its records."""
        records = {record for name in names for record in self.state.members(name)}
        return completed(self.log, self.state, records | self.state.pins.keys())

    def _check_left_behind(self, record: RecordId) -> None:
        """Raise `LaterOverride` if an override of only this record stayed behind, and changed."""
        for kept in filter(is_on_other_records, self._left_behind(record)):
            if _changed_since(kept, self.log):
                on_cell = [e for e in standing(self.log) if overlap(e.change, kept.change)]
                raise LaterOverride(on_cell[-1])

    def _left_behind(self, record: RecordId) -> OverrideLog:
        """Return the overrides that a record's last move sent again, to keep them in its entity."""
        origin = self.state.pins[record][-1].origin
        entries = [
            entry
            for entry in standing(self.log)
            if entry.context.taken_out == record and entry.change.cluster_id == origin
        ]
        return [entry for entry in entries if entry.context.ref == entries[-1].context.ref]

    def _as_undo(self, changes: Iterable[IdentityChange], undone: list[Assignment]) -> Plan:
        """Return the changes with a context that names the move whose pins they undo."""
        time = max(log_time(self.state.decided_at(pin)) for pin in undone)
        context = Context(undoes_move_from=undone[-1].origin, undoes_move_at=time)
        return [Recorded(change, context) for change in changes]

    def _redirected_from(self, name: str) -> set[RecordId]:
        """Return the records that came under a joined id later, and would still be there."""
        state, found = self.state, set()
        for part in self.parts_of(name):
            if isinstance(part, Redirect):
                steps = state.pins.get(record := (part.source, part.record_id))
                put_in = steps[-1].cluster_id if steps else state.assigned.get(record)
                if name in merge_chain(put_in or name, state.joined):
                    found.add(record)
        return found

    def _kept(
        self, name: str, overrides: Iterable[OverrideChange], leaving: set[RecordId]
    ) -> list[Recorded[OverrideChange]]:
        """Return the changes that keep these overrides in an entity while some records leave it."""
        staying = [record for record in self.state.members(name) if record not in leaving]
        cells = defaultdict[str, list[OverrideChange]](list)
        for override in overrides if staying else ():
            cells[override.attribute_key].append(override)
        plan = []
        for cell in cells.values():
            if all(leaving.isdisjoint(override.records or ()) for override in cell):
                continue
            for place, change in enumerate(_without(cell, leaving, staying)):
                context = Context(replaced=() if place else tuple(cell), is_side_effect=True)
                plan.append(Recorded(replace(sent_again(change), cluster_id=name), context))
        return plan

    def _addressed(self, plan: OverrideLog, moves: Mapping[RecordId, str]) -> Plan:
        """Address each override to the entity that will have its records, after these moves."""
        addressed = []
        for change, context in plan:
            homes = {moves.get(r) or self.state.entity_of(r) for r in change.records or ()} - {None}
            if len(homes) == 1:
                change = replace(change, cluster_id=homes.pop())
            addressed.append(Recorded(change, context))
        return addressed


def _changed_since(kept: Recorded[OverrideChange], log: OverrideLog) -> bool:
    """Return whether the cell of an override that stayed behind in a take-out has changed since."""
    place = next(n for n, entry in enumerate(log) if entry.context.ref == kept.context.ref)
    cell = [
        change
        for change, context in log
        if context.ref == kept.context.ref
        and not change.deleted
        and change.is_for(kept.change.attribute)
    ]
    later = [entry for entry in log[place:] if entry.context.ref != kept.context.ref]
    refs, undone = {e.context.ref for e in later}, {e.context.undoes for e in later}
    return any(
        context.ref not in undone
        and context.undoes not in refs
        and any(overlap(change, override) for override in cell)
        for change, context in later
    )


def is_on_other_records(kept: Recorded[OverrideChange]) -> bool:
    """Return whether a take-out left behind an override of only the record that went."""
    last = kept.context.replaced_overrides[-1:]
    return any(override.records == (kept.context.taken_out,) for override in last)


def _without(
    cell: list[OverrideChange], leaving: set[RecordId], staying: list[RecordId]
) -> list[OverrideChange]:
    """Return the changes that put a cell's overrides, in their order, on the records that stay.

    If the winner has none of those, it gets them all. Any other such override follows its records.
    """
    lifts, kept = [], []
    for override in cell:
        named = override.records or ()
        remaining = tuple(record for record in named if record not in leaving)
        if remaining or not named or override is cell[-1]:
            # A later override ends an earlier one only if it has half of its records.
            lifts += [override.emptied()] if 2 * len(remaining) < len(named) else []
            records = remaining or (first_records(staying) if named else ())
            kept.append(override.on_records(records))
    return [*lifts, *kept]


def _within(override: OverrideChange, members: Collection[RecordId]) -> OverrideChange:
    """Return the override on those of its records that are members, unless none is."""
    records = tuple(record for record in override.records or () if record in members)
    return override.on_records(records) if records else override


def _on_other_attributes(
    overrides: Iterable[OverrideChange], entries: OverrideLog
) -> list[OverrideChange]:
    attributes = {change.attribute_key for change, _ in entries}
    return [override for override in overrides if override.attribute_key not in attributes]
