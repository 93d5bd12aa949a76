"""Defines the inputs of fact fusion, extractions and labels, and its output, verdicts."""

from msgspec import Struct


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


class Label(Claim, frozen=True):
    """States whether a fact is correct."""

    correct: bool


class Citation(Struct, frozen=True, gc=False):
    """Tells where an extractor read a fact."""

    extractor: str
    doc: str | None
    start: int | None
    end: int | None


class Verdict(Claim, frozen=True):
    """Holds the decision on one distinct fact, in its best spelling."""

    probability: float
    accepted: bool
    extractors: tuple[str, ...]
    spellings: tuple[str, ...] = ()  # These are the object's other spellings.
    sources: tuple[Citation, ...] = ()  # Only a few are listed.
    sources_total: int = 0
