"""Consensus Maximization (Gao et al., 2009; the paper's section 2.3), on two levels.

Over all subjects, each voter splits the facts of the relations that it covers into a Yes group and
a No group. Let A be the membership matrix, d a fact's number of groups, h and f which facts are
labelled and true, and k how strongly a group is held to its own answer y. We minimise the paper's
equation 3, with each fact's terms weighed by d and its label's by d again:

    sum_i d_i (sum_j A_ij (u_i - q_j)^2 + beta d_i h_i (u_i - f_i)^2) + sum_j k_j (q_j - y_j)^2

An unlabelled fact's score u is then the mean of its groups' scores q, as in the paper, and with
W = diag(1 / (1 + beta h)) the groups can be solved for alone:

    (diag(A'd + k) - A'WA) q = k y + A'W beta d h f

W does not depend on who covers what, so the tally holds every term without knowing that.

Within a subject, facts that are alike form groups too. Those are solved with the others fixed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices, Numbers
from stream_fusion.facts.columns import group_by, one_of_each
from stream_fusion.facts.settings import SETTINGS
from stream_fusion.facts.table import FactTable
from stream_fusion.facts.tally import FALSE, FIRST_EXTRACTOR, TRUE, UNLABELLED, VOTE, Counts, Tally

_LOCAL_ROUNDS = 8  # Each cuts the error by a factor of seven.


@dataclass(frozen=True)
class Coverage:
    """Tells who covers what, in arrays with a row per relation and a column per extractor."""

    relations: list[int]  # Their hashes.
    takes_part: Flags
    is_regular: Flags  # It reports the relation more than rarely, so the quorum counts on it.


@dataclass(frozen=True)
class Solution:
    """Holds the voters' weights that solve the optimization, and the coverage behind them."""

    weights: Floats  # Per column of the tally: its Yes group's score less its No group's.
    coverage: list[Coverage]
    # Per extractor and column: the unlabelled facts of the relations that it alone covers.
    uncontested: Floats


def maximize_consensus(tally: Tally, anchors: Sequence[int]) -> Solution:
    """Solve the module's linear system for the group scores, and return each voter's weight.

    `anchors` are the tally's columns whose groups are held firmly to their answers: the majority
    vote, and the meta-classifiers if there are any.
    """
    pairs = tally.pairs()
    width = pairs.shape[-1]
    coverage = list(_coverage(tally))
    degrees, labels = np.zeros((2, 2 * width))
    with_cover, covers = np.zeros((2, width, width))
    uncontested = np.zeros((width - FIRST_EXTRACTOR, width))
    is_voter = np.isin(np.arange(width), anchors) | (np.arange(width) >= FIRST_EXTRACTOR)
    for block in coverage:
        counts, takes_part = tally.by_relation(block.relations), block.takes_part
        is_contested = takes_part.sum(axis=1) > 1
        cover = np.pad(takes_part, ((0, 0), (FIRST_EXTRACTOR, 0)), constant_values=True) & is_voter
        cover[:, VOTE] &= is_contested
        degree, damped = cover.sum(axis=1), _damped(counts)
        degrees += degree @ _members(counts.sum(axis=0), cover)
        labels += degree @ _members(counts[TRUE], cover) * SETTINGS.beta / (1 + SETTINGS.beta)
        with_cover += (damped * cover).T @ cover
        covers += (damped[:, :1] * cover).T @ cover
        uncontested += takes_part[~is_contested].T @ counts[UNLABELLED][~is_contested]

    yes_yes = _damped(pairs) * np.outer(is_voter, is_voter)
    yes_no = with_cover - yes_yes
    shared = np.block([[yes_yes, yes_no], [yes_no.T, covers - with_cover.T - yes_no]])
    pull = SETTINGS.own_answer * degrees
    pull.reshape(2, -1)[:, anchors] = SETTINGS.alpha * degrees.reshape(2, -1).sum(axis=0).max()
    is_empty = degrees + pull == 0
    groups = np.linalg.solve(
        np.diag(degrees + pull + is_empty) - shared, pull * np.repeat([1, 0], width) + labels
    )
    weights = groups[:width] - groups[width:]
    # An extractor that said yes to everything tells nothing apart: only its own word is left.
    weights[is_empty[width:] & is_voter] = SETTINGS.own_answer / (1 + SETTINGS.own_answer)
    return Solution(weights, coverage, uncontested)


def _coverage(tally: Tally) -> Iterator[Coverage]:
    """Yield, a block of relations at a time, which extractors cover each relation.

    An extractor covers the relations that it reports. One that keeps finding new relations, as open
    extraction does, might also have found any rare one. The Good-Turing estimate detects that: it
    is the share of the extractor's answers that are its only one for their relation.
    """
    blocks = list(tally.relation_blocks())
    once, answers = np.zeros((2, len(tally.extractors)), np.int64)
    for subjects in map(tally.subjects, blocks):
        once, answers = once + (subjects == 1).sum(axis=0), answers + subjects.sum(axis=0)
    presumed = SETTINGS.presumed_subjects * (
        once > SETTINGS.open_share * (answers + SETTINGS.prior_answers)
    )
    for relations in blocks:
        subjects = tally.subjects(relations)
        most, reported = subjects.max(axis=1, keepdims=True), subjects + presumed
        yield Coverage(relations, reported > 0, reported >= SETTINGS.stray_share * most)


def _damped(counts: Counts) -> Floats:
    """Sum counts over their truth, with labelled facts down-weighted by the module's matrix W."""
    damped: Floats = counts[UNLABELLED] + (counts[FALSE] + counts[TRUE]) / (1 + SETTINGS.beta)
    return damped


def _members(said_yes: Counts, cover: Numbers) -> Numbers:
    """Return, for each relation, the size of each Yes group and then of each No group."""
    return np.hstack([said_yes * cover, (said_yes[:, :1] - said_yes) * cover])


def within_subjects(table: FactTable, scores: Floats) -> Floats:
    """Smooth the scores over a subject's facts that share a word of their object, or a passage."""
    read = table.extractions
    cited = np.flatnonzero(read.doc.array(lambda doc: doc is not None))
    fact, doc = table.fact_of_extraction[cited], read.doc.map(lambda doc: doc or "").sorted()
    passage = read.start.map(lambda start: (start or 0) // SETTINGS.passage_length).sorted()
    passages = group_by(doc.codes[cited], passage.codes[cited]).of
    distinct = one_of_each(group_by(fact, passages))
    fact_of_word, words = table.object_words.explode(
        lambda words: [word for word in dict.fromkeys(words) if word[0].isalnum()]
    )
    clusterings = [
        _clustering(table, fact_of_word, words.codes),
        _clustering(table, fact[distinct], passages[distinct]),
    ]
    total = 1 + sum(facts.sum(weight) for facts, _, weight in clusterings)
    agreed = scores
    for _ in range(_LOCAL_ROUNDS):
        pulled = scores.copy()
        for facts, groups, weight in clusterings:
            means = groups.sum(weight * agreed[facts.of]) / groups.sum(weight)
            pulled += facts.sum(weight * means[groups.of])
        agreed = pulled / total
    return agreed


def _clustering(
    table: FactTable, fact: Indices, keys: Indices
) -> tuple[GroupIndex, GroupIndex, Floats]:
    """Return the memberships indexed by fact and by group, and the weight of each.

    Each member is a fact with the key of its group. Groups do not span subjects, and those with a
    single fact are dropped.
    """
    groups = group_by(table.subject_groups.of[fact], keys)
    is_shared = groups.count() > 1
    facts = GroupIndex(fact[is_shared[groups.of]], len(table))
    return facts, groups.only(is_shared), SETTINGS.local_weight / facts.count()[facts.of]
