"""What extractors and labellers say, and what fusion makes of it."""

from msgspec import Struct


class Triple(Struct, frozen=True, array_like=True, gc=False):
    subject: str
    relation: str
    object: str


class Claim(Triple, frozen=True):
    """A triple, and for the second step of a two-step query, the first step."""

    via: Triple | None

    @property
    def root(self) -> str:
        """The subject that this claim is stored and decided with."""
        return self.via.subject if self.via else self.subject


class Extraction(Claim, frozen=True):
    extractor: str
    confidence: float | None = None
    doc: str | None = None
    start: int | None = None
    end: int | None = None


class Label(Claim, frozen=True):
    correct: bool


class Citation(Struct, frozen=True, gc=False):
    """Where an extractor read a fact."""

    extractor: str
    doc: str | None
    start: int | None
    end: int | None


class Verdict(Claim, frozen=True):
    """One distinct fact, in its best spelling."""

    probability: float
    accepted: bool
    extractors: tuple[str, ...]
    spellings: tuple[str, ...] = ()  # The object's other ones.
    sources: tuple[Citation, ...] = ()  # A few.
    sources_total: int = 0
