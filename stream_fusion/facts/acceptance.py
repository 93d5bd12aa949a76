"""Turns scores into verdicts by calibration, labels, a threshold and the paper's constraints.

The constraints are those of section 3.4 of the Consensus Maximization Fusion paper.
"""

import math
from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from msgspec import Struct

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.core.logistic import sigmoid
from stream_fusion.facts.claims import Citation, Support, Triple, Verdict
from stream_fusion.facts.columns import Encoded, group_by, one_of_each
from stream_fusion.facts.consensus import Consensus
from stream_fusion.facts.settings import SETTINGS
from stream_fusion.facts.slot_timelines import SlotTimelines
from stream_fusion.facts.spellings import preferred
from stream_fusion.facts.table import NO_TIME, UNKNOWN, FactTable
from stream_fusion.facts.timeline import date_text
from stream_fusion.values.folding import caseless

MOST_SOURCES = 5
_LEAST = 0.0001  # Probabilities have four digits.

T = TypeVar("T")


class Calibration(Struct, frozen=True):
    """Maps a method's margin to a probability. `cut` is the lowest probability that is accepted."""

    # Log-odds rise along straight lines between these margins, and are level beyond.
    margins: tuple[float, ...]
    log_odds: tuple[float, ...]
    cut: float
    ceiling: float = 1.0

    @classmethod
    def line(
        cls, slope: float, intercept: float, cut: float, ceiling: float = 1.0
    ) -> "Calibration":
        """Return a calibration whose log-odds are linear in the margin, from -10 to 10."""
        ends = -10.0, 10.0
        return cls(ends, tuple(slope * end + intercept for end in ends), cut, ceiling)

    def probability(self, margins: Floats) -> Floats:
        """Convert margins to probabilities, none of which exceeds the ceiling."""
        return self.ceiling * sigmoid(np.interp(margins, self.margins, self.log_odds))


# This applies to the logarithm of the consensus score, with the cut at the quorum.
WITHOUT_LABELS = Calibration.line(
    slope=SETTINGS.unlabelled_slope,
    intercept=math.log(SETTINGS.odds_at_quorum),
    cut=SETTINGS.unlabelled_cut,
    ceiling=SETTINGS.unlabelled_ceiling,
)


def eligible(table: FactTable, scores: Floats) -> Flags:
    """Flag the best fact of each single-valued slot, and every fact of the other slots.

    Ties go to the fact with more votes, and then to the first object in sorted order.
    """
    slot = table.slots.of
    order = np.lexsort((-table.votes, -scores, slot))
    wins = ~table.is_single_valued
    wins[order[np.diff(slot[order], prepend=-1) > 0]] = True
    return wins


def accept(table: FactTable, scores: Floats, cut: float) -> Flags:
    """Flag the eligible facts that reach the cut and whose first step, if any, is accepted."""
    accepted = (scores >= cut) & eligible(table, scores)
    for place, first in table.first_steps.items():
        accepted[place] &= first is not None and accepted[first]
    return accepted


def verdicts(
    table: FactTable, probability: Floats, calibration: Calibration, consensus: Consensus
) -> list[Verdict]:
    """Build a verdict for each fact of the table, from its probability without regard to time.

    A label overrides that probability.
    """
    is_dated = table.is_single_valued & (table.slots.max(table.latest) > NO_TIME)[table.slots.of]
    is_weighed = is_dated | table.relation.array(table.schema.feeds_an_attribute, bool)
    # Only a label is certain. Among facts labelled true, the votes still pick a slot's winner.
    probability, cut = (
        np.round(probability, 4).clip(_LEAST, 1 - _LEAST),
        max(calibration.cut, _LEAST),
    )
    is_no_answer = table.are_no_answer((probability >= cut) | is_weighed)
    probability[is_no_answer] = _LEAST
    probability = np.where(table.truth == UNKNOWN, probability, table.truth)
    is_weighed &= np.where(table.truth == UNKNOWN, ~is_no_answer, table.truth == 1)
    supports: list[Support | None] = [None] * len(table)
    if is_weighed.any():
        timeline = SlotTimelines(table, is_weighed, probability, calibration.ceiling, consensus)
        is_credible = np.maximum(probability, timeline.probability) >= cut
        # Credible facts come first, then the likeliest, and among labelled ones the latest.
        accepted = accept(table, is_credible + timeline.probability + timeline.of_labelled, 1)
        probability, supports = timeline.probability, timeline.supports(is_credible, accepted)
    else:
        accepted = accept(table, probability, cut)

    relations = _relations(table).tolist()
    objects = table.objects.tolist()
    for place, variant in table.labelled.items():  # A label vouches for no fuller spelling.
        if table.truth[place]:
            objects[place] = table.spellings.text[variant]

    vias: list[Triple | None] = [None] * len(table)
    for place, first in table.first_steps.items():  # In their best spelling, if extracted.
        key = table.keys[place]
        step = key.via if first is None else (relations[first], objects[first])
        vias[place] = Triple(key.root, *step)

    voters = Encoded(table.extractor_of_vote, table.extractors).tolist()
    claims = table.subject.tolist(), relations, objects, vias
    decisions = probability.tolist(), accepted.tolist(), _in_tuples(voters, table.votes)
    evidence = _other_spellings(table, objects), *_sources(table)
    times = GroupIndex.by(table.latest)
    dates = Encoded(times.of, list(map(date_text, times.common(table.latest).tolist())))
    return list(map(Verdict, *claims, *decisions, *evidence, dates.tolist(), supports))


def _relations(table: FactTable) -> Encoded[str]:
    """Return the name of each fact's relation, in its extractors' own case if they use it."""
    facts = GroupIndex(table.fact_of_extraction, len(table))
    names = Encoded(table.relation.codes[facts.of], table.relation.values)
    given = table.extractions.relation.pair(names)
    return preferred(facts, given.map(lambda pair: pair[caseless(pair[0]) != pair[1]]))


def _other_spellings(table: FactTable, objects: list[str]) -> list[tuple[str, ...]]:
    """Return each fact's sorted spellings, apart from the one in `objects`."""
    texts, fact = table.extractions.object.map(str.strip).sorted(), table.fact_of_extraction
    rows = one_of_each(group_by(fact, texts.codes))
    rows = rows[np.array(texts.tolist(rows), object) != np.array(objects, object)[fact[rows]]]
    return _in_tuples(texts.tolist(rows), np.bincount(fact[rows], minlength=len(table)))


def _sources(table: FactTable) -> tuple[list[tuple[Citation, ...]], list[int]]:
    """Return each fact's selected citations, and how many distinct ones it has."""
    read, vote, fact = table.extractions, table.vote_of_extraction, table.fact_of_extraction
    place = read.doc, read.start, read.end
    rows = one_of_each(group_by(vote, *(column.codes for column in place)))
    lacks_doc = read.doc.array(lambda doc: doc is None)
    rows = rows[(2 * fact + lacks_doc)[rows].argsort(kind="stable")]
    voters = Encoded(table.extractor_of_vote, table.extractors).tolist(vote[rows])
    citations = list(map(Citation, voters, *(column.tolist(rows) for column in place)))
    totals = np.bincount(fact[rows], minlength=len(table))
    sources = _in_tuples(citations, totals)
    # Where there are few, and each extractor has only one, there is nothing to select.
    for crowded in np.flatnonzero(totals > table.votes.clip(max=MOST_SOURCES)).tolist():
        sources[crowded] = select_citations(sources[crowded])
    return sources, totals.tolist()


def _in_tuples(items: list[T], sizes: Indices) -> list[tuple[T, ...]]:
    """Cut the items into consecutive tuples of these sizes."""
    whole, ends = tuple(items), sizes.cumsum().tolist()
    return [whole[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def select_citations(sources: Iterable[Citation]) -> tuple[Citation, ...]:
    """Select up to `MOST_SOURCES` citations, spread over the extractors.

    Those that name a document come first. Every extractor's first citation comes before any
    extractor's second.
    """
    ranked: list[tuple[bool, int, int, Citation]] = []
    counts: Counter[str] = Counter()
    for source in sorted(sources, key=_citation_order):
        ranked.append((source.doc is None, counts[source.extractor], len(ranked), source))
        counts[source.extractor] += 1
    return tuple(entry[-1] for entry in sorted(ranked)[:MOST_SOURCES])


def _citation_order(source: Citation) -> tuple[bool, str, str, int, int]:
    """Return a key that sorts citations by extractor and position, with no document last."""
    start, end = (-1 if offset is None else offset for offset in (source.start, source.end))
    return source.doc is None, source.extractor, source.doc or "", start, end
