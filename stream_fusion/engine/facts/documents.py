"""Withdraws a document's facts from a partition, without reading the partition's other facts.

A document's facts may be about any subject, so every partition gets each withdrawal, and keeps it.
It is applied whenever a subject is counted, and so also to facts that are read after it. An index
from documents to the subjects that were counted with them says which to count again.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice, takewhile

import msgspec

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.facts.erased_ids import decode_erased
from stream_fusion.engine.facts.subject import Subject
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import StoredWithdrawal
from stream_fusion.engine.state.latest import apply_withdrawals
from stream_fusion.engine.state.order import is_later, is_same, outranks
from stream_fusion.engine.state.store import Overlay, Step, Store
from stream_fusion.engine.state.withdrawals import (
    SUBJECT,
    ByScope,
    as_matched,
    by_scope,
    digest,
    stored_form,
)
from stream_fusion.fusion.changes import Stamp, Withdrawal

_MARK = b"1"
_EXPIRED_PER_STEP = 5000

decode_withdrawal = msgspec.json.Decoder(StoredWithdrawal).decode


def store_withdrawals(stored: Store, withdrawals: Iterable[Withdrawal], step: Step) -> None:
    """Keep the withdrawals, and mark the subjects that have facts from their documents."""
    store, docs = Overlay(stored, step.writes), set[str]()
    for withdrawal in withdrawals:
        erased = withdrawal.subject and store.get(keys.named(keys.ERASED, withdrawal.subject))
        if erased and is_later(decode_erased(erased).stamp, withdrawal.stamp):
            continue
        kept = stored_form(withdrawal)
        _put(store, kept, step)
        docs.add(kept.doc)
    # A subject that is not in the index yet is marked already.
    for doc in sorted(docs):
        for key, _ in stored.scan(keys.DOCUMENTS + doc.encode()):
            step.writes[keys.named(keys.UNCOUNTED, keys.name_in(key))] = _MARK


def count_matches(stored: Store, matched: Iterable[StoredWithdrawal], step: Step) -> None:
    """Count each withdrawal once, however many partitions report that it retracted a fact."""
    store = Overlay(stored, step.writes)
    for withdrawal in matched:
        value = store.get(key_of(withdrawal))
        step.matched_retractions += not value or decode_withdrawal(value) != withdrawal
        _put(store, withdrawal, step)


def withdraw(store: Store, subjects: Sequence[Subject], step: Step) -> None:
    """Apply the stored withdrawals to these subjects' claims, here and in the table."""
    if not any(store.scan(keys.WITHDRAWALS)):
        return

    @cache
    def withdrawals_of(doc: str) -> ByScope:
        entries = store.scan(keys.WITHDRAWALS + digest(doc).encode())
        return by_scope(decode_withdrawal(value) for _, value in entries)

    matched: dict[StoredWithdrawal, None] = {}
    for subject in subjects:
        claims = {key: dict(claim) for key, claim in subject.claims.items()}
        for claim in claims.values():
            matched |= dict.fromkeys(apply_withdrawals(claim, withdrawals_of))
        subject.replace_claims({k: c for k, c in claims.items() if c != subject.claims[k]}, step)
    step.forwards += [as_matched(withdrawal) for withdrawal in matched if withdrawal.is_unmatched]


def index_documents(subject: Subject, earlier: Collection[str], step: Step) -> list[str]:
    """Bring the subject's entries in the index up to date, and return its documents' digests."""
    present = set(map(digest, subject.documents))
    for doc in present.symmetric_difference(earlier):
        key = keys.named(keys.DOCUMENTS + doc.encode(), subject.name)
        step.writes[key] = _MARK if doc in present else None
    return sorted(present)


def expire_withdrawals(store: Store, cutoff: int) -> Iterator[Step]:
    """Yield steps that forget the withdrawals from before the cutoff."""
    end = keys.by_age(cutoff, keys.WITHDRAWAL_AGES)
    while True:
        ages = takewhile(end.__gt__, (key for key, _ in store.scan(keys.WITHDRAWAL_AGES)))
        if not (expired := list(islice(ages, _EXPIRED_PER_STEP))):
            return
        yield Step(dict.fromkeys([*expired, *(key[len(end) :] for key in expired)]))


def erase_withdrawals(store: Store, erased_at: dict[str, Stamp], step: Step) -> None:
    """Remove the withdrawals that name one of these subjects, and came before its erasure."""
    by_digest: dict[str | None, Stamp] = {digest(name): at for name, at in erased_at.items()}
    for _, value in list(store.scan(keys.WITHDRAWALS)):
        withdrawal = decode_withdrawal(value)
        erasure = by_digest.get(withdrawal.scope[SUBJECT])
        if erasure and is_later(erasure, withdrawal.stamp):
            step.writes |= dict.fromkeys(entries_of(withdrawal))


def key_of(withdrawal: StoredWithdrawal) -> bytes:
    """Return a withdrawal's key. Of those with one scope, a dated and an undated one are kept."""
    scope = digest((withdrawal.scope, withdrawal.stamp.dated))
    return keys.WITHDRAWALS + (withdrawal.doc + scope).encode()


def entries_of(withdrawal: StoredWithdrawal) -> dict[bytes, bytes]:
    """Return the table's entries for a withdrawal: itself, and its place in the index of ages."""
    key = key_of(withdrawal)
    age = keys.by_age(withdrawal.stamp.time, keys.WITHDRAWAL_AGES) + key
    return {key: encode(withdrawal), age: _MARK}


def prevailing(one: StoredWithdrawal, other: StoredWithdrawal) -> StoredWithdrawal:
    """Return which of two withdrawals with one key is kept."""
    if is_same(one.stamp, other.stamp):
        return other if one.is_unmatched else one
    return one if outranks(one.stamp, other.stamp) else other


def _put(store: Store, withdrawal: StoredWithdrawal, step: Step) -> None:
    """Store a withdrawal, unless a later one has its key."""
    if value := store.get(key_of(withdrawal)):
        earlier = decode_withdrawal(value)
        withdrawal = prevailing(earlier, withdrawal)
        step.writes |= dict.fromkeys(entries_of(earlier))
    step.writes |= entries_of(withdrawal)
