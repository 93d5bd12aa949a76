"""The cells and facts that are most worth a person's time."""

import heapq
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import astuple

from stream_fusion.facts.claims import Triple, Verdict
from stream_fusion.fusion.fused import Evidence, FusedRecord
from stream_fusion.records.batch import Value
from stream_fusion.records.names import KnownNames
from stream_fusion.values.folding import caseless


class Doubt(NamedTuple):
    cluster_id: str
    attribute: str
    value: Value
    evidence: Evidence


def least_confident(
    records: Iterable[FusedRecord], limit: int, below: float = 1, attributes: Collection[str] = ()
) -> list[Doubt]:
    """The least confident cells first, but none that a steward has decided."""
    wanted = KnownNames(attributes)
    doubts = (
        Doubt(record.cluster_id, attribute, record.values.get(attribute), evidence)
        for record in records
        for attribute, evidence in record.evidence.items()
        if evidence.confidence < below
        and evidence.decided_by != "override"
        and (not attributes or wanted.knows(attribute))
    )
    return heapq.nsmallest(limit, doubts, key=lambda doubt: (doubt.evidence.confidence, doubt[:2]))


def doubtful_facts(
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
