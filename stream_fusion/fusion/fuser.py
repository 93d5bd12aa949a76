"""Fuses entities. Each fused record depends on its own entity, the models and the config alone."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stream_fusion.core.config import Config
from stream_fusion.core.names import KnownNames
from stream_fusion.facts.claims import RecordedValue
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.batching import batch_of, column_names, join, respelled
from stream_fusion.fusion.changes import OverrideChange, RecordChange
from stream_fusion.fusion.evidence import (
    FusedCells,
    Refs,
    cells_from_rows,
    likeliest_cells,
    refs_of,
    union_cells,
)
from stream_fusion.fusion.fact_cells import FactCells, score_with_facts
from stream_fusion.fusion.fact_claims import FactClaims
from stream_fusion.fusion.fused import AcceptedFacts, FusedRecord
from stream_fusion.fusion.held_evidence import mark_held_values
from stream_fusion.fusion.ignored import Ignored
from stream_fusion.fusion.overrides import Cell, apply_override
from stream_fusion.fusion.published_facts import has_accepted, publish_facts
from stream_fusion.records.batch import Batch
from stream_fusion.records.claim_table import ClaimTable
from stream_fusion.records.claims import Claims
from stream_fusion.records.config_lookup import named_attributes
from stream_fusion.records.groups import rows_of_group, without_invalid_values
from stream_fusion.records.holds import HeldChange, Hold, apply_holds, merged_holds
from stream_fusion.records.ignored import without_ignored
from stream_fusion.records.model import RecordModel
from stream_fusion.records.rules import rows_by_rule
from stream_fusion.records.scorer import RecordScorer
from stream_fusion.records.training.sampling import take

# Past either limit, entities are fused in halves. Fewer rows stay in the processor's cache; and a
# column has a cell for every row, so unlike entities multiply each other's cost.
MAX_BATCH_ROWS = 5_000
MAX_BATCH_CELLS = 2_000_000
_CELLS_PER_CLAIM = 4  # With more cells in the columns, sparse cells are the cheaper form.
MAX_MEMBERS = 1000


class Entity(Struct, frozen=True, gc=False):
    """Holds everything that is needed to fuse one entity."""

    cluster_id: str
    records: list[RecordChange] = []  # They may be in any order.
    overrides: list[OverrideChange] = []  # Deleted overrides are left out.
    facts: AcceptedFacts = {}
    merged_from: list[str] = []  # The ids are sorted.


class Fuser:
    """Fuses records by a model or a vote, and applies the config's rules and any overrides.

    Its `id` is a digest of the models and of the settings that affect the result. Holds come and
    go under one id.
    """

    def __init__(
        self,
        model: RecordModel | None,
        config: Config,
        fact_fuser_id: str | None = None,
        holds: Iterable[Hold] = (),
        schema: Schema | None = None,
    ) -> None:
        """The model's holds apply besides `holds`, unless one of those has the same id.

        `schema` is that of the fact fuser, and by default follows from the config.
        """
        self.holds = merged_holds(model.holds if model else (), holds)
        modelled = model.attributes if model else ()
        self.names = KnownNames(modelled, config.attribute_names)
        usual, self._named = self.names.usual, named_attributes(config, modelled)
        self.scorer = RecordScorer(model, config)
        self._config, self.ignored = config, Ignored.of(config)
        self._groups = {
            name: replace(
                group,
                attributes=tuple(map(usual, group.attributes)),
                follow=group.follow and usual(group.follow),
            )
            for name, group in config.group_settings.items()
        }
        schema = schema or Schema().under(config)
        self.fact_claims = FactClaims(config, schema, self.names, self.scorer.reader)
        settings = (
            config.constraints,
            config.attributes,
            config.groups,
            config.sources,
            config.facts,
        )
        self.id = _digest([model and model.id, fact_fuser_id, settings])
        self.settings_id = _digest(settings)
        applied = (hold for hold in self.holds if hold.is_applied)
        self.holds_id = _digest(
            [replace(hold, reason="", is_automatic=False, changes=0) for hold in applied]
        )

    def fuse(self, entities: Sequence[Entity]) -> list[FusedRecord | None]:
        """Return each entity's fused record, or None for an entity with no record or fact.

        The entities must be distinct.
        """
        rows = [record for entity in entities for record in entity.records]
        names, dense = column_names(rows), None
        if len(rows) * len(names) > _CELLS_PER_CLAIM * sum(len(row.values) for row in rows):
            names = dense = set(filter(self.needs_column, names))
        is_large = len(rows) > MAX_BATCH_ROWS or len(rows) * len(names) > MAX_BATCH_CELLS
        if is_large and len(entities) > 1:
            half = len(entities) // 2
            return self.fuse(entities[:half]) + self.fuse(entities[half:])
        fused = self.fuse_batch(
            batch_of({entity.cluster_id: entity.records for entity in entities}, dense),
            [override for entity in entities for override in entity.overrides],
            {entity.cluster_id: entity.facts for entity in entities if entity.facts},
        )
        for entity in entities:
            if entity.merged_from and entity.cluster_id in fused:
                fused[entity.cluster_id].merged_from = entity.merged_from[:MAX_MEMBERS]
        return [fused.get(entity.cluster_id) for entity in entities]

    def needs_column(self, attribute: str) -> bool:
        """Return whether the model, the config or a hold names the attribute."""
        return self._named.knows(attribute) or any(
            hold.has_attribute(attribute) for hold in self.holds if hold.is_applied
        )

    def fuse_batch(
        self, batch: Batch, overrides: Sequence[OverrideChange], facts: Mapping[str, AcceptedFacts]
    ) -> dict[str, FusedRecord]:
        """Return the fused record of each cluster in the batch and each fact's subject, by id."""
        if self.ignored.relations:
            stripped = ((name, self.ignored.strip_facts(found)) for name, found in facts.items())
            facts = {name: kept for name, kept in stripped if kept}
        given, claimed = batch, self.claimed(batch, facts)
        batch, held = apply_holds(claimed, self.holds)
        (table, fact_cells), refs = self._score(batch, facts), refs_of(batch)
        fused = self._records(table, refs)
        for subject, stored in facts.items():
            if subject not in fused and has_accepted(stored):
                fused[subject] = FusedRecord(subject, 1, self.id, {}, {}, {})
        _list_members(
            fused, given, refs if batch.record_ids is given.record_ids else refs_of(given)
        )
        if held:
            unheld = self._without_holds(claimed, held, facts)
            mark_held_values(fused, unheld, held, self.scorer.reader)
        if overrides:
            self._apply_overrides(fused, overrides, table, refs[table.cells.rows], held)
        for subject in facts.keys() & fused.keys() if facts else ():
            publish_facts(fused[subject], facts[subject], self.fact_claims, table, fact_cells)
        return fused

    def _score(
        self, batch: Batch, facts: Mapping[str, AcceptedFacts]
    ) -> tuple[ClaimTable, FactCells]:
        """Rank the claims of a batch that `claimed` has given these facts' claims."""
        return score_with_facts(self.scorer.score, batch, facts, self.fact_claims)

    def _records(self, table: ClaimTable, refs: Refs) -> dict[str, FusedRecord]:
        """Return each cluster's values and evidence, by id."""
        names = table.batch.cluster_ids
        records = [FusedRecord(name, 1, self.id, {}, {}, {}) for name in names]
        for attribute, cells in sorted(self._decide(table, refs).items()):
            for cluster, value, evidence in zip(*cells, strict=True):
                record = records[cluster]
                if value is not None:
                    record.values[attribute] = value
                record.evidence[attribute] = evidence
        return dict(zip(names, records, strict=True))

    def _without_holds(
        self, claimed: Batch, held: list[HeldChange], facts: Mapping[str, AcceptedFacts]
    ) -> dict[str, FusedRecord]:
        """Return what the clusters that have a held change would get if nothing were held."""
        names = {change.cluster_id for change in held}
        batch = take(claimed, np.flatnonzero([name in names for name in claimed.cluster_ids]))
        return self._records(self._score(batch, facts)[0], refs_of(batch))

    def cell_name(self, record: FusedRecord, attribute: str) -> str:
        """Return the name that a fused record has, or would get, for an override's attribute."""
        return record.spelling_of(self.names.usual(attribute))

    def claimed(self, batch: Batch, facts: Mapping[str, AcceptedFacts]) -> Batch:
        """Return the batch with all claims that may count, whether or not they are held.

        Attributes get their known names, the facts' claims are added, and ignored values are
        removed.
        """
        batch = respelled(batch, self.names)
        if facts and self.fact_claims:
            counting = without_ignored(batch, self._config)
            if claimed := self.fact_claims.records(facts, counting):
                batch = join(batch_of(claimed), batch)
        return without_ignored(batch, self._config)

    def recorded_values(self, batch: Batch) -> list[RecordedValue]:
        """Return what the batch's records say of the relations that feed attributes."""
        return self.fact_claims.recorded_values(self.claimed(batch, {})) if self.fact_claims else []

    def claims(
        self, batch: Batch, facts: Mapping[str, AcceptedFacts]
    ) -> tuple[dict[str, Claims], set[str]]:
        """Return each attribute's scored claims, and the attributes in which facts compete."""
        table, fact_cells = self._score(batch, facts)
        claims = {name: table.of_attribute(name) for name in sorted(batch.columns)}
        return claims, {attribute for _, attribute in fact_cells}

    def _decide(self, table: ClaimTable, refs: Refs) -> dict[str, FusedCells]:
        """Return each attribute's fused cells. Those with no rule or group are built together."""
        decided, cells = self._decide_by_rules(table, refs), table.cells
        is_open = np.array([name not in decided for name in cells.attributes], bool)
        places = is_open[cells.attribute_of_cell].nonzero()[0]
        _, values, evidence = likeliest_cells(table, refs[cells.rows], places)
        clusters, spans = (
            cells.cluster_of_cell[places].tolist(),
            cells.spans(cells.attribute_of_cell[places]),
        )
        return decided | {
            name: FusedCells(clusters[own], values[own], evidence[own])
            for name, own in zip(cells.attributes, spans, strict=True)
            if own.stop > own.start
        }

    def _decide_by_rules(self, table: ClaimTable, refs: Refs) -> dict[str, FusedCells]:
        """Return the fused cells of the attributes that have a rule or are in a group."""
        decided: dict[str, FusedCells] = {}
        present = table.batch.columns if table.batch.cluster_ids else {}
        for group, settings in self._groups.items():
            names = filter(present.__contains__, settings.attributes)
            if members := {name: table.of_attribute(name) for name in names}:
                picks = rows_of_group(members, settings)
                for name, member in members.items():
                    rules = member.reader.settings(name).rules or settings.rules
                    valid_picks = without_invalid_values(member, picks)
                    decided[name] = cells_from_rows(member, refs, valid_picks, rules, group)
        for name in present:
            if name not in decided and table.reader.settings(name).rules:
                decided[name] = _cells_by_rules(table.of_attribute(name), refs)
        return decided

    def _apply_overrides(
        self,
        fused: dict[str, FusedRecord],
        overrides: Sequence[OverrideChange],
        table: ClaimTable,
        refs: Refs,
        held: Sequence[HeldChange],
    ) -> None:
        """Apply the overrides to the fused records in place, oldest first."""
        place = {name: cluster for cluster, name in enumerate(table.batch.cluster_ids)}
        held_in = defaultdict(list)
        for change in held:
            held_in[change.cluster_id, change.attribute].append(change)
        for override in sorted(overrides, key=lambda override: override.stamp):
            record = fused.get(override.cluster_id)
            if record and not self.ignored.has_attribute(override.attribute):
                attribute = self.cell_name(record, override.attribute)
                number = table.cell_of(attribute, place.get(override.cluster_id))
                cell = Cell(table, number, held_in[override.cluster_id, attribute])
                apply_override(record, attribute, override, cell, refs)


def _digest(content: object) -> str:
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:8]


def _list_members(fused: Mapping[str, FusedRecord], batch: Batch, refs: Refs) -> None:
    """Fill in each fused record's `members` and `members_total`."""
    listed, starts = refs.tolist(), batch.starts.tolist()
    for name, start, end in zip(batch.cluster_ids, starts, starts[1:], strict=False):
        if record := fused.get(name):
            record.members = listed[start : min(end, start + MAX_MEMBERS)]
            record.members_total = end - start


def _cells_by_rules(claims: Claims, refs: Refs) -> FusedCells:
    """Decide an attribute that is in no group, by its rules."""
    settings = claims.reader.settings(claims.name)
    if "union" in settings.rules:
        return union_cells(claims, refs)
    return cells_from_rows(claims, refs, rows_by_rule(claims, settings), settings.rules)
