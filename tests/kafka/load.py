"""Generated traffic for the soak, and the files that say what was sent."""

import json
import random
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from zlib import crc32

from confluent_kafka import Producer

from stream_fusion.samples.facts import generate_facts
from stream_fusion.samples.records import generate_records

START = datetime(2026, 1, 1, tzinfo=UTC)
IDS = "cluster_id", "source", "record_id"
TRIPLE = "subject", "relation", "object"


class Load:
    """Most records change only once, so a lost message is not papered over by a later one."""

    def __init__(self, service, seed, clusters):
        self._service = service
        self._chance = random.Random(seed)
        self._producer = Producer(service.client | {"enable.idempotence": True})
        self._records = self._roughly_in_order(generate_records(clusters, seed)[0], "cluster_id")
        self._facts = self._roughly_in_order(generate_facts(clusters // 4, 5, seed)[0], "subject")
        self._count = self._timestamp = 0
        self._failures = []
        self.sent = {"records": [], "facts": [], "overrides": []}
        self.bad = []  # A word in each message that must end as a dead letter.

    @contextmanager
    def flowing(self):
        stop = threading.Event()

        def flow():
            while not stop.wait(0.03):
                self._tick()

        self._tick()
        thread = threading.Thread(target=flow)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
        assert self._producer.flush(180) == 0
        assert self._failures == []

    def poison(self):
        """A well-formed record on which the faulty worker's engine raises."""
        word = self._bad_word()
        cluster_id = self._recent("records").get("cluster_id", "c0")
        values = {"note": "poison pill"}
        self._produce("records", {"cluster_id": cluster_id, "record_id": word, "values": values})

    def write_files(self, folder):
        for kind, items in self.sent.items():
            (folder / f"{kind}.jsonl").write_text("".join(f"{json.dumps(i)}\n" for i in items))

    def _roughly_in_order(self, rows, field):
        rows.sort(key=lambda row: -int(row[field][1:]) - self._chance.uniform(0, 50))
        return rows

    def _tick(self):
        chance = self._chance
        # A value's time can depend on the order of arrival, so a record keeps to one partition.
        by_key = {}
        for item in [self._record() for _ in range(chance.randint(1, 5))]:
            key = crc32(f"{item['source']} {item['record_id']}".encode()) % 5
            by_key.setdefault(key, []).append(item)
        for key, items in by_key.items():
            self._send("records", items, key)
        if chance.random() < 0.3:
            self._send("records", [self._loner()])
        self._send("facts", [self._fact()])
        if chance.random() < 0.03 or not self.sent["overrides"]:
            cell = {
                "cluster_id": self._recent("records").get("cluster_id", "c0"),
                "attribute": "city",
            }
            decision = {"deleted": True} if chance.random() < 0.3 else {"value": f"T{self._count}"}
            self._send("overrides", [cell | decision])
        if chance.random() < 0.03:
            self._produce(chance.choice(list(self.sent)), {"oops": self._bad_word()})
        self._producer.poll(0)

    def _record(self):
        roll = self._chance.random()
        if self._records and (roll < 0.7 or not self.sent["records"]):
            row = self._records.pop()
            values = {name: value for name, value in row.items() if name not in IDS}
            return {name: row[name] for name in IDS} | {"values": values}
        earlier, other = self._recent("records"), self._recent("records")
        identity = {"source": earlier["source"], "record_id": earlier["record_id"]}
        if roll > 0.9 or other.get("deleted"):
            return identity | {"deleted": True}
        return identity | {"cluster_id": other["cluster_id"], "values": other["values"]}

    def _loner(self):
        """A record with no rival, so that times play no part. Its changes go to any partition."""
        name = f"loner-{self._count // 100}"
        change = (
            {"deleted": True} if self._chance.random() < 0.2 else {"values": {"n": self._count}}
        )
        return {"cluster_id": name, "source": "loners", "record_id": name} | change

    def _fact(self):
        roll = self._chance.random()
        if self._facts and (roll < 0.8 or not self.sent["facts"]):
            return {name: value for name, value in _typed(self._facts.pop()).items() if value != ""}
        earlier = self._recent("facts")
        triple = {name: earlier[name] for name in TRIPLE}
        if roll > 0.97:
            return triple | {"correct": roll > 0.985}
        extractor = {"extractor": earlier.get("extractor", "new")}
        if roll > 0.92:
            second = {
                "subject": f"c{self._chance.randrange(50)}",
                "relation": "near",
                "object": "X",
            }
            return second | extractor | {"via": triple}
        return triple | extractor | {"deleted": True}

    def _recent(self, kind):
        recent = self.sent[kind][-300:]
        return self._chance.choice([item for item in recent if item.get("source") != "loners"])

    def _send(self, kind, items, key=None):
        for item in items:
            # Distinct times that are out of order, so that some changes arrive late.
            self._count += 1
            if self._chance.random() < 0.3:
                continue  # The log alone orders it.
            # A delete dated in the past would meet the exception in docs/order.md.
            late = 0 if item.get("deleted") else self._chance.randrange(200)
            moment = START + timedelta(seconds=self._count - late, microseconds=late)
            item["updated_at"] = moment.isoformat()
        for _ in range(1 + (self._chance.random() < 0.05)):
            self.sent[kind] += items
            self._produce(kind, items, key)

    def _produce(self, kind, content, key=None):
        self._timestamp = max(self._timestamp + 1, int(time.time() * 1000))  # No two tie.
        self._producer.produce(
            self._service.topic(kind),
            json.dumps(content),
            key=str(self._chance.random() if key is None else key),
            timestamp=self._timestamp,
            on_delivery=lambda error, _: error and self._failures.append(error),
        )

    def _bad_word(self):
        self.bad.append(f"bad-{len(self.bad)}-word")
        return self.bad[-1]


def _typed(row):
    kinds = {"confidence": float, "start": int, "end": int}
    return row | {name: kind(row[name]) for name, kind in kinds.items() if row.get(name)}
