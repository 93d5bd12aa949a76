"""This module reruns Consensus Maximization for the partitions that one worker has.

This is its whole protocol. In each rerun:

1. *Count.* Each partition brings its tally up to date with the subjects that changed or expired,
   and publishes the rows that differ. Under a new model it counts all subjects again. The facts
   of withdrawn documents go at this point: see `documents.py`.
2. *Listen,* until the worker's own tallies have come back, in one order with everyone else's.
3. *Solve* their sum, unless a partition has yet to count with this model.
4. *Decide* the subjects that were counted.
5. *Sweep.* A new consensus may change any verdict, so the other subjects are decided in turn.
   While facts come in, a sweep reads about as much as changed. With each rerun that finds no
   change it reads twice as much, so that once input rests all verdicts are soon exact.

A driver calls `start` once per interval, and carries out each of `actions` before it asks for the
next. Records and facts keep flowing in between. All progress is in the tables, so a new instance
can take over at any point.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.facts.buffer import FactBuffer, FactProgress
from stream_fusion.engine.facts.documents import expire_withdrawals, withdraw
from stream_fusion.engine.facts.label_log import expire_logged_labels
from stream_fusion.engine.facts.subject import Subject
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.isolation import (
    TrialFailed,
    attempt,
    find_failing_items,
    run_in_halves,
)
from stream_fusion.engine.state.latest import CurrentClaim, current_claims
from stream_fusion.engine.state.store import (
    STATE_FORMAT,
    Rejection,
    Step,
    TallyMark,
    TallyRow,
)
from stream_fusion.facts.claims import Extraction, Label, RecordedValue, by_root
from stream_fusion.facts.consensus import Consensus
from stream_fusion.facts.fuser import FactFuser
from stream_fusion.facts.tally import Row, SubjectVotes, Tally
from stream_fusion.fusion.accepted import accepted_by_subject
from stream_fusion.fusion.batching import batch_of
from stream_fusion.fusion.fuser import Fuser

KEEP_ALL = -(2**63)  # A cutoff before every time.
CHUNK = 2000  # Claims per step: a tenth of a second or two.
LEAST_SWEEP = 1000  # Claims per partition and rerun.
_TRIALS_PER_SUBJECT = 64  # Enough to find two claims among the most that a subject may have.

Result = TypeVar("Result")


@dataclass(frozen=True)
class Commit:
    """Asks the driver to apply a step to a partition."""

    partition: int
    step: Step


@dataclass(frozen=True)
class Listen:
    """Asks the driver to read the tallies' topic to its end, and pass each message to the rerun."""


@dataclass(frozen=True)
class Idle:
    """There is nothing to do just now."""


@dataclass(frozen=True)
class Report:
    """A rerun has ended."""

    had_work: bool
    buffered: int
    accepted: int
    facts_only: int  # Entities that have accepted facts and no record.
    reliability: dict[str, float]
    undecided: int  # Partitions that the sweep has yet to finish.


Action = Commit | Listen | Idle | Report
Phase = Generator[Action, None, int]  # It returns the number of claims that it read.


class ConsensusRerun:
    """Runs the protocol above as a series of actions, which a driver carries out."""

    def __init__(
        self, fuser: FactFuser, record_fuser: Fuser, buffers: Mapping[int, FactBuffer]
    ) -> None:
        self._fuser, self._record_fuser, self._buffers = fuser, record_fuser, buffers
        self._id = f"{fuser.id}/{STATE_FORMAT}"
        if record_fuser.fact_claims:  # The settings say which records are evidence.
            self._id += f"/{record_fuser.settings_id}"
        self._cutoff: int | None = None  # Set while a rerun is due.
        self._marks: dict[int, TallyMark] = {}
        self._pending_rows: dict[int, dict[str, Row]] = defaultdict(dict)
        self._tallies: dict[int, Tally] = defaultdict(Tally)
        self._total = Tally()
        self._consensus: Consensus | None = None  # Of the total as it is now.
        self._sweep_size = LEAST_SWEEP  # The claims that a sweep may read per partition and rerun.

    def start(self, cutoff: int = KEEP_ALL) -> None:
        """Schedule a rerun, which also drops the claims that are older than the cutoff."""
        self._cutoff = cutoff

    def add_tally_message(self, partition: int, message: TallyRow | TallyMark) -> None:
        """Add a message from the tallies' topic to the sum of all partitions' tallies.

        Rows count only once the mark that follows them has come, since a partly changed tally is
        inconsistent.
        """
        if isinstance(message, TallyRow):
            self._pending_rows[partition][message.name] = message.cells
            return
        self._marks[partition], tally = message, self._tallies[partition]
        if rows := self._pending_rows.pop(partition, None):
            change = Tally(rows)
            change.add(Tally({name: tally.rows[name] for name in rows if name in tally.rows}), -1)
            tally.add(change)
            self._total.add(change)
            self._consensus = None

    def actions(self) -> Iterator[Action]:
        """Yield the driver's actions without end, with `Idle` while no rerun is due."""
        while True:
            if (cutoff := self._cutoff) is None:
                yield Idle()
            else:
                self._cutoff = None
                yield from self._rerun(cutoff)

    def _rerun(self, cutoff: int) -> Iterator[Action]:
        """Yield the actions of one rerun, from counting to its report."""
        partitions = [
            partition for partition in self._buffers if self._progress(partition).revision
        ]
        counted = 0
        for partition in partitions:
            counted += yield from self._count(partition, cutoff)
        if partitions:
            yield from self._await_own_tallies(partitions)
        if any(mark.fuser != self._id for mark in self._marks.values()):
            yield Idle()  # Tallies of two models do not add up.
            return
        if counted or not self._consensus:
            self._sweep_size = max(LEAST_SWEEP, counted // max(len(partitions), 1))
        consensus = self._consensus = self._consensus or self._fuser.solve(self._total)
        decided = 0
        for partition in partitions:
            decided += yield from self._decide_counted(partition, consensus)
        if swept := (yield from self._continue_sweep(partitions, consensus)):
            self._sweep_size *= 2
        yield Report(
            had_work=bool(counted or decided or swept),
            buffered=sum(self._tallies[partition].facts for partition in partitions),
            accepted=sum(self._progress(partition).accepted for partition in partitions),
            facts_only=sum(int(b.store.get(keys.FACTS_ONLY) or 0) for b in self._buffers.values()),
            reliability=consensus.reliability,
            undecided=sum(bool(self._progress(partition).undecided) for partition in partitions),
        )

    def _count(self, partition: int, cutoff: int) -> Phase:
        """Count the subjects that changed or expired, or all of them under a new model."""
        buffer, size = self._buffers[partition], 0
        while (progress := buffer.progress()).counted_with != self._id or progress.recount_from:
            if progress.counted_with != self._id:
                progress = replace(progress, counted_with=self._id, recount_from=b"", accepted=0)
            subjects, cursor = buffer.read(progress.recount_from or b"", keys.END, CHUNK)
            step = Step()
            accepted = progress.accepted + sum(subject.accepted for subject in subjects)
            progress = replace(progress, recount_from=cursor, accepted=accepted)
            size += self._count_chunk(buffer, subjects, progress, cutoff, step)
            yield Commit(partition, step)
        for chunks in buffer.expired(cutoff, CHUNK), buffer.marked(keys.UNCOUNTED, CHUNK):
            for subjects in chunks:
                step = Step()
                size += self._count_chunk(buffer, subjects, buffer.progress(), cutoff, step)
                yield Commit(partition, step)
        yield from (Commit(partition, step) for step in expire_withdrawals(buffer.store, cutoff))
        if size and (tidying := buffer.forget_idle_extractors()):
            yield Commit(partition, tidying)
        return size

    def _count_chunk(
        self,
        buffer: FactBuffer,
        subjects: list[Subject],
        progress: FactProgress,
        cutoff: int,
        step: Step,
    ) -> int:
        """Expire old claims, put the subjects' votes in the tally, and return their total size."""
        size = sum(subject.size for subject in subjects)
        withdraw(buffer.store, subjects, step)
        recorded: list[RecordedValue] = []
        if self._record_fuser.fact_claims:
            recorded = self._record_fuser.recorded_values(batch_of(buffer.records_of(subjects)))
        for subject in subjects:
            if subject.expire(cutoff, step):
                expire_logged_labels(buffer.store, step, subject)
        votes: dict[str, SubjectVotes] = {}
        for _, _, found in _run_isolating_failures(
            partial(self._fuser.votes, recorded=recorded), subjects, step
        ):
            votes |= found
        progress = replace(progress, published=progress.published + 1)
        step.tally = [*buffer.count(subjects, votes, step), _mark(progress)]
        step.writes[keys.FACT_PROGRESS] = encode(progress)
        return size

    def _await_own_tallies(self, partitions: list[int]) -> Iterator[Action]:
        """Read the tallies' topic until these partitions' latest tallies have come back."""
        published = {partition: _mark(self._progress(partition)) for partition in partitions}
        yield Listen()
        while not published.items() <= self._marks.items():
            yield Idle()
            yield Listen()

    def _decide_counted(self, partition: int, consensus: Consensus) -> Phase:
        """Accept or reject the facts of the subjects that were just counted.

        If the consensus is new, also schedule a sweep, which decides all the partition's other
        subjects again. This yields the steps to commit, and returns the number of claims read.
        """
        buffer, size = self._buffers[partition], 0
        if (progress := buffer.progress()).decided_with != consensus.id:
            # The sweep goes round from where it is, or some subjects might never be reached.
            at = progress.undecided[0][0] if progress.undecided else b""
            undecided = ((at, keys.END), (b"", at)) if at else ((at, keys.END),)
            progress = replace(progress, decided_with=consensus.id, undecided=undecided)
            yield Commit(partition, Step({keys.FACT_PROGRESS: encode(progress)}))
        for subjects in buffer.marked(keys.UNDECIDED, CHUNK):
            step = Step(
                dict.fromkeys(keys.named(keys.UNDECIDED, subject.name) for subject in subjects)
            )
            size += self._decide_chunk(buffer, subjects, consensus, buffer.progress(), step)
            yield Commit(partition, step)
        return size

    def _continue_sweep(self, partitions: list[int], consensus: Consensus) -> Phase:
        """Decide subjects that an earlier consensus decided, one chunk per partition at a time.

        It stops when each partition is done or has read its share, or when the next rerun is due.
        """
        read = dict.fromkeys(partitions, 0)
        while pending := [
            partition
            for partition in partitions
            if read[partition] < self._sweep_size and self._progress(partition).undecided
        ]:
            for partition in pending:
                progress, step = self._progress(partition), Step()
                (start, end), *later = progress.undecided
                most = min(CHUNK, self._sweep_size - read[partition])
                buffer = self._buffers[partition]
                subjects, cursor = buffer.read(start, end, most)
                left = [(cursor, end), *later] if cursor else later
                progress = replace(progress, undecided=tuple(left))
                read[partition] += self._decide_chunk(buffer, subjects, consensus, progress, step)
                yield Commit(partition, step)
            if self._cutoff is not None:
                break
        return sum(read.values())

    def _decide_chunk(
        self,
        buffer: FactBuffer,
        subjects: list[Subject],
        consensus: Consensus,
        progress: FactProgress,
        step: Step,
    ) -> int:
        """Decide the subjects' facts, forward those that changed, and return their total size."""
        # A subject may have gained a withdrawn document's facts since it was counted.
        marks = buffer.store.get_many([keys.named(keys.UNCOUNTED, s.name) for s in subjects])
        withdraw(buffer.store, list(compress(subjects, marks)), step)
        accepted = progress.accepted - sum(subject.accepted for subject in subjects)
        runs = _run_isolating_failures(
            partial(self._fuser.decide, consensus=consensus), subjects, step
        )
        for run, labels, verdicts in runs:
            labels_of, verdicts_of = by_root(labels), by_root(verdicts)
            for subject in run:
                facts = accepted_by_subject(
                    verdicts_of[subject.name], labels_of[subject.name], self._fuser.schema
                )
                subject.decide(facts, step)
        accepted += sum(subject.accepted for subject in subjects)
        step.writes[keys.FACT_PROGRESS] = encode(replace(progress, accepted=accepted))
        return sum(subject.size for subject in subjects)

    def _progress(self, partition: int) -> FactProgress:
        return self._buffers[partition].progress()


def whole_tally(buffer: FactBuffer) -> list[TallyRow | TallyMark]:
    """Return the messages that put a partition's tally into a tallies topic that was made anew."""
    if not (progress := buffer.progress()).revision:
        return []
    rows = (
        TallyRow(keys.name_in(key), msgspec.json.decode(value, type=Row))
        for key, value in buffer.store.scan(keys.TALLY)
    )
    return [*rows, _mark(progress)]


def _mark(progress: FactProgress) -> TallyMark:
    """Return the mark that names the model and revision of a partition's tally."""
    return TallyMark("" if progress.recount_from else progress.counted_with, progress.published)


def _run_isolating_failures(
    work: Callable[[list[Extraction], list[Label]], Result], subjects: list[Subject], step: Step
) -> Iterator[tuple[Sequence[Subject], list[Label], Result]]:
    """Run the work on the subjects' claims, and reject the subjects on which it fails.

    Yield each group of subjects that succeeded, with its labels and the work's result.
    """

    def work_on(group: Sequence[Subject]) -> tuple[list[Label], Result]:
        extractions, labels = current_claims(
            claim for subject in group for claim in subject.claims.values()
        )
        return labels, work(extractions, labels)

    for group, result in run_in_halves(work_on, subjects):
        if isinstance(result, TrialFailed):
            _drop_claims_at_fault(work, group[0], step)
            result = attempt(work_on, group)
        if isinstance(result, Exception):
            step.rejections += [Rejection.of(subject.name, result) for subject in group]
        else:
            yield group, *result


def _drop_claims_at_fault(
    work: Callable[[list[Extraction], list[Label]], object], subject: Subject, step: Step
) -> None:
    """Find the subject's claims that stall or kill the work, and remove and reject them.

    They must leave the buffer, or each later rerun would meet them again.
    """

    def on(claims: Sequence[CurrentClaim]) -> None:
        work(*current_claims(claims))

    kept, failed = find_failing_items(on, list(subject.claims.values()), _TRIALS_PER_SUBJECT)
    subject.keep([change for claim in kept for slot in claim.values() for change in slot], step)
    step.writes[keys.named(keys.UNCOUNTED, subject.name)] = b"1"
    for claim, error in failed:
        live = (slot[0] for slot in claim.values() if not slot[0].is_empty)
        step.rejections += (Rejection.of(change, error) for change in live)
