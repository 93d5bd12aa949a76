"""What a hold does to fused records, on the stream and in files."""

import json
from random import Random

import pytest
from msgspec.structs import replace

import stream_fusion
from stream_fusion.core import limits
from stream_fusion.core.json_codec import encode
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.formats.files.hold_files import hold_row
from stream_fusion.samples.customers import time_of
from tests.support.driver_faults import Faults
from tests.support.learning import LearningService, as_item, hold


def row(source, when, cluster_id="a", **values):
    ids = {"cluster_id": cluster_id, "source": source, "record_id": cluster_id}
    return ids | {"updated_at": time_of(when)} | values


def from_file(rows, *holds, **options):
    fused = stream_fusion.fuse(rows, holds=[hold_row(made) for made in holds], **options)
    return {record.cluster_id: json.loads(encode(record)) for record in fused}


def from_both(rows, *holds, config=None):
    """Return the fused records, which the stream and the file must agree on."""
    service = LearningService(None, parse_config(config or {})).send_rows(rows)
    for made in holds:
        service.decide(made)
    assert service.fused() == from_file(rows, *holds, config=config)
    return service.fused()


BAD_LOAD = [row("crm", 1, x="Rome"), row("erp", 2, x="Oslo"), row("erp", 15, x="s3cret")]


@pytest.mark.parametrize("order", [1, -1])
def test_a_record_counts_with_the_value_that_it_had_before(order):
    rows = [row("web", 1, x="Oslo"), *BAD_LOAD][::order]
    cell = from_both(rows, hold())["a"]["evidence"]["x"]
    assert {record["source"] for record in cell["records"]} == {"erp", "web"}
    assert (cell["hold"], cell["alternatives_total"]) == ("h1", 2)
    assert [other["value"] for other in cell["alternatives"] if other.get("held")] == ["s3cret"]
    never_sent = from_file([r for r in rows if r["x"] != "s3cret"])["a"]["evidence"]["x"]
    unheld = from_file(rows)["a"]["evidence"]["x"]
    assert cell["confidence"] == pytest.approx(
        0.75 * never_sent["confidence"] + 0.25 * unheld["confidence"], abs=1e-3
    )


@pytest.mark.parametrize(
    "made", [hold("crm"), hold(end=14), hold(start=16), hold(attributes=["y"]), hold(state="alert")]
)
def test_other_changes_are_left_alone(made):
    assert from_both(BAD_LOAD, made) == from_file(BAD_LOAD)


def test_names_match_in_any_spelling_and_a_hold_may_have_no_end():
    rows = [row("erp", 2, Zip_Code="1"), row("erp", 400, Zip_Code="2")]
    fused = from_both(rows, hold("ERP", end=None, attributes=["zip code"]))
    assert fused["a"]["values"] == {"Zip_Code": "1"}


@pytest.mark.parametrize(("other", "expected"), [("Oslo", "Oslo"), ("N/A", "new"), (None, "new")])
def test_a_value_with_no_earlier_one_loses_to_any_other_claim(other, expected):
    rows = [row("crm", 1, x=other, y=1), row("erp", 15, x="new")]
    config = {"attributes": {"x": {"rule": "newest"}}}
    fused = from_both(rows, hold(), config=config)["a"]
    assert (fused["values"]["x"], fused["evidence"]["x"]["hold"]) == (expected, "h1")


@pytest.mark.parametrize("order", [1, -1])
def test_a_load_that_respells_an_attributes_name_can_be_undone(order):
    rows = [row("erp", 2, city="Oslo", zip="1"), row("erp", 15, City="Rome", ZIP="1")][::order]
    service = LearningService(None, parse_config({"attributes": {"city": {}, "zip": {}}}))
    fused = service.send_rows(rows).decide(hold()).fused()["a"]
    assert fused["values"] == {"city": "Oslo", "zip": "1"}
    assert "hold" not in fused["evidence"]["zip"]


def test_a_holds_file_keeps_a_name_with_a_comma():
    rows = [row("erp", when, **{'Size, 5" box': size}) for when, size in [(2, "S"), (15, "XL")]]
    assert from_both(rows, hold(attributes=['Size, 5" box']))["a"]["values"] == {
        'Size, 5" box': "S"
    }


def test_a_blanked_value_returns():
    fused = from_both([row("erp", 2, x="Oslo", y=1), row("erp", 15, y=1)], hold())["a"]
    assert fused["values"] == {"x": "Oslo", "y": 1}
    assert fused["evidence"]["x"]["alternatives"] == [
        {"value": None, "confidence": 0.25, "held": True}
    ]


def test_a_record_that_changes_again_and_again_keeps_its_good_value():
    flapping = [row("erp", 11 + n / 10, x=f"bad {n}") for n in range(3 * limits.EARLIER_VALUES)]
    assert from_both([row("erp", 2, x="Oslo"), *flapping], hold())["a"]["values"] == {"x": "Oslo"}


def test_a_change_after_the_period_counts_but_sending_a_held_value_again_does_not():
    rows = [row("erp", 2, x="A", y="A"), row("erp", 15, x="B", y="B"), row("erp", 30, x="C", y="B")]
    assert from_both(rows, hold())["a"]["values"] == {"x": "C", "y": "A"}


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("order", ["oldest first", "newest first", "any"])
def test_holding_all_from_a_time_gives_the_values_of_that_time(seed, order):
    """In any order, a late change cannot be placed among several that gave one value."""
    rng = Random(seed)
    values = rng.sample("ABCDEFG", 7) if order == "any" else rng.choices("ABC", k=7)
    rows = [row("erp", when, x=value) for when, value in enumerate(values)]
    ordered = {"oldest first": rows, "newest first": rows[::-1], "any": rng.sample(rows, 7)}[order]
    start = rng.randrange(6)
    fused = from_file(ordered, hold(start=start + 0.5, end=None))
    assert fused["a"]["values"] == {"x": values[start]}


def test_a_kept_hold_sets_changes_aside_without_doubt():
    rows = [row("web", 1, x="Oslo"), *BAD_LOAD]
    cell = from_both(rows, hold().decided("kept"))["a"]["evidence"]["x"]
    never_sent = from_file([r for r in rows if r["x"] != "s3cret"])["a"]["evidence"]["x"]
    assert (cell["hold"], cell["confidence"]) == ("h1", never_sent["confidence"])


def test_a_release_brings_the_changes_back():
    service = LearningService().send_rows(BAD_LOAD[1:])
    before = service.fused()
    assert service.decide(hold()).values() == {"a": {"x": "Oslo"}}
    assert service.decide(hold(state="released")).fused() == before


def test_a_hold_emits_only_the_entities_that_it_concerns():
    service = LearningService().send_rows([*BAD_LOAD, row("erp", 1, "b", x=1)])
    emitted = len(service.history())
    assert [name for name, _ in service.decide(hold()).history()[emitted:]] == ["a"]


def test_an_override_does_not_lapse_because_of_a_hold():
    service = LearningService().send_rows(BAD_LOAD)
    override = {"cluster_id": "a", "attribute": "x", "value": "Bern"}
    service.say("overrides", override | {"source_values": ["Rome", "s3cret"]})
    assert service.decide(hold()).values() == {"a": {"x": "Bern"}}
    assert service.send_rows([row("crm", 50, x="Lima")]).values() != {"a": {"x": "Bern"}}


REPLACED = [row("erp", 1, x="s3cret", y=1), row("erp", 15, x="Oslo", y=1)]


def test_an_earlier_value_is_not_published_without_a_hold():
    service = LearningService().send_rows(REPLACED)
    assert b"s3cret" in service.stored()
    assert "s3cret" not in str(service.fused())


@pytest.mark.parametrize("how", ["delete", "erase", "ignore", "expire"])
@pytest.mark.parametrize("current", ["Oslo", None])
def test_earlier_values_go(how, current):
    service = LearningService().send_rows([REPLACED[0], REPLACED[1] | {"x": current}])
    if how == "delete":
        service.say("records", {"source": "erp", "record_id": "a", "deleted": True})
    elif how == "erase":
        service.erase("a")
    elif how == "ignore":
        service.restart(None, parse_config({"attributes": {"x": {"ignore": True}}}))
    else:
        expiring_after(service, 100).wait(25)
    assert b"s3cret" not in service.stored()


@pytest.mark.parametrize("order", ["01230", "3210", "0312", "2130"])
def test_a_late_change_does_not_bring_back_a_value_from_before_a_delete(order):
    deleted = {"source": "erp", "record_id": "a", "deleted": True, "updated_at": time_of(5)}
    first, *later = (
        as_item(row("erp", at, x=x)) for at, x in [(1, "s3cret"), (12, "A"), (14, "B")]
    )
    items = first, deleted, *later
    service = LearningService().say("records", *(items[int(place)] for place in order))
    assert service.decide(hold()).values() == {"a": {"x": "B"}}
    assert b"s3cret" not in service.stored()


def test_a_late_value_between_two_blanks_is_held_as_in_a_file():
    rows = [row("erp", 5, x="", y=1), row("erp", 16, x="", y=1), row("erp", 12, x="late", y=1)]
    fused = from_both([row("crm", 1, x="Oslo"), *rows], hold())
    assert fused["a"]["evidence"]["x"]["hold"] == "h1"


def test_the_stream_and_a_file_agree_on_histories_with_blanks_deletes_and_late_changes():
    chance, rows = Random(0), []
    for name in map(str, range(400)):
        rows.append(row("crm", 1, name, x="A"))
        for when in chance.sample(range(1, 25), chance.randint(2, 6)):
            values = chance.choice([{"x": "A"}, {"x": "B"}, {"x": ""}, {"x": None}, {}])
            change = {"deleted": True} if chance.random() < 0.15 else values | {"y": 1}
            rows.append(row("erp", when, name, **change))
    from_both(rows, hold())


def test_a_hold_brings_back_nothing_that_a_source_is_ignored_for():
    rows = [row("erp", 1, x="s3cret", y=1), row("erp", 15, y=1), row("crm", 1, x="Oslo")]
    config = {"sources": {"erp": {"ignore": ["x"]}}}
    assert "s3cret" not in str(from_both(rows, hold(), config=config))


def expiring_after(service, seconds):
    service.workers[0].loop.retention.values = seconds
    service.rebalance()
    return service


def test_an_earlier_value_stays_for_its_retention_and_while_a_hold_needs_it():
    service = expiring_after(LearningService().send_rows(REPLACED), 100).wait(15)
    assert service.decide(hold()).wait(30).values()["a"]["x"] == "s3cret"
    assert b"s3cret" not in service.decide(hold(state="released")).wait(5).stored()


@pytest.mark.parametrize("seed", range(12))
def test_holds_are_exact_across_workers_and_faults(seed):
    rng, service = Random(seed), LearningService(partitions=3, workers=2)
    rows = [
        row(rng.choice(["erp", "crm"]), when, rng.choice("abcd"), x=rng.choice("PQR"))
        for when in range(1, 25)
    ]
    first, second = hold(), replace(hold("crm", 5, 12), id="h2")
    decisions = {6: first, 12: second, 18: replace(first, state=rng.choice(["open", "released"]))}
    faults = Faults(service, rng, 0.02)
    for place, given in enumerate(rows):
        service.produce("records", encode(as_item(given)))
        if place in decisions:
            service.append_only(decisions[place])
        for _ in range(rng.randrange(8)):
            faults.turn()
    faults.end()
    assert service.wait().fused() == from_file(rows, second, decisions[18])
