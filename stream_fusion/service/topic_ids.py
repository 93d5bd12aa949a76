"""Which topic each offset belongs to. One that is deleted and made again starts a new log."""

import logging
from collections.abc import Collection, Iterable
from time import monotonic
from zlib import crc32

from aiokafka import TopicPartition
from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient

from stream_fusion.errors import FusionError
from stream_fusion.service.connection import Connection
from stream_fusion.service.delivery import DeliveryError, kafka_errors

log = logging.getLogger(__name__)

_TIMEOUT = 5.0
_IDLE_SECONDS = 5.0


class TopicIds:
    """Kafka drops a deleted topic's commits, but a worker may still hold its offsets, and commit
    them again. So each commit names its topic's id, and each fetch is checked against it.
    """

    def __init__(self, connection: Connection, group: str) -> None:
        self._connection, self._group = connection, group
        self._admin = AdminClient(connection.librdkafka())
        self._checked_at = 0.0
        self.of: dict[TopicPartition, int] = {}

    def is_due(self) -> bool:
        return monotonic() - self._checked_at > _IDLE_SECONDS

    def to_rewind(self, partitions: Collection[TopicPartition]) -> set[TopicPartition]:
        """Asked after a fetch: the partitions whose position is not known to be in today's log."""
        self._checked_at = monotonic()
        current = self.current({tp.topic for tp in partitions})
        committed = {} if self.of.keys() >= set(partitions) else self._committed()
        rewound = set()
        for tp in partitions:
            known = self.of.get(tp, committed.get(tp))
            self.of[tp] = current.get(tp.topic) or known or 0
            is_new_log = bool(known) and known != self.of[tp]
            if is_new_log:
                log.warning("The topic %s was made anew. Partition %d is read from its start.", *tp)
            if is_new_log or known is None:
                rewound.add(tp)
        return rewound

    def current(self, topics: Iterable[str]) -> dict[str, int]:
        """A short form of each id, which tells a topic from its predecessor. Some may be gone."""
        wanted, found = TopicCollection(sorted(topics)), {}
        with kafka_errors():
            for name, reply in self._admin.describe_topics(
                wanted, request_timeout=_TIMEOUT
            ).items():
                try:
                    found[name] = crc32(str(reply.result().topic_id).encode())
                except KafkaException as error:
                    if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                        raise
        return found

    def _committed(self) -> dict[TopicPartition, int]:
        """The id that each commit names; 0 if it names none, as when a user has set the offset."""
        try:
            with self._connection.admin() as admin:  # confluent-kafka garbles a commit's metadata.
                commits = admin.list_group_offsets(self._group)[self._group]
        except FusionError as error:
            raise DeliveryError(str(error)) from None
        return {
            TopicPartition(*tp): int(commit.metadata) if (commit.metadata or "").isdecimal() else 0
            for tp, commit in commits.items()
        }
