"""Fuses facts in three steps, so that the work can be spread over partitions.

1. `votes` says who agrees with whom. Their tallies add up.
2. `solve` turns the sum into a consensus.
3. `decide` gives a subject's verdicts from its own claims and that consensus.

Every list of claims holds whole root subjects. Their records' values, `recorded`, are evidence
about the extractors, and so take part in step 1 alone.
"""

import hashlib
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from msgspec import Struct

from stream_fusion.core.config import Config, FactMethod
from stream_fusion.core.errors import FusionError
from stream_fusion.core.group_index import Flags, Floats, Numbers
from stream_fusion.facts.acceptance import WITHOUT_LABELS, Calibration, verdicts
from stream_fusion.facts.claims import Label, RecordedValue, Verdict, by_root
from stream_fusion.facts.classifier import Classifier, features_beside_consensus
from stream_fusion.facts.columns import AnyExtractions, Extractions
from stream_fusion.facts.consensus import Consensus
from stream_fusion.facts.features import consensus_features, provenance_features
from stream_fusion.facts.ignored import ignored_relations, uses_relation, without_relations
from stream_fusion.facts.record_evidence import truth_by_records
from stream_fusion.facts.schema import Schema
from stream_fusion.facts.stacking import Stack
from stream_fusion.facts.table import FactTable, in_chunks
from stream_fusion.facts.tally import SubjectVotes, Tally, votes_by_subject
from stream_fusion.facts.text_features import wording_features

Recorded = Sequence[RecordedValue]


class Learnt(Struct, frozen=True):
    """Holds the part of a model that was learned from labels. It serves either method."""

    method: FactMethod  # The one to use, unless a config says otherwise.
    calibrations: dict[FactMethod, Calibration]
    stack: Stack
    wording: Numbers
    classifier: Classifier


class FactModel(Struct, frozen=True):
    """Holds a schema and, if there were enough labels, what training learned from them."""

    schema: Schema = Schema()
    learnt: Learnt | None = None

    @property
    def id(self) -> str:
        """Return eight hex digits of a digest of the model."""
        return FactFuser(self, Config()).id


class FactFuser:
    """Decides which extracted facts to accept, under one model and config."""

    def __init__(self, model: FactModel | None, config: Config) -> None:
        model = model or FactModel()
        self._learnt = learnt = model.learnt
        self._stack = learnt.stack if learnt else None
        self.schema = model.schema.under(config)
        self._ignored = ignored_relations(config)
        self.method = config.facts.method or (learnt.method if learnt else "consensus")
        if self.method == "classifier" and not learnt:
            raise FusionError(
                'facts.method: "classifier" needs a fact model that was trained with labels. '
                "Give one, or leave the setting out."
            )
        self.calibration = learnt.calibrations[self.method] if learnt else WITHOUT_LABELS
        content = learnt, self.schema, self.method
        encoded = msgspec.msgpack.encode(content, enc_hook=np.ndarray.tobytes, order="sorted")
        self.id = hashlib.sha256(encoded).hexdigest()[:8]

    def votes(
        self, extractions: AnyExtractions, labels: Sequence[Label], recorded: Recorded = ()
    ) -> dict[str, SubjectVotes]:
        """Return who voted for each fact, by root subject."""
        table = FactTable(extractions, labels, self.schema)
        return votes_by_subject(
            table, truth_by_records(table, recorded), _classified(self._stack, table)
        )

    def tally(
        self, extractions: AnyExtractions, labels: Sequence[Label], recorded: Recorded = ()
    ) -> Tally:
        """Count the votes of all these claims in one tally."""
        return tally_with(self._stack, self.schema, extractions, labels, recorded)

    def solve(self, tally: Tally) -> Consensus:
        """Compute the voters' weights from the tally of all facts."""
        return Consensus.of(tally, with_classifiers=self._learnt is not None)

    def decide(
        self, extractions: AnyExtractions, labels: Sequence[Label], consensus: Consensus
    ) -> list[Verdict]:
        """Return a verdict for every distinct fact, in order of root subject."""
        if not extractions:
            return []
        table = FactTable(extractions, labels, self.schema)
        return verdicts(table, self.probability(table, consensus), self.calibration, consensus)

    def fuse(
        self, extractions: AnyExtractions, labels: Sequence[Label], recorded: Recorded = ()
    ) -> list[Verdict]:
        """Run all three steps on a complete set of claims, leaving out ignored relations."""
        return [
            verdict
            for chunk in self.fuse_in_chunks(extractions, labels, recorded)
            for verdict in chunk
        ]

    def fuse_in_chunks(
        self, extractions: AnyExtractions, labels: Sequence[Label], recorded: Recorded = ()
    ) -> Iterator[list[Verdict]]:
        """Solve for the consensus, and return the verdicts of `fuse` a few subjects at a time."""
        extractions = Extractions.of(extractions)
        if self._ignored:
            extractions = without_relations(extractions, self._ignored)
            labels = [label for label in labels if not uses_relation(label, self._ignored)]
        consensus = self.solve(self.tally(extractions, labels, recorded))
        return (self.decide(*chunk, consensus) for chunk in in_chunks(extractions, labels))

    def probability(self, table: FactTable, consensus: Consensus) -> Floats:
        """Return each fact's probability of being true, without regard to its own label."""
        if not (learnt := self._learnt):
            return self.calibration.probability(np.log(consensus.scores(table, None)))
        provenance = provenance_features(table)
        stacked = learnt.stack.margins(learnt.stack.layout.features(table, provenance))
        scores = consensus.scores(table, stacked > 0)
        if self.method == "consensus":
            return self.calibration.probability(np.log(scores))
        wording = wording_features(table).margins(learnt.wording)
        features = features_beside_consensus(table, consensus, provenance, stacked, wording)
        features |= consensus_features(table, consensus, scores)
        return self.calibration.probability(learnt.classifier.margins(features))


def tally_with(
    stack: Stack | None,
    schema: Schema,
    extractions: AnyExtractions,
    labels: Sequence[Label],
    recorded: Recorded = (),
) -> Tally:
    """Count the votes of the extractors, and of the meta-classifiers in `stack` if there is one."""
    total, recorded_of = Tally(), by_root(recorded)
    for chunk in in_chunks(extractions, labels):
        table = FactTable(*chunk, schema)
        values = (value for root in table.root.values for value in recorded_of.get(root, ()))
        total.add(Tally.of_table(table, truth_by_records(table, values), _classified(stack, table)))
    return total


def _classified(stack: Stack | None, table: FactTable) -> Flags | None:
    """Return each meta-classifier's yes or no for each fact, if there are any classifiers."""
    if stack is None:
        return None
    return stack.margins(stack.layout.features(table, provenance_features(table))) > 0
