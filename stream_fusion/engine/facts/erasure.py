"""This module applies the erasure or reopening of a cluster id to one partition's facts."""

import re
from collections.abc import Collection, Iterator, Sequence

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.facts.buffer import FactBuffer, not_erased
from stream_fusion.engine.facts.documents import erase_withdrawals
from stream_fusion.engine.facts.erased_ids import decode_erased, keeps_out_more
from stream_fusion.engine.facts.label_log import erase_logged_labels
from stream_fusion.engine.facts.subject import Subject
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import FactErasure
from stream_fusion.engine.state.order import is_later
from stream_fusion.engine.state.parts import current_merge, decode_part
from stream_fusion.engine.state.store import Overlay, Step, Store
from stream_fusion.fusion.changes import Erasure


def erase_facts(stored: Store, erasures: Sequence[FactErasure], step: Step) -> None:
    """Store the new state of each id, and remove the facts that it keeps out.

    All messages about one id come from that id's partition, in order, so the last one is current.
    """
    store = Overlay(stored, step.writes)
    newly_erased: dict[str, FactErasure] = {}
    for erasure in erasures:
        key = keys.named(keys.ERASED, erasure.cluster_id)
        value = store.get(key)
        before = decode_erased(value) if value else None
        step.writes[key] = encode(erasure)
        if not before or keeps_out_more(erasure, before):
            newly_erased[erasure.cluster_id] = erasure
        if erasure.lift and not (before and before.lift == erasure.lift):
            step.forwards += list(_lifts_of_merged_ids(store, erasure))
    if newly_erased:
        _remove_facts(store, newly_erased.keys(), step)
        erase_logged_labels(store, step)
        erase_withdrawals(store, {name: one.stamp for name, one in newly_erased.items()}, step)


def has_had_an_erasure(store: Store) -> bool:
    return any(store.scan(keys.ERASED))


def _remove_facts(store: Store, names: Collection[str], step: Step) -> None:
    """Remove the claims that these erased ids keep out, and withdraw their accepted facts.

    The next rerun decides the facts that are left.
    """
    # Erasures are rare, so a scan is used instead of an index of second steps.
    mentions = re.compile(b"|".join(re.escape(encode(name)) for name in names)).search
    roots = {keys.name_in(key) for key, value in store.scan(keys.CLAIMS) if mentions(value)}
    for root in sorted(roots):
        subject = Subject.of(root, store.scan(keys.named(keys.CLAIMS, root)))
        changes = [c for claim in subject.claims.values() for slot in claim.values() for c in slot]
        # Stored claims that are removed here do not count as outdated input.
        if not subject.keep(list(not_erased(store, changes, Step(forwards=step.forwards))), step):
            continue
        left = {name: facts for name, facts in subject.decisions.items() if name not in names}
        FactBuffer(store).withdraw_accepted(subject, {} if root in names else left, step)


def _lifts_of_merged_ids(store: Store, lifted: FactErasure) -> Iterator[Erasure]:
    """Pass a lift on to the ids of this partition that were erased with their survivor.

    The survivor no longer lists them, but each of them still has its merge.
    """
    assert lifted.lift
    for _, value in store.scan(keys.ERASED):
        erased = decode_erased(value)
        entries = store.scan(keys.named(keys.PARTS, erased.cluster_id))
        merge = current_merge([decode_part(part) for _, part in entries])
        if merge and merge.merged_into == lifted.cluster_id and is_later(erased.stamp, merge.stamp):
            yield Erasure(lifted.lift, erased.cluster_id, lifted=True)
