"""Getting erased and newly ignored values off the disks within `--erasure-time`.

Kafka and RocksDB drop a dead value only when they rewrite its file, and neither touches the file
that it is still writing. So each quarter of the time, a purge closes those files:

- Each worker flushes and compacts its tables.
- The worker with the first partition of the entities limits the age of the topics' segments to an
  eighth of the time, and appends to each partition, since only that makes Kafka start a new one.
  In between, it removes applied input that is a quarter of the time old.

A value is thus in a deleted file after half the time, apart from the wait for compaction.

The tables are always compacted, since nobody else sees that. Users do see the work on the topics,
so it starts only with the first erasure. It also starts when a worker has removed the values of an
ignored attribute, but then it leaves the input topics alone.
"""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from stream_fusion.core.errors import FusionError
from stream_fusion.engine.facts.erasure import has_had_an_erasure
from stream_fusion.engine.locations.ignoring import has_removed_values
from stream_fusion.engine.routing import ENTITIES, LOCATIONS
from stream_fusion.formats.messages.envelopes import pack
from stream_fusion.formats.messages.ids import NO_ENTITY
from stream_fusion.kafka.admin import Admin
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.group import Group
from stream_fusion.kafka.member import timeouts
from stream_fusion.kafka.retention import Retention
from stream_fusion.kafka.writer import send_unfenced
from stream_fusion.settings.models import WorkerSettings
from stream_fusion.stream.loop import Loop
from stream_fusion.stream.ports import DeliveryError, Outgoing
from stream_fusion.stream.task import OWNER
from stream_fusion.worker.data_dir import DataDir

log = logging.getLogger(__name__)

_FOR_ALL = "segment.ms", "file.delete.delay.ms"
_FOR_COMPACTED = "min.compaction.lag.ms", "max.compaction.lag.ms"  # The first may not be longer.
_AT_RISK = "Erased values may stay there for longer than --erasure-time."


class Purge:
    """Rewrites the files of Kafka and RocksDB that may still hold removed values."""

    def __init__(
        self, settings: WorkerSettings, connection: Connection, loop: Loop, data_dir: DataDir
    ) -> None:
        self._settings, self._loop, self._data_dir = settings, loop, data_dir
        self._period, self._file_age = settings.erasure_time / 4, settings.erasure_time / 8
        self.check_interval = min(settings.erasure_time / 32, 30)
        tuning = timeouts(settings.session_timeout)
        self._new_admin = partial(connection.new_admin, tuning)
        self._new_group = partial(Group, connection, settings.name, patience=0)
        self._send = partial(send_unfenced, connection, tuning)
        topics = loop.topology.topics
        self._inputs = topics.records, topics.facts, topics.overrides
        self._retention = Retention(topics, self._period, regardless=self._inputs)
        self._trimmed = [*self._inputs, *topics.feeds.values()]
        # By whether the input is included. Repeating the work is cheap, so a restart need not know.
        self._topics_due = {False: 0.0, True: 0.0}
        self._is_hindered = False  # By a topic's settings.
        self.is_at_risk = False

    @property
    def _fillers(self) -> dict[str, tuple[bytes, bytes | None]]:
        """Return for each topic to purge a key and a value that change nothing in it.

        They mean the same at any place in the log, and so need no fence. No entity has these
        ids. The other topics hold ids and counts, or are the user's to clear.
        """
        topics = self._loop.topology.topics
        fillers: dict[str, tuple[bytes, bytes | None]] = {
            **dict.fromkeys(self._inputs, (b"", b"[]")),
            **dict.fromkeys(topics.feeds.values(), (b"", next(pack([], None)))),
            **dict.fromkeys(topics.changelogs.values(), (OWNER, b"1")),
            **dict.fromkeys((topics.fused, topics.watch), (b"", None)),
        }
        if golden := self._loop.topology.golden:  # It may begin only with the first model.
            fillers[topics.golden] = golden.codec.key(NO_ENTITY), None
        return fillers

    def due_work(self) -> Callable[[], None]:
        """Return a function that does the purge that is due.

        Call this on the loop's thread, and the function on another.
        """
        owned = self._loop.owned
        tasks = owned.of(ENTITIES)
        has_erased = any(has_had_an_erasure(task.store) for task in tasks)
        if has_erased:
            purges_topics = any(task.number == 0 for task in tasks)
        else:  # The values may have been in any partition, so each worker that had some does it.
            purges_topics = any(has_removed_values(task.store) for task in owned.of(LOCATIONS))
        compact = self._data_dir.compaction(self._period)

        def work() -> None:
            self.is_at_risk = purges_topics and not self._purge_topics(with_input=has_erased)
            if compact:
                compact()

        return work

    def _purge_topics(self, with_input: bool) -> bool:
        """Purge the topics, and return whether nothing stood in the way."""
        has_failed = False
        close_segments = partial(self._close_segments, with_input=with_input)
        for work in (close_segments, self._trim) if with_input else (close_segments,):
            try:
                with closing(self._new_admin()) as admin:
                    work(admin)
            except DeliveryError as error:
                log.warning("Erased values were not purged (%s). Trying again.", error)
                has_failed = True
        return not (has_failed or self._is_hindered)

    def _close_segments(self, admin: Admin, with_input: bool) -> None:
        """Make Kafka start a new segment in each partition, so that it cleans the old one."""
        if (started := time.monotonic()) < self._topics_due[with_input]:
            return
        messages, self._is_hindered = [], False
        for topic, (key, value) in self._fillers.items():
            if (with_input or topic not in self._inputs) and (
                partitions := admin.partitions(topic)
            ):
                self._shorten_limits(admin, topic)
                messages += [
                    Outgoing(topic, value, key, partition.number) for partition in partitions
                ]
        self._send(messages)
        self._topics_due[with_input] = started + self._period

    def _trim(self, admin: Admin) -> None:
        """Remove input that is applied and older than one period."""
        partitions = [partition for topic in self._trimmed for partition in admin.partitions(topic)]
        with closing(self._new_group()) as group:
            self._retention.trim(admin, group.offsets(partitions))

    def _shorten_limits(self, admin: Admin, topic: str) -> None:
        """Lower those of a topic's time limits that would keep erased values too long."""
        settings, most = admin.settings(topic), int(self._file_age * 1000)
        policy = settings["cleanup.policy"]
        if topic in self._inputs and "delete" not in policy:
            log.warning("The topic %s is compacted. %s Set cleanup.policy=delete.", topic, _AT_RISK)
            self._is_hindered = True
        for name in *_FOR_ALL, *(_FOR_COMPACTED if "compact" in policy else ()):
            if int(settings.get(name) or 0) <= most:
                continue
            try:
                admin.change_setting(topic, name, str(most))
            except (DeliveryError, FusionError) as error:
                log.warning(
                    "Kafka did not set %s=%d on %s (%s). %s Set it yourself, or raise that time.",
                    *(name, most, topic, error, _AT_RISK),
                )
                self._is_hindered = True
            else:
                log.info("Set %s=%d on %s, so that erased values go in time.", name, most, topic)
