"""When the service trains, and when it leaves its model alone."""

import pytest
from msgspec.structs import asdict, replace

from stream_fusion.learning.retraining import TrainingSchedule, occasion_to_train
from stream_fusion.learning.service_models import (
    Census,
    HoldRevision,
    Publication,
    Rollback,
    ServiceModels,
    TrainingData,
)
from tests.support.learning import day, hold

DATA = Census(1000, 400, 0, {"erp": 900, "crm": 800}, {"city": 1000})


def trained(*events, **details):
    service, data = (
        ServiceModels(),
        TrainingData(**asdict(DATA), latest={"erp": day(15)}, **details),
    )
    for event in Publication("record", "m1", "d", 1, 0, "trained", trained_on=data), *events:
        service.apply(event)
    return service


def reason(service, is_settled=True, mode=None, **changes):
    occasion = occasion_to_train(replace(DATA, **changes), is_settled, service, mode)
    return occasion and occasion.reason


def test_the_first_model_takes_a_few_hundred_conflicts():
    assert "400 entities have conflicts" in reason(ServiceModels())
    assert not reason(ServiceModels(), conflicting=100)
    assert not reason(ServiceModels(), mode="off")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"records": DATA.records | {"shop": 300}}, "source 'shop' is new"),
        ({"attributes": {"City": 1000, "zip": 300}}, "attribute 'zip' is new"),
        ({"entities": 3000}, "entities have grown"),
        ({"following": 200}, "changes that follow"),
        ({"labels": 25}, "added 25 labels"),
    ],
)
def test_news_in_the_data_is_an_occasion(changes, expected):
    assert expected in reason(trained(), **changes)


def test_ordinary_growth_is_no_occasion_unless_it_completes_a_load():
    more = {"entities": 1500, "labels": 5, "records": DATA.records | {"stray": 3}}
    assert not reason(trained(), **more)
    assert not reason(trained(is_settled=False), is_settled=False, **more)
    assert "still arriving" in reason(trained(is_settled=False), **more)


def test_a_hold_is_an_occasion_only_if_the_model_learnt_from_its_changes():
    def made(**details):
        return HoldRevision(hold(**details), by_person=True)

    assert "h1 holds" in reason(trained(made()))
    assert not reason(trained(made(start=16)))
    assert not reason(trained(made(end=40), holds=(hold(),)))
    assert not reason(trained(made(state="released")))


def test_after_a_rollback_it_takes_other_data_to_train_again():
    service = trained(Rollback("record", "m1", 0), HoldRevision(hold(), by_person=True))
    assert not reason(service)
    assert reason(service, entities=3000)


def first_due(schedule, census_at, start=0):
    times = range(start, start + 500)
    return next(now for now in times if schedule.is_due(now, census_at(now), ServiceModels(), None))


def test_training_waits_for_a_load_to_settle_but_not_for_ever():
    def loading_until(end):
        return lambda now: replace(DATA, entities=1000 * (1 + min(now, end)))

    assert 10 < first_due(short := TrainingSchedule(), loading_until(10)) < 20
    assert 20 < first_due(long := TrainingSchedule(), loading_until(400)) < 60
    assert short.is_settled and not long.is_settled


def test_each_failure_doubles_the_pause():
    schedule = TrainingSchedule()
    assert [schedule.ended(0, has_failed=True) for _ in range(3)] == [30, 60, 120]
    assert first_due(schedule, lambda _: DATA) == 120


def test_a_proposal_after_a_rollback_does_not_make_it_train_again_and_again():
    data = TrainingData(**asdict(DATA))
    again = Publication("record", "m1", "d", 1, 0, "trained", is_proposal=True, trained_on=data)
    assert not reason(trained(Rollback("record", "m1", 0), again))
