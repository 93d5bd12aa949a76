"""Backs up a service on the driver, and restores it to another."""

import sqlite3

from stream_fusion.backup.repartition import Repartition
from stream_fusion.backup.snapshot import Snapshot
from stream_fusion.client.state_reader import TableCopy
from stream_fusion.engine.routing import TABLES
from stream_fusion.stream.ports import Partition
from tests.support.stream import Stream


class Reader:
    """A `LogReader` and its admin on the driver's Kafka. The workers go on between its calls."""

    def __init__(self, driver, meanwhile):
        self.admin, self._driver, self._meanwhile = self, driver, meanwhile

    def partitions(self, topic):
        count = 1 if topic in self._driver.topics.derived else self._driver.layout.partitions
        return [Partition(topic, number) for number in range(count)]

    def starts(self, partitions):
        return {partition: self._log(partition).start for partition in partitions}

    def ends(self, partitions):
        return {partition: self._log(partition).end for partition in partitions}

    def wait_for_transactions(self, _):
        for worker in list(self._driver.kafka.transactions):
            self._driver.kafka.end_transaction(worker, commit=False)

    def onwards(self, offsets, reached=len, is_exact=False):
        for partition, offset in list(offsets.items()):
            log = self._log(partition)
            self.wait_for_transactions(None)
            for message, next_offset in list(log.read(offset)):
                reached({partition: next_offset})
                yield from [message] if message else []

    with_progress = onwards

    def _log(self, partition):
        self._meanwhile()
        return self._driver.kafka.logs[partition]


def snapshot_of(driver, meanwhile=lambda: None):
    reader, topics = Reader(driver, meanwhile), driver.topics
    tables = {
        table: TableCopy(reader, reader.partitions(topic), (b"",), sqlite3.connect(""))
        for table, topic in topics.changelogs.items()
    }
    snapshot = Snapshot(reader, topics, tables, sqlite3.connect(""))
    snapshot.take(topics.feeds.values())
    return snapshot


def restored(old, snapshot, partitions):
    """Return a new service with the snapshot's state, and the input that came after it."""

    class Restored(Stream):
        def settle(self):
            """The workers must not start before the topics are filled."""

    new = Restored(None, old.topology.config, partitions=partitions, workers=2)
    repartition = Repartition(new.topics, new.layout, old.layout.partitions)
    messages = [m for t in TABLES for m in repartition.changelog(t, snapshot.tables[t].entries())]
    for table in TABLES:
        messages += repartition.feed(table, [each.value for each in snapshot.in_flight(table)])
    for message in messages:
        new.kafka.append(message, 0)
    new.kafka.topic_ids.default_factory = lambda: 2
    for message in old.kafka.appended:
        read_to = snapshot.offsets.get(Partition(message.topic, message.partition))
        if read_to and message.offset >= read_to.next:
            new.clock.now = message.timestamp / 1000 - 0.001
            new.produce(message.topic, message.value)
    new.__class__ = Stream
    new.settle()
    return new
