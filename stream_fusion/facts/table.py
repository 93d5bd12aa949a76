"""Groups extractions into distinct facts, and holds those in columns.

Facts and extractors are sorted, so every sum over one subject adds its terms in one order, whatever
else is in the table. That is why a stream and a file agree to the last bit.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np

from stream_fusion.core.errors import FusionError
from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices, Numbers
from stream_fusion.facts.claims import Label, by_root
from stream_fusion.facts.columns import AnyExtractions, Encoded, Extractions, group_by
from stream_fusion.facts.schema import Schema
from stream_fusion.facts.spellings import FactKey, Spellings
from stream_fusion.values.folding import fold, unmarked
from stream_fusion.values.placeholders import is_placeholder

NO_TIME = -(2**62)  # In an array of times, for what has none.
UNKNOWN = -1  # A fact's truth, when it is neither 0 nor 1.
CHUNK_EXTRACTIONS = 20_000
_CHUNK_CELLS = 4_000_000  # Some matrices have a row for each fact and a column for each extractor.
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
        self, extractions: AnyExtractions, labels: Iterable[Label], schema: Schema
    ) -> None:
        self.extractions = extractions = Extractions.of(extractions)
        self.schema = schema
        self.spellings = spellings = Spellings(extractions, schema)
        facts = GroupIndex.by(spellings.heads)
        self.fact_of_variant, self._heads = facts.of, facts.common(spellings.heads)
        self.fact_of_extraction = facts.of[spellings.variant_of_extraction]
        # These are the fields of `keys`, in columns.
        root, via, subject, relation, object_ = (
            Encoded(column.codes[self._heads], column.values) for column in spellings.key_columns
        )
        self.root: Encoded[str] = root
        self.via: Encoded[tuple[str, ...]] = via
        self.subject: Encoded[str] = subject
        self.relation: Encoded[str] = relation
        self.object: Encoded[str] = object_

        names = extractions.extractor.map(lambda name: schema.renamed.get(name, name)).sorted()
        self.extractors, extractor = names.values, names.codes
        width = max(len(self.extractors), 1)
        votes, self.vote_of_extraction = np.unique(
            self.fact_of_extraction * width + extractor, return_inverse=True
        )
        self.fact_of_vote, self.extractor_of_vote = np.divmod(votes, width)
        stated = np.array(extractions.confidence.values, np.float64)
        bins = np.where(np.isnan(stated), -1, np.searchsorted(_EDGES, stated, side="right"))
        self.confidence_bins = np.full(len(votes), -1)  # For a vote that states none.
        np.maximum.at(
            self.confidence_bins, self.vote_of_extraction, bins[extractions.confidence.codes]
        )
        self.votes = np.bincount(self.fact_of_vote, minlength=len(self))

        self.truth = np.full(len(self), UNKNOWN)
        self.labelled: dict[int, FactKey] = {}  # The variant that a fact's label names.
        for label in labels:
            variant = spellings.variant_of(label)
            if (place := self.place.get(spellings.fact_of(variant))) is not None:
                self.truth[place], self.labelled[place] = label.correct, variant

    def __len__(self) -> int:
        return len(self._heads)

    @cached_property
    def keys(self) -> list[FactKey]:
        """Return each fact's key. They are sorted."""
        return Encoded(self._heads, self.spellings.keys).tolist()

    @cached_property
    def place(self) -> dict[FactKey, int]:
        return {key: place for place, key in enumerate(self.keys)}

    @cached_property
    def slots(self) -> GroupIndex:
        """Group the facts that answer one question, and so differ only in their object."""
        return GroupIndex.runs(self.subject_groups.of, self.relation.codes)

    @cached_property
    def subject_groups(self) -> GroupIndex:
        """Group the facts that have the same subject and the same first step."""
        return group_by(self.root.codes, self.via.codes, self.subject.codes)

    @cached_property
    def is_single_valued(self) -> Flags:
        """Flag the facts whose relation allows only one object."""
        return self.relation.array(self.schema.is_single_valued, bool)

    @cached_property
    def objects(self) -> Encoded[str]:
        """Return each fact's object in its best spelling."""
        return self.spellings.texts.take(self._heads)

    @cached_property
    def times(self) -> Indices:
        """Return each extraction's `as_of`, or NO_TIME."""
        return self.extractions.as_of.array(lambda time: NO_TIME if time is None else time)

    @cached_property
    def latest(self) -> Indices:
        """Return the latest time at which each fact is stated, or NO_TIME."""
        return latest_of(GroupIndex(self.fact_of_extraction, len(self)), self.times)

    @cached_property
    def documents(self) -> GroupIndex:
        """Group the extractions by slot and document. Those without one are grouped by date."""
        read = self.extractions
        dates = read.as_of.codes * read.doc.array(lambda doc: doc is None)
        return group_by(self.slots.of[self.fact_of_extraction], read.doc.codes, dates)

    def are_no_answer(self, among: Flags) -> Flags:
        """Flag those of the flagged facts whose object is a placeholder or a refusal."""
        flags = among.copy()
        flags[among] = self.objects.take(np.flatnonzero(among)).array(is_no_answer, bool)
        return flags

    @cached_property
    def object_words(self) -> Encoded[Words]:
        return self.object.map(words_of)

    def confidence_ranks(self, ranks: Mapping[str, Floats]) -> Floats:
        """Return each vote's confidence as a rank from 0 to 1 among its extractor's votes.

        A vote without a confidence, or of an unknown extractor, ranks in the middle.
        """
        unknown = np.full(BINS, MIDDLE)
        lookup = np.reshape([ranks.get(name, unknown) for name in self.extractors], (-1, BINS))
        bins = self.confidence_bins
        return np.where(bins < 0, MIDDLE, lookup[self.extractor_of_vote, bins])

    @cached_property
    def first_steps(self) -> dict[int, int | None]:
        """Map the index of each second step to its first step's, or None if nobody extracted it."""
        seconds = {place: self.keys[place] for place in self.via.array(bool).nonzero()[0].tolist()}
        return {
            place: self.place.get(FactKey(key.root, (), key.root, *key.via))
            for place, key in seconds.items()
        }

    def total(self, per_vote: Floats) -> Floats:
        """Sum a number per vote into a number per fact."""
        return GroupIndex(self.fact_of_vote, len(self)).sum(per_vote)

    def per_vote(self, by_extractor: Mapping[str, float], default: float) -> Floats:
        """Look up a number for each vote by the name of its extractor."""
        values = [by_extractor.get(name, default) for name in self.extractors]
        return np.array(values, np.float64)[self.extractor_of_vote]


def is_no_answer(object_: str) -> bool:
    """Return whether the object is a placeholder or a refusal, however many extractors gave it."""
    return is_placeholder(text := unmarked(object_), fold(text))


def latest_of(groups: GroupIndex, times: Indices) -> Indices:
    """Return each group's latest time, or NO_TIME. Floats would round the microseconds."""
    latest = np.full(groups.size, NO_TIME)
    np.maximum.at(latest, groups.of, times)
    return latest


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
    extractions: AnyExtractions, labels: Iterable[Label]
) -> Iterator[tuple[Extractions, list[Label]]]:
    """Yield the claims of a few whole root subjects at a time, in order of subject.

    This bounds the memory of their tables. Raise FusionError if there are too many extractors.
    """
    extractions = Extractions.of(extractions)
    if (count := len(extractions.extractor.values)) > MOST_EXTRACTORS:
        raise FusionError(
            f"The facts name {count:,} extractors, and at most {MOST_EXTRACTORS:,} can be fused. "
            "`extractor` should name the system that found a fact, and `doc` the page it read."
        )
    labels_of = by_root(labels)
    roots, size = extractions.root, min(CHUNK_EXTRACTIONS, _CHUNK_CELLS // max(count, 1))
    order, ends = roots.codes.argsort(kind="stable"), np.bincount(roots.codes).cumsum()
    start = 0
    while start < len(order):
        end = ends.take(ends.searchsorted(start + size), mode="clip")
        chunk = extractions.take(order[start:end])
        yield chunk, [label for root in chunk.root.values for label in labels_of.get(root, ())]
        start = end
