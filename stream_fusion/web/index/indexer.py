"""Messages in, rows out. Offsets share the rows' transaction, so each message counts once."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence

from stream_fusion.core.config import Config
from stream_fusion.fusion.ignored import Ignored
from stream_fusion.stream.ports import Fetch, Message, Partition
from stream_fusion.stream.topology import ENTITIES, Topics
from stream_fusion.web.index import (
    activity,
    entities,
    erasure,
    history,
    identity,
    ignoring,
    letters,
    positions,
    summaries,
)
from stream_fusion.web.index.database import Database, Db, note, set_note

_REFRESHED = 1000  # Entities per transaction.
# Kafka keeps tombstones for a day by default. After half of that, a copy may have missed some.
_LONGEST_ABSENCE = 12 * 3600
_TOMBSTONE_DELAY = 60  # Seconds after its change of state by which it has surely been sent.


class Indexer:
    def __init__(
        self, database: Database, topics: Topics, retention: float, config: Config
    ) -> None:
        self.database, self._topics, self._retention = database, topics, retention
        self._changelog = topics.changelogs[ENTITIES]
        self._own_ignored, self._ignored = Ignored.of(config), ignoring.in_effect(database.writer)
        self.appliers: dict[str, Callable[[Db, Sequence[Message]], None]] = {
            self._changelog: lambda db, new: entities.apply_changelog(db, new, self._ignored),
            topics.fused: lambda db, new: entities.apply_fused(db, new, self._ignored),
            topics.crosswalk: identity.apply_crosswalk,
            topics.overrides: lambda db, new: activity.apply_overrides(
                db, new, config, self._ignored
            ),
            topics.clusters: lambda db, new: activity.apply_clusters(db, new, config),
            topics.facts: lambda db, new: activity.apply_facts(db, new, config, self._ignored),
            topics.dead_letters: letters.apply,
        }
        # What has to go before a topic is read again. Fused records and activity may come twice.
        self._copies = {
            self._changelog: [
                "INSERT OR IGNORE INTO stale SELECT cluster_id FROM summaries",
                "DELETE FROM state",
                "DELETE FROM doubts WHERE kind = 'suspended'",
            ],
            topics.fused: ["DELETE FROM replayed"],
            topics.crosswalk: ["DELETE FROM crosswalk"],
            topics.clusters: ["DELETE FROM identity"],
            topics.dead_letters: ["DELETE FROM letters"],
        }
        self.offsets: dict[Partition, int] = {}
        self._ids: dict[str, int] = {}
        self._load_ids()
        self._follow_ignored()

    @property
    def is_refreshed(self) -> bool:
        return not self.database.writer.execute("SELECT 1 FROM stale").fetchone()

    def note_topic_ids(self, ids: Mapping[str, int], now: float) -> list[str]:
        """Takes the ids of the topics that exist. Returns those that were made anew."""
        anew = [name for name, known in self._ids.items() if ids.get(name, known) != known]
        heard = note(self.database.writer, "heard at")
        if self._changelog in anew:  # All is of another service.
            self._start_over()
        elif anew:
            self.read_again(anew)
        if heard and now - heard > _LONGEST_ABSENCE:
            self.read_again([self._changelog, self._topics.crosswalk])
        if not heard or now - heard > 60:
            set_note(self.database.writer, "heard at", now)
        self._ids |= ids
        return anew

    def note_rewound(self, topics: Collection[str]) -> None:
        """Kafka no longer has all that was read from these topics.

        History and activity cannot be rolled back, so the index is rebuilt unless they are safe.
        """
        if set(topics) <= {self._topics.crosswalk, self._topics.dead_letters}:
            self.read_again(topics)
        else:
            self._start_over()

    def read_again(self, topics: Collection[str]) -> None:
        with self.database.writing() as db:
            self._rewind(db, topics)
        self._load_offsets()

    def apply(self, fetch: Fetch, refresh: bool = True) -> None:
        with self.database.writing() as db:
            for partition, messages in fetch.messages.items():
                self.appliers[partition.topic](db, messages)
                if partition.topic == self._changelog:
                    ignoring.note_settings(db, messages)
            positions.advance(db, fetch, self._ids)
            self._apply_ignored(db)
            if refresh:
                summaries.refresh(db, _REFRESHED)
        self._load_offsets()

    def forget_erased(self) -> None:
        with self.database.writing() as db:
            erasure.forget(db)

    def scrub(self) -> None:
        """Once all that was erased has left the tables, takes it out of the files."""
        if erasure.has_leftovers(self.database.writer) and self.is_refreshed:
            self.forget_erased()
            if self.database.rewrite():
                erasure.note_leftovers(self.database.writer, False)

    def tidy(self, starts: Mapping[Partition, int]) -> None:
        """For when the index has caught up."""
        now = time.time()
        cutoff = int(max(now - self._retention, 0) * 1000)
        with self.database.writing() as db:
            entities.end_missed(db, int((now - _TOMBSTONE_DELAY) * 1000))
            erasure.forget(db)  # It goes by departures, which are about to expire.
            for module in history, activity, summaries:
                module.expire(db, cutoff)
            topic = self._topics.dead_letters
            letters.trim(db, {each: at for each, at in starts.items() if each.topic == topic})

    def _follow_ignored(self) -> None:
        with self.database.writing() as db:
            self._apply_ignored(db)
        self._load_offsets()

    def _apply_ignored(self, db: Db) -> None:
        """Bring the index in line with what the workers and the server's own config ignore."""
        if (wanted := self._own_ignored | ignoring.of_workers(db)) == self._ignored:
            return
        ignoring.put_in_effect(db, wanted)
        if not wanted.covers(self._ignored):  # The index lacks values that it should now have.
            self._rewind(db, [self._changelog])
            db.execute(
                """INSERT INTO replayed SELECT number, next FROM offsets WHERE topic = ?
                ON CONFLICT (number) DO UPDATE SET next = max(next, excluded.next)""",
                (self._topics.fused,),
            )
            db.execute("DELETE FROM offsets WHERE topic = ?", (self._topics.fused,))
        self._ignored = wanted

    def _rewind(self, db: Db, topics: Collection[str]) -> None:
        for topic in topics:
            db.execute("DELETE FROM offsets WHERE topic = ?", (topic,))
            for statement in self._copies.get(topic, ()):
                db.execute(statement)
        if self._changelog in topics:
            erasure.note_leftovers(db, True)

    def _start_over(self) -> None:
        with self.database.writing() as db:
            query = """SELECT name FROM sqlite_master WHERE type = 'table'
                AND name != 'notes' AND name NOT GLOB 'search_*' AND name NOT GLOB 'sqlite_*'"""
            for (table,) in db.execute(query).fetchall():
                db.execute(f"DELETE FROM {table}")
            erasure.note_leftovers(db, True)
        self._load_ids()
        self._follow_ignored()

    def _load_ids(self) -> None:
        stored = positions.load(self.database.writer)
        self._ids = {partition.topic: position.topic_id for partition, position in stored.items()}

    def _load_offsets(self) -> None:
        stored = positions.load(self.database.writer)
        self.offsets = {partition: position.next for partition, position in stored.items()}
