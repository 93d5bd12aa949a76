import pytest

from stream_fusion import fuse

PARTS = ["street", "city", "postcode"]
BATH = "1 Elm St", "Bath", "BA1"


def fused_address(*addresses):
    rows = [{"cluster_id": "c1", **dict(zip(PARTS, parts, strict=True))} for parts in addresses]
    [fused] = fuse(rows, config={"groups": {"address": PARTS}})
    assert {evidence.group for evidence in fused.evidence.values()} == {"address"}
    assert len({evidence.records[0] for evidence in fused.evidence.values()}) == 1
    return tuple(map(fused.values.get, PARTS))


@pytest.mark.parametrize("gap", [None, "N/A"])
def test_a_whole_address_beats_a_newer_fragment(gap):
    assert fused_address(BATH, (gap, "York", gap)) == BATH


def test_a_majority_for_one_part_does_not_mix_addresses():
    york = [(f"{number} Oak St", "York", f"YO{number}") for number in range(3)]
    assert fused_address(BATH, BATH, *york) == BATH


def test_the_joint_score_decides_and_not_any_one_part():
    typos = ("1 Elm St", "Bth", "BA1"), ("7 Elm St", "Bath", "BA1"), ("1 Elm St", "Bath", "BA7")
    assert fused_address(*typos, BATH) == BATH


def test_a_gap_in_the_winner_is_not_filled_from_a_loser():
    york = "2 Oak St", "York", None
    assert fused_address(BATH, york, york, york, york) == york


def by_group(settings, *records, attributes=None):
    """Records are a source and the values of a, b and c, oldest first."""
    rows = [
        {"cluster_id": "c1", "source": source, **dict(zip("abc", values, strict=False))}
        for source, *values in records
    ]
    config = {
        "groups": {"g": {"attributes": list("abc"), **settings}},
        "attributes": attributes or {},
    }
    return tuple(map(fuse(rows, config=config)[0].values.get, "abc"))


DENVER, BOSTON = ("1 Old Rd", "Denver", "80202"), ("9 New St", "Boston", None)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"rule": "newest"}, BOSTON),
        ({"rule": "oldest"}, DENVER),
        ({"rule": "most_frequent"}, DENVER),
        ({"rule": "longest"}, DENVER),
        ({"rule": "source_priority", "sources": ["z"]}, BOSTON),
        ({"rule": ["source_priority", "newest"], "sources": ["w"]}, BOSTON),
    ],
)
def test_a_rule_takes_the_whole_group_from_one_record(settings, expected):
    records = ("x", *DENVER), ("y", *DENVER), ("z", *BOSTON), ("w", "N/A")
    assert by_group(settings, *records) == expected


def test_the_others_follow_the_attribute_that_a_rule_decides():
    records = ("x", "Active", "X"), ("y", "Inactive", "Y"), ("z", "Inactive", "Y")
    prefer = {"a": {"rule": "prefer", "values": ["Active"]}}
    assert by_group({"follow": "a"}, *records, attributes=prefer) == ("Active", "X", None)


def test_the_groups_rule_picks_among_the_records_that_hold_the_followed_value():
    records = ("x", "Active", "X"), ("y", "Active", "Y"), ("z", "Inactive", "Z")
    assert by_group({"follow": "a", "rule": "newest"}, *records) == ("Active", "Y", None)


def by_newest_with_kinds(*records):
    kinds = {"a": {"kind": "street"}, "b": {"kind": "proper_name"}, "c": {"kind": "postcode"}}
    return by_group({"rule": "newest"}, *records, attributes=kinds)


def test_one_invalid_value_does_not_undo_a_move():
    moved = "9 New St", "Boston", "ask Ida"
    assert by_newest_with_kinds(("x", *DENVER), ("y", *moved)) == ("9 New St", "Boston", None)


def test_an_invalid_value_gives_way_to_an_older_record_of_the_same_address():
    whole = "9 New Street", "Boston", "02139"
    records = ("x", *whole), ("y", *DENVER), ("z", "9 New St", "Boston", "ask Ida")
    assert by_newest_with_kinds(*records) == whole


def test_a_record_of_mostly_invalid_values_is_no_move():
    assert (
        by_newest_with_kinds(("x", *DENVER), ("y", "Boston", "02139", "9 New Street, Boston"))
        == DENVER
    )
