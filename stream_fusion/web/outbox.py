"""Sends stewards' changes to the input topics, which is the server's only way to change data."""

import secrets
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from stream_fusion.client.topic_io import as_messages
from stream_fusion.core.errors import Unavailable
from stream_fusion.formats.messages.input_items import (
    parse_fact,
    parse_identity,
    parse_override,
    to_item,
)
from stream_fusion.fusion.changes import InputChange, LabelChange, OverrideChange
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.topics import create_topic
from stream_fusion.kafka.writer import send_unfenced
from stream_fusion.resolution.clustering import UNSENT
from stream_fusion.stream.ports import DeliveryError, Outgoing
from stream_fusion.stream.topology import Topics
from stream_fusion.web.follower import Follower
from stream_fusion.web.index.activity import Context

_TUNING = {"linger.ms": 0, "max.in.flight": 1, "message.max.bytes": 2**21}
_UNDOS_KEPT = 1000
_LOCK_SECONDS = 15


class Undo(NamedTuple):
    """Holds the changes that undo a decision, and the steward who may send them."""

    steward: str | None
    changes: Sequence[InputChange]
    checked_model: str | None


class Outbox:
    """Sends decisions to Kafka, and remembers how to undo the latest ones."""

    def __init__(self, connection: Connection, topics: Topics, follower: Follower) -> None:
        self._connection, self._topics, self._follower = connection, topics, follower
        self._lock = threading.Lock()
        self.undos = OrderedDict[str, Undo]()  # By the decision's ref.

    @contextmanager
    def exclusive(self, topic: str) -> Iterator[None]:
        """Hold the decision lock, and wait until the index has all of the topic's messages.

        Decisions are thus made one at a time, and each sees the earlier ones on its topic.
        """
        if not self._lock.acquire(timeout=_LOCK_SECONDS):
            raise Unavailable("Other decisions are waiting for Kafka. Nothing was sent.")
        try:
            try:
                self._follower.catch_up([topic])
            except Unavailable as error:
                raise Unavailable(f"{error} Nothing was sent.") from None
            yield
        finally:
            self._lock.release()

    def decide(
        self, changes: Sequence[InputChange], context: Context, undo: Sequence[InputChange] = ()
    ) -> str:
        """Send a decision, remember its undo, and return its reference in the activity log.

        Call this inside `exclusive`. It waits for the index to read the decision, if it can.
        """
        ref = secrets.token_hex(8)
        self.send(changes, replace(context, ref=ref))
        if undo:
            self.undos[ref] = Undo(context.steward, undo, context.checked_model)
            if len(self.undos) > _UNDOS_KEPT:
                self.undos.popitem(last=False)
        with suppress(Unavailable):  # It is sent all the same.
            self._follower.catch_up([self.topic_of(changes[0])])
        return ref

    def send(self, changes: Sequence[InputChange], context: Context | None = None) -> None:
        """Send changes of one kind, and return once Kafka has them.

        If any of them is invalid, none is sent.
        """
        topics, topic = self._topics, self.topic_of(changes[0])
        parse = {topics.overrides: parse_override, topics.facts: parse_fact}.get(
            topic, parse_identity
        )
        items = list(map(to_item, changes))
        for item in items:
            parse(item, UNSENT)
            item |= {"context": msgspec.to_builtins(context)} if context else {}
        if not self._follower.has_topic(topic):
            create_topic(self._connection, topics, topic)
        try:
            messages = [Outgoing(topic, value, None, 0) for value in as_messages(items)]
            send_unfenced(self._connection, _TUNING, messages)
        except DeliveryError:
            raise Unavailable(
                "Kafka did not confirm, so the change may or may not stand."
            ) from None

    def resend(self, topic: str, value: bytes) -> None:
        """Send a mended dead letter, and return once Kafka has it."""
        try:
            send_unfenced(self._connection, _TUNING, [Outgoing(topic, value, None, 0)])
        except DeliveryError:
            raise Unavailable("Kafka did not confirm, so it may or may not have it.") from None

    def topic_of(self, change: InputChange) -> str:
        """Return the input topic for this kind of change."""
        if isinstance(change, OverrideChange):
            return self._topics.overrides
        return self._topics.facts if isinstance(change, LabelChange) else self._topics.clusters
