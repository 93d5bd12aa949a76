"""What training learns of each attribute's values: locales, dummies and news."""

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


def test_the_dummies_of_several_sources_do_not_hide_each_other():
    own = {"a": "1911-01-01", "b": "1950-01-01", "c": "2000-01-01"}
    model = trained(
        day, lambda source, true, chance: own.get(source, true) if chance.random() < 0.4 else true
    )
    assert domain(model).source_dummies.keys() == own.keys()


@pytest.mark.parametrize(
    "settings",
    [
        {"real": ["1911-11-11"]},
        {"rule": "prefer", "values": ["1911-11-11"]},
        {"valid": {"one_of": ["1911-11-11", "1984-03-12"]}},
    ],
)
def test_a_value_that_the_config_names_is_no_dummy(settings):
    model = trained(day, lambda _, true, chance: true if chance.random() < 0.7 else "1911-11-11")
    claims = {"a": "1911-11-11", "b": "1911-11-11", "c": "1984-03-12"}
    assert value(model, **claims)[0] == "1984-03-12"
    assert value(model, {"attributes": {"x": settings}}, **claims)[0] == "1911-11-11"


def test_a_dummy_on_no_list_is_learned_and_stored_only_as_a_hash():
    model = trained(day, lambda _, true, chance: true if chance.random() < 0.7 else "1911-11-11")
    assert value(model, a="1911-11-11", b="11 Nov 1911", new="1984-03-12")[0] == "1984-03-12"
    assert "1911-11" not in str(model.pack()[0])


def test_one_sources_default_stays_real_from_the_others():
    model = trained(
        town,
        lambda source, true, chance: "Town Aa" if source == "a" and chance.random() < 0.5 else true,
    )
    assert domain(model).source_dummies.keys() == {"a"}
    assert value(model, a="Town Aa", new="Town Ba")[0] == "Town Ba"
    assert value(model, b="Town Aa", c="Town Aa", d="Town Ba")[0] == "Town Aa"


@pytest.mark.parametrize("share", [0.3, 0.95])
def test_a_popular_value_is_no_dummy(share):
    model = trained(lambda chance: "Oslo" if chance.random() < share else town(chance))
    assert not domain(model).dummies and not domain(model).source_dummies


def test_a_sources_own_word_for_a_popular_value_is_no_dummy():
    model = trained(
        lambda chance: "Oslo" if chance.random() < 0.4 else town(chance),
        lambda source, true, _: "Christiania" if (source, true) == ("a", "Oslo") else true,
    )
    assert not domain(model).dummies and not domain(model).source_dummies


def test_a_word_that_sources_agree_on_among_numbers_is_no_misfit():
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


def changing(followers, is_right, make=town, truth=False, keeps_history=True, is_new_row=False):
    """A third of the entities get a new value in some sources, which is right or is a slip."""
    chance, rows, truths = Random(0), [], []
    for cluster in range(300):
        old, new = make(chance), make(chance)
        told = chance.sample(SOURCES, chance.choice(followers)) if cluster % 3 == 0 else []
        kept = [source for source in SOURCES if keeps_history or source not in told]
        rows += [row(cluster, source, old, f"2020-0{chance.randint(1, 9)}-01") for source in kept]
        ids = {"record_id": f"{cluster}b"} if is_new_row else {}
        rows += [row(cluster, s, new, f"2024-0{n}-01", **ids) for n, s in enumerate(told, 1)]
        truths.append({"cluster_id": cluster, "x": new if told and is_right else old})
    return train(rows, truths if truth else None)


def after_one_change(model, year=2024, keeps_history=True, is_new_row=False):
    rows = [row(1, source, "Old", f"{year - 4}-01-01") for source in SOURCES[1 - keeps_history :]]
    rows.append(row(1, "a", "New", f"{year}-01-01", record_id=1 + is_new_row))
    rows.append(row(1, "b", "Old", f"{year}-06-01", logins=1))
    return fuse(rows, model=model)[0]


def test_a_change_is_news_where_other_sources_follow_changes():
    assert after_one_change(changing([1, 2, 3], True)).values["x"] == "New"


def test_a_source_may_tell_of_a_change_in_a_new_record():
    model = changing([1, 2, 3], True, is_new_row=True)
    assert after_one_change(model, is_new_row=True).values["x"] == "New"
    assert not domain(changing([1], True, is_new_row=True)).news


def test_a_value_that_replaces_real_ones_is_no_dummy():
    rows = [row(n, source, f"{n}.50", "2020-01-01") for n in range(300) for source in SOURCES]
    rows += [row(n, "a", "0.00", "2024-01-01") for n in range(60)]
    assert not domain(train(rows)).source_dummies


def test_a_change_is_no_news_where_none_follows():
    assert after_one_change(changing([1], True)).values["x"] == "Old"


def test_slips_that_coincide_among_few_values_are_no_following():
    chance = Random(0)
    rows = [row(cluster, source, "F", "2020-01-01") for cluster in range(500) for source in SOURCES]
    slips = [own | {"x": "M", "updated_at": "2024-01-01"} for own in rows if chance.random() < 0.15]
    assert not domain(train(rows + slips)).news


def test_labels_outrank_following():
    assert after_one_change(changing([1], True, truth=True)).values["x"] == "New"
    assert after_one_change(changing([1, 2], False, truth=True)).values["x"] == "Old"


def test_without_history_later_records_that_follow_show_news():
    model = changing([2], True, keeps_history=False)
    assert after_one_change(model, keeps_history=False).values["x"] == "New"


def test_only_the_gaps_between_times_count():
    model = changing([1, 2, 3], True, truth=True)
    assert after_one_change(model, 2024) == after_one_change(model, 2004)


def percent(chance):
    return f"{chance.randint(1, 999) / 10}%"


def test_a_source_may_omit_the_percent_sign_unless_it_gives_fractions():
    def written(source, text, _):
        return {"a": text[:-1], "b": f"{float(text[:-1]) / 100:.3f}"}.get(source, text)

    model = trained(percent, written)
    assert value(model, a="0.5", c="0.5%")[1] == 0
    assert value(model, b="0.5", c="0.5%")[1] == 1
    assert value(model, a="0.5", b="0.5")[1] == 1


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


@pytest.mark.parametrize(
    ("padders", "share", "end"),
    [("ab", 1, "-01-01"), ("abc", 1, "-01-01T00:00:00Z"), ("ab", 0.2, "-01-01"), ("ab", 1, "-01")],
)
def test_a_padded_date_joins_the_day_that_another_source_knows(padders, share, end):
    def padded(iso):
        return iso[: 7 if end == "-01" else 4] + end

    model = trained(
        day,
        lambda source, iso, chance: (
            padded(iso) if source in padders and chance.random() < share else iso
        ),
    )
    first = padded("1984-03-12")
    assert value(model, a=first, b=first, d="1984-03-12") == ("1984-03-12", 0)
    assert value(model, a=first, d="1985-03-12")[1] == 1
    assert value(model, a="1984-03-12", d=first)[1] == 1


def test_a_first_day_that_sources_confirm_is_a_day():
    model = trained(lambda chance: chance.choice(["2024-01-01", "2024" + day(chance)[4:]]))
    assert value(model, a="2024-01-01", b="2024-01-01", c="2024-03-12") == ("2024-01-01", 1)


def test_a_limit_of_1_january_is_that_day_though_all_sources_pad():
    chance = Random(0)
    days = [day(chance) for _ in range(200)]
    rows = [
        {"cluster_id": n, "x": x} for n, iso in enumerate(days) for x in (iso, f"{iso[:4]}-01-01")
    ]
    model, config = train(rows), {"attributes": {"x": {"valid": {"max": "1990-01-01"}}}}
    assert domain(model).kind.pads_years
    assert value(model, config, a="1990-06-07", b="1990-06-07", c="1989-02-03")[0] == "1989-02-03"


def test_a_source_that_gives_more_digits_still_has_the_unit():
    written = {"a": "{}", "b": "{}1", "c": "({}%)", "d": "{}"}
    model = trained(percent, lambda source, text, _: written[source].format(text[:-1]))
    assert value(model, a="2.5", b="2.5", c="2.5%")[1] == 0


def test_a_new_source_gives_fractions_if_most_do():
    def written(source, text, _):
        return {"a": text[:-1], "d": text}.get(source, f"{float(text[:-1]) / 100:.3f}")

    model = trained(percent, written)
    assert value(model, a="0.5", d="0.5%")[1] == 0
    assert value(model, b="0.5", new="0.5")[1] == 0
    assert value(model, new="0.5", d="0.5%")[1] == 1
