"""Counts how often each source was right in training, by the labels or else by the model."""

from dataclasses import dataclass

import numpy as np

from stream_fusion.core.group_index import Floats, GroupIndex
from stream_fusion.records.confidence import Calibration
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.source_votes import SourceIndex
from stream_fusion.records.training.source_trust import smooth, vote_weights
from stream_fusion.records.training.training_set import TrainingSet

_MIN_DISPUTES_REPORTED = 10


@dataclass(frozen=True)
class TrackRecords:
    """Holds how many claims each source made, and how many of them were upheld.

    Row 0 is for disputed cells and row 1 for agreed ones. There is a column for each source, and a
    last one for any other source.
    """

    upheld: Floats
    claims: Floats

    @classmethod
    def of(
        cls, training_set: TrainingSet, scores: list[Floats], calibrations: list[Calibration]
    ) -> "TrackRecords":
        """Count the claims that a label or a second independent source can check."""
        size = len(training_set.context.statistics.source_index.places) + 1
        upheld, claims = np.zeros((2, 2 * size))
        for candidates, attribute_scores, calibration in zip(
            training_set.candidates, scores, calibrations, strict=True
        ):
            cells, labels = candidates.all_cells, training_set.labels[candidates.attribute]
            votes = candidates.source_votes
            beliefs = np.ones(cells.candidates.size)
            scaled = attribute_scores * calibration.scale(candidates)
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

    def trust(self) -> Floats:
        """Return each source's vote weight, from its smoothed accuracy over all attributes."""
        average = (self.upheld.sum() + 1) / (self.claims.sum() + 2)
        accuracy = smooth(self.upheld.sum(axis=0), self.claims.sum(axis=0), average)
        accuracy[-1] = average
        return vote_weights(accuracy, SETTINGS.usual_wrong_values)

    def disputes_upheld(self, sources: SourceIndex) -> dict[str, float]:
        """Return the upheld share of each source's disputed claims, if it has enough."""
        return {
            source: float(self.upheld[0, place] / self.claims[0, place])
            for source, place in sources.places.items()
            if self.claims[0, place] >= _MIN_DISPUTES_REPORTED
        }
