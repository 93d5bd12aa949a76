"""Finds groups of sources that copy one another."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from stream_fusion.core.group_index import Flags, Floats, Indices
from stream_fusion.records.cells import Cells
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.source_votes import SourceVotes

_MAX_COMPARED = 1000  # The busiest sources. Every pair of them is compared.


@dataclass(frozen=True)
class Disputes:
    """Groups the sources by how they agree in disputed cells.

    Only those cells are evidence: where all sources agree, copiers look like any others.
    """

    cells: list[Cells]  # By attribute.
    votes: list[SourceVotes]
    sources: int

    def suspected_groups(self) -> list[Indices]:
        """Return several guesses at the copiers, from how often sources agree in disputes.

        Before any truth is known, that is the only evidence. No one level of agreement is the right
        threshold, so there is a guess for each of several.
        """
        return self._groups(self._agreement, SETTINGS.suspicious_agreement)

    def widest_groups(self) -> Indices:
        """Return the guess at the copiers that leaves the fewest independent sources."""
        guesses = self._groups(self._agreement, SETTINGS.wary_agreement)
        return min(guesses, key=lambda groups: len(set(groups)))

    def groups_by_mistakes(self, wrong: list[Floats], least_share: float) -> Indices:
        """Group the sources that share at least `least_share` of their mistakes.

        Good sources agree too, but only copiers make the same mistakes.
        """
        same, met = self._pairwise_sums(wrong)
        # The divisor is the fewer mistakes of the two, as a copier adds mistakes of its own.
        shared = same / (np.minimum(met, met.T) + SETTINGS.pseudo_disagreements)
        return self._groups(shared, (least_share,))[0]

    @cached_property
    def _agreement(self) -> Floats:
        """Return for each pair of sources the share of their disputes in which they agree."""
        same, met = self._pairwise_sums([np.ones(cells.candidates.size) for cells in self.cells])
        return same / (met + SETTINGS.pseudo_disagreements)

    @cached_property
    def _compared(self) -> Indices:
        """Return the places of the sources that are compared, which are the busiest."""
        claims = sum(np.bincount(votes.places, minlength=self.sources + 1) for votes in self.votes)
        return np.sort(np.argsort(-np.asarray(claims)[:-1], kind="stable")[:_MAX_COMPARED])

    @cached_property
    def _takes_part(self) -> Flags:
        """Flag each compared source that has a claim in a dispute, and so is an opinion."""
        return np.diagonal(self._agreement) > 0

    def _pairwise_sums(self, weights: list[Floats]) -> tuple[Floats, Floats]:
        """Return two matrices that sum the weights of one source's claims against another.

        The first counts the disputed claims that the other source shares. The second counts those
        in whose cell it has any claim.
        """
        sums = np.zeros((2, len(self._compared), len(self._compared)))
        for cells, votes, weight in zip(self.cells, self.votes, weights, strict=True):
            kept = cells.is_contested[votes.candidates.of]
            claimed, places = votes.candidates.of[kept], votes.places[kept]
            shares = votes.weights[kept]  # Slight for an outdated claim, which is no mistake.
            for total, columns in zip(sums, (claimed, cells.clusters.of[claimed]), strict=True):
                shape = self.sources + 1, int(columns.max(initial=0)) + 1
                weighted, others = (
                    sparse.csr_array((amounts, (places, columns)), shape)[self._compared]
                    for amounts in (weight[claimed] * shares, shares)
                )
                total += (weighted @ others.T).toarray()
        return sums[0], sums[1]

    def _groups(self, similarity: Floats, cuts: tuple[float, ...]) -> list[Indices]:
        """Cluster the sources at each threshold, and map each to the first of its group."""
        if len(similarity) <= SETTINGS.least_groups:
            return [np.arange(self.sources)]
        tree = linkage(squareform(np.clip(1 - similarity, 0, 1), checks=False), "average")
        guesses = []
        for cut in cuts:
            found = fcluster(tree, 1 - cut, "distance")
            _, first, group = np.unique(found, return_index=True, return_inverse=True)
            guesses.append(np.arange(self.sources))
            if len(set(found[self._takes_part])) >= SETTINGS.least_groups:
                guesses[-1][self._compared] = self._compared[first[group]]
        return guesses
