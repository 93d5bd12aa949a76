"""Moves claims from the keys that formats 1 and 2 gave them. Both kept a relation's separators."""

from stream_fusion.engine.facts.subject import Subject, claim_key
from stream_fusion.engine.state.latest import (
    CurrentClaim,
    TextForms,
    alter_claim,
    apply_claim_change,
    claim_of,
)
from stream_fusion.engine.state.store import Step
from stream_fusion.fusion.changes import ClaimChange
from stream_fusion.migrations import state_1
from stream_fusion.values.folding import caseless

_FORMAT_1: TextForms = state_1.folded, state_1.folded
_FORMAT_2: TextForms = caseless, caseless


def move_claims(subject: Subject, step: Step) -> None:
    """Move a subject's claims to their present keys, and merge them with the claims there.

    A claim that has only retractions has no text, and stays. See `former_claim_keys`.
    """
    moved: dict[bytes, CurrentClaim] = {}
    for key, claim in subject.claims.items():
        changes = [change for contenders in claim.values() for change in contenders]
        spelled = next((change for change in changes if not change.is_empty), None)
        if spelled and (new_key := claim_key(spelled)) != key:
            moved[key] = {}
            joined = moved.setdefault(new_key, dict(subject.claims.get(new_key, {})))
            for change in changes:
                alter_claim(joined, apply_claim_change(joined, change))
    subject.replace_claims(moved, step)


def former_claim_keys(changes: list[ClaimChange]) -> list[bytes]:
    """Return the keys, other than the present one, that earlier formats gave this claim."""
    triples = [t for claim in map(claim_of, changes) for t in (claim, claim.via) if t]
    is_ascii = all(triple.relation.isascii() and triple.object.isascii() for triple in triples)
    if is_ascii and all(triple.relation.isalnum() for triple in triples):
        return []
    formats = (_FORMAT_2,) if is_ascii else (_FORMAT_1, _FORMAT_2)
    former = {claim_key(change, forms) for change in changes for forms in formats}
    return sorted(former - {claim_key(changes[0])})
