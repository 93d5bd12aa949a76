"""What stands of records, claims and overrides. Files and tables both fold with these."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cmp_to_key, reduce

from msgspec import Struct
from msgspec.structs import replace

from stream_fusion.engine.state.forwards import Exclusion, PrimaryKeyChange, Watch
from stream_fusion.engine.state.order import is_later, is_same, outranks, resolve_order
from stream_fusion.engine.state.value_history import merge_late_change, merge_newer_change
from stream_fusion.facts.claims import Extraction, Label, Triple
from stream_fusion.fusion.changes import (
    Assignment,
    ClaimChange,
    FactChange,
    LabelChange,
    OverrideChange,
    RecordChange,
    Stamp,
)
from stream_fusion.records.names import name_key
from stream_fusion.values.folding import caseless

Provenance = tuple[str | None, int | None, int | None]
# A claim's changes in contention, by provenance. Under None: the retractions of all.
CurrentClaim = dict[Provenance | None, list[ClaimChange]]

Cells = dict[tuple[str, str], OverrideChange]

_NO_PROVENANCE: Provenance = (None, None, None)


class Awaited(Struct, frozen=True, array_like=True, gc=False):
    """A row that came from another key, and whose values are still on their way."""

    insert: Stamp
    former_id: str
    delete: Stamp | None = None  # Its delete under the former key, once a first part has come.
    ended_by: RecordChange | None = None  # Its delete under this key.


class Membership(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """What is said of a record apart from its values. It outlasts the record's deletion."""

    assignments: tuple[Assignment, ...] = ()  # In contention, with the standing one first.
    pins: tuple[Assignment, ...] = ()
    exclusion: Exclusion | None = None
    watches: tuple[Watch, ...] = ()  # The overrides that want reports.
    overrides: dict[str, list[Watch]] | None = None  # Per attribute, those in contention.

    @property
    def is_erased(self) -> bool:
        return self.exclusion is not None and not self.exclusion.lifted

    def assigned(self, assignment: Assignment) -> "Membership":
        if assignment.pinned:
            return replace(self, pins=tuple(resolve_order(self.pins, assignment)))
        return replace(self, assignments=tuple(resolve_order(self.assignments, assignment)))

    def excluded(self, exclusion: Exclusion) -> "Membership":
        is_news = not self.exclusion or is_later(exclusion.stamp, self.exclusion.stamp)
        return replace(self, exclusion=exclusion) if is_news else self

    def cluster(self, own: str | None) -> str | None:
        """Of a record that exists, and itself names this one."""
        said = (each[0].cluster_id for each in (self.pins, self.assignments) if each)
        return next(filter(None, said), own)


class CurrentRecord(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    change: RecordChange
    # Per unavailable attribute: the change that its value came from, if any is known yet.
    inherited: dict[str, Stamp | None] | None = None
    runner_up: RecordChange | None = None
    # Changes of key of which one half has come: the insert, or the handover.
    awaited: tuple[Awaited, ...] = ()
    handovers: tuple[PrimaryKeyChange, ...] = ()
    membership: Membership | None = None
    deleted_from: str | None = None  # The last cluster of a record that its source has deleted.


def apply_record_change(standing: CurrentRecord | None, change: RecordChange) -> CurrentRecord:
    """The record after the change, which is equal to `standing` if the change is outdated."""
    incoming = _as_standing(change)
    if standing is None:
        return incoming
    if is_same(change.stamp, standing.change.stamp):
        return standing
    winner, *others = resolve_order(filter(None, (standing.change, standing.runner_up)), change)
    if is_same(winner.stamp, standing.change.stamp):
        settled = _inherit(replace(standing, change=winner), incoming)
        known = standing.change.values
        filled = [name for name, value in settled.change.values.items() if known.get(name) != value]
        winner = merge_late_change(settled.change, change, filled)
    else:
        settled = _inherit(_as_standing(winner), standing)
        winner = merge_newer_change(standing.change, settled.change)
    runner_up = others[0] if others else None
    return replace(standing, change=winner, inherited=settled.inherited, runner_up=runner_up)


def _as_standing(change: RecordChange) -> CurrentRecord:
    return CurrentRecord(change, dict.fromkeys(change.unavailable) if change.unavailable else None)


def _inherit(newer: CurrentRecord, older: CurrentRecord) -> CurrentRecord:
    if not newer.inherited:
        return newer
    values, inherited = dict(newer.change.values), dict(newer.inherited)
    for attribute, known_at in newer.inherited.items():
        offered_at = (older.inherited or {}).get(attribute, older.change.stamp)
        if offered_at and (known_at is None or outranks(offered_at, known_at)):
            inherited[attribute] = offered_at
            values.pop(attribute, None)
            if attribute in older.change.values:
                values[attribute] = older.change.values[attribute]
    return CurrentRecord(replace(newer.change, values=values), inherited)


def claim_identity(
    change: ClaimChange, form: Callable[[str], str] = caseless
) -> tuple[object, ...]:
    """Who says which fact, in which spelling. A label has no extractor.

    Spellings pool only when facts are decided, so an extractor can retract one and keep another.
    """

    def key(triple: Triple) -> tuple[str, str, str]:
        return triple.subject, form(triple.relation), form(triple.object)

    claim = claim_of(change)
    extractor = claim.extractor if isinstance(claim, Extraction) else None
    return extractor, key(claim), claim.via and key(claim.via)


def claim_of(change: ClaimChange) -> Extraction | Label:
    return change.extraction if isinstance(change, FactChange) else change.label


def claim_slot(change: ClaimChange) -> Provenance | None:
    claim = claim_of(change)
    where = (claim.doc, claim.start, claim.end) if isinstance(claim, Extraction) else _NO_PROVENANCE
    return None if change.deleted and where == _NO_PROVENANCE else where


def apply_claim_change(standing: CurrentClaim, change: ClaimChange) -> CurrentClaim:
    """The provenances that the change alters, each with its new contenders."""
    slot = claim_slot(change)
    after = {
        slot: resolve_order(standing.get(slot, ()), change.emptied() if change.deleted else change)
    }
    if retractions := after.get(None) or standing.get(None):
        # A further undated retraction changes nothing where all is retracted already.
        slots = (
            [slot]
            if slot
            else (
                each for each, own in standing.items() if change.stamp.dated or not own[0].is_empty
            )
        )
        for each in filter(None, slots):
            contenders = reduce(resolve_order, retractions, after.get(each) or standing[each])
            after[each] = [own for own in contenders if claim_slot(own) == each]
    return {each: own for each, own in after.items() if own != standing.get(each, [])}


def alter_claim(standing: CurrentClaim, altered: CurrentClaim) -> None:
    for slot, contenders in altered.items():
        if contenders:
            standing[slot] = contenders
        else:
            del standing[slot]


def current_claims(claims: Iterable[CurrentClaim]) -> tuple[list[Extraction], list[Label]]:
    """Labels come earliest first, since several spellings of one fact may each have one."""
    live = [own[0] for claim in claims for own in claim.values() if is_live(own)]
    rivals: dict[object, list[LabelChange]] = defaultdict(list)
    for change in live:
        if isinstance(change, LabelChange):
            label = change.label
            rivals[label.root, label.subject, caseless(label.relation)].append(change)
    for own in rivals.values():
        own.sort(key=lambda change: repr(change.label))  # Rank alone is no total order.
        own.sort(key=cmp_to_key(_by_rank))
    return (
        [change.extraction for change in live if isinstance(change, FactChange)],
        [change.label for own in rivals.values() for change in own],
    )


def _by_rank(one: LabelChange, other: LabelChange) -> int:
    return 1 if outranks(one.stamp, other.stamp) else -1


def is_live(contenders: list[ClaimChange]) -> bool:
    return bool(contenders) and not contenders[0].is_empty


def live_claims(changes: Iterable[ClaimChange]) -> tuple[list[Extraction], list[Label]]:
    claims: dict[object, CurrentClaim] = defaultdict(dict)
    for change in changes:
        standing = claims[claim_identity(change)]
        alter_claim(standing, apply_claim_change(standing, change))
    return current_claims(claims.values())


def cell_of(override: OverrideChange) -> tuple[str, str]:
    return override.cluster_id, name_key(override.attribute)


def live_overrides(changes: Iterable[OverrideChange]) -> list[OverrideChange]:
    return [each for each in current_overrides(changes).values() if not each.deleted]


def is_lifted_in(cluster_id: str, override: OverrideChange, cells: Cells) -> bool:
    """Whether a later lift stands in a cluster that has inherited the override."""
    lift = cells.get((cluster_id, name_key(override.attribute)))
    return lift is not None and lift.deleted and outranks(lift.stamp, override.stamp)


def current_overrides(changes: Iterable[OverrideChange]) -> Cells:
    """Of those that name one cell, the one that stands. It may be a lift."""
    cells: dict[tuple[str, str], list[OverrideChange]] = {}
    for change in changes:
        cell = cell_of(change)
        cells[cell] = resolve_order(cells.get(cell, ()), change)
    return {cell: standing for cell, (standing, *_) in cells.items()}
