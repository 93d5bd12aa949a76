"""What the benchmarks share: their input, a broker, and timed runs of the two services."""

import os
import re
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import msgspec
from confluent_kafka import Consumer, Producer, TopicPartition

from stream_fusion.core.config import Config
from stream_fusion.formats.messages.input_items import to_item
from stream_fusion.formats.record_files.record_file import read_records
from stream_fusion.settings.models import DEFAULT_PARTITIONS
from tests.support.kafka.harness import COMMAND, ONE_THREAD, Service

PARTITIONS = range(DEFAULT_PARTITIONS)
# The peers have an environment of their own, since they need other versions of our libraries.
PEERS = os.environ.get("PEERS_PYTHON", ".venv/peers/bin/python")
_FIRST_ITEM = {"cluster_id": "first", "source": "", "record_id": "", "values": {}}


@dataclass(frozen=True)
class Run:
    rate: float  # Records a second.
    cores: float

    def __str__(self):
        return f"{self.rate:,.0f}/s on {self.cores:.1f} cores"


def report(measure, figure, baseline="", ratio=None, floor=""):
    ratio = "" if ratio is None else f"{ratio:.2f}"
    print(f"| {measure} | {figure} | {baseline} | {ratio} | {floor} |", flush=True)


def items_of(source):
    return [to_item(change) for change in read_records(source, Config())]


def messages_of(items, per_message):
    """Pairs of key and value. A single record is keyed by its cluster, as most producers would."""
    if per_message == 1:
        return [(item["cluster_id"], msgspec.json.encode(item)) for item in items]
    starts = range(0, len(items), per_message)
    return [
        (str(start), msgspec.json.encode(items[start : start + per_message])) for start in starts
    ]


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_bytes(process):
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024
    )


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    printed: str


def measured(*arguments, folder=None):
    """A command, in a process of its own."""
    command, began, peak = list(map(str, [*COMMAND, *arguments])), time.monotonic(), 0
    with TemporaryFile("w+") as out:
        process = subprocess.Popen(
            command, stdout=out, stderr=out, cwd=folder, env=os.environ | ONE_THREAD
        )
        with suppress(TypeError):  # Once it has ended. `ru_maxrss` would count this process too.
            while True:
                time.sleep(0.02)
                peak = peak_bytes(process)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began
        out.seek(0)
        printed = out.read(100_000)
    assert process.returncode == 0, printed
    return Measured(seconds, usage.ru_utime + usage.ru_stime, peak, printed)


def wait_for(condition, pause=0.5, seconds=3600):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("The benchmark made no progress.")
        time.sleep(pause)


class Rig:
    def __init__(self, broker, folder):
        self.broker, self.folder = broker, folder

    @contextmanager
    def service(self):
        service = Service(self.broker, self.folder)
        service.folder = self.folder / service.name
        service.folder.mkdir()
        try:
            yield service
        finally:
            service.close()
            with service.admin() as admin:
                admin.delete_topics([t for t in admin.list_topics() if t.startswith(service.name)])

    def worker(self, service, *options):
        """With the default settings, unlike the tests' workers. It watches, as with any model."""
        defaults = "--session-timeout", 15, "--consensus-interval", 10, "--learning", "watch"
        return service.worker(*defaults, *options, partitions=None)

    @contextmanager
    def peer(self, service):
        """The vote in Quix Streams, on the service's records and fused topics."""
        service.create_topic("records", DEFAULT_PARTITIONS)
        # It would otherwise give each result the time of its input.
        service.create_topic("fused", DEFAULT_PARTITIONS, message_timestamp_type="LogAppendTime")
        script, log = Path(__file__).with_name("quix_vote.py"), service.folder / "quix.log"
        command = [PEERS, script, self.broker, service.name, service.folder]
        with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
            try:
                self.fill(
                    service, messages_of([_FIRST_ITEM], 1)
                )  # It has started once this is out.
                wait_for(lambda: any(self._ends(service)), 0.2, 120)
                yield process
            finally:
                process.kill()

    def fill(self, service, messages, suffix="records", **options):
        producer = Producer(
            {"bootstrap.servers": self.broker, "queue.buffering.max.messages": 0} | options
        )
        if options:
            producer.init_transactions()
            producer.begin_transaction()
        for key, value in messages:
            producer.produce(service.topic(suffix), value, key)
            producer.poll(0)  # Until then, a sent message counts against the queue's size.
        producer.flush()
        return producer

    def rate(self, service, process, messages, count):
        """The input waits in an open transaction, whose commit starts the clock.

        `process` is a worker of the service or the peer, either of which commits under its name.
        """
        held = {"transactional.id": f"{service.name}.load", "transaction.timeout.ms": 900_000}
        producer = self.fill(service, messages, **held)
        cpu, began = cpu_seconds(process), time.time()
        producer.commit_transaction()
        wait_for(lambda: process.poll() is not None or self._is_drained(service), 1)
        assert process.poll() is None, "It has ended."
        seconds = self._last_output_time(service) - began
        return Run(count / seconds, (cpu_seconds(process) - cpu) / seconds)

    def _is_drained(self, service):
        if service.workers:
            return service.drained()
        partitions = [TopicPartition(service.topic("records"), number) for number in PARTITIONS]
        with self.consumer(service.name) as consumer:
            # A transaction's marker follows the last message.
            return all(
                commit.offset >= consumer.get_watermark_offsets(commit)[1] - 1
                for commit in consumer.committed(partitions, 30)
            )

    def restore_seconds(self, service, *options):
        """From the start of a process with an empty data directory, until it is ready."""
        service.workers[0].stop()
        began, worker = time.monotonic(), self.worker(service, *options)
        wait_for(lambda: worker.get("/ready")[0] == 200, 0.1)
        return time.monotonic() - began

    def bytes_of(self, topics):
        """On the broker's disk, of the topics that match a pattern."""
        return sum(each.stat().st_size for each in self.folder.glob(f"kafka/data/{topics}-*/*.log"))

    @contextmanager
    def consumer(self, group="benchmark"):
        options = {"group.id": group, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        consumer = Consumer({"bootstrap.servers": self.broker} | options)
        try:
            yield consumer
        finally:
            consumer.close()

    def _ends(self, service):
        with self.consumer() as consumer:
            partitions = (TopicPartition(service.topic("fused"), number) for number in PARTITIONS)
            return [consumer.get_watermark_offsets(partition)[1] for partition in partitions]

    def _last_output_time(self, service):
        ends = enumerate(self._ends(service))
        with self.consumer() as consumer:
            topic = service.topic("fused")
            consumer.assign([TopicPartition(topic, n, max(0, end - 4)) for n, end in ends])
            return max(message.timestamp()[1] for message in consumer.consume(100, 2)) / 1000
