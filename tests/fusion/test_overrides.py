import pytest

from stream_fusion import fuse


def overridden(claims, value, **override):
    rows = [{"cluster_id": "c1", "a": claim, "z": "kept"} for claim in claims]
    decision = {"cluster_id": "c1", "attribute": "a", "value": value, **override}
    return fuse(rows, overrides=[decision])[0]


def test_a_permanent_override_outlasts_the_sources():
    for claim in (11, 33):
        fused = overridden([claim], 22)
        evidence = fused.evidence["a"]
        assert (fused.values["a"], evidence.decided_by, evidence.confidence) == (22, "override", 1)
        assert [other.value for other in evidence.alternatives] == [claim]


@pytest.mark.parametrize(
    ("claims", "source_values", "applies"),
    [
        ([11], [11], True),
        ([33], [11], False),
        ([11, 33], [11], False),
        ([11], [11, 33], False),
        ([None], [11], False),
        ([None], [], True),
        ([11, 11, 11], ["11"], True),
        (["Oslo", "OSLO", "Bergen"], ["Bergen", "Oslo"], True),
    ],
)
def test_an_override_until_the_sources_change(claims, source_values, applies):
    fused = overridden(claims, 22, source_values=source_values)
    assert (fused.values.get("a") == 22) == applies


def test_records_that_agree_are_its_evidence():
    evidence = overridden(["Oslo", "OSLO", "Bergen"], "Oslo").evidence["a"]
    assert (evidence.records_total, evidence.alternatives_total) == (2, 1)


def test_null_removes_the_value_and_says_who_did():
    fused = overridden([11], None)
    assert (fused.values, fused.evidence["a"].decided_by) == ({"z": "kept"}, "override")


def test_an_override_can_add_an_attribute_and_keys_stay_sorted():
    fused = overridden([11], "new", attribute="b")
    assert list(fused.values) == list(fused.evidence) == ["a", "b", "z"]


def test_an_override_finds_its_attribute_in_any_case():
    assert overridden([11], 22, attribute="A").values == {"a": 22, "z": "kept"}


def test_an_override_beats_a_rule_until_it_is_lifted():
    rows, config = [{"cluster_id": "c1", "a": 11}], {"attributes": {"a": {"rule": "newest"}}}
    made = {"cluster_id": "c1", "attribute": "A", "value": 22}
    lifted = made | {"deleted": True}
    assert fuse(rows, config=config, overrides=[made])[0].values == {"a": 22}
    assert fuse(rows, config=config, overrides=[made, lifted]) == fuse(rows, config=config)


def test_an_override_alone_is_no_entity():
    assert fuse([], overrides=[{"cluster_id": "c1", "attribute": "a", "value": 22}]) == []
