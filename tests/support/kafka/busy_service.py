"""The steps of upgrading a release's service while it is busy."""

import csv
import json
import subprocess
from datetime import UTC, datetime, timedelta
from itertools import product
from random import Random
from zlib import crc32

import pyarrow.parquet

from tests.support.kafka.faulty_worker import faulty
from tests.support.kafka.harness import eventually, run
from tests.support.kafka.traces import PARTITIONS, share_and_flush, wait_for_shares
from tests.support.verifier import crosswalk_differences, crosswalk_of, differences, golden_of


class BusyService:
    """Two workers of a release, with models that it has trained on its generated sample."""

    def __init__(self, service, command, companies=1000, config=None, session_timeout=4):
        self.service, self.command, self.folder = service, command, service.folder
        self.config = []
        if config:
            (self.folder / "fusion.toml").write_text(config)
            self.config = ["--config", self.folder / "fusion.toml"]
        self.run_old("sample", ".", "--companies", companies)
        self.run_old("train", "records.csv", "--truth", "truth.csv", "--out", "model", *self.config)
        self.run_old(
            "train-facts", "facts.csv", "--labels", "labels.csv", "--out", "facts", *self.config
        )
        models = "--model", self.folder / "model", "--fact-model", self.folder / "facts"
        self.options = *models, *self.config
        self.rounds = traffic(self.folder)
        options = *self.options, "--session-timeout", session_timeout
        self.old = [
            service.worker(*options, partitions=PARTITIONS, command=command) for _ in range(2)
        ]
        wait_for_shares(self.old)

    def run_old(self, *arguments):
        subprocess.run([*self.command, *map(str, arguments)], cwd=self.folder, check=True)

    def send(self, items_by_topic):
        """Each partition gets a share, so that both workers have input."""
        for (topic, items), partition in product(items_by_topic.items(), range(PARTITIONS)):
            share = [item for item in items if _partition_of(item) == partition]
            messages = (share[at : at + 50] for at in range(0, len(share), 50))
            self.service.produce(topic, *messages, partition=partition)

    def send_two_rounds(self):
        """The first ends up in the tables' files, and the second in their buffers."""
        self.send(self.rounds[0])
        eventually(lambda: any(fused and fused["facts"] for fused in self.service.fused().values()))
        share_and_flush(self.old)
        self.send(self.rounds[1])
        eventually(lambda: "Reset" in str(self.service.values()))

    def upgrade(self, faults):
        """A worker dies of each fault in turn. Then two take over the old data directories."""
        start, labels = self.service.worker, [worker.data_dir.name for worker in self.old]
        for fault in faults:
            worker = start(*self.options, partitions=None, label=labels[0], **faulty(fault))
            assert worker.process.wait(90) == 9, worker.log
        wait_for_shares([start(*self.options, partitions=None, label=name) for name in labels])

    def fuse(self, out):
        """Run today's `fuse` on all that the input topics hold, and return the output's path."""
        arguments = []
        for topic in self.rounds[0]:
            messages = sorted(self.service.read(topic), key=lambda message: message.timestamp())
            items = (item for message in messages for item in _items_in(message))
            path = self.folder / f"{topic}.jsonl"
            path.write_text("".join(f"{json.dumps(item)}\n" for item in items))
            arguments += [path] if topic == "records" else [f"--{topic}", path]
        run("fuse", *arguments, *self.options, "--out", self.folder / out)
        return self.folder / out

    def expect_like_files(self):
        expected = list(map(json.loads, self.fuse("fused.jsonl").read_text().splitlines()))

        def check():
            assert self.service.drained(), "input is not committed"
            problems = differences(self.service.history(), expected)
            problems += crosswalk_differences(crosswalk_of(self._pairs("crosswalk")), expected)
            assert not problems, f"{len(problems)} wrong: {problems[:3]}"

        eventually(check)
        assert self.service.dead_letters() == []

    def expect_golden_like_files(self):
        table = pyarrow.parquet.read_table(self.fuse("fused.parquet"))
        rows = {row["cluster_id"]: row for row in table.to_pylist()}

        def check():
            actual = golden_of(self._pairs("golden"))
            names = actual.keys() | rows.keys()
            wrong = [(actual.get(n), rows.get(n)) for n in names if actual.get(n) != rows.get(n)]
            assert not wrong, f"{len(wrong)} wrong: {wrong[:3]}"

        eventually(check)

    def _pairs(self, topic):
        return ((message.key(), message.value()) for message in self.service.read(topic))


def _partition_of(item):
    """A record's changes stay in order, since a late one may not count for its values' times."""
    key = item.get("record_id") or item.get("subject") or item["cluster_id"]
    return crc32(key.encode()) % PARTITIONS


def _items_in(message):
    """An undated override takes the time of its message, which a file must spell out."""
    content = json.loads(message.value())
    sent = datetime.fromtimestamp(message.timestamp()[1] / 1000, UTC).isoformat()
    time = {"updated_at": sent} if message.topic().endswith(".overrides") else {}
    return [time | item for item in (content if isinstance(content, list) else [content])]


def traffic(folder):
    """Three rounds of items by topic, from the release's generated sample. Times only rise."""
    chance, rounds = Random(1), [{"records": [], "facts": [], "overrides": []} for _ in range(3)]

    def rows(name):
        with (folder / name).open(newline="") as file:
            return [{k: v for k, v in row.items() if v} for row in csv.DictReader(file)]

    def add(number, topic, item):
        rounds[number][topic].append(item)

    for row in rows("records.csv"):
        row.pop("updated_at", None)
        item = {name: row.pop(name) for name in ("cluster_id", "source", "record_id")}
        add(first := chance.choice([0, 0, 0, 1]), "records", item := item | {"values": row})
        name, later = item["cluster_id"], chance.randint(first + 1, 2)
        if name[-1] == "0":  # These keep their records, so that their overrides have one meaning.
            cell = {"cluster_id": name, "attribute": "city"}
            decision = chance.choice([{"value": "Set"}, {"value": "Reset"}, {"deleted": True}])
            add(later, "overrides", cell | decision)
        elif len(name) > 2 and chance.random() < 0.3:  # A test may decide on c1 to c9 itself.
            move = {"cluster_id": f"{name[:-1]}{chance.randint(1, 9)}"}
            add(later, "records", item | chance.choice([move, {"deleted": True}]))
    for row in rows("facts.csv"):
        triple = {name: row[name] for name in ("subject", "relation", "object")}
        add(first := chance.choice([0, 0, 0, 1]), "facts", triple | {"extractor": row["extractor"]})
        if chance.random() < 0.1:
            retraction = {"extractor": row["extractor"], "deleted": True}
            said = chance.choice([retraction, {"correct": True}, {"correct": False}])
            add(chance.randint(first + 1, 2), "facts", triple | said)
    items = (item for each in rounds for listed in each.values() for item in listed)
    for count, item in enumerate(items):
        moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=count)
        item["updated_at"] = moment.isoformat()
    return rounds
