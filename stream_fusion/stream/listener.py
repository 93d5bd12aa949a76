"""What the loop tells the world of its work. The service makes metrics and health of it."""

from collections.abc import Mapping

from stream_fusion.engine.facts.rerun import Report
from stream_fusion.stream.checkpoint import Checkpoint
from stream_fusion.stream.ports import Offset, Partition


class Listener:
    def advanced(self, offsets: Mapping[Partition, Offset]) -> None:
        """The group has these offsets."""

    def committed(self, checkpoint: Checkpoint, seconds: float | None) -> None:
        """It has taken effect, that long after its turn began. Background work is not timed."""

    def restored(self, table: str, changes: int, is_first: bool) -> None:
        """Part of a changelog was read; with `is_first`, the first part of that partition's."""

    def failed(self) -> None:
        """Kafka did not confirm, and the worker will take over again."""

    def postponed(self) -> None:
        """A message waits for a service, which was just tried again."""

    def stale(self, partitions: int) -> None:
        """So many are still to be fused again with the model in use."""

    def reran(self, report: Report, seconds: float) -> None: ...
