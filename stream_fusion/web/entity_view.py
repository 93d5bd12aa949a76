"""Builds the data of an entity's page: what each source said, and why each value won."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from stream_fusion.core.config import Config
from stream_fusion.core.json_codec import as_text
from stream_fusion.core.names import name_key
from stream_fusion.engine.state.parts import Part, entity_of
from stream_fusion.fusion.batching import batch_of
from stream_fusion.fusion.changes import OverrideChange, RecordId
from stream_fusion.fusion.explanation import Candidate, ExplainedClaim, deciding_signals, explain
from stream_fusion.fusion.fused import Evidence, FusedRecord
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.fusion.overrides import is_applied
from stream_fusion.fusion.review_items import lists_all_claims
from stream_fusion.learning.service_models import FuserUse
from stream_fusion.records.holds import HeldChange
from stream_fusion.stream.models_topic import Models
from stream_fusion.values.kinds import interpret
from stream_fusion.values.meaning import Value, is_same_value
from stream_fusion.web.wording import group_signals, join_names

_SIGNALS_SHOWN = 5
_NAMES = "company", "name", "title"


class Option(NamedTuple):
    """Describes a value that a steward can choose."""

    value: Value | None
    confidence: float | None  # None for an override's.
    sources: str
    is_held: bool = False


class CellClaim(NamedTuple):
    """Holds one record's claim for a cell, and whether it agrees with the fused value."""

    claim: ExplainedClaim
    wins: bool


@dataclass
class CellView:
    """Holds one attribute's fused value, its alternatives and the reasons for the choice."""

    attribute: str
    value: Value | None
    evidence: Evidence | None
    options: list[Option] = field(default_factory=list)  # The fused value first.
    since: int | None = None  # When its newest source first gave it, in milliseconds.
    outdated: int = 0  # The number of losing claims that a later change has down-weighted.
    runner_up: Option | None = None
    signals: list[tuple[str, float]] = field(default_factory=list)  # Against the runner-up.
    lapsed: OverrideChange | None = None

    @property
    def is_override(self) -> bool:
        return self.evidence is not None and self.evidence.decided_by == "override"

    @property
    def can_lapse(self) -> bool:
        """Return whether an override of this cell can be limited to "until the sources change"."""
        evidence = self.evidence
        is_claimed = evidence and (evidence.records_total or evidence.alternatives)
        return bool(evidence and is_claimed and lists_all_claims(evidence))


@dataclass
class EntityView:
    """Holds an entity's cells, and its claims by record and attribute."""

    record: FusedRecord
    cells: dict[str, CellView]
    rows: dict[RecordId, dict[str, CellClaim]]
    members: set[RecordId]  # The other rows are facts that feed an attribute.
    has_reasons: bool  # The server has the models and the config that fused it.
    held: dict[tuple[RecordId, str], HeldChange]  # By record and attribute.


class Explainer:
    """Fuses an entity again with the server's models, to explain its published record."""

    def __init__(
        self, models: Models, config: Config, used: Mapping[str, FuserUse] | None = None
    ) -> None:
        """`used` has the fusers that the workers have had, by id."""
        fusers = Fusers(config, *models)
        self.model, self.config, self.schema = models.records, config, fusers.facts.schema
        self.fuser = fusers.records
        self.lock = threading.Lock()  # The fuser caches parsed values, so threads take turns.
        uses = used.values() if used and self.fuser.id in used else ()
        self._earlier_ids = {use.id for use in uses if use.settings == self.fuser.settings_id}

    def current_id(self, fuser_id: str) -> str:
        """Return the id of the fuser that now stands behind a record with this `model`.

        A record keeps its id when a later model under the same config does not change it.
        """
        return self.fuser.id if fuser_id in self._earlier_ids else fuser_id

    def view(self, record: FusedRecord, parts: list[Part]) -> EntityView:
        """Return the page data for a published record and the state that it was fused from.

        If the server has other models than the workers, its own result supplies only the grouping
        of claims into candidates, and their times.
        """
        name = record.cluster_id
        entity = entity_of(name, parts, self.schema)
        with self.lock:
            batch = batch_of({name: entity.records})
            found = explain(self.fuser, name, batch, entity.overrides, {name: entity.facts})
        has_reasons = self.current_id(record.model) == self.fuser.id
        is_in_step = has_reasons and found is not None and found.fused.values == record.values
        candidates = defaultdict[str, list[Candidate]](list)
        for attribute, attribute_candidates in found.candidates.items() if found else ():
            candidates[record.spelling_of(attribute)] += attribute_candidates
        lapsed = {
            record.spelling_of(override.attribute): override
            for override in entity.overrides
            if override.source_values is not None and not is_applied(override, record)
        }
        rows: dict[RecordId, dict[str, CellClaim]] = {
            (member.source, member.record_id): {} for member in entity.records
        }
        cells, members = {}, set(rows)
        for attribute in sorted({*record.evidence, *candidates, *lapsed}):
            cell = CellView(attribute, record.values.get(attribute), record.evidence.get(attribute))
            cells[attribute], cell.lapsed = cell, lapsed.get(attribute)
            for cell_claim in _fill_cell(cell, candidates[attribute], is_in_step):
                ref = cell_claim.claim.record
                rows.setdefault((ref.source or "", ref.record_id), {})[attribute] = cell_claim
        held = {
            ((change.source or "", change.record_id), record.spelling_of(change.attribute)): change
            for change in (found.held if found else ())
        }
        return EntityView(record, cells, dict(sorted(rows.items())), members, has_reasons, held)

    def title_attribute(self, record: FusedRecord) -> str | None:
        """Return the attribute with the entity's name, going by how it is called or typed."""
        domain = self.fuser.scorer.reader.domain
        called = (name for name in record.values if name_key(name) in _NAMES)
        of_kind = (name for name in record.values if domain(name).kind.name in _NAMES)
        ending = (name for name in record.values if name_key(name).endswith(_NAMES))
        return next(chain(called, of_kind, ending), None)

    def title_of(self, record: FusedRecord) -> Value | None:
        """Return the entity's name, or None if no attribute seems to hold one."""
        return record.values.get(self.title_attribute(record) or "")

    def means_the_same(self, attribute: str, one: Value | None, other: Value | None) -> bool:
        """Return whether two values of an attribute mean the same, however they are written."""
        if one is None or other is None or one == other:
            return one == other
        kind = self.fuser.scorer.reader.domain(attribute).kind
        return is_same_value(interpret(kind, one), interpret(kind, other))


def _fill_cell(cell: CellView, candidates: list[Candidate], is_in_step: bool) -> list[CellClaim]:
    """Set a cell's options, time and signals, and return its claims marked as won or lost.

    Signals are set only if `is_in_step`, which says that the server's models reproduce the
    published values.
    """
    evidence = cell.evidence
    if evidence is None:
        cell.options = [
            Option(candidate.value, None, _sources([candidate])) for candidate in candidates
        ]
        return [CellClaim(claim, False) for candidate in candidates for claim in candidate.claims]
    listed = set(evidence.records)
    by_text = {
        _text(claim.spelling): candidate for candidate in candidates for claim in candidate.claims
    }
    losers = [by_text.get(_text(other.value)) for other in evidence.alternatives]
    winners = [
        candidate
        for candidate in candidates
        if not evidence.alternatives_total
        or any(claim.record in listed or claim.spelling == cell.value for claim in candidate.claims)
    ]
    confidence = None if cell.is_override else evidence.confidence
    cell.options = [Option(cell.value, confidence, _sources(winners))]
    cell.options += (
        Option(other.value, other.confidence, _sources([loser] if loser else []), other.held)
        for other, loser in zip(evidence.alternatives, losers, strict=True)
    )
    times = [
        claim.since
        for candidate in winners
        for claim in candidate.claims
        if claim.since is not None
    ]
    cell.since = max(times) // 1000 if times else None
    is_learned = evidence.decided_by == "model" and not evidence.group
    if is_in_step and is_learned and winners and losers and losers[0]:
        cell.runner_up = cell.options[1]
        gaps = deciding_signals(winners[0], losers[0], len(winners[0].signals))
        cell.signals = group_signals(gaps)[:_SIGNALS_SHOWN]
    won = set(map(id, winners))
    claims = [
        CellClaim(claim, id(candidate) in won)
        for candidate in candidates
        for claim in candidate.claims
    ]
    cell.outdated = sum(claim.is_outdated and not wins for claim, wins in claims)
    return claims


def _text(value: Value | None) -> str | None:
    return None if value is None else as_text(value)


def _sources(candidates: list[Candidate]) -> str:
    """Name the sources of these candidates' claims in one phrase, such as "crm and web"."""
    refs = (claim.record for candidate in candidates for claim in candidate.claims)
    names = sorted({ref.source or f"record {ref.record_id}" for ref in refs})
    return join_names(names) if names else ""
