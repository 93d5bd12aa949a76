"""The worker's metrics. docs/monitoring.md describes each."""

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from aiokafka import ConsumerRecord, TopicPartition
from prometheus_client import (
    CollectorRegistry,
    ProcessCollector,
    disable_created_metrics,
)

from stream_fusion.engine import limits
from stream_fusion.engine.rerun import Report
from stream_fusion.engine.store import Step
from stream_fusion.formats.dead_letters import REASONS, DeadLetter
from stream_fusion.fusion.changes import InputChange, OverrideChange
from stream_fusion.records.model import RecordModel
from stream_fusion.service.health import Health
from stream_fusion.service.instruments import NAMESPACE, Instruments
from stream_fusion.service.quality import Quality
from stream_fusion.service.topics import TABLES

log = logging.getLogger(__name__)

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
_WARNING_SECONDS = 10
_SAMPLE_SECONDS = 0.2


class Metrics:
    def __init__(
        self, registry: CollectorRegistry, health: Health, model_id: str, model: RecordModel | None
    ) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        ProcessCollector(namespace=NAMESPACE, registry=registry)
        new = Instruments(registry)
        self._quality = Quality(new, model)
        self._messages_in = new.counter("messages_in", "Input messages read.", "topic")
        self._items_in = new.counter("items_in", "Usable items in those messages.", "kind")
        self._messages_out = new.counter("messages_out", "Messages on the fused topic.", "kind")
        self._dead_letters = new.counter("dead_letters", "Dead letters written.", "reason")
        self._outdated = new.counter("outdated_changes", "Changes older than the one held.")
        self._lag = new.gauge("lag_messages", "Messages not yet processed.", "topic", "partition")
        self._latency = new.histogram(
            "latency_seconds", "From a batch's oldest input to its fused records.", _SECONDS
        )
        self.batch_seconds = new.histogram(
            "batch_seconds", "Time to fuse and publish a batch.", _SECONDS
        )
        self.delivery_retries = new.counter(
            "delivery_retries", "Writes that Kafka did not confirm."
        )
        self.state_bytes = new.gauge("state_bytes", "Size of this worker's tables.", "table")
        self.restores = new.counter("restores", "Partitions read from a changelog.", "table")
        self.restored_messages = new.counter("restored_messages", "Changes so read.", "table")
        self.stale_partitions = new.gauge(
            "stale_partitions", "Partitions still to be fused again with the model in use."
        )
        new.gauge("model_info", "The model in use.", "model").labels(model_id).set(1)
        new.gauge("ready", "1 while /ready holds.").set_function(lambda: not health.why_not_ready())
        new.gauge(
            "stalled_seconds", "Time since the worker moved or saw no input waiting."
        ).set_function(health.stalled_seconds)
        self._facts_buffered = new.gauge("facts_buffered", "Distinct facts, at the last rerun.")
        self._facts_accepted = new.gauge("facts_accepted", "Accepted facts, at the last rerun.")
        self._undecided_partitions = new.gauge(
            "consensus_stale_partitions", "Partitions with verdicts from an earlier consensus."
        )
        self._rerun_seconds = new.histogram(
            "consensus_duration_seconds", "Time of a rerun that had work to do.", _SECONDS
        )
        self._reliability = new.gauge(
            "extractor_reliability", "An extractor's reliability by consensus.", "extractor"
        )
        self._reran_at = time.monotonic()
        new.gauge(
            "consensus_age_seconds", "Time since a rerun ended or found no change."
        ).set_function(lambda: time.monotonic() - self._reran_at)
        self._warned_at = self._sampled_at = -float("inf")
        self._lag_shown: Mapping[TopicPartition, int] = {}
        # A counter that starts at 1 shows no increase, and its first alert would be missed.
        for counter, labels in (
            (self._dead_letters, REASONS),
            (self._messages_out, ("record", "tombstone")),
            (self.restores, TABLES),
            (self.restored_messages, TABLES),
        ):
            for label in labels:
                counter.labels(label)

    def took_in(
        self, messages: Sequence[ConsumerRecord], records: int, others: Sequence[InputChange]
    ) -> None:
        for topic, count in Counter(message.topic for message in messages).items():
            self._messages_in.labels(topic).inc(count)
        overrides = sum(isinstance(change, OverrideChange) for change in others)
        self._items_in.labels("record").inc(records)
        self._items_in.labels("fact").inc(len(others) - overrides)
        self._items_in.labels("override").inc(overrides)

    def committed(self, step: Step, received: int | None) -> None:
        self._outdated.inc(step.outdated)
        if not step.outputs:
            return
        tombstones = list(step.outputs.values()).count(None)
        self._messages_out.labels("record").inc(len(step.outputs) - tombstones)
        self._messages_out.labels("tombstone").inc(tombstones)
        if time.monotonic() - self._sampled_at > _SAMPLE_SECONDS:
            self._sampled_at = time.monotonic()
            self._quality.sample(step.sample.values())
        if received:
            self._latency.observe(max(0, time.time() - received / 1000))

    def sent_dead_letters(self, letters: Sequence[DeadLetter]) -> None:
        reasons = Counter(letter.reason for letter in letters)
        for reason, count in reasons.items():
            self._dead_letters.labels(reason).inc(count)
        if reasons and time.monotonic() - self._warned_at > _WARNING_SECONDS:
            self._warned_at = time.monotonic()
            log.warning("Messages went to the dead-letter topic: %s.", ", ".join(reasons))

    def lagging(
        self,
        unfetched: Mapping[TopicPartition, int],
        *waiting: Mapping[TopicPartition, Sequence[ConsumerRecord]],
    ) -> None:
        lag = {
            tp: count + sum(len(w.get(tp, ())) for w in waiting) for tp, count in unfetched.items()
        }
        for source, count in lag.items() - self._lag_shown.items():
            self._lag.labels(*source).set(count)
        self._lag_shown = lag

    def reran(self, report: Report, seconds: float) -> None:
        self._reran_at = time.monotonic()
        if report.had_work:
            self._rerun_seconds.observe(seconds)
        self._facts_buffered.set(report.buffered)
        self._facts_accepted.set(report.accepted)
        self._undecided_partitions.set(report.undecided)
        self._reliability.clear()
        for extractor in sorted(report.reliability)[: limits.EXTRACTORS]:
            self._reliability.labels(extractor).set(report.reliability[extractor])

    def reassigned(self) -> None:
        """Forget what described the former partitions, so that sums over workers stay right."""
        self._lag.clear()
        self._lag_shown = {}
        self._reran_at = time.monotonic()
        facts = self._facts_buffered, self._facts_accepted, self._undecided_partitions
        for gauge in *facts, self.stale_partitions:
            gauge.set(0)
        for table in TABLES:
            self.state_bytes.labels(table).set(0)
