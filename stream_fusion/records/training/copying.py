"""Finds groups of sources that copy one another."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from stream_fusion.core.group_index import Flags, Floats, Indices
from stream_fusion.records.cells import Cells
from stream_fusion.records.source_votes import SourceVotes

_MAX_COMPARED = 1000  # The busiest sources. Every pair of them is compared.
_SUSPICIOUS_AGREEMENT = (0.6, 0.8, 0.9, 0.95)
_WARY_AGREEMENT = (0.6, 0.65, 0.7, 0.75, 0.8)
_BENEFIT_OF_DOUBT = 2  # Cells in which a pair is taken to have differed, before any is seen.
# Two sources against one may be copiers or both right, and nothing in their claims tells which.
_LEAST_GROUPS = 3


@dataclass(frozen=True)
class Disputes:
    """Only disputed cells are evidence: where all agree, copiers look like anyone else."""

    cells: list[Cells]  # By attribute.
    votes: list[SourceVotes]
    sources: int

    def suspected_groups(self) -> list[Indices]:
        """Before any truth is known, all we see is that some sources agree in most disputes.

        No one level of agreement is the right cut, so there is a guess for each of several.
        """
        return self._groups(self._agreement, _SUSPICIOUS_AGREEMENT)

    def widest_groups(self) -> Indices:
        """The guess that leaves the fewest independent sources."""
        return min(self._groups(self._agreement, _WARY_AGREEMENT), key=lambda own: len(set(own)))

    def groups_by_mistakes(self, wrong: list[Floats], least_share: float) -> Indices:
        """Good sources agree too, but only copies make the same mistakes."""
        same, met = self._meetings(wrong)
        # Against the fewer mistakes of the two, as a copier adds mistakes of its own.
        shared = same / (np.minimum(met, met.T) + _BENEFIT_OF_DOUBT)
        return self._groups(shared, (least_share,))[0]

    @cached_property
    def _agreement(self) -> Floats:
        same, met = self._meetings([np.ones(cells.candidates.size) for cells in self.cells])
        return same / (met + _BENEFIT_OF_DOUBT)

    @cached_property
    def _compared(self) -> Indices:
        claims = sum(np.bincount(votes.places, minlength=self.sources + 1) for votes in self.votes)
        return np.sort(np.argsort(-np.asarray(claims)[:-1], kind="stable")[:_MAX_COMPARED])

    @cached_property
    def _takes_part(self) -> Flags:
        """Per compared source: it has a claim in some dispute, so it can be a third opinion."""
        return np.diagonal(self._agreement) > 0

    def _meetings(self, weights: list[Floats]) -> tuple[Floats, Floats]:
        """For each pair: the weight of the first's claims that the second shares, and meets."""
        sums = np.zeros((2, len(self._compared), len(self._compared)))
        for cells, votes, weight in zip(self.cells, self.votes, weights, strict=True):
            kept = cells.is_contested[votes.candidates.of]
            claimed, places = votes.candidates.of[kept], votes.places[kept]
            shares = votes.weights[kept]  # Slight for an outdated claim, which is no mistake.
            for total, columns in zip(sums, (claimed, cells.clusters.of[claimed]), strict=True):
                shape = self.sources + 1, int(columns.max(initial=0)) + 1
                own, others = (
                    sparse.csr_array((amounts, (places, columns)), shape)[self._compared]
                    for amounts in (weight[claimed] * shares, shares)
                )
                total += (own @ others.T).toarray()
        return sums[0], sums[1]

    def _groups(self, similarity: Floats, cuts: tuple[float, ...]) -> list[Indices]:
        """For each cut and source: the first source of its group."""
        if len(similarity) <= _LEAST_GROUPS:
            return [np.arange(self.sources)]
        tree = linkage(squareform(np.clip(1 - similarity, 0, 1), checks=False), "average")
        guesses = []
        for cut in cuts:
            found = fcluster(tree, 1 - cut, "distance")
            _, first, group = np.unique(found, return_index=True, return_inverse=True)
            guesses.append(np.arange(self.sources))
            if len(set(found[self._takes_part])) >= _LEAST_GROUPS:
                guesses[-1][self._compared] = self._compared[first[group]]
        return guesses
