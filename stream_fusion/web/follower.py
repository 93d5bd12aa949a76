"""Reads the topics into the index on one thread, and tracks how far behind the index is."""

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
from stream_fusion.engine.routing import ENTITIES
from stream_fusion.kafka.admin import Offsets
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.errors import kafka_errors
from stream_fusion.kafka.reader import Reader
from stream_fusion.stream.ports import DeliveryError, Fetch, FetchRequest, Message, Partition
from stream_fusion.stream.topology import Topics
from stream_fusion.web.index import erasure, positions, summaries
from stream_fusion.web.index.database import get_metadata
from stream_fusion.web.index.indexer import Indexer
from stream_fusion.web.rewinding import rewritten_topics
from stream_fusion.worker.health import Health

log = logging.getLogger(__name__)

_FETCH_BYTES = 2**22
_WAIT = 0.2
_TIMEOUT = 10.0
_ERASURE_WAIT = 3.0  # A request waits this long for erasures, before it is refused.
_STALL_SECONDS = 1800  # Rewriting a large index is one step.
# Kafka may have been restored during a silence of this length, so the topics are checked after it.
_SILENT_SECONDS = 3
# A broker that has just become a leader may report too early an end, but not for this long.
_SHORT_END_SECONDS = 5


@dataclass
class _Periodic:
    """Runs a job repeatedly, with pauses so that it takes at most a tenth of the time."""

    work: Callable[[], None]
    pause: float
    due: float = 0

    def run_if_due(self) -> None:
        """Run the job if its pause is over, and schedule the next run."""
        if (began := time.monotonic()) >= self.due:
            self.work()
            self.due = (now := time.monotonic()) + max(self.pause, 9 * (now - began))


class Follower(Health):
    """Keeps the index up to date with Kafka, and reports its lag and health."""

    def __init__(self, connection: Connection, topics: Topics, indexer: Indexer) -> None:
        super().__init__(_STALL_SECONDS)
        self._connection, self._topics, self._indexer = connection, topics, indexer
        self._admin = connection.new_admin()
        self._reader = self._new_reader()
        self._starts: Offsets = {}
        self._ends: Offsets = {}
        # These are the end offsets to reach next, with the time at which Kafka reported them.
        self._target: tuple[Offsets, float] | None = None
        self._current_at, self._stale = time.monotonic(), 0
        self._is_unreachable = False
        # At this time, Kafka was last known to have all that the index has read.
        self._verified_at = -math.inf
        # Since this time, some topic has ended before the index's offset.
        self._short_since: float | None = None
        self._advanced, self._stopping = threading.Condition(), threading.Event()
        self.has_caught_up = False
        # Until the index has caught up, this says that nothing in it waits to be erased.
        self._has_nothing_to_erase = False
        self._topic_check = _Periodic(self._check_topics, 1)
        self._forget = _Periodic(indexer.forget_erased, 0.5)
        self._cleanup = _Periodic(lambda: indexer.clean_up(self._starts), 5)
        self._scrubbing = _Periodic(self._scrub, 1)

    @property
    def lag_messages(self) -> int:
        """Return the number of unread messages plus that of entities waiting for a refresh."""
        return self._unread(self._ends) + self._stale

    @property
    def lag_seconds(self) -> float:
        """Return how many seconds ago Kafka held no more than the index has now.

        Until the index first catches up, this is the time since the server started or, if Kafka
        was away then, since their last contact.
        """
        return time.monotonic() - self._current_at

    def has_topic(self, topic: str) -> bool:
        """Return whether the topic existed at the last check."""
        return any(partition.topic == topic for partition in self._ends)

    def is_kafka_reachable(self) -> bool:
        return not self._is_unreachable

    def why_not_ready(self) -> str | None:
        """Return why the server is not ready, or None if it is.

        It is ready while Kafka is away, since the index is still useful.
        """
        is_useful = self.has_caught_up or (self._is_unreachable and self._indexer.offsets)
        return self.why_not_live() if is_useful else "reading the topics"

    def start_without_kafka(self) -> None:
        """Note that Kafka is away, so that the lag counts from the index's last contact with it."""
        last_contact = get_metadata(self._indexer.database.writer, "heard at") or time.time()
        self._is_unreachable, self._current_at = True, time.monotonic() - time.time() + last_contact

    def wait_for_erasures(self) -> None:
        """Block until the index holds nothing that Kafka shows as erased, or raise `Unavailable`.

        This matters after a start. While Kafka is away, the index is served as it is.
        """
        with self._advanced:
            if not self._advanced.wait_for(
                lambda: self.has_caught_up or self._has_nothing_to_erase or self._is_unreachable,
                _ERASURE_WAIT,
            ):
                raise Unavailable(
                    "The index is still catching up with Kafka, and shows nothing until it has "
                    "applied any erasures."
                )

    def run(self) -> None:
        """Index messages until `stop` is called, retrying while Kafka does not answer."""
        while not self._stopping.is_set():
            try:
                self._index_batch()
            except DeliveryError as error:
                if not self._is_unreachable:
                    log.warning("Kafka does not answer (%s). Serving what the index has.", error)
                self._is_unreachable, self._verified_at = True, -math.inf
                self._stopping.wait(1)
                self._admin.reconnect()
            except sqlite3.DatabaseError as error:
                raise self._indexer.database.failure(error) from None
            except msgspec.ValidationError:
                raise FusionError(
                    f"{self._topics.changelogs[ENTITIES]} holds what this release cannot read. "
                    "Upgrade this server to the workers' release."
                ) from None
            self.progressed()
        self._reader.close()
        self._admin.close()

    def stop(self) -> None:
        self._stopping.set()

    def catch_up(self, topics: Collection[str]) -> None:
        """Block until the index has all that these topics hold now, or raise `Unavailable`.

        Call this from other threads than the follower's.
        """
        try:
            ends = self._admin.stable_ends([p for p in self._ends if p.topic in topics])
        except DeliveryError:
            raise Unavailable("Kafka does not answer.") from None
        with self._advanced:
            if not self._advanced.wait_for(
                lambda: self.has_caught_up and not self._unread(ends), _TIMEOUT
            ):
                raise Unavailable("The index is still catching up with Kafka.")

    def message_at(self, partition: Partition, offset: int) -> Message | None:
        """Fetch one message from Kafka, or return None if it is no longer there.

        This uses a reader of its own, so other threads may call it.
        """
        try:
            with closing(self._new_reader()) as reader, kafka_errors():
                fetch = reader.fetch(FetchRequest({partition: offset}, _TIMEOUT, 1))
        except DeliveryError:
            fetch = Fetch()
        if not (fetch.next_offsets or fetch.out_of_range):
            raise Unavailable("Kafka does not answer.")
        return next((m for m in fetch.messages.get(partition, ()) if m.offset == offset), None)

    def _index_batch(self) -> None:
        """Fetch and index one batch of messages, and run the periodic jobs that are due."""
        indexer, reader, read_to = self._indexer, self._reader, self._indexer.offsets
        offsets = {
            partition: self._position(partition) or OFFSET_BEGINNING
            for partition in self._to_read()
        }
        with kafka_errors():
            fetch = reader.fetch(FetchRequest(offsets, _WAIT * indexer.is_refreshed, _FETCH_BYTES))
        # The topics are checked after the fetch, since it may have come from a restored Kafka.
        if time.monotonic() - self._verified_at > _SILENT_SECONDS:
            self._topic_check.due = 0
        self._topic_check.run_if_due()
        if self._short_since is not None:
            self._stopping.wait(_WAIT)
            return
        if reader is not self._reader or read_to != indexer.offsets:
            return
        if fetch.next_offsets or not indexer.is_refreshed:
            indexer.apply(fetch, refresh=fetch.size < _FETCH_BYTES or self.has_caught_up)
        if fetch.out_of_range:
            self._verified_at = -math.inf
            self._stopping.wait(_WAIT)
        self._forget.run_if_due()
        if not self.has_caught_up:
            self._has_nothing_to_erase = not (
                self._unread(self._changelog_target())
                or erasure.has_leftovers(indexer.database.writer)
            )
        self._update_lag()
        with self._advanced:
            self._advanced.notify_all()
        if self.has_caught_up:
            self._cleanup.run_if_due()
            self._scrubbing.run_if_due()

    def _to_read(self) -> list[Partition]:
        """Return the partitions to fetch from next.

        At startup the changelog is read first, since it says what is ignored in the other topics.
        """
        ends = self._changelog_target()
        return list(ends if not self.has_caught_up and self._unread(ends) else self._ends)

    def _changelog_target(self) -> Offsets:
        """Return the offsets to reach next in the entities' changelog."""
        changelog, goal = self._topics.changelogs[ENTITIES], self._target[0] if self._target else {}
        return {partition: end for partition, end in goal.items() if partition.topic == changelog}

    def _update_lag(self) -> None:
        """Update the lag once the index has reached its target offsets and has no stale entity."""
        if not self._indexer.is_refreshed:
            return
        self._stale = 0
        if self._target and not self._unread(self._target[0]):
            if not self.has_caught_up:
                self._indexer.forget_erased()
                log.info("The index has caught up with Kafka.")
            self._current_at, self._target, self.has_caught_up = self._target[1], None, True

    def _check_topics(self) -> None:
        """Refresh the partitions' start and end offsets, and handle recreated or rewound topics."""
        began, ids = time.monotonic(), self._admin.topic_ids(self._indexer.appliers)
        partitions = [partition for topic in ids for partition in self._admin.partitions(topic)]
        starts = self._admin.starts(partitions)
        ends, high_watermarks = self._admin.stable_ends(partitions), self._admin.ends(partitions)
        recreated = self._indexer.check_topic_ids(ids, time.time())
        for topic in sorted(recreated):
            log.warning("The topic %s was made anew. Reading it again.", topic)
        if rewound := self._rewound_topics(high_watermarks, began):
            log.warning(
                "Kafka no longer has all that the index read from %s, as after a restore from a "
                "backup. Rebuilding the index from what Kafka has now.",
                ", ".join(sorted(rewound)),
            )
            self._indexer.recover_from_rewind(rewound)
            self._indexer.check_topic_ids(ids, time.time())
            self.has_caught_up = self._has_nothing_to_erase = False
        has_other_partitions = self._ends and ends.keys() != self._ends.keys()
        if recreated or rewound or has_other_partitions or self._is_unreachable:
            # Clients remember a topic's leaders and their epochs, even once those are gone.
            self._reader.close()
            self._reader, self._target = self._new_reader(), None
            self._admin.reconnect()
        self._starts, self._ends, self._target = starts, ends, self._target or (ends, began)
        self._stale = summaries.stale_count(self._indexer.database.writer)
        self._is_unreachable = False

    def _rewound_topics(self, ends: Offsets, asked_at: float) -> set[str]:
        """Return the topics that end before the index's offsets, or have other messages there."""
        stored = positions.load(self._indexer.database.writer)
        known = {partition: stored[partition] for partition in ends.keys() & stored.keys()}
        if short := {p.topic for p, position in known.items() if position.next > ends[p]}:
            self._short_since, self._verified_at = self._short_since or asked_at, -math.inf
            if asked_at - self._short_since < _SHORT_END_SECONDS:
                return set()
        self._short_since = None
        if short or asked_at - self._verified_at < _SILENT_SECONDS:
            self._verified_at = asked_at
            return short
        rewritten = rewritten_topics(self._admin, self._new_reader, known)
        self._verified_at = time.monotonic()
        return rewritten

    def _scrub(self) -> None:
        """Remove erased data from the files. If that fails, log it and retry less often."""
        try:
            self._indexer.scrub()
        except sqlite3.OperationalError as error:
            log.error(
                "Erased values are still in the index's files (%s). Rewriting them needs free "
                "disk of twice their size.",
                error,
            )
            self._scrubbing.pause = 60

    def _position(self, partition: Partition) -> int:
        """Return the next offset to read, which is never below the partition's start."""
        return max(self._indexer.offsets.get(partition, 0), self._starts.get(partition, 0))

    def _unread(self, ends: Offsets) -> int:
        """Return the number of offsets between the index's positions and these ends."""
        return sum(max(end - self._position(partition), 0) for partition, end in ends.items())

    def _new_reader(self) -> Reader:
        return Reader(self._connection, self._topics.name, {})
