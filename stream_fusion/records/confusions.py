"""Scores candidates by each source's confusion matrix, in an attribute with few values."""

from dataclasses import dataclass

import numpy as np

from stream_fusion.core.group_index import Floats, GroupIndex
from stream_fusion.records.cells import Cells
from stream_fusion.records.source_votes import SourceVotes
from stream_fusion.records.vocabulary import Vocabulary


@dataclass(frozen=True)
class Confusions:
    """Holds the corrections that Dawid and Skene's model adds to the trusted votes.

    A rare value gets no correction, so the trusted votes alone score it.
    """

    values: Vocabulary
    base_rates: Floats  # Per value: the logarithm of how often it is true, less their mean.
    corrections: Floats  # By source, claimed value and true value.

    @classmethod
    def none(cls) -> "Confusions":
        """Return an empty instance, which adds nothing to any score."""
        return cls(Vocabulary(np.zeros(0, np.intp)), np.zeros(0), np.zeros((0, 0, 0)))

    def scores(self, cells: Cells, votes: SourceVotes) -> Floats:
        """Return the correction to each candidate's score."""
        if not len(self.base_rates):
            return np.zeros(cells.candidates.size)
        value = self.values.find(cells.usual["canonical"])
        is_common = value < len(self.base_rates)
        kept = is_common[votes.candidates.of]
        claimed = votes.candidates.of[kept]
        evidence = self.corrections[votes.places[kept], value[claimed]]
        clusters = GroupIndex(cells.clusters.of[claimed], cells.clusters.size)
        sums = clusters.sum_rows(evidence * votes.independent_weights[kept, None]) + self.base_rates
        return np.where(is_common, sums[cells.clusters.of, value * is_common], 0)
