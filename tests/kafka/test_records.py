"""Records in, fused records out."""

import csv
import json
import time

from confluent_kafka import Producer

from stream_fusion.samples.records import generate_records
from tests.support.kafka.harness import eventually, record, run
from tests.support.verifier import differences

TEN, NINE, NOON = (f"2026-03-01T{hour}:00:00Z" for hour in ("10", "09", "12"))


def test_updates_moves_and_deletes(service):
    worker = service.worker().ready()
    repeated = record("votes", "r1", name="X")
    service.produce("records", repeated, repeated, repeated)
    service.produce("records", [record("votes", "r2", name="Y"), record("votes", "r3", name="Y")])
    service.produce("records", record("late", "r4", updated_at=TEN, city="Oslo"))
    service.produce("records", record("E1", "r5", name="Ana"), record("E1", "r6", phone=55))
    service.produce("records", record("gone", "r7", updated_at=TEN, secret="s3cret"))
    before = {
        "votes": {"name": "Y"},
        "late": {"city": "Oslo"},
        "E1": {"name": "Ana", "phone": 55},
        "gone": {"secret": "s3cret"},
    }
    service.expect(before)
    assert service.fused()["votes"]["evidence"]["name"]["decided_by"] == "vote"
    assert "by vote" in worker.log

    service.produce("records", record("late", "r4", updated_at=NINE, city="Bergen"))
    service.produce("records", record("E2", "r6", phone=55))
    service.produce(
        "records", {"source": "crm", "record_id": "r7", "updated_at": NOON, "deleted": True}
    )
    after = before | {"E1": {"name": "Ana"}, "E2": {"phone": 55}, "gone": None}
    service.expect(after)

    emitted = len(service.history())
    service.produce("records", record("gone", "r7", updated_at=TEN, secret="s3cret"), repeated)
    eventually(service.drained)
    assert len(service.history()) == emitted
    eventually(lambda: worker.metric("outdated_changes_total") >= 2)
    for table in "locations", "entities":
        stored = {m.key(): m.value() for m in service.read(f"internal.{table}-changelog")}
        assert not any(b"s3cret" in value for value in stored.values() if value)

    last_version = max(f["version"] for key, f in service.history() if key == "gone" and f)
    service.produce("records", record("gone", "r8", secret="new"))
    service.expect(after | {"gone": {"secret": "new"}})
    assert service.fused()["gone"]["version"] > last_version

    tailed = service.run("tail", "--no-follow").stdout.splitlines()
    assert {"cluster_id": "gone", "deleted": True} in map(json.loads, tailed)
    assert worker.stop() == 0
    assert "s3cret" not in worker.log + worker.get("/metrics")[1]


def test_keys_partitions_and_compression_are_the_producers_choice(service):
    service.create_topic("records", 5)
    service.worker().ready()
    service.produce("records", record("c", 0, a0=0))
    service.produce("records", record("c", 1, a1=1), key=b"one")
    service.produce("records", record("c", 2, a2=2), key=b"\xff", partition=4)
    service.produce("records", record("c", 0, a0=0), headers=[(b"not \xe9 UTF-8", b"")])
    for number, codec in enumerate(["gzip", "snappy", "lz4", "zstd"], 3):
        producer = Producer({"bootstrap.servers": service.broker, "compression.type": codec})
        item = record("c", number, **{f"a{number}": number}) | {"padding": " " * 2000}
        producer.produce(service.topic("records"), json.dumps(item), key="c")
        producer.flush()
    service.expect({"c": {f"a{number}": number for number in range(7)}})


def test_two_workers_end_with_what_fuse_writes(service, tmp_path):
    rows, _ = generate_records(300, seed=5)
    file, out = tmp_path / "records.csv", tmp_path / "fused.jsonl"
    with file.open("w", newline="") as opened:
        writer = csv.DictWriter(opened, [name for name in rows[0] if name != "record_id"])
        writer.extrasaction = "ignore"
        writer.writeheader()
        writer.writerows(rows + rows[:20])
    service.run("send", file)
    workers = [service.worker("--model", "models/records") for _ in range(2)]
    run("fuse", file, "--model", "models/records", "--out", out)
    expected = list(map(json.loads, out.read_text().splitlines()))
    for worker in workers:
        worker.ready()
    eventually(lambda: differences(service.history(), expected) == [])
    eventually(service.drained)
    time.sleep(2)  # For the group to settle: a rebalance may repeat output.

    emitted = len(service.history())
    service.run("send", file)
    eventually(service.drained)
    assert len(service.history()) == emitted
    assert all(worker.metric("state_bytes") >= 0 and worker.running for worker in workers)
    latest = service.run("tail", "--latest").stdout.splitlines()
    assert len(latest) == len(expected)


def test_compacted_and_transactional_input(service):
    service.create_topic("records", 2, cleanup_policy="compact")
    service.worker().ready()
    producer = Producer({"bootstrap.servers": service.broker, "transactional.id": service.name})
    producer.init_transactions()
    for number in range(30):
        producer.begin_transaction()
        kept = number % 3 == 0
        item = record("kept" if kept else "aborted", number, **{f"a{number}": 1})
        producer.produce(service.topic("records"), json.dumps(item), key=str(number))
        producer.flush()
        producer.commit_transaction() if kept else producer.abort_transaction()
    service.expect({"kept": {f"a{number}": 1 for number in range(0, 30, 3)}})
    eventually(service.drained)
    assert "aborted" not in service.values()


def test_own_topics_overrides_and_rules(service, tmp_path):
    service.create_topic("crm", 3)
    service.create_topic("shop", 1)
    config = tmp_path / "config.toml"
    config.write_text(f"""
        attributes.tier.rule = "newest"
        [[topics]]
        topic = "{service.topic("crm")}"
        source = "crm"
        cluster_id = "entity"
        attributes = {{ city = "town", tier = "tier" }}
        [[topics]]
        topic = "{service.topic("shop")}"
        source = "shop"
        format = "debezium"
        types = {{}}
    """)
    worker = service.worker("--config", config).ready()
    key, now = json.dumps({"id": 7}), int(time.time() * 1000)

    def event(operation, after, milliseconds):
        return {"op": operation, "before": None, "after": after, "source": {"ts_ms": milliseconds}}

    row = {"id": 7, "cluster_id": "c", "notes": "long", "tier": "B"}
    unavailable = row | {"notes": "__debezium_unavailable_value", "tier": "C"}
    service.produce("crm", {"id": 1, "entity": "c", "town": "Bath", "tier": "A"}, timestamp=now - 9)
    service.produce("shop", event("c", row, now), event("u", unavailable, now + 1), key=key)
    service.expect({"c": {"city": "Bath", "notes": "long", "tier": "C"}})

    override = {"cluster_id": "c", "attribute": "city", "value": "York"}
    service.produce("overrides", override)
    service.produce("shop", event("d", None, now + 2) | {"before": {"id": 7}}, None, key=key)
    service.expect({"c": {"city": "York", "tier": "A"}})
    assert worker.stop() == 0

    worker = service.worker("--config", config, "--model", "models/records").ready()
    eventually(lambda: worker.log.count("is fused with model") == 2)
    assert service.fused()["c"]["evidence"]["city"]["decided_by"] == "override"
    service.produce("overrides", override | {"deleted": True})
    service.expect({"c": {"city": "Bath", "tier": "A"}})
    assert service.fused()["c"]["model"] != service.history()[0][1]["model"]
    assert service.dead_letters() == []


def test_an_ignored_attribute_reaches_no_topic_of_the_service(service, tmp_path):
    config = "attributes = { ssn = { ignore = true }, salary = { ignore = true } }"
    (tmp_path / "config.toml").write_text(config)
    worker = service.worker("--config", tmp_path / "config.toml").ready()
    service.produce("overrides", {"cluster_id": "a", "attribute": "ssn", "value": "s3cret"})
    service.produce("records", record("a", 1, x=1, SSN="s3cret"))
    service.expect({"a": {"x": 1}})
    eventually(lambda: "attributes.salary.ignore ignores nothing" in worker.log)
    assert "attributes.ssn.ignore" not in worker.log
    eventually(service.drained)
    for table in "locations", "entities":
        for topic in f"internal.{table}", f"internal.{table}-changelog":
            assert not any(b"s3cret" in (m.value() or b"") for m in service.read(topic))
