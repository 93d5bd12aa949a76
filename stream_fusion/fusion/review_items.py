"""Selects the cells and facts that most need a person's review."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import astuple, replace

from stream_fusion.core.names import KnownNames
from stream_fusion.facts.claims import Triple, Verdict, relation_key
from stream_fusion.fusion.changes import OverrideChange, RecordId
from stream_fusion.fusion.fused import Evidence, FusedRecord
from stream_fusion.values.meaning import Value


class ReviewItem(NamedTuple):
    """Describes one fused cell that a steward should look at."""

    cluster_id: str
    attribute: str
    value: Value
    evidence: Evidence
    records: tuple[RecordId, ...] | None  # These are the entity's records, if all are known.


class Suspended(NamedTuple):
    """Describes an override that does not apply at present, and where its records are."""

    override: OverrideChange
    clusters: Mapping[RecordId, str | None]  # Where its records are. Deleted ones are left out.
    is_new: bool = False  # Some records have yet to report, so the override may soon apply.


def cells_to_review(
    records: Iterable[FusedRecord], limit: int, below: float = 1, attributes: Collection[str] = ()
) -> list[ReviewItem]:
    """Return all contradicted overrides, followed by up to `limit` of the least confident cells."""
    wanted, contradicted = KnownNames(attributes), []

    def undecided() -> Iterator[ReviewItem]:
        for record in records:
            members = all_member_ids(record)
            for attribute, evidence in record.evidence.items():
                if attributes and not wanted.knows(attribute):
                    continue
                value = record.values.get(attribute)
                item = ReviewItem(record.cluster_id, attribute, value, evidence, members)
                if evidence.contradicted:
                    contradicted.append(item)
                elif is_doubtful(evidence, below):
                    yield item

    least = heapq.nsmallest(
        limit, undecided(), key=lambda item: (item.evidence.confidence, item[:2])
    )
    return [*sorted(contradicted, key=lambda item: item[:2]), *least]


def is_doubtful(evidence: Evidence, below: float = 1) -> bool:
    """Return whether a cell is less confident than `below`, and no steward has decided it."""
    return evidence.confidence < below and evidence.decided_by != "override"


def suspended_to_review(
    suspended: Sequence[Suspended], placed: Iterable[OverrideChange], attributes: Collection[str]
) -> list[Suspended]:
    """Return the suspended overrides to show to a steward, sorted by cluster and attribute.

    Removing one must not disturb the overrides in `placed`, which do apply. So their records are
    left out of it, provided that at least half of its records remain.
    """
    wanted = KnownNames(attributes)
    taken = {
        (record, applied.attribute_key) for applied in placed for record in applied.records or ()
    }
    found = []
    for override, clusters, is_new in suspended:
        if not is_new and (not attributes or wanted.knows(override.attribute)):
            key, named = override.attribute_key, override.records or ()
            remaining = tuple(record for record in named if (record, key) not in taken)
            is_enough = 2 * len(remaining) >= len(named)
            found.append(
                Suspended(replace(override, records=remaining if is_enough else named), clusters)
            )
    return sorted(found, key=lambda item: (item.override.cluster_id, item.override.attribute))


def all_member_ids(record: FusedRecord) -> tuple[RecordId, ...] | None:
    """Return the sorted ids of all the entity's records, or None if the list is empty or cut."""
    if not record.members or len(record.members) < record.members_total:
        return None
    return tuple(sorted((member.source or "", member.record_id) for member in record.members))


def claimed_values(value: Value | None, evidence: Evidence) -> list[Value | None]:
    """Return the values that the sources claim for a cell, as far as its evidence shows."""
    others = [other.value for other in evidence.alternatives]
    return [value, *others] if evidence.records_total else others


def lists_all_claims(evidence: Evidence) -> bool:
    """Return whether the evidence shows every claimed value.

    Only then can an override be made to last until the sources change.
    """
    return len(evidence.alternatives) == evidence.alternatives_total and evidence.rule != "union"


def facts_to_review(
    verdicts: Iterable[Verdict], limit: int, below: float = 1, relations: Collection[str] = ()
) -> list[Verdict]:
    """Return up to `limit` verdicts, the least confident first, leaving out labelled facts."""

    def confidence(verdict: Verdict) -> float:
        return verdict.probability if verdict.accepted else 1 - verdict.probability

    wanted = set(map(relation_key, relations))
    uncertain = (
        verdict
        for verdict in verdicts
        if 0 < verdict.probability < 1
        and confidence(verdict) < below
        and (not wanted or relation_key(verdict.relation) in wanted)
    )
    return heapq.nsmallest(
        limit,
        uncertain,
        key=lambda verdict: (
            confidence(verdict),
            verdict.subject,
            verdict.relation,
            verdict.object,
        ),
    )


def verdicts_in(records: Iterable[FusedRecord]) -> Iterator[Verdict]:
    """Yield a verdict for each accepted fact of these records.

    A fact is yielded once for each way in which it was reached, because each takes its own label.
    """
    for record in records:
        for relation, facts in record.facts.items():
            for fact in facts:
                for step in fact.via or (None,):
                    yield Verdict(
                        *(record.cluster_id, relation, fact.object),
                        via=Triple(*astuple(step)) if step else None,
                        probability=fact.probability,
                        accepted=True,
                        extractors=fact.extractors,
                        spellings=fact.spellings,
                        sources=fact.sources,
                        sources_total=fact.sources_total,
                        as_of=fact.as_of or None,
                    )
