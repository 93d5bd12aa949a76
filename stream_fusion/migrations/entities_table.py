"""Migrates one partition of the entities table, in a single pass that can be resumed."""

from collections.abc import Callable, Iterator
from itertools import groupby

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.entities.part_edits import PartEdits
from stream_fusion.engine.facts.subject import Subject
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.parts import changed_inheritances, decode_part
from stream_fusion.engine.state.store import Step, Store
from stream_fusion.migrations import state_1, state_2
from stream_fusion.migrations.claim_keys import move_claims
from stream_fusion.migrations.progress import migrated_up_to, stored_cursor

KEYS_PER_STEP = 5000

Entries = list[tuple[bytes, bytes]]

# An entity that has none of these parts needs no upgrade, and is not decoded.
_UPGRADED_PARTS = keys.DATED_OVERRIDE_PART, keys.UNDATED_OVERRIDE_PART, keys.ERASURE_PART


def migrate_entities(store: Store) -> Iterator[Step]:
    """Yield the steps that bring a partition to the current format, from where the last ended.

    Commit each step before asking for the next, and `end_of_migration` after the last.
    """
    cursor = stored_cursor(store)
    while cursor is not None and (groups := _next_groups(store, cursor)):
        step = Step()
        for prefix, entries in groups:
            _UPGRADES[prefix[:1]](store, keys.name_in(prefix), entries, step)
            cursor = entries[-1][0] + b"\0"
        step.writes |= migrated_up_to(cursor)
        yield step


def _next_groups(store: Store, cursor: bytes) -> list[tuple[bytes, Entries]]:
    """Return the entries for one step, grouped by the key prefix of their cluster or subject."""
    groups: list[tuple[bytes, Entries]] = []
    size = 0
    entries = (entry for space in sorted(_UPGRADES) for entry in store.scan(space, cursor))
    for prefix, group in groupby(entries, lambda entry: entry[0][: entry[0].index(0) + 1]):
        if size >= KEYS_PER_STEP:
            break
        groups.append((prefix, list(group)))
        size += len(groups[-1][1])
    return groups


def _upgrade_entity(store: Store, name: str, entries: Entries, step: Step) -> None:
    """Upgrade an entity's overrides and erasure. It is fused again later, in the background."""
    if not any(keys.is_part(key, *_UPGRADED_PARTS) for key, _ in entries):
        return
    parts = PartEdits(name, {key: decode_part(value) for key, value in entries})
    state_1.bind_overrides(store, parts, step)
    state_1.merge_override_spellings(parts)
    state_2.infer_id_state(parts)
    step.writes |= {k: None if part is None else encode(part) for k, part in parts.written.items()}
    step.forwards += [*parts.forwards, *changed_inheritances(name, parts.stored, parts.current)]


def _upgrade_subject(_: Store, name: str, entries: Entries, step: Step) -> None:
    """Upgrade a subject's claims. They are counted again later, in the background."""
    move_claims(Subject.of(name, entries), step)


def _upgrade_erased_id(_: Store, name: str, entries: Entries, step: Step) -> None:
    """Upgrade the partition's copy of an erased id's state."""
    for key, value in entries:
        state_2.upgrade_erased_entry(key, value, step)


_UPGRADES: dict[bytes, Callable[[Store, str, Entries, Step], None]] = {
    keys.PARTS: _upgrade_entity,
    keys.CLAIMS: _upgrade_subject,
    keys.ERASED: _upgrade_erased_id,
}
