"""Gives a fused record its `facts`, so that they never contradict its `values`."""

from collections import defaultdict

from msgspec import UNSET
from msgspec.structs import replace

from stream_fusion.core.json_codec import as_text
from stream_fusion.facts.timeline import latest_date
from stream_fusion.fusion.fact_cells import FactCell, FactCells
from stream_fusion.fusion.fact_claims import FactClaims
from stream_fusion.fusion.fused import AcceptedFact, AcceptedFacts, EarlierObject, FusedRecord
from stream_fusion.fusion.overrides import Cell
from stream_fusion.records.claim_table import ClaimTable


def has_accepted(facts: AcceptedFacts) -> bool:
    """Return whether any of an entity's stored facts is accepted."""
    return any(fact.is_accepted for listed in facts.values() for fact in listed)


def publish_facts(
    record: FusedRecord,
    facts: AcceptedFacts,
    claims: FactClaims,
    table: ClaimTable,
    cells: FactCells,
) -> None:
    """Set the facts of a record whose values are final, and date its alternatives, in place.

    A relation that feeds an attribute shows the facts that agree with that attribute's value.
    """
    record.facts = {}
    for relation, listed in facts.items():
        shown, attribute = [f for f in listed if f.is_accepted], claims.attribute_of(relation)
        if attribute and (cell := cells.get((record.cluster_id, attribute))):
            shown = _agreeing(record, attribute, relation, claims, table, cell)
        elif attribute and attribute in record.evidence:
            shown = [fact for fact in shown if _is_value(fact, record, attribute, relation, claims)]
        if claims.schema.is_single_valued(relation):
            shown = [_with_alternatives(fact, listed) for fact in shown[:1]]
        if shown:
            record.facts[relation] = [replace(f, support=UNSET) if f.support else f for f in shown]


def _agreeing(
    record: FusedRecord,
    attribute: str,
    relation: str,
    claims: FactClaims,
    table: ClaimTable,
    cell: FactCell,
) -> list[AcceptedFact]:
    """Return the cell's facts that agree with its value, and date its other candidates."""
    if not (evidence := record.evidence.get(attribute)):
        return []
    if evidence.rule == "union":
        return sorted((fact for fact, _ in cell.facts), key=lambda fact: -fact.probability)
    candidates, statements = Cell(table, cell.number), defaultdict(list)
    for row, statement in cell.statements:
        statements[candidates.candidate_of_row[row]].append(statement)
    dates: dict[int | None, str | None] = {
        number: latest_date(listed) for number, listed in statements.items()
    }
    dated = [
        replace(other, as_of=dates.get(candidates.candidate_for(other.value)))
        for other in evidence.alternatives
    ]
    record.evidence[attribute] = replace(evidence, alternatives=dated)
    chosen, agreeing = candidates.candidate_for(record.values.get(attribute)), []
    for fact, row in sorted(cell.facts, key=lambda pair: not pair[0].is_accepted):
        number = candidates.candidate_of_row[row]
        if number == chosen or (
            chosen is None and _is_value(fact, record, attribute, relation, claims)
        ):
            # Only a label is certain.
            confidence = max(candidates.candidates[number].confidence, 0.0001)
            agreeing.append(
                fact if fact.probability == 1 else replace(fact, probability=confidence)
            )
    return agreeing


def _is_value(
    fact: AcceptedFact, record: FusedRecord, attribute: str, relation: str, claims: FactClaims
) -> bool:
    """Return whether the attribute's value, or an item of it, means the same as the object."""
    value, identity = record.values.get(attribute), claims.schema.identity
    items = value if isinstance(value, list) else [] if value is None else [value]
    return identity(relation, fact.object) in (identity(relation, as_text(item)) for item in items)


def _with_alternatives(fact: AcceptedFact, rivals: list[AcceptedFact]) -> AcceptedFact:
    """Return the fact with the credible objects that were last stated before it."""
    earlier = [
        EarlierObject(rival.object, rival.as_of)
        for rival in rivals
        if rival.support and rival.support.is_credible and rival.as_of and fact.as_of
        if rival.as_of < fact.as_of
    ]
    earlier.sort(key=lambda other: (other.as_of, other.object), reverse=True)
    return replace(fact, alternatives=tuple(earlier)) if earlier else fact
