"""Groups extractions into distinct facts, and holds those in columns.

Facts and extractors are sorted, so every sum over one subject adds its terms in one order, whatever
else is in the table. That is why a stream and a file agree to the last bit.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from stream_fusion.core.errors import FusionError
from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Numbers
from stream_fusion.facts.claims import Extraction, Label
from stream_fusion.facts.schema import Schema
from stream_fusion.facts.spellings import FactKey, Spellings

UNKNOWN = -1  # A fact's truth, when it is neither 0 nor 1.
CHUNK_EXTRACTIONS = 4000
MOST_EXTRACTORS = 1000  # A tally grows with their square.

# Each extractor has a scale of its own, so confidences are used as ranks, counted in these bins.
# They are fine between 0 and 1, and by ratio beyond, for percentages, logarithms and raw scores.
_BEYOND = np.array([*range(2, 10), *range(10, 101, 5), *(2**power for power in range(7, 21))])
_WITHIN = np.array([*range(0, 1000, 25), 990, 999, 1000, 1001, 1250, 1500]) / 1000
_EDGES = np.concatenate([-_BEYOND[::-1], -_WITHIN[:0:-4], _WITHIN, _BEYOND])
BINS = len(_EDGES) + 1
MIDDLE = 0.5

_WORD = re.compile(r"\w+|\S")
_MOST_WORDS = 16
Words = tuple[str, ...]


class FactTable:
    """Holds the distinct facts of whole root subjects, with their votes and labels.

    A vote is all of one extractor's extractions of one fact. If several labels match one fact, the
    last one wins.
    """

    def __init__(
        self, extractions: Sequence[Extraction], labels: Iterable[Label], schema: Schema
    ) -> None:
        self.extractions, self.schema = extractions, schema
        self.spellings = spellings = Spellings(extractions, schema)
        names = [schema.renamed.get(claim.extractor, claim.extractor) for claim in extractions]
        self.keys = sorted(set(spellings.facts))
        self.extractors = sorted(set(names))
        self.place = {key: place for place, key in enumerate(self.keys)}
        column = {name: column for column, name in enumerate(self.extractors)}

        self.fact_of_extraction = np.array([self.place[key] for key in spellings.facts], np.intp)
        extractor = np.array([column[name] for name in names], np.intp)
        width = max(len(self.extractors), 1)
        votes, self.vote_of_extraction = np.unique(
            self.fact_of_extraction * width + extractor, return_inverse=True
        )
        self.fact_of_vote, self.extractor_of_vote = np.divmod(votes, width)
        stated = np.array([claim.confidence for claim in extractions], np.float64)
        bins = np.where(np.isnan(stated), -1, np.searchsorted(_EDGES, stated, side="right"))
        self.confidence_bins = np.full(len(votes), -1)  # For a vote that states none.
        np.maximum.at(self.confidence_bins, self.vote_of_extraction, bins)
        self.votes = np.bincount(self.fact_of_vote, minlength=len(self))

        self.truth = np.full(len(self), UNKNOWN)
        self.labelled: dict[int, FactKey] = {}  # The variant that a fact's label names.
        for label in labels:
            variant = spellings.variant_of(label)
            if (place := self.place.get(spellings.fact_of(variant))) is not None:
                self.truth[place], self.labelled[place] = label.correct, variant

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def slots(self) -> GroupIndex:
        """Group the facts that answer one question, and so differ only in their object."""
        return GroupIndex.by_value(key[:4] for key in self.keys)

    @cached_property
    def subject_groups(self) -> GroupIndex:
        """Group the facts that have the same subject and the same first step."""
        return GroupIndex.by_value(key[:3] for key in self.keys)

    @cached_property
    def is_single_valued(self) -> Flags:
        """Flag the facts whose relation allows only one object."""
        return np.array([key.relation in self.schema.single_valued for key in self.keys], np.bool_)

    @cached_property
    def objects(self) -> list[str]:
        """Return each fact's object in its best spelling."""
        return list(map(self.spellings.text.__getitem__, self.keys))

    @cached_property
    def object_words(self) -> list[Words]:
        return [words_of(key.object) for key in self.keys]

    def confidence_ranks(self, ranks: Mapping[str, Floats]) -> Floats:
        """Return each vote's confidence as a rank from 0 to 1 among its extractor's votes.

        A vote without a confidence, or of an unknown extractor, ranks in the middle.
        """
        unknown = np.full(BINS, MIDDLE)
        lookup = np.reshape([ranks.get(name, unknown) for name in self.extractors], (-1, BINS))
        bins = self.confidence_bins
        return np.where(bins < 0, MIDDLE, lookup[self.extractor_of_vote, bins])

    def first_step(self, key: FactKey) -> int | None:
        """Return the index of a second step's first step, or None if nobody extracted it."""
        return self.place.get(FactKey(key.root, (), key.root, *key.via))

    def total(self, per_vote: Floats) -> Floats:
        """Sum a number per vote into a number per fact."""
        return GroupIndex(self.fact_of_vote, len(self)).sum(per_vote)

    def per_vote(self, by_extractor: Mapping[str, float], default: float) -> Floats:
        """Look up a number for each vote by the name of its extractor."""
        values = [by_extractor.get(name, default) for name in self.extractors]
        return np.array(values, np.float64)[self.extractor_of_vote]


def words_of(text: str) -> Words:
    """Return the first few words and punctuation marks of a text."""
    return tuple(_WORD.findall(text)[:_MOST_WORDS]) or (text,)


def ranks_of_bins(counts: Numbers) -> Floats:
    """Convert each row of a histogram to the share of votes below the middle of each bin.

    If an extractor always states the same confidence, that ranks in the middle.
    """
    below = counts.cumsum(axis=1) - counts / 2
    ranks: Floats = (below + MIDDLE) / (counts.sum(axis=1, keepdims=True) + 1)
    return ranks


def in_chunks(
    extractions: Sequence[Extraction], labels: Iterable[Label]
) -> Iterator[tuple[list[Extraction], list[Label]]]:
    """Yield the claims of a few whole root subjects at a time, in order of subject.

    This bounds the memory of their tables. Raise FusionError if there are too many extractors.
    """
    if (count := len({extraction.extractor for extraction in extractions})) > MOST_EXTRACTORS:
        raise FusionError(
            f"The facts name {count:,} extractors, and at most {MOST_EXTRACTORS:,} can be fused. "
            "`extractor` should name the system that found a fact, and `doc` the page it read."
        )
    by_root: dict[str, tuple[list[Extraction], list[Label]]] = {}
    for extraction in extractions:
        by_root.setdefault(extraction.root, ([], []))[0].append(extraction)
    for label in labels:
        if label.root in by_root:
            by_root[label.root][1].append(label)
    chunk: tuple[list[Extraction], list[Label]] = ([], [])
    for root in sorted(by_root):
        chunk[0].extend(by_root[root][0])
        chunk[1].extend(by_root[root][1])
        if len(chunk[0]) >= CHUNK_EXTRACTIONS:
            yield chunk
            chunk = ([], [])
    if chunk[0]:
        yield chunk
