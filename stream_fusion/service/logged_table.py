"""One partition of a table: its changelog in Kafka, and its copy in RocksDB."""

import logging
import time
from contextlib import closing

import msgspec

from stream_fusion.engine.store import Writes
from stream_fusion.json_codec import encode
from stream_fusion.service.context import Context
from stream_fusion.service.delivery import DeliveryError, Outgoing, Reader, Writer
from stream_fusion.service.rocks import RocksStore
from stream_fusion.service.topics import TOMBSTONE_SECONDS

log = logging.getLogger(__name__)

_OWNER = b"!owner"
_RESTORED = b"!restored"  # Local only: the changelog's next offset, and when the copy was current.


class LoggedTable:
    def __init__(self, context: Context, table: str, partition: int) -> None:
        self._context, self._name, self._partition = context, table, partition
        self._writer: Writer | None = None
        self.topic = context.topics.changelogs[table]
        self.folder = context.data_dir.table(table, partition)
        self.store = RocksStore(self.folder)
        if time.time() - self._restored()[1] > TOMBSTONE_SECONDS / 2:
            # The changelog may have forgotten deletes that this copy has not seen.
            self.store.close()
            context.data_dir.remove(self.folder)
            self.store = RocksStore(self.folder)

    def open(self) -> None:
        """Fence all earlier owners, then catch up with what they wrote."""
        self._writer = Writer(self._context.connection, f"{self.topic}.{self._partition}")
        # A new leader can report an end that is too early. Our own message marks the true one.
        owner = encode(self._context.data_dir.worker_id)
        mark = self._writer.write([Outgoing(self.topic, owner, _OWNER, self._partition)])
        count = 0
        with closing(Reader(self._context.connection, self._context.settings.name)) as reader:
            while self._restored()[0] <= mark:
                count += self._catch_up(reader)
        if count:
            self._context.metrics.restores.labels(self._name).inc()
            log.info("Restored %s partition %d: %d changes.", self._name, self._partition, count)

    def write(self, writes: Writes, others: list[Outgoing]) -> None:
        """One transaction for the writes and the other messages; RocksDB only after it."""
        assert self._writer is not None
        state = [Outgoing(self.topic, value, key, self._partition) for key, value in writes.items()]
        last = self._writer.write(others + state)
        self.store.write(writes | {_RESTORED: encode((last + 1, time.time()))})

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None

    def _catch_up(self, reader: Reader) -> int:
        context, total = self._context, 0
        offset, current_at = self._restored()
        for batch in reader.read(self.topic, self._partition, offset):
            if context.interrupted.is_set():
                raise DeliveryError("the restore was interrupted")
            if not batch:
                continue
            writes: Writes = {message.key() or b"": message.value() for message in batch}
            count = sum(not key.startswith(b"!") for key in writes)
            writes[_RESTORED] = encode(((batch[-1].offset() or 0) + 1, current_at))
            self.store.write(writes)
            if count:
                total += count
                context.metrics.restored_messages.labels(self._name).inc(count)
                context.health.progressed(self._name)
        return total

    def _restored(self) -> tuple[int, float]:
        stored = self.store.get(_RESTORED)
        return msgspec.json.decode(stored, type=tuple[int, float]) if stored else (0, time.time())
