"""Claims that are alike back each other, as far as each attribute's data bears out. No labels."""

from datetime import datetime, timedelta

import pytest

from stream_fusion.core.config import Config
from stream_fusion.records.training.trainer import train
from tests.support.batches import batch_from, ranked
from tests.support.feature_cases import Chance


def rows_of(values, cluster="c"):
    return [{"cluster_id": cluster, "source": f"s{n}", "a": own} for n, own in enumerate(values)]


def model_of(make, clusters=150):
    chance = Chance(0)
    rows = [row for n in range(clusters) for row in rows_of(make(chance), str(n))]
    return train(batch_from(rows), {}, Config())[0]


def winner(model, *values):
    return ranked(rows_of(values), "a", model)[0][0]


def estimates(chance):
    true = chance.uniform(100, 900)
    return [round(chance.gauss(true, 3), 1) for _ in range(6)]


def test_near_numbers_outweigh_a_far_pair_where_numbers_are_estimates():
    assert winner(model_of(estimates), 500, 500, 198, 200, 203, 900) == 200


def test_a_label_names_the_nearest_estimate():
    chance, rows, truth = Chance(0), [], {}
    for cluster in map(str, range(200)):
        truth[cluster] = {"a": (true := chance.uniform(0, 1e5))}
        rows += rows_of([round(chance.gauss(true, 3), 1) for _ in range(12)], cluster)
    outcomes = train(batch_from(rows), truth, Config())[1].held_out["a"]
    assert outcomes.ceiling > 0.95
    assert outcomes.precision > 1.5 * outcomes.vote_precision


def test_a_label_names_the_claim_with_its_words():
    rows = rows_of(["Is it so?", "It is so!", "Is it not?"])
    report = train(batch_from(rows), {"c": {"a": "is it so"}}, Config())[1]
    assert report.held_out["a"].ceiling == 1


def test_near_numbers_count_for_nothing_where_they_are_identifiers():
    def identifiers(chance):
        true = chance.randint(100, 900)
        return [true if chance.random() < 0.7 else chance.randint(100, 900) for _ in range(6)]

    model = model_of(identifiers)
    assert model.statistics.profiles["a"].similarity.nearness == 0
    assert winner(model, 500, 500, 199, 200, 201, 900) == 500


def test_near_misses_only_settle_ties_where_the_true_number_is_repeated_exactly():
    def amounts(chance):
        true = chance.randint(1000, 900_000)
        return [true + (chance.random() < 0.6) * chance.randint(-300, 300) for _ in range(8)]

    model = model_of(amounts)
    assert winner(model, 50_000, 50_000, 1990, 2000, 2010) == 50_000
    for one, other in (2000, 50_000), (50_000, 2000):
        assert winner(model, one, one, other, other, 2010) == 2000


def test_sizes_are_near_by_their_ratio():
    def sizes(chance):
        true = 10 ** chance.uniform(2, 9)
        return [round(true * chance.gauss(1, 0.03)) for _ in range(6)]

    model = model_of(sizes)
    assert winner(model, 150, 150, 9_800_000, 10_000_000, 10_300_000) == 10_000_000
    assert winner(model, 150, 150, 300, 500, 900) == 150


def test_near_times_back_each_other():
    def at(minutes):
        return (datetime(2026, 1, 1) + timedelta(minutes=round(minutes))).isoformat()

    model = model_of(lambda chance: [at(own * 5) for own in estimates(chance)])
    assert winner(model, at(9000), at(9000), at(50), at(60), at(70)) == at(60)


@pytest.mark.parametrize("joined", [" ".join, list], ids=["words", "items of lists"])
def test_the_claim_that_shares_most_wins_though_none_repeats_it(joined):
    def slips(chance, words):
        return joined([own if chance.random() < 0.85 else chance.word() for own in words])

    model = model_of(lambda chance: [slips(chance, own) for own in [chance.words(8)] * 6])
    words = Chance(1).words(30)  # Also past the first dozen.
    variants = [joined([*words[:n], "other", *words[n + 1 :]]) for n in (20, 24, 28)]
    assert winner(model, *variants, joined(words), *[joined(["far", "off"])] * 2) == joined(words)


def test_a_value_is_backed_by_its_shortened_forms_once_a_second_source_has_it():
    model = model_of(lambda chance: chance.sample([chance.word()] * 4 + chance.words(2), 6))
    full, short = "Ada King and Bo Lund", "Ada King"
    assert winner(model, short, short, short, full, full) == full
    assert winner(model, short, short, full) == short


def test_each_attribute_learns_whether_what_a_value_adds_is_true():
    """Most sources cut the authors short. Few add to a title, and two of them only by chance."""
    chance, rows = Chance(0), []
    for cluster in map(str, range(200)):
        first, second, title = chance.words(3)
        for source in range(7):
            authors = f"{first} {second}" if chance.random() < 0.45 else first
            edition = " paperback" if chance.random() < 0.12 else ""
            rows.append(
                {"cluster_id": cluster, "source": f"s{source}", "a": authors, "b": title + edition}
            )
    model = train(batch_from(rows), {}, Config())[0]
    said = ["ada"] * 4 + ["ada king"] * 3
    rows = [{"source": f"s{n}", "a": own, "b": own} for n, own in enumerate(said)]
    assert [ranked(rows, name, model)[0][0] for name in "ab"] == ["ada king", "ada"]


def test_a_source_that_overlooks_a_rare_value_is_outweighed_by_one_that_reports_it():
    def statuses(chance):
        is_closed = chance.random() < 0.25
        noticed = [is_closed and chance.random() < rate for rate in (0.9, 0.9, 0.3, 0.3, 0.3)]
        return ["closed" if own else "open" for own in noticed]

    model = model_of(statuses, clusters=400)
    assert winner(model, "open", "open", "closed", "open", "open") == "closed"
    assert winner(model, "open", "open", "open", "open", "open") == "open"


def test_errors_without_a_pattern_get_no_confusions():
    def colours(chance):
        known = ["red", "tan", "ash", "sky", "jet", "oak"]
        true = chance.choice(known)
        return [true if chance.random() < 0.75 else chance.choice(known) for _ in range(4)]

    assert not len(model_of(colours).statistics.profiles["a"].confusions.base_rates)


def test_a_huge_cell_of_estimates_is_ranked_near_its_middle():
    chance = Chance(1)
    assert abs(winner(model_of(estimates), *(chance.gauss(200, 3) for _ in range(3000))) - 200) < 2


def test_a_text_that_borrows_from_others_does_not_beat_one_that_many_repeat_exactly():
    def readings(chance):
        true, extra = chance.words(6), chance.words(5)
        longer = [[*true, *extra, chance.word()] for _ in range(14)]
        return [" ".join(words) for words in [*[true] * 8, *longer, true + extra]]

    model = model_of(lambda chance: chance.sample(readings(chance), 23), clusters=60)
    assert model.statistics.profiles["a"].similarity.overlap > 0.9
    said = readings(Chance(1))
    assert ranked(rows_of(said), "a", model)[0][0] == said[0]
