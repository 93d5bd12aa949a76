"""Each partition buffers its claims, keeps their tally, and marks the subjects that changed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress, groupby

import msgspec
from msgspec.structs import replace

from stream_fusion.core import limits
from stream_fusion.core.json_codec import encode
from stream_fusion.engine.facts.documents import index_documents, store_withdrawals
from stream_fusion.engine.facts.erased_ids import decode_erased, keeps_out, note_kept_out
from stream_fusion.engine.facts.label_log import log_labels
from stream_fusion.engine.facts.subject import (
    Subject,
    claim_key,
    count_live,
    decode_claim,
    encode_claim,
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
from stream_fusion.engine.state.parts import decode_part, records_among
from stream_fusion.engine.state.store import Overlay, Rejection, Step, Store, TallyRow
from stream_fusion.facts.tally import TOTALS, Row, SubjectVotes, Tally
from stream_fusion.fusion.changes import (
    ClaimChange,
    FactChange,
    LabelChange,
    RecordChange,
    Withdrawal,
)
from stream_fusion.fusion.fused import AcceptedFacts

_NEARLY_FULL = 0.95
_MARK = b"1"

# Given the changes to one claim, this returns the other keys that earlier releases gave it. A
# stored retraction has no text, so it can move to the present key only when the text comes again.
FormerKeys = Callable[[list[ClaimChange]], list[bytes]]


class FactProgress(msgspec.Struct, frozen=True):
    """How far the reruns of the consensus have come in one partition."""

    revision: int = 0  # Rises with each change to the buffer.
    extractors: frozenset[str] = frozenset()
    accepted: int = 0
    counted_with: str = ""  # The model that the tally is of, below `recount_from` if that is set.
    recount_from: bytes | None = None
    published: int = 0  # Rises with each change to the tally.
    # This consensus decided all subjects, except the marked ones and those in `undecided`.
    decided_with: str = ""
    undecided: tuple[tuple[bytes, bytes], ...] = ()  # Ranges of keys.


class Counted(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A subject's votes as they were added to the tally, to subtract them under any model."""

    oldest: int
    votes: SubjectVotes
    documents: list[str] = []  # The digests under which `keys.DOCUMENTS` lists it.


_decode_progress = msgspec.json.Decoder(FactProgress).decode
_decode_counted = msgspec.json.Decoder(Counted).decode
_decode_row = msgspec.json.Decoder(Row).decode


@dataclass(frozen=True)
class FactBuffer:
    """Reads and updates the claims and the tally of one partition."""

    store: Store

    def progress(self) -> FactProgress:
        return _decode_progress(self.store.get(keys.FACT_PROGRESS) or b"{}")

    def apply(self, changes: Iterable[ClaimChange], step: Step, former_keys: FormerKeys) -> None:
        """Store the changes to claims, and mark their subjects for the next rerun."""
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
            for key, claim_changes in claims.items():
                admitted = [change for change in claim_changes if _admit(change, extractors, step)]
                labels = [change for change in admitted if type(change) is LabelChange]
                if labels:
                    admitted = [replace(label, context=None) for label in labels]
                if formers := former_keys(claim_changes):
                    admitted = [*self._retractions_under(formers), *admitted]
                count += self._apply_to_claim(key, admitted, limits.FACTS_PER_SUBJECT - count, step)
                if labels and key in step.writes:
                    log_labels(self.store, step, key, labels)
            if len(step.writes) > writes:
                step.writes[count_key] = encode(count) if count else None
                step.writes[keys.named(keys.UNCOUNTED, subject)] = _MARK
        step.writes[keys.FACT_PROGRESS] = encode(
            replace(progress, revision=progress.revision + 1, extractors=frozenset(extractors))
        )

    def withdraw_documents(self, withdrawals: Sequence[Withdrawal], step: Step) -> None:
        """Store the withdrawals, which the next rerun applies."""
        if withdrawals:
            store_withdrawals(self.store, withdrawals, step)
            progress = FactBuffer(Overlay(self.store, step.writes)).progress()
            step.writes[keys.FACT_PROGRESS] = encode(
                replace(progress, revision=progress.revision + 1)
            )

    def note_changed_records(self, cluster_ids: Collection[str], step: Step) -> None:
        """Mark the subjects among these clusters, whose records are evidence about their facts."""
        if cluster_ids and self.progress().revision:
            counts = self.store.get_many([keys.named(keys.CLAIM_COUNTS, n) for n in cluster_ids])
            subjects = compress(cluster_ids, counts)
            step.writes |= {keys.named(keys.UNCOUNTED, name): _MARK for name in subjects}

    def records_of(self, subjects: Sequence[Subject]) -> dict[str, list[RecordChange]]:
        """Return the records of the entities that have these subjects' ids."""
        groups = self.store.read_groups([keys.named(keys.PARTS, s.name) for s in subjects])
        return {
            subject.name: records_among(map(decode_part, parts.values()))
            for subject, parts in zip(subjects, groups, strict=True)
        }

    def _retractions_under(self, former_keys: list[bytes]) -> list[ClaimChange]:
        """Return the retractions that are stored under these keys."""
        stored = (decode_claim(self.store.get(key) or b"[]") for key in former_keys)
        return [
            change
            for claim in stored
            for slot in claim.values()
            for change in slot
            if change.is_empty
        ]

    def _apply_to_claim(
        self, key: bytes, claim_changes: list[ClaimChange], room: int, step: Step
    ) -> int:
        """Apply one claim's changes, and return by how much its live extractions grew."""
        stored = self.store.get(key) or b"[]"
        claim = decode_claim(stored)
        growth, size, has_markers = 0, len(stored), True
        for change in claim_changes:
            if size > limits.STORED_BYTES * _NEARLY_FULL and has_markers:
                size, has_markers = size - _drop_markers(claim), False
            has_markers |= change.deleted
            altered = apply_claim_change(claim, change)
            replaced = {slot: claim.get(slot, []) for slot in altered}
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
                alter_claim(claim, altered)
                step.matched_retractions += change.deleted and gained < 0
                growth, size = growth + gained, size + added
        if (after := encode_claim(claim)) != stored:
            step.writes[key] = after
        return growth

    def read(self, start: bytes, end: bytes, most: int) -> tuple[list[Subject], bytes | None]:
        """Read whole subjects from a range of keys, up to about `most` claims.

        Also return the key at which more follow, or None at the end of the range.
        """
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
        """Yield the subjects marked in `keys.UNCOUNTED` or `keys.UNDECIDED`, in chunks."""
        return self._indexed(space, keys.END, most)

    def expired(self, cutoff: int, most: int) -> Iterator[list[Subject]]:
        """Yield the subjects that were counted with a claim from before the cutoff, in chunks."""
        return self._indexed(keys.AGES, keys.by_age(cutoff), most)

    def _indexed(self, space: bytes, end: bytes, most: int) -> Iterator[list[Subject]]:
        """Yield the subjects that an index lists below `end`, in chunks of about `most` claims."""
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
        """Replace the subjects' earlier votes in the tally, and return the rows that changed."""
        earlier = []
        for subject in subjects:
            name, key = subject.name, keys.named(keys.COUNTED, subject.name)
            oldest, new_votes = subject.oldest, votes.get(name, SubjectVotes())
            documents = []
            if stored := self.store.get(key):
                counted = _decode_counted(stored)
                earlier.append(counted.votes)
                documents = counted.documents
                step.writes[keys.named(keys.by_age(counted.oldest), name)] = None
            documents = index_documents(subject, documents, step)
            step.writes[key] = (
                None if oldest is None else encode(Counted(oldest, new_votes, documents))
            )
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

    def withdraw_accepted(
        self, subject: Subject, remaining: dict[str, AcceptedFacts], step: Step
    ) -> None:
        """Withdraw all but these accepted facts at once, after a subject has lost claims.

        The subject is marked, so that the next rerun counts and decides what is left of it.
        """
        progress, before = self.progress(), subject.accepted
        subject.decide(remaining, step)
        accepted = progress.accepted - before + subject.accepted
        progress = replace(progress, revision=progress.revision + 1, accepted=accepted)
        step.writes[keys.FACT_PROGRESS] = encode(progress)
        step.writes[keys.named(keys.UNCOUNTED, subject.name)] = _MARK

    def forget_idle_extractors(self) -> Step | None:
        """Return a step that forgets the extractors with no fact left, to make room for others.

        Return None if there are none, or if the tally is not up to date.
        """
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
    def erasure_of(name: str) -> FactErasure | None:
        stored = store.get(keys.named(keys.ERASED, name))
        return decode_erased(stored) if stored else None

    for change in changes:
        claim = claim_of(change)
        for erasure in filter(None, map(erasure_of, (claim.root, claim.subject))):
            if keeps_out(erasure, change.stamp):
                step.forwards += note_kept_out(erasure, change.stamp)
                step.outdated += 1
                break
        else:
            yield change


def _admit(change: ClaimChange, extractors: set[str], step: Step) -> bool:
    """Add the change's extractor to the known ones, or reject the change if there is no room.

    Return whether the change is admitted.
    """
    if not isinstance(change, FactChange) or change.deleted:
        return True
    if change.extraction.extractor not in extractors and len(extractors) >= limits.EXTRACTORS:
        step.rejections.append(Rejection(change, "too_many", _TOO_MANY_EXTRACTORS))
        return False
    extractors.add(change.extraction.extractor)
    return True


def _drop_markers(claim: CurrentClaim) -> int:
    """Drop a claim's emptied changes that are not themselves deletes, and return the bytes freed.

    They are what a retraction of the whole claim leaves of each extraction.
    """
    markers = {
        slot: changes
        for slot, changes in claim.items()
        if changes[0].is_empty and not changes[0].deleted
    }
    alter_claim(claim, {slot: [] for slot in markers})
    return _size(markers)


def _size(claim: CurrentClaim) -> int:
    """Return about how many bytes the claim takes when it is stored."""
    return sum(len(encode(change)) + 1 for changes in claim.values() for change in changes)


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
