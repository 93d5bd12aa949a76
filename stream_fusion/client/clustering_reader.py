"""Reads which records the service holds now, and in which entities."""

from collections.abc import Iterator
from sys import intern
from time import monotonic, sleep

import msgspec

from stream_fusion.client.catching_up import CatchingUp, Progress
from stream_fusion.core.config import Config
from stream_fusion.engine.locations.crosswalk import CrosswalkRow
from stream_fusion.engine.state.order import resolve_order
from stream_fusion.formats.messages.input_items import parse_identity, parse_record
from stream_fusion.fusion.changes import Assignment, Erasure, IdentityChange, RecordChange, RecordId
from stream_fusion.fusion.fused import RecordRef
from stream_fusion.kafka.admin import Offsets
from stream_fusion.kafka.log_reader import LogReader, reading
from stream_fusion.resolution.clustering import Clustering
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.ports import Message, Partition
from stream_fusion.stream.topology import Topics

Crosswalk = dict[RecordId, str | None]

_COMMIT_SECONDS = 2  # A live worker ends its transaction within this time.
_decode_key = msgspec.json.Decoder(RecordRef).decode
_decode_row = msgspec.json.Decoder(CrosswalkRow).decode


def read_crosswalk(settings: BrokerSettings, config: Config, progress: Progress) -> Crosswalk:
    """Return each record's cluster id, once the workers have applied all input so far."""
    with reading(settings) as reader:
        return _CurrentCrosswalk(reader, Topics(settings.name), config, progress).crosswalk


def published_records(settings: BrokerSettings, seconds: float) -> set[RecordId] | None:
    """Return the crosswalk's records without waiting for the workers, or None if time runs out."""
    deadline, records = monotonic() + seconds, set[RecordId]()
    with reading(settings) as reader:
        topic = Topics(settings.name).crosswalk
        ends = reader.admin.ends(reader.admin.partitions(topic))
        # A read would wait for a dead worker's open transaction until Kafka aborts it.
        patience = min(deadline, monotonic() + _COMMIT_SECONDS)
        while any(
            end < ends[partition] for partition, end in reader.admin.stable_ends(ends).items()
        ):
            if monotonic() > patience:
                return None
            sleep(0.05)
        for message in reader.whole(topic):
            if monotonic() > deadline:
                return None
            record, row = crosswalk_entry(message)
            (records.add if row else records.discard)(record)
    return records


def read_clustering(settings: BrokerSettings, config: Config, progress: Progress) -> Clustering:
    """Return the current clustering, with the assignments and merges behind it."""
    with reading(settings) as reader:
        present = _CurrentCrosswalk(reader, Topics(settings.name), config, progress)
        return Clustering(present.crosswalk, present.items(), present.former_ids)


def read_decisions(settings: BrokerSettings, config: Config) -> Clustering:
    """Return the clustering that the clusters topic alone gives, which needs no worker."""
    with reading(settings) as reader:
        return Clustering({}, _items(reader, Topics(settings.name), config))


def crosswalk_entry(message: Message) -> tuple[RecordId, CrosswalkRow | None]:
    """Decode a message of the crosswalk topic into its record and its row, if any."""
    row = None if message.value is None else _decode_row(message.value)
    named = row or _decode_key(message.key or b"")
    return (intern(named.source or ""), named.record_id), row


class _CurrentCrosswalk:
    """The current crosswalk, from its topic or, before any worker has run, from the input."""

    def __init__(
        self, reader: LogReader, topics: Topics, config: Config, progress: Progress
    ) -> None:
        self._reader, self._topics, self._config = reader, topics, config
        self._workers = CatchingUp(reader, topics, [topic.topic for topic in config.topics])
        self._unread: Offsets = self._workers.wait(progress) or {}
        self.crosswalk: Crosswalk = {}
        self.former_ids: set[str] = set()
        if self._workers.has_state:
            self._read_crosswalk()
        else:
            self._read_input()

    def items(self) -> Iterator[IdentityChange]:
        """Yield the changes in the clusters topic, and refuse an unread lift or erasure.

        Only a worker knows a record's own cluster id, which a lift would bring back.
        """
        for change in _items(self._reader, self._topics, self._config):
            is_lift = isinstance(change, Assignment) and change.is_empty
            if self._workers.has_state and (is_lift or isinstance(change, Erasure)):
                _, number, offset, _, topic = change.stamp[:5]
                if offset >= self._unread.get(Partition(topic, number), offset + 1):
                    cause = f"No worker runs, and {topic} has an unread lift or erasure"
                    raise self._workers.refusal(cause)
            yield change

    def _read_crosswalk(self) -> None:
        """Read each record's cluster from the crosswalk topic, and note every id that occurs."""
        for message in self._reader.whole(self._topics.crosswalk):
            record, row = crosswalk_entry(message)
            if row is None:
                self.crosswalk.pop(record, None)
                continue
            self.crosswalk[record] = name = row.cluster_id and intern(row.cluster_id)
            if name:
                self.former_ids.add(name)

    def _read_input(self) -> None:
        """Work out the crosswalk that the first worker will make of the records topic."""
        held: dict[RecordId, list[RecordChange]] = {}
        topic, real_ids = self._topics.records, self._config.real_ids
        for change in self._reader.changes(topic, parse_record, real_ids):
            assert isinstance(change, RecordChange)
            record = change.source, change.record_id
            slim = msgspec.structs.replace(change, values=_SOME if change.values else {})
            held[record] = resolve_order(held.get(record, ()), slim)
        self.crosswalk = {
            r: changes[0].cluster_id for r, changes in held.items() if not changes[0].is_empty
        }


def _items(reader: LogReader, topics: Topics, config: Config) -> Iterator[IdentityChange]:
    """Yield the assignments, merges and erasures in the clusters topic."""
    changes = reader.changes(topics.clusters, parse_identity, config.real_ids)
    return (change for change in changes if isinstance(change, IdentityChange))


_SOME = {"": None}  # Stands for a record's values, which would fill the memory.
