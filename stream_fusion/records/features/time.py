"""Computes features of when a value was given. Ages count within a cell, never from today."""

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.records.features.candidates import Candidates
from stream_fusion.records.features.linear import is_highest

_MICROSECONDS_A_DAY = 86_400e6
_LOG_OF_A_YEAR = np.log1p(365)


def age(candidates: Candidates) -> Floats:
    """Return how far each candidate's newest claim lies behind its cell's newest."""
    return _behind(candidates, candidates.timeline.last_claimed)


def first_age(candidates: Candidates) -> Floats:
    """Return how long before its cell's most recent candidate each one was first claimed."""
    return _behind(candidates, candidates.timeline.first_claimed)


def newest(candidates: Candidates) -> Floats:
    """Return 1 for the candidates with their cell's newest claim, and 0 for the others."""
    return is_highest(candidates.cells.clusters, candidates.timeline.last_claimed)


def oldest(candidates: Candidates) -> Floats:
    """Return 1 for the candidates with their cell's oldest claim, and 0 for the others."""
    return is_highest(candidates.cells.clusters, -candidates.timeline.first_claimed)


def changes(candidates: Candidates) -> Floats:
    """Return log(1 + votes) of the sources that changed to each candidate from another value."""
    cells = candidates.cells
    return np.log1p(cells.claims.sum(cells.claim_votes * candidates.timeline.is_change))


def _behind(candidates: Candidates, times: Floats) -> Floats:
    """Return how far each time lies behind its cell's latest, on a log scale where a year is 1.

    A candidate without a time gets 0.
    """
    rivals, is_timed = candidates.cells.clusters, np.isfinite(times)
    newest = rivals.max(np.where(is_timed, times, -np.inf))[rivals.of]
    gaps = np.subtract(newest, times, out=np.zeros(len(times)), where=is_timed)
    ages: Floats = np.log1p(gaps / _MICROSECONDS_A_DAY) / _LOG_OF_A_YEAR
    return ages
