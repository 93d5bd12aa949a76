"""This module counts the retractions that name no extraction or label."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from stream_fusion.engine.facts.subject import claim_key
from stream_fusion.engine.state.latest import Provenance, claim_slot
from stream_fusion.engine.state.withdrawals import Scope, scope_of, scopes_covering
from stream_fusion.fusion.changes import ClaimChange, FactChange, FactInput, Withdrawal


def is_retraction(change: object) -> bool:
    """Return whether a change is meant to remove some extraction or label."""
    if isinstance(change, Withdrawal):
        return not change.is_replacing
    return isinstance(change, ClaimChange) and change.deleted


class UnmatchedRetractions:
    """Holds retractions until a claim that they name is seen, whichever of the two is later."""

    def __init__(self, changes: Iterable[FactInput]) -> None:
        """Start with the retractions among these changes."""
        self._of_claims: dict[bytes, Counter[Provenance | None]] = defaultdict(Counter)
        self._of_documents: dict[str, Counter[Scope]] = defaultdict(Counter)
        for change in filter(is_retraction, changes):
            if isinstance(change, Withdrawal):
                self._of_documents[change.doc][scope_of(change)] += 1
            else:
                self._of_claims[claim_key(change)][claim_slot(change)] += 1

    def __len__(self) -> int:
        withdrawals = sum(scopes.total() for scopes in self._of_documents.values())
        return withdrawals + sum(slots.total() for slots in self._of_claims.values())

    def may_name(self, key: bytes) -> bool:
        """Return whether a retraction may name the claim that has this key in the table."""
        return bool(self._of_documents) or key in self._of_claims

    def match(self, changes: Iterable[object]) -> None:
        """Drop the retractions that name an extraction or a label among these changes."""
        for change in changes if self._of_claims or self._of_documents else ():
            if not isinstance(change, ClaimChange) or change.is_empty:
                continue
            if self._of_claims and (slots := self._of_claims.get(claim_key(change))):
                del slots[None], slots[claim_slot(change)]
            doc = change.extraction.doc if isinstance(change, FactChange) else None
            if isinstance(change, FactChange) and (left := self._of_documents.get(doc or "")):
                for scope in scopes_covering(change.extraction):
                    del left[scope]


def unmatched_notes(count: int) -> list[str]:
    """Return a note on this many retractions that match nothing, if there are any."""
    note = (
        f"Retractions that match no fact or label: {count:,}. Extractors, subjects and documents "
        "are compared exactly."
    )
    return [note] if count else []
