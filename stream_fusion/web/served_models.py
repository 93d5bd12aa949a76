"""Keeps the server up to date with the service's models and holds, on a thread of its own."""

import logging
import threading
from collections.abc import Callable

from stream_fusion.client.stored_models import NotConfirmed, write_models_topic
from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError, Unavailable
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.log_reader import LogReader
from stream_fusion.records.holds import Hold
from stream_fusion.stream.models_topic import Models, ModelsTopic
from stream_fusion.stream.ports import DeliveryError, Outgoing, Partition
from stream_fusion.web.entity_view import Explainer
from stream_fusion.web.outbox import Unconfirmed

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 1
_LOCK_SECONDS = 15


class ServedModels:
    """Reads the models topic. Requests use its `explainer`, which is replaced at each change."""

    def __init__(self, connection: Connection, topic: str, config: Config, given: Models) -> None:
        """A given model counts only while the service has never had one of its kind."""
        self._connection, self._config, self._given = connection, config, given
        self._models, self.explainer = given, Explainer(given, config)
        self._reader: LogReader | None = None  # It can be made only while Kafka answers.
        self._topic = ModelsTopic(topic)
        self._topic_id: int | None = None
        self._offset = 0
        self._snapshot: ModelsTopic | None = None
        self._lock = threading.Lock()  # Reads of the topic and decisions take turns.
        self._has_failed, self._stopping = False, threading.Event()

    def topic(self) -> ModelsTopic:
        """Return the topic as it was last read, or raise `Unavailable` if it never was."""
        if self._snapshot is None:
            raise Unavailable(f"The server could not read {self._topic.topic}. Its log says why.")
        return self._snapshot

    def holds(self) -> tuple[Hold, ...]:
        """Return all holds, or raise `Unavailable` if the topic has never been read."""
        return self.topic().state.holds()

    def decide(self, plan: Callable[[ModelsTopic], list[Outgoing]]) -> None:
        """Read the topic to its end, send the messages that `plan` makes of it, and read those."""
        if not self._lock.acquire(timeout=_LOCK_SECONDS):
            raise Unavailable("Kafka does not answer. Nothing was sent.")
        try:
            self.follow()
            if self._has_failed:
                raise Unavailable("The service's models cannot be read. Nothing was sent.")
            write_models_topic(self._connection.settings, plan(self.topic()))
            self.follow()
        except NotConfirmed:
            raise Unconfirmed("Kafka did not confirm the decision.") from None
        finally:
            self._lock.release()

    def run(self) -> None:
        """Follow the topic until `stop` is called."""
        while not self._stopping.wait(_PAUSE_SECONDS):
            with self._lock:
                self.follow()
        if self._reader:
            self._reader.close()

    def stop(self) -> None:
        self._stopping.set()

    def follow(self) -> None:
        """Use what is new in the topic. After a failure, what was last read stays in use."""
        try:
            self._reader = self._reader or LogReader(self._connection)
            is_new = self._read(self._reader)
        except (DeliveryError, FusionError) as error:
            if not self._has_failed:
                log.warning("The models in %s cannot be read: %s", self._topic.topic, error)
            self._has_failed = True
            if self._reader:
                self._reader.admin.reconnect()
            return
        self._has_failed = False
        if is_new:
            self._use_current()

    def _use_current(self) -> None:
        """Use the current holds and, as a worker does, the current models if they suit."""
        used, holds = self._topic.state.fusers, self._topic.state.holds()
        try:
            models = self._topic.models_or(self._given)
            explainer = Explainer(models, self._config, used)
        except FusionError as error:
            log.error("The service's model cannot be used, so the last one stays. %s", error)
            models = self._models._replace(holds=holds)
            explainer = Explainer(models, self._config, used)
        self._models, self.explainer, self._snapshot = models, explainer, self._topic.snapshot()

    def _read(self, reader: LogReader) -> bool:
        """Read the topic to its end, and return whether anything may have changed."""
        admin, partition = reader.admin, Partition(self._topic.topic, 0)
        topic_id = admin.topic_ids([partition.topic]).get(partition.topic)
        end = 0 if topic_id is None else admin.stable_ends([partition])[partition]
        # After a failure, Kafka may have come back in an earlier state.
        if topic_id != self._topic_id or end < self._offset or self._has_failed:
            self._topic, self._topic_id, self._offset = self._topic.emptied(), topic_id, 0
        elif end == self._offset and self._snapshot is not None:
            return False
        for message in reader.onwards({partition: self._offset}) if end else ():
            self._topic.add([(message.key, message.value)])
            end = max(end, message.offset + 1)
        self._offset = end
        return True
