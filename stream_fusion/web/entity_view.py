"""An entity as its page shows it: who said what, and why each value won."""

import threading
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from stream_fusion.core.config import Config
from stream_fusion.core.json_codec import as_text
from stream_fusion.engine.state.parts import Part, entity_of
from stream_fusion.facts.fuser import FactFuser, FactModel
from stream_fusion.fusion.batching import batch_of
from stream_fusion.fusion.changes import OverrideChange, RecordId
from stream_fusion.fusion.explanation import Candidate, ExplainedClaim, deciding_signals, explain
from stream_fusion.fusion.fused import Evidence, FusedRecord
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.fusion.overrides import is_applied
from stream_fusion.fusion.review_items import lists_all_claims
from stream_fusion.records.model import RecordModel
from stream_fusion.records.names import KnownNames, name_key
from stream_fusion.values.kinds import interpret
from stream_fusion.values.meaning import Value, is_same_value
from stream_fusion.web.wording import some, themes

_SIGNALS_SHOWN = 5
_NAMES = "company", "name", "title"


class Option(NamedTuple):
    """A value that a steward can choose."""

    value: Value | None
    confidence: float | None  # None for an override's.
    sources: str


class Said(NamedTuple):
    witness: ExplainedClaim
    wins: bool


@dataclass
class CellView:
    attribute: str
    value: Value | None
    evidence: Evidence | None
    options: list[Option] = field(default_factory=list)  # The fused value first.
    since: int | None = None  # When its newest source first gave it, in milliseconds.
    outdated: int = 0  # Claims of other values that a later one has taken the voice of.
    rival: Option | None = None
    signals: list[tuple[str, float]] = field(default_factory=list)  # Against the rival.
    lapsed: OverrideChange | None = None

    @property
    def is_override(self) -> bool:
        return self.evidence is not None and self.evidence.decided_by == "override"

    @property
    def can_lapse(self) -> bool:
        evidence = self.evidence
        is_claimed = evidence and (evidence.records_total or evidence.alternatives)
        return bool(evidence and is_claimed and lists_all_claims(evidence))


@dataclass
class EntityView:
    record: FusedRecord
    cells: dict[str, CellView]
    rows: dict[RecordId, dict[str, Said]]
    members: set[RecordId]  # The other rows are facts that feed an attribute.
    has_reasons: bool  # The server has the models and the config that fused it.


class Explainer:
    def __init__(
        self, model: RecordModel | None, fact_model: FactModel | None, config: Config
    ) -> None:
        facts = FactFuser(fact_model, config)
        self.model, self.config, self.schema = model, config, facts.schema
        self.fuser = Fuser(model, config, facts.id if fact_model else None)
        self.lock = threading.Lock()  # The fuser keeps what it has parsed.

    def view(self, record: FusedRecord, parts: list[Part]) -> EntityView:
        """With other models than the workers', only its pooling and times are taken from here."""
        name = record.cluster_id
        entity = entity_of(name, parts, self.schema)
        with self.lock:
            batch = batch_of({name: entity.records})
            found = explain(self.fuser, name, batch, entity.overrides, {name: entity.facts})
        has_reasons = record.model == self.fuser.id
        is_in_step = has_reasons and found is not None and found.fused.values == record.values
        names = KnownNames(record.evidence)
        candidates = defaultdict[str, list[Candidate]](list)
        for attribute, own in found.candidates.items() if found else ():
            candidates[names.usual(attribute)] += own
        lapsed = {
            names.usual(each.attribute): each
            for each in entity.overrides
            if each.source_values is not None and not is_applied(each, record)
        }
        rows: dict[RecordId, dict[str, Said]] = {
            (each.source, each.record_id): {} for each in entity.records
        }
        cells, members = {}, set(rows)
        for attribute in sorted({*record.evidence, *candidates, *lapsed}):
            cell = CellView(attribute, record.values.get(attribute), record.evidence.get(attribute))
            cells[attribute], cell.lapsed = cell, lapsed.get(attribute)
            for said in _fill(cell, candidates[attribute], is_in_step):
                ref = said.witness.record
                rows.setdefault((ref.source or "", ref.record_id), {})[attribute] = said
        return EntityView(record, cells, dict(sorted(rows.items())), members, has_reasons)

    def title_of(self, record: FusedRecord) -> Value | None:
        """Its name, if an attribute is called so or is of that kind."""
        domain = self.fuser.scorer.reader.domain
        called = (name for name in record.values if name_key(name) in _NAMES)
        of_kind = (name for name in record.values if domain(name).kind.name in _NAMES)
        return next((record.values[name] for name in chain(called, of_kind)), None)

    def means_the_same(self, attribute: str, one: Value | None, other: Value | None) -> bool:
        if one is None or other is None or one == other:
            return one == other
        kind = self.fuser.scorer.reader.domain(attribute).kind
        return is_same_value(interpret(kind, one), interpret(kind, other))


def _fill(cell: CellView, candidates: list[Candidate], is_in_step: bool) -> list[Said]:
    evidence = cell.evidence
    if evidence is None:
        cell.options = [Option(each.value, None, _sources([each])) for each in candidates]
        return [Said(claim, False) for each in candidates for claim in each.claims]
    listed = set(evidence.records)
    by_text = {_text(claim.spelling): each for each in candidates for claim in each.claims}
    rivals = [by_text.get(_text(other.value)) for other in evidence.alternatives]
    winners = [
        each
        for each in candidates
        if not evidence.alternatives_total
        or any(claim.record in listed or claim.spelling == cell.value for claim in each.claims)
    ]
    confidence = None if cell.is_override else evidence.confidence
    cell.options = [Option(cell.value, confidence, _sources(winners))]
    cell.options += (
        Option(other.value, other.confidence, _sources([rival] if rival else []))
        for other, rival in zip(evidence.alternatives, rivals, strict=True)
    )
    times = [claim.since for each in winners for claim in each.claims if claim.since is not None]
    cell.since = max(times) // 1000 if times else None
    is_learned = evidence.decided_by == "model" and not evidence.group
    if is_in_step and is_learned and winners and rivals and rivals[0]:
        cell.rival = cell.options[1]
        gaps = deciding_signals(winners[0], rivals[0], len(winners[0].signals))
        cell.signals = themes(gaps)[:_SIGNALS_SHOWN]
    won = set(map(id, winners))
    said = [Said(claim, id(each) in won) for each in candidates for claim in each.claims]
    cell.outdated = sum(claim.is_outdated and not wins for claim, wins in said)
    return said


def _text(value: Value | None) -> str | None:
    return None if value is None else as_text(value)


def _sources(candidates: list[Candidate]) -> str:
    refs = (claim.record for each in candidates for claim in each.claims)
    names = sorted({ref.source or f"record {ref.record_id}" for ref in refs})
    return some(names) if names else ""
