"""The work of the timers, which keep the metrics current and free space in Kafka and on disk."""

import logging
from collections import Counter
from collections.abc import Collection
from contextlib import closing

from stream_fusion.core.errors import FusionError
from stream_fusion.engine.locations.locator import waiting_records
from stream_fusion.engine.routing import ENTITIES, LOCATIONS, TABLES
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.group import Group
from stream_fusion.kafka.member import timeouts
from stream_fusion.kafka.retention import Retention
from stream_fusion.kafka.topics import has_lost_its_start
from stream_fusion.settings.models import WorkerSettings
from stream_fusion.stream.loop import Loop
from stream_fusion.stream.ports import DeliveryError, Partition
from stream_fusion.stream.position import deleted_topic_error
from stream_fusion.worker.data_dir import DataDir
from stream_fusion.worker.health import Health
from stream_fusion.worker.metrics import Metrics

log = logging.getLogger(__name__)

# A topic counts as deleted after so many checks in a row, since a broker may hear of it late.
_ABSENCES = 5
_GROUP_SECONDS = 5  # The start is not held up for longer by a check that only warns.
_START_MISSING = (
    "The topic %s had lost its first messages before the workers first read it, so rows that have "
    "not changed since are missing. Send them again; with Debezium, have it snapshot the table."
)


class Monitor:
    """Watches the loop and Kafka from outside the loop."""

    def __init__(
        self,
        settings: WorkerSettings,
        connection: Connection,
        loop: Loop,
        data_dir: DataDir,
        metrics: Metrics,
        health: Health,
    ) -> None:
        self._loop, self._data_dir, self._metrics, self._health = loop, data_dir, metrics, health
        self._admin = connection.new_admin(timeouts(settings.session_timeout))
        self._retention = Retention(
            loop.topology.topics, settings.input_retention, loop.guard.made_topic_ids
        )
        self._erasure_time = settings.erasure_time
        self._missing: set[str] = set()
        self._first_ids: dict[str, int] = {}
        self._absences = Counter[str]()
        health.why_waiting = self._why_waiting
        with closing(Group(connection, settings.name, _GROUP_SECONDS)) as group:
            self._check_starts(group)

    def assigned(self, partitions: Collection[Partition]) -> None:
        """Note that the group has given the worker these partitions."""
        topology = self._loop.topology
        count = sum(partition.topic == topology.topics.feeds[ENTITIES] for partition in partitions)
        log.info("Assigned %d of the %d partitions.", count, topology.layout.partitions)
        self._metrics.reassigned()
        self._health.in_group = True

    def revoked(self) -> None:
        """Note that the worker has lost its partitions."""
        self._health.in_group = False

    def measure_lag(self) -> None:
        """Update the lag and the health checks from the brokers' offsets.

        It asks the brokers itself, since a loop that is stuck or hears nothing would not know.
        """
        committed, health = dict(self._metrics.offsets), self._health
        try:
            self._check_topics()
            partitions = [
                partition for partition in committed if partition.topic not in self._missing
            ]
            stable, ends = self._admin.stable_ends(partitions), self._admin.ends(partitions)
        except DeliveryError:
            self._admin.reconnect()
            return
        self._metrics.lag = {
            partition: max(ends[partition] - committed[partition].next, 0) for partition in ends
        }
        health.note_kafka_answered()
        # What lies behind an open transaction waits, but not for this worker.
        is_idle = all(end <= committed[partition].next for partition, end in stable.items())
        if health.in_group and is_idle and not self._loop.is_restoring:
            health.progressed()

    def trim(self) -> None:
        """Remove the messages that have been applied and are no longer needed."""
        if self._health.in_group:
            try:
                self._retention.trim(self._admin, dict(self._metrics.offsets))
            except DeliveryError as error:
                log.warning("Applied messages were not removed, and stay for now: %s", error)

    def tidy(self) -> None:
        """Report on names and tables, and remove unused tables. Call it on the loop's thread."""
        topology, metrics = self._loop.topology, self._metrics
        metrics.names.report(topology.intake.dropped.met)
        if metrics.names.may_leak:
            metrics.problems.note(topology.topics.fused, "ignore_misses")
        else:
            metrics.problems.withdraw(topology.topics.fused, "ignore_misses")
        for decoder in topology.intake.own_decoders:
            decoder.checks.report()
        metrics.show_problems(topology.intake)
        if self._health.in_group and not self._loop.is_restoring:
            owned = self._loop.owned
            in_use = [task.changelog for task in owned.tasks.values()]
            self._data_dir.tidy(in_use, self._erasure_time / 4)
            waiting = (waiting_records(task.store) for task in owned.of(LOCATIONS))
            self._metrics.waiting_records.set(sum(waiting))
            for table in TABLES:
                size = sum(self._data_dir.open(task.changelog).size() for task in owned.of(table))
                self._metrics.state_bytes.labels(table).set(size)

    def _why_waiting(self) -> str | None:
        """Return what the loop is waiting for, or None if it can work."""
        return "restoring state" if self._loop.is_restoring else self._loop.schedule.unavailable

    def _check_starts(self, group: Group) -> None:
        """Report each of the user's topics that lost messages before its first read.

        This must run before the worker joins, since its first commits hide the evidence.
        """
        for topic in self._loop.topology.intake.own_topics:
            try:
                if has_lost_its_start(self._admin, group, topic):
                    self._metrics.problems.note(topic, "start_missing")
                    log.warning(_START_MISSING, topic)
            except (DeliveryError, FusionError) as error:
                log.warning("Kafka did not say whether %s has its first messages: %s", topic, error)

    def _check_topics(self) -> None:
        """Stop if a topic that the worker writes was deleted, and report missing inputs."""
        topics, wanted = self._loop.topology.topics, self._loop.topology.subscription()
        written = [*topics.state, *topics.derived, topics.models, *self._loop.topology.outputs()]
        ids = self._admin.topic_ids({*wanted, *written, topics.dead_letters})
        for topic in *written, topics.dead_letters:
            self._absences[topic] = 0 if topic in ids else self._absences[topic] + 1
            is_replaced = (
                topic in ids and self._first_ids.setdefault(topic, ids[topic]) != ids[topic]
            )
            if self._absences[topic] >= _ABSENCES or (is_replaced and topic in written):
                if topic in topics.state:
                    raise deleted_topic_error(topics, topic)
                raise FusionError(f"The topic {topic} was deleted. The next start makes it again.")
        missing = set(wanted) - ids.keys() - set(written)
        for topic in sorted(missing - self._missing):
            log.warning(
                "The topic %s does not exist. Waiting for it; if that is a misspelling, correct "
                "the config.",
                topic,
            )
        for topic in sorted(self._missing - missing):
            log.info("The topic %s exists now.", topic)
        self._missing = missing
        self._metrics.missing_topics.set(len(missing))
