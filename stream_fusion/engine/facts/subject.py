"""All that is stored with one root subject: its claims, and the facts last accepted from them."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

import msgspec

from stream_fusion.core.errors import InvalidItem
from stream_fusion.core.json_codec import encode
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import AcceptedChange
from stream_fusion.engine.state.latest import (
    CurrentClaim,
    alter_claim,
    apply_claim_change,
    claim_identity,
    claim_of,
    claim_slot,
    is_live,
)
from stream_fusion.engine.state.store import Rejection, Step, encode_stored
from stream_fusion.fusion.accepted import differ, without_citations
from stream_fusion.fusion.changes import ClaimChange
from stream_fusion.fusion.fused import AcceptedFacts
from stream_fusion.values.folding import caseless
from stream_fusion.values.normalization import normalize

_decode_changes = msgspec.json.Decoder(list[ClaimChange]).decode
_decode_decisions = msgspec.json.Decoder(dict[str, AcceptedFacts]).decode
_GAP_OF_FORMAT_1 = re.compile(r"[ \t-\r]+|(?<=\S)[^\S \t-\r]+(?=\S)")


@dataclass
class Subject:
    name: str
    claims: dict[bytes, CurrentClaim] = field(default_factory=dict)
    decisions: dict[str, AcceptedFacts] = field(default_factory=dict)  # As last forwarded.

    @classmethod
    def of(cls, name: str, entries: Iterable[tuple[bytes, bytes]]) -> "Subject":
        subject, prefix = cls(name), keys.named(keys.CLAIMS, name)
        for key, value in entries:
            if key == prefix:
                subject.decisions = _decode_decisions(value)
            else:
                subject.claims[key] = decode_standing(value)
        return subject

    @property
    def size(self) -> int:
        return len(self.claims) + 1

    @property
    def accepted(self) -> int:
        lists = (listed for facts in self.decisions.values() for listed in facts.values())
        return sum(bool(fact.extractors) for listed in lists for fact in listed)

    @property
    def oldest(self) -> int | None:
        times = (own[0].stamp.time for claim in self.claims.values() for own in claim.values())
        return min(times, default=None)

    def expire(self, cutoff: int, step: Step) -> None:
        """Drop what has stood since before the cutoff, here and in the table."""
        kept = {
            key: {slot: own for slot, own in standing.items() if own[0].stamp.time >= cutoff}
            for key, standing in self.claims.items()
            if any(own[0].stamp.time < cutoff for own in standing.values())
        }
        self._replace(kept, step)

    def keep(self, kept: Collection[ClaimChange], step: Step) -> bool:
        """Drop all other changes, here and in the table. Returns whether there were any."""
        ids = set(map(id, kept))
        left = {
            key: {slot: own for slot, own in standing.items() if id(own[0]) in ids}
            for key, standing in self.claims.items()
        }
        for standing in left.values():
            standing |= {slot: [c for c in own if id(c) in ids] for slot, own in standing.items()}
        changed = {key: own for key, own in left.items() if own != self.claims[key]}
        self._replace(changed, step)
        return bool(changed)

    def move_claims_of_format_1(self, step: Step) -> None:
        """To today's keys, where those differ. They join what has come since."""
        moved: dict[bytes, CurrentClaim] = {}
        for key, standing in self.claims.items():
            changes = [change for own in standing.values() for change in own]
            spelled = next((change for change in changes if not change.is_empty), None)
            if spelled and (home := claim_key(spelled)) != key:
                moved[key], joined = {}, moved.setdefault(home, dict(self.claims.get(home, {})))
                for change in changes:
                    alter_claim(joined, apply_claim_change(joined, change))
        self._replace(moved, step)

    def decide(self, accepted: dict[str, AcceptedFacts], step: Step) -> None:
        """Forward what changed. A second step's subject is another entity, perhaps elsewhere."""
        try:
            self._forward(accepted, step)
        except InvalidItem:
            try:
                self._forward(
                    {name: without_citations(own) for name, own in accepted.items()}, step
                )
            except InvalidItem as error:
                step.rejections.append(Rejection.of(self.name, error))

    def _forward(self, new: dict[str, AcceptedFacts], step: Step) -> None:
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
            step.forwards += [AcceptedChange(name, self.name, own) for name, own in changed.items()]

    def _replace(self, claims: dict[bytes, CurrentClaim], step: Step) -> None:
        if not claims:
            return
        self.claims |= claims
        step.writes |= {key: encode_standing(own) if own else None for key, own in claims.items()}
        count = sum(map(count_live, self.claims.values()))
        step.writes[keys.named(keys.CLAIM_COUNTS, self.name)] = encode(count) if count else None


def claim_key(change: ClaimChange, form: Callable[[str], str] = caseless) -> bytes:
    digest = hashlib.blake2b(encode(claim_identity(change, form)), digest_size=16).digest()
    return keys.named(keys.CLAIMS, claim_of(change).root) + digest


def key_in_format_1(change: ClaimChange) -> bytes:
    """There, a no-break space beside an ordinary one was part of the text."""
    return claim_key(
        change,
        lambda text: (
            caseless(text)
            if text.isascii()
            else _GAP_OF_FORMAT_1.sub(" ", normalize("NFC", text.casefold()).strip())
        ),
    )


def decode_standing(stored: bytes) -> CurrentClaim:
    standing: CurrentClaim = {}
    for change in _decode_changes(stored):
        standing.setdefault(claim_slot(change), []).append(change)
    return standing


def encode_standing(standing: CurrentClaim) -> bytes:
    return encode([change for contenders in standing.values() for change in contenders])


def count_live(standing: CurrentClaim) -> int:
    return sum(map(is_live, standing.values()))
