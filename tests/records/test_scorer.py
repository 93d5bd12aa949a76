from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.records import domains
from stream_fusion.records.batch import NO_CLAIM, Column
from stream_fusion.records.scorer import RecordScorer
from stream_fusion.records.similarity import Pairs
from stream_fusion.records.statistics import Authorities
from stream_fusion.records.vocabulary import Vocabulary
from stream_fusion.samples.records import generate_records
from tests.support.batches import batch_from, candidates, claims, ranked


@pytest.fixture(params=["vote", "model"])
def either(request, model):
    return model if request.param == "model" else None


@pytest.fixture(scope="module")
def busy_model(model):
    """Three stages with every weight in use, whichever hyperparameters training chose."""
    chance = np.random.default_rng(0)
    dynamic = {"running_value": 1, "co_occurrence": len(model.statistics.partners)}
    by_attribute = {}
    for name, learned in model.by_attribute.items():
        widths = {feature: len(weights) for feature, weights in learned.stages[0].items()}
        widths |= {"system_of_record": 1}
        stages = [
            {feature: chance.normal(size=width) for feature, width in own.items()}
            for own in (widths, widths | dynamic, widths | dynamic)
        ]
        by_attribute[name] = replace(learned, stages=stages)
    authorities = Authorities(
        Vocabulary(np.array([1])), Vocabulary(model.statistics.shapes.keys[:2])
    )
    return replace(
        model,
        statistics=replace(model.statistics, authorities=authorities),
        by_attribute=by_attribute,
    )


def test_two_records_beat_one(either):
    rows = [{"company": name} for name in ("Xeno", "Yarrow", "Yarrow")]
    assert [(value, records) for value, _, records in ranked(rows, "company", either)] == [
        ("Yarrow", 2),
        ("Xeno", 1),
    ]


def test_a_tie_has_one_winner_in_either_order_at_about_one_half(either):
    rows = [{"source": "x", "company": "Berg"}, {"source": "y", "company": "Borg"}]
    result = ranked(rows, "company", either)
    assert result == ranked(rows[::-1], "company", either)
    assert 0.35 < result[0][1] <= 0.5


def test_confidence_allows_for_every_claim_being_wrong(either):
    [(_, lone, _)] = ranked(claims("city", web="Boston"), "city", either)
    [(_, unanimous, _)] = ranked(
        [{"source": f"s{n}", "city": "Boston"} for n in range(500)], "city", either
    )
    assert 0.3 < lone < unanimous < 1


def test_a_lone_claim_is_as_sure_as_its_source(model):
    good, poor = (
        ranked(claims("zip", **{s: "02101"}), "zip", model)[0][1] for s in ("registry", "web")
    )
    assert good > poor + 0.1


def test_a_placeholder_loses_even_from_the_best_sources(either):
    rows = claims("phone", registry="N/A", crm="N/A", web="555-0100")
    assert ranked(rows, "phone", either)[0][0] == "555-0100"
    assert ranked(rows[:2], "phone", either)[0][1] < 0.1


def test_three_spellings_of_a_time_beat_two_equal_claims(either):
    rows = [{"founded": time} for time in ("2:55 PM", "14:55", "2:55p", "3:04 PM", "3:04 PM")]
    (value, _, records), (rival, _, _) = ranked(rows, "founded", either)
    assert (records, rival) == (3, "3:04 PM")
    assert value in ("2:55 PM", "14:55", "2:55p")


def test_the_model_picks_the_spelling_that_the_truth_uses(model):
    rows = claims("founded", registry="1999-04-23", web="23 April 1999", directory="23 April 1999")
    assert ranked(rows, "founded", model)[0][0] == "1999-04-23"


def test_an_unseen_source_and_an_unseen_attribute_are_used(model):
    batch = batch_from(
        [
            {"source": "web", "city": "Miami", "colour": "red"},
            {"source": "new", "city": "Boston", "colour": "blue"},
            {"source": "newer", "city": "Boston", "colour": "blue"},
        ]
    )
    rankings = RecordScorer(model, Config()).rank(batch)
    assert {name: "model" if own.is_modelled else "vote" for name, own in rankings.items()} == {
        "city": "model",
        "colour": "vote",
    }
    assert [candidates(batch, own, name)[0][0] for name, own in rankings.items()] == [
        "Boston",
        "blue",
    ]


def test_contributions_add_up_to_the_order_of_the_ranking(either):
    batch = batch_from(generate_records(40, seed=5)[0])
    scorer = RecordScorer(either, Config())
    rankings, explained = scorer.rank(batch), scorer.explain(batch)
    for name, ranking in rankings.items():
        falls = np.diff(sum(explained[name].values())) <= 1e-8
        falls[[start - 1 for start in ranking.starts[1:-1] if 0 < start <= len(falls)]] = True
        assert falls.all()


def test_a_huge_cluster_of_distinct_values_is_ranked(model):
    rows = [
        {"source": f"s{n}", "company": f"Firm {n}", "zip": n, "city": "Miami"} for n in range(5000)
    ]
    batch = batch_from(rows)
    confidence = RecordScorer(model, Config()).rank(batch)["company"].confidence
    assert len(confidence) == 5000
    assert 0 < confidence.sum() < 1


def test_a_constraint_that_the_model_lacks_is_refused(model):
    RecordScorer(model, Config(constraints=("ZIP->city",)))
    with pytest.raises(FusionError, match="trained without 'city -> zip'"):
        RecordScorer(model, Config(constraints=("city -> zip",)))


SAMPLE_ROWS = generate_records(3, seed=2)[0]
ODD_VALUES = st.sampled_from(
    [None, "N/A", "Dec 14", "2011-12-14", "2012-12-14", 5, 5.0, "5", True, [5], {}]
)
ROWS = st.fixed_dictionaries(
    {"source": st.sampled_from([None, "crm", "web", "leads", "new", "newer", "a"])},
    optional={
        name: st.sampled_from([row.get(name) for row in SAMPLE_ROWS])
        | ODD_VALUES
        | st.text(max_size=4)
        for name in ("company", "city", "zip", "phone", "founded", "employees", "unseen")
    },
)


def reordered(column, chance):
    order = chance.permutation(len(column.values))
    codes = np.append(np.argsort(order), NO_CLAIM)[column.codes]
    return Column(codes, [column.values[place] for place in order])


@settings(max_examples=60)
@given(st.lists(st.lists(ROWS, min_size=1, max_size=12), min_size=1, max_size=5), st.booleans())
def test_a_cluster_ranks_the_same_alone_or_in_any_batch(busy_model, clusters, with_model):
    scorer = RecordScorer(busy_model if with_model else None, Config())
    rows = [row | {"cluster_id": f"c{n}"} for n, own in enumerate(clusters) for row in own]
    batch, chance = batch_from(rows), np.random.default_rng(0)
    columns = {name: reordered(column, chance) for name, column in reversed(batch.columns.items())}
    batch = replace(batch, sources=reordered(batch.sources, chance), columns=columns)
    together = scorer.rank(batch)
    for number, own in enumerate(clusters):
        alone = batch_from([row | {"cluster_id": f"c{number}"} for row in own])
        for name, ranking in scorer.rank(alone).items():
            expected = candidates(alone, ranking, name)
            # repr tells 5 from 5.0, and shows every bit of a confidence.
            assert repr(candidates(batch, together[name], name, number)) == repr(expected)
            assert 0 <= sum(confidence for _, confidence, _ in expected) < 1
            assert sorted(ranking.confidence, reverse=True) == list(ranking.confidence)


@pytest.mark.parametrize("with_model", [False, True])
def test_values_without_a_rival_are_only_checked_and_rank_the_same(model, with_model, monkeypatch):
    rows = generate_records(80, seed=3)[0]
    for n, odd in enumerate(["N/A", "John Doe", "12", "+1 111 111 1111", "a@b.example", 7, []]):
        rows += [{"cluster_id": f"odd{n}"} | dict.fromkeys(("company", "phone", "other"), odd)] * 2
    batch = batch_from(rows)

    def scored():
        table = RecordScorer(model if with_model else None, Config()).score(batch)
        unparsed = (table.cells.parsed["spelling"] == 0).sum()
        return unparsed, [table.ranking.spelling.tolist(), table.ranking.confidence.tolist()]

    unparsed, ranked = scored()
    monkeypatch.setattr(domains, "_MANY_VALUES", 10**6)
    assert unparsed > 10
    assert scored() == (0, ranked)


def test_many_rivals_are_paired_one_attribute_at_a_time_to_the_same_result(model, monkeypatch):
    batch, widths = batch_from(generate_records(40, seed=5)[0]), set()
    whole, pair = RecordScorer(model, Config()).score(batch).ranking, Pairs.of
    monkeypatch.setattr("stream_fusion.records.features.candidates._MOST_PAIRS", 10)
    monkeypatch.setattr(Pairs, "of", lambda cells: widths.add(len(cells.attributes)) or pair(cells))
    parted = RecordScorer(model, Config()).score(batch).ranking
    assert (widths, parted.scores.tolist()) == ({1}, whole.scores.tolist())
