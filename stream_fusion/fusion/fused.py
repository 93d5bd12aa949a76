"""The fused record, as the output topic and `fuse` carry it."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from stream_fusion.facts.claims import Citation


class RecordRef(Struct, frozen=True, gc=False):
    source: str | None
    record_id: str


class Alternative(Struct, frozen=True, gc=False):
    value: Any
    confidence: float


class Evidence(Struct, frozen=True, omit_defaults=True, gc=False):
    confidence: float
    decided_by: Literal["model", "vote", "rule", "override"]
    records: list[RecordRef]
    alternatives: list[Alternative]
    records_total: int
    alternatives_total: int
    rule: str | None = None
    group: str | None = None
    # Of an override, as far as it says.
    steward: str | None = None
    reason: str | None = None
    decided_at: str | None = None
    contradicted: bool = False


class FirstStep(Struct, frozen=True, gc=False):
    subject: str
    relation: str
    object: str


class AcceptedFact(Struct, frozen=True, gc=False):
    object: str
    probability: float
    extractors: tuple[str, ...]
    spellings: tuple[str, ...] = ()
    sources: tuple[Citation, ...] = ()
    sources_total: int = 0
    # Only if two-step queries reached it. None among them: it was also extracted directly.
    via: tuple[FirstStep | None, ...] | UnsetType = UNSET


AcceptedFacts = dict[str, list[AcceptedFact]]  # By relation.


class FusedRecord(Struct, gc=False):
    cluster_id: str
    version: int
    model: str
    values: dict[str, Any]
    evidence: dict[str, Evidence]
    facts: AcceptedFacts
    members: list[RecordRef] = []
    members_total: int = 0
    merged_from: list[str] | UnsetType = UNSET  # The ids of the entities that it has absorbed.
