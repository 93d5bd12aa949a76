"""Encodes what each partition reports about its sources, and adds up the partitions' reports.

The topic is compacted. For each partition it has one message with its census, and one for each
source and attribute with the sample of its changes. They hold short hashes of ids and values.
"""

from collections.abc import Container, Iterable, Mapping
from contextlib import suppress

import msgspec
import numpy as np

from stream_fusion.core.json_codec import encode
from stream_fusion.learning.observations import OBSERVATION, Observations, Series
from stream_fusion.learning.service_models import Census
from stream_fusion.stream.ports import Outgoing

_decode_key = msgspec.json.Decoder(tuple[int, Series | None]).decode


class PartitionReport(msgspec.Struct, frozen=True):
    """What a partition reports besides its samples."""

    census: Census
    series: list[Series]  # A sample that is not listed is from an earlier owner.
    is_current: bool  # Its worker had no backlog, and the samples have all that was applied.


class WatchReports:
    """The last report of each partition."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.partitions: dict[int, PartitionReport] = {}
        self._samples: dict[tuple[int, Series], Observations] = {}
        self.revised = False  # A report has changed since this was cleared.

    def replace(
        self, partition: int, report: PartitionReport, revised: Mapping[Series, Observations | None]
    ) -> list[Outgoing]:
        """Take a report and the samples that have changed, and return the messages for them."""
        messages = []
        for series, sample in revised.items():
            self._store(partition, series, sample)
            value = None if sample is None else sample.tobytes()
            messages.append(Outgoing(self.topic, value, encode((partition, series)), 0))
        if report != self.partitions.get(partition):
            self.partitions[partition], self.revised = report, True
            messages.append(Outgoing(self.topic, encode(report), encode((partition, None)), 0))
        return messages

    def add(
        self, entries: Iterable[tuple[bytes, bytes | None]], except_for: Container[int]
    ) -> None:
        """Apply the topic's next keys and values. One that cannot be read is left out."""
        for key, value in entries:
            with suppress(ValueError):
                partition, series = _decode_key(key)
                if partition in except_for:
                    continue
                if series:
                    self._store(
                        partition, series, np.frombuffer(value, OBSERVATION) if value else None
                    )
                elif value:
                    self.replace(partition, msgspec.json.decode(value, type=PartitionReport), {})

    def sample(self) -> dict[Series, Observations]:
        """Return the changes of all partitions, each series in order of time."""
        parts: dict[Series, list[Observations]] = {}
        for partition, report in sorted(self.partitions.items()):
            for series in report.series:
                if (found := self._samples.get((partition, series))) is not None:
                    parts.setdefault(series, []).append(found)
        joined = {series: np.concatenate(found) for series, found in parts.items()}
        return {
            series: found[found["time"].argsort(kind="stable")] for series, found in joined.items()
        }

    def _store(self, partition: int, series: Series, sample: Observations | None) -> None:
        self.revised = True
        if sample is None:
            self._samples.pop((partition, series), None)
        else:
            self._samples[partition, series] = sample
