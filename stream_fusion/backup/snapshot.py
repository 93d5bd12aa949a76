"""A consistent snapshot of the service's state, taken while the workers go on.

The state is the two tables, the changes that are on their way between them, and the offsets of the
input. Reading those one after another would catch some transactions only in part. But every
transaction also writes to the offsets topic, which puts all of them in one order. So:

1. Copy the tables up to the ends of their changelogs.
2. Choose the *cut*: the present end of the offsets topic. All that was copied is before it.
3. Read the feeds, and what the changelogs have gained meanwhile.
4. Read the offsets topic from the cut. The transactions found there are too late, and are left out.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from stream_fusion.client.state_reader import TableCopy
from stream_fusion.core.errors import FusionError
from stream_fusion.kafka.admin import Offsets
from stream_fusion.kafka.log_reader import LogReader, TopicCut
from stream_fusion.stream.offset_log import decode_entry, latest_offsets
from stream_fusion.stream.ports import Message, Offset, Partition
from stream_fusion.stream.position import POSITION, Position, decode_position
from stream_fusion.stream.topology import Topics

_ATTEMPTS = 20


@dataclass
class Snapshot:
    """Brings copies of both tables to one cut, and finds the changes that were in flight."""

    reader: LogReader
    topics: Topics
    tables: Mapping[str, TableCopy]
    database: sqlite3.Connection  # For messages that are read before it is known if they count.
    offsets: dict[Partition, Offset] = field(default_factory=dict)  # Of the input, at the cut.
    has_gaps: bool = False  # A copy from a data directory is behind its feed's first message.
    _late: set[str] = field(default_factory=set)  # The transactions after the cut.

    def positions(self, table: str) -> dict[int, Position]:
        """Return the stored position of each of a table's partitions."""
        stored = self.tables[table].by_partition(POSITION).items()
        topic = self.topics.changelogs[table]
        return {number: decode_position(value, topic) for number, value in stored}

    def take(self, feeds: Iterable[str]) -> None:
        """Bring the tables to one cut, and keep the messages of these feeds."""
        partitions = [partition for feed in feeds for partition in self._partitions(feed)]
        self.database.execute(
            "CREATE TABLE messages (topic, part, offset, timestamp, key, value, "
            "PRIMARY KEY (topic, part, offset))"
        )
        for _ in range(_ATTEMPTS):
            try:
                self._try_cut(partitions)
                return
            except TopicCut:  # Kafka removed messages that were still needed.
                self.database.execute("DELETE FROM messages")
        raise FusionError(
            f"The state of {self.topics.name!r} kept changing while it was read. Workers of "
            "release 0.2 or earlier must be stopped for a backup; otherwise, try again."
        )

    def in_flight(self, table: str) -> Iterator[Message]:
        """Yield the changes that were sent to a table before the cut, and not yet applied."""
        for number, position in self.positions(table).items():
            for message in self._kept(Partition(self.topics.feeds[table], number)):
                transaction = (message.key or b"").decode(errors="replace")
                if message.offset >= position.offset and transaction not in self._late:
                    yield message

    def _try_cut(self, feeds: list[Partition]) -> None:
        """Do the four steps once. Raise `TopicCut` if a needed message is already gone."""
        reader, admin = self.reader, self.reader.admin
        for copy in self.tables.values():
            copy.catch_up()
        cut = admin.ends(self._partitions(self.topics.offsets))
        reader.wait_for_transactions(cut)
        feed_starts = admin.starts(feeds)
        self._keep(reader.onwards(feed_starts, is_exact=True))
        for copy in self.tables.values():
            self._keep(reader.onwards(copy.offsets))
        self._late = {decode_entry(m.value or b"").transaction for m in reader.onwards(cut)}
        for table, copy in self.tables.items():
            positions = self.positions(table)
            for changelog in copy.offsets:
                self._apply_until_cut(copy, changelog, positions.get(changelog.number))
            for number, position in self.positions(table).items():
                if (
                    feed_starts.get(Partition(self.topics.feeds[table], number), 0)
                    > position.offset
                ):
                    if copy.offsets:  # The workers have gone on, so a later cut will do.
                        raise TopicCut
                    self.has_gaps = True
        self.offsets = latest_offsets(self._logged_before(cut))

    def _apply_until_cut(
        self, copy: TableCopy, changelog: Partition, last: Position | None
    ) -> None:
        """Apply a changelog's kept messages, up to its first transaction after the cut.

        A transaction's messages in a changelog end with the partition's position.
        """
        pending = []
        for message in self._kept(changelog):
            pending.append(message)
            if message.key == POSITION:
                position = decode_position(message.value or b"", changelog.topic)
                # A missing write was compacted away. Earlier releases do not number theirs.
                if position.serial != (last.serial if last else 0) + 1:
                    raise TopicCut
                if position.transaction in self._late:
                    return
                copy.apply(pending)
                copy.offsets[changelog], pending, last = message.offset + 1, [], position

    def _logged_before(self, cut: Offsets) -> Iterator[tuple[bytes, bytes | None]]:
        """Yield the entries of the offsets topic that belong to transactions before the cut."""
        for message in self.reader.onwards(dict.fromkeys(cut, 0)):
            is_before = message.offset < cut[Partition(message.topic, message.partition)]
            if is_before and decode_entry(message.value or b"").transaction not in self._late:
                yield message.key or b"", message.value

    def _keep(self, messages: Iterable[Message]) -> None:
        rows = ((m.topic, m.partition, m.offset, m.timestamp, m.key, m.value) for m in messages)
        self.database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _kept(self, partition: Partition) -> Iterator[Message]:
        query = "SELECT * FROM messages WHERE topic = ? AND part = ? ORDER BY offset"
        return (Message(*row) for row in self.database.execute(query, partition))

    def _partitions(self, topic: str) -> list[Partition]:
        return self.reader.admin.partitions(topic)
