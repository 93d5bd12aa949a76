"""The service without Kafka: real loops, on a broker and tables in memory and a manual clock.

>>> driver = Driver()
>>> driver.produce("records", b'{"cluster_id": "c1", "record_id": 1, "values": {"city": "Oslo"}}')
>>> driver.settle()
>>> [(name, fused["values"]) for name, fused in driver.history()]
[('c1', {'city': 'Oslo'})]
"""

from collections.abc import Collection, Iterator, Mapping
from copy import copy
from typing import Any

from stream_fusion.core.config import Config
from stream_fusion.core.json_codec import decode
from stream_fusion.engine.facts.rerun import Report
from stream_fusion.engine.routing import TABLES
from stream_fusion.engine.state.store import Rejection
from stream_fusion.facts.fuser import FactModel
from stream_fusion.formats.messages.envelopes import pack, unpack
from stream_fusion.fusion.changes import InputChange, Stamp
from stream_fusion.learning.service_models import LearningMode
from stream_fusion.records.model import RecordModel
from stream_fusion.stream.checkpoint import Checkpoint
from stream_fusion.stream.listener import Listener
from stream_fusion.stream.loop import RETRY_SECONDS, Loop
from stream_fusion.stream.memory import ManualClock, MemoryBroker, MemoryKafka, MemoryTables
from stream_fusion.stream.ports import Message, Outgoing, Partition, Sandbox
from stream_fusion.stream.task import State
from stream_fusion.stream.topology import TopicLayout, Topics, Topology

_CHANGES = "changes"  # A topic of changes that are decoded already, with stamps of their own.
_MOST_TURNS = 10_000


class Worker(Listener):
    """A simulated worker. Its name and its tables outlast restarts, as a data directory does."""

    def __init__(self, driver: "Driver", name: str, topology: Topology) -> None:
        self._driver, self.name = driver, name
        self.tables = MemoryTables(self._interruption)
        self.reports: list[Report] = []
        self.restart(topology)

    def restart(self, topology: Topology, allow_config_change: bool = False) -> None:
        """Replace the worker's loop, as a new process with this topology would."""
        self.broker = MemoryBroker(self._driver.kafka, self.name, self._interruption)
        world = self.broker, self.tables, self._driver.clock, self
        self.loop = Loop(
            copy(topology),  # Each worker changes to a new model in its own time.
            *world,
            allow_config_change=allow_config_change,
            sandbox=self._driver.sandbox,
            learning=self._driver.learning,
        )
        self.loop.register()

    def turn(self) -> bool:
        """Run the loop once, and return whether it had anything to do."""
        appended = len(self._driver.kafka.appended)
        self.loop.process(fetch := self.loop.poll())
        states = {task.state for task in self.loop.owned.tasks.values()}
        return (
            bool(fetch.next_offsets or fetch.out_of_range or states - {State.RUNNING})
            or self.loop.is_busy
            or self.loop.is_restoring
            or len(self._driver.kafka.appended) > appended
        )

    def committed(self, checkpoint: Checkpoint, seconds: float | None) -> None:
        for step in checkpoint.steps.values():
            self._driver.rejections += step.rejections
            self._driver.outdated += step.outdated

    def reran(self, report: Report, seconds: float) -> None:
        self.reports.append(report)

    def _interruption(self) -> None:
        self._driver.interruption(self)


class Driver:
    """Runs simulated workers on an in-memory Kafka, under a test's control."""

    def __init__(
        self,
        model: RecordModel | None = None,
        config: Config | None = None,
        fact_model: FactModel | None = None,
        partitions: int = 3,
        workers: int = 1,
        sandbox: Sandbox | None = None,
        learning: LearningMode = "off",
    ) -> None:
        self.kafka, self.clock, self.topics = MemoryKafka(), ManualClock(), Topics("fusion")
        outputs = {table: (table, partitions) for table in TABLES}
        self.layout = TopicLayout(partitions, {}, outputs, ("golden", partitions))
        self.rejections: list[Rejection] = []
        self.outdated, self.sandbox, self.learning = 0, sandbox, learning
        self.topology = self.topology_of(model, config, fact_model)
        self.workers = [Worker(self, f"worker-{n}", self.topology) for n in range(workers)]
        self.rebalance()

    def topology_of(
        self, model: RecordModel | None, config: Config | None, fact_model: FactModel | None
    ) -> Topology:
        """Return a topology on this driver's topics, for restarting a worker with."""
        topology = Topology(self.topics, self.layout, config or Config(), model, fact_model)
        topology.intake.decoders[_CHANGES] = _unpacked
        return topology

    def interruption(self, worker: Worker) -> None:
        """Do nothing. It is called between any two steps, and tests replace it to cause faults."""

    def rebalance(self, shares: Mapping[Worker, Collection[int]] | None = None) -> None:
        """Give each worker these partitions of every topic. One that is left out is not told."""
        if shares is None:
            numbers, count = range(self.layout.partitions), len(self.workers)
            shares = {worker: numbers[at::count] for at, worker in enumerate(self.workers)}
        self.kafka.generation += 1
        for worker, partitions in shares.items():
            worker.broker.generation = self.kafka.generation
            topics = worker.loop.topology.subscription()
            worker.loop.assign(
                {Partition(topic, number) for topic in topics for number in partitions}
            )

    def produce(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        partition: int = 0,
        headers: list[tuple[str, bytes]] | None = None,
    ) -> None:
        """Append a message to "records", "facts", "overrides", "clusters" or a config's topic."""
        self.clock.now += 0.001
        topic = topic if topic in self.topology.intake.decoders else f"{self.topics.name}.{topic}"
        message = Outgoing(topic, value, key, partition, headers)
        self.kafka.append(message, round(self.clock.now * 1000))

    def produce_changes(self, changes: list[InputChange]) -> None:
        """Append changes that are already decoded, so that they keep their own stamps."""
        for message in pack(changes, None):
            self.produce(_CHANGES, message)

    def settle(self) -> None:
        """Run the workers until none has anything to do."""
        for _ in range(_MOST_TURNS):
            if not sum(worker.turn() for worker in self.workers):
                return
            if any(worker.loop.is_restoring for worker in self.workers):
                self.clock.now += RETRY_SECONDS
        raise RuntimeError("The workers did not come to rest.")

    def messages(self, topic: str, *, uncommitted: bool = False) -> list[Message]:
        """Return a topic's committed messages, or with `uncommitted` all that were ever written."""
        found = [message for message in self.kafka.appended if message.topic == topic]
        if uncommitted:
            return found
        logs = (log for partition, log in self.kafka.logs.items() if partition.topic == topic)
        committed = {id(message) for log in logs for message, _ in log.read(0)}
        return [message for message in found if id(message) in committed]

    def history(self, *, uncommitted: bool = False) -> list[tuple[str, Any]]:
        """Return the fused topic as pairs of cluster id and record. None is a tombstone."""
        return [
            ((message.key or b"").decode(), message.value and decode(message.value))
            for message in self.messages(self.topics.fused, uncommitted=uncommitted)
        ]


def _unpacked(message: Message, _: Stamp) -> Iterator[InputChange]:
    return (c for c in unpack(message.value, "").changes if isinstance(c, InputChange))
