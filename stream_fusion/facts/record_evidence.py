"""Lets records testify about facts, so that the consensus learns whom to trust without labels."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from stream_fusion.core.group_index import GroupIndex, Indices
from stream_fusion.facts.claims import RecordedValue
from stream_fusion.facts.table import NO_TIME, UNKNOWN, FactTable, is_no_answer


def truth_by_records(table: FactTable, recorded: Iterable[RecordedValue]) -> Indices:
    """Return each fact's truth for the tally: its label, or else what its subject's records say.

    A fact counts as true if most of the records that have a value agree with it, and as false if
    none does. But a fact that is newer than the records, and was extracted more than once, may
    report a change, and so stays unknown.
    """
    answers, agreeing = Counter[tuple[object, ...]](), np.zeros(len(table), np.intp)
    updated: dict[tuple[object, ...], float] = {}
    for value in recorded:
        if not is_no_answer(value.object):
            variant = table.spellings.variant_of(value)
            slot, time = variant[:4], np.inf if value.updated_at is None else value.updated_at
            answers[slot] += 1
            updated[slot] = max(updated.get(slot, time), time)
            if (place := table.place.get(table.spellings.fact_of(variant))) is not None:
                agreeing[place] += 1
    if not answers:
        return table.truth
    records = np.array([answers[key[:4]] for key in table.keys]) * table.is_single_valued
    is_newer = table.latest > np.array([updated.get(key[:4], NO_TIME) for key in table.keys])
    is_repeated = GroupIndex(table.fact_of_extraction, len(table)).count() > 1
    is_true, is_false = 2 * agreeing > records, (agreeing == 0) & ~(is_newer & is_repeated)
    is_judged = (table.truth == UNKNOWN) & (records > 0) & (is_true | is_false)
    return np.where(is_judged & ~table.are_no_answer(is_judged), is_true, table.truth)
