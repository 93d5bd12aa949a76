"""Runs and stewards' decisions, against the engine's own reading of the clusters topic."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_fusion.core import limits
from stream_fusion.core.errors import FusionError
from stream_fusion.fusion.changes import Erasure, Merge
from stream_fusion.resolution import decisions, snapshots
from stream_fusion.resolution.clustering import UNSENT
from stream_fusion.resolution.matching import new_id
from stream_fusion.resolution.runs import RunPlan
from tests.support.resolution_world import BY, World, records


def test_renames_merges_splits_and_new_entities():
    world = World(records(A="ab", B="cde", C="f", D="ghi", E="j") | {("crm", "n"): None})
    plan = world.run(B="ab", x="cdef", D="gh", y="i", z="n")
    split_off, new = new_id([("crm", "i")], ()), new_id([("crm", "n")], ())
    assert world.entities() == {
        "A": "ab",
        "B": "cdef",
        "D": "gh",
        "E": "j",
        split_off: "i",
        new: "n",
    }
    assert world.merged() == {"B": ["C"]}
    assert plan.summary() == (
        "Clusters: 5. Kept ids: 3. Renames: 2. Merges: 1. Splits: 1. New entities: 2."
    )


def test_a_record_that_the_run_leaves_out_keeps_its_id_alive():
    world = World(records(A="abc", B="de"))
    assert world.run(x="abcd").matching.splits == {"B"}
    assert (world.entities(), world.merged()) == ({"A": "abcd", "B": "e"}, {})


def test_a_merged_id_is_not_used_for_other_records():
    world = World(records(A="abc", B="d"))
    world.run(x="abcd")
    world.run(x="bcd", y="a")
    assert world.entities() == {"A": "bcd", new_id([("crm", "a")], ()): "a"}


def test_records_that_are_gone_do_not_outweigh_those_that_exist():
    world = World(records(A="abc", B="d"))
    world.run(x="abc", y="d")
    world.send([Erasure(None, "A", tuple(records(A="abc")))])
    world.run(x="abcd")
    assert world.entities() == {"B": "d"}


def test_an_assignment_keeps_the_id_for_a_record_that_has_yet_to_come():
    world = World({})
    world.run(as_given=True, A="ab")
    assert world.run(x="abc").matching.ids == {"x": "A"}


def test_given_ids_merge_and_come_back():
    world = World(records(A="ab", B="c"))
    world.run(as_given=True, B="abc")
    assert world.merged() == {"B": ["A"]}
    world.run(as_given=True, A="abc")
    assert (world.entities(), world.merged()) == ({"A": "abc"}, {"A": ["B"]})


LETTERS = st.sampled_from("abcdefghij").map(lambda letter: ("crm", letter))


@settings(max_examples=150)
@given(
    st.dictionaries(LETTERS, st.sampled_from([*"ABCD", None]), min_size=6),
    st.dictionaries(LETTERS, st.sampled_from("ABxyz"), min_size=6),
    st.booleans(),
    st.booleans(),
)
def test_a_run_that_was_cut_off_anywhere_ends_the_same(own, run, as_given, with_join):
    start = World(own)
    if with_join and {"A", "B"} <= set(own.values()):
        start.send(decisions.join(start.state, "A", "B", BY))
    changes, ends = list(RunPlan(run, start.state, as_given).changes()), []
    for cut in range(len(changes) + 1):
        world = World(own)
        world.send([*start.log, *changes[:cut]])
        world.send(RunPlan(run, world.state, as_given).changes())
        ends.append((world.entities(), world.merged()))
    assert ends == [ends[0]] * len(ends)
    assert len(world.log) == len(start.log) + len(changes)


def test_a_detached_record_stays_out_until_that_is_lifted():
    world = World(records(A="abc"))
    world.send(decisions.detach(world.state, ("crm", "c"), None, BY))
    [alone] = world.entities().keys() - {"A"}
    world.run(x="abc")
    assert world.entities() == {"A": "ab", alone: "c"}
    world.send(decisions.lift_detach(world.state, ("crm", "c")))
    assert (world.entities(), world.merged()) == ({"A": "abc"}, {"A": [alone]})


def test_detached_records_do_not_take_the_id_with_them():
    world = World(records(A="abc", B="d"))
    for letter in "ab":
        world.send(decisions.detach(world.state, ("crm", letter), "B", BY))
    world.run(x="ab", y="c", z="d")
    assert world.entities() == {"A": "c", "B": "abd"}


def test_a_pin_follows_an_entity_that_merges_away():
    world = World(records(A="ab", B="c", C="de"))
    world.send(decisions.detach(world.state, ("crm", "b"), "B", BY))
    world.run(x="ab", y="cde")
    assert (world.entities(), world.merged()) == ({"A": "a", "C": "bcde"}, {"C": ["B"]})


def test_a_join_outlasts_runs_and_takes_in_new_records():
    world = World(records(A="ab", B="c") | {("crm", "n"): None})
    world.send(decisions.join(world.state, "A", "B", BY))
    world.run(x="abn", y="c")
    assert (world.entities(), world.merged()) == ({"B": "abcn"}, {"B": ["A"]})
    world.send(decisions.lift_join(world.state, "A", "B"))
    assert (world.entities(), world.merged()) == ({"A": "abn", "B": "c"}, {})


def test_a_run_that_agrees_with_a_join_keeps_the_stewards_id():
    world = World(records(A="abc", B="d"))
    world.send(decisions.join(world.state, "A", "B", BY))
    world.run(x="abcd")
    world.send(decisions.lift_join(world.state, "A", "B"))
    assert (world.entities(), world.merged()) == ({"B": "abcd"}, {"B": ["A"]})


def test_a_record_that_comes_under_a_joined_id_is_in_the_survivor_until_the_lift():
    world = World(records(A="a", B="b", C="c"))
    for name, into in "AB", "BC":
        world.send(decisions.join(world.state, name, into, BY))
    world.own |= records(A="n")
    assert (world.entities(), world.merged()) == ({"C": "abcn"}, {"C": ["A", "B"]})
    world.send(decisions.lift_join(world.state, "A", "B"))
    assert (world.entities(), world.merged()) == ({"A": "an", "C": "bc"}, {"C": ["B"]})


def test_joins_that_form_a_cycle_lose_no_record():
    world = World(records(A="a", B="b"))
    world.send(Merge(UNSENT, name, into, pinned=True) for name, into in ("AB", "BA"))
    assert world.entities() == {"A": "a", "B": "b"}


def test_lifting_a_take_out_keeps_an_earlier_join():
    world = World(records(A="ab", B="c"))
    world.send(decisions.join(world.state, "A", "B", BY))
    world.send(decisions.detach(world.state, ("crm", "a"), None, BY))
    world.send(decisions.lift_detach(world.state, ("crm", "a")))
    assert world.entities() == {"B": "abc"}
    world.send(decisions.lift_join(world.state, "A", "B"))
    assert world.entities() == {"A": "ab", "B": "c"}


def test_lifting_a_join_brings_back_the_decision_before():
    world = World(records(A="ab", B="c", C="d"))
    world.send(decisions.detach(world.state, ("crm", "b"), "B", BY))
    world.send(decisions.join(world.state, "B", "C", BY))
    world.send(decisions.lift_join(world.state, "B", "C"))
    assert world.entities() == {"A": "a", "B": "bc", "C": "d"}


@pytest.mark.parametrize(
    ("decide", "problem"),
    [
        (lambda state: decisions.detach(state, ("erp", "a"), None, BY), "no record 'a' of 'erp'"),
        (lambda state: decisions.detach(state, ("crm", "a"), "Z", BY), "entity 'Z'"),
        (lambda state: decisions.detach(state, ("crm", "a"), "A", BY), "in 'A' already"),
        (lambda state: decisions.detach(state, ("crm", "d"), None, BY), "alone in 'C'"),
        (lambda state: decisions.join(state, "Z", "A", BY), "entity 'Z'"),
        (lambda state: decisions.join(state, "C", "B", BY), "'B' has merged into 'A'"),
        (lambda state: decisions.join(state, "A", "A", BY), "two entities"),
        (lambda state: decisions.lift_join(state, "B", "A"), "No steward has joined"),
        (lambda state: decisions.lift_detach(state, ("crm", "a")), "No decision stands"),
    ],
)
def test_decisions_that_are_refused(decide, problem):
    world = World(records(A="ab", B="c", C="d"))
    world.run(x="abc")
    with pytest.raises(FusionError, match=problem):
        decide(world.state)


def test_a_snapshot_deletes_up_to_half_of_each_of_its_sources():
    held = [*records(A="abcd"), *(("erp", str(number)) for number in range(9))]
    gone = snapshots.deletes(held, records(A="abx"), {"crm"}, force=False)
    assert [change.record_id for change in gone] == ["c", "d"]
    with pytest.raises(FusionError, match="3 of the 4 records of 'crm'"):
        snapshots.deletes(held, [*records(A="a"), *held[4:]], {"crm", "erp"}, force=False)
    assert len(snapshots.deletes(held, records(A="a"), {"crm"}, force=True)) == 3


@pytest.mark.long
def test_nightly_runs_never_build_a_chain_that_reaches_the_limit():
    world, nights = World({("crm", "0"): "k0"}), 3 * limits.MERGES_IN_A_CHAIN
    for night in range(1, nights):
        world.own["crm", str(night)] = f"k{night}"
        world.run(as_given=True, **{f"k{night}": list(map(str, range(night + 1)))})
        assert len(world.merged()[f"k{night}"]) == night


def test_a_run_as_given_counts_the_ids_that_go_to_other_records():
    state = World(records(k1="ab", k2="cd", k3="ef")).state
    swapped = records(k2="ab", k1="cd", k3="ef")
    [note] = RunPlan(swapped, state, as_given=True).notes()
    assert "along: 2 ('k1', 'k2')" in note
    assert not list(RunPlan(swapped, state).notes())
