"""Turns verdicts into the facts that an entity stores, and merges those of several ids."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import astuple, replace

from stream_fusion.core.group_index import GroupIndex
from stream_fusion.facts.acceptance import select_citations
from stream_fusion.facts.claims import Label, Support, Verdict
from stream_fusion.facts.schema import Schema
from stream_fusion.facts.spellings import spelling_rank
from stream_fusion.facts.timeline import Statements, current_probabilities
from stream_fusion.fusion.fused import AcceptedFact, AcceptedFacts, FirstStep
from stream_fusion.values.folding import caseless

FACT_SOURCE = "facts"
PROBABILITY_STEP = 0.05
_MOST_LISTED = 10  # A fact lists at most this many spellings, and as many first steps.

# This pairs the number of merges that lead from an id to the entity with that id.
Nearness = tuple[int, str]


def accepted_by_subject(
    verdicts: Iterable[Verdict], labels: Iterable[Label], schema: Schema
) -> dict[str, AcceptedFacts]:
    """Group the accepted verdicts and their rivals by subject, and then by relation.

    The facts of each root are merged first, as on the stream, where each root is decided
    separately. A subject's labels are included as facts with no extractor, because
    `facts_of_entity` needs them.
    """
    found: dict[tuple[str, str], dict[object, AcceptedFacts]] = defaultdict(dict)
    for verdict in verdicts:
        if verdict.accepted or verdict.support:
            route = found[verdict.subject, verdict.root].setdefault(verdict.via, {})
            route.setdefault(schema.name_of(verdict.relation), []).append(_accepted(verdict))
    by_subject = defaultdict(list)
    for (subject, _), routes in found.items():
        by_subject[subject].append(merge_accepted(list(routes.values()), schema))
    merged = {subject: merge_accepted(parts, schema) for subject, parts in by_subject.items()}
    latest = {_identity(label, schema): label for label in labels if not label.via}
    for (subject, key, _), label in sorted(latest.items()):
        facts = merged.setdefault(subject, {})
        names = (name for name in facts if schema.key_of(name) == key)
        entry = AcceptedFact(label.object, float(label.correct), extractors=())
        facts.setdefault(next(names, schema.name_of(label.relation)), []).append(entry)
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
                key = schema.key_of(relation), schema.identity(relation, label.object)
                labels.setdefault(key, (nearness, label.probability))

    def apply_labels(
        part_nearness: Nearness, relation: str, listed: list[AcceptedFact]
    ) -> list[AcceptedFact]:
        """Return the extracted facts, with other ids' labels applied and false facts dropped."""
        found = []
        for fact in (entry for entry in listed if entry.extractors):
            label = labels and labels.get(
                (schema.key_of(relation), schema.identity(relation, fact.object))
            )
            if label and label[0] != part_nearness:
                support = fact.support and replace(fact.support, is_credible=True, is_accepted=True)
                found.append(replace(fact, probability=label[1], support=support or UNSET))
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
    return (
        label.subject,
        schema.key_of(label.relation),
        schema.identity(label.relation, label.object),
    )


def merge_accepted(parts: list[AcceptedFacts], schema: Schema) -> AcceptedFacts:
    """Merge several sets of one subject's facts, so that each is listed once, likeliest first.

    Two-step queries can reach the same fact again. A single-valued relation keeps one accepted
    fact. Each relation is listed under one caseless name, so that consumers can rely on one key.
    """
    by_key: dict[str, list[AcceptedFact]] = defaultdict(list)
    names: dict[str, list[str]] = defaultdict(list)
    for part in parts:
        for relation, facts in part.items():
            key = schema.key_of(relation)
            by_key[key] += facts
            names[key].append(schema.name_of(relation))
    merged = {}
    for key, facts in by_key.items():
        relation = min(names[key], key=spelling_rank)
        if len(names[key]) > 1:
            facts = _deduplicate(relation, facts, schema)
        if schema.is_single_valued(relation) and sum(fact.is_accepted for fact in facts) > 1:
            facts = _with_one_accepted(facts)
        merged[relation] = sorted(facts, key=lambda f: (-f.probability, f.object, f.extractors))
    return dict(sorted(merged.items()))


def _with_one_accepted(facts: list[AcceptedFact]) -> list[AcceptedFact]:
    """Keep the best of a slot's separately accepted facts. Others stay as rivals, if they can."""
    facts = sorted(facts, key=lambda fact: fact.object)
    supports = [(place, fact.support) for place, fact in enumerate(facts) if fact.support]
    current = [0.0] * len(facts)
    if len(supports) == len(facts):
        current = current_probabilities(
            GroupIndex(np.zeros(len(facts), np.intp), 1),
            np.array([max(support.change_rate for _, support in supports)]),
            Statements.of([(at, one) for at, support in supports for one in support.statements]),
        ).tolist()
    accepted = (pair for pair in zip(facts, current, strict=True) if pair[0].is_accepted)
    best, _ = min(accepted, key=lambda pair: _support_rank(*pair))
    rivals = (
        replace(fact, support=replace(fact.support, is_accepted=False))
        for fact in facts
        if fact.support and fact is not best
    )
    return [best, *rivals]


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


def _support_rank(fact: AcceptedFact, current: float) -> tuple[object, ...]:
    """Return a sort key that puts the best supported of separately decided facts first.

    `current` is its probability by the dates of its statements. Beyond that, the key counts
    extractors and sources, because the stream knows a fact's own probability only roughly.
    """
    return fact.probability < 1, -current, -len(fact.extractors), -fact.sources_total, fact.object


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
        as_of=verdict.as_of or UNSET,
        support=verdict.support or UNSET,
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
        as_of=max((fact.as_of for fact in facts if fact.as_of), default=None) or UNSET,
        support=_joint_support(facts),
    )


def _joint_support(facts: list[AcceptedFact]) -> Support | UnsetType:
    """Return the support of equivalent facts together, if any of them has one.

    They may rest on the same documents, so each date keeps only its heaviest statement.
    """
    if not (supports := [fact.support for fact in facts if fact.support]):
        return UNSET
    statements = (statement for support in supports for statement in support.statements)
    heaviest = {
        one.time: one for one in sorted(statements, key=lambda one: (one.weight, one.time or 0))
    }
    return Support(
        tuple(heaviest.values()),
        max(support.change_rate for support in supports),
        max(support.ceiling for support in supports),
        any(not fact.support or fact.support.is_credible for fact in facts),
        any(fact.is_accepted for fact in facts),
    )


def _probabilities(facts: AcceptedFacts) -> dict[object, float]:
    """Map each fact, identified by everything but its probability, to that probability."""
    return {
        (relation, replace(fact, probability=0)): fact.probability
        for relation, listed in facts.items()
        for fact in listed
    }
