"""What an erased id keeps out, and what reopens it, on two workers and on files."""

import json

import pytest

from stream_fusion import fuse
from stream_fusion.core import limits
from stream_fusion.core.config import Config
from stream_fusion.engine.facts.erased_ids import is_content_id
from stream_fusion.engine.state import keys
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.formats.messages.input_items import to_item
from stream_fusion.formats.record_files.record_file import read_records
from stream_fusion.library.inputs import source_of
from stream_fusion.stream.ports import Offset, Partition
from tests.support.identity_service import Service
from tests.support.stored_formats import as_stored_by_format_2

STEP_FROM_Z = {"subject": "z", "relation": "owns", "object": "Kept"}


@pytest.fixture
def service():
    """Ann is the entity a, into which the id `old` has merged."""
    service = Service(partitions=4, workers=2)
    return service.record("a", 1, 2, x="s3cret").merge("old", "a").fact("z", "Kept")


def fact(subject, target):
    item = {"subject": subject, "relation": "owns", "object": target}
    return [item | {"extractor": "e1"}, item | {"extractor": "e2"}]


def send_all_again(service):
    service.fact("a", "s3cret").fact("old", "s3cret").fact("a", "s3cret", via=STEP_FROM_Z)
    service.fact("z", "s3cret", via=STEP_FROM_Z | {"subject": "a"})
    service.say("facts", {"subject": "a", "relation": "is", "object": "s3cret", "correct": True})
    service.override("a", "s3cret").override("old", "s3cret")
    return service.override("a", "s3cret", records=[{"record_id": "unknown"}])


def assert_erased(service, others=("z",)):
    assert sorted(service.fused()) == sorted(others)
    assert b"s3cret" not in service.stored()


def rows_without_ids(cluster_id, **values):
    rows = source_of("rows", [{"cluster_id": cluster_id, "source": "crm"} | values])
    return map(to_item, read_records(rows, Config()))


def test_facts_labels_second_steps_and_overrides_stay_out(service):
    assert_erased(send_all_again(service.erase("a")))
    assert service.owned("z") == ["Kept"]


def test_an_id_that_merges_into_an_erased_one_does_not_bring_it_back(service):
    assert list(service.erase("a").fact("b", "B").merge("b", "a").fused()) == ["z"]


def test_a_new_record_reopens_the_id_for_what_is_sent_after_it_even_in_a_replay(service):
    send_all_again(service.erase("a")).record("a", 3, x="new").fact("a", "New").override("a", "7")
    for topic in service.topics.facts, service.topics.overrides, service.topics.clusters:
        service.kafka.commits[Partition(topic, 0)] = Offset(0)
    service.rebalance()
    service.fact("old", "s3cret").delete(3).fact("a", "Newer").record("a", 3, x="new")
    assert (service.values()["a"], service.owned("a")) == (
        {"x": "new", "phone": "7"},
        ["New", "Newer"],
    )
    assert_erased(service, others="az")


@pytest.mark.parametrize(
    "reopening",
    [
        ("records", {"cluster_id": "a", "record_id": 3, "values": {"x": "new"}}),
        ("clusters", {"cluster_id": "a", "record_id": 9}),
        ("clusters", {"cluster_id": "a", "erased": False}),
    ],
)
def test_in_a_backlog_the_log_decides_which_facts_came_after_the_reopening(service, reopening):
    service.record("b", 9, x="new").erase("a")
    override = {"cluster_id": "a", "attribute": "phone", "value": "7"}
    backlog = ("facts", fact("a", "s3cret")), reopening, ("facts", fact("a", "New"))
    for topic, item in *backlog, ("overrides", override):
        service.produce(topic, json.dumps(item).encode())
    service.rerun()
    assert (service.owned("a"), service.record("a", 3, x="new").phones()["a"]) == (["New"], "7")
    assert b"s3cret" not in service.stored()


def hold_back(service, topic):
    """Leave the topic unread, as under a long backlog, until the next rebalance."""
    for worker in service.workers:
        for source in worker.loop.owned.inputs:
            if source.partition.topic == topic:
                worker.loop.schedule.postpone(source, "It is held back.", 10**9)


@pytest.mark.parametrize("topic", ["records", "clusters"])
def test_what_overtakes_the_reopening_by_any_amount_is_not_lost_and_is_not_stored(service, topic):
    service.erase("a").fact("a", "s3cret")
    hold_back(service, f"fusion.{topic}")
    service.record("a", 3, x="new") if topic == "records" else service.erase("a", False)
    service.fact("a", "Early").fact("z", "Step", via=STEP_FROM_Z | {"subject": "a"})
    service.say("facts", fact("b", "Other") + fact("a", "Gone")).override("a", "0047")
    service.say("facts", [item | {"deleted": True} for item in fact("a", "Gone")])
    assert not any(text in service.stored() for text in (b"Early", b"Step", b"0047"))

    service.rebalance()
    service.record("a", 3, x="new")
    assert (service.owned("a"), service.phones()["a"]) == (["Early"], "0047")
    assert b"Step" in service.stored()
    assert b"s3cret" not in service.stored()


def test_overtaking_facts_that_kafka_has_dropped_since_are_reported_as_a_gap(service):
    hold_back(service.erase("a"), service.topics.records)
    service.record("a", 3, x="new").fact("a", "Lost")
    log = service.kafka.logs[Partition(service.topics.facts, 0)]
    log.start = log.end
    service.fact("a", "Kept").rebalance()
    service.rerun()
    (letter,) = service.messages(service.topics.dead_letters)
    assert (json.loads(letter.value)["reason"], service.owned("a")) == ("gap", ["Kept"])


def test_the_places_of_what_was_kept_out_do_not_pile_up(service):
    service.erase("a").fact("a", "s3cret")
    service.clock.now += 8 * 24 * 3600
    service.override("a", "s3cret")
    stores = service.stores("entities")
    assert sum(1 for store in stores for _ in store.scan(keys.KEPT_OUT)) == 1


@pytest.mark.parametrize("at_once", [False, True])
def test_a_lift_reopens_the_merged_ids_too(service, at_once):
    service.merge("older", "old")
    erasures = [{"cluster_id": "a", "erased": erased} for erased in (True, False)]
    for items in [erasures] if at_once else zip(erasures):
        service.say("clusters", *items)
    service.record("a", 1, x=1).fact("a", "A").fact("old", "B").fact("older", "C")
    assert (service.owned("a"), service.override("a", "7").phones()["a"]) == (["A", "B", "C"], "7")
    assert_erased(send_all_again(service.erase("a")))


@pytest.mark.parametrize("cluster_id", ["a", "old", "other"])
@pytest.mark.parametrize("deleted", [[1], [1, 2]])
def test_a_row_that_was_deleted_before_the_erasure_stays_out(service, deleted, cluster_id):
    service.delete(*deleted).erase("a").record(cluster_id, 1, 2, x="s3cret")
    assert_erased(send_all_again(service))
    assert service.crosswalk() == {}
    assert service.erase("a", False).record("b", 1, x="back").values()["b"] == {"x": "back"}


def test_so_does_a_row_that_was_truncated_or_never_reached_its_entity():
    config = parse_config(
        {"topics": [{"topic": "crm", "source": "crm", "format": "debezium", "types": {}}]}
    )
    row = {"op": "c", "after": {"id": 1, "cluster_id": "a", "x": "s3cret"}}
    service = Service(None, config, workers=2).say("crm", row).say("crm", {"op": "t"})
    item = {"cluster_id": "a", "record_id": 2, "values": {"x": "s3cret"}}
    service.say("records", [item, item | {"deleted": True}]).erase("a")
    service.record("b", 2, x="s3cret").say("crm", {"op": "c", "after": {"id": 1, "x": "s3cret"}})
    assert_erased(service, others=[])


def test_a_deleted_row_that_the_entity_does_not_list_stays_out_of_its_id(service, monkeypatch):
    monkeypatch.setattr(limits, "DELETED_RECORDS", 0)
    service.delete(1).erase("a").record("a", 1, x="s3cret").record("b", 1, x="s3cret")
    assert_erased(service)
    assert not any(fused for name, fused in service.history()[-1:] if name == "a")


def test_a_deleted_row_that_came_back_elsewhere_is_spared(service):
    service.delete(1, 2).record("b", 1, 2, x=1).delete(2).erase("a")
    assert service.record("b", 2, x=1).fused()["b"]["members_total"] == 2


def test_an_expired_delete_marker_leaves_no_id_with_its_entity():
    service = Service(partitions=2)
    service.workers[0].loop.retention.markers = 100
    service.rebalance()
    assert b"gone" in service.record("a", "gone", 1, x=1).delete("gone").stored()
    service.clock.now += 200
    for _ in range(10):
        service.settle()
    assert b"gone" not in service.stored()


@pytest.mark.parametrize("cluster_id", ["a", "old"])
@pytest.mark.parametrize("in_one_batch", [False, True])
def test_a_row_without_an_id_stays_out_with_a_cell_changed(service, cluster_id, in_one_batch):
    (row,) = rows_without_ids("a", name="s3cret", city="Oslo")
    assert is_content_id(row["record_id"])
    service.say("records", row)
    erasure = {"cluster_id": "a", "erased": True, "records": service.fused()["a"]["members"]}
    service.produce("clusters", json.dumps(erasure).encode())
    if not in_one_batch:
        service.settle()
    service.say("records", *rows_without_ids(cluster_id, name="s3cret", city="Bergen"))
    assert_erased(send_all_again(service))
    service.record("a", 3, x="new").say("records", *rows_without_ids("a", name="s3cret"))
    assert_erased(service, others="az")
    service.erase("a", False).say("records", *rows_without_ids("a", name="Back"))
    assert service.values()["a"] == {"x": "new", "name": "Back"}


def test_a_row_without_an_id_may_take_the_id_of_records_that_had_ids(service):
    service.erase("a").say("records", *rows_without_ids("a", name="New"))
    assert service.values()["a"] == {"name": "New"}


def test_an_erasure_of_format_2_gets_the_same_protection():
    service = Service(partitions=4, workers=2).record("a", 1, 2, x="s3cret").merge("old", "a")
    service.say("records", *rows_without_ids("a", name="s3cret")).delete(2).erase("a")
    service.record("b", 5, x=1).erase("b").record("b", 6, x=1)
    service = as_stored_by_format_2(service).fact("z", "Kept").fact("b", "B")
    send_all_again(service).record("a", 2, x="s3cret")
    assert_erased(service.say("records", *rows_without_ids("a", name="s3cret too")), others="bz")
    assert service.owned("b") == ["B"]
    assert service.erase("a", False).record("a", 1, x=1).fact("old", "A").owned("a") == ["A"]


def test_on_files_a_changed_row_stays_out_and_a_lift_lets_facts_in():
    (erased,) = rows_without_ids("a", name="Ann", city="Oslo")
    rows = [{"cluster_id": "a", "source": "crm", "name": "Ann", "city": "Bergen"}]
    facts = [*fact("a", "A"), {"subject": "a", "relation": "owns", "object": "A", "correct": True}]
    named = {"cluster_id": "a", "records": [{"source": "crm", "record_id": erased["record_id"]}]}
    assert fuse(rows, facts=facts, clusters=[named | {"erased": True}]) == []
    lifted = [{"cluster_id": "a", "erased": erased} for erased in (True, False)]
    assert list(fuse(rows, facts=facts, clusters=lifted)[0].facts) == ["owns"]
