"""From verdicts to the `facts` of fused records, and to claims on their attributes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import UNSET
from msgspec.structs import astuple, replace

from stream_fusion.facts.acceptance import few_sources
from stream_fusion.facts.claims import Label, Verdict
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.changes import RecordChange, Stamp
from stream_fusion.fusion.fused import AcceptedFact, AcceptedFacts, FirstStep
from stream_fusion.values.folding import caseless

FACT_SOURCE = "facts"
PROBABILITY_STEP = 0.05
_NO_TIME = Stamp(-(2**62), 0, 0, 0, "", dated=False)  # Older than any record.
_MOST_LISTED = 10  # Spellings, and first steps.

Nearness = tuple[int, str]  # An id, after the number of merges that lead from it to the entity.


def accepted_by_subject(
    verdicts: Iterable[Verdict], labels: Iterable[Label], schema: Schema
) -> dict[str, AcceptedFacts]:
    """Merged root by root first, as on the stream, where each root is decided on its own.

    A subject's labels come along, as facts with no extractor, for `facts_of_entity`.
    """
    found: dict[tuple[str, str], dict[object, AcceptedFacts]] = defaultdict(dict)
    for verdict in verdicts:
        if verdict.accepted:
            way = found[verdict.subject, verdict.root].setdefault(verdict.via, {})
            way.setdefault(caseless(verdict.relation), []).append(_accepted(verdict))
    by_subject = defaultdict(list)
    for (subject, _), ways in found.items():
        by_subject[subject].append(merge_accepted(list(ways.values()), schema))
    merged = {subject: merge_accepted(parts, schema) for subject, parts in by_subject.items()}
    latest = {_identity(each, schema): each for each in labels if not each.via}
    for (subject, relation, _), label in sorted(latest.items()):
        entry = AcceptedFact(label.object, float(label.correct), extractors=())
        merged.setdefault(subject, {}).setdefault(relation, []).append(entry)
    return merged


def facts_of_entity(
    parts: Iterable[tuple[Nearness, AcceptedFacts]], schema: Schema
) -> AcceptedFacts:
    """From what was decided under its own id and under those that it has absorbed.

    A label decides its fact under all these ids. Of several, the nearest id's stands.
    """
    parts = sorted(parts, key=lambda part: part[0])
    labels: dict[object, tuple[Nearness, float]] = {}
    for nearness, facts in parts if parts and parts[0][0] != parts[-1][0] else ():
        for relation, listed in facts.items():
            for label in (each for each in listed if not each.extractors):
                key = relation, schema.identity(relation, label.object)
                labels.setdefault(key, (nearness, label.probability))

    def decided(own: Nearness, relation: str, listed: list[AcceptedFact]) -> list[AcceptedFact]:
        found = []
        for fact in (each for each in listed if each.extractors):
            label = labels and labels.get((relation, schema.identity(relation, fact.object)))
            found.append(replace(fact, probability=label[1]) if label and label[0] != own else fact)
        return [fact for fact in found if fact.probability]

    kept = (
        {name: left for name, listed in facts.items() if (left := decided(own, name, listed))}
        for own, facts in parts
    )
    return merge_accepted(list(filter(None, kept)), schema)


def _identity(label: Label, schema: Schema) -> tuple[str, str, tuple[str, ...]]:
    relation = caseless(label.relation)
    return label.subject, relation, schema.identity(relation, label.object)


def merge_accepted(parts: list[AcceptedFacts], schema: Schema) -> AcceptedFacts:
    """One subject's facts, each once and likeliest first: two-step queries can reach it again.

    Relations are listed in their compared form, so that consumers can rely on one key.
    """
    rivals: dict[str, list[AcceptedFact]] = defaultdict(list)
    for part in parts:
        for relation, facts in part.items():
            rivals[caseless(relation)] += facts
    merged = {}
    for relation, facts in sorted(rivals.items()):
        if len(parts) > 1:
            facts = _pooled(relation, facts, schema)
            if relation in schema.single_valued:
                facts = [min(facts, key=_by_support)]
        facts = sorted(facts, key=lambda fact: (-fact.probability, fact.object, fact.extractors))
        merged[relation] = facts[: 1 if relation in schema.single_valued else None]
    return merged


def fact_records(
    facts: Mapping[str, AcceptedFacts], attribute_of: dict[str, str]
) -> dict[str, list[RecordChange]]:
    """A record for each fact of a relation that feeds an attribute.

    Its probability plays no part: the stream knows it only roughly.
    """
    records: dict[str, list[RecordChange]] = {}
    for relation, attribute in attribute_of.items():
        for subject, accepted in facts.items():
            for fact in accepted.get(relation, ()):
                record_id = f"{relation}={caseless(fact.object)}"
                claim = {attribute: fact.object}
                record = RecordChange(_NO_TIME, FACT_SOURCE, record_id, subject, claim)
                records.setdefault(subject, []).append(record)
    return records


def without_citations(facts: AcceptedFacts) -> AcceptedFacts:
    """For when they would not fit a message. The totals stay."""
    return {
        relation: [replace(fact, spellings=(), sources=()) for fact in listed]
        for relation, listed in facts.items()
    }


def differ(old: AcceptedFacts, new: AcceptedFacts) -> bool:
    """Whether the facts changed, or a probability moved by more than the step, or to or from 1."""
    before, after = _probabilities(old), _probabilities(new)
    return before.keys() != after.keys() or any(
        abs(before[fact] - after[fact]) > PROBABILITY_STEP
        or (before[fact] < 1) != (after[fact] < 1)
        for fact in before
    )


def _by_support(fact: AcceptedFact) -> tuple[object, ...]:
    """Facts that were decided apart: the stream knows their probabilities only roughly."""
    return fact.probability < 1, -len(fact.extractors), -fact.sources_total, fact.object


def _accepted(verdict: Verdict) -> AcceptedFact:
    return AcceptedFact(
        verdict.object,
        verdict.probability,
        verdict.extractors,
        verdict.spellings[:_MOST_LISTED],
        verdict.sources,
        verdict.sources_total,
        (FirstStep(*astuple(verdict.via)),) if verdict.via else UNSET,
    )


def _pooled(relation: str, facts: list[AcceptedFact], schema: Schema) -> list[AcceptedFact]:
    best: dict[str, str] = {}  # Objects that differ only in case are one, whatever their kind.
    alike = defaultdict(list)
    for fact in sorted(facts, key=lambda fact: fact.object):
        text = best.setdefault(caseless(fact.object), fact.object)
        alike[schema.identity(relation, text)].append(fact)
    return [own[0] if len(own) == 1 else _as_one(own) for own in alike.values()]


def _as_one(facts: list[AcceptedFact]) -> AcceptedFact:
    """Nothing here turns on which is likeliest, since the stream knows that only roughly."""
    spellings = {text for fact in facts for text in (fact.object, *fact.spellings)}
    ways = {step for fact in facts for step in fact.via or (None,)}
    via = sorted(ways, key=lambda step: astuple(step) if step else ())
    return AcceptedFact(
        facts[0].object,
        max(fact.probability for fact in facts),
        tuple(sorted({name for fact in facts for name in fact.extractors})),
        tuple(sorted(spellings - {facts[0].object})[:_MOST_LISTED]),
        few_sources({source for fact in facts for source in fact.sources}),
        sum(fact.sources_total for fact in facts),
        tuple(via[:_MOST_LISTED]) if any(via) else UNSET,
    )


def _probabilities(facts: AcceptedFacts) -> dict[object, float]:
    return {
        (relation, replace(fact, probability=0)): fact.probability
        for relation, listed in facts.items()
        for fact in listed
    }
