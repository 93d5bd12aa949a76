"""The exact solutions against the paper's iteration, on the whole graph."""

import numpy as np
import pytest
from msgspec.structs import replace

from stream_fusion.facts import maximization, tally
from stream_fusion.facts.maximization import maximize_consensus
from stream_fusion.facts.schema import Schema
from stream_fusion.facts.settings import SETTINGS
from stream_fusion.facts.table import UNKNOWN, FactTable
from stream_fusion.facts.tally import CLASSIFIERS, FIRST_EXTRACTOR, VOTE, Tally, votes_by_subject
from tests.support.fact_claims import generated, said


def iterate(said_yes, takes_part, anchors, truth):
    """Each voter's Yes score less its No score. Anchors are the first columns."""
    member = np.hstack([said_yes & takes_part, ~said_yes & takes_part])
    voters, degree = said_yes.shape[1], member.sum(axis=1)
    sizes = degree @ member
    anchored = np.tile(np.arange(voters) < anchors, 2)
    pull = np.where(
        anchored, SETTINGS.alpha * (degree @ takes_part).max(), SETTINGS.own_answer * sizes
    )
    answers, labelled = np.arange(2 * voters) < voters, truth != UNKNOWN
    facts = np.full(len(member), 0.5)
    for _ in range(10_000):
        groups = ((degree * facts) @ member + pull * answers) / (sizes + pull)
        means = member @ groups / degree
        previous, facts = (
            facts,
            (means + SETTINGS.beta * (truth == 1)) / (1 + SETTINGS.beta * labelled),
        )
        if abs(facts - previous).max() < 1e-15:
            return groups[:voters] - groups[voters:]
    raise AssertionError("The iteration did not converge.")


@pytest.mark.parametrize("anchors", [[VOTE], [VOTE, *CLASSIFIERS]])
@pytest.mark.parametrize("label_count", [0, 40, 150])
def test_summed_partitions_give_the_plain_iterations_scores(anchors, label_count, monkeypatch):
    monkeypatch.setattr(tally, "_BLOCK", 2)
    extractions, labels = generated(30, extractors=12)
    silent = {("e1", "makes"), ("e2", "makes"), ("e2", "founded_in")}
    extractions = [each for each in extractions if (each.extractor, each.relation) not in silent]
    extractions += [said("e3", str(n), subject=f"c{n}", relation="watts") for n in range(9)]
    whole = FactTable(extractions, labels[:label_count], Schema())
    classified = np.random.default_rng(0).random((len(whole), 6)) < whole.votes[:, None] / 6

    parts = []
    for partition in range(15):
        own = [each for each in extractions if int(each.subject[1:]) % 15 == partition]
        table = FactTable(own, labels[:label_count], Schema())
        votes = votes_by_subject(
            table, table.truth, classified[[whole.place[key] for key in table.keys]]
        )
        parts.append(Tally.of(list(votes.values())))
    assert len({tuple(part.extractors) for part in parts}) > 1
    weights = maximize_consensus(Tally.total(parts), anchors).weights

    extracted = np.zeros((len(whole), 12), bool)
    extracted[whole.fact_of_vote, whole.extractor_of_vote] = True
    relations = np.array([key.relation for key in whole.keys])
    covers = np.array([extracted[relations == own].any(axis=0) for own in relations])
    others = classified[:, : len(anchors) - 1]
    said_yes = np.column_stack([whole.votes > 1, others, extracted])
    takes_part = np.column_stack([covers.sum(axis=1) > 1, np.ones_like(others), covers])
    expected = iterate(said_yes, takes_part, len(anchors), whole.truth)
    assert np.ptp(expected[len(anchors) :]) > 0.01
    assert [*weights[anchors], *weights[FIRST_EXTRACTOR:]] == pytest.approx(expected, abs=1e-10)


def test_an_extractor_that_says_yes_to_everything_weighs_less():
    table = FactTable([said("all", "x"), said("all", "y"), said("picky", "x")], [], Schema())
    counts = Tally.of(list(votes_by_subject(table, table.truth, None).values()))
    everything, picky = maximize_consensus(counts, [VOTE]).weights[FIRST_EXTRACTOR:]
    assert 0 < everything < picky


@pytest.mark.parametrize(
    ("other", "share_a_group"),
    [
        ({"object": "Port Elm"}, True),
        ({"relation": "makes", "doc": "d", "start": 150}, True),
        ({"doc": "d", "start": 950}, False),
        ({"doc": "e", "start": 150}, False),
        ({"subject": "d", "object": "Elm", "doc": "d", "start": 150}, False),
    ],
)
def test_facts_of_one_subject_pull_together_by_a_word_or_a_passage(other, share_a_group):
    claims = [replace(said("a", "Elm"), doc="d", start=100), replace(said("b", "Yew"), **other)]
    scores = maximization.within_subjects(FactTable(claims, [], Schema()), np.array([2.0, 0.0]))
    pulled = SETTINGS.local_weight / (1 + SETTINGS.local_weight) * share_a_group
    assert scores == pytest.approx([2 - pulled, pulled])
