"""Decisions and their undos, on the driver."""

import time
from random import Random

import pytest
from msgspec.structs import replace

from stream_fusion.core import limits
from stream_fusion.core.config import AttributeConfig, Config
from stream_fusion.core.errors import FusionError
from stream_fusion.engine.state import keys
from stream_fusion.resolution.decision_log import Recorded
from stream_fusion.web import decisions, pending
from stream_fusion.web.causes import causes_of
from stream_fusion.web.index import activity, history
from stream_fusion.web.index.paging import LAST
from stream_fusion.web.undo import Blocked, also_undone, lift
from tests.support.index_scene import MARKER, override
from tests.support.kafka.harness import record
from tests.support.steward_desk import KIM, Desk


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path, c1="ab", c2="cd", c3="e")
    yield desk
    desk.database.close()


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


def undo_if_possible(desk, ref, by_command):
    """Returns whether it was undone. A refusal must name a later decision that stands."""
    try:
        undo = desk.undo(ref, by_command)
    except Blocked as refusal:
        assert refusal.other.is_standing and refusal.other.is_after(activity.by_ref(desk.db, ref))
        return False
    assert (pending.outcome(desk.db, undo), desk.suspended()) == ("applied", [])
    return True


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("by_command", [False, True])
def test_undos_restore_what_was_there_in_any_order_that_is_allowed(desk, seed, by_command):
    random = Random(seed)
    desk.extract(c1="Kites", c2="Oars")
    start, made = desk.state(), []
    exact = []  # The decisions since the last undo out of order, each with the state before it.

    def standing():
        return [ref for ref in made if activity.by_ref(desk.db, ref).is_standing]

    def forget_now_and_then():
        if random.random() < 0.2:
            desk.forget()

    for step in range(16):
        forget_now_and_then()
        chance = random.random()
        if chance < 0.2 and exact:
            ref, before = exact.pop()
            desk.undo(ref, by_command)
            assert desk.state() == before
        elif chance < 0.35 and standing():
            if undo_if_possible(desk, random.choice(standing()), by_command):
                exact.clear()
        else:
            before = desk.state()
            made.append(ref := decide_at_random(desk, random, step))
            exact.append((ref, before))
            assert pending.outcome(desk.db, ref) == "applied"
        assert not desk.suspended()
    while refs := standing():
        forget_now_and_then()
        random.shuffle(refs)
        assert any(undo_if_possible(desk, ref, by_command) for ref in refs)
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


@pytest.mark.parametrize("by_command", [False, True])
def test_a_join_is_undone_exactly_after_the_topic_and_the_index_are_gone(desk, by_command):
    desk.correct("c1", "Oslo")
    desk.correct("c3", "Molde")
    join = desk.join("c3", "c1")
    desk.correct("c1", "Bergen")
    desk.forget()
    desk.undo(join, by_command)
    assert desk.cities() == {"ab": "Oslo", "cd": None, "e": "Molde"}


@pytest.mark.parametrize("how", ["restored", "kept"])
def test_an_override_that_is_sent_again_keeps_its_time_and_loses_to_a_newer_one(desk, how):
    desk.correct("c1", "Oslo")
    decided_at = desk.fused("c1").evidence["city"].decided_at
    desk.correct("c3", "Molde")
    desk.undo(desk.correct("c1", "Bergen")) if how == "restored" else desk.take_out("c1", "a")
    assert desk.fused("c1").evidence["city"].decided_at == decided_at
    desk.join("c3", "c1")
    assert desk.state()["c1"][1] == {"city": "Molde"}


def test_a_command_sees_an_undo_that_was_made_on_other_records(desk):
    desk.correct("c3", "Oslo")
    first, second = desk.join("c2", "c1"), desk.join("c3", "c1")
    desk.undo(desk.lift("c1"))
    desk.lift("c1")
    desk.undo(second)
    desk.lift("c3")
    desk.forget()
    desk.undo(first, by_command=True)
    assert desk.cities() == {"ab": None, "cd": None, "e": None}


def test_undos_keep_the_order_in_which_joined_entities_were_corrected(desk):
    desk.send("overrides", override("c1", "city", "Oslo"), override("c3", "city", "Molde"))
    desk.join("c3", "c1")
    undo = desk.undo(desk.lift("c1"))
    assert (desk.cities()["abe"], pending.outcome(desk.db, undo)) == ("Molde", "applied")


def test_a_join_that_reaches_past_the_log_leaves_the_override_with_the_survivor(desk):
    desk.correct("c2", "Oslo")
    join = desk.join("c2", "c1")
    for number in range(limits.LOGGED_DECISIONS + 2):
        desk.correct("c1", f"value {number}")
    assert len(desk.stored(keys.named(keys.OVERRIDE_LOG, "c1"))) == limits.LOGGED_DECISIONS
    desk.forget()
    desk.undo(join, by_command=True)
    assert (desk.cities(), desk.suspended()) == ({"ab": "value 1", "cd": None, "e": None}, [])


def test_a_join_is_undone_exactly_after_its_corrections_have_left_the_activity(desk):
    desk.send("overrides", override("c1", "city", "Oslo"), override("c3", "city", "Molde"))
    desk.join("c3", "c1")
    desk.send("overrides", override("c1", "city", "Bergen"))
    activity.expire(desk.db, LAST)
    desk.read()
    entry, plan = lift(desk.db, "c1", "c3", ("", ""))
    desk.decide(plan)
    assert (entry, desk.cities()) == (None, {"ab": "Oslo", "cd": None, "e": "Molde"})


def test_the_undo_of_a_take_out_is_not_taken_for_that_of_a_later_join(desk):
    take_out = desk.take_out("c2", "c")
    (alone,) = desk.state().keys() - {"c1", "c2", "c3"}
    back, join = desk.join(alone, "c2"), desk.join("c2", "c3")
    for ref in back, take_out:
        desk.undo(ref)
    assert [activity.by_ref(desk.db, ref).is_undone for ref in (take_out, join)] == [True, False]


def test_a_correction_waits_for_the_one_that_replaced_it_on_a_record_taken_out(desk):
    first = desk.correct("c1", "Oslo")
    desk.join("c3", "c1")
    take_out = desk.take_out("c1", "b")
    second = desk.correct("c1", "Molde")
    desk.take_out("c1", "a")
    desk.undo(take_out)
    with pytest.raises(Blocked) as refusal:
        desk.undo(first)
    assert refusal.value.other.ref == second


def test_undoing_a_join_also_undoes_what_replaced_an_override_on_both(desk):
    join = desk.join("c3", "c2")
    desk.correct("c2", "Oslo")
    take_out = desk.take_out("c2", "e")
    last = desk.correct("c2", "Molde")
    for ref in take_out, join:
        desk.undo(ref)
    assert activity.by_ref(desk.db, last).is_undone
    assert desk.cities() == {"ab": None, "cd": None, "e": None}


def test_a_join_waits_for_the_moves_that_left_the_survivor_only_its_records(desk):
    join, take_out = desk.join("c2", "c3"), desk.take_out("c3", "e")
    with pytest.raises(Blocked) as refusal:
        desk.undo(join)
    assert refusal.value.other.ref == take_out
    second = desk.join("c3", "c1")
    with pytest.raises(Blocked) as refusal:
        desk.undo(join)
    assert refusal.value.other.ref == second
    with pytest.raises(FusionError, match="later join of 'c3'"):
        desk.planner_of_commands().lift_join("c2", "c3")


def test_a_command_refuses_to_lift_a_join_before_the_take_out_of_a_joined_record(desk):
    """Lifting the take-out afterwards would put the record in the survivor for good."""
    join, take_out = desk.join("c2", "c1"), desk.take_out("c1", "c")
    with pytest.raises(FusionError, match="later detach of the record 'c' of 'crm'"):
        desk.plan_of_command(join)
    for ref in take_out, join:
        desk.undo(ref, by_command=True)
    assert desk.cities().keys() == {"ab", "cd", "e"}


def test_a_command_refuses_to_lift_a_take_out_that_a_later_decision_builds_on(desk):
    desk.correct("c3", "Oslo")
    desk.join("c2", "c3")
    take_out = desk.take_out("c3", "e")
    desk.lift("c3")
    with pytest.raises(FusionError, match="later override or lift of 'city' in 'c3'"):
        desk.plan_of_command(take_out)
    desk.join("c1", activity.by_ref(desk.db, take_out).decision.cluster_id)
    with pytest.raises(FusionError, match="later join of 'c1'"):
        desk.plan_of_command(take_out)


def test_records_that_were_moved_into_an_existing_entity_go_back_in_any_order(desk):
    for letter in "ac":
        desk.decide(desk.planner_of_commands().detach(("crm", letter), "c3", KIM))
    for letter in "ac":
        desk.decide(desk.planner_of_commands().lift_detach(("crm", letter)))
    assert desk.cities().keys() == {"ab", "cd", "e"}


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


def holds_marker(desk):
    """Returns whether the index has it, and whether the workers' table does."""
    return MARKER.encode() in desk.bytes(), any(MARKER.encode() in v for _, v in desk.stored())


def test_what_a_decision_replaced_goes_with_an_erasure(desk):
    desk.correct("c3", MARKER)
    join = desk.join("c3", "c1")
    desk.correct("c1", "Bergen")
    desk.undo(join)
    assert holds_marker(desk) == (True, True)
    desk.send("clusters", {"cluster_id": "c3", "erased": True})
    assert holds_marker(desk) == (False, False)


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_lifted_value_goes_with_an_erasure_of_the_entity_that_its_record_went_to(
    desk, is_deleted
):
    desk.correct("c3", MARKER)
    desk.lift("c3")
    desk.send("records", record("c9", "e", city="e"))
    if is_deleted:
        desk.send("records", {"source": "crm", "record_id": "e", "deleted": True})
    assert holds_marker(desk) == (True, True)
    desk.send("clusters", {"cluster_id": "c9", "erased": True})
    assert holds_marker(desk)[1] is False
    assert is_deleted or holds_marker(desk) == (False, False)


@pytest.mark.parametrize("name", ["c1", "c3"])
def test_what_a_decision_replaced_is_not_kept_if_it_is_read_after_the_erasure(desk, name):
    desk.correct("c3", MARKER)
    desk.join("c3", "c1")
    ((change, context),) = decisions.lift_cell(desk.db, desk.fused("c1"), "city", KIM)
    desk.undo(activity.latest(desk.db, "c1", activity.MEMBERS).ref)
    desk.send("clusters", {"cluster_id": "c3", "erased": True})
    desk.decide([Recorded(replace(change, cluster_id=name, records=(("crm", "a"),)), context)])
    assert holds_marker(desk)[1] is False


@pytest.mark.parametrize("name", ["c3", "c9"])
def test_a_lift_from_a_file_or_another_producer_removes_the_values_for_good(desk, name):
    desk.send("overrides", override(name, "city", MARKER), override(name, "phone", "kept"))
    desk.send("overrides", override(name, "city", "Oslo"), override(name, "phone", "555"))
    if name == "c3":  # The other id has no records.
        desk.join("c3", name := "c1")
        desk.lift(name)
    assert holds_marker(desk)[1]
    desk.send("overrides", {"cluster_id": name, "attribute": "city", "deleted": True})
    assert not holds_marker(desk)[1]
    assert any(b'"kept"' in value for _, value in desk.stored())


def test_a_replaced_value_of_an_id_without_records_goes_with_an_erasure(desk):
    desk.send("overrides", override("c9", "city", MARKER), override("c9", "city", "Oslo"))
    assert holds_marker(desk) == (True, True)
    desk.send("clusters", {"cluster_id": "c9", "erased": True})
    assert holds_marker(desk) == (False, False)


def test_what_a_decision_replaced_goes_when_its_attribute_is_ignored(desk):
    desk.correct("c1", MARKER, "phone")
    desk.lift("c1", "phone")
    desk.open(config=(config := Config(attributes={"phone": AttributeConfig(ignore=True)})))
    desk.read()
    assert holds_marker(desk) == (False, True)
    for worker in desk.driver.workers:
        worker.restart(desk.driver.topology_of(None, config, None), allow_config_change=True)
    desk.driver.rebalance()
    desk.work()
    assert holds_marker(desk) == (False, False)


@pytest.mark.parametrize(
    "fields",
    [
        {"context": "a note", "first_sent": "yesterday", "former_records": [7]},
        {"context": {"replaced": [1]}, "first_sent": [10**18, 0, 0, 0, "t"]},
        {"context": {"reason": "x" * limits.CONTEXT_BYTES}},
    ],
)
def test_another_producers_fields_of_the_same_names_do_no_harm(desk, fields):
    desk.send("overrides", override("c1", "city", "Oslo", **fields))
    ((_, entry),) = desk.stored(keys.OVERRIDE_LOG)
    assert (desk.cities()["ab"], entry.endswith(b",null,null,[]]")) == ("Oslo", True)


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
