"""The thread that reads the topics into the index, and knows how far behind that is."""

import logging
import math
import sqlite3
import threading
import time
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass

import msgspec
from confluent_kafka import OFFSET_BEGINNING

from stream_fusion.core.errors import FusionError, Unavailable
from stream_fusion.kafka.admin import Offsets, new_admin
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.errors import kafka_errors
from stream_fusion.kafka.reader import Reader
from stream_fusion.kafka.topics import EMBEDDED_PARTITIONS
from stream_fusion.stream.ports import DeliveryError, Fetch, FetchRequest, Message, Partition
from stream_fusion.stream.topology import ENTITIES, Topics
from stream_fusion.web.index import positions, summaries
from stream_fusion.web.index.indexer import Indexer
from stream_fusion.web.rewinding import rewritten_topics
from stream_fusion.worker.health import Health

log = logging.getLogger(__name__)

_FETCH_BYTES = 2**22
_WAIT = 0.2
_TIMEOUT = 10.0
_STALL_SECONDS = 1800  # Rewriting a large index is one step.
# Kafka may have been restored during a silence of this length, so the topics are checked after it.
_SILENT_SECONDS = 3
# A broker that has just become a leader may report too early an end, but not for this long.
_SHORT_END_SECONDS = 5


@dataclass
class _Periodic:
    """Work that takes a tenth of the time at most."""

    work: Callable[[], None]
    pause: float
    due: float = 0

    def run_if_due(self) -> None:
        if (began := time.monotonic()) >= self.due:
            self.work()
            self.due = (now := time.monotonic()) + max(self.pause, 9 * (now - began))


class Follower(Health):
    def __init__(self, connection: Connection, topics: Topics, indexer: Indexer) -> None:
        super().__init__(_STALL_SECONDS)
        self._connection, self._topics, self._indexer = connection, topics, indexer
        self._admin = new_admin(connection, {})
        self._reader = self._new_reader()
        self._starts: Offsets = {}
        self._ends: Offsets = {}
        self._goal: tuple[Offsets, float] | None = None  # Ends to reach, and when they were those.
        self._current_at, self._stale = time.monotonic(), 0
        self._is_cut_off = False
        self._in_touch_at = -math.inf  # When Kafka was last known to have all that the index read.
        self._short_since: float | None = None  # Since when a topic ends before the index's offset.
        self._moved, self._stopping = threading.Condition(), threading.Event()
        self.has_caught_up = False
        self._look = _Periodic(self._look_at_topics, 1)
        self._forget = _Periodic(indexer.forget_erased, 0.5)
        self._tidy = _Periodic(lambda: indexer.tidy(self._starts), 5)
        self._scrubbing = _Periodic(self._scrub, 1)

    @property
    def lag_messages(self) -> int:
        """Unread messages, and entities whose words and doubts are yet to be indexed."""
        return self._unread(self._ends) + self._stale

    @property
    def lag_seconds(self) -> float:
        """The index has all that Kafka had this long ago. At first, it counts from the start."""
        return time.monotonic() - self._current_at

    def has_topic(self, topic: str) -> bool:
        return any(each.topic == topic for each in self._ends)

    def is_kafka_reachable(self) -> bool:
        return not self._is_cut_off

    def why_not_ready(self) -> str | None:
        """What it has is still worth serving while Kafka is away."""
        return self.why_not_live() if self.has_caught_up else "reading the topics"

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._turn()
            except DeliveryError as error:
                if not self._is_cut_off:
                    log.warning("Kafka does not answer (%s). Serving what the index has.", error)
                self._is_cut_off, self._in_touch_at = True, -math.inf
                self._stopping.wait(1)
                self._admin = new_admin(self._connection, {})
            except sqlite3.DatabaseError as error:
                raise self._indexer.database.failure(error) from None
            except msgspec.ValidationError:
                raise FusionError(
                    f"{self._topics.changelogs[ENTITIES]} holds what this release cannot read. "
                    "Upgrade this server to the workers' release."
                ) from None
            self.progressed()
        self._reader.close()

    def stop(self) -> None:
        self._stopping.set()

    def catch_up(self, topics: Collection[str]) -> None:
        """Returns once the index has all that these topics hold now. For other threads."""
        try:
            ends = self._admin.stable_ends([each for each in self._ends if each.topic in topics])
        except DeliveryError:
            raise Unavailable("Kafka does not answer.") from None
        with self._moved:
            if not self._moved.wait_for(
                lambda: self.has_caught_up and not self._unread(ends), _TIMEOUT
            ):
                raise Unavailable("The index is still catching up with Kafka.")

    def message_at(self, partition: Partition, offset: int) -> Message | None:
        """For other threads."""
        try:
            with closing(self._new_reader()) as reader, kafka_errors():
                fetch = reader.fetch(FetchRequest({partition: offset}, _TIMEOUT, 1))
        except DeliveryError:
            fetch = Fetch()
        if not (fetch.next_offsets or fetch.out_of_range):
            raise Unavailable("Kafka does not answer.")
        return next((m for m in fetch.messages.get(partition, ()) if m.offset == offset), None)

    def _turn(self) -> None:
        indexer, reader, read_to = self._indexer, self._reader, self._indexer.offsets
        offsets = {each: self._position(each) or OFFSET_BEGINNING for each in self._to_read()}
        with kafka_errors():
            fetch = reader.fetch(FetchRequest(offsets, _WAIT * indexer.is_refreshed, _FETCH_BYTES))
        # The topics are checked after the fetch, since it may have come from a restored Kafka.
        if time.monotonic() - self._in_touch_at > _SILENT_SECONDS:
            self._look.due = 0
        self._look.run_if_due()
        if self._short_since is not None:
            self._stopping.wait(_WAIT)
            return
        if reader is not self._reader or read_to != indexer.offsets:
            return
        if fetch.next_offsets or not indexer.is_refreshed:
            indexer.apply(fetch, refresh=fetch.size < _FETCH_BYTES or self.has_caught_up)
        if fetch.out_of_range:
            self._in_touch_at = -math.inf
            self._stopping.wait(_WAIT)
        self._forget.run_if_due()
        self._note_progress()
        with self._moved:
            self._moved.notify_all()
        if self.has_caught_up:
            self._tidy.run_if_due()
            self._scrubbing.run_if_due()

    def _to_read(self) -> list[Partition]:
        """At a start the changelog comes first, since it says what is ignored in the others."""
        changelog, goal = self._topics.changelogs[ENTITIES], self._goal[0] if self._goal else {}
        ends = {partition: end for partition, end in goal.items() if partition.topic == changelog}
        return list(ends if not self.has_caught_up and self._unread(ends) else self._ends)

    def _note_progress(self) -> None:
        if not self._indexer.is_refreshed:
            return
        self._stale = 0
        if self._goal and not self._unread(self._goal[0]):
            if not self.has_caught_up:
                log.info("The index has caught up with Kafka.")
            self._current_at, self._goal, self.has_caught_up = self._goal[1], None, True

    def _look_at_topics(self) -> None:
        began, ids = time.monotonic(), self._admin.topic_ids(self._indexer.appliers)
        partitions = [each for topic in ids for each in self._partitions(topic)]
        starts = self._admin.starts(partitions)
        ends, tops = self._admin.stable_ends(partitions), self._admin.ends(partitions)
        anew = self._indexer.note_topic_ids(ids, time.time())
        for topic in sorted(anew):
            log.warning("The topic %s was made anew. Reading it again.", topic)
        if rewound := self._rewound_topics(tops, began):
            log.warning(
                "Kafka no longer has all that the index read from %s, as after a restore from a "
                "backup. Rebuilding the index from what Kafka has now.",
                ", ".join(sorted(rewound)),
            )
            self._indexer.note_rewound(rewound)
            self._indexer.note_topic_ids(ids, time.time())
            self.has_caught_up = False
        has_other_partitions = self._ends and ends.keys() != self._ends.keys()
        if anew or rewound or has_other_partitions or self._is_cut_off:
            # Clients remember a topic's leaders and their epochs, even once those are gone.
            self._reader.close()
            self._reader, self._goal = self._new_reader(), None
            self._admin = new_admin(self._connection, {})
        self._starts, self._ends, self._goal = starts, ends, self._goal or (ends, began)
        self._stale = summaries.stale_count(self._indexer.database.writer)
        self._is_cut_off = False

    def _rewound_topics(self, ends: Offsets, asked_at: float) -> set[str]:
        """Return the topics that end before the index's offsets, or have other messages there."""
        stored = positions.load(self._indexer.database.writer)
        known = {partition: stored[partition] for partition in ends.keys() & stored.keys()}
        if short := {p.topic for p, position in known.items() if position.next > ends[p]}:
            self._short_since, self._in_touch_at = self._short_since or asked_at, -math.inf
            if asked_at - self._short_since < _SHORT_END_SECONDS:
                return set()
        self._short_since = None
        if short or self._connection.is_embedded or asked_at - self._in_touch_at < _SILENT_SECONDS:
            self._in_touch_at = asked_at
            return short
        rewritten = rewritten_topics(self._admin, self._new_reader, known)
        self._in_touch_at = time.monotonic()
        return rewritten

    def _scrub(self) -> None:
        try:
            self._indexer.scrub()
        except sqlite3.OperationalError as error:
            log.error(
                "Erased values are still in the index's files (%s). Rewriting them needs free "
                "disk of twice their size.",
                error,
            )
            self._scrubbing.pause = 60

    def _partitions(self, topic: str) -> list[Partition]:
        if self._connection.is_embedded:
            return [Partition(topic, number) for number in range(EMBEDDED_PARTITIONS)]
        return self._admin.partitions(topic)

    def _position(self, partition: Partition) -> int:
        return max(self._indexer.offsets.get(partition, 0), self._starts.get(partition, 0))

    def _unread(self, ends: Offsets) -> int:
        return sum(max(end - self._position(each), 0) for each, end in ends.items())

    def _new_reader(self) -> Reader:
        return Reader(self._connection, self._topics.name, {})
