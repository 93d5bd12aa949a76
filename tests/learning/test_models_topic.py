"""Models that live in the service, on the driver."""

import json
from dataclasses import replace
from random import Random

import pytest

import stream_fusion
from stream_fusion.core.errors import FusionError
from stream_fusion.core.json_codec import encode
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.learning.service_models import NewColumns, Rollback
from stream_fusion.samples.customers import Customers
from stream_fusion.stream import models_topic
from stream_fusion.stream.ports import Outgoing, Partition
from tests.support.driver_faults import Faults
from tests.support.learning import LearningService, hold

ROWS = Customers(60, 0).rows()


@pytest.fixture(scope="module")
def models():
    """The second lacks an attribute."""
    fewer = [
        {name: row[name] for name in row if name != "limit"} for row in Customers(90, 2).rows()
    ]
    return stream_fusion.train(Customers(150, 1).rows()), stream_fusion.train(fewer)


def fused_by(model):
    return {r.cluster_id: json.loads(encode(r)) for r in stream_fusion.fuse(ROWS, model)}


def largest_move(one, other):
    cells = one["evidence"].items()
    return max(
        abs(cell["confidence"] - other["evidence"][name]["confidence"]) for name, cell in cells
    )


def assert_fused_by(service, model):
    for name, expected in fused_by(model).items():
        assert service.fused()[name]["values"] == expected["values"]
        assert largest_move(service.fused()[name], expected) <= 0.05


def in_use(service):
    (name,) = {getattr(w.loop.topology.models.records, "id", None) for w in service.workers}
    return name


def test_a_swap_emits_only_the_entities_that_change(models):
    service = LearningService(models[0], workers=2).send_rows(ROWS)
    before, emitted = fused_by(models[0]), len(service.history())
    changed = {
        name
        for name, after in fused_by(models[1]).items()
        if after["values"] != before[name]["values"] or largest_move(after, before[name]) > 0.05
    }
    assert 0 < len(changed) < len(before)
    assert sorted(name for name, _ in service.publish(models[1]).history()[emitted:]) == sorted(
        changed
    )
    assert_fused_by(service, models[1])


def test_a_new_config_emits_all_that_differs_at_all(models):
    service = LearningService(models[0]).send_rows(ROWS)
    service.restart(None, parse_config({"sources": {"helpdesk": {"ignore": ["born"]}}}))
    assert len({fused["model"] for fused in service.wait(1).fused().values()}) == 1


def test_a_restart_keeps_the_services_model_unless_it_is_given_another(models):
    service = LearningService(models[0]).publish(models[1])
    for given, expected in (None, 1), (models[0], 1), (models[1], 1), (models[0], 0):
        service.restart(given)
        assert in_use(service) == models[expected].id


def test_rollbacks_go_back_one_model_each(models):
    service = LearningService().send_rows(ROWS).publish(models[0]).publish(models[1])
    for withdrawn, expected in (1, models[0]), (1, models[0]), (0, None):
        service.append(service.models_topic.messages([Rollback("record", models[withdrawn].id, 0)]))
        assert_fused_by(service, expected)


def test_a_model_that_was_trained_against_another_one_is_only_proposed(models):
    service = LearningService().publish(models[0]).publish(models[1], "trained", replaces="")
    assert in_use(service) == models[0].id
    assert in_use(service.publish(models[1], "trained", replaces=models[0].id)) == models[1].id


def test_a_model_in_many_parts_survives_compaction_and_stray_messages(models, monkeypatch):
    monkeypatch.setattr(models_topic, "_PART_BYTES", 1000)
    monkeypatch.setattr(models_topic, "KEPT_MODELS", 1)
    service = LearningService().publish(replace(models[0], holds=(hold(),)))
    first = service.models_topic.state.current("record")
    service.append([Outgoing(service.topics.models, b"oops", b"key", 0)])
    for model in models[1], models[0], models[1]:
        service.publish(model)
    service.kafka.logs[Partition(service.topics.models, 0)].compact()
    service.restart()
    assert (in_use(service), service.holds()) == (models[1].id, (hold(),))
    assert first.parts > 5 and not service.models_topic.has_bytes(first)


def test_a_model_that_does_not_suit_the_config_is_not_used(models, caplog):
    config = parse_config({"constraints": ["phone -> town"]})
    service = LearningService(None, config).send_rows(ROWS).publish(models[0])
    assert in_use(service) is None and "cannot be used" in caplog.text
    with pytest.raises(FusionError, match="models rollback"):
        service.restart(None, config)


def golden_columns(service):
    latest = {m.key: m.value for m in service.messages(service.topics.golden)}
    schemas = (json.loads(value)["schema"]["fields"] for value in latest.values())
    return {tuple((field["field"], field["type"]) for field in fields) for fields in schemas}


def test_an_empty_golden_section_waits_for_the_first_model_and_keeps_its_columns(models):
    config = parse_config({"golden": {}})
    service = LearningService(None, config, workers=2).send_rows(ROWS)
    assert golden_columns(service) == set()
    (columns,) = golden_columns(service.publish(models[0]))
    assert ("limit", "double") in columns
    service.publish(models[1]).restart(None, config)
    assert golden_columns(service.wait(1)) == {columns}
    (fewer,) = golden_columns(service.append(service.models_topic.messages([NewColumns()])))
    assert set(columns) - set(fewer) == {("limit", "double")}


@pytest.mark.long
@pytest.mark.parametrize("seed", range(6))
def test_swaps_are_exact_across_workers_and_faults(models, seed):
    service = LearningService(partitions=3, workers=2).send_rows(ROWS)
    faults = Faults(service, Random(seed), 0.005)
    for model in *models, models[0]:
        for message in service.models_topic.messages_to_publish(model, "published", 0, ""):
            service.kafka.append(message, 0)
        for _ in range(faults.chance.randrange(40)):
            faults.turn()
    faults.end()
    assert_fused_by(service.wait(), models[0])
