"""Finds copier_groups of sources that copy one another."""

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from stream_fusion.records.batch import Floats, Indices
from stream_fusion.records.cells import Cells
from stream_fusion.records.source_votes import SourceVotes

_SUSPICIOUS_AGREEMENT = (0.7, 0.75, 0.8, 0.85, 0.9, 0.95)
_SHARED_MISTAKES_OF_COPIES = 0.5
_BENEFIT_OF_DOUBT = 2  # Cells in which a pair is taken to have differed, before any is seen.

Hearing = tuple[Cells, SourceVotes]  # One attribute's contested cells, and who claims what in them.


def suspected_copier_groups(hearings: list[Hearing], sources: int) -> list[Indices]:
    """Before any truth is known, all we see is that some sources agree in nearly every dispute.

    No one level of agreement is the right cut, so there is a guess for each of several.
    """
    everything = [np.ones(cells.candidates.size) for cells, _ in hearings]
    same, met = _meetings(hearings, everything, sources)
    return _copier_groups(same / (met + _BENEFIT_OF_DOUBT), _SUSPICIOUS_AGREEMENT)


def copier_groups_by_mistakes(
    hearings: list[Hearing], beliefs: list[Floats], sources: int
) -> Indices:
    """Good sources agree too, but only copies make the same mistakes."""
    same, met = _meetings(hearings, [1 - belief for belief in beliefs], sources)
    either_erred = met + met.T - same
    return _copier_groups(same / (either_erred + _BENEFIT_OF_DOUBT), (_SHARED_MISTAKES_OF_COPIES,))[
        0
    ]


def _meetings(
    hearings: list[Hearing], weights: list[Floats], sources: int
) -> tuple[Floats, Floats]:
    """For each pair, the weight of the first's claims that the second shares, and that it meets."""
    sums = np.zeros((2, sources + 1, sources + 1))
    for (cells, source_votes), weight in zip(hearings, weights, strict=True):
        claimed = source_votes.candidates.of
        for total, columns in zip(sums, (claimed, cells.clusters.of[claimed]), strict=True):
            shape = sources + 1, int(columns.max(initial=0)) + 1
            own = sparse.csr_array((weight[claimed], (source_votes.places, columns)), shape)
            others = sparse.csr_array(
                (np.ones(len(claimed)), (source_votes.places, columns)), shape
            )
            total += (own @ others.T).toarray()
    return sums[0, :-1, :-1], sums[1, :-1, :-1]


def _copier_groups(similarity: Floats, cuts: tuple[float, ...]) -> list[Indices]:
    if len(similarity) < 2:
        return [np.arange(len(similarity))]
    tree = linkage(squareform(np.clip(1 - similarity, 0, 1), checks=False), "average")
    return [fcluster(tree, 1 - cut, "distance").astype(np.intp) - 1 for cut in cuts]
