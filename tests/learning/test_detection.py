"""Finding a broken source, on generated customers."""

import json
from copy import deepcopy
from random import Random

import pytest
from msgspec.structs import replace

import stream_fusion
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.formats.record_files.record_file import read_batch
from stream_fusion.learning.training import find_holds
from stream_fusion.library.inputs import inputs_of
from stream_fusion.samples.customers import CHANGING, Customers
from stream_fusion.stream import source_watch
from stream_fusion.stream.source_watch import SourceWatch
from tests.support.driver_faults import Faults
from tests.support.learning import BATCH, EVENT, LearningService, day, hold, precision

pytestmark = pytest.mark.long
HEALTHY = Customers(700, 0)


@pytest.fixture
def customers():
    return deepcopy(HEALTHY)


def found_in(rows, truth=None, config=None):
    config = parse_config(config or {})
    return find_holds(read_batch(inputs_of(rows), config), truth or {}, config)


def shuffled_phones(customers):
    phones = [values["phone"] for values in customers.current.values()]
    customers.rewrite("billing", 0.4, BATCH, lambda _: {"phone": customers.rng.choice(phones)})


FAULTS = {
    "limit": (lambda row: {"limit": row["limit"] + "000"}, "power of ten"),
    "email": (lambda row: {"email": row["email"][:9]}, "cut it short"),
    "town": (lambda row: {"town": row["name"]}, "copied another attribute"),
    "name": (lambda _: {"name": "Ann Berg"}, "one and the same value"),
    "phone": (lambda _: {"phone": ""}, "blanked"),
    "born": (lambda row: {"born": f"{int(row['born'][:4]) - 1}{row['born'][4:]}"}, "times as many"),
}


@pytest.mark.parametrize("attribute", FAULTS)
def test_a_bad_batch_is_found_with_its_period_and_reason(customers, attribute):
    edit, reason = FAULTS[attribute]
    customers.rewrite("crm", 0.3, BATCH, edit)
    for name in CHANGING:
        customers.change(name, 0.05, EVENT + 3, EVENT + 40)
    (found,) = found_in(customers.rows())
    assert (found.source, found.attributes, found.state) == ("crm", (attribute,), "open")
    assert day(EVENT - 0.1) < found.start <= day(EVENT + 0.005)
    assert day(BATCH[1] - 0.005) <= found.end < day(EVENT + 0.3)
    assert reason in found.reason
    assert (found.chance_wrong < 0.1) == (attribute in ("limit", "email", "town"))


def test_a_restored_backup_is_one_hold_on_all_its_attributes(customers):
    first = {row["cluster_id"]: row for row in customers.rows()[::-1] if row["source"] == "billing"}
    customers.rewrite(
        "billing", 1, BATCH, lambda r: {n: first[r["cluster_id"]][n] for n in CHANGING}
    )
    (found,) = found_in(customers.rows())
    assert set(found.attributes) == set(CHANGING)


def test_a_slow_bug_is_found_once_the_others_have_had_their_time(customers):
    customers.change("phone", 0.15, EVENT, EVENT + 110)
    customers.rewrite(
        "billing", 0.4, (EVENT, EVENT + 110), lambda _: {"phone": customers.draw("phone")}
    )
    (found,) = found_in(customers.rows())
    assert day(EVENT - 45) < found.start < day(EVENT + 10) and day(EVENT + 100) < found.end
    assert "followed" in found.reason


def real_bulk_change(customers):
    customers.change("limit", 0.5, *BATCH)


def clean_up(customers):
    customers.rewrite("helpdesk", 1, BATCH, lambda row: customers.truth[row["cluster_id"]])


def new_snapshot(customers):
    customers.rewrite("billing", 1, BATCH, lambda _: {})


def respelling(customers):
    def respell(row):
        name = ", ".join(row["name"].upper().split()[::-1])
        return {"name": name, "email": f"mailto:{row['email']}", "limit": f"{row['limit']}.00"}

    customers.rewrite("billing", 1, BATCH, respell)


def new_code_list(customers):
    codes = {}
    customers.rewrite(
        "billing", 1, BATCH, lambda row: {"town": codes.setdefault(row["town"], f"T{len(codes)}")}
    )


def first_load(customers):
    for name, true in customers.truth.items():
        customers.edit("shop", name, EVENT, true | {"phone": customers.draw("phone")})


def always_alone(customers):
    for first, share in [*((first, 0.03) for first in range(31, EVENT, 5)), (EVENT, 0.5)]:
        customers.rewrite(
            "crm", share, (first, first + 1), lambda _: {"born": customers.draw("born")}
        )


@pytest.mark.parametrize(
    "event",
    [real_bulk_change, clean_up, new_snapshot, respelling, new_code_list, first_load, always_alone],
)
def test_healthy_events_raise_no_alarm(customers, event):
    event(customers)
    assert found_in(customers.rows()) == []


@pytest.mark.parametrize("silent", [("crm",), ("crm", "portal", "helpdesk")])
def test_the_silence_of_a_source_that_is_behind_is_no_evidence(silent):
    rows = Customers(3000, 1).rows()
    kept = [row for row in rows if row["source"] not in silent or row["updated_at"] < "2025-03-20"]
    assert found_in(kept) == []


def test_labels_for_the_changes_prevent_a_hold(customers):
    shuffled_phones(customers)
    changed = {row["cluster_id"]: {"phone": row["phone"]} for row in customers.rows(EVENT)[:10]}
    assert found_in(customers.rows(), changed) == []
    assert found_in(customers.rows(), {name: customers.truth[name] for name in changed}) != []


@pytest.mark.parametrize(
    ("sources", "state"), [(["billing"], "alert"), (["crm", "billing"], "open")]
)
def test_it_only_alerts_where_a_rule_makes_the_source_the_winner(customers, sources, state):
    shuffled_phones(customers)
    config = {"attributes": {"phone": {"rule": "source_priority", "sources": sources}}}
    assert [found.state for found in found_in(customers.rows(), config=config)] == [state]


def test_a_model_keeps_the_holds_that_training_found(customers, tmp_path):
    healthy = stream_fusion.train(customers.rows())
    shuffled_phones(customers)
    stream_fusion.save_model(stream_fusion.train(customers.rows()), tmp_path)

    def right(model):
        values = {r.cluster_id: r.values for r in stream_fusion.fuse(customers.rows(), model)}
        return precision(values, customers, "phone")

    assert right(healthy) < 0.8 and right(tmp_path) > 0.95


def watching(customers, model=None, **options):
    service = LearningService(model, partitions=4, workers=2, learning="watch", **options)
    assert service.send_rows(customers.rows()).wait().holds() == ()
    return service


def test_workers_hold_a_bad_batch_and_repair_the_records(customers):
    service = watching(customers, stream_fusion.train(customers.rows()))
    before = service.values()
    shuffled_phones(customers)
    assert precision(service.send_rows(customers.rows(EVENT)).values(), customers, "phone") < 0.8
    assert service.wait().values() == before
    assert [(found.source, found.attributes) for found in service.holds()] == [
        ("billing", ("phone",))
    ]


def test_a_hold_grows_with_its_fault_and_ends_when_the_source_recovers(customers):
    service = watching(customers)
    for start in EVENT, EVENT + 1:
        customers.rewrite("crm", 0.3, (start, start + 1), FAULTS["limit"][0])
        (found,) = service.send_rows(customers.rows(start)).wait().holds()
    assert found.start < day(EVENT + 0.01) and found.end > day(EVENT + 2)
    customers.change("limit", 0.1, EVENT + 2.1, EVENT + 3)
    (found,) = service.send_rows(customers.rows(EVENT + 2)).wait().holds()
    assert found.end < day(EVENT + 2.5)


def test_a_real_bulk_change_is_released_when_others_follow(customers):
    service = watching(customers)
    real_bulk_change(customers)
    rows = customers.rows(EVENT)
    service.send_rows([row for row in rows if row["source"] == "billing"]).wait()
    assert [found.state for found in service.holds()] == ["open"]
    service.send_rows([row for row in rows if row["source"] != "billing"]).wait()
    assert [found.state for found in service.holds()] == ["released"]
    assert "held" not in str(service.fused())


def test_stewards_overrides_release_a_hold(customers):
    service = watching(customers)
    shuffled_phones(customers)
    service.send_rows(rows := customers.rows(EVENT)).wait()
    cells = (
        {"cluster_id": r["cluster_id"], "attribute": "phone", "value": r["phone"]} for r in rows
    )
    service.say("overrides", list(cells)[:8]).wait()
    assert [found.state for found in service.holds()] == ["released"]


def test_what_a_person_has_released_is_not_held_again(customers):
    service = watching(customers)
    shuffled_phones(customers)
    (found,) = service.send_rows(customers.rows(EVENT)).wait().holds()
    service.decide(released := replace(found, state="released"))
    service.rebalance()
    assert service.wait().holds() == (released,)


def test_the_service_does_not_release_what_a_person_has_kept(customers):
    service = watching(customers)
    real_bulk_change(customers)
    rows = customers.rows(EVENT)
    (found,) = service.send_rows([row for row in rows if row["source"] == "billing"]).wait().holds()
    service.decide(kept := found.decided("kept"))
    service.send_rows([row for row in rows if row["source"] != "billing"]).wait()
    assert service.holds() == (kept,)


def test_with_learning_off_only_a_persons_holds_are_left(customers):
    service = watching(customers).decide(hold())
    shuffled_phones(customers)
    assert len(service.send_rows(customers.rows(EVENT)).wait().holds()) == 2
    service.learning = "off"
    service.restart()
    assert service.wait().holds() == (hold(),)


def test_a_fault_is_found_despite_crashes(customers):
    service = watching(customers)
    before = service.values()
    shuffled_phones(customers)
    service.send_rows(customers.rows(EVENT))
    faults = Faults(service, Random(0), 0.002)
    for _ in range(150):
        faults.turn()
    faults.end()
    assert faults.counts and service.wait().values() == before


def test_a_worker_that_never_catches_up_finds_a_burst_all_the_same(customers, monkeypatch):
    real = SourceWatch.work
    monkeypatch.setattr(SourceWatch, "work", lambda watch, is_idle, _: real(watch, is_idle, True))
    service = watching(customers)
    customers.rewrite("crm", 0.3, BATCH, FAULTS["born"][0])
    assert len(service.send_rows(customers.rows(EVENT)).wait(8).holds()) == 1


def test_workers_find_a_slow_bug(customers):
    service = watching(customers)
    customers.change("phone", 0.15, EVENT, EVENT + 110)
    days = EVENT, EVENT + 110
    customers.rewrite("billing", 0.4, days, lambda _: {"phone": customers.draw("phone")})
    (found,) = service.send_rows(customers.rows(EVENT)).wait().holds()
    assert "followed" in found.reason


@pytest.mark.parametrize("attribute", ["born", "limit"])
@pytest.mark.parametrize("pause", [20, 200])
def test_a_source_that_breaks_twice_gets_a_hold_for_each_time(customers, attribute, pause):
    second, edit = EVENT + pause, FAULTS[attribute][0]
    customers.rewrite("billing", 0.12, BATCH, edit)
    customers.change(attribute, pause / 250, EVENT + 1, second - 2)
    customers.rewrite("billing", 0.35, (second, second + 0.2), edit)
    one, other = sorted(found_in(customers.rows()), key=lambda found: found.start)
    assert one.start < day(EVENT + 0.02) and day(EVENT + 0.18) < one.end < day(EVENT + 1)
    assert day(second - 1) < other.start < day(second + 0.02) < other.end


def test_a_fault_that_goes_on_is_held_without_what_a_person_has_released(customers):
    service = watching(customers)
    customers.rewrite("crm", 0.15, BATCH, FAULTS["limit"][0])
    (found,) = service.send_rows(customers.rows(EVENT)).wait().holds()
    service.decide(released := replace(found, state="released"))
    customers.rewrite("crm", 0.5, (EVENT + 1, EVENT + 1.2), FAULTS["limit"][0])
    (new,) = set(service.send_rows(customers.rows(EVENT + 1)).wait().holds()) - {released}
    assert released.end < new.start < day(EVENT + 1.01) and new.state == "open"


def with_names_as_towns(customers):
    """Return a service with a kept hold on all of one source's towns.

    It has seen no earlier changes, so only a pattern can show a fault.
    """
    latest = {(row["source"], row["cluster_id"]): row for row in customers.rows()}
    service = LearningService(learning="watch").send_rows(list(latest.values())).wait()
    customers.rewrite("crm", 1, BATCH, FAULTS["town"][0])
    (found,) = service.send_rows(customers.rows(EVENT)).wait().holds()
    return service.decide(found.decided("kept")).wait()


def test_a_source_that_replaces_held_values_with_other_bad_ones_is_held_again(customers):
    service = with_names_as_towns(customers)
    (kept,) = service.holds()
    customers.rewrite(
        "crm", 1, (EVENT + 2, EVENT + 2.2), lambda row: {"town": f"Ref {row['cluster_id']}"}
    )
    (new,) = set(service.send_rows(customers.rows(EVENT + 2)).wait().holds()) - {kept}
    assert new.state == "open"
    assert not any(
        values.get("town", "").startswith("Ref ") for values in service.values().values()
    )


def test_a_repair_of_held_values_is_not_held(customers):
    service = with_names_as_towns(customers)
    holds, days = service.holds(), (EVENT + 2, EVENT + 2.2)
    customers.rewrite("crm", 1, days, lambda r: {"town": customers.truth[r["cluster_id"]]["town"]})
    assert service.send_rows(customers.rows(EVENT + 2)).wait().holds() == holds


def test_a_fault_is_held_when_it_outlasts_a_persons_hold(customers):
    made = hold("crm", EVENT - 1, EVENT + 0.14, ["limit"])
    service = watching(customers).decide(made)
    customers.rewrite("crm", 0.5, BATCH, FAULTS["limit"][0])
    (new,) = set(service.send_rows(customers.rows(EVENT)).wait().holds()) - {made}
    assert new.start == made.end + 1 and new.end > day(BATCH[1])


def test_a_fault_in_the_search_does_not_stop_the_worker(customers, monkeypatch, caplog):
    monkeypatch.setattr(source_watch, "revised_holds", lambda *_, **__: float("s3cret"))
    assert len(watching(customers).values()) > 600
    assert "ended with ValueError" in caplog.text and "s3cret" not in caplog.text


def test_of_very_many_sources_those_with_the_most_changes_are_watched(customers, monkeypatch):
    monkeypatch.setattr(source_watch, "_MOST_SERIES", 3)
    service = watching(customers)
    customers.rewrite("crm", 0.3, BATCH, FAULTS["limit"][0])
    assert len(service.send_rows(customers.rows(EVENT)).wait().holds()) == 1
    reports = [m.value for m in service.messages(service.topics.watch) if m.key.endswith(b"null]")]
    assert max(len(json.loads(report)["series"]) for report in reports) == 3
