"""Keeps one worker's topology up to date with the service's models, holds and golden columns."""

import logging

from stream_fusion.core.errors import FusionError
from stream_fusion.learning.service_models import Event, FuserUse, GoldenColumns, HoldRevision
from stream_fusion.stream.listener import Listener
from stream_fusion.stream.models_topic import Models, ModelsTopic, kind_of
from stream_fusion.stream.ports import Broker, Clock, Partition
from stream_fusion.stream.topology import Topology

log = logging.getLogger(__name__)


class ModelFollower:
    """Reads the models topic, and changes the topology in place when that has more."""

    def __init__(
        self, topology: Topology, broker: Broker, clock: Clock, listener: Listener
    ) -> None:
        self._topology, self._broker, self._clock = topology, broker, clock
        self._listener, self._partition = listener, Partition(topology.topics.models, 0)
        self.topic, self._offset = ModelsTopic(topology.topics.models), 0

    def start(self, keeps_found_holds: bool) -> None:
        """Publish the models that the worker was given, if they are new, and use the service's.

        It raises `FusionError` if the service's models do not suit the worker's config.
        """
        self._read()
        given, now = self._topology.given, round(self._clock.time() * 1e6)
        for kind, model in ("record", given.records), ("fact", given.facts):
            if model and not self.topic.is_last_given(model):
                reason = f"A worker was started with this {kind} model."
                self._broker.append(self.topic.messages_to_publish(model, "given", now, reason))
        self._read()
        try:
            if not keeps_found_holds:
                self._withdraw_found_holds()
            self._use_current()
        except FusionError as error:
            raise FusionError(
                f"The service's current model cannot be used. {error} `stream-fusion models "
                "rollback` returns to the model before it."
            ) from None

    def follow(self, from_start: bool = False) -> bool:
        """Use what is new in the topic, and return whether entities must be fused again."""
        end = self._broker.ends([self._partition])[self._partition]
        if from_start or end < self._offset:  # Kafka may have been restored to an earlier state.
            self.topic, self._offset = self.topic.emptied(), 0
        elif end == self._offset:
            return False
        self._read()
        before = self._topology.entities.id, self._topology.fact_fuser.id
        try:
            self._use_current()
        except FusionError as error:
            log.error("The service's new model cannot be used, so the last one stays. %s", error)
            self._use(self._topology.models._replace(holds=self.topic.state.holds()))
        return before != (self._topology.entities.id, self._topology.fact_fuser.id)

    def send(self, events: list[Event]) -> None:
        """Write events to the topic. They take effect when they are read back."""
        self._broker.append(self.topic.messages(events))

    def _withdraw_found_holds(self) -> None:
        """Withdraw the holds that the service made. Those that came with the model stay."""
        model, _, holds = self.topic.models()
        kept = {hold.id for hold in model.holds} if model else set()
        if found := [h for h in holds if h.is_automatic and h.is_undecided and h.id not in kept]:
            self.send([HoldRevision(hold, by_person=False, is_withdrawn=True) for hold in found])
            self._read()

    def _read(self) -> None:
        for _, entries, next_offset in self._broker.read({self._partition: self._offset}):
            self.topic.add(entries)
            self._offset = next_offset

    def _use_current(self) -> None:
        """Use the current models. The first worker that knows the golden columns fixes them."""
        topology, settings = self._topology, self._topology.golden_settings
        while settings not in self.topic.state.golden_columns and (
            columns := topology.golden_columns(self.topic.models())
        ):
            self.send([GoldenColumns(settings, columns)])
            self._read()
        self._use(self.topic.models())

    def _use(self, models: Models) -> None:
        """Use these models, with the golden columns that are fixed under this config."""
        fixed = self.topic.state.golden_columns.get(self._topology.golden_settings)
        self._topology.use(models, fixed.columns if fixed else ())
        self._listener.uses(self._topology, self.topic.state)
        if (fuser := self._topology.fuser).id not in self.topic.state.fusers:
            ids = {kind_of(model): model.id for model in (models.records, models.facts) if model}
            self.send([FuserUse(fuser.id, fuser.settings_id, ids)])
