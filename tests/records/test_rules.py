import pytest

from stream_fusion import fuse, train


def by_rule(rule, *claims, **settings):
    """Claims are pairs of source and value, oldest first."""
    rows = [
        {"cluster_id": "c1", "source": source, "record_id": number, "a": value}
        for number, (source, value) in enumerate(claims)
    ]
    [fused] = fuse(rows, config={"attributes": {"a": {"rule": rule, **settings}}})
    assert (fused.evidence["a"].decided_by, fused.evidence["a"].rule) == ("rule", rule)
    return fused.values["a"], fused.evidence["a"]


def test_union_and_newest_side_by_side():
    rows = [
        {"cluster_id": "c1", "updated_at": "2026-02-01", "tags": ["jazz"], "tier": "B"},
        {"cluster_id": "c1", "updated_at": "2026-01-01", "tags": ["golf"], "tier": "A"},
    ]
    config = {"attributes": {"tags": {"rule": "union"}, "tier": {"rule": "newest"}}}
    assert fuse(rows, config=config)[0].values == {"tags": ["golf", "jazz"], "tier": "B"}


def test_source_priority_beats_a_majority_and_keeps_the_sources_spelling():
    claims = ("web", "Bergen"), ("b", "Bergen"), ("c", "Bergen"), ("a", "Oslo"), ("crm", "OSLO")
    value, evidence = by_rule("source_priority", *claims, sources=["erp", "crm", "web"])
    assert value == "OSLO"
    assert [record.source for record in evidence.records] == ["crm", "a"]
    assert [other.value for other in evidence.alternatives] == ["Bergen"]
    assert evidence.confidence < evidence.alternatives[0].confidence


def test_unlisted_sources_come_last_and_the_model_picks_among_them():
    claims = ("crm", None), ("a", "Bergen"), ("b", "Oslo"), (None, "Oslo")
    assert by_rule("source_priority", *claims, sources=["crm"])[0] == "Oslo"


def test_newest_skips_records_without_the_attribute():
    assert by_rule("newest", ("a", "A"), ("a", "A"), ("b", "B"), ("c", None))[0] == "B"


def test_most_frequent_pools_spellings():
    times = "2:55 PM", "14:55", "2:55p", "3:04 PM", "3:04 PM"
    value, evidence = by_rule("most_frequent", *(("a", time) for time in times))
    assert (value in times[:3], evidence.records_total) == (True, 3)


def test_longest_counts_characters_or_items():
    assert by_rule("longest", ("a", "Ana"), ("a", "Ana"), ("b", "Ana Berg"))[0] == "Ana Berg"
    assert by_rule("longest", ("a", ["a long one"]), ("b", ["x", "y"]))[0] == ["x", "y"]


def test_union_takes_lists_single_values_and_lists_in_csv_cells():
    claims = ["jazz", None, 1], "golf", '["golf", " art"]', "[sic]", [True]
    value, _ = by_rule("union", *(("a", claim) for claim in claims))
    assert value == [1, "[sic]", "art", "golf", "jazz", True]


@pytest.mark.parametrize(
    ("rule", "settings", "expected"),
    [
        ("source_priority", {"sources": ["crm"]}, "55"),
        ("newest", {}, "55"),
        ("most_frequent", {}, "55"),
        ("longest", {}, "55"),
        ("union", {}, ["55"]),
    ],
)
def test_placeholders_lose_under_every_rule(rule, settings, expected):
    claims = ("web", "55"), ("crm", "N/A"), ("crm", "N/A")
    assert by_rule(rule, *claims, **settings)[0] == expected


def test_a_source_has_one_voice_and_a_record_without_one_has_its_own():
    flood = [("web", "Bergen")] * 20
    assert by_rule("most_frequent", *flood, ("a", "Oslo"), ("b", "Oslo"))[0] == "Oslo"
    assert by_rule("most_frequent", *flood, (None, "Oslo"), (None, "Oslo"))[0] == "Oslo"
    assert by_rule("most_frequent", *flood, ("web", "Oslo"))[0] == "Bergen"


@pytest.mark.parametrize(
    ("rule", "claims", "expected"),
    [
        ("min", ["10", "9", "1,200", "N/A"], "9"),
        ("max", ["10", "9", "1,200", "many"], "1,200"),
        ("min", ["Mar 3, 2020", "2019-12-01", "1900-01-01", "Jan 5"], "2019-12-01"),
        ("min", ["2021", "2019-12-01"], "2019-12-01"),
        ("max", ["2021", "2019-12-01"], "2021"),
        ("max", ["2026-01-01T12:00+05:00", "2026-01-01T09:00Z"], "2026-01-01T09:00Z"),
        ("min", ["pear", "Apple", "fig"], "Apple"),
        ("median", [1, 1000, 3, 2, 900], 3),
        ("median", [5, 5, 5, 1, 2], 5),
        ("median", [1, 7, 7, 9], 7),
        ("oldest", ["N/A", "B", "A"], "B"),
    ],
)
def test_rules_that_order_values(rule, claims, expected):
    assert by_rule(rule, *((f"s{n}", claim) for n, claim in enumerate(claims)))[0] == expected


def test_versions_have_their_own_order():
    assert (
        by_rule("max", ("a", "3.9"), ("b", "3.10"), ("c", "3.10-rc1"), kind="version")[0] == "3.10"
    )


def test_prefer_takes_the_first_listed_value_in_any_spelling():
    claims = ("a", "Closed"), ("b", "Closed"), ("c", "PAUSED")
    assert by_rule("prefer", *claims, values=["Active", "Paused"])[0] == "PAUSED"
    assert by_rule("prefer", *claims, values=["Active"])[0] == "Closed"


def cell(settings, *claims, config=None, model=None):
    rows = [{"cluster_id": "c", "source": source, "a": value} for source, value in claims]
    config = {"attributes": {"a": settings}} | (config or {})
    return fuse(rows, config=config, model=model)[0].values.get("a")


def test_the_next_rule_settles_a_tie():
    claims = ("crm", 2), ("crm", 3), ("crm", 1), ("web", 9)
    for second, expected in ("newest", 1), ("max", 3), ("oldest", 2):
        assert cell({"rule": ["source_priority", second], "sources": ["crm"]}, *claims) == expected


def test_newest_goes_by_when_a_value_was_first_given():
    said = ("a", "bronze", "01", 0), ("b", "gold", "03", 0), ("a", "Bronze", "05", 1)
    rows = [
        {"cluster_id": "c", "source": source, "record_id": 1, "tier": tier, "logins": logins}
        | {"updated_at": f"2026-{month}-01"}
        for source, tier, month, logins in said
    ]
    config = {"attributes": {"tier": {"rule": "newest"}, "logins": {"rule": "newest"}}}
    undated = [row | {"updated_at": None} for row in rows]
    for given in rows, rows[::-1], undated:
        assert fuse(given, config=config)[0].values == {"tier": "gold", "logins": 1}


def test_a_cleared_value_is_a_claim_like_any_other():
    claims = ("crm", "(none)"), ("web", "555-0100"), ("shop", "555-0100")
    assert cell({"rule": "source_priority", "sources": ["crm"]}, *claims) is None
    assert cell({}, *claims) == cell({"rule": "longest"}, *claims[:2]) == "555-0100"
    assert cell({}, *claims[:2], ("erp", "(none)")) is None


@pytest.mark.parametrize("settings", [{}, {"rule": "source_priority", "sources": ["crm"]}])
def test_a_value_that_breaks_a_constraint_loses_even_from_the_most_trusted(settings):
    rows = [
        {"cluster_id": n, "source": source, "a": n + error}
        for n in range(100)
        for source, error in (("crm", 0), ("erp", n % 5 == 0), ("web", 2 * (n % 3 == 0)))
    ]
    truth = [{"cluster_id": n, "a": n} for n in range(100)]
    config, claims = {"constraints": ["not(a < 0)"]}, [("crm", -1), ("erp", "-1"), ("web", 40)]
    for model in None, train(rows, truth), train(rows, truth, config=config):
        assert cell(settings, *claims, config=config, model=model) == 40
        assert cell(settings, claims[0], config=config, model=model) == -1
        assert cell(settings | {"valid": {"min": 0}}, *claims, model=model) == 40
        assert cell(settings | {"valid": {"min": 0}}, claims[0], model=model) is None


@pytest.mark.parametrize(
    ("valid", "good", "bad"),
    [
        ({"min": 0, "max": 120}, ["0", 120, "1e+2"], [-1, "121", "old", "N/A"]),
        ({"min": "1920-01-01"}, ["3 May 1984", "1984", "03/04/1984"], ["1919-12-31", "1901", 7]),
        ({"pattern": r"[A-Z]{2}\d+"}, ["NO12"], ["no12", "NO12 x", 12]),
        ({"one_of": ["Gold", 2]}, ["GOLD", "2.0", ["Gold", 2]], ["Golden", ["Gold", 3]]),
    ],
)
def test_an_invalid_value_is_never_published(valid, good, bad):
    assert [cell({"valid": valid}, ("a", value)) for value in good] == good
    assert [cell({"valid": valid}, ("a", value)) for value in bad] == [None] * len(bad)


@pytest.mark.parametrize(
    ("low", "high"),
    [
        ("9 kg", "10 kg"),
        ("1.9.0", "1.10.0"),
        ("$900,000", "$1.2M"),
        ("20", "0100"),
        ("(500)", "20"),
        ("03/04/2015", "2020-01-05"),
        ("11/04/2019", "03/04/2021"),
        ("04-MAR-55", "1990-01-05"),
        ("2026-05-04T00:00:00Z", "2026-05-04T15:00:00Z"),
    ],
)
def test_extremes_need_no_kind(low, high):
    assert cell({"rule": "min"}, ("a", high), ("b", high), ("c", low)) == low
    assert cell({"rule": "max"}, ("a", low), ("b", low), ("c", high)) == high


def test_the_stages_of_a_release_have_their_order():
    claims = ("a", "2.0-beta2"), ("b", "2.0-beta2"), ("c", "2.0-rc1")
    assert cell({"rule": "max", "kind": "version"}, *claims) == "2.0-rc1"


def test_a_date_is_valid_if_any_reading_of_it_is():
    settings = {"valid": {"min": "1900-01-02", "max": "2020-12-31"}}
    good, bad = ["03/04/1985", "04-MAR-45", "2020-12-31 10:00"], ["03/04/2085", "03/04/1785"]
    assert [cell(settings, ("a", value)) for value in good + bad] == [*good, None, None]


def test_a_union_holds_each_meaning_once_and_no_placeholder():
    phones = ("a", "415 555 0132"), ("b", ["(415) 555-0132", "N/A", "000-000-0000"])
    assert len(cell({"rule": "union"}, *phones)) == 1
    emails = ("a", "Ida@mail.example"), ("b", ["ida@mail.example"]), ("c", "(none)")
    assert cell({"rule": "union"}, *emails) == ["ida@mail.example"]
    assert cell({"rule": "union"}, ("a", ["N/A"])) is None
    assert cell({"rule": "union", "kind": "list"}, ("a", "x; y"), ("b", "y|z")) == ["x", "y", "z"]
    assert cell({"rule": "union", "valid": {"max": 5}}, ("a", [1, 9]), ("b", 7)) == [1]


def test_ties_fall_evenly_and_the_same_way_every_time():
    rows = [
        {"cluster_id": f"c{n}", "source": source, "a": value, "b": value, "c": value}
        for n in range(2000)
        for source, value in (("crm", "Oslo"), ("web", "Bergen"))
    ]
    config = {"groups": {"g": ["b", "c"]}}
    fused = fuse(rows, config=config)
    for name in "ab":
        assert 900 < sum(record.values[name] == "Oslo" for record in fused) < 1100
    assert fuse(rows[::-1], config=config) == fused


def test_ignored_sources_and_attributes_take_no_part():
    rows = [
        {"cluster_id": "c", "source": "crm", "city": "Oslo", "SSN": "1"},
        {"cluster_id": "c", "source": "Leads", "city": "Bergen", "fax": "2"},
        {"cluster_id": "c", "source": "web", "city": "Bergen", "zip": "3"},
        {"cluster_id": "d", "source": "Leads", "city": "Bergen"},
    ]
    config = {
        "attributes": {"ssn": {"ignore": True}},
        "sources": {"leads": {"ignore": True}, "web": {"ignore": ["City"]}},
    }
    overrides = [{"cluster_id": "c", "attribute": "ssn", "value": "4"}]
    [fused] = fuse(rows, config=config, overrides=overrides)
    assert list(fused.values.values()) == ["Oslo", "3"]
    assert not any(evidence.alternatives for evidence in fused.evidence.values())
    model = train(rows, config=config)
    assert "Leads" not in model.sources and "ssn" not in model.attributes
