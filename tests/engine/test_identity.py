"""Assignments, merges and erasures, and overrides that follow their records, on two workers."""

import json

import pytest

from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.stream.ports import Offset, Partition
from tests.support.identity_service import Service
from tests.support.stored_formats import opened


@pytest.fixture
def service():
    return Service(partitions=4, workers=2)


def test_a_record_waits_for_its_cluster_and_an_assignment_for_its_record(service):
    service.record(None, 1, x=1).assign("b", 2)
    assert (service.values(), service.waiting(), service.crosswalk()) == (
        {},
        1,
        {(None, "1"): None},
    )
    service.assign("a", 1).record("own", 2, x=2)
    assert (service.values(), service.waiting()) == ({"a": {"x": 1}, "b": {"x": 2}}, 0)
    service.assign(None, 1, 2, deleted=True)
    assert (service.values(), service.waiting()) == ({"own": {"x": 2}}, 1)
    service.delete(1)
    assert (service.crosswalk(), service.waiting()) == ({(None, "2"): "own"}, 0)


def test_an_assignment_that_comes_first_leaves_the_times_of_values_alone():
    service = Service(None, parse_config({"attributes": {"x": {"rule": "newest"}}}))
    service.assign("a", 1)
    for record_id, x, month in (1, "old", 5), (1, "old", 1), (2, "new", 3):
        item = {"cluster_id": "a", "record_id": record_id, "values": {"x": x}}
        service.say("records", item | {"updated_at": f"2026-0{month}-01"})
    assert service.values() == {"a": {"x": "new"}}


def test_an_own_topic_needs_no_cluster_id():
    config = parse_config({"topics": [{"topic": "crm", "source": "crm", "record_id": "id"}]})
    service = Service(None, config).say("crm", {"id": 1, "x": 1}).assign("a", 1, source="crm")
    assert service.values() == {"a": {"x": 1}}
    assert service.fused()["a"]["members"] == [{"source": "crm", "record_id": "1"}]


def test_a_run_from_before_a_change_brings_the_new_cluster_and_keeps_the_new_values(service):
    service.record("old", 1, x="before")
    item = {"cluster_id": "old", "record_id": 1, "values": {"x": "after"}}
    service.say("records", item | {"updated_at": "2026-01-01T02:00"})
    service.assign("new", 1, updated_at="2026-01-01T01:00")
    assert service.values() == {"new": {"x": "after"}}


def test_a_stewards_assignment_outlasts_others_until_it_is_lifted(service):
    service.record("a", 1, x=1).assign("pinned", 1, pinned=True).assign("run", 1)
    assert list(service.values()) == ["pinned"]
    assert list(service.assign(None, 1, pinned=True, deleted=True).values()) == ["run"]


def test_ann_keeps_her_correction_when_the_ids_swap_and_bob_never_shows_it(service):
    service.record("k1", 1, 2, name="Ann").record("k2", 3, name="Bob")
    service.override("k1", "555", steward="kim", reason="She called")
    swap = [{"record_id": n, "cluster_id": "k2" if n < 3 else "k1"} for n in (1, 2, 3)]
    service.say("clusters", swap)
    assert service.phones() == {"k1": None, "k2": "555"}
    shown = [fused["values"] for _, fused in service.history() if fused]
    assert {"name": "Bob", "phone": "555"} not in shown
    evidence = service.fused()["k2"]["evidence"]["phone"]
    assert (evidence["steward"], evidence["reason"]) == ("kim", "She called")
    assert evidence["decided_at"].startswith("1970-01-01T")

    assert service.override("k1", "777").phones() == {"k1": "777", "k2": "555"}
    assert service.override("k2").phones() == {"k1": "777", "k2": None}
    assert b'"555"' not in service.stored()


def test_an_override_that_is_read_again_does_not_take_up_other_records(service):
    service.record("k1", 1, name="Ann").override("k1", "555").assign("k2", 1)
    service.record("k1", 2, name="Bob")
    service.kafka.commits[Partition(service.topics.overrides, 0)] = Offset(0)
    service.rebalance()
    service.settle()
    assert service.phones() == {"k1": None, "k2": "555"}


def test_an_even_split_suspends_an_override_until_one_part_has_most_of_its_records(service):
    service.record("a", 1, 2, 3, 4, x=1).override("a", "555").assign("b", 3, 4)
    assert (service.phones(), service.suspended()) == ({"a": None, "b": None}, ["555"])
    service.delete(1)
    assert (service.phones(), service.suspended()) == ({"a": None, "b": "555"}, [])


def test_a_lift_reaches_an_override_whose_other_records_are_gone(service):
    service.record("a", 1, 2, 3, x=1).override("a", "555").delete(2, 3)
    assert (service.phones(), service.override("a").phones()) == ({"a": "555"}, {"a": None})
    service.record("b", 4, x=1).override("b", "777").delete(4).override("b").record("b", 4, x=1)
    assert service.phones()["b"] is None


def test_a_lift_on_one_entity_spares_the_override_of_another_that_joins_it(service):
    service.record("a", 1, x=1).record("b", 2, x=1).override("b", "555").override("a")
    assert service.assign("a", 2).phones() == {"a": "555"}


def test_an_override_on_no_record_waits_for_its_id(service):
    assert service.override("a", "555").record("a", 1, x=1).phones() == {"a": "555"}
    assert service.override("a").phones() == {"a": None}


def test_a_merge_carries_facts_and_overrides_and_names_the_survivor(service):
    service.override("c", "555").record("a", 1, x=1).record("b", 2, x=1).record("c", 3, x=1)
    service.fact("a", "A").fact("b", "B").fact("c", "C")
    service.merge("c", "b").assign("b", 3).assign("a", 2, 3).merge("b", "a")
    service.fact("c", "Later")
    assert (service.phones(), service.owned("a")) == ({"a": "555"}, ["A", "B", "C", "Later"])
    assert service.fused()["a"]["merged_from"] == ["b", "c"]
    assert service.headers() == {"a": {}, "b": {"merged_into": b"a"}, "c": {"merged_into": b"b"}}

    service.assign("c", 3)
    assert (service.owned("a"), service.owned("c")) == (["A", "B"], ["C", "Later"])


def test_a_label_under_any_of_an_entitys_ids_decides_its_fact(service):
    def label(subject, target, correct, **more):
        item = {"subject": subject, "relation": "Owns", "object": target, "correct": correct}
        return service.say("facts", item | more)

    service.record("a", 1, x=1).fact("a", "Ours").fact("b", "Theirs").merge("b", "a")
    assert label("a", "theirs.", False).owned("a") == ["Ours"]
    assert label("b", "Theirs", True).owned("a") == ["Ours"]
    assert label("b", "Ours", False).owned("a") == []
    assert label("a", "theirs.", False, deleted=True).owned("a") == ["Theirs"]
    service.fact("c", "Third").merge("c", "b")
    facts = label("a", "Third", True).fused()["a"]["facts"]["owns"]
    assert [(fact["object"], fact["probability"]) for fact in facts] == [
        ("Theirs", 1),
        ("Third", 1),
    ]
    assert service.merge("b", None).owned("a") == ["Ours"]
    assert "z" not in label("z", "Nothing", True).fused()


def test_a_record_with_no_cluster_and_no_values_waits_like_any_other(service):
    service.record("a", 1, x=1).record(None, 1)
    assert (service.values(), service.waiting()) == ({}, 1)
    assert service.assign("b", 1).values() == {"b": {}}


@pytest.mark.parametrize("pinned", [False, True])
def test_an_assignment_follows_its_row_to_a_new_key_whichever_comes_first(pinned):
    config = parse_config(
        {"topics": [{"topic": "crm", "source": "crm", "format": "debezium", "types": {}}]}
    )
    service = Service(None, config, workers=2)

    def change_key(old, new, name):
        delete, insert = {"op": "d", "before": {"id": old}}, {"id": new, "name": name}
        for event, key, header, other in (
            (delete, old, "__debezium.newkey", new),
            ({"op": "c", "after": insert}, new, "__debezium.oldkey", old),
        ):
            headers = [(header, b'{"id":%d}' % other)]
            service.produce("crm", json.dumps(event).encode(), b'{"id":%d}' % key, headers=headers)
        return service.say("crm")

    def names():
        return {name: values["name"] for name, values in service.values().items()}

    for number, name in (1, "Ann"), (2, "Bob"):
        service.say("crm", {"op": "c", "after": {"id": number, "name": name}})
        service.assign(name.lower(), number, source="crm", pinned=pinned)
    change_key(1, 9, "Ann"), change_key(2, 1, "Bob"), change_key(9, 3, "Ann")
    assert (names(), service.waiting()) == ({"ann": "Ann", "bob": "Bob"}, 0)
    service.assign("late", 2, source="crm", pinned=pinned)
    assert names() == {"ann": "Ann", "late": "Bob"}
    service.assign("anew", 3, source="crm", pinned=pinned)
    assert names() == {"anew": "Ann", "late": "Bob"}


def test_a_lift_on_the_survivor_reaches_an_override_that_it_inherited(service):
    service.override("b", "555").record("a", 1, x=1).merge("b", "a")
    assert (service.phones(), service.override("a").phones()) == ({"a": "555"}, {"a": None})


def test_merges_in_a_circle_come_to_rest_and_lose_nothing(service):
    service.fact("a", "A").fact("b", "B").merge("a", "b").merge("b", "a")
    assert service.fused() == {}
    assert service.merge("b", None).owned("b") == ["A", "B"]


def test_an_erased_entity_leaves_nothing_stays_out_and_bequeaths_nothing(service):
    service.record("a", 1, 2, x="s3cret").override("a", "s3cret", reason="s3cret")
    service.fact("old", "s3cret too").merge("old", "a").fact("a", "s3cret").fact("z", "Kept")
    service.fact("a", "s3cret step", via={"subject": "z", "relation": "owns", "object": "Kept"})
    assert len(service.owned("a")) == 3
    service.erase("a")
    assert (list(service.fused()), service.crosswalk(), service.owned("z")) == (["z"], {}, ["Kept"])
    assert service.headers()["old"] == {}

    service.record("a", 1, x="s3cret").record("a", 3, x="new")
    for topic in service.topics.facts, service.topics.overrides, service.topics.clusters:
        service.kafka.commits[Partition(topic, 0)] = Offset(0)
    service.rebalance()
    service.rerun()
    assert (service.values()["a"], service.owned("a")) == ({"x": "new"}, [])
    assert "merged_from" not in service.fused()["a"]
    assert b"s3cret" not in service.stored()
    assert service.fact("a", "New").owned("a") == ["New"]

    service.erase("a", False).record("b", 1, x="back")
    assert service.values()["b"] == {"x": "back"}


def test_an_erasure_spares_an_override_that_has_moved_on_with_its_records(service):
    service.record("a", 1, 2, 3, x=1).override("a", "555").assign("b", 2, 3).erase("a")
    assert service.phones() == {"b": "555"}


@pytest.mark.parametrize("were_deleted", [False, True])
def test_an_override_on_an_erased_record_goes_unless_its_others_may_still_come(
    service, were_deleted
):
    service.record("a", 1, x=1).delete(*[2, 3] * were_deleted)
    service.override("a", "555", records=[{"record_id": n} for n in (1, 2, 3)]).erase("a")
    assert service.record("b", 2, 3, x=1).phones() == {"b": None if were_deleted else "555"}


def test_an_erasure_ends_an_override_whose_records_were_deleted_before(service):
    service.record("a", 1, x=1).override("a", "s3cret").delete(1).erase("a")
    assert b"s3cret" not in service.stored()


def test_what_format_1_stored_is_bound_to_its_records_and_moves_with_its_values():
    stream = opened()
    stream.settle()
    before = stream.values()["a"]
    members = stream.fused()["a"]["members"]
    assert stream.crosswalk().items() >= {((m["source"], m["record_id"]), "a") for m in members}
    assert all(fused["values"]["x"] == "9" for name, fused in stream.history() if name == "a")
    stream.produce("clusters", json.dumps([m | {"cluster_id": "b"} for m in members]).encode())
    stream.settle()
    assert (stream.values()["b"], stream.values()["a"]) == (before, {})
