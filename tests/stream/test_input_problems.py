"""Input that is usable but may give wrong results shows in the gauge `input_problems`."""

import pytest
from confluent_kafka.schema_registry import Rule, RuleKind, RuleMode, RuleSet, Schema
from prometheus_client import CollectorRegistry

from stream_fusion.core.config import Config
from stream_fusion.core.json_codec import encode
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.formats.registry.wire import framed
from stream_fusion.formats.user_topics import input_problems
from stream_fusion.stream.driver import Driver
from stream_fusion.worker.health import Health
from stream_fusion.worker.metrics import Metrics
from tests.support.connector_events import event, with_default
from tests.support.registry_topic import Topic, record

NOW = 1_700_000_000


class Service:
    def __init__(self, **topic):
        config = parse_config({"topics": [{"topic": "t", "source": "crm", "types": {}} | topic]})
        self.driver, self.registry = Driver(config=config), CollectorRegistry()
        self.driver.clock.now = NOW
        self.metrics = Metrics(self.registry, Health(60), Config(), None)
        self.driver.workers[0].committed = self.metrics.committed

    def problems_after(self, *messages, topic="t", key=None):
        for message in messages:
            self.driver.produce(topic, message and encode(message), key and encode(key))
            self.driver.settle()
        assert not self.driver.messages(self.driver.topics.dead_letters)
        intake = self.driver.topology.intake
        intake.own_decoders[0].checks.report()
        self.metrics.show_problems(intake)
        (gauge,) = (m for m in self.registry.collect() if m.name.endswith("input_problems"))
        return {sample.labels["problem"] for sample in gauge.samples if sample.value}


def insert_at(lsn):
    message = event(x="a")
    return message | {"source": message["source"] | {"lsn": lsn, "ts_ms": NOW * 1000 + lsn}}


@pytest.mark.parametrize(
    ("events", "problems"),
    [
        ([event(city="Oslo")], set()),
        ([with_default(event(status="new"))], {"default_for_null"}),
        ([event(sums=[1.5, 2]), event("u", sums=None)], {"array_lost"}),
        ([with_default(event(term="P30DT10H30M"))], {"interval_in_days"}),
        ([with_default(event(a="P0Y1M0DT0H0M0S", b="P2DT3.5S", car="P100D"))], set()),
        ([insert_at(1), insert_at(2)], {"truncate_skipped"}),
    ],
)
def test_a_connectors_wrong_setting_is_a_problem(events, problems):
    assert Service(format="debezium").problems_after(*events) == problems


def test_a_key_that_is_not_the_id_is_a_problem_only_from_a_connector():
    found = Service(format="debezium").problems_after(event(x="a"), key={"pk": 7})
    assert found == {"key_is_not_record_id"}
    assert not Service(format="debezium").problems_after(event(x="a"), key={"id": 1})
    assert not Service().problems_after({"id": 1, "x": "a"}, key={"shard": 7})


def test_a_tombstone_is_a_problem_if_the_keys_are_not_ids():
    service = Service()
    assert not service.problems_after({"id": 1, "x": "a"}, key=7)
    assert service.problems_after(None, key=7) == {"key_is_not_record_id"}


def test_a_suspicion_ends_when_a_message_rules_it_out():
    service = Service(attributes={"city": "town"})
    assert service.problems_after({"id": 1}) == {"field_missing"}
    assert not service.problems_after({"id": 2, "town": "Oslo"})


def test_a_time_ahead_of_kafkas_is_a_problem_for_a_day(monkeypatch):
    def dated(seconds):
        return {"cluster_id": "c", "record_id": 1, "updated_at": NOW + seconds, "values": {"x": 1}}

    service = Service()
    assert not service.problems_after(dated(-7200), dated(60), topic="records")
    assert service.problems_after(dated(3600), topic="records") == {"time_ahead"}
    tomorrow = input_problems.monotonic() + input_problems.SHOWN_SECONDS + 1
    monkeypatch.setattr(input_problems, "monotonic", lambda: tomorrow)
    assert not service.problems_after()


@pytest.mark.parametrize(("kind", "count"), [("ENCRYPT", 1), ("CEL", 0)])
def test_a_schema_that_encrypts_fields_is_a_problem(kind, count):
    topic, mode = Topic("avro"), RuleMode.WRITEREAD
    rule = Rule("r", "", RuleKind.TRANSFORM, mode, kind, ["PII"], None, None, None, None, False)
    schema = Schema(encode(record(id="int")).decode(), "AVRO", [], None, RuleSet(None, [rule]))
    topic.decode(framed(topic.client.register_schema("t", schema), b"\x02"))
    assert list(topic.decoder.problems.current()) == [("t", "encrypted_fields")] * count
