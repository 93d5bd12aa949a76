"""Defines the fused record, as it appears in the output topic and in the output of `fuse`."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from stream_fusion.core.names import name_key
from stream_fusion.facts.claims import Citation, Support


class RecordRef(Struct, frozen=True, gc=False):
    """Identifies a source record."""

    source: str | None
    record_id: str


class Alternative(Struct, frozen=True, omit_defaults=True, gc=False):
    """Holds a claimed value that was not chosen, with its confidence."""

    value: Any
    confidence: float
    held: bool = False  # A hold has set it aside.
    as_of: str | None = None  # When it was last stated. Only a cell with facts gives this.


class Evidence(Struct, frozen=True, omit_defaults=True, gc=False):
    """Tells how a fused value was decided, which records support it, and what else was claimed."""

    confidence: float
    decided_by: Literal["model", "vote", "rule", "override"]
    records: list[RecordRef]
    alternatives: list[Alternative]
    records_total: int
    alternatives_total: int
    rule: str | None = None
    group: str | None = None
    hold: str | None = None  # The id of a hold that has set aside a change to this cell.
    # Only an override sets the fields below, and only those that it knows.
    steward: str | None = None
    reason: str | None = None
    decided_at: str | None = None
    contradicted: bool = False


class FirstStep(Struct, frozen=True, gc=False):
    """Holds the fact through which a two-step query reached another fact's subject."""

    subject: str
    relation: str
    object: str


class EarlierObject(Struct, frozen=True, gc=False):
    """Holds an object that a single-valued relation had before its present one."""

    object: str
    as_of: str


class AcceptedFact(Struct, frozen=True, gc=False):
    """Holds the object of an accepted fact, with its probability and provenance."""

    object: str
    probability: float
    extractors: tuple[str, ...]
    spellings: tuple[str, ...] = ()
    sources: tuple[Citation, ...] = ()
    sources_total: int = 0
    # This is set only if two-step queries reached the fact. A None among the steps means that
    # the fact was also extracted directly.
    via: tuple[FirstStep | None, ...] | UnsetType = UNSET
    as_of: str | UnsetType = UNSET  # The latest date for which a document states it.
    alternatives: tuple[EarlierObject, ...] | UnsetType = UNSET  # The latest comes first.
    # This is never published. With it, an entity's stored facts include rivals that were not
    # accepted, since its records or a merge may yet turn the decision.
    support: Support | UnsetType = UNSET

    @property
    def is_accepted(self) -> bool:
        """Return whether this is an accepted fact, and neither a rival nor a bare label."""
        return bool(self.extractors) and (not self.support or self.support.is_accepted)


AcceptedFacts = dict[str, list[AcceptedFact]]  # By relation.


class FusedRecord(Struct, gc=False):
    """Holds one entity's fused values, their evidence, its facts and its member records."""

    cluster_id: str
    version: int
    model: str
    values: dict[str, Any]
    evidence: dict[str, Evidence]
    facts: AcceptedFacts
    members: list[RecordRef] = []
    members_total: int = 0
    merged_from: list[str] | UnsetType = UNSET  # The ids of the entities that it has absorbed.

    def spelling_of(self, attribute: str) -> str:
        """Return the name under which this record holds an attribute, or else the name given."""
        if attribute in self.evidence:
            return attribute
        key = name_key(attribute)
        return next((name for name in self.evidence if name_key(name) == key), attribute)
