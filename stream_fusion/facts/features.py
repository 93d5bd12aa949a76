"""Computes the named features that the classifiers see of each fact.

A model stores the names that it was trained on, so a feature may be added but never redefined.
"""

from operator import itemgetter
from typing import Any

import numpy as np

from stream_fusion.core.group_index import Floats, GroupIndex, Numbers
from stream_fusion.facts.columns import Encoded
from stream_fusion.facts.consensus import Consensus
from stream_fusion.facts.table import FactTable, Words, words_of

Features = dict[str, Floats]


def provenance_features(table: FactTable) -> Features:
    """Measure how far the extractors agree on where they read each fact.

    All extractions without a document count as coming from one and the same document.
    """
    facts, vote = GroupIndex(table.fact_of_extraction, len(table)), table.vote_of_extraction
    slots, subjects = (_regroup(groups, facts) for groups in (table.slots, table.subject_groups))
    extractor = table.extractor_of_vote[vote]
    doc, start = table.extractions.doc.codes, table.extractions.start.codes
    fact_doc, slot_doc, subject_doc = facts.split(doc), slots.split(doc), subjects.split(doc)

    def distinct(groups: GroupIndex, values: Numbers) -> Numbers:
        return groups.distinct(values)[groups.of]

    slot_readers = distinct(slot_doc, extractor)
    per_extraction = {
        "same document": np.log(distinct(fact_doc, extractor)),
        "same offset": np.log(distinct(fact_doc.split(start), extractor)),
        "document's share of slot": slot_readers / distinct(slots, extractor),
        "documents": np.log(distinct(facts, doc)),
        "document's readers in slot": np.log(slot_readers),
        "document's readers": np.log(distinct(subject_doc, extractor)),
        "document's votes in slot": np.log(distinct(slot_doc, vote)),
        "document's votes": np.log(distinct(subject_doc, vote)),
    }
    return {name: facts.max(values) for name, values in per_extraction.items()}


def vote_features(table: FactTable, consensus: Consensus) -> Features:
    """Describe each fact's votes and confidences, also relative to its slot and its subject."""
    votes, slots, subjects = table.votes, table.slots, table.subject_groups
    slot_votes, subject_votes = _sum_within(slots, votes), _sum_within(subjects, votes)
    facts, extractor = GroupIndex(table.fact_of_vote, len(table)), table.extractor_of_vote
    rank = table.confidence_ranks(consensus.ranks)
    answers = _regroup(slots, facts).split(extractor)  # One extractor's votes in one slot.
    focus = 1 / _size_within(answers)
    subject_focus = 1 / _size_within(_regroup(subjects, facts).split(extractor))
    return {
        "single-valued": table.is_single_valued.astype(np.float64),
        "votes": np.log(votes),
        "votes against slot's best": votes / _max_within(slots, votes),
        "share of slot's votes": votes / slot_votes,
        "slot's facts": np.log(_size_within(slots)),
        "slot's votes": np.log(slot_votes),
        "subject's votes": np.log(subject_votes),
        "subject's votes per fact": subject_votes / _size_within(subjects),
        "mean confidence": table.total(rank) / votes,
        "highest confidence": facts.max(rank),
        "total confidence": np.log1p(table.total(rank)),
        "confidence against own best": table.total(rank - _max_within(answers, rank)) / votes,
        "independent votes": np.log(consensus.independent_votes(table)),
        "focus in slot": table.total(focus) / votes,
        "focus in subject": table.total(subject_focus) / votes,
        "share of slot's extractors": votes / _regroup(slots, facts).sum(focus)[slots.of],
    }


def consensus_features(table: FactTable, consensus: Consensus, scores: Floats) -> Features:
    """Return the features that depend on the scores and trust from Consensus Maximization."""
    trust = table.per_vote(consensus.trust, 1)
    return {
        "consensus score": np.log(scores),
        "mean trust": table.total(trust) / table.votes,
        "total trust": np.log(table.total(trust)),
        "trusted confidence": np.log1p(
            table.total(trust * table.confidence_ranks(consensus.ranks))
        ),
    }


def overlap_features(table: FactTable) -> Features:
    """Measure each fact's support from facts that are worded almost alike.

    Facts are grouped by the words that they share and never compared in pairs, so a crowded slot
    costs no more per fact than an empty one.
    """
    slots, subjects, objects = table.slots, table.subject_groups, table.object_words
    relations = table.relation.map(words_of)
    phrases = relations.pair(objects).map(lambda pair: pair[0] + pair[1])
    length = objects.array(len)

    def others(scope: GroupIndex, keys: Encoded[Any]) -> Floats:
        """Return the log of one plus the votes for other facts in the scope with the same key."""
        return np.log1p(_sum_within(scope.split(keys.codes), table.votes) - table.votes)

    return {
        "capital": table.objects.array(lambda text: text[:1].isupper(), float),
        "spellings": np.log(np.bincount(table.fact_of_variant)),
        "object's words": np.log(length),
        "object's words against slot": length / _max_within(slots, length),
        "object's characters": np.log1p(table.object.array(len)),
        "relation's words": np.log(relations.array(len)),
        "same object": others(subjects, objects),
        "same phrase": others(subjects, phrases),
        "same first word": others(slots, objects.map(itemgetter(0))),
        "same last word": others(subjects, objects.map(itemgetter(-1))),
        **_containment(table, "objects", slots, objects),
        **_containment(table, "phrases", subjects, phrases),
        **_shared_words(table, "object", slots, objects),
        **_shared_words(table, "phrase", subjects, phrases),
    }


def _shared_words(
    table: FactTable, name: str, scope: GroupIndex, texts: Encoded[Words]
) -> Features:
    """Summarize, over each fact's words, the votes for other facts in its scope with that word."""
    rows, words = texts.explode(dict.fromkeys)
    facts = GroupIndex(rows, len(table))
    votes = table.votes[facts.of]
    shared = _sum_within(_regroup(scope, facts).split(words.codes), votes) - votes
    mean = facts.sum(shared) / facts.count()
    return {
        f"{name}'s rarest word": np.log1p(-facts.max(-shared)),
        f"{name}'s commonest word": np.log1p(facts.max(shared)),
        f"{name}'s mean word": np.log1p(mean),
        f"{name}'s share of words": mean / _sum_within(scope, table.votes),
    }


def _containment(table: FactTable, name: str, scope: GroupIndex, texts: Encoded[Words]) -> Features:
    """Count the votes for facts in scope that start or end with a fact's text, and vice versa."""
    code_of = {words: code for code, words in enumerate(texts.values)}
    wholes, ends = texts.explode(
        lambda words: [
            code_of[end]
            for cut in range(1, len(words))
            for end in (words[:cut], words[cut:])
            if end in code_of
        ]
    )
    keys = scope.of * len(code_of) + texts.codes
    wanted = scope.of[wholes] * len(code_of) + ends.array(int)
    # If several facts in a scope have the same words, the last stands for them.
    order = keys.argsort(kind="stable")
    parts = order[keys[order].searchsorted(wanted, side="right") - 1]
    is_found = keys[parts] == wanted
    wholes, parts = wholes[is_found], parts[is_found]
    return {
        f"longer {name}": np.log1p(GroupIndex(parts, len(table)).sum(table.votes[wholes])),
        f"shorter {name}": np.log1p(GroupIndex(wholes, len(table)).sum(table.votes[parts])),
    }


def _regroup(groups: GroupIndex, facts: GroupIndex) -> GroupIndex:
    """Regroup items that are grouped by fact, so that each is in the group of its fact."""
    return GroupIndex(groups.of[facts.of], groups.size)


def _sum_within(groups: GroupIndex, values: Numbers) -> Floats:
    """Return, for each item, the sum over its group."""
    return groups.sum(values)[groups.of]


def _max_within(groups: GroupIndex, values: Numbers) -> Floats:
    """Return, for each item, the maximum over its group."""
    return groups.max(values)[groups.of]


def _size_within(groups: GroupIndex) -> Numbers:
    """Return, for each item, the size of its group."""
    return groups.count()[groups.of]
