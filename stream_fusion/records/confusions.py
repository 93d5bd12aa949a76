"""Which values each source takes for which, in an attribute that has few."""

from dataclasses import dataclass

import numpy as np

from stream_fusion.core.group_index import Floats, GroupIndex
from stream_fusion.records.cells import Cells
from stream_fusion.records.source_votes import SourceVotes
from stream_fusion.records.vocabulary import Vocabulary


@dataclass(frozen=True)
class Confusions:
    """What Dawid and Skene's model adds to the trusted votes. A rare value is left to those."""

    values: Vocabulary
    base_rates: Floats  # Per value: the logarithm of how often it is true, less their mean.
    corrections: Floats  # By source, claimed value and true value.

    @classmethod
    def none(cls) -> "Confusions":
        return cls(Vocabulary(np.zeros(0, np.intp)), np.zeros(0), np.zeros((0, 0, 0)))

    def scores(self, cells: Cells, votes: SourceVotes) -> Floats:
        """Per candidate."""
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
