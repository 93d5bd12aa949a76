"""What the workers make of deleted topics, expired offsets and a changed config."""

import json
from dataclasses import replace

import pytest

from stream_fusion.core.errors import FusionError
from stream_fusion.core.json_codec import encode
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.stream.driver import Driver, Worker
from stream_fusion.stream.memory import Log
from stream_fusion.stream.ports import Partition
from tests.support.stream import Stream

CRM = {"topics": [{"topic": "crm", "source": "crm"}]}
PAY_AS_SALARY = {"topics": [CRM["topics"][0] | {"attributes": {"salary": "pay", "x": "x"}}]}
SALARY = {"attributes": {"salary": {"ignore": True}}}


def restart(driver, config, **options):
    topology = driver.topology_of(None, parse_config(config), None)
    for worker in driver.workers:
        worker.restart(topology, **options)
    driver.rebalance()
    driver.settle()


def make_anew(driver, topic):
    for number in range(driver.layout.partitions):
        driver.kafka.logs[Partition(topic, number)] = Log()
    driver.layout = replace(driver.layout, ids=driver.layout.ids | {topic: "new"})


def test_a_gap_is_reported_after_the_groups_offsets_have_expired():
    driver = Stream(None, parse_config(CRM))
    for number in range(5):
        driver.produce("crm", encode({"id": number, "cluster_id": f"c{number}", "x": 1}))
        if number == 1:
            driver.settle()
    driver.kafka.commits.clear()
    driver.kafka.logs[Partition("crm", 0)].start = 4
    restart(driver, CRM)
    (letter,) = (json.loads(each.value) for each in driver.messages(driver.topics.dead_letters))
    assert (letter["reason"], letter["offset"], letter["last_offset"]) == ("gap", 2, 3)
    assert driver.values().keys() == {"c0", "c1", "c4"}


def test_changelogs_that_were_emptied_are_refused():
    driver = Stream()
    driver.workers[0].tables.tables.clear()
    for topic in driver.topics.changelogs.values():
        make_anew(driver, topic)
    driver.clock.now += 60
    with pytest.raises(FusionError, match=r"changelog was deleted or emptied.*last copy"):
        restart(driver, {})


def test_a_changelog_that_is_made_anew_under_a_worker_leaves_it_its_tables():
    driver = Stream(partitions=1)
    driver.produce("records", b'{"cluster_id": "a", "record_id": 1, "values": {"x": "kept"}}')
    driver.settle()
    make_anew(driver, topic := driver.topics.changelogs["entities"])
    driver.kafka.topic_ids[topic] += 1
    driver.rebalance()
    with pytest.raises(FusionError, match="--from-data-dir"):
        driver.settle()
    assert b"kept" in b"".join(driver.workers[0].tables.open(Partition(topic, 0)).entries.values())


def test_a_changelog_that_kafka_has_emptied_leaves_a_worker_its_tables():
    driver = Stream(partitions=1)
    driver.produce("records", b'{"cluster_id": "a", "record_id": 1, "values": {"x": "kept"}}')
    driver.settle()
    log = driver.kafka.logs[changelog := Partition(driver.topics.changelogs["entities"], 0)]
    log.start, log.entries = log.end, {}
    driver.rebalance()
    with pytest.raises(FusionError, match="deleted or emptied"):
        driver.settle()
    assert b"kept" in b"".join(driver.workers[0].tables.open(changelog).entries.values())


def test_a_partition_that_is_added_to_a_feed_is_refused():
    driver = Stream(partitions=2)
    driver.rebalance({driver.workers[0]: range(3)})
    with pytest.raises(FusionError, match=r"partition was added.*backup.*restore"):
        driver.settle()


def test_deleted_tallies_are_published_again():
    def facts(first, last):
        return [
            {"extractor": name, "subject": f"s{n}", "relation": "in", "object": f"o{n + wrong}"}
            for n in range(first, last)
            for name, wrong in [("a", 0), ("b", 0), ("c", n % 2 * 100)]
        ]

    whole, broken = Stream(workers=2), Stream(workers=2)
    for stream in whole, broken:
        stream.produce("facts", encode(facts(0, 30)))
        stream.rerun()
        if stream is broken:
            make_anew(stream, stream.topics.tallies)
            stream.restart()
        stream.produce("facts", encode(facts(30, 31)))
        stream.rerun()
    assert broken.rerun_once() == whole.rerun_once()
    assert broken.fused() == whole.fused()


@pytest.mark.parametrize(
    ("before", "after", "refusal"),
    [
        (SALARY, {}, "run without a config, and stop ignoring the attribute 'salary'"),
        ({"real_ids": ["NA"]}, {}, "run without a config"),
        (SALARY | CRM, CRM, "stop ignoring the attribute 'salary'"),
        (SALARY | {"golden": {"columns": ["x"]}}, SALARY, "leave the golden topic out of date"),
        (SALARY | PAY_AS_SALARY, SALARY | CRM, "stop ignoring the field 'pay'"),
        (SALARY | CRM, SALARY, "stop reading the topic crm"),
        ({"sources": {"hr": {"ignore": True}}}, SALARY, "stop ignoring the source 'hr'"),
        (SALARY, {"sources": {"hr": {"ignore": ["salary"]}}}, "the attribute 'salary',"),
        ({"sources": {"hr": {"ignore": ["pay"]}}}, SALARY, "attribute 'pay' of the source 'hr'"),
        (SALARY | {"facts": {"attributes": {"earns": "salary"}}}, SALARY, "the relation 'earns'"),
    ],
)
def test_a_config_that_drops_something_needs_the_option(before, after, refusal):
    driver = Stream(None, parse_config(before))
    with pytest.raises(FusionError, match=f"{refusal}.*--allow-config-change"):
        restart(driver, after)
    restart(driver, before)
    restart(driver, after, allow_config_change=True)
    restart(driver, after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, SALARY),
        (SALARY, SALARY | CRM),
        (SALARY, {"attributes": {"SALARY": {"ignore": True}, "city": {"rule": "longest"}}}),
        ({"sources": {"hr": {"ignore": ["salary"]}}}, SALARY),
        ({"sources": {"hr": {"ignore": ["salary"]}}}, {"sources": {"HR": {"ignore": True}}}),
    ],
)
def test_a_config_that_drops_nothing_becomes_the_services(before, after):
    driver = Stream(None, parse_config(before))
    restart(driver, after)
    with pytest.raises(FusionError, match="without a config"):
        restart(driver, {})


def test_a_running_worker_stops_before_it_publishes_what_a_newer_one_ignores():
    driver = Driver()
    driver.settle()
    driver.workers.append(Worker(driver, "b", driver.topology_of(None, parse_config(SALARY), None)))
    driver.rebalance()
    driver.produce("records", b'{"cluster_id": "a", "record_id": 1, "values": {"salary": 1}}')
    with pytest.raises(FusionError, match=r"stricter config.*'salary'"):
        driver.settle()
    assert driver.history() == []


def test_the_tables_remember_the_config_if_its_topic_is_deleted():
    driver = Stream(None, parse_config(SALARY))
    make_anew(driver, driver.topics.config)
    with pytest.raises(FusionError, match="stop ignoring the attribute 'salary'"):
        restart(driver, {})
    restart(driver, SALARY)
