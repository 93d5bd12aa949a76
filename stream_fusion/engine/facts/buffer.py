"""The buffered facts of one partition, their tally, and which subjects have changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import groupby

import msgspec
from msgspec.structs import replace

from stream_fusion.core import limits
from stream_fusion.core.json_codec import encode
from stream_fusion.engine.facts.erased_ids import decode_erased, is_of_format_2, keeps_out, retry
from stream_fusion.engine.facts.subject import (
    Subject,
    claim_key,
    count_live,
    decode_standing,
    encode_standing,
    key_in_format_1,
)
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import FactErasure
from stream_fusion.engine.state.latest import (
    CurrentClaim,
    alter_claim,
    apply_claim_change,
    claim_of,
    claim_slot,
)
from stream_fusion.engine.state.order import is_later
from stream_fusion.engine.state.store import Rejection, Step, Store, TallyRow
from stream_fusion.facts.tally import TOTALS, Row, SubjectVotes, Tally
from stream_fusion.fusion.changes import ClaimChange, Erasure, FactChange

_NEARLY_FULL = 0.95
_MARK = b"1"


class FactProgress(msgspec.Struct, frozen=True):
    """How far the reruns have come. Format 1 had only the first three, and so is counted anew."""

    revision: int = 0  # Rises with each change to the buffer.
    extractors: frozenset[str] = frozenset()
    accepted: int = 0
    counted_with: str = ""  # The model that the tally is of, below `recount_from` if that is set.
    recount_from: bytes | None = None
    published: int = 0  # Rises with each change to the tally.
    decided_with: str = ""  # The consensus that decided all subjects but the marked ones and:
    undecided: tuple[tuple[bytes, bytes], ...] = ()  # Ranges of keys.


class Counted(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A subject as the tally has it, so that it can be taken out again under any model."""

    oldest: int
    votes: SubjectVotes


_decode_progress = msgspec.json.Decoder(FactProgress).decode
_decode_counted = msgspec.json.Decoder(Counted).decode
_decode_row = msgspec.json.Decoder(Row).decode


@dataclass(frozen=True)
class FactBuffer:
    store: Store

    def progress(self) -> FactProgress:
        return _decode_progress(self.store.get(keys.FACT_PROGRESS) or b"{}")

    def apply(self, changes: Iterable[ClaimChange], step: Step) -> None:
        by_subject: dict[str, dict[bytes, list[ClaimChange]]] = defaultdict(dict)
        for change in not_erased(self.store, changes, step):
            by_subject[claim_of(change).root].setdefault(claim_key(change), []).append(change)
        if not by_subject:
            return
        progress = self.progress()
        extractors = set(progress.extractors)
        for subject, claims in by_subject.items():
            count_key, writes = keys.named(keys.CLAIM_COUNTS, subject), len(step.writes)
            count = int(self.store.get(count_key) or 0)
            for key, arrivals in claims.items():
                admitted = [change for change in arrivals if _admit(change, extractors, step)]
                admitted = [*self._retractions_of_format_1(key, arrivals), *admitted]
                count += self._settle(key, admitted, limits.FACTS_PER_SUBJECT - count, step)
            if len(step.writes) > writes:
                step.writes[count_key] = encode(count) if count else None
                step.writes[keys.named(keys.UNCOUNTED, subject)] = _MARK
        step.writes[keys.FACT_PROGRESS] = encode(
            replace(progress, revision=progress.revision + 1, extractors=frozenset(extractors))
        )

    def _retractions_of_format_1(
        self, key: bytes, arrivals: list[ClaimChange]
    ) -> list[ClaimChange]:
        """They hold no text, so they can be moved to today's key only when the text comes again."""
        texts = "".join(_texts(arrivals))
        formers = () if texts.isascii() else sorted(set(map(key_in_format_1, arrivals)) - {key})
        stored = (decode_standing(self.store.get(former) or b"[]") for former in formers)
        return [each for held in stored for own in held.values() for each in own if each.is_empty]

    def _settle(self, key: bytes, arrivals: list[ClaimChange], room: int, step: Step) -> int:
        """Apply one claim's changes; return by how much its live extractions grew."""
        stored = self.store.get(key) or b"[]"
        standing = decode_standing(stored)
        growth, size, has_markers = 0, len(stored), True
        for change in arrivals:
            if size > limits.STORED_BYTES * _NEARLY_FULL and has_markers:
                size, has_markers = size - _drop_markers(standing), False
            has_markers |= change.deleted
            altered = apply_claim_change(standing, change)
            replaced = {slot: standing.get(slot, []) for slot in altered}
            gained = count_live(altered) - count_live(replaced)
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
        if (after := encode_standing(standing)) != stored:
            step.writes[key] = after
        return growth

    def read(self, start: bytes, end: bytes, most: int) -> tuple[list[Subject], bytes | None]:
        """Whole subjects in a range of keys, of about `most` claims; and where more follow."""
        subjects: list[Subject] = []
        size = 0
        entries = self.store.scan(keys.CLAIMS, start)
        for prefix, group in groupby(entries, lambda entry: entry[0][: entry[0].index(0) + 1]):
            if prefix >= end:
                break
            if size >= most:
                return subjects, prefix
            subjects.append(Subject.of(keys.name_in(prefix), group))
            size += subjects[-1].size
        return subjects, None

    def marked(self, space: bytes, most: int) -> Iterator[list[Subject]]:
        """The subjects in `keys.UNCOUNTED` or `keys.UNDECIDED`, in one pass, a few at a time."""
        return self._indexed(space, keys.END, most)

    def expired(self, cutoff: int, most: int) -> Iterator[list[Subject]]:
        """Likewise, those that were counted with a claim from before the cutoff."""
        return self._indexed(keys.AGES, keys.by_age(cutoff), most)

    def _indexed(self, space: bytes, end: bytes, most: int) -> Iterator[list[Subject]]:
        start = b""
        while True:
            subjects, size = [], 0
            for key, _ in self.store.scan(space, start):
                if key >= end or size >= most:
                    break
                name, start = keys.name_in(key), key + b"\0"
                subjects.append(Subject.of(name, self.store.scan(keys.named(keys.CLAIMS, name))))
                size += subjects[-1].size
            if not subjects:
                return
            yield subjects

    def count(
        self, subjects: list[Subject], votes: Mapping[str, SubjectVotes], step: Step
    ) -> list[TallyRow]:
        """Put the subjects' votes in the place of their earlier ones; return the changed rows."""
        earlier = []
        for subject in subjects:
            name, key = subject.name, keys.named(keys.COUNTED, subject.name)
            oldest, own = subject.oldest, votes.get(name, SubjectVotes())
            if stored := self.store.get(key):
                counted = _decode_counted(stored)
                earlier.append(counted.votes)
                step.writes[keys.named(keys.by_age(counted.oldest), name)] = None
            step.writes[key] = None if oldest is None else encode(Counted(oldest, own))
            if oldest is not None:
                step.writes[keys.named(keys.by_age(oldest), name)] = _MARK
            step.writes[keys.named(keys.UNCOUNTED, name)] = None
            step.writes[keys.named(keys.UNDECIDED, name)] = _MARK
        change = Tally.of(list(votes.values()))
        change.add(Tally.of(earlier), -1)
        tally = Tally({name: self._row(name) for name in change.rows})
        tally.add(change)
        rows = [TallyRow(name, tally.rows.get(name, {})) for name in sorted(change.rows)]
        for row in rows:
            step.writes[keys.named(keys.TALLY, row.name)] = encode(row.cells) if row.cells else None
        return rows

    def forget_idle_extractors(self) -> Step | None:
        """Those with no fact left make room for others. It takes a tally that is up to date."""
        progress = self.progress()
        counted = frozenset(Tally({TOTALS: self._row(TOTALS)}).extractors)
        if counted == progress.extractors or any(self.store.scan(keys.UNCOUNTED)):
            return None
        return Step({keys.FACT_PROGRESS: encode(replace(progress, extractors=counted))})

    def _row(self, name: str) -> Row:
        return _decode_row(self.store.get(keys.named(keys.TALLY, name)) or b"{}")


def not_erased(store: Store, changes: Iterable[ClaimChange], step: Step) -> Iterator[ClaimChange]:
    """Yield the claims that no erased id keeps out, whether as their root or as their subject."""

    @cache
    def erasure_of(name: str) -> tuple[FactErasure, bool] | None:
        """Also return whether it is known if the id has been reopened."""
        if not (stored := store.get(key := keys.named(keys.ERASED, name))):
            return None
        erasure = decode_erased(key, stored)
        if is_of_format_2(stored):  # Repeating the erasure makes the id's partition tell.
            step.forwards.append(Erasure(erasure.stamp, name, ()))
        return erasure, not is_of_format_2(stored)

    for change in changes:
        claim = claim_of(change)
        for erasure, is_known in filter(None, map(erasure_of, (claim.root, claim.subject))):
            if not keeps_out(erasure, change.stamp):
                continue
            # A stored retraction has lost its text, and so cannot be sent again.
            again = retry(erasure, change) if claim.relation else []
            # While the id's state is not known, a claim is kept. It is removed when that arrives.
            if again or is_known or is_later(erasure.stamp, change.stamp):
                step.forwards += again
                step.outdated += not again
                break
        else:
            yield replace(change, retries=0) if change.retries else change


def _texts(changes: list[ClaimChange]) -> Iterator[str]:
    for claim in map(claim_of, changes):
        for triple in filter(None, (claim, claim.via)):
            yield triple.relation + triple.object


def _admit(change: ClaimChange, extractors: set[str], step: Step) -> bool:
    if not isinstance(change, FactChange) or change.deleted:
        return True
    if change.extraction.extractor not in extractors and len(extractors) >= limits.EXTRACTORS:
        step.rejections.append(Rejection(change, "too_many", _TOO_MANY_EXTRACTORS))
        return False
    extractors.add(change.extraction.extractor)
    return True


def _drop_markers(standing: CurrentClaim) -> int:
    """The times of extractions that were retracted all at once make room; returns their size."""
    markers = {
        slot: own for slot, own in standing.items() if own[0].is_empty and not own[0].deleted
    }
    alter_claim(standing, {slot: [] for slot in markers})
    return _size(markers)


def _size(standing: CurrentClaim) -> int:
    return sum(len(encode(change)) + 1 for own in standing.values() for change in own)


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
