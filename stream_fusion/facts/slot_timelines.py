"""Applies the model of `timeline.py` to the facts of a table."""

from collections import defaultdict

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.facts.claims import Statement, Support
from stream_fusion.facts.consensus import Consensus
from stream_fusion.facts.settings import SETTINGS
from stream_fusion.facts.table import NO_TIME, UNKNOWN, FactTable
from stream_fusion.facts.timeline import (
    MOST_DATES,
    Statements,
    current_probabilities,
    statement_at,
    statements_of,
)

MOST_RIVALS = 10  # Per slot, as a cell lists no more alternatives.


class SlotTimelines:
    """Weighs the flagged facts by their documents and dates.

    `probability` is the given one, except in single-valued slots whose rival facts are stated at
    different dates. There it is the probability that the fact holds at the latest of them.
    """

    def __init__(
        self,
        table: FactTable,
        is_weighed: Flags,
        probability: Floats,
        ceiling: float,
        consensus: Consensus,
    ) -> None:
        self._table, self._places, self._ceiling = table, np.flatnonzero(is_weighed), ceiling
        # The ceiling stands for mistakes that all documents share, so it applies once, at the end.
        odds = (probability / (ceiling - probability).clip(1e-9)).clip(max=SETTINGS.highest_odds)
        statements = statements_of(table, is_weighed, odds, consensus)
        self._statements = statements = Statements(
            self._places.searchsorted(statements.candidates), *statements[1:]
        )
        self._slots = slots = GroupIndex.by(table.slots.of[self._places])
        is_single = table.is_single_valued[self._places]
        self._rates = table.relation.take(self._places).array(
            lambda relation: consensus.dynamics_of(relation).change_rate, float
        )
        self._rates *= is_single
        self._current = current_probabilities(slots, slots.max(self._rates), statements)

        dated = statements.times != NO_TIME
        by_slot = GroupIndex(slots.of[statements.candidates[dated]], slots.size)
        dates = by_slot.distinct(GroupIndex.by(statements.times[dated]).of)
        is_contest = is_single & ((dates > 1) & (slots.count() > 1))[slots.of]
        in_time = np.full(len(table), np.nan)
        in_time[self._places[is_contest]] = ceiling * self._current[is_contest]
        is_kept = np.isnan(in_time) | (table.truth != UNKNOWN)
        self.probability = np.where(is_kept, probability, in_time.round(4).clip(0.0001, 0.9999))
        self.of_labelled = np.nan_to_num(in_time) * (table.truth == 1)  # It breaks their ties.

    def supports(self, is_credible: Flags, accepted: Flags) -> list[Support | None]:
        """Return the support of each accepted fact, and of the likeliest of its rivals.

        A rival's first step must be accepted. One that is not credible is of use only where it
        may meet records.
        """
        table, places = self._table, self._places
        meets_records = table.relation.array(table.schema.feeds_an_attribute, bool)
        is_rival = table.is_single_valued & (is_credible | meets_records)
        for place, first in table.first_steps.items():
            is_rival[place] &= first is not None and accepted[first]
        is_listed = (accepted | is_rival)[places]
        is_listed &= accepted[places] | (self._ranks(is_credible[places]) <= MOST_RIVALS)
        listed = defaultdict(list)
        for candidate, time, weight in zip(*(f.tolist() for f in self._statements), strict=True):
            listed[candidate].append(statement_at(time, weight))
        supports: list[Support | None] = [None] * len(table)
        fields = places.tolist(), self._rates.tolist(), is_credible.tolist(), accepted.tolist()
        place_of, rates, credible, chosen = fields
        for candidate in np.flatnonzero(is_listed).tolist():
            place, statements = place_of[candidate], _shortened(listed[candidate])
            supports[place] = Support(
                statements, rates[candidate], self._ceiling, credible[place], chosen[place]
            )
        return supports

    def _ranks(self, is_credible: Flags) -> Indices:
        """Return each fact's rank in its slot, from 0, with the credible ones first."""
        slot = self._slots.of
        order = np.lexsort((-self._current, ~is_credible, slot))
        ranks: Indices = order.argsort() - slot.searchsorted(slot)
        return ranks


def _shortened(statements: list[Statement]) -> tuple[Statement, ...]:
    """Join a fact's earliest statements, if it has more dates than a timeline tells apart."""
    undated = [statement for statement in statements[:1] if statement.time is None]
    if len(dated := statements[len(undated) :]) <= MOST_DATES:
        return tuple(statements)
    early, late = dated[: 1 - MOST_DATES], dated[1 - MOST_DATES :]
    return *undated, Statement(early[-1].time, sum(one.weight for one in early)), *late
