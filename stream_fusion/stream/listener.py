"""The events that the loop reports. The worker turns them into metrics and health checks."""

from collections.abc import Mapping

from stream_fusion.engine.facts.rerun import Report
from stream_fusion.learning.service_models import ServiceModels
from stream_fusion.stream.checkpoint import Checkpoint
from stream_fusion.stream.ports import Offset, Partition
from stream_fusion.stream.topology import Topology


class Listener:
    """Receives the loop's events. Every method does nothing unless a subclass overrides it."""

    def advanced(self, offsets: Mapping[Partition, Offset]) -> None:
        """Note that the consumer group has committed these offsets."""

    def committed(self, checkpoint: Checkpoint, seconds: float | None) -> None:
        """Note a committed checkpoint. `seconds` is its batch's time, or None in the background."""

    def restored(self, table: str, changes: int, is_first: bool) -> None:
        """Note that changes were read from a changelog. `is_first` marks a partition's first."""

    def failed(self) -> None:
        """Note that Kafka did not confirm a write, so the worker will take over again."""

    def postponed(self) -> None:
        """Note that a message still waits for a service, which was just tried again."""

    def stale(self, partitions: int) -> None:
        """Note how many partitions are still to be fused again with the current model."""

    def uses(self, topology: Topology, service: ServiceModels) -> None:
        """Note the models and holds that the worker fuses with, which may be as before."""

    def reran(self, report: Report, seconds: float) -> None:
        """Note that a rerun of the consensus has ended."""
