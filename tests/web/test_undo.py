"""Decisions and their undos, on the driver."""

import time
from contextlib import closing
from random import Random

import pytest

from stream_fusion.core.config import AttributeConfig, Config
from stream_fusion.core.errors import FusionError
from stream_fusion.web import pending
from stream_fusion.web.causes import causes_of
from stream_fusion.web.index import activity, history
from stream_fusion.web.undo import Blocked, also_undone
from tests.support.index_scene import MARKER, override
from tests.support.kafka.harness import record
from tests.support.steward_desk import Desk


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path, c1="ab", c2="cd", c3="e")
    with closing(desk.database):
        yield desk


def decide_at_random(desk, random, step):
    """Returns the reference, and checks what the decision must do."""
    before = desk.state()
    name = random.choice(sorted(before))
    members, cells, facts = before[name]
    kind = random.choice(["correct", "correct", "lift", "label", "join", "take out"])
    if kind == "lift" and cells:
        return desk.lift(name, random.choice(sorted(cells)))
    if kind == "label" and facts:
        thing = random.choice(sorted(facts))
        return desk.label(name, thing, random.choice([None if facts[thing] else True, False]))
    if kind == "join" and len(before) > 1:
        return desk.join(name, random.choice(sorted(before.keys() - {name})))
    if kind == "take out" and len(members) > 1:
        ref = desk.take_out(name, random.choice(members))
        assert desk.state()[name][1:] == (cells, facts)
        return ref
    return desk.correct(name, f"value {step}", random.choice(["city", "city", "phone"]))


def undo_if_possible(desk, ref):
    """Returns whether it was undone. A refusal must name a later decision that stands."""
    try:
        undo = desk.undo(ref)
    except Blocked as refusal:
        assert refusal.other.is_standing and refusal.other.is_after(activity.by_ref(desk.db, ref))
        return False
    assert (pending.outcome(desk.db, undo), desk.suspended()) == ("applied", [])
    return True


@pytest.mark.parametrize("seed", range(20))
def test_undos_restore_what_was_there_in_any_order_that_is_allowed(desk, seed):
    random = Random(seed)
    desk.extract(c1="Kites", c2="Oars")
    start, made = desk.state(), []
    exact = []  # The decisions since the last undo out of order, each with the state before it.

    def standing():
        return [ref for ref in made if activity.by_ref(desk.db, ref).is_standing]

    for step in range(16):
        chance = random.random()
        if chance < 0.2 and exact:
            ref, before = exact.pop()
            desk.undo(ref)
            assert desk.state() == before
        elif chance < 0.35 and standing():
            if undo_if_possible(desk, random.choice(standing())):
                exact.clear()
        else:
            before = desk.state()
            made.append(ref := decide_at_random(desk, random, step))
            exact.append((ref, before))
            assert pending.outcome(desk.db, ref) == "applied"
        assert not desk.suspended()
    while refs := standing():
        random.shuffle(refs)
        assert any(undo_if_possible(desk, ref) for ref in refs)
    assert (desk.state(), desk.suspended()) == (start, [])


def test_a_take_out_leaves_the_overrides_with_the_entity(desk):
    desk.correct("c3", "Oslo")
    desk.join("c3", "c1")
    desk.correct("c1", "555", "phone")
    for letter in "ea":
        desk.take_out("c1", letter)
    assert desk.cities() == {"a": None, "b": "Oslo", "cd": None, "e": None}
    assert desk.state()["c1"][1]["phone"] == "555"


def test_a_take_out_keeps_an_override_that_the_workers_have_yet_to_apply(desk):
    desk.correct("c1", "Oslo", is_applied=False)
    desk.take_out("c1", "a")
    assert (desk.cities()["b"], desk.cities()["a"]) == ("Oslo", None)


def test_undoing_a_take_out_does_not_revive_a_joined_id(desk):
    first = desk.take_out("c2", "c")
    desk.join("c2", "c1")
    second = desk.take_out("c1", "d")
    for ref in first, second:
        desk.undo(ref)
    assert {name: state[0] for name, state in desk.state().items()} == {"c1": "abcd", "c3": "e"}


@pytest.mark.parametrize("by_topic", [False, True])
def test_undoing_a_join_gives_each_entity_its_correction_back(desk, by_topic):
    def correct(name, city):
        desk.send("overrides", override(name, "city", city)) if by_topic else desk.correct(
            name, city
        )

    correct("c1", "Oslo")
    correct("c3", "Molde")
    join = desk.join("c3", "c1")
    correct("c1", "Bergen")
    (later,) = also_undone(desk.db, desk.undo_plan(join), activity.by_ref(desk.db, join))
    assert later.decision.override.value == "Bergen"
    desk.undo(join)
    assert desk.cities() == {"ab": "Oslo", "cd": None, "e": "Molde"}
    assert activity.by_ref(desk.db, later.ref).is_undone


def test_a_record_that_arrives_under_a_joined_id_goes_back_with_the_undo(desk):
    join = desk.join("c2", "c1")
    desk.send("records", record("c2", "n", city="n"))
    assert desk.cities().keys() == {"abcdn", "e"}
    desk.correct("c1", "Oslo")
    desk.undo(join)
    assert desk.cities() == {"ab": None, "cdn": None, "e": None}


def test_a_correction_goes_back_with_a_record_that_a_join_has_only_redirected(desk):
    desk.correct("c2", "Oslo")
    take_out, join = desk.take_out("c2", "c"), desk.join("c2", "c1")
    for ref in take_out, join:
        desk.undo(ref)
    assert desk.cities() == {"ab": None, "cd": "Oslo", "e": None}


def test_a_joined_id_is_not_published_again_for_a_moment(desk):
    desk.join("c2", "c1")
    desk.send("records", record("c2", "n", city="n"))
    published = [m.value for m in desk.driver.messages(desk.topics.fused) if m.key == b"c2"]
    assert published[-1] is None and not any(b'"n"' in (value or b"") for value in published)


def test_erasing_the_survivor_erases_a_record_that_came_under_a_joined_id(desk):
    desk.join("c2", "c1")
    desk.send("records", record("c2", "n", city=MARKER))
    desk.send("clusters", {"cluster_id": "c1", "erased": True})
    desk.send("records", record("c2", "n", city=MARKER))
    assert desk.state().keys() == {"c3"} and MARKER.encode() not in desk.bytes()


def test_a_correction_can_be_undone_after_a_take_out(desk):
    desk.correct("c1", "Oslo")
    second = desk.correct("c1", "Molde")
    take_out = desk.take_out("c1", "a")
    desk.undo(second)
    assert (desk.cities()["b"], desk.cities()["a"]) == ("Oslo", None)
    desk.undo(take_out)
    assert desk.cities()["ab"] == "Oslo"


def test_what_was_replaced_is_restored_after_its_own_entry_has_expired(desk):
    first = desk.correct("c1", "Oslo")
    second = desk.correct("c1", "Molde")
    activity.expire(desk.db, activity.by_ref(desk.db, first).time + 1)
    desk.undo(second)
    evidence = desk.fused("c1").evidence["city"]
    assert (desk.cities()["ab"], evidence.steward, evidence.reason) == (
        "Oslo",
        "Dana",
        "Called them",
    )


def test_refusals_say_why(desk):
    first, second = desk.correct("c1", "Oslo"), desk.correct("c1", "Molde")
    with pytest.raises(Blocked) as refusal:
        desk.undo(first)
    assert refusal.value.other.ref == second
    undo = desk.undo(second)
    for ref, reason in (second, "undone already"), (undo, "cannot be undone"):
        with pytest.raises(FusionError, match=reason):
            desk.undo(ref)


def test_what_a_decision_replaced_goes_with_an_erasure(desk):
    desk.correct("c3", MARKER)
    join = desk.join("c3", "c1")
    desk.correct("c1", "Bergen")
    desk.undo(join)
    assert MARKER.encode() in desk.bytes()
    desk.send("clusters", {"cluster_id": "c3", "erased": True})
    assert MARKER.encode() not in desk.bytes()


def test_what_a_decision_replaced_goes_when_its_attribute_is_ignored(desk):
    desk.correct("c1", MARKER, "phone")
    desk.lift("c1", "phone")
    desk.open(config=Config(attributes={"phone": AttributeConfig(ignore=True)}))
    with closing(desk.database):
        desk.read()
        assert MARKER.encode() not in desk.bytes()


def test_applied_means_that_the_fused_record_shows_it(desk):
    ref = desk.correct("c1", "Oslo", is_applied=False)
    assert time.time() - activity.by_ref(desk.db, ref).time / 1000 > 3000
    assert pending.outcome(desk.db, ref) == "waiting"
    desk.work()
    assert pending.outcome(desk.db, ref) == "applied"
    desk.send("records", record("c9", "a", city="a"))
    assert pending.outcome(desk.db, ref) == "not shown"
    desk.correct("c1", "Molde")
    assert pending.outcome(desk.db, ref) == "replaced"


def test_the_history_says_who_lifted_joined_and_undid(desk):
    def last(name):
        return history.entries(desk.db, name, 9, None, causes_of).items

    desk.correct("c1", "Oslo")
    desk.lift("c1")
    (change,) = last("c1")[0].changes()
    assert change.why.startswith("Kim lifted the override: A mistake.") and change.steward == "Kim"
    join = desk.join("c3", "c1")
    for name in "c1", "c3":
        assert last(name)[0].entity_changes()[0] == "Dana joined c3 to c1: Called them."
    for item in {"source": "crm", "record_id": "e", "deleted": True}, record("c3", "e", city="e"):
        desk.send("records", item)
        assert last("c1")[0].causes == {}
    desk.undo(join)
    for name in "c1", "c3":
        assert last(name)[0].entity_changes()[0] == "Kim undid the join: A mistake."


@pytest.mark.parametrize("how", ["undo", "lift"])
def test_a_withdrawn_spot_check_no_longer_counts(desk, how):
    context = {"ref": "check", "checked_model": "m", "was_right": False}
    desk.send("overrides", override("c1", "city", "Oslo", context=context))
    assert activity.precision(desk.db, "m") == (1, 0)
    desk.undo("check") if how == "undo" else desk.lift("c1")
    assert activity.precision(desk.db, "m") == (0, 0)
