"""Keeps the server up to date with the service's models and holds, on a thread of its own."""

import logging
import threading
from contextlib import closing

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError, Unavailable
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.log_reader import LogReader
from stream_fusion.records.holds import Hold
from stream_fusion.stream.models_topic import Models, ModelsTopic
from stream_fusion.stream.ports import DeliveryError, Partition
from stream_fusion.web.entity_view import Explainer

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 1


class ServedModels:
    """Reads the models topic. Requests use its `explainer`, which is replaced at each change."""

    def __init__(self, connection: Connection, topic: str, config: Config, given: Models) -> None:
        """A given model counts only while the service has never had one of its kind."""
        self._config, self._given = config, given
        self._models, self.explainer = given, Explainer(given, config)
        self._reader, self._topic = LogReader(connection), ModelsTopic(topic)
        self._topic_id: int | None = None
        self._offset = 0
        self._holds: tuple[Hold, ...] | None = None
        self._has_failed, self._stopping = False, threading.Event()
        self._follow()

    def holds(self) -> tuple[Hold, ...]:
        """Return all holds, or raise `Unavailable` if the topic has never been read."""
        if self._holds is None:
            raise Unavailable(f"The server could not read {self._topic.topic}. Its log says why.")
        return self._holds

    def run(self) -> None:
        """Follow the topic until `stop` is called."""
        with closing(self._reader):
            while not self._stopping.wait(_PAUSE_SECONDS):
                self._follow()

    def stop(self) -> None:
        self._stopping.set()

    def _follow(self) -> None:
        """Use what is new in the topic. After a failure, what was last read stays in use."""
        try:
            is_new = self._read()
        except (DeliveryError, FusionError) as error:
            if not self._has_failed:
                log.warning("The models in %s cannot be read: %s", self._topic.topic, error)
            self._has_failed = True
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
        self._models, self.explainer, self._holds = models, explainer, holds

    def _read(self) -> bool:
        """Read the topic to its end, and return whether anything may have changed."""
        admin, partition = self._reader.admin, Partition(self._topic.topic, 0)
        topic_id = admin.topic_ids([partition.topic]).get(partition.topic)
        end = 0 if topic_id is None else admin.stable_ends([partition])[partition]
        # After a failure, Kafka may have come back in an earlier state.
        if topic_id != self._topic_id or end < self._offset or self._has_failed:
            self._topic, self._topic_id, self._offset = self._topic.emptied(), topic_id, 0
        elif end == self._offset and self._holds is not None:
            return False
        for message in self._reader.onwards({partition: self._offset}) if end else ():
            self._topic.add([(message.key, message.value)])
            end = max(end, message.offset + 1)
        self._offset = end
        return True
