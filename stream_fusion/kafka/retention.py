"""Removing messages that are no longer needed, from topics that never expire by themselves."""

import time
from collections.abc import Collection, Mapping

from stream_fusion.kafka.admin import Admin, Offsets
from stream_fusion.kafka.topics import is_trimmed_by_workers
from stream_fusion.stream.ports import Offset, Partition
from stream_fusion.stream.topology import Topics


class Retention:
    """The tables' feeds lose all that is applied; the input, what is also old enough."""

    def __init__(self, topics: Topics, seconds: float, regardless: Collection[str] = ()) -> None:
        """The topics in `regardless` are trimmed even if they were not made for that."""
        self._topics, self._seconds, self._regardless = topics, seconds, regardless
        self._trimmed: dict[Partition, Offset] = {}

    def trim(self, admin: Admin, committed: Mapping[Partition, Offset]) -> None:
        new = {each: at for each, at in committed.items() if self._trimmed.get(each) != at}
        feeds = self._topics.feeds.values()
        due = {each: at.next for each, at in new.items() if each.topic in feeds}
        for topic in {self._topics.records, self._topics.facts, *self._regardless}:
            if own := {each: at for each, at in new.items() if each.topic == topic and at.next}:
                due |= self._old_enough(admin, topic, own)
        if due:
            admin.delete_before(due)
        self._trimmed |= {each: new[each]._replace(next=offset) for each, offset in due.items()}

    def _old_enough(self, admin: Admin, topic: str, applied: Mapping[Partition, Offset]) -> Offsets:
        # Asked each time: a user may have made the topic anew, or taken our mark off it.
        settings = admin.settings(topic)
        is_forced = topic in self._regardless and "delete" in settings["cleanup.policy"]
        if not (is_forced or is_trimmed_by_workers(settings)):
            return {}
        young = admin.offsets_at(applied, max(int((time.time() - self._seconds) * 1000), 0))
        topic_id = admin.topic_ids([topic]).get(topic)
        found = {
            each: at.next if young[each] < 0 else min(at.next, young[each])
            for each, at in applied.items()
            if at.topic_id == topic_id
        }
        done = self._trimmed.items()
        return {each: at for each, at in found.items() if (each, (at, topic_id)) not in done}
