"""A service on real Kafka, driven from outside as users drive it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from contextlib import closing, suppress
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource, ConfigResourceType
from prometheus_client.parser import text_string_to_metric_families

from deploy.kafka.local_kafka import free_port

COMMAND = [sys.executable, "-m", "stream_fusion"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Most tests compare with a vote or a given model. The option --learning overrides this variable.
NO_LEARNING = {"STREAM_FUSION_LEARNING": "off"}
INPUTS = "records", "facts", "overrides", "clusters"

# For a cluster, where another broker can answer in place of a paused one.
IMPATIENT = {
    "socket.timeout.ms": 3000,
    "socket.connection.setup.timeout.ms": 2000,
    "topic.metadata.refresh.interval.ms": 1000,
    "reconnect.backoff.max.ms": 1000,
}


def eventually(check, seconds=90):
    """The check's result, once it neither fails an assertion nor returns False."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result is not False, "the condition never held"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.3)


def record(cluster_id, record_id, source="crm", updated_at=None, **values):
    item = {"cluster_id": cluster_id, "source": source, "record_id": record_id, "values": values}
    return item | ({"updated_at": updated_at} if updated_at else {})


class Worker:
    def __init__(self, service, label, options, command=COMMAND, env=None):
        self.data_dir = service.folder / label
        self.log_file = service.folder / f"{label}.log"
        self.port = free_port()
        self._command = [
            *command,
            "worker",
            *service.options,
            *("--data-dir", self.data_dir, "--port", self.port),
            *("--session-timeout", 4, "--consensus-interval", 0.5),
        ]
        self.options = options
        self._env = os.environ | ONE_THREAD | NO_LEARNING | (env or {})
        self.start()

    def start(self):
        with self.log_file.open("ab") as log:
            command = last_wins([*self._command, *self.options])
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self._env)

    @property
    def log(self):
        return self.log_file.read_text()

    @property
    def running(self):
        return self.process.poll() is None

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(90)

    def get(self, path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=10) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def refusal(self):
        """Wait for the worker to end with a clear error, and return its log."""
        assert self.process.wait(90) == 1
        assert "Traceback" not in self.log
        return self.log

    def ready(self):
        def check():
            if not self.running:
                raise RuntimeError(f"The worker ended:\n{self.log}")
            assert self.get("/ready")[0] == 200, self.log

        eventually(check)
        return self

    def metric(self, name, **labels):
        """The sum of the samples with these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"stream_fusion_{name}" and labels.items() <= sample.labels.items()
        )


class Service:
    """One --name on a broker, its workers, and plain clients."""

    def __init__(self, broker, folder):
        self.broker, self.folder = broker, folder
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.options = ["--broker", broker, "--name", self.name]
        self.workers = []
        self.client = {"bootstrap.servers": broker, "log_level": 0}
        self.client |= IMPATIENT if "," in broker else {}
        self._producer = self._new_producer()
        self._topics, self._histories = {}, {}

    def _new_producer(self):
        return Producer(self.client | {"message.max.bytes": 2**22, "acks": "all"})

    def worker(self, *options, partitions=2, label=None, **how):
        options = [*options, "--partitions", partitions] if partitions else options
        label = label or f"worker-{len(self.workers)}"
        self.workers.append(Worker(self, label, options, **how))
        return self.workers[-1]

    def run(self, *arguments, **how):
        """A command that talks to Kafka."""
        return run(*arguments, *self.options, **how)

    def sibling(self):
        """Another service on the same broker, for a `with` block."""
        return closing(Service(self.broker, Path(tempfile.mkdtemp(dir=self.folder))))

    def forget_topics(self):
        """For when the broker has gone back to an earlier state."""
        for follower in self._topics.values():
            follower.close()
        self._producer, self._topics, self._histories = self._new_producer(), {}, {}

    def topic(self, suffix):
        return f"{self.name}.{suffix}"

    def admin(self):
        first = next(a for a in self.broker.split(",") if "," not in self.broker or metadata(a))
        return closing(KafkaAdminClient(bootstrap_servers=first))

    def create_topic(self, suffix, partitions, **configs):
        configs = {name.replace("_", "."): value for name, value in configs.items()}
        options = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
        with self.admin() as admin:
            admin.create_topics({self.topic(suffix): options}, wait_for_metadata=True)

    def delete_topic(self, suffix):
        with self.admin() as admin:
            admin.delete_topics([self.topic(suffix)])
            eventually(lambda: self.topic(suffix) not in admin.list_topics())
        self._producer = self._new_producer()  # The old one knows the old topic's leaders.

    def make_anew(self, suffix, partitions, **configs):
        self.delete_topic(suffix)
        self.create_topic(suffix, partitions, **configs)

    def limit_message_size(self, suffix, size):
        settings = {"max.message.bytes": str(size)}
        with self.admin() as admin:
            admin.alter_configs(
                [ConfigResource(ConfigResourceType.TOPIC, self.topic(suffix), settings)]
            )

    def produce(self, suffix, *messages, **options):
        """Bytes and None go as they are, anything else as JSON."""
        errors = []
        for message in messages:
            time.sleep(0.002)  # Its own timestamp orders it, whichever partition it gets.
            value = message if isinstance(message, bytes | None) else json.dumps(message).encode()
            self._producer.produce(
                self.topic(suffix), value, on_delivery=lambda e, _: errors.append(e), **options
            )
        self._producer.flush(120)
        assert errors == [None] * len(messages)

    def forward_input(self, backup, to):
        """Send another service the input that this backup of this service lacks."""
        offsets = json.loads((backup / "backup.json").read_text())["offsets"]
        starts = {(topic, partition): offset for topic, partition, offset, _ in offsets}
        for suffix in INPUTS:
            for message in sorted(self.read(suffix), key=lambda each: each.timestamp()):
                if message.offset() >= starts[message.topic(), message.partition()]:
                    content = message.value(), message.key()
                    to._producer.produce(
                        to.topic(suffix), *content, timestamp=message.timestamp()[1]
                    )
        assert to._producer.flush(120) == 0

    def read(self, suffix, isolation="read_uncommitted"):
        """All of a topic so far. By default aborted messages too, which is the harder test."""
        if (suffix, isolation) not in self._topics:
            self._topics[suffix, isolation] = self.follower(suffix, isolation)
        return self._topics[suffix, isolation].catch_up()

    def follower(self, suffix, isolation="read_uncommitted"):
        return _Follower(self.client, self.topic(suffix), isolation)

    def history(self, isolation="read_uncommitted"):
        """The fused topic as pairs of cluster id and record; None is a tombstone."""
        parsed = self._histories.setdefault(isolation, [])
        new = self.read("fused", isolation)[len(parsed) :]
        parsed += [(m.key().decode(), m.value() and json.loads(m.value())) for m in new]
        return [(key, fused) for key, fused in parsed if key]  # A purge writes the empty key.

    def fused(self):
        return dict(self.history())

    def values(self):
        return {key: fused and fused["values"] for key, fused in self.fused().items()}

    def expect(self, values):
        def check():
            assert self.values() == values, "".join(worker.log for worker in self.workers)

        eventually(check)

    def dead_letters(self):
        return [json.loads(message.value()) for message in self.read("dead-letters")]

    def uncommitted(self, *suffixes):
        """How many offsets of these topics lie past the group's commits."""
        with closing(Consumer(self.client | {"group.id": self.name})) as consumer:
            partitions = [p for s in suffixes for p in _partitions(consumer, self.topic(s))]
            return sum(
                consumer.get_watermark_offsets(partition, 30)[1] - max(partition.offset, 0)
                for partition in consumer.committed(partitions, 30)
            )

    def drained(self):
        return self.uncommitted(*INPUTS, "internal.locations", "internal.entities") == 0

    def close(self):
        for worker in self.workers:
            worker.stop(signal.SIGKILL)
        for follower in self._topics.values():
            follower.close()


def last_wins(arguments):
    """Let a test replace the harness's options, since the commands refuse two values for one."""
    kept = list(map(str, arguments))
    for flag in "--broker", "--data-dir", "--session-timeout", "--consensus-interval", "--learning":
        while kept.count(flag) > 1:
            del kept[(at := kept.index(flag)) : at + 2]
    return kept


def run(*arguments, check=True, env=None, cwd=None):
    command = last_wins([*COMMAND, *arguments])
    env = os.environ | ONE_THREAD | (env or {})
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=env, cwd=cwd)
    assert done.returncode == 0 or not check, done.stderr
    return done


def metadata(address):
    """The cluster as one broker sees it, or None if it does not answer."""
    with suppress(KafkaException):
        return Producer({"bootstrap.servers": address, "log_level": 0}).list_topics(timeout=3)
    return None


class _Follower:
    def __init__(self, client, topic, isolation):
        options = {"group.id": "tests", "enable.auto.commit": False, "isolation.level": isolation}
        ends = {"enable.partition.eof": True, "fetch.wait.max.ms": 10}
        self.consumer = Consumer(client | options | ends | {"auto.offset.reset": "earliest"})
        self._topic, self._messages, self._next = topic, [], {}

    def close(self):
        self.consumer.close()

    def catch_up(self):
        partitions = _partitions(self.consumer, self._topic)
        for partition in partitions:
            partition.offset = self._next.get(partition.partition, 0)
        self.consumer.assign(partitions)
        unfinished, deadline = {p.partition for p in partitions}, time.monotonic() + 120
        while unfinished:
            assert time.monotonic() < deadline, f"{self._topic} was not read to its end"
            for message in self.consumer.consume(10_000, 0.02):
                if not message.error():
                    self._messages.append(message)
                    self._next[message.partition()] = message.offset() + 1
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
        self.consumer.unassign()
        return self._messages


def _partitions(client, topic):
    def ask():
        with suppress(KafkaException):  # The question may have gone to a paused broker.
            return client.list_topics(topic, 5)
        return False

    numbers = eventually(ask).topics[topic].partitions
    return [TopicPartition(topic, number) for number in numbers]
