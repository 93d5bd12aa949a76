"""What the loop does with its topics, a backlog, and a service that is away."""

import json

import pytest

from stream_fusion.core.errors import Unavailable
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.formats.user_topics.decoder import TopicDecoder
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.stream import schedule
from stream_fusion.stream.driver import Driver
from stream_fusion.stream.memory import Log, MemoryBroker, Transaction
from stream_fusion.stream.ports import DeliveryError, Offset, Partition
from stream_fusion.stream.task import TOMBSTONE_SECONDS


def settled(*arguments, **options):
    driver = Driver(*arguments, **options)
    driver.settle()
    return driver


def send(driver, cluster_id, record_id, x, **where):
    item = {"cluster_id": cluster_id, "record_id": record_id, "values": {"x": x}}
    driver.produce("records", json.dumps(item).encode(), **where)


def values(driver):
    driver.settle()
    return {name: fused and fused["values"]["x"] for name, fused in driver.history()}


def letters(driver):
    return [json.loads(each.value) for each in driver.messages(driver.topics.dead_letters)]


@pytest.fixture
def fusions(monkeypatch):
    calls, real = [], Fuser.fuse
    monkeypatch.setattr(Fuser, "fuse", lambda fuser, some: calls.append(some) or real(fuser, some))
    return calls


def test_one_turn_and_one_fusion_serve_all_partitions(fusions):
    driver = settled(partitions=8)
    for number in range(40):
        send(driver, f"c{number}", number, number, partition=number % 8)
    driver.workers[0].turn()
    assert (len(driver.history()), len(fusions)) == (0, 1)
    driver.workers[0].turn()  # The outputs go out beside the next turn.
    assert (len(driver.history()), len(fusions)) == (40, 1)


def test_under_a_backlog_an_entity_is_fused_once_for_many_fetches(fusions, monkeypatch):
    monkeypatch.setattr(schedule, "FETCH_BYTES", 500)
    driver = settled()
    for number in range(200):
        send(driver, "a", number % 50, number // 150)
    assert (values(driver), len(fusions) <= 3) == ({"a": 1}, True)


def test_a_backlog_that_is_sorted_by_entity_is_fused_as_it_comes(monkeypatch):
    monkeypatch.setattr(schedule, "FETCH_BYTES", 500)
    driver = settled()
    for number in range(200):
        send(driver, f"c{number}", number, 1)
    driver.workers[0].turn()
    for _ in range(5):
        emitted = len(driver.history())
        driver.workers[0].turn()
        assert len(driver.history()) > emitted


def test_a_backlog_without_end_is_still_fused(monkeypatch):
    monkeypatch.setattr(schedule, "FETCH_BYTES", 500)
    driver = settled()
    for number in range(1000):
        send(driver, "a", number, 1)
    for _ in range(8):
        driver.workers[0].turn()
        driver.clock.now += schedule.GATHER_SECONDS / 2
    assert len(driver.history()) == 3


def test_batches_shrink_until_a_slow_link_takes_them(monkeypatch):
    real = MemoryBroker.start_commit

    def commit(broker, offsets, messages):
        if sum(len(message.value or b"") for message in messages) > 5000:
            raise DeliveryError("the broker did not answer in time")
        return real(broker, offsets, messages)

    monkeypatch.setattr(MemoryBroker, "start_commit", commit)
    for limit in "FETCH_BYTES", "_CATCH_UP_BYTES", "_PIECE_BYTES":
        monkeypatch.setattr(schedule, limit, 20_000)
    driver = settled()
    for number in range(100):
        send(driver, f"c{number}", number, 1)
    assert len(values(driver)) == 100


@pytest.mark.parametrize("delay", [0, 2])
def test_while_a_service_is_away_its_messages_wait_and_others_go_on(monkeypatch, caplog, delay):
    def decode(*_):
        driver.clock.now += delay
        raise Unavailable("The registry does not answer.")

    config = parse_config({"topics": [{"topic": "crm", "source": "crm", "record_id": "id"}]})
    driver = settled(None, config)
    (worker,) = driver.workers
    with monkeypatch.context() as patch:
        patch.setattr(TopicDecoder, "decode", decode)
        for partition in range(2):
            driver.produce("crm", b'{"id": 1, "cluster_id": "a", "x": 1}', partition=partition)
        for number in range(3):
            send(driver, "b", 2, number)
            driver.clock.now += 5
            assert values(driver) == {"b": number}
        assert worker.loop.schedule.unavailable == "The registry does not answer."
        assert driver.kafka.commits[Partition("crm", 0)].next == 0
    driver.clock.now += 5
    assert (values(driver), letters(driver)) == ({"a": 1, "b": 2}, [])
    assert worker.loop.schedule.unavailable is None
    assert caplog.text.count("The registry does not answer. The messages of crm wait") == 1


@pytest.mark.parametrize("is_first_start", [False, True])
def test_what_kafka_dropped_unread_is_one_gap(is_first_start):
    driver = Driver() if is_first_start else settled()
    driver.workers[0].turn()
    driver.rebalance()
    for number in range(4):
        send(driver, f"c{number}", number, number)
    driver.kafka.logs[Partition(driver.topics.records, 0)].start = 3
    assert values(driver) == {"c3": 3}
    driver.rebalance()
    driver.settle()
    assert [(each["reason"], each["offset"], each["last_offset"]) for each in letters(driver)] == [
        ("gap", 0, 2)
    ]


def test_a_worker_says_once_that_its_offsets_are_withheld(caplog):
    driver = Driver()
    pending = {Partition(driver.topics.records, 0): Offset(0)}
    driver.kafka.transactions["gone"] = Transaction(pending)
    warnings = []
    for _ in range(5):
        driver.workers[0].turn()
        driver.clock.now += 25
        warnings.append(caplog.text.count("restart the broker that coordinates the group"))
    assert warnings == [0, 0, 0, 1, 1]


def test_nothing_changes_when_the_group_falls_back_to_earlier_offsets():
    driver = Driver()
    for number in range(4):
        record = {"cluster_id": f"c{number}", "record_id": 1, "values": {"n": number}}
        driver.produce("records", json.dumps(record).encode())
        driver.settle()
        if number == 0:
            earlier = dict(driver.kafka.commits)
    history, driver.kafka.commits = driver.history(), earlier
    driver.rebalance()
    driver.settle()
    assert driver.outdated == 3
    assert driver.history() == history


def test_a_gap_in_a_feed_is_named_too():
    driver = settled(partitions=2, workers=2)
    for number in range(10):
        send(driver, f"c{number}", number, number)
    driver.workers[0].turn()
    feed = driver.kafka.logs[Partition(driver.topics.feeds["locations"], 1)]
    feed.start = feed.end
    assert 0 < len(values(driver)) < 10
    assert [each["topic"] for each in letters(driver)] == [driver.topics.feeds["locations"]]


def test_what_the_workers_removed_is_no_gap_once_their_commits_have_expired():
    driver = settled()
    send(driver, "a", 1, 1)
    driver.settle()
    for log in (driver.kafka.logs[each] for each in driver.kafka.commits):
        log.start = log.end
    driver.kafka.commits.clear()
    driver.rebalance()
    send(driver, "b", 2, 2)
    assert (values(driver), letters(driver)) == ({"a": 1, "b": 2}, [])


def test_a_topic_that_is_made_anew_is_read_from_its_start():
    driver = settled()
    send(driver, "a", 1, 1)
    driver.settle()
    driver.kafka.logs[Partition(driver.topics.records, 0)] = Log()
    driver.kafka.topic_ids[driver.topics.records] += 1
    send(driver, "b", 2, 2), send(driver, "c", 3, 3)
    assert values(driver) == {"a": 1, "b": 2, "c": 3}


@pytest.mark.parametrize(("age", "kept"), [(3600, b"value"), (TOMBSTONE_SECONDS, None)])
def test_a_copy_older_than_the_changelogs_tombstones_starts_empty(age, kept):
    driver = settled(partitions=1)
    changelog, tables = Partition(driver.topics.changelogs["entities"], 0), driver.workers[0].tables
    tables.open(changelog).write({b"key": b"value"})
    driver.clock.now += age
    driver.rebalance()
    driver.settle()
    assert tables.open(changelog).get(b"key") == kept
