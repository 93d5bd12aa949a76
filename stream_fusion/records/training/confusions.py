"""Learns each source's confusion matrix from agreement (Dawid and Skene, 1979)."""

import numpy as np
from scipy import sparse
from scipy.special import gammaln, softmax

from stream_fusion.core.group_index import Floats
from stream_fusion.records.cells import Cells
from stream_fusion.records.confusions import Confusions
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.source_votes import SourceVotes
from stream_fusion.records.training.source_trust import is_decisive
from stream_fusion.records.vocabulary import Vocabulary


def few_values(cells: Cells, votes: SourceVotes) -> Vocabulary | None:
    """Return the attribute's common values if a confusion matrix suits it, or else None.

    The values must be few, and enough sources must meet in cells to reveal their errors.
    """
    values, counts = np.unique(cells.usual["canonical"], return_counts=True)
    common = np.argsort(-counts, kind="stable")[: SETTINGS.confusion_values]
    common = np.sort(common[counts[common] >= SETTINGS.confusion_cells_per_value])
    is_few = len(common) > 1 and counts[common].sum() >= SETTINGS.confusion_share * counts.sum()
    is_told = (
        is_decisive(cells, votes).sum() >= SETTINGS.min_decisive_cells and np.ptp(votes.places) > 0
    )
    return Vocabulary(values[common]) if is_few and is_told else None


def learn_confusions(
    cells: Cells, votes: SourceVotes, trust: Floats, values: Vocabulary
) -> Confusions:
    """Estimate each source's confusion matrix by expectation-maximisation.

    The estimate starts from the vote, and shrinks each source's matrix towards that of all sources.
    If the errors have no pattern, the result is empty.
    """
    size, sources = len(values.keys), len(trust)
    value = values.find(cells.usual["canonical"])[votes.candidates.of]
    kept = value < size
    _, cell = np.unique(cells.clusters.of[votes.candidates.of][kept], return_inverse=True)
    places = cell, votes.places[kept] * size + value[kept]
    shape = int(cell.max()) + 1, sources * size
    claims = sparse.csr_array((votes.weights[kept], places), shape)
    independent_claims = sparse.csr_array((votes.independent_weights[kept], places), shape)
    is_seconded = (independent_claims.sum(axis=1) > 1)[:, None]

    beliefs = independent_claims @ np.tile(np.eye(size), (sources, 1))
    beliefs /= beliefs.sum(axis=1, keepdims=True)
    for _ in range(SETTINGS.confusion_rounds):
        counts = (claims.T @ (beliefs * is_seconded)).reshape(sources, size, size)
        chances = _shrunk(counts)
        base_rates = np.log(beliefs.sum(axis=0) + 1)
        beliefs = softmax(
            independent_claims @ np.log(chances).reshape(-1, size) + base_rates, axis=1
        )

    if not _has_pattern(counts):
        return Confusions.none()

    # As in a trusted vote, a claim adds nothing on average to the values that it does not name.
    logs, is_same = np.log(chances), np.eye(size)
    elsewhere = (logs * (1 - is_same)).sum(axis=2, keepdims=True) / (size - 1)
    corrections = logs - elsewhere - trust[:, None, None] * is_same
    return Confusions(values, base_rates - base_rates.mean(), corrections)


def _has_pattern(counts: Floats) -> bool:
    """Return whether matrices explain the claims better than evenly spread errors do.

    The sources' matrices are judged by their Dirichlet-multinomial evidence. All other parameters
    pay Schwarz's penalty (BIC).
    """
    size, claims, totals = counts.shape[1], counts.sum(axis=(1, 2)), counts.sum(axis=1)
    right = np.trace(counts, axis1=1, axis2=2)
    accuracy = (right + 0.5) / (claims + 1)
    even = right @ np.log(accuracy) + (claims - right) @ np.log((1 - accuracy) / (size - 1))
    even -= np.log1p(claims).sum() / 2
    evidence = max(
        (gammaln(counts + prior) - gammaln(prior)).sum()
        + (gammaln(strength) - gammaln(totals + strength)).sum()
        for strength in SETTINGS.confusion_strengths
        for prior in [strength * _pooled(counts)]
    )
    return bool(evidence - size * (size - 1) * np.log1p(claims.sum() / size) / 2 > even)


def _pooled(counts: Floats) -> Floats:
    """Return the smoothed confusion matrix of all sources together."""
    pooled: Floats = counts.sum(axis=0) + np.eye(counts.shape[1]) + 0.5
    return np.asarray(pooled / pooled.sum(axis=0))


def _shrunk(counts: Floats) -> Floats:
    """Return each source's confusion matrix, shrunk towards that of all sources.

    An entry is the probability of the row's claim, given the column's true value.
    """
    size = counts.shape[1]
    smoothed = counts + SETTINGS.confusion_pseudo_claims * size**2 * _pooled(counts)
    chances: Floats = smoothed / smoothed.sum(axis=1, keepdims=True)
    return chances
