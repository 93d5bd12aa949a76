import pytest

from stream_fusion import fuse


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
