"""Finds out whether the workers have applied all input so far, and waits until they have."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from time import sleep

import msgspec

from stream_fusion.core.errors import FusionError, InvalidItem
from stream_fusion.engine.routing import ENTITIES, LOCATIONS
from stream_fusion.engine.state.forwards import Sweep
from stream_fusion.formats.messages.envelopes import unpack
from stream_fusion.kafka.admin import Offsets
from stream_fusion.kafka.log_reader import LogReader, TopicCut
from stream_fusion.stream.checkpoint import OUTBOX
from stream_fusion.stream.ports import Message, Partition
from stream_fusion.stream.position import POSITION, Position
from stream_fusion.stream.topology import Topics

Progress = Callable[[int], None]  # Takes the number of messages that the workers have yet to read.

_PAUSE = 0.1
_TAIL = 2000  # Of a changelog: more offsets than a step's outbox and its unlisting take.


class CatchingUp:
    """Waits for the workers on behalf of a command that needs their latest state."""

    def __init__(self, reader: LogReader, topics: Topics, own_topics: Collection[str]) -> None:
        self._reader, self._admin, self._topics = reader, reader.admin, topics
        self._group = reader.group
        self._own = {*own_topics, *(partition.topic for partition in self._group.commits())}
        self._own -= {topics.records, topics.clusters, topics.facts, topics.overrides}
        self._own -= set(topics.feeds.values())
        # A worker makes all topics before it joins, so one that joins from now on is not counted.
        self._is_served = self._group.has_members()
        self._changelog = self._partitions([topics.changelogs[LOCATIONS]])
        self._feed = self._partitions([topics.feeds[LOCATIONS]])
        # With none, the input topics still hold all that was ever sent.
        self.has_state = any(self._admin.ends(self._changelog).values())

    def wait(self, progress: Progress) -> Offsets | None:
        """Wait until the crosswalk shows all input so far, and return None.

        If no worker runs, check that the crosswalk is complete, and return the offsets from which
        the clusters topic is still unread.
        """
        topics = self._topics
        if self.has_state and not self._admin.partitions(topics.crosswalk):
            raise self.refusal(f"The topic {topics.crosswalk} does not exist yet")
        inputs = self._partitions([topics.records, topics.clusters, *self._own])
        # Each step may look at its topic's end only once the step before is done.
        if (
            self._is_served
            and self._reach(self._admin.stable_ends(inputs), progress)
            and self._until(self._has_seen_crosswalk_topic, progress)
            and self._reach_feed(LOCATIONS, progress)
            and self._until(
                partial(self._is_published, self._admin.ends(self._changelog)), progress
            )
        ):
            self.has_state = True
            return None
        return self._check_at_rest()

    def wait_for_entities(self, progress: Progress) -> bool:
        """Wait until the entities have all input so far. Return False if no worker runs."""
        topics = self._topics
        inputs = [topics.records, topics.clusters, topics.facts, topics.overrides, *self._own]
        # An override goes to its entity, to its records, back, and to where they are.
        tables = LOCATIONS, ENTITIES, LOCATIONS, ENTITIES, ENTITIES
        return self._reach(self._admin.stable_ends(self._partitions(inputs)), progress) and all(
            self._reach_feed(table, progress) for table in tables
        )

    def with_unread(self, topics: Iterable[str]) -> list[str]:
        """Return those of the topics that have a message after the workers' committed offsets."""
        commits = self._group.commits()

        def has_unread(topic: str) -> bool:
            offsets = {key: commits.get(key, 0) for key in self._partitions([topic])}
            return next(self._reader.onwards(offsets), None) is not None

        return list(filter(has_unread, topics))

    def refusal(self, cause: str) -> FusionError:
        """Return the error for a command that cannot know the current records without a worker."""
        return FusionError(
            f"{cause}, so it is not known which records there are and in which entities. Start "
            f"a worker of this release as {self._topics.name!r}, and try again. Nothing was sent."
        )

    def _reach(self, ends: Offsets, progress: Progress) -> bool:
        """Wait until the workers have read up to these offsets. Return False if they stop."""
        starts = self._admin.starts(ends)
        while (subscribed := self._group.assigned_topics()) is not None:
            commits = self._group.commits()
            behind = sum(
                max(end - commits.get(partition, starts[partition]), 0)
                for partition, end in ends.items()
                if partition.topic in subscribed or not subscribed
            )
            if subscribed and not behind:
                return True
            progress(behind)
            sleep(_PAUSE)
        return False

    def _reach_feed(self, table: str, progress: Progress) -> bool:
        """Wait until a table has applied all that its feed now holds, like `_reach`."""
        ends = self._admin.ends(self._partitions([self._topics.feeds[table]]))
        return self._reach(ends, progress) and (
            table != LOCATIONS or self._until(self._is_swept, progress)
        )

    def _is_swept(self) -> bool:
        """Whether every truncate has been applied to all stored records.

        Until then, the next step of its sweep lies unread in the feed.
        """
        commits = self._group.commits()
        try:
            for message in self._reader.onwards({p: commits.get(p, 0) for p in self._feed}):
                with suppress(InvalidItem):
                    if Sweep in map(type, unpack(message.value, message.topic).changes):
                        return False
        except TopicCut:  # The workers have read on, and trimmed it.
            return False
        return True

    def _until(self, holds: Callable[[], bool], progress: Progress) -> bool:
        """Wait until the condition holds. Return False if the workers stop first."""
        while self._group.has_members():
            if holds():
                return True
            progress(0)
            sleep(_PAUSE)
        return False

    def _check_at_rest(self) -> Offsets:
        """With no worker running, refuse if the crosswalk may be incomplete or out of date.

        Otherwise return the offsets from which the clusters topic is unread.
        """
        commits, topics = self._group.commits(), self._topics
        unread = self._own | {topics.records, topics.feeds[LOCATIONS]}
        if self.has_state:
            is_whole = commits.keys() >= set(self._feed) and self._has_seen_crosswalk_topic()
            if not (is_whole and self._is_published(self._admin.ends(self._changelog))):
                raise self.refusal(f"No worker runs, and {topics.crosswalk} may not be whole")
        if behind := self.with_unread(sorted(unread if self.has_state else self._own)):
            raise self.refusal(f"No worker runs, and {behind[0]} has unread messages")
        return {
            partition: commits.get(partition, 0)
            for partition in self._partitions([topics.clusters])
        }

    def _has_seen_crosswalk_topic(self) -> bool:
        """Whether every partition's owner has seen this crosswalk topic, and not a former one.

        It then fills the topic before it reads its feed past the mark that it has written there.
        """
        name = self._topics.crosswalk
        (topic,) = self._reader.connection.administer(lambda admin: admin.describe_topics([name]))
        seen = {
            message.partition: msgspec.json.decode(message.value, type=Position).output_id
            for message in self._tail(self._admin.ends(self._changelog))
            if message.key == POSITION and message.value
        }
        return all(
            seen.get(partition.number) == str(topic["topic_id"]) for partition in self._changelog
        )

    def _tail(self, ends: Offsets) -> Iterator[Message]:
        """Yield the last messages before these ends."""
        return self._reader.onwards({partition: end - _TAIL for partition, end in ends.items()})

    def _is_published(self, ends: Offsets) -> bool:
        """Whether the outputs of all steps before these changelog offsets have been sent.

        A step's outputs go out after its offsets are committed, and its outbox is then emptied.
        """
        pending = set()
        for message in self._tail(ends):
            partition = Partition(message.topic, message.partition)
            if (message.key or b"").startswith(OUTBOX):
                if message.value is None:
                    pending.discard(partition)
                elif message.offset < ends[partition]:
                    pending.add(partition)
        return not pending

    def _partitions(self, topics: Iterable[str]) -> list[Partition]:
        return [partition for topic in topics for partition in self._admin.partitions(topic)]
