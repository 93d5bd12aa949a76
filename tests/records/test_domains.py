"""What training learns of each attribute's values: locales, placeholders and real changes."""

from random import Random

import pytest

from stream_fusion import fuse, train

SOURCES = "a", "b", "c", "d"


def day(chance):
    return f"{chance.randint(1940, 2004)}-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"


def town(chance, towns=200):
    return f"Town {chr(65 + (number := chance.randrange(towns)) % 26)}{chr(97 + number // 26)}"


def trained(make, spoil=lambda source, value, chance: value, truth=False):
    """On sources that are right nine times in ten."""
    chance, rows, truths = Random(0), [], []
    for cluster in range(300):
        truths.append({"cluster_id": cluster, "x": (true := make(chance))})
        for source in SOURCES:
            value = spoil(source, true if chance.random() < 0.9 else make(chance), chance)
            rows.append({"cluster_id": cluster, "source": source, "x": value})
    return train(rows, truths if truth else None)


def value(model, config=None, **claims):
    rows = [{"cluster_id": "c", "source": source, "x": claim} for source, claim in claims.items()]
    [record] = fuse(rows, model=model, config=config)
    return record.values["x"], record.evidence["x"].alternatives_total


def domain(model):
    return model.statistics.domains["x"]


def test_each_source_is_read_in_its_own_date_order():
    def local(source, iso, _):
        year, month, date = iso.split("-")
        return {"a": f"{date}/{month}/{year}", "b": f"{month}/{date}/{year}"}.get(source, iso)

    model = trained(day, local)
    assert value(model, a="03/04/1990", b="04/03/1990", c="1990-04-03")[1] == 0
    assert value(model, a="03/04/1990", b="03/04/1990", c="1990-04-03")[1] == 1


def test_each_source_is_read_with_its_own_decimal_mark():
    model = trained(
        lambda chance: f"{chance.uniform(1, 9000):,.2f}",
        lambda source, text, _: text.translate({44: 46, 46: 44}) if source == "a" else text,
    )
    assert value(model, a="1.250", b="1,250", c=1250)[1] == 0
    assert value(model, a="1.250", b="1.250")[1] == 1


def test_a_mark_that_a_source_never_proves_is_learned_from_the_others():
    model = trained(
        lambda chance: chance.randint(1001, 99_999),
        lambda source, true, _: f"{true:,}".replace(",", ".") if source == "a" else str(true),
    )
    assert value(model, a="55.986", b="55986")[1] == 0


def test_the_placeholders_of_several_sources_do_not_hide_each_other():
    own = {"a": "1911-01-01", "b": "1950-01-01", "c": "2000-01-01"}
    model = trained(
        day, lambda source, true, chance: own.get(source, true) if chance.random() < 0.4 else true
    )
    assert domain(model).source_placeholders.keys() == own.keys()


@pytest.mark.parametrize(
    "settings",
    [
        {"real": ["1911-11-11"]},
        {"rule": "prefer", "values": ["1911-11-11"]},
        {"valid": {"one_of": ["1911-11-11", "1984-03-12"]}},
    ],
)
def test_a_value_that_the_config_names_is_no_placeholder(settings):
    model = trained(day, lambda _, true, chance: true if chance.random() < 0.7 else "1911-11-11")
    claims = {"a": "1911-11-11", "b": "1911-11-11", "c": "1984-03-12"}
    assert value(model, **claims)[0] == "1984-03-12"
    assert value(model, {"attributes": {"x": settings}}, **claims)[0] == "1911-11-11"


def test_a_placeholder_on_no_list_is_learned_and_stored_only_as_a_hash():
    model = trained(day, lambda _, true, chance: true if chance.random() < 0.7 else "1911-11-11")
    assert value(model, a="1911-11-11", b="11 Nov 1911", new="1984-03-12")[0] == "1984-03-12"
    assert "1911-11" not in str(model.pack()[0])


def test_one_sources_default_stays_real_from_the_others():
    model = trained(
        town,
        lambda source, true, chance: "Town Aa" if source == "a" and chance.random() < 0.5 else true,
    )
    assert domain(model).source_placeholders.keys() == {"a"}
    assert value(model, a="Town Aa", new="Town Ba")[0] == "Town Ba"
    assert value(model, b="Town Aa", c="Town Aa", d="Town Ba")[0] == "Town Aa"


@pytest.mark.parametrize("share", [0.3, 0.95])
def test_a_popular_value_is_no_placeholder(share):
    model = trained(lambda chance: "Oslo" if chance.random() < share else town(chance))
    assert not domain(model).placeholders and not domain(model).source_placeholders


def test_a_sources_own_word_for_a_popular_value_is_no_placeholder():
    model = trained(
        lambda chance: "Oslo" if chance.random() < 0.4 else town(chance),
        lambda source, true, _: "Christiania" if (source, true) == ("a", "Oslo") else true,
    )
    assert not domain(model).placeholders and not domain(model).source_placeholders


def test_a_word_that_sources_agree_on_among_numbers_is_no_invalid_value():
    model = trained(lambda chance: "calm" if chance.random() < 0.1 else chance.randrange(40))
    assert value(model, a="calm", b="calm", c=7)[0] == "calm"
    assert value(model, a="Oslo", b="Oslo", c=7)[0] == 7


def test_the_zero_of_unix_time_is_real_among_years_written_as_dates():
    model = trained(lambda chance: f"{chance.randint(1950, 1990)}-01-01")
    assert value(model, a="1970-01-01", b="1970-01-01", c="1971-01-01")[0] == "1970-01-01"


def row(cluster, source, claim, time, **more):
    return {
        "cluster_id": cluster,
        "source": source,
        "record_id": cluster,
        "updated_at": time,
        "x": claim,
    } | more


def changing(followers, is_right, make=town, truth=False, is_new_row=False):
    """A third of the entities get a new value in some sources, which is right or is an error."""
    chance, rows, truths = Random(0), [], []
    for cluster in range(300):
        old, new = make(chance), make(chance)
        told = chance.sample(SOURCES, chance.choice(followers)) if cluster % 3 == 0 else []
        rows += [
            row(cluster, source, old, f"2020-0{chance.randint(1, 9)}-01") for source in SOURCES
        ]
        ids = {"record_id": f"{cluster}b"} if is_new_row else {}
        rows += [row(cluster, s, new, f"2024-0{n}-01", **ids) for n, s in enumerate(told, 1)]
        truths.append({"cluster_id": cluster, "x": new if told and is_right else old})
    return train(rows, truths if truth else None)


def after_one_change(model, year=2024, is_new_row=False):
    rows = [row(1, source, "Old", f"{year - 4}-01-01") for source in SOURCES]
    rows.append(row(1, "a", "New", f"{year}-01-01", record_id=1 + is_new_row))
    rows.append(row(1, "b", "Old", f"{year}-06-01", logins=1))
    return fuse(rows, model=model)[0]


def test_a_change_is_real_where_other_sources_follow_changes():
    assert after_one_change(changing([1, 2, 3], True)).values["x"] == "New"


def test_a_source_may_tell_of_a_change_in_a_new_record():
    model = changing([1, 2, 3], True, is_new_row=True)
    assert after_one_change(model, is_new_row=True).values["x"] == "New"
    assert not domain(changing([1], True, is_new_row=True)).change_chances


def test_a_value_that_replaces_real_ones_is_no_placeholder():
    rows = [row(n, source, f"{n}.50", "2020-01-01") for n in range(300) for source in SOURCES]
    rows += [row(n, "a", "0.00", "2024-01-01") for n in range(60)]
    assert not domain(train(rows)).source_placeholders


def test_a_change_is_no_real_changes_where_none_follows():
    assert after_one_change(changing([1], True)).values["x"] == "Old"


def test_slips_that_coincide_among_few_values_are_no_following():
    chance = Random(0)
    rows = [row(cluster, source, "F", "2020-01-01") for cluster in range(500) for source in SOURCES]
    slips = [own | {"x": "M", "updated_at": "2024-01-01"} for own in rows if chance.random() < 0.15]
    assert not domain(train(rows + slips)).change_chances


def test_labels_outrank_following():
    assert after_one_change(changing([1], True, truth=True)).values["x"] == "New"
    assert after_one_change(changing([1, 2], False, truth=True)).values["x"] == "Old"


def test_only_the_gaps_between_times_count():
    model = changing([1, 2, 3], True, truth=True)
    assert after_one_change(model, 2024) == after_one_change(model, 2004)


def percent(chance):
    return f"{chance.randint(1, 999) / 10}%"


def test_a_source_may_omit_the_percent_sign():
    model = trained(percent, lambda source, text, _: text[:-1] if source == "a" else text)
    assert value(model, a="0.5", c="0.5%")[1] == 0


def test_fractions_beside_percentages_get_no_percent_sign():
    model = trained(
        percent, lambda source, text, _: f"{float(text[:-1]) / 100:.3f}" if source == "b" else text
    )
    assert value(model, b="0.5", c="0.5%")[1] == 1


def test_a_column_of_percentages_lends_its_sign_to_a_new_source():
    assert value(trained(percent), a="12%", new="12")[1] == 0


def test_percentages_among_amounts_stay_apart_from_them():
    model = trained(lambda chance: percent(chance)[: chance.choice([-1, None])])
    assert value(model, a="12%", b="12")[1] == 1


@pytest.mark.parametrize(("currencies", "rivals"), [("$", 1), ("$€", 0)])
def test_a_bare_amount_is_in_the_columns_currency_if_it_has_only_one(currencies, rivals):
    model = trained(
        lambda chance: f"{chance.choice(currencies)}{chance.randint(1, 999)}",
        lambda source, text, _: text[1:] if source == "a" else text,
    )
    assert value(model, a="12", b="$12")[1] == 0
    assert value(model, a="12", b="€12")[1] == rivals


def test_a_source_that_gives_more_digits_still_has_the_unit():
    written = {"a": "{}", "b": "{}1", "c": "({}%)", "d": "{}"}
    model = trained(percent, lambda source, text, _: written[source].format(text[:-1]))
    assert value(model, a="2.5", b="2.5", c="2.5%")[1] == 0


@pytest.mark.parametrize("is_real", [True, False])
def test_a_shared_change_is_real_only_if_later_claims_have_its_value(is_real):
    chance, rows = Random(0), []
    for cluster in range(120):
        old, new = town(chance), town(chance)
        said = [(source, old, 1) for source in "abcdef"]
        if cluster % 3 == 0:
            said += [("a", new, 2), ("b", new, 3)]
            said += [(source, new if is_real else old, 4) for source in "gh"]
        rows += [
            {"cluster_id": cluster, "record_id": cluster, "source": source, "x": claim}
            | {"updated_at": f"2026-0{month}-01"}
            for source, claim, month in said
        ]
    assert bool(domain(train(rows)).change_chances) == is_real


@pytest.mark.parametrize("others_go_on", [False, True])
def test_sources_that_have_stopped_sending_are_no_evidence_against_a_change(others_go_on):
    """All sources follow the early changes. Then one alone changes most of its values."""
    chance, rows = Random(0), []
    for cluster in range(400):
        said = [(source, f"Old {cluster}", 1) for source in "abc"]
        if cluster < 15:
            said += [(source, f"New {cluster}", month) for month, source in enumerate("abc", 2)]
        else:
            said.append(("a", town(chance), 8))
        if cluster == 0 and others_go_on:
            said += [(source, "New 0", 9) for source in "bc"]
        rows += [
            {"cluster_id": cluster, "record_id": cluster, "source": source, "x": claim}
            | {"updated_at": f"2026-0{month}-01"}
            for source, claim, month in said
        ]
    model = train(rows)
    after_one_source, *_ = domain(model).change_chances
    assert (after_one_source > 0.5) != others_go_on
    # A real change is no evidence on any source, whether it changed or is outdated.
    changed, unchanged, *_ = model.statistics.profiles["x"].trust
    assert (changed == pytest.approx(unchanged, rel=0.05)) != others_go_on
