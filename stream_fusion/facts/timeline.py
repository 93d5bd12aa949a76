"""Finds how likely each of a slot's objects is to hold now, from what was stated when.

This is the forward algorithm of a hidden Markov model. The state is the true object: one of the
slot's candidates, or one that nobody has named. Each statement multiplies its candidate's odds.
Between two dates the state is drawn anew, with a chance that follows from the relation's rate of
change. Statements without a date count at the slot's latest date.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.facts.change_rates import YEAR
from stream_fusion.facts.claims import Statement
from stream_fusion.facts.columns import group_by
from stream_fusion.facts.consensus import Consensus
from stream_fusion.facts.settings import SETTINGS
from stream_fusion.facts.table import NO_TIME, FactTable, latest_of

MOST_DATES = 64  # Per slot. Earlier statements count at the earliest of these.
_HEAVIEST = 200.0  # More weight at one date could overflow.
# However long the gap, a statement must about reach the quorum to replace an established object.
_LIKELIEST_CHANGE = 1 / (1 + SETTINGS.odds_at_quorum)


class Statements(NamedTuple):
    """Holds the fields of many `Statement`s in arrays, with the candidate that each is for."""

    candidates: Indices
    times: Indices  # NO_TIME for one without a date.
    weights: Floats

    @classmethod
    def of(cls, statements: Sequence[tuple[int, Statement]]) -> "Statements":
        """Convert pairs of a candidate and a statement."""
        return cls(
            np.array([candidate for candidate, _ in statements], np.intp),
            np.array([NO_TIME if s.time is None else s.time for _, s in statements], np.intp),
            np.array([statement.weight for _, statement in statements], np.float64),
        )


def statement_at(time: int, weight: float) -> Statement:
    """Return the statement for a time from an array, which may be NO_TIME."""
    return Statement(None if time == NO_TIME else time, weight)


def weight_of(odds: Floats) -> Floats:
    """Return the weight of a statement that, were it the only one, would have about these odds."""
    weights: Floats = np.log1p(SETTINGS.unnamed_objects * odds)
    return weights


def statements_of(
    table: FactTable, wanted: Flags, odds: Floats, consensus: Consensus
) -> Statements:
    """Divide each wanted fact's odds among its documents, and add up those of each date.

    A document in which all of a fact's extractors read it has the fact's whole odds, and one with
    fewer has less, by the curve that turns scores into odds. If several read it and they reach the
    quorum, it also gets the odds that such documents have proved to have in its relation.
    """
    votes = table.per_vote(consensus.weights, 1)
    rows = np.flatnonzero(wanted[table.fact_of_extraction])
    fact, vote = table.fact_of_extraction[rows], table.vote_of_extraction[rows]
    readings = group_by(fact, table.documents.of[rows])
    voters = readings.split(vote)
    read = GroupIndex(voters.common(readings.of), readings.size).sum(votes[voters.common(vote)])
    facts, times = readings.common(fact), latest_of(readings, table.times[rows])
    all_votes, steps = table.total(votes), SETTINGS.statement_steps
    odds = odds[facts] * (read / all_votes[facts]) ** SETTINGS.unlabelled_slope
    proved = table.relation.array(lambda name: consensus.dynamics_of(name).confirmed_odds, float)
    is_confirmed = (readings.distinct(vote) > 1) & (odds.round(6) >= SETTINGS.odds_at_quorum)
    odds = (odds + is_confirmed * proved[facts]).clip(max=SETTINGS.highest_odds)
    # Votes and rounded weights add up exactly, in whatever order the documents come.
    weights = (weight_of(odds).round(6) * 1024).round() / 1024
    dates = group_by(facts, GroupIndex.by(times).of)
    facts = dates.common(facts)
    repeats = (dates.sum(read) / all_votes[facts] - 1).clip(0)
    weights = dates.sum(weights) / (1 + SETTINGS.document_correlation * repeats)
    return Statements(facts, dates.common(times), (weights * steps).round() / steps)


def current_probabilities(slots: GroupIndex, rates: Floats, statements: Statements) -> Floats:
    """Return each candidate's probability at its slot's latest date. `rates` is per slot."""
    slot = slots.of[statements.candidates]
    steps, gaps = _steps(slot, statements.times, slots.size)
    changes = (-np.expm1(-rates * gaps / YEAR)).clip(max=_LIKELIEST_CHANGE)
    uniform = 1 / (slots.count() + SETTINGS.unnamed_objects)
    state, unnamed = uniform[slots.of], SETTINGS.unnamed_objects * uniform
    for step in reversed(range(len(gaps))):
        in_step = steps == step
        weights = GroupIndex(statements.candidates[in_step], len(state)).sum(
            statements.weights[in_step]
        )
        state = state * np.exp(weights.clip(max=_HEAVIEST))
        # A slot without this step stays the same to the last bit, whichever slots are beside it.
        total = np.where(
            np.bincount(slot[in_step], minlength=slots.size), slots.sum(state) + unnamed, 1
        )
        kept, drawn = (1 - changes[step]) / total, changes[step] * uniform
        state = state * kept[slots.of] + drawn[slots.of]
        unnamed = unnamed * kept + drawn * SETTINGS.unnamed_objects
    return state.round(9)


def _steps(slot: Indices, times: Indices, size: int) -> tuple[Indices, Floats]:
    """Number each slot's dates from its latest, which is 0, and return each statement's number.

    Also return, by number and slot, the time from that date to the next.
    """
    times = np.where(times == NO_TIME, latest_of(GroupIndex(slot, size), times)[slot], times)
    dates = group_by(slot, GroupIndex.by(-times).of)
    owners, times = dates.common(slot), dates.common(times)
    numbers = np.arange(dates.size) - owners.searchsorted(owners)
    gaps = np.zeros((min(numbers.max(initial=0) + 1, MOST_DATES), size))
    earlier = np.flatnonzero((numbers > 0) & (numbers < MOST_DATES))
    gaps[numbers[earlier], owners[earlier]] = times[earlier - 1] - times[earlier]
    return numbers.clip(max=MOST_DATES - 1)[dates.of], gaps


def latest_date(statements: Iterable[Statement]) -> str | None:
    """Return the date of the latest dated statement, as it is published."""
    return date_text(max((s.time for s in statements if s.time is not None), default=NO_TIME))


def date_text(time: int) -> str | None:
    """Format a time in ISO 8601, as a date alone if it is midnight in UTC.

    >>> date_text(0), date_text(10**6), date_text(NO_TIME)
    ('1970-01-01', '1970-01-01T00:00:01+00:00', None)
    """
    if time == NO_TIME:
        return None
    text = (datetime(1970, 1, 1) + timedelta(microseconds=time)).isoformat()
    return text[:10] if text.endswith("T00:00:00") else f"{text}+00:00"
