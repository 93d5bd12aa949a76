"""Learns how often each single-valued relation changes, from how its documents disagree.

Two documents about one slot disagree because one is wrong, or because the object has changed. Only
the second cause grows with the time between them. So the share that agree after a gap of t years is
fitted as `agreement * exp(-rate * t)`, as a variogram with a nugget is in geostatistics. The counts
behind it add up over subjects, and are part of the tally.

An answer that several extractors read in one document is *confirmed*. Pairs of those have an
`agreement` of their own, which also tells how often such a document is right.
"""

from math import lcm, prod
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices, Numbers
from stream_fusion.facts.columns import group_by, one_of_each
from stream_fusion.facts.settings import SETTINGS
from stream_fusion.facts.table import NO_TIME, FactTable, latest_of

YEAR = 365.25 * 86_400e6  # In microseconds.

# Gaps are counted in bins around these lengths in years, from an hour or so to a century.
_GAPS = 2 ** np.arange(-13, 7.5, 0.5)
_GAP_EDGES = np.sqrt(_GAPS[1:] * _GAPS[:-1]) * YEAR
_OUTCOME_SHAPE = (
    2,
    2,
    len(_GAPS),
)  # Whether two answers agree, whether both are confirmed, their gap.
OUTCOMES = prod(_OUTCOME_SHAPE)
# A slot's n documents give n - 1 observations, which its pairs share. One is this many units.
_UNITS = lcm(*range(1, SETTINGS.compared_documents + 1))

# The grid is coarse, so that new facts seldom move a rate.
_RATES = np.append(0, 2.0 ** np.arange(-9, 9))
_AGREEMENTS = np.arange(0.01, 1, 0.02)


class Dynamics(Struct, frozen=True):
    """Holds what a relation's dated documents show. Both numbers are rounded coarsely."""

    change_rate: float = SETTINGS.usual_change_rate  # Per year.
    confirmed_odds: float = 0  # That a confirmed answer is right, as far as there is proof.


class DocumentPairs(NamedTuple):
    """Lists pairs of dated documents that answer one slot."""

    facts: Indices  # The earlier document's answer.
    outcomes: Indices  # Places in an array of `_OUTCOME_SHAPE`.
    units: Indices


def document_pairs(table: FactTable) -> DocumentPairs:
    """Compare the answers of the latest few documents of each single-valued slot."""
    is_dated = table.is_single_valued & (table.latest != NO_TIME)
    if not is_dated.any():
        return DocumentPairs(*np.zeros((3, 0), np.intp))
    facts, times, is_confirmed = _answers(table, is_dated & ~table.are_no_answer(is_dated))
    slots = GroupIndex.by(table.slots.of[facts])
    from_last = slots.count().cumsum()[slots.of] - 1 - np.arange(len(facts))
    compared = slots.count().clip(max=SETTINGS.compared_documents)[slots.of]
    first = np.arange(len(facts)).repeat(np.where(from_last < compared, from_last, 0))
    second = first + 1 + np.arange(len(first)) - first.searchsorted(first)
    bins = _GAP_EDGES.searchsorted(times[second] - times[first])
    flags = facts[first] == facts[second], is_confirmed[first] & is_confirmed[second]
    outcomes = np.ravel_multi_index((*flags, bins), _OUTCOME_SHAPE)
    return DocumentPairs(facts[first], outcomes, 2 * _UNITS // compared[first])


def _answers(table: FactTable, is_answer: Flags) -> tuple[Indices, Indices, Flags]:
    """Return each dated document's answer, time and whether it is confirmed, by slot and time.

    A document's answer is the fact that most extractors read in it. With a tie it has none.
    """
    rows = np.flatnonzero(is_answer[table.fact_of_extraction] & (table.times != NO_TIME))
    documents = GroupIndex.by(table.documents.of[rows])
    readings = group_by(documents.of, table.fact_of_extraction[rows])
    votes, one = readings.distinct(table.vote_of_extraction[rows]), one_of_each(readings)
    rivals = GroupIndex(documents.of[one], documents.size)
    is_top = votes == rivals.max(votes)[rivals.of]
    is_top &= rivals.sum(is_top)[rivals.of] == 1
    answers = one[is_top]
    facts = table.fact_of_extraction[rows[answers]]
    times = latest_of(documents, table.times[rows])[documents.of[answers]]
    order = np.lexsort((facts, times, table.slots.of[facts]))
    return facts[order], times[order], votes[is_top][order] > 1


def fitted_dynamics(outcomes: Numbers) -> Dynamics:
    """Fit the curve to one relation's units of each outcome, and return posterior medians."""
    disagreed, agreed = outcomes.reshape(_OUTCOME_SHAPE) / _UNITS
    log_agree = np.log(_AGREEMENTS)[:, None, None] - np.outer(_RATES, _GAPS)
    # This is by agreement, rate and whether the pairs are confirmed.
    fit = log_agree @ agreed.T + np.log1p(-np.exp(log_agree)) @ disagreed.T
    fit += (SETTINGS.usual_agreement - 2) * np.log(_AGREEMENTS)[:, None, None]  # A beta prior.
    log_posterior = np.logaddexp.reduce(fit).sum(axis=1) + np.log(_rate_prior())
    rate = _median(log_posterior)
    right = np.sqrt(_AGREEMENTS[_median(fit[:, rate, 1])])
    seen = (agreed + disagreed)[1].sum()
    odds = right / (1 - right) * seen / (seen + SETTINGS.prior_pairs)
    rounded = 2 ** np.log2(1 + odds).round(6).round() - 1
    return Dynamics(float(_RATES[rate]), float(rounded))


def _rate_prior() -> Floats:
    """Return the prior probability of each rate: log-normal, apart from a share for none."""
    distances = np.log(_RATES[1:] / SETTINGS.usual_change_rate) / SETTINGS.change_rate_spread
    changing = np.exp(-(distances**2) / 2)
    share = SETTINGS.constant_share
    return np.append(share, changing * (1 - share) / changing.sum())


def _median(log_weights: Floats) -> int:
    """Return the place at which half of these weights is reached."""
    sums = np.exp(log_weights - log_weights.max()).cumsum()
    return int((sums / sums[-1]).round(6).searchsorted(0.5))
