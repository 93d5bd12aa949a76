"""From scores to verdicts: calibration, labels, the cut, and the constraints of section 3.4."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from stream_fusion.core.group_index import Flags, Floats
from stream_fusion.core.logistic import sigmoid
from stream_fusion.facts.claims import Citation, Extraction, Triple, Verdict
from stream_fusion.facts.spellings import FactKey, preferred
from stream_fusion.facts.table import UNKNOWN, FactTable

MOST_SOURCES = 5


class Calibration(Struct, frozen=True):
    """How a method's margin becomes a probability, and the least that is accepted."""

    # Log-odds rise along straight lines between these margins, and are level beyond.
    margins: tuple[float, ...]
    log_odds: tuple[float, ...]
    cut: float
    ceiling: float = 1.0

    @classmethod
    def line(cls, slope: float, intercept: float, cut: float, ceiling: float = 1) -> "Calibration":
        ends = -10.0, 10.0
        return cls(ends, tuple(slope * end + intercept for end in ends), cut, ceiling)

    def probability(self, margins: Floats) -> Floats:
        return self.ceiling * sigmoid(np.interp(margins, self.margins, self.log_odds))


# For the logarithm of the consensus's score, with the cut at the quorum. Extractors share
# mistakes, and only labels can show how often, so no agreement makes a fact certain.
WITHOUT_LABELS = Calibration.line(slope=3, intercept=math.log(2 / 3), cut=0.38, ceiling=0.95)


def eligible(table: FactTable, scores: Floats) -> Flags:
    """Facts that no rival beats. Ties go to more votes, then to the first object in order."""
    slot = table.slots.of
    order = np.lexsort((-table.votes, -scores, slot))
    wins = ~table.is_single_valued
    wins[order[np.diff(slot[order], prepend=-1) > 0]] = True
    return wins


def accept(table: FactTable, scores: Floats, cut: float) -> Flags:
    accepted = (scores >= cut) & eligible(table, scores)
    for place, key in enumerate(table.keys):
        if key.via:
            first = table.first_step(key)
            accepted[place] &= first is not None and accepted[first]
    return accepted


def verdicts(table: FactTable, probability: Floats, cut: float) -> list[Verdict]:
    # Only a label is certain. Among facts labelled true, the votes still pick a slot's winner.
    probability = np.round(probability, 4).clip(0.0001, 0.9999)
    probability = np.where(table.truth == UNKNOWN, probability, table.truth)
    accepted = accept(table, probability, max(cut, 0.0001))

    said: list[list[Extraction]] = [[] for _ in table.keys]
    for place, each in zip(table.fact_of_extraction.tolist(), table.extractions, strict=True):
        said[place].append(each)
    relations = [preferred(each.relation for each in own) for own in said]
    objects = list(table.objects)
    for place, variant in table.labelled.items():  # A label vouches for no fuller spelling.
        if table.truth[place]:
            objects[place] = table.spellings.text[variant]

    def via(key: FactKey) -> Triple:
        first = table.first_step(key)
        return Triple(key.root, *(key.via if first is None else (relations[first], objects[first])))

    found, renamed = [], table.schema.renamed
    columns = table.keys, said, relations, objects, probability.tolist(), accepted.tolist()
    for key, own, relation, object_, chance, is_accepted in zip(*columns, strict=True):
        sources = {
            Citation(renamed.get(each.extractor, each.extractor), each.doc, each.start, each.end)
            for each in own
        }
        verdict = Verdict(
            *(key.subject, relation, object_, via(key) if key.via else None, chance, is_accepted),
            extractors=tuple(sorted({source.extractor for source in sources})),
            spellings=tuple(sorted({each.object.strip() for each in own} - {object_})),
            sources=few_sources(sources),
            sources_total=len(sources),
        )
        found.append(verdict)
    return found


def few_sources(sources: Iterable[Citation]) -> tuple[Citation, ...]:
    """Those that name a document come first, and every extractor's first before any second."""
    ranked: list[tuple[bool, int, int, Citation]] = []
    turns: Counter[str] = Counter()
    for each in sorted(sources, key=_place):
        ranked.append((each.doc is None, turns[each.extractor], len(ranked), each))
        turns[each.extractor] += 1
    return tuple(each[-1] for each in sorted(ranked)[:MOST_SOURCES])


def _place(source: Citation) -> tuple[bool, str, str, int, int]:
    start, end = (-1 if offset is None else offset for offset in (source.start, source.end))
    return source.doc is None, source.extractor, source.doc or "", start, end
