"""One partition's part in a rerun of Consensus Maximization.

First it tallies its facts. Once all partitions' tallies are summed and solved, it decides them.
Both passes yield a step per chunk, and the caller applies each before it asks for the next, so
records and facts keep flowing in between.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from stream_fusion.engine import keys
from stream_fusion.engine.accepted import accepted_by_subject, differ
from stream_fusion.engine.changes import AcceptedChange
from stream_fusion.engine.fact_buffer import FactBuffer, Subject, expire
from stream_fusion.engine.isolation import isolate
from stream_fusion.engine.latest import standing_claims
from stream_fusion.engine.store import Rejection, Step, encode_stored
from stream_fusion.errors import InvalidItem
from stream_fusion.facts.claims import Extraction, Label, Verdict
from stream_fusion.facts.consensus import Consensus
from stream_fusion.facts.judge import FactJudge
from stream_fusion.facts.tally import Tally
from stream_fusion.json_codec import encode

KEEP_ALL = -(2**63)  # A cutoff before every time.


@dataclass(frozen=True)
class Rerun:
    buffer: FactBuffer
    judge: FactJudge

    def needs_tally(self, cutoff: int) -> bool:
        progress = self.buffer.progress()
        expired = progress.oldest is not None and progress.oldest < cutoff
        changed = progress.tallied != (progress.revision, self.judge.id)
        return progress.revision > 0 and (changed or expired)

    def tally(self, cutoff: int) -> Iterator[Step]:
        """Drops what is older than the cutoff. The last step carries the tally."""
        revision = self.buffer.progress().revision
        total, oldest, expired = Tally(), [], False
        cursor: bytes | None = b""
        while cursor is not None:
            step = Step()
            subjects, cursor = self.buffer.read(cursor)
            for subject in subjects:
                expire(subject, cutoff, step)
            expired |= bool(step.writes)
            claims = (claim for subject in subjects for claim in subject.claims.values())
            times = [own[0].stamp.time for claim in claims for own in claim.values()]
            oldest += [min(times)] if times else []
            for run, tally in isolate(lambda run: self.judge.tally(*_claims(run)), subjects):
                if isinstance(tally, Exception):
                    step.rejections += [Rejection.of(subject.name, tally) for subject in run]
                else:
                    total += tally
            yield step
        progress = self.buffer.progress()
        progress = replace(
            progress,
            tallied=(revision, self.judge.id),
            oldest=min(oldest, default=None),
            decided=None if expired else progress.decided,
        )
        if progress.revision == revision:
            progress = replace(progress, extractors=frozenset(total.extractors))
        yield Step({keys.FACT_PROGRESS: encode(progress)}, tally=((revision, self.judge.id), total))

    def needs_deciding(self, consensus_id: str) -> bool:
        progress = self.buffer.progress()
        return progress.revision > 0 and progress.decided != (progress.revision, consensus_id)

    def decide(self, consensus: Consensus, consensus_id: str) -> Iterator[Step]:
        """Forwards the accepted facts that changed to their subjects' entities."""
        progress = self.buffer.progress()
        revision, accepted = progress.revision, 0
        # A pass that is cut short leaves a mix of two consensuses, which must not count as done.
        yield Step({keys.FACT_PROGRESS: encode(replace(progress, decided=None))})
        cursor: bytes | None = b""
        while cursor is not None:
            step = Step()
            subjects, cursor = self.buffer.read(cursor)
            runs = isolate(lambda run: self.judge.decide(*_claims(run), consensus), subjects)
            for run, verdicts in runs:
                if isinstance(verdicts, Exception):
                    step.rejections += [Rejection.of(subject.name, verdicts) for subject in run]
                    continue
                by_root: dict[str, list[Verdict]] = {subject.name: [] for subject in run}
                for verdict in verdicts:
                    by_root[verdict.root].append(verdict)
                    accepted += verdict.accepted
                for subject in run:
                    self._forward(subject, by_root[subject.name], step)
            yield step
        progress = replace(
            self.buffer.progress(), decided=(revision, consensus_id), accepted=accepted
        )
        yield Step({keys.FACT_PROGRESS: encode(progress)})

    def _forward(self, subject: Subject, verdicts: list[Verdict], step: Step) -> None:
        """A second step's subject is another entity, perhaps in another partition."""
        old, new = subject.decisions, accepted_by_subject(verdicts, self.judge.single_valued)
        changed = {
            name: new.get(name, {})
            for name in sorted(old.keys() | new.keys())
            if differ(old.get(name, {}), new.get(name, {}))
        }
        if not changed:
            return
        decisions = {name: facts for name, facts in (old | changed).items() if facts}
        try:
            stored = encode_stored(decisions) if decisions else None
        except InvalidItem as error:
            step.rejections.append(Rejection.of(subject.name, error))
            return
        step.writes[keys.named(keys.CLAIMS, subject.name)] = stored
        step.forwards += [AcceptedChange(name, subject.name, new) for name, new in changed.items()]


def _claims(subjects: Sequence[Subject]) -> tuple[list[Extraction], list[Label]]:
    return standing_claims(claim for subject in subjects for claim in subject.claims.values())
