"""How each source fared in training, by the label where there is one and else by the model."""

from dataclasses import dataclass

import numpy as np

from stream_fusion.group_index import GroupIndex
from stream_fusion.records.batch import Floats
from stream_fusion.records.confidence import Calibration
from stream_fusion.records.source_votes import SourceIndex
from stream_fusion.records.training.camps import OUTVOTED, has_crowd, upheld_shares
from stream_fusion.records.training.source_trust import (
    USUAL_WRONG_VALUES,
    lacks_third_vote,
    smooth,
    vote_weights,
)
from stream_fusion.records.training.training_set import TrainingSet

_MIN_DISPUTES_REPORTED = 10
_MIN_LABELLED_DISPUTES = 10


@dataclass(frozen=True)
class TrackRecords:
    """Per source, with a last entry for any other; in rows for disputed and for agreed cells."""

    upheld: Floats
    claims: Floats

    @classmethod
    def of(
        cls, training_set: TrainingSet, scores: list[Floats], calibrations: list[Calibration]
    ) -> "TrackRecords":
        size = len(training_set.context.statistics.trust_variance)
        upheld, claims = np.zeros((2, 2 * size))
        for candidates, own, calibration in zip(
            training_set.candidates, scores, calibrations, strict=True
        ):
            cells, labels = candidates.all_cells, training_set.labels[candidates.attribute]
            votes = training_set.context.source_votes[candidates.attribute]
            beliefs = np.ones(cells.candidates.size)
            scaled = own * calibration.scale(candidates)
            beliefs[cells.is_contested] = candidates.cells.clusters.softmax(scaled)
            beliefs = np.where(labels.is_known[cells.clusters.of], labels.is_right, beliefs)
            is_checked = labels.is_known | (
                cells.clusters.sum(votes.independent_votes * cells.is_real) > 1
            )
            counted = cells.is_real & (is_checked & training_set.is_real)[cells.clusters.of]
            claimed = votes.candidates.of
            by_source = GroupIndex(votes.places + size * ~cells.is_contested[claimed], 2 * size)
            upheld += by_source.sum((beliefs * counted)[claimed])
            claims += by_source.sum(counted[claimed])
        return cls(upheld.reshape(2, size), claims.reshape(2, size))

    def trust(self, wrong_values: float = USUAL_WRONG_VALUES) -> Floats:
        average = (self.upheld.sum() + 1) / (self.claims.sum() + 2)
        accuracy = smooth(self.upheld.sum(axis=0), self.claims.sum(axis=0), average)
        accuracy[-1] = average
        return vote_weights(accuracy, wrong_values)

    def disputes_upheld(self, sources: SourceIndex) -> dict[str, float]:
        """Little-seen sources are left out."""
        return {
            source: float(self.upheld[0, place] / self.claims[0, place])
            for source, place in sources.places.items()
            if self.claims[0, place] >= _MIN_DISPUTES_REPORTED
        }


def undecidable_attributes(training_set: TrainingSet) -> list[str]:
    """Those without labelled disputes, in which a third vote is rare or all trust is level."""
    context = training_set.context
    return [
        name
        for name, cells in context.cells.items()
        if not _has_labelled_disputes(training_set, name)
        and (
            lacks_third_vote(cells, context.source_votes[name], training_set.is_real)
            or (cells.has_contest and context.statistics.profiles[name].is_level)
        )
    ]


def outvoted_sources(training_set: TrainingSet, scores: list[Floats]) -> dict[str, list[str]]:
    """By attribute without labelled disputes: the sources that a few others mostly outvote."""
    outvoted, places = {}, training_set.context.statistics.source_index.places
    for candidates, own in zip(training_set.candidates, scores, strict=True):
        name, cells, votes = candidates.attribute, candidates.all_cells, candidates.source_votes
        if _has_labelled_disputes(training_set, name) or has_crowd(cells, votes):
            continue
        credit = np.ones(cells.candidates.size)
        credit[cells.is_contested] = candidates.support.credit(
            candidates.cells.clusters.softmax(own)
        )
        upheld = upheld_shares(cells, votes, credit, len(places) + 1)
        if found := [source for source, place in places.items() if upheld[place] < OUTVOTED]:
            outvoted[name] = found
    return outvoted


def _has_labelled_disputes(training_set: TrainingSet, attribute: str) -> bool:
    labels = training_set.labels[attribute]
    is_disputed = training_set.is_real & (labels.cells.contests.clusters.count() > 0)
    return bool((is_disputed & labels.is_known).sum() >= _MIN_LABELLED_DISPUTES)
