"""Questions about the workers' consumer group, from a client that is not a member.

They go through kafka-python, because librdkafka's admin client is not safe for them. It crashes
the process if the group's coordinator is starting or has moved
(https://github.com/confluentinc/confluent-kafka-python/issues/1982).
"""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from time import monotonic, sleep
from typing import Any, TypeVar

from kafka import KafkaAdminClient, errors

from stream_fusion.core.errors import FusionError
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.errors import ACL_REMEDY
from stream_fusion.kafka.member import TOPIC_ID, as_offset
from stream_fusion.stream.ports import DeliveryError, Offset, Partition

Answer = TypeVar("Answer")

_COORDINATOR_SECONDS = 60
_PAUSE = 0.1


class Group:
    """A view of a consumer group. It connects at the first question, and must be closed.

    Its methods try again while the group's coordinator is loading or moving. After `patience`
    seconds, they raise `DeliveryError`.
    """

    def __init__(
        self, connection: Connection, name: str, patience: float = _COORDINATOR_SECONDS
    ) -> None:
        self._connection, self.name, self._patience = connection, name, patience
        self._client: KafkaAdminClient | None = None
        self._cleanup = ExitStack()

    def has_members(self) -> bool:
        """Whether any worker runs."""
        return self.assigned_topics() is not None

    def assigned_topics(self) -> set[str] | None:
        """Return the topics that the members read: none in a rebalance, None with no member."""
        members = self._ask(self._members)
        shares = (member["member_assignment"] for member in members if member["member_assignment"])
        topics = {entry["topic"] for share in shares for entry in share["assigned_partitions"]}
        return topics if members else None

    def commits(self) -> dict[Partition, int]:
        """Return the group's offsets, except those of format 1, which had no crosswalk."""
        return {
            partition: commit.offset
            for partition, commit in self._committed().items()
            if (commit.metadata or "").startswith(TOPIC_ID)
        }

    def offsets(self, partitions: Collection[Partition]) -> dict[Partition, Offset]:
        """Return the committed offset and topic id of those of the partitions that have one."""
        found = self._committed() if partitions else {}
        return {
            partition: as_offset(found[partition].offset, found[partition].metadata)
            for partition in found.keys() & partitions
        }

    def close(self) -> None:
        self._client = None
        self._cleanup.close()

    def _committed(self) -> dict[Partition, Any]:
        """Return the last commit for each partition."""
        found = self._ask(lambda client: client.list_group_offsets(self.name)[self.name])
        return {Partition(*key): commit for key, commit in found.items() if commit.offset >= 0}

    def _members(self, client: KafkaAdminClient) -> list[dict[str, Any]]:
        """Return the description of each member. A group that does not exist has none."""
        description = client.describe_groups([self.name])[self.name]
        # This call does not raise the broker's error, but returns its text.
        error = description["error"]
        if not error or errors.GroupIdNotFoundError.__name__ in error:
            return list(description["members"])
        if errors.GroupAuthorizationFailedError.__name__ in error:
            raise errors.GroupAuthorizationFailedError(error)
        raise errors.CoordinatorNotAvailableError(error)

    def _ask(self, question: Callable[[KafkaAdminClient], Answer]) -> Answer:
        """Return the answer to a question, asking again after an error that may pass."""
        deadline = monotonic() + self._patience
        while True:
            try:
                if self._client is None:
                    self._client = self._cleanup.enter_context(self._connection.admin())
                return question(self._client)
            except errors.GroupAuthorizationFailedError:
                raise FusionError(
                    f"Kafka refused: Group authorization failed for {self.name}. {ACL_REMEDY}"
                ) from None
            except (errors.KafkaError, FusionError) as error:
                self.close()  # A client remembers the coordinator, even once that has moved.
                is_lasting = isinstance(error, errors.KafkaError) and not error.retriable
                if is_lasting or monotonic() > deadline:
                    raise DeliveryError(str(error)) from None
            sleep(_PAUSE)
