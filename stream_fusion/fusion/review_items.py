"""The cells and facts that are most worth a person's time."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import astuple, replace

from stream_fusion.facts.claims import Triple, Verdict
from stream_fusion.fusion.changes import OverrideChange, RecordId
from stream_fusion.fusion.fused import Evidence, FusedRecord
from stream_fusion.records.names import KnownNames, name_key
from stream_fusion.values.folding import caseless
from stream_fusion.values.meaning import Value


class ReviewItem(NamedTuple):
    cluster_id: str
    attribute: str
    value: Value
    evidence: Evidence
    records: tuple[RecordId, ...] | None  # The entity's, if they are all known.


class Suspended(NamedTuple):
    override: OverrideChange
    clusters: Mapping[RecordId, str | None]  # Where its records are. Deleted ones are left out.
    is_new: bool = False  # Some have yet to report, so it may well apply in a moment.


def cells_to_review(
    records: Iterable[FusedRecord], limit: int, below: float = 1, attributes: Collection[str] = ()
) -> list[ReviewItem]:
    """All overrides that the sources contradict, and then the least confident other cells."""
    wanted, contradicted = KnownNames(attributes), []

    def undecided() -> Iterator[ReviewItem]:
        for record in records:
            members = whole_members(record)
            for attribute, evidence in record.evidence.items():
                if attributes and not wanted.knows(attribute):
                    continue
                value = record.values.get(attribute)
                doubt = ReviewItem(record.cluster_id, attribute, value, evidence, members)
                if evidence.contradicted:
                    contradicted.append(doubt)
                elif evidence.confidence < below and evidence.decided_by != "override":
                    yield doubt

    least = heapq.nsmallest(limit, undecided(), key=lambda d: (d.evidence.confidence, d[:2]))
    return [*sorted(contradicted, key=lambda doubt: doubt[:2]), *least]


def suspended_to_review(
    suspended: Sequence[Suspended], placed: Iterable[OverrideChange], attributes: Collection[str]
) -> list[Suspended]:
    """Each without the records of overrides that apply, which lifting it must leave alone."""
    wanted = KnownNames(attributes)
    taken = {(record, name_key(o.attribute)) for o in placed for record in o.records or ()}
    found = []
    for override, clusters, is_new in suspended:
        if not is_new and (not attributes or wanted.knows(override.attribute)):
            key, named = name_key(override.attribute), override.records or ()
            own = tuple(record for record in named if (record, key) not in taken)
            lifts_it = 2 * len(own) >= len(named)
            found.append(Suspended(replace(override, records=own if lifts_it else named), clusters))
    return sorted(found, key=lambda each: (each.override.cluster_id, each.override.attribute))


def whole_members(record: FusedRecord) -> tuple[RecordId, ...] | None:
    if not record.members or len(record.members) < record.members_total:
        return None
    return tuple(sorted((each.source or "", each.record_id) for each in record.members))


def claimed_values(value: Value | None, evidence: Evidence) -> list[Value | None]:
    """What the sources say of a cell, as far as its evidence shows."""
    others = [other.value for other in evidence.alternatives]
    return [value, *others] if evidence.records_total else others


def lists_all_claims(evidence: Evidence) -> bool:
    """Only then can an override be made to last until the sources change."""
    return len(evidence.alternatives) == evidence.alternatives_total and evidence.rule != "union"


def facts_to_review(
    verdicts: Iterable[Verdict], limit: int, below: float = 1, relations: Collection[str] = ()
) -> list[Verdict]:
    """The verdicts that are least likely to be right first, but none on a labelled fact."""

    def confidence(verdict: Verdict) -> float:
        return verdict.probability if verdict.accepted else 1 - verdict.probability

    wanted = set(map(caseless, relations))
    doubts = (
        verdict
        for verdict in verdicts
        if 0 < verdict.probability < 1
        and confidence(verdict) < below
        and (not wanted or caseless(verdict.relation) in wanted)
    )
    return heapq.nsmallest(
        limit, doubts, key=lambda each: (confidence(each), each.subject, each.relation, each.object)
    )


def verdicts_in(records: Iterable[FusedRecord]) -> Iterator[Verdict]:
    """Their accepted facts, once for each way that a fact was reached: each takes its own label."""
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
                    )
