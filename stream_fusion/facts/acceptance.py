"""Turns scores into verdicts by calibration, labels, a threshold and the paper's constraints.

The constraints are those of section 3.4 of the Consensus Maximization Fusion paper.
"""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from stream_fusion.core.group_index import Flags, Floats
from stream_fusion.core.logistic import sigmoid
from stream_fusion.facts.claims import Citation, Extraction, Triple, Verdict
from stream_fusion.facts.settings import SETTINGS
from stream_fusion.facts.spellings import FactKey, preferred
from stream_fusion.facts.table import UNKNOWN, FactTable

MOST_SOURCES = 5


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
    for place, key in enumerate(table.keys):
        if key.via:
            first = table.first_step(key)
            accepted[place] &= first is not None and accepted[first]
    return accepted


def verdicts(table: FactTable, probability: Floats, cut: float) -> list[Verdict]:
    """Build a verdict for each fact of the table. A label overrides the given probability."""
    # Only a label is certain. Among facts labelled true, the votes still pick a slot's winner.
    probability = np.round(probability, 4).clip(0.0001, 0.9999)
    probability = np.where(table.truth == UNKNOWN, probability, table.truth)
    accepted = accept(table, probability, max(cut, 0.0001))

    by_fact: list[list[Extraction]] = [[] for _ in table.keys]
    for place, extraction in zip(table.fact_of_extraction.tolist(), table.extractions, strict=True):
        by_fact[place].append(extraction)
    relations = [
        preferred(extraction.relation for extraction in extractions) for extractions in by_fact
    ]
    objects = list(table.objects)
    for place, variant in table.labelled.items():  # A label vouches for no fuller spelling.
        if table.truth[place]:
            objects[place] = table.spellings.text[variant]

    def via(key: FactKey) -> Triple:
        """Return a fact's first step, in its best spelling if it was extracted."""
        first = table.first_step(key)
        return Triple(key.root, *(key.via if first is None else (relations[first], objects[first])))

    found, renamed = [], table.schema.renamed
    columns = table.keys, by_fact, relations, objects, probability.tolist(), accepted.tolist()
    for key, extractions, relation, object_, chance, is_accepted in zip(*columns, strict=True):
        sources = {
            Citation(
                renamed.get(extraction.extractor, extraction.extractor),
                extraction.doc,
                extraction.start,
                extraction.end,
            )
            for extraction in extractions
        }
        verdict = Verdict(
            *(key.subject, relation, object_, via(key) if key.via else None, chance, is_accepted),
            extractors=tuple(sorted({source.extractor for source in sources})),
            spellings=tuple(
                sorted({extraction.object.strip() for extraction in extractions} - {object_})
            ),
            sources=select_citations(sources),
            sources_total=len(sources),
        )
        found.append(verdict)
    return found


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
