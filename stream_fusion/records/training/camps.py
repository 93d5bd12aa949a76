"""Finds the attributes in which trust from agreement may only reflect the larger camp.

A source that is outvoted in most cells either errs, or means something else by the attribute, as
with net and gross. Agreement is the same both ways, and would turn one vote into a lasting rank.
"""

import numpy as np

from stream_fusion.records.batch import Floats
from stream_fusion.records.cells import Cells
from stream_fusion.records.similarity import Support
from stream_fusion.records.source_votes import SourceVotes
from stream_fusion.records.training.source_trust import (
    MIN_DECISIVE_CELLS,
    SourceTrust,
    Votes,
    is_decisive,
    lacks_third_vote,
)

# Shares of a source's claims that are upheld.
OUTVOTED, _LEADING, _CLEAR_LEAD = 0.4, 0.7, 0.05
_FEW_WRONG_VALUES = 3  # Errors that coincide so often are not independent.
_CROWD = 5.5  # Independent votes in a dispute. So many seldom mean the same wrong thing.


def unfounded_trust(
    supports: dict[str, Support], apart: Votes, grouped: Votes, trust: SourceTrust
) -> set[str]:
    """Where the sources' rank reverses between attributes, none can borrow it from another.

    Nor does it hold in its own, if the votes are few and mistakes coincide.
    """
    cells, size = {name: own.pairs.cells for name, own in supports.items()}, len(trust.variance)
    upheld = np.array(
        [
            upheld_shares(cells[name], apart[name], support.credit(trust.beliefs[name]), size)
            for name, support in supports.items()
        ]
    )
    is_reversed = {name: _is_reversed(upheld, place) for place, name in enumerate(cells)}
    if not any(is_reversed.values()):
        return set()
    return {
        name
        for name, own in cells.items()
        if lacks_third_vote(own, grouped[name])
        or (
            is_reversed[name]
            and trust.wrong_values[name] < _FEW_WRONG_VALUES
            and not has_crowd(own, grouped[name])
        )
    }


def upheld_shares(cells: Cells, votes: SourceVotes, credit: Floats, size: int) -> Floats:
    """Per source: its claims' mean credit in decisive cells. NaN for one that is seldom in any."""
    counted = (is_decisive(cells, votes)[cells.clusters.of] & cells.is_real)[votes.candidates.of]
    claims = np.bincount(votes.places, counted, size)
    upheld = np.bincount(votes.places, counted * credit[votes.candidates.of], size)
    return np.where(claims >= MIN_DECISIVE_CELLS, upheld / np.maximum(claims, 1), np.nan)


def _is_reversed(upheld: Floats, place: int) -> bool:
    """An outvoted source does better in the other attributes than one that leads in this one."""
    others = np.ma.masked_invalid(np.delete(upheld, place, axis=0))
    elsewhere = others.sum(axis=0) / others.count(axis=0)
    outvoted = elsewhere[upheld[place] < OUTVOTED].compressed()
    leading = elsewhere[upheld[place] > _LEADING].compressed()
    return bool(outvoted.max(initial=0) > leading.min(initial=1) + _CLEAR_LEAD)


def has_crowd(cells: Cells, votes: SourceVotes) -> bool:
    is_disputed = cells.clusters.sum(cells.is_real) > 1
    return bool(
        cells.clusters.sum(votes.independent_votes) @ is_disputed >= _CROWD * is_disputed.sum()
    )
