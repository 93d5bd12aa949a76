"""Removes messages that are no longer needed, from topics that never expire by themselves."""

import time
from collections.abc import Collection, Container, Mapping

from stream_fusion.kafka.admin import Admin, Offsets
from stream_fusion.stream.ports import Offset, Partition
from stream_fusion.stream.topology import Topics

# Release 0.2.0 marked the input topics that it made with this setting, which means nothing without
# compaction. A user may set it too, to have the workers trim another topic.
_MARK = "delete.retention.ms", "604800001"


def has_trimming_mark(settings: Mapping[str, str]) -> bool:
    """Return whether a topic's settings hand it over to the workers to trim."""
    return _MARK in settings.items()


class Retention:
    """Removes applied messages: from the feeds at once, and from the input once they are old."""

    def __init__(
        self,
        topics: Topics,
        seconds: float,
        made_topic_ids: Container[int] = (),
        regardless: Collection[str] = (),
    ) -> None:
        """Trim input after `seconds`, in the topics that the service made or that have the mark.

        Topics in `regardless` are trimmed whoever made them.
        """
        self._made_topic_ids = made_topic_ids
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
        # Asked each time, since a user may have made the topic anew or changed its settings.
        settings, topic_id = admin.settings(topic), admin.topic_ids([topic]).get(topic)
        policy = settings["cleanup.policy"]
        is_ours = topic_id in self._made_topic_ids or has_trimming_mark(settings)
        is_forced = topic in self._regardless and "delete" in policy
        if not (is_forced or (is_ours and policy == "delete")):
            return {}
        young = admin.offsets_at(applied, max(int((time.time() - self._seconds) * 1000), 0))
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
