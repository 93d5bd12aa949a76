"""From verdicts to the `facts` of fused records."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from stream_fusion.engine.fused import AcceptedFact, AcceptedFacts
from stream_fusion.facts.claims import Verdict, canonical

PROBABILITY_STEP = 0.05


def accepted_by_subject(
    verdicts: Iterable[Verdict], single_valued: Collection[str]
) -> dict[str, AcceptedFacts]:
    """Merged root by root first, as on the stream, where each root is decided on its own."""
    found: dict[tuple[str, str], list[AcceptedFacts]] = defaultdict(list)
    for verdict in verdicts:
        if verdict.accepted:
            fact = AcceptedFact(verdict.object, verdict.probability, verdict.extractors)
            found[verdict.subject, verdict.root].append({verdict.relation: [fact]})
    by_subject = defaultdict(list)
    for (subject, _), parts in found.items():
        by_subject[subject].append(merge_accepted(parts, single_valued))
    return {subject: merge_accepted(parts, single_valued) for subject, parts in by_subject.items()}


def merge_accepted(parts: Iterable[AcceptedFacts], single_valued: Collection[str]) -> AcceptedFacts:
    """One subject's facts, each once and likeliest first: two-step queries can reach it again.

    Relations are listed in their compared form, so that consumers can rely on one key.
    """
    rivals: dict[str, list[AcceptedFact]] = defaultdict(list)
    for part in parts:
        for relation, facts in part.items():
            rivals[canonical(relation)] += facts
    merged = {}
    for relation in sorted(rivals):
        alike = defaultdict(list)
        for fact in rivals[relation]:
            alike[canonical(fact.object)].append(fact)
        distinct = sorted(map(_as_one, alike.values()), key=_likeliest_first)
        merged[relation] = distinct[: 1 if relation in single_valued else None]
    return merged


def differ(old: AcceptedFacts, new: AcceptedFacts) -> bool:
    """Whether the facts changed, or a probability moved by more than the step."""
    before, after = _probabilities(old), _probabilities(new)
    return before.keys() != after.keys() or any(
        abs(before[fact] - after[fact]) > PROBABILITY_STEP for fact in before
    )


def _as_one(facts: list[AcceptedFact]) -> AcceptedFact:
    """Nothing here turns on which is likeliest, since the stream knows that only roughly."""
    return AcceptedFact(
        min(fact.object for fact in facts),
        max(fact.probability for fact in facts),
        tuple(sorted({name for fact in facts for name in fact.extractors})),
    )


def _likeliest_first(fact: AcceptedFact) -> tuple[float, str, tuple[str, ...]]:
    return -fact.probability, fact.object, fact.extractors


def _probabilities(facts: AcceptedFacts) -> dict[object, float]:
    return {
        (relation, fact.object, fact.extractors): fact.probability
        for relation, listed in facts.items()
        for fact in listed
    }
