"""Features by which claims that are alike back each other."""

import numpy as np

from stream_fusion.records.batch import Floats
from stream_fusion.records.cells import Cells
from stream_fusion.records.features.candidates import Candidates
from stream_fusion.records.group_index import GroupIndex

# A word that this share of the votes holds counts neither for nor against a value. It is below
# one half because sources drop words far more often than they add them.
_NEUTRAL_WORD_SHARE = 0.3


def alike_claims(candidates: Candidates) -> Floats:
    return candidates.alike_votes


def general_claims(candidates: Candidates) -> Floats:
    return candidates.support.from_general(candidates.trusted_votes, candidates.voices)


def common_words(candidates: Candidates) -> Floats:
    owners, backing = _backing(candidates.cells, candidates.trusted_shares)
    return owners.sum(np.minimum(backing - _NEUTRAL_WORD_SHARE, _NEUTRAL_WORD_SHARE))


def similar_claims(candidates: Candidates) -> Floats:
    shares = candidates.trusted_shares
    owners, backing = _backing(candidates.cells, shares)
    return owners.sum(backing - shares[owners.of]) / np.maximum(owners.count(), 1)


def _backing(cells: Cells, shares: Floats) -> tuple[GroupIndex, Floats]:
    """The candidates' pieces, and the share of the votes that holds each."""
    pieces = cells.usual["pieces"]
    owners, slots = np.nonzero(pieces)
    same_piece = GroupIndex.by(cells.clusters.of[owners] << 32 | pieces[owners, slots])
    return GroupIndex(owners, len(shares)), same_piece.sum(shares[owners])[same_piece.of]
