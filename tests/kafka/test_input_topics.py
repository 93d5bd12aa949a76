"""The order of changes on real topics, and how long input stays in them."""

import json
import signal
import time
from contextlib import closing

import kafka
import pytest
from confluent_kafka import Consumer, TopicPartition

from stream_fusion.kafka.topics import creation_settings
from stream_fusion.stream.topology import Topics
from tests.support.kafka.faulty_worker import faulty
from tests.support.kafka.harness import eventually, record

pytestmark = pytest.mark.slow

DAY = 86_400


def kept(service, suffix):
    """How many messages partition 0 still has."""
    with closing(Consumer({"bootstrap.servers": service.broker, "group.id": "tests"})) as consumer:
        first, end = consumer.get_watermark_offsets(TopicPartition(service.topic(suffix), 0), 30)
    return end - first


def days_ago(days):
    return int((time.time() - days * DAY) * 1000)


def test_input_stays_until_it_is_applied_and_old(service):
    service.create_topic("facts", 2)
    assert service.worker().ready().stop() == 0
    assert f"{service.topic('facts')} has retention.ms=" in service.workers[0].log
    assert f"{service.topic('records')} has" not in service.workers[0].log

    fact = {"extractor": "e", "subject": "c", "relation": "r", "object": "o", "deleted": True}
    service.produce("facts", fact, partition=0, timestamp=days_ago(1))
    service.produce("records", record("a", 1, x=1), partition=0, timestamp=days_ago(30))
    service.produce("records", record("b", 2, x=2), partition=0, timestamp=days_ago(-0.01))
    time.sleep(3)  # The broker of the tests looks for expired messages each second.
    assert kept(service, "records") == 2

    worker = service.worker("--input-retention", 2).ready()
    service.expect({"a": {"x": 1}, "b": {"x": 2}})
    eventually(lambda: kept(service, "records") == 1)
    eventually(lambda: service.uncommitted("facts") == 0)
    time.sleep(3)
    assert (kept(service, "records"), kept(service, "facts")) == (1, 1)
    assert "not removed" not in worker.log


@pytest.mark.parametrize("maker", ["send", "format 2"])
def test_input_is_trimmed_only_in_a_topic_that_the_service_made(service, tmp_path, maker):
    unlimited = creation_settings(Topics(service.name), service.topic("facts"))
    service.create_topic("facts", 1, **unlimited)  # A user's looks the same, as does format 1's.
    if maker == "format 2":
        service.create_topic("records", 1, **unlimited, delete_retention_ms="604800001")
    (file := tmp_path / "records.jsonl").write_text(json.dumps(record("a", 1, x=1)))
    service.run("send", file)
    fact = {"extractor": "e", "subject": "c", "relation": "r", "object": "o", "deleted": True}
    service.produce("facts", fact, timestamp=days_ago(1))
    service.worker("--input-retention", 1)
    eventually(lambda: kept(service, "records") == 0 and service.drained())
    service.produce("records", record("b", 2, x=2), partition=0)
    eventually(lambda: kept(service, "records") == 0)  # So the workers have trimmed once more.
    assert kept(service, "facts") == 1


def test_old_input_that_is_not_applied_stays(service):
    service.worker("--input-retention", 1).ready()
    service.produce("records", record("a", 1, x=1), partition=0)
    eventually(lambda: kept(service, "records") == 0 and "a" in service.values())
    service.limit_message_size("internal.locations-changelog", 100)
    service.produce("records", record("b", 2, x="y" * 200), partition=0, timestamp=days_ago(30))
    time.sleep(4)
    assert kept(service, "records") == 1
    service.limit_message_size("internal.locations-changelog", 2**21)
    service.expect({"a": {"x": 1}, "b": {"x": "y" * 200}})


def own_topic(service, tmp_path, settings="", **configs):
    service.create_topic("crm", 1, **configs)
    topic = f'topic = "{service.topic("crm")}"\nsource = "crm"\nformat = "debezium"\ntypes = {{}}'
    (tmp_path / "config.toml").write_text(f"[[topics]]\n{topic}\n{settings}")
    return "--config", tmp_path / "config.toml"


def change(service, number, op, milliseconds=1000, **values):
    row = {"id": number, "cluster_id": f"c{number}", **values}
    event = {"op": op, "before": row, "after": row, "source": {"ts_ms": milliseconds}}
    service.produce("crm", event, *[None] * (op == "d"), key=json.dumps({"id": number}))


def test_a_delete_holds_when_compaction_leaves_only_its_tombstone(service, tmp_path):
    prompt = {"cleanup_policy": "compact", "segment_ms": "100", "min_cleanable_dirty_ratio": "0"}
    config = own_topic(service, tmp_path, **prompt)
    change(service, 1, "r", city="Oslo")
    first = service.worker(*config)
    service.expect({"c1": {"city": "Oslo"}})
    assert first.stop() == 0
    assert "drops its tombstones" in first.log
    change(service, 1, "d")

    def is_compacted():
        change(service, 2, "u", city="Bath")  # The last segment is never compacted.
        with closing(service.follower("crm")) as follower:
            return [m.value() for m in follower.catch_up() if b"1" in m.key()] == [None]

    eventually(is_compacted)
    service.worker(*config)
    service.expect({"c1": None, "c2": {"city": "Bath"}})


def test_the_log_outranks_a_snapshots_time_in_a_topic_that_is_made_again_too(service, tmp_path):
    config = own_topic(service, tmp_path)
    service.worker(*config).ready()
    for city in "Oslo", "Oslo", "Oslo":
        change(service, 1, "r", 2000, city=city)
    change(service, 1, "u", 1000, city="Bergen")
    service.expect({"c1": {"city": "Bergen"}})
    service.make_anew("crm", 1)
    change(service, 1, "r", 500, city="Hamar")
    service.expect({"c1": {"city": "Hamar"}})
    change(service, 1, "u", cluster_id=-1)
    service.expect({"c1": None})
    assert ["real_ids" in letter["detail"] for letter in service.dead_letters()] == [True]


def send_numbered(service, numbers):
    service.produce("records", *(record(f"c{n}", n, x=n) for n in numbers), partition=0)
    return {f"c{n}": {"x": n} for n in numbers}


@pytest.mark.parametrize("count", [3, 5])
def test_a_topic_made_anew_during_a_stall_is_read_from_its_start(service, count):
    worker = service.worker("--session-timeout", 30).ready()
    old = send_numbered(service, range(3))
    service.expect(old)
    eventually(service.drained)
    worker.process.send_signal(signal.SIGSTOP)
    service.make_anew("records", 2)
    new = send_numbered(service, range(10, 10 + count))
    worker.process.send_signal(signal.SIGCONT)
    service.expect(old | new)


def test_a_commit_that_is_of_a_former_topic_skips_and_removes_nothing(service):
    first = service.worker().ready()
    old = send_numbered(service, range(3))
    eventually(service.drained)
    assert first.stop() == 0
    settings = creation_settings(Topics(service.name), service.topic("records"))
    settings |= {"delete.retention.ms": "604800001"}  # The workers may trim it.
    with service.admin() as admin:
        commits = admin.list_group_offsets(service.name)[service.name]
        service.make_anew("records", 2, **settings)
        new = send_numbered(service, range(10, 15))
        admin.alter_group_offsets(service.name, commits)  # As a stalled worker would.
    worker = service.worker("--input-retention", 1)
    service.expect(old | new)
    assert "was made anew" in worker.log


def test_an_offset_that_a_user_has_set_is_followed(service):
    assert service.worker().ready().stop() == 0
    send_numbered(service, range(3))
    with closing(Consumer({"bootstrap.servers": service.broker, "group.id": service.name})) as user:
        user.commit(offsets=[TopicPartition(service.topic("records"), 0, 2)], asynchronous=False)
    service.worker()
    service.expect({"c2": {"x": 2}})


def test_messages_that_kafka_dropped_unread_are_a_gap_and_the_rest_goes_on(service, tmp_path):
    config = own_topic(service, tmp_path)

    def drop(suffix, offset):
        with service.admin() as admin:
            admin.delete_records({kafka.TopicPartition(service.topic(suffix), 0): offset})

    change(service, 1, "c", city="Before the service")
    drop("crm", 1)
    assert service.worker(*config).ready().stop() == 0
    expected = send_numbered(service, range(10, 15))
    change(service, 2, "c", city="Lost")
    change(service, 3, "c", city="York")
    drop("records", 3), drop("crm", 2)
    worker = service.worker(*config)
    service.expect({name: expected[name] for name in ("c13", "c14")} | {"c3": {"city": "York"}})
    fields = "reason", "topic", "partition", "offset", "last_offset"
    assert sorted(tuple(map(letter.get, fields)) for letter in service.dead_letters()) == [
        ("gap", service.topic("crm"), 0, 1, 1),
        ("gap", service.topic("records"), 0, 0, 2),
    ]
    eventually(lambda: worker.metric("dead_letters_total", reason="gap") == 2)
    assert f"ERROR Kafka dropped the offsets 0 to 2 of {service.topic('records')}" in worker.log


def test_a_topic_that_lost_its_start_before_the_first_read_is_a_problem(service, tmp_path):
    config = own_topic(service, tmp_path)
    change(service, 1, "c", city="Lost")
    change(service, 2, "c", city="Oslo")
    with service.admin() as admin:
        admin.delete_records({kafka.TopicPartition(service.topic("crm"), 0): 1})
    worker = service.worker(*config).ready()
    service.expect({"c2": {"city": "Oslo"}})
    labels = {"topic": service.topic("crm"), "problem": "start_missing"}
    eventually(lambda: worker.metric("input_problems", **labels) == 1)
    assert not service.dead_letters()

    worker.stop()
    worker.start()
    worker.ready()
    assert worker.log.count("had lost its first messages") == 1


def test_an_own_topic_that_is_not_there_is_waited_for(service, tmp_path):
    config, said = own_topic(service, tmp_path), f"{service.topic('crm')} does not exist"
    service.delete_topic("crm")
    worker, expected = service.worker(*config).ready(), {}
    for number in 1, 2:
        eventually(lambda: worker.log.count(said) == number)  # noqa: B023
        expected |= send_numbered(service, [10 + number])
        service.expect(expected)
        assert worker.metric("missing_topics") == 1
        with service.admin() as admin:
            assert service.topic("crm") not in admin.list_topics()
        service.create_topic("crm", 1)
        change(service, number, "c", city="Oslo")
        expected[f"c{number}"] = {"city": "Oslo"}
        service.expect(expected)
        eventually(lambda: worker.metric("missing_topics") == 0)
        service.delete_topic("crm")


def test_a_delete_outside_the_key_spares_other_records(service, tmp_path):
    service.worker(*own_topic(service, tmp_path, 'record_id = "code"')).ready()
    change(service, 1, "c", code=0, city="Oslo")
    change(service, 2, "c", code=7, city="Bath")
    change(service, 2, "d", code=0, cluster_id=None)
    change(service, 3, "c", code=8, city="York")
    cities = {"c1": "Oslo", "c2": "Bath", "c3": "York"}
    service.expect({name: {"id": int(name[1]), "city": city} for name, city in cities.items()})
    eventually(lambda: len(service.dead_letters()) == 2)
    assert all("to the fields of the key" in letter["detail"] for letter in service.dead_letters())


def test_undated_changes_refusals_and_numbers(service, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text("""
        constraints = ["not(a1 > a2)"]
        attributes.cty = { rule = "source_priority", sources = ["CRM", "erp"] }
    """)
    worker = service.worker("--config", config, partitions=4).ready()
    now, wide = time.time(), {f"a{number}": 1 for number in range(500)}
    service.produce("records", [record("a", 1, x=1), record("b", 2, updated_at=now + 300, x=1)])
    service.produce("records", record("full", 3, **wide))
    service.expect({"a": {"x": 1}, "b": {"x": 1}, "full": wide})

    service.produce("records", record("a", 1, updated_at=str(days_ago(7)), x=2))
    service.produce("records", {"source": "crm", "record_id": 2, "deleted": True})
    service.produce("records", record("full", 4, updated_at=now, more=1), partition=3)
    eventually(lambda: len(service.dead_letters()) == 1)
    letters = service.run("tail", "--dead-letters", "--no-follow").stdout
    (tmp_path / "letters.jsonl").write_text(letters)
    service.produce("records", {"source": "crm", "record_id": 3, "deleted": True})
    service.expect({"a": {"x": 2}, "b": None, "full": None})
    service.run("send", tmp_path / "letters.jsonl")
    service.expect({"a": {"x": 2}, "b": None, "full": {"more": 1}})

    items = [record("n", 5, x="LONG"), record("n", 6, x="HUGE"), record("n", 7, x="\ud83d")]
    text = json.dumps([*items, record("NULL", 8, x=1)]).replace('"HUGE"', "1e400")
    service.produce("records", text.replace('"LONG"', "12345678901234567.89").encode())
    eventually(lambda: '"x":12345678901234567.89' in service.run("tail", "--latest").stdout)
    assert [(letter["item"], letter["reason"]) for letter in service.dead_letters()[1:]] == [
        (1, "not_json"),
        (2, "not_json"),
        (3, "bad_field"),
    ]
    eventually(lambda: "names 'cty'" in worker.log and "priority to 'erp'," in worker.log)
    assert "no effect without a model" in worker.log


def test_a_thread_that_dies_ends_the_worker(service):
    worker = service.worker(**faulty("thread"))
    assert worker.process.wait(90) == 1
    assert "Unexpected SystemExit" in worker.log


def test_generated_data_is_not_sent_among_real(service, tmp_path):
    for _ in range(2):
        service.run("send-sample", "--seconds", 1, "--companies", 10)
    (tmp_path / "real.csv").write_text("cluster_id,iban\nc1,NO93\n")
    assert "Give ids to records that change" in service.run("send", tmp_path / "real.csv").stderr
    refused = service.run("send-sample", "--seconds", 1, check=False)
    assert (refused.returncode, "Give another --name" in refused.stderr) == (1, True)
