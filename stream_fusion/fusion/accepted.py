"""Turns verdicts into the `facts` of fused records, and into claims on their attributes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import UNSET
from msgspec.structs import astuple, replace

from stream_fusion.facts.acceptance import select_citations
from stream_fusion.facts.claims import Label, Verdict
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.changes import RecordChange, Stamp
from stream_fusion.fusion.fused import AcceptedFact, AcceptedFacts, FirstStep
from stream_fusion.values.folding import caseless

FACT_SOURCE = "facts"
PROBABILITY_STEP = 0.05
_NO_TIME = Stamp(-(2**62), 0, 0, 0, "", dated=False)  # It is older than any record.
_MOST_LISTED = 10  # A fact lists at most this many spellings, and as many first steps.

# This pairs the number of merges that lead from an id to the entity with that id.
Nearness = tuple[int, str]


def accepted_by_subject(
    verdicts: Iterable[Verdict], labels: Iterable[Label], schema: Schema
) -> dict[str, AcceptedFacts]:
    """Group the accepted verdicts by subject, and then by relation.

    The facts of each root are merged first, as on the stream, where each root is decided
    separately. A subject's labels are included as facts with no extractor, because
    `facts_of_entity` needs them.
    """
    found: dict[tuple[str, str], dict[object, AcceptedFacts]] = defaultdict(dict)
    for verdict in verdicts:
        if verdict.accepted:
            route = found[verdict.subject, verdict.root].setdefault(verdict.via, {})
            route.setdefault(caseless(verdict.relation), []).append(_accepted(verdict))
    by_subject = defaultdict(list)
    for (subject, _), routes in found.items():
        by_subject[subject].append(merge_accepted(list(routes.values()), schema))
    merged = {subject: merge_accepted(parts, schema) for subject, parts in by_subject.items()}
    latest = {_identity(label, schema): label for label in labels if not label.via}
    for (subject, relation, _), label in sorted(latest.items()):
        entry = AcceptedFact(label.object, float(label.correct), extractors=())
        merged.setdefault(subject, {}).setdefault(relation, []).append(entry)
    return merged


def facts_of_entity(
    parts: Iterable[tuple[Nearness, AcceptedFacts]], schema: Schema
) -> AcceptedFacts:
    """Combine the facts that were accepted under an entity's id and the ids merged into it.

    A label decides its fact under all these ids. If several ids have a label for one fact, the
    label of the id that is the fewest merges away wins.
    """
    parts = sorted(parts, key=lambda part: part[0])
    labels: dict[object, tuple[Nearness, float]] = {}
    for nearness, facts in parts if parts and parts[0][0] != parts[-1][0] else ():
        for relation, listed in facts.items():
            for label in (entry for entry in listed if not entry.extractors):
                key = relation, schema.identity(relation, label.object)
                labels.setdefault(key, (nearness, label.probability))

    def apply_labels(
        part_nearness: Nearness, relation: str, listed: list[AcceptedFact]
    ) -> list[AcceptedFact]:
        """Return the extracted facts, with other ids' labels applied and false facts dropped."""
        found = []
        for fact in (entry for entry in listed if entry.extractors):
            label = labels and labels.get((relation, schema.identity(relation, fact.object)))
            if label and label[0] != part_nearness:
                found.append(replace(fact, probability=label[1]))
            else:
                found.append(fact)
        return [fact for fact in found if fact.probability]

    kept = (
        {
            name: left
            for name, listed in facts.items()
            if (left := apply_labels(part_nearness, name, listed))
        }
        for part_nearness, facts in parts
    )
    return merge_accepted(list(filter(None, kept)), schema)


def _identity(label: Label, schema: Schema) -> tuple[str, str, tuple[str, ...]]:
    """Return a key that is equal for labels of the same fact."""
    relation = caseless(label.relation)
    return label.subject, relation, schema.identity(relation, label.object)


def merge_accepted(parts: list[AcceptedFacts], schema: Schema) -> AcceptedFacts:
    """Merge several sets of one subject's facts, so that each is listed once, likeliest first.

    Two-step queries can reach the same fact again. A single-valued relation keeps one fact.
    Relations are listed in their caseless form, so that consumers can rely on one key.
    """
    by_relation: dict[str, list[AcceptedFact]] = defaultdict(list)
    for part in parts:
        for relation, facts in part.items():
            by_relation[caseless(relation)] += facts
    merged = {}
    for relation, facts in sorted(by_relation.items()):
        if len(parts) > 1:
            facts = _deduplicate(relation, facts, schema)
            if relation in schema.single_valued:
                facts = [min(facts, key=_support_rank)]
        facts = sorted(facts, key=lambda fact: (-fact.probability, fact.object, fact.extractors))
        merged[relation] = facts[: 1 if relation in schema.single_valued else None]
    return merged


def fact_records(
    facts: Mapping[str, AcceptedFacts], attribute_of: dict[str, str]
) -> dict[str, list[RecordChange]]:
    """Return, by subject, a record for each fact whose relation feeds an attribute.

    A fact's probability is not used, because the stream knows it only roughly.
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
    """Drop the spellings and sources of facts that would not fit a message, but keep the totals."""
    return {
        relation: [replace(fact, spellings=(), sources=()) for fact in listed]
        for relation, listed in facts.items()
    }


def differ(old: AcceptedFacts, new: AcceptedFacts) -> bool:
    """Return whether the facts have changed enough to be published again.

    They have if anything but a probability has changed, or if a probability has moved by more than
    `PROBABILITY_STEP`, or to or from 1.
    """
    before, after = _probabilities(old), _probabilities(new)
    return before.keys() != after.keys() or any(
        abs(before[fact] - after[fact]) > PROBABILITY_STEP
        or (before[fact] < 1) != (after[fact] < 1)
        for fact in before
    )


def _support_rank(fact: AcceptedFact) -> tuple[object, ...]:
    """Return a sort key that puts the best supported of separately decided facts first.

    It counts extractors and sources, because the stream knows probabilities only roughly.
    """
    return fact.probability < 1, -len(fact.extractors), -fact.sources_total, fact.object


def _accepted(verdict: Verdict) -> AcceptedFact:
    """Return an accepted verdict as the fact that a fused record shows."""
    return AcceptedFact(
        verdict.object,
        verdict.probability,
        verdict.extractors,
        verdict.spellings[:_MOST_LISTED],
        verdict.sources,
        verdict.sources_total,
        (FirstStep(*astuple(verdict.via)),) if verdict.via else UNSET,
    )


def _deduplicate(relation: str, facts: list[AcceptedFact], schema: Schema) -> list[AcceptedFact]:
    """Combine the facts whose objects mean the same."""
    best: dict[str, str] = {}  # Objects that differ only in case are one, whatever their kind.
    alike = defaultdict(list)
    for fact in sorted(facts, key=lambda fact: fact.object):
        text = best.setdefault(caseless(fact.object), fact.object)
        alike[schema.identity(relation, text)].append(fact)
    return [group[0] if len(group) == 1 else _combine(group) for group in alike.values()]


def _combine(facts: list[AcceptedFact]) -> AcceptedFact:
    """Combine equivalent facts into one, with the spellings, extractors and sources of all.

    The choice of spelling does not depend on which fact is likeliest, because the stream knows that
    only roughly.
    """
    spellings = {text for fact in facts for text in (fact.object, *fact.spellings)}
    steps = {step for fact in facts for step in fact.via or (None,)}
    via = sorted(steps, key=lambda step: astuple(step) if step else ())
    return AcceptedFact(
        facts[0].object,
        max(fact.probability for fact in facts),
        tuple(sorted({name for fact in facts for name in fact.extractors})),
        tuple(sorted(spellings - {facts[0].object})[:_MOST_LISTED]),
        select_citations({source for fact in facts for source in fact.sources}),
        sum(fact.sources_total for fact in facts),
        tuple(via[:_MOST_LISTED]) if any(via) else UNSET,
    )


def _probabilities(facts: AcceptedFacts) -> dict[object, float]:
    """Map each fact, identified by everything but its probability, to that probability."""
    return {
        (relation, replace(fact, probability=0)): fact.probability
        for relation, listed in facts.items()
        for fact in listed
    }
