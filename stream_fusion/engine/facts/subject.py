"""Claims are stored by root subject, together with the facts last accepted from them."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import msgspec

from stream_fusion.core.errors import InvalidItem
from stream_fusion.core.json_codec import encode
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import AcceptedChange
from stream_fusion.engine.state.latest import (
    TEXT_FORMS,
    CurrentClaim,
    TextForms,
    claim_identity,
    claim_of,
    claim_slot,
    documents_of,
    is_live,
)
from stream_fusion.engine.state.store import Rejection, Step, encode_stored
from stream_fusion.fusion.accepted import differ, without_citations
from stream_fusion.fusion.changes import ClaimChange
from stream_fusion.fusion.fused import AcceptedFacts

_decode_changes = msgspec.json.Decoder(list[ClaimChange]).decode
_decode_decisions = msgspec.json.Decoder(dict[str, AcceptedFacts]).decode


@dataclass
class Subject:
    """One root subject's claims by table key, and its accepted facts by cluster id."""

    name: str
    claims: dict[bytes, CurrentClaim] = field(default_factory=dict)
    decisions: dict[str, AcceptedFacts] = field(default_factory=dict)  # As last forwarded.

    @classmethod
    def of(cls, name: str, entries: Iterable[tuple[bytes, bytes]]) -> "Subject":
        """Decode a subject from its entries in the table."""
        subject, prefix = cls(name), keys.named(keys.CLAIMS, name)
        for key, value in entries:
            if key == prefix:
                subject.decisions = _decode_decisions(value)
            else:
                subject.claims[key] = decode_claim(value)
        return subject

    @property
    def size(self) -> int:
        """The number of table entries, as a measure of the work that the subject takes."""
        return len(self.claims) + 1

    @property
    def accepted(self) -> int:
        """The number of accepted facts that some extractor supports."""
        lists = (listed for facts in self.decisions.values() for listed in facts.values())
        return sum(fact.is_accepted for listed in lists for fact in listed)

    @property
    def oldest(self) -> int | None:
        """The time of the oldest current change, or None if there are no claims."""
        times = (
            changes[0].stamp.time for claim in self.claims.values() for changes in claim.values()
        )
        return min(times, default=None)

    @property
    def documents(self) -> set[str]:
        """The documents that its claims name."""
        return set().union(*map(documents_of, self.claims.values()))

    def expire(self, cutoff: int, step: Step) -> bool:
        """Drop the provenances whose current change is before the cutoff, also in the table.

        Return whether there were any.
        """
        kept = {
            key: {
                slot: changes for slot, changes in claim.items() if changes[0].stamp.time >= cutoff
            }
            for key, claim in self.claims.items()
            if any(changes[0].stamp.time < cutoff for changes in claim.values())
        }
        self.replace_claims(kept, step)
        return bool(kept)

    def keep(self, kept: Collection[ClaimChange], step: Step) -> bool:
        """Drop all changes but these, also in the table, and return whether any was dropped."""
        ids = set(map(id, kept))
        left = {
            key: {slot: changes for slot, changes in claim.items() if id(changes[0]) in ids}
            for key, claim in self.claims.items()
        }
        for claim in left.values():
            claim |= {slot: [c for c in changes if id(c) in ids] for slot, changes in claim.items()}
        changed = {key: claim for key, claim in left.items() if claim != self.claims[key]}
        self.replace_claims(changed, step)
        return bool(changed)

    def decide(self, accepted: dict[str, AcceptedFacts], step: Step) -> None:
        """Store the newly accepted facts, and forward those that changed to their entities.

        A second step's subject is another entity, perhaps in another partition. Facts that are too
        large to store lose their citations, and are rejected if that is not enough.
        """
        try:
            self._forward(accepted, step)
        except InvalidItem:
            try:
                self._forward(
                    {name: without_citations(facts) for name, facts in accepted.items()}, step
                )
            except InvalidItem as error:
                step.rejections.append(Rejection.of(self.name, error))

    def _forward(self, new: dict[str, AcceptedFacts], step: Step) -> None:
        """Store and forward the facts that changed, or raise `InvalidItem` if too large."""
        old = self.decisions
        changed = {
            name: new.get(name, {})
            for name in sorted(old.keys() | new.keys())
            if differ(old.get(name, {}), new.get(name, {}))
        }
        if changed:
            decisions = {name: facts for name, facts in (old | changed).items() if facts}
            stored = encode_stored(decisions) if decisions else None
            self.decisions, step.writes[keys.named(keys.CLAIMS, self.name)] = decisions, stored
            step.forwards += [
                AcceptedChange(name, self.name, facts) for name, facts in changed.items()
            ]

    def replace_claims(self, claims: dict[bytes, CurrentClaim], step: Step) -> None:
        """Replace these claims here and in the table, and update the count of live ones."""
        if not claims:
            return
        self.claims |= claims
        step.writes |= {
            key: encode_claim(claim) if claim else None for key, claim in claims.items()
        }
        count = sum(map(count_live, self.claims.values()))
        step.writes[keys.named(keys.CLAIM_COUNTS, self.name)] = encode(count) if count else None


def claim_key(change: ClaimChange, forms: TextForms = TEXT_FORMS) -> bytes:
    """Return the table key of the claim that a change is about."""
    digest = hashlib.blake2b(encode(claim_identity(change, forms)), digest_size=16).digest()
    return keys.named(keys.CLAIMS, claim_of(change).root) + digest


def decode_claim(stored: bytes) -> CurrentClaim:
    """Decode a stored claim into its contenders by provenance."""
    claim: CurrentClaim = {}
    for change in _decode_changes(stored):
        claim.setdefault(claim_slot(change), []).append(change)
    return claim


def encode_claim(claim: CurrentClaim) -> bytes:
    """Encode a claim's contenders as one flat list."""
    return encode([change for contenders in claim.values() for change in contenders])


def count_live(claim: CurrentClaim) -> int:
    """Count the claim's provenances that are not retracted."""
    return sum(map(is_live, claim.values()))
