"""The process in which a worker trains a model on the service's data, and publishes it."""

import os
import resource
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from stream_fusion.client.stored_models import read_models_topic, write_models_topic
from stream_fusion.client.stored_state import stored_state
from stream_fusion.core.config import FactConfig
from stream_fusion.core.errors import FusionError
from stream_fusion.engine.state import keys
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.learning.remembered_labels import RememberedLabels
from stream_fusion.learning.retraining import occasion_to_train
from stream_fusion.learning.service_models import Rollback, TrainingData
from stream_fusion.learning.succession import train_successor
from stream_fusion.library.stored_records import StoredRecords
from stream_fusion.records.batch import Batch
from stream_fusion.records.holds import apply_holds
from stream_fusion.records.model import RecordModel
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.models_topic import ModelsTopic
from stream_fusion.worker.exit import unexpected
from stream_fusion.worker.self_training import TIME_LIMIT, TrainingJob

_MOST_CLAIMS = 300_000  # Fewer than `train` draws, since it shares the worker's memory.
_MOST_BYTES = 2**31
_NOT_NEEDED = "No model is published, since the service's models have changed meanwhile."


def train_and_publish(job: TrainingJob) -> str:
    """Train a model and publish or propose it. Return a line for the worker's log."""
    settings = BrokerSettings(**job.broker)
    topic = read_models_topic(settings)
    history, current = topic.state.history, topic.models().records
    if not (occasion := occasion_to_train(job.census, job.is_settled, topic.state, job.learning)):
        return _NOT_NEEDED
    batch, stored = _draw(settings, job, topic, current)
    holds = tuple(h for h in read_models_topic(settings).state.holds() if h.is_applied)
    data = TrainingData(
        **asdict(job.census), is_settled=job.is_settled, latest=_latest_times(batch), holds=holds
    )
    batch, _ = apply_holds(batch, holds)
    overrides = stored.labels({}, batch)
    model, is_accepted, verdict = train_successor(batch, overrides, current, occasion, job.config)

    if (topic := read_models_topic(settings)).state.history != history:
        return _NOT_NEEDED
    replaces = current.id if current else ""
    if model.id in (replaces, *(event.id for event in history if isinstance(event, Rollback))):
        is_accepted, verdict = False, "The service has had the same model before."
    is_proposal = not is_accepted or topic.state.learning_mode(job.learning) != "auto"
    reason, now = f"{occasion.reason} {verdict}", time.time_ns() // 1000
    messages = topic.messages_to_publish(
        model, "trained", now, reason, is_proposal=is_proposal, replaces=replaces, trained_on=data
    )
    write_models_topic(settings, messages)
    return f"Trained and {'proposed' if is_proposal else 'published'} {model.id}. {reason}"


def _draw(
    settings: BrokerSettings, job: TrainingJob, topic: ModelsTopic, current: RecordModel | None
) -> tuple[Batch, StoredRecords]:
    """Sample the service's entities, with the attributes spelled as they are published."""
    config = replace(job.config, constraints=(), facts=FactConfig())
    fusers = Fusers(config, current, holds=topic.state.holds())
    with stored_state(settings, job.config, None, keys.PARTS) as state:
        entities = state.entities(fusers.facts.schema)
        stored = StoredRecords(entities, RememberedLabels(current), fusers.records, _MOST_CLAIMS)
    return fusers.records.claimed(stored.batch(job.config), {}), stored


def _latest_times(batch: Batch) -> dict[str, int]:
    """Return the time of each source's latest change."""
    latest = np.zeros(len(batch.sources.values) + 1, np.int64)  # The last is for no source.
    np.maximum.at(latest, batch.sources.codes, batch.updated["time"])
    return dict(zip(batch.sources.values, latest.tolist(), strict=False))


def _end_with_worker() -> None:
    """Wait until the worker's end of the pipe closes, and then end this process."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


def _limit_resources() -> None:
    signal.alarm(TIME_LIMIT)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would hold record values.
    with suppress(OSError, ValueError):  # The system may have a lower limit, or no such file.
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
        Path("/proc/self/oom_score_adj").write_text("1000")  # If memory is short, it goes first.


def main() -> None:
    """Run the job on the standard input. Print the outcome, without any record values."""
    _limit_resources()
    status = 1
    try:
        job = msgspec.json.decode(sys.stdin.buffer.readline(), type=TrainingJob)
        threading.Thread(target=_end_with_worker, daemon=True).start()
        outcome, status = train_and_publish(job), 0
    except Exception as error:
        outcome = str(error) if isinstance(error, FusionError) else unexpected(error)
    os.write(sys.stdout.fileno(), outcome.encode(errors="replace"))
    os._exit(status)  # Clients do not end while the broker is away.


if __name__ == "__main__":
    main()
