"""The worker's metrics. `make docs` copies their help texts into the manual."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from stream_fusion.core import limits
from stream_fusion.core.config import Config
from stream_fusion.engine.entities.emitting import SAMPLE_SIZE
from stream_fusion.engine.facts.rerun import Report
from stream_fusion.engine.routing import ENTITIES, TABLES
from stream_fusion.engine.state.store import Step
from stream_fusion.engine.unmatched_retractions import is_retraction
from stream_fusion.formats.messages.dead_letters import REASONS, DeadLetter
from stream_fusion.formats.user_topics.connector_checks import SKIPPED_TRUNCATE
from stream_fusion.formats.user_topics.input_problems import InputProblems
from stream_fusion.fusion.changes import (
    FactChange,
    LabelChange,
    OverrideChange,
    RecordChange,
    Truncation,
    Withdrawal,
)
from stream_fusion.learning.service_models import ServiceModels
from stream_fusion.records.model import RecordModel
from stream_fusion.stream.checkpoint import Checkpoint
from stream_fusion.stream.intake import Intake
from stream_fusion.stream.listener import Listener
from stream_fusion.stream.ports import Offset, Partition
from stream_fusion.stream.topology import Topology
from stream_fusion.worker.config_names import NamesSeen
from stream_fusion.worker.health import Health
from stream_fusion.worker.instruments import NAMESPACE, Instruments
from stream_fusion.worker.mass_deletes import MassDeletes
from stream_fusion.worker.model_changes import ModelChanges
from stream_fusion.worker.quality import Quality

log = logging.getLogger(__name__)

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
_WARNING_SECONDS = 10
_SAMPLE_SECONDS = 0.2
_KINDS: dict[type, str] = {
    **dict.fromkeys((RecordChange, Truncation), "record"),
    **dict.fromkeys((FactChange, LabelChange, Withdrawal), "fact"),
    OverrideChange: "override",
}


class Metrics(Listener, Collector):
    """Turns the loop's events into Prometheus metrics, health and log lines."""

    def __init__(
        self, registry: CollectorRegistry, health: Health, config: Config, model: RecordModel | None
    ) -> None:
        self._health, self.names = health, NamesSeen(config, model)
        self.offsets: dict[Partition, Offset] = {}  # The commits of the worker's partitions.
        self.lag: Mapping[Partition, int] = {}
        registry.register(self)
        ProcessCollector(namespace=NAMESPACE, registry=registry)
        new = Instruments(registry)
        self._quality, self._model_changes = Quality(new, model), ModelChanges(new)
        self._deletes = MassDeletes(new)
        self._messages_in = new.counter(
            "messages_in", "Messages read from the input topics.", "topic"
        )
        self._items_in = new.counter(
            "items_in",
            "Valid items in the input messages. The kind is record, fact (which includes "
            "labels), override or cluster.",
            "kind",
        )
        self._messages_out = new.counter(
            "messages_out",
            "Messages written to the fused topic. The kind is record or tombstone.",
            "kind",
        )
        self._golden_rows = new.counter("golden_rows", "Messages written to the golden topic.")
        self._invalid_values = new.counter(
            "golden_unfit",
            "Fused values that did not fit the type of their golden column.",
            "column",
        )
        self._dead_letters = new.counter("dead_letters", "Dead letters written.", "reason")
        self._outdated = new.counter(
            "outdated_changes",
            "Changes that were ignored because another change wins, or because their record "
            "is erased.",
        )
        self.waiting_records = new.gauge("waiting_records", "Records that are in no cluster yet.")
        self.missing_topics = new.gauge(
            "missing_topics", "Input topics that do not exist. Take the maximum over workers."
        )
        self.problems = InputProblems()  # Intake keeps those that it finds by itself.
        self._problems = new.gauge(
            "input_problems",
            "1 if the worker saw this problem in the topic in the last day. Take the maximum "
            "over workers.",
            "topic",
            "problem",
        )
        self._shown_problems: set[tuple[str, str]] = set()
        self.erasure_at_risk = new.gauge(
            "erasure_at_risk",
            "1 if the last purge of erased values failed, or a topic's settings hinder it. "
            "Take the maximum over workers.",
        )
        self._latency = new.histogram(
            "latency_seconds",
            "Time from the Kafka timestamp of a batch's oldest input to the commit of its "
            "fused records. Facts wait for a consensus rerun, and are not timed.",
            _SECONDS,
        )
        self._batch_seconds = new.histogram(
            "batch_seconds",
            "Duration of a batch that published records, including Kafka's confirmation.",
            _SECONDS,
        )
        self._delivery_retries = new.counter(
            "delivery_retries", "Writes that Kafka did not confirm, and that were retried."
        )
        self.state_bytes = new.gauge(
            "state_bytes",
            "Size of the tables locations and entities, on disk and in write buffers.",
            "table",
        )
        self._restores = new.counter("restores", "Partitions restored from a changelog.", "table")
        self._restored_messages = new.counter(
            "restored_messages", "Changes restored from a changelog.", "table"
        )
        self._stale_partitions = new.gauge(
            "stale_partitions",
            "Partitions that still have to be fused again with the current model, or cleared "
            "of ignored attributes.",
        )
        self.model_info = new.gauge(
            "model_info",
            "Always 1. The label is the model id that newly fused records carry.",
            "model",
        )
        new.gauge("ready", "1 while /ready succeeds.").set_function(
            lambda: not health.why_not_ready()
        )
        new.gauge(
            "stalled_seconds",
            "Time since the worker last made progress, or saw that no input was waiting. Take "
            "the maximum over workers.",
        ).set_function(health.stalled_seconds)
        self._facts_buffered = new.gauge(
            "facts_buffered", "Distinct facts stored, at the last consensus rerun."
        )
        self._facts_accepted = new.gauge(
            "facts_accepted", "Accepted facts, at the last consensus rerun."
        )
        self._facts_only = new.gauge(
            "facts_only_entities",
            "Entities with accepted facts and no record, at the last consensus rerun.",
        )
        self._retractions = new.counter(
            "retractions",
            "Retractions of facts, labels and documents that were read, except those from "
            "--replace-docs.",
        )
        self._matched_retractions = new.counter(
            "matched_retractions",
            "Retractions that removed something. A document's retraction is counted after the "
            "next rerun, possibly by another worker, so compare sums over workers.",
        )
        self._undecided_partitions = new.gauge(
            "consensus_stale_partitions",
            "Partitions that still have verdicts from an earlier consensus. It falls to 0 "
            "once facts stop arriving.",
        )
        self._rerun_seconds = new.histogram(
            "consensus_duration_seconds",
            "Duration of a consensus rerun that had work to do.",
            _SECONDS,
        )
        self._reliability = new.gauge(
            "extractor_reliability",
            "An extractor's reliability according to the consensus, from 0 to 1. All workers "
            "reach the same figure, so take the mean.",
            "extractor",
        )
        self._reran_at = time.monotonic()
        new.gauge(
            "consensus_age_seconds",
            "Time since a consensus rerun ended or found no change, or since the last "
            "rebalance. Take the maximum over workers.",
        ).set_function(lambda: time.monotonic() - self._reran_at if self.offsets else 0)
        self._warned_at = self._sampled_at = -float("inf")
        # A counter that starts at 1 shows no increase, and its first alert would be missed.
        for counter, labels in (
            (self._dead_letters, REASONS),
            (self._items_in, (*_KINDS.values(), "cluster")),
            (self._messages_out, ("record", "tombstone")),
            (self._restores, TABLES),
            (self._restored_messages, TABLES),
        ):
            for label in labels:
                counter.labels(label)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield the lag. It is NaN while the worker is out of its group or cannot reach Kafka."""
        name, labels = f"{NAMESPACE}_lag_messages", ["topic", "partition"]
        family = GaugeMetricFamily(
            name,
            "Offsets not yet processed in the input topics and internal feeds, updated every "
            "second. NaN while the worker is out of its group or cannot reach Kafka. A "
            "partition without a worker has no series.",
            labels=labels,
        )
        is_known = self._health.in_group and self._health.is_kafka_reachable()
        for (topic, number), count in self.lag.items():
            family.add_metric([topic, str(number)], count if is_known else math.nan)
        yield family

    def advanced(self, offsets: Mapping[Partition, Offset]) -> None:
        self.offsets = self.offsets | dict(offsets)

    def committed(self, checkpoint: Checkpoint, seconds: float | None) -> None:
        """Update the metrics from a checkpoint. `seconds` is None for background work."""
        if checkpoint.has_changes:
            self._health.progressed()
        self._count_input(checkpoint)
        self._count_dead_letters(checkpoint.dead_letters)
        self._outdated.inc(sum(step.outdated for step in checkpoint.steps.values()))
        self._note_reinserted(checkpoint)
        steps = [step for task, step in checkpoint.steps.items() if task.table == ENTITIES]
        for step in steps:
            self._matched_retractions.inc(step.matched_retractions)
            self._golden_rows.inc(len(step.golden))
            for column, count in step.invalid_for_column.items():
                self._invalid_values.labels(column).inc(count)
        if any(step.outputs for step in steps):
            self._count_output(steps)
            if seconds is not None:
                self._batch_seconds.observe(seconds)
            if checkpoint.received:
                self._latency.observe(max(0, time.time() - checkpoint.received / 1000))

    def restored(self, table: str, changes: int, is_first: bool) -> None:
        self._health.progressed()
        self._restores.labels(table).inc(is_first)
        self._restored_messages.labels(table).inc(changes)

    def failed(self) -> None:
        self._delivery_retries.inc()

    def postponed(self) -> None:
        self._health.progressed()

    def stale(self, partitions: int) -> None:
        self._stale_partitions.set(partitions)

    def uses(self, topology: Topology, service: ServiceModels) -> None:
        self.model_info.clear()
        self.model_info.labels(topology.fuser.id).set(1)
        model, golden = topology.models.records, topology.config.golden
        self._quality.use(model)
        self.names.add_model(model)
        for column in (golden.columns or (model.attributes if model else ())) if golden else ():
            self._invalid_values.labels(column)
        self._model_changes.note(service)

    def reran(self, report: Report, seconds: float) -> None:
        """Update the metrics on facts after a rerun of the consensus."""
        self._reran_at = time.monotonic()
        if report.had_work:
            self._rerun_seconds.observe(seconds)
        self._facts_buffered.set(report.buffered)
        self._facts_accepted.set(report.accepted)
        self._facts_only.set(report.facts_only)
        self._undecided_partitions.set(report.undecided)
        self._reliability.clear()
        for extractor in sorted(report.reliability)[: limits.EXTRACTORS]:
            self._reliability.labels(extractor).set(report.reliability[extractor])

    def show_problems(self, intake: Intake) -> None:
        """Set the gauge of each input problem that has been seen to 1 or 0."""
        self._deletes.expire(time.monotonic())
        current = self.problems.current() | intake.problems.current()
        # Any topic can have this problem. Its zero shows that a healthy worker has the metric.
        self._shown_problems.update(current, ((topic, "time_ahead") for topic in intake.decoders))
        for labels in self._shown_problems:
            self._problems.labels(*labels).set(labels in current)

    def reassigned(self) -> None:
        """Forget what described the former partitions, so that sums over workers stay right."""
        self.offsets, self.lag = {}, {}
        self._reran_at = time.monotonic()
        facts = (
            self._facts_buffered,
            self._facts_accepted,
            self._facts_only,
            self._undecided_partitions,
        )
        for gauge in *facts, self.waiting_records, self._stale_partitions:
            gauge.set(0)
        for table in TABLES:
            self.state_bytes.labels(table).set(0)

    def _count_input(self, checkpoint: Checkpoint) -> None:
        """Count the input messages and items of a batch."""
        for topic, count in checkpoint.taken_in.items():
            self._messages_in.labels(topic).inc(count)
        sorts = Counter(map(type, checkpoint.inputs))
        for sort, count in sorts.items():
            self._items_in.labels(_KINDS.get(sort, "cluster")).inc(count)
        if "fact" in map(_KINDS.get, sorts):
            self._retractions.inc(sum(map(is_retraction, checkpoint.inputs)))
        self.names.add(checkpoint.inputs)
        self._deletes.add(checkpoint.inputs, time.monotonic())

    def _note_reinserted(self, checkpoint: Checkpoint) -> None:
        """Warn once of a topic whose connector seems to skip truncates."""
        for step in checkpoint.steps.values():
            for topic in step.reinserted:
                if self.problems.note(topic, "truncate_skipped"):
                    log.warning(SKIPPED_TRUNCATE, topic)

    def _count_output(self, steps: list[Step]) -> None:
        """Count the fused records of a batch, and sample some for the metrics on quality."""
        outputs = [message for step in steps for message in step.outputs.values()]
        self._messages_out.labels("record").inc(len(outputs) - outputs.count(None))
        self._messages_out.labels("tombstone").inc(outputs.count(None))
        fused = (entity for step in steps for entity, _ in step.sample.values())
        self.names.add_stored(record for entity in fused for record in entity.records)
        if time.monotonic() - self._sampled_at > _SAMPLE_SECONDS:
            self._sampled_at = time.monotonic()
            sample = {digest: fused for step in steps for digest, fused in step.sample.items()}
            self._quality.sample(sample[digest] for digest in sorted(sample)[:SAMPLE_SIZE])

    def _count_dead_letters(self, letters: Sequence[DeadLetter]) -> None:
        """Count dead letters by reason, and log that there were some."""
        reasons = Counter(letter.reason for letter in letters)
        for reason, count in reasons.items():
            self._dead_letters.labels(reason).inc(count)
        for gap in (letter for letter in letters if letter.reason == "gap"):
            log.error("%s", gap.detail)
        if reasons and time.monotonic() - self._warned_at > _WARNING_SECONDS:
            self._warned_at = time.monotonic()
            log.warning("Messages went to the dead-letter topic: %s.", ", ".join(reasons))
