"""The buffered facts of one partition."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

import msgspec
from msgspec.structs import replace

from stream_fusion.engine import keys, limits
from stream_fusion.engine.changes import ClaimChange, FactChange
from stream_fusion.engine.fused import AcceptedFacts
from stream_fusion.engine.latest import (
    StandingClaim,
    alter_claim,
    claim_identity,
    claim_of,
    claim_slot,
    is_live,
    settle_claim,
)
from stream_fusion.engine.store import Rejection, Step, Store
from stream_fusion.json_codec import encode

_CHUNK = 2000  # Claims read per step of a rerun: a few hundredths of a second.
_NEARLY_FULL = 0.95
_decode_changes = msgspec.json.Decoder(list[ClaimChange]).decode
_decode_decisions = msgspec.json.Decoder(dict[str, AcceptedFacts]).decode


class FactProgress(msgspec.Struct, frozen=True):
    """How far the reruns have come, so that one with nothing new does nothing."""

    revision: int = 0  # Rises with each change to the buffer.
    extractors: frozenset[str] = frozenset()
    oldest: int | None = None  # The time of the oldest change, when last tallied.
    tallied: tuple[int, str] | None = None  # The revision, and the judge's id.
    decided: tuple[int, str] | None = None  # The revision, and the consensus's id.
    accepted: int = 0  # Facts, when last decided.


@dataclass
class Subject:
    """All that is stored with one subject."""

    name: str
    claims: dict[bytes, StandingClaim] = field(default_factory=dict)
    decisions: dict[str, AcceptedFacts] = field(default_factory=dict)  # As last forwarded.


@dataclass(frozen=True)
class FactBuffer:
    store: Store

    def progress(self) -> FactProgress:
        return msgspec.json.decode(self.store.get(keys.FACT_PROGRESS) or b"{}", type=FactProgress)

    def apply(self, changes: Iterable[ClaimChange], step: Step) -> None:
        by_subject: dict[str, dict[bytes, list[ClaimChange]]] = defaultdict(dict)
        for change in changes:
            identity = hashlib.blake2b(encode(claim_identity(change)), digest_size=16).digest()
            by_subject[claim_of(change).root].setdefault(identity, []).append(change)
        if not by_subject:
            return
        progress = self.progress()
        extractors = set(progress.extractors)
        for subject, claims in by_subject.items():
            count_key = keys.named(keys.CLAIM_COUNTS, subject)
            count = int(self.store.get(count_key) or 0)
            for identity, arrivals in claims.items():
                key = keys.named(keys.CLAIMS, subject) + identity
                admitted = [change for change in arrivals if _admit(change, extractors, step)]
                count += self._settle(key, admitted, limits.FACTS_PER_SUBJECT - count, step)
            step.writes[count_key] = encode(count) if count else None
        step.writes[keys.FACT_PROGRESS] = encode(
            replace(progress, revision=progress.revision + 1, extractors=frozenset(extractors))
        )

    def _settle(self, key: bytes, arrivals: list[ClaimChange], room: int, step: Step) -> int:
        """Apply one claim's changes; return by how much its live extractions grew."""
        stored = self.store.get(key) or b"[]"
        standing = _decode_standing(stored)
        growth, size, has_markers = 0, len(stored), True
        for change in arrivals:
            if size > limits.STORED_BYTES * _NEARLY_FULL and has_markers:
                size, has_markers = size - _drop_markers(standing), False
            has_markers |= change.deleted
            altered = settle_claim(standing, change)
            replaced = {slot: standing.get(slot, []) for slot in altered}
            gained = _live(altered) - _live(replaced)
            added = _size(altered) - _size(replaced)
            takes_away = change.deleted and (gained < 0 or claim_slot(change) is None)
            if not altered:
                step.outdated += 1
            elif gained > 0 and growth >= room and not change.deleted:
                step.rejections.append(Rejection(change, "too_many", _TOO_MANY_FACTS))
            elif added > 0 and size + added > limits.STORED_BYTES and not takes_away:
                step.rejections.append(Rejection(change, "too_large", _TOO_MANY_PLACES))
            else:
                alter_claim(standing, altered)
                growth, size = growth + gained, size + added
        if (after := _encode_standing(standing)) != stored:
            step.writes[key] = after
        return growth

    def read(self, cursor: bytes) -> tuple[list[Subject], bytes | None]:
        """A chunk of whole subjects from the cursor on, and the next cursor if more follow."""
        subjects: list[Subject] = []
        size = 0
        entries = self.store.scan(keys.CLAIMS, cursor)
        for prefix, group in groupby(entries, lambda entry: entry[0][: entry[0].index(0) + 1]):
            if size >= _CHUNK:
                return subjects, prefix
            subject = Subject(keys.name_in(prefix))
            for key, value in group:
                if key == prefix:
                    subject.decisions = _decode_decisions(value)
                else:
                    subject.claims[key] = _decode_standing(value)
            subjects.append(subject)
            size += len(subject.claims) + 1
        return subjects, None


def expire(subject: Subject, cutoff: int, step: Step) -> None:
    """Drop what has stood since before the cutoff, here and in the table."""
    dropped = False
    for key, standing in subject.claims.items():
        kept = {slot: own for slot, own in standing.items() if own[0].stamp.time >= cutoff}
        if len(kept) < len(standing):
            subject.claims[key], dropped = kept, True
            step.writes[key] = _encode_standing(kept) if kept else None
    if dropped:
        count = sum(map(_live, subject.claims.values()))
        step.writes[keys.named(keys.CLAIM_COUNTS, subject.name)] = encode(count) if count else None


def _admit(change: ClaimChange, extractors: set[str], step: Step) -> bool:
    if not isinstance(change, FactChange) or change.deleted:
        return True
    if change.extraction.extractor not in extractors and len(extractors) >= limits.EXTRACTORS:
        step.rejections.append(Rejection(change, "too_many", _TOO_MANY_EXTRACTORS))
        return False
    extractors.add(change.extraction.extractor)
    return True


def _decode_standing(stored: bytes) -> StandingClaim:
    standing: StandingClaim = {}
    for change in _decode_changes(stored):
        standing.setdefault(claim_slot(change), []).append(change)
    return standing


def _encode_standing(standing: StandingClaim) -> bytes:
    return encode([change for contenders in standing.values() for change in contenders])


def _drop_markers(standing: StandingClaim) -> int:
    """The times of extractions that were retracted all at once make room; returns their size."""
    markers = {
        slot: own for slot, own in standing.items() if own[0].is_empty and not own[0].deleted
    }
    alter_claim(standing, {slot: [] for slot in markers})
    return _size(markers)


def _size(standing: StandingClaim) -> int:
    return sum(len(encode(change)) + 1 for own in standing.values() for change in own)


def _live(standing: StandingClaim) -> int:
    return sum(map(is_live, standing.values()))


_TOO_MANY_FACTS = (
    f"The subject already has {limits.FACTS_PER_SUBJECT:,} extractions and labels. Retract some."
)
_TOO_MANY_EXTRACTORS = (
    f"{limits.EXTRACTORS} extractors are known already. Name each by its system, not its run."
)
_TOO_MANY_PLACES = (
    f"This extractor's extractions of this fact would pass {limits.STORED_BYTES:,} bytes. "
    "Send fewer provenances."
)
