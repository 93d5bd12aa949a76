"""Removes messages that are no longer needed, from topics that never expire by themselves."""

import time
from collections.abc import Collection, Mapping

from stream_fusion.kafka.admin import Admin, Offsets
from stream_fusion.kafka.topics import is_trimmed_by_workers
from stream_fusion.stream.ports import Offset, Partition
from stream_fusion.stream.topology import Topics


class Retention:
    """Removes applied messages: from the feeds at once, and from the input once they are old."""

    def __init__(self, topics: Topics, seconds: float, regardless: Collection[str] = ()) -> None:
        """Trim input after `seconds`. Topics in `regardless` need not bear our mark."""
        self._topics, self._seconds, self._regardless = topics, seconds, regardless
        self._trimmed: dict[Partition, Offset] = {}

    def trim(self, admin: Admin, committed: Mapping[Partition, Offset]) -> None:
        """Delete what may go before these committed offsets."""
        new = {
            partition: at
            for partition, at in committed.items()
            if self._trimmed.get(partition) != at
        }
        feeds = self._topics.feeds.values()
        due = {partition: at.next for partition, at in new.items() if partition.topic in feeds}
        for topic in {self._topics.records, self._topics.facts, *self._regardless}:
            if of_topic := {
                partition: at
                for partition, at in new.items()
                if partition.topic == topic and at.next
            }:
                due |= self._old_enough(admin, topic, of_topic)
        if due:
            admin.delete_before(due)
        self._trimmed |= {
            partition: new[partition]._replace(next=offset) for partition, offset in due.items()
        }

    def _old_enough(self, admin: Admin, topic: str, applied: Mapping[Partition, Offset]) -> Offsets:
        """Return the offset before which each partition's messages are applied and old."""
        # Asked each time: a user may have made the topic anew, or taken our mark off it.
        settings = admin.settings(topic)
        is_forced = topic in self._regardless and "delete" in settings["cleanup.policy"]
        if not (is_forced or is_trimmed_by_workers(settings)):
            return {}
        young = admin.offsets_at(applied, max(int((time.time() - self._seconds) * 1000), 0))
        topic_id = admin.topic_ids([topic]).get(topic)
        found = {
            partition: at.next if young[partition] < 0 else min(at.next, young[partition])
            for partition, at in applied.items()
            if at.topic_id == topic_id
        }
        done = self._trimmed.items()
        return {
            partition: at
            for partition, at in found.items()
            if (partition, (at, topic_id)) not in done
        }
