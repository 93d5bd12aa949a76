"""Learns how often each single-valued relation changes, from how its documents disagree.

Two documents about one slot disagree because one is wrong, or because the object has changed. Only
the second cause grows with the time between them. So the share that agree after a gap of t years is
fitted as `agreement * exp(-rate * t)`, as a variogram with a nugget is in geostatistics. The counts
behind it add up over subjects, and are part of the tally.
"""

from math import lcm
from typing import NamedTuple

import numpy as np

from stream_fusion.core.group_index import GroupIndex, Indices, Numbers
from stream_fusion.facts.columns import group_by, one_of_each
from stream_fusion.facts.settings import SETTINGS
from stream_fusion.facts.table import NO_TIME, FactTable, latest_of

YEAR = 365.25 * 86_400e6  # In microseconds.

# Gaps are counted in bins around these lengths in years, from an hour or so to a century.
_GAPS = 2 ** np.arange(-13, 7.5, 0.5)
_GAP_EDGES = np.sqrt(_GAPS[1:] * _GAPS[:-1]) * YEAR
OUTCOMES = 2 * len(_GAPS)  # For each bin: the documents disagree, or they agree.
# A slot's n documents give n - 1 observations, which its pairs share. One is this many units.
_UNITS = lcm(*range(1, SETTINGS.compared_documents + 1))

# The grid is coarse, so that new facts seldom move a rate.
_RATES = np.append(0, 2.0 ** np.arange(-9, 9))
_AGREEMENTS = np.arange(0.01, 1, 0.02)


class DocumentPairs(NamedTuple):
    """Lists pairs of dated documents that answer one slot."""

    facts: Indices  # The earlier document's answer.
    outcomes: Indices  # Twice the bin of their gap, plus 1 if they agree.
    units: Indices


def document_pairs(table: FactTable) -> DocumentPairs:
    """Compare the answers of the latest few documents of each single-valued slot."""
    is_dated = table.is_single_valued & (table.latest != NO_TIME)
    if not is_dated.any():
        return DocumentPairs(*np.zeros((3, 0), np.intp))
    facts, times = _answers(table, is_dated & ~table.are_no_answer(is_dated))
    slots = GroupIndex.by(table.slots.of[facts])
    from_last = slots.count().cumsum()[slots.of] - 1 - np.arange(len(facts))
    compared = slots.count().clip(max=SETTINGS.compared_documents)[slots.of]
    first = np.arange(len(facts)).repeat(np.where(from_last < compared, from_last, 0))
    second = first + 1 + np.arange(len(first)) - first.searchsorted(first)
    bins = _GAP_EDGES.searchsorted(times[second] - times[first])
    outcomes = 2 * bins + (facts[first] == facts[second])
    return DocumentPairs(facts[first], outcomes, 2 * _UNITS // compared[first])


def _answers(table: FactTable, is_answer: Numbers) -> tuple[Indices, Indices]:
    """Return the fact and time of each dated document, in order of slot and time.

    A document's answer is the fact that most extractors read in it. With a tie it has none.
    """
    rows = np.flatnonzero(is_answer[table.fact_of_extraction] & (table.times != NO_TIME))
    documents = GroupIndex.by(table.documents.of[rows])
    readings = group_by(documents.of, table.fact_of_extraction[rows])
    votes, one = readings.distinct(table.vote_of_extraction[rows]), one_of_each(readings)
    rivals = GroupIndex(documents.of[one], documents.size)
    is_top = votes == rivals.max(votes)[rivals.of]
    answers = one[is_top & (rivals.sum(is_top)[rivals.of] == 1)]
    facts = table.fact_of_extraction[rows[answers]]
    times = latest_of(documents, table.times[rows])[documents.of[answers]]
    order = np.lexsort((facts, times, table.slots.of[facts]))
    return facts[order], times[order]


def fitted_rate(outcomes: Numbers) -> float:
    """Return the posterior median of a relation's changes per year, from its outcomes' units."""
    disagreed, agreed = outcomes.reshape(-1, 2).T / _UNITS
    log_agree = np.log(_AGREEMENTS)[:, None, None] - np.outer(_RATES, _GAPS)
    fit = log_agree @ agreed + np.log1p(-np.exp(log_agree)) @ disagreed
    fit += (SETTINGS.usual_agreement - 2) * np.log(_AGREEMENTS)[:, None]  # A beta prior.
    likelihood = np.exp(fit - fit.max()).sum(axis=0)
    distances = np.log(_RATES[1:] / SETTINGS.usual_change_rate) / SETTINGS.change_rate_spread
    changing = np.exp(-(distances**2) / 2)
    changing *= (1 - SETTINGS.constant_share) / changing.sum()
    posterior = (np.append(SETTINGS.constant_share, changing) * likelihood).cumsum()
    return float(_RATES[(posterior / posterior[-1]).round(6).searchsorted(0.5)])
