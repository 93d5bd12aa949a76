"""Runs that change too much, and undoing a run by sending the earlier one again."""

from random import Random
from string import ascii_letters

import pytest

from stream_fusion import fuse
from stream_fusion.fusion.changes import Assignment, Erasure
from stream_fusion.resolution import decisions
from stream_fusion.resolution.clustering import Clustering
from stream_fusion.resolution.runs import RunPlan
from tests.support.resolution_world import BY, World, records

GOOD = {"k1": "ab", "k2": "cde", "k3": "f", "k4": "gh"}
RELABELLED = {"k2": "ab", "k3": "cde", "k4": "f", "k1": "gh"}
MERGED = {"x": "abcdefgh"}
SPLIT = {letter: letter for letter in "abcdefgh"}
SHUFFLED = {"x": "acf", "y": "bdg", "z": "eh"}


def plan_for(entities, label_of, as_given=False):
    """Each entity has two records. `label_of` takes the entity's number and the record's."""
    own = {(str(n), str(place)): f"k{n}" for n in range(entities) for place in range(2)}
    run = {record: str(label_of(*map(int, record))) for record in own}
    return RunPlan(run, Clustering(own), as_given)


@pytest.mark.parametrize(
    ("entities", "label_of", "excess"),
    [
        (20, lambda n, _: 0, "19 of the 20"),
        (20, lambda n, place: (n, place), "20 of the 20"),
        (20, lambda n, place: 0 if n < 7 else (n, place * (n < 12)), "11 of the 20"),
        (22, lambda n, _: n // 2, None),
        (11, lambda n, _: 0, None),
        (12, lambda n, _: 0, "11 of the 12"),
        (300, lambda n, _: max(n, 100), None),
        (300, lambda n, _: max(n, 101), "merges 101 entities into 'k"),
    ],
)
def test_which_runs_change_too_much(entities, label_of, excess):
    plan = plan_for(entities, label_of)
    assert excess in plan.excess if excess else plan.excess is None
    assert ("Warning" in plan.summary()) == bool(excess)


def test_given_ids_that_replace_all_others_change_too_much():
    assert "20 of the 20" in plan_for(20, lambda n, _: n, as_given=True).excess
    assert plan_for(20, lambda n, _: f"k{n}", as_given=True).excess is None


@pytest.mark.parametrize("was_sent", [False, True])
@pytest.mark.parametrize("as_given", [False, True])
@pytest.mark.parametrize(
    "bad_runs", [[MERGED], [SPLIT], [SHUFFLED], [MERGED, SPLIT], [SPLIT, SHUFFLED, MERGED]]
)
def test_the_earlier_run_brings_back_the_earlier_ids(bad_runs, as_given, was_sent):
    world = World(records(**GOOD))
    if was_sent:
        world.run(**GOOD)
    for bad in bad_runs:
        world.run(as_given, **bad)
    # Given ids may have renamed an entity, which only a run that the history has can take back.
    world.run(True, **GOOD) if as_given and not was_sent else world.run(**RELABELLED)
    assert world.entities() == GOOD
    assert GOOD.keys().isdisjoint(world.state.merges)


def test_the_summary_counts_restored_ids():
    world = World(records(**GOOD))
    world.run(**MERGED)
    assert world.run(**GOOD).summary().endswith("New entities: 0. Restored ids: 3.")


def random_run(chance, letters):
    clusters, labels = {}, chance.choice([1, 2, 4, 8, 99])
    for letter in letters:
        label = f"x{chance.randrange(labels)}"
        clusters[label] = clusters.get(label, "") + letter
    return clusters


@pytest.mark.parametrize("was_sent", [False, True])
def test_any_bad_runs_can_be_undone_with_records_added_between(was_sent):
    for seed in range(200):
        chance, letters = Random(seed), ascii_letters[:14]
        world = World(records(**(good := random_run(chance, letters))))
        if was_sent:
            world.run(**(good := random_run(chance, letters)))
        before, named = world.entities(), letters
        for added in [ascii_letters[14:17], ascii_letters[17:20]][: 1 + was_sent]:
            for letter in added:
                world.own["crm", letter] = chance.choice([None, "new", *before])
            named += added * chance.choice([0, 1])
            world.run(**random_run(chance, named))
        world.run(**good)
        after = {
            n: "".join(filter(letters.__contains__, own)) for n, own in world.entities().items()
        }
        assert {name: own for name, own in after.items() if own} == before, seed


def test_a_new_run_that_is_like_the_earlier_one_brings_back_its_ids_too():
    world = World(records(**GOOD) | {("crm", letter): None for letter in "mno"})
    world.run(**MERGED)
    world.run(x="abmno", y="cdef", z="gh")
    assert world.entities() == {"k1": "abmno", "k2": "cdef", "k4": "gh"}
    assert world.merged() == {"k2": ["k3"]}


def test_a_merged_id_follows_its_records():
    world = World(records(**GOOD))
    world.run(x="abf", y="cde", z="gh")
    world.run(x="ab", y="cde", z="fgh")
    assert world.merged() == {"k4": ["k3"]}


@pytest.mark.parametrize("bad", [MERGED, SPLIT, SHUFFLED])
@pytest.mark.parametrize("was_sent", [False, True])
def test_an_undo_that_was_cut_off_anywhere_ends_the_same(bad, was_sent):
    start = World(records(**GOOD))
    if was_sent:
        start.run(**GOOD)
    start.send(decisions.detach(start.state, ("crm", "a"), "k4", BY))
    start.run(was_sent or bad is MERGED, **bad)
    changes = list(RunPlan(records(**RELABELLED), start.state).changes())
    for cut in range(len(changes)):
        world = World(start.own)
        world.send([*start.log, *changes[:cut]])
        world.run(**RELABELLED)
        assert world.entities() == GOOD | {"k1": "b", "k4": "agh"}


def test_a_bad_run_that_was_cut_off_can_be_undone():
    changes = list(RunPlan(records(**MERGED), Clustering(records(**GOOD))).changes())
    for cut in range(len(changes)):
        world = World(records(**GOOD))
        world.send(changes[:cut])
        world.run(**RELABELLED)
        assert (world.entities(), world.state.merges) == (GOOD, {})


@pytest.mark.parametrize("bad", [MERGED, SPLIT])
def test_stewards_decisions_come_back(bad):
    world = World(records(**GOOD))
    world.send(decisions.join(world.state, "k1", "k3", BY))
    world.send(decisions.detach(world.state, ("crm", "c"), "k4", BY))
    before = world.entities()
    world.run(**bad)
    world.run(**RELABELLED)
    assert world.entities() == before
    world.send(decisions.lift_join(world.state, "k1", "k3"))
    assert world.entities()["k1"] == "ab"


def test_runs_without_a_header_can_be_undone():
    world = World(records(**GOOD))
    for run in GOOD, MERGED, SPLIT:
        changes = RunPlan(records(**run), world.state).changes()
        world.send(
            Assignment(None, c.source, c.record_id, c.cluster_id)
            if isinstance(c, Assignment)
            else c
            for c in changes
        )
    world.run(**RELABELLED)
    assert world.entities() == GOOD


def test_a_partial_run_does_not_undo_a_merge():
    world = World(records(**GOOD))
    world.run(x="abf")
    assert list(RunPlan(records(x="f"), world.state).changes()) == []
    world.run(x="abf", y="cde", z="gh")
    world.run(x="abf", y="cdegh")
    assert list(RunPlan(records(x="abf", y="gh"), world.state).changes()) == []


def test_an_erased_id_is_not_given_back():
    world = World(records(A="abc", B="def"))
    world.run(x="a", y="bcdef")
    world.send([Erasure(None, "A", tuple(records(A="a")))])
    world.own.pop(("crm", "a"))
    world.run(x="bc", y="def")
    assert "A" not in world.entities()


def test_an_erased_record_does_not_bring_its_id_to_a_new_one():
    world = World(records(A="a") | {("crm", "n"): None})
    world.run(x="a")
    world.send([Erasure(None, "A", tuple(records(A="a")))])
    world.run(x="an")
    assert list(world.entities().values()) == ["n"]
    assert "A" not in world.entities()


@pytest.mark.parametrize(("bad", "again"), [(MERGED, GOOD), (SPLIT, GOOD), (SPLIT, RELABELLED)])
def test_on_files_a_run_brings_back_the_ids_that_the_previous_output_tells(bad, again):
    def rows(run):
        return [
            {"cluster_id": name, "source": "crm", "record_id": letter, "x": 1}
            for (_, letter), name in records(**run).items()
        ]

    fused = fuse(rows(again), previous=fuse(rows(bad), previous=fuse(rows(GOOD))))
    assert {e.cluster_id: "".join(m.record_id for m in e.members) for e in fused} == GOOD
