"""Defines the inputs of fact fusion, extractions and labels, and its output, verdicts."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import TypeVar

from msgspec import Struct

from stream_fusion.values.folding import caseless

_SEPARATORS = str.maketrans("", "", " _-")


@lru_cache(16_384)
def relation_key(relation: str) -> str:
    """Return a relation's name without its case and separators. Stored keys are made from it.

    >>> relation_key("Works at") == relation_key("works_at") == relation_key("worksAt")
    True
    """
    name = caseless(relation)
    return name.translate(_SEPARATORS) or name


class Triple(Struct, frozen=True, array_like=True, gc=False):
    """States a fact as a subject, a relation and an object."""

    subject: str
    relation: str
    object: str


class Claim(Triple, frozen=True):
    """Holds a triple and, if it is the second step of a two-step query, the first step."""

    via: Triple | None

    @property
    def root(self) -> str:
        """Return the subject that this claim is stored and decided with: that of its first step."""
        return self.via.subject if self.via else self.subject


class Extraction(Claim, frozen=True):
    """Holds a fact that one extractor reported, with its confidence and where it read it."""

    extractor: str
    confidence: float | None = None
    doc: str | None = None
    start: int | None = None
    end: int | None = None
    as_of: int | None = None  # When the document says that it held, in microseconds since 1970.


class RecordedValue(Claim, frozen=True):
    """Holds a record's value for an attribute, as a claim of the relation that feeds it."""

    updated_at: int | None  # Only if the source stated it.


class Label(Claim, frozen=True):
    """States whether a fact is correct."""

    correct: bool


class Citation(Struct, frozen=True, gc=False):
    """Tells where an extractor read a fact."""

    extractor: str
    doc: str | None
    start: int | None
    end: int | None


class Statement(Struct, frozen=True, array_like=True, gc=False):
    """Holds what the documents of one date add to the evidence for a fact."""

    time: int | None
    weight: float  # The logarithm of a likelihood ratio.


class Support(Struct, frozen=True, array_like=True, gc=False):
    """Holds what it takes to weigh a fact against rivals that it has not met, such as records.

    Its numbers are rounded coarsely, since the stream passes on every change to them.
    """

    statements: tuple[Statement, ...]
    change_rate: float  # Of its relation, per year.
    ceiling: float  # No number of statements makes it likelier than this.
    is_credible: bool  # It would be accepted if it had no rival.
    is_accepted: bool


class Verdict(Claim, frozen=True):
    """Holds the decision on one distinct fact, in its best spelling."""

    probability: float
    accepted: bool
    extractors: tuple[str, ...]
    spellings: tuple[str, ...] = ()  # These are the object's other spellings.
    sources: tuple[Citation, ...] = ()  # Only a few are listed.
    sources_total: int = 0
    as_of: str | None = None  # The latest date for which a document states it.
    support: Support | None = None  # Only if it feeds an attribute, or is single-valued and dated.


Rooted = TypeVar("Rooted", bound=Claim)


def by_root(claims: Iterable[Rooted]) -> dict[str, list[Rooted]]:
    """Group claims by their root subject. A subject that has none gets an empty list."""
    found = defaultdict(list)
    for claim in claims:
        found[claim.root].append(claim)
    return found
