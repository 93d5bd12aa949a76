"""Reads topics from start to end, for the commands."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from itertools import chain
from time import sleep

from stream_fusion.core import progress
from stream_fusion.core.errors import FusionError, InvalidItem
from stream_fusion.formats.messages.json_items import Item, Unreadable, load_items
from stream_fusion.fusion.changes import InputChange
from stream_fusion.kafka.admin import Offsets
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.errors import kafka_errors
from stream_fusion.kafka.group import Group
from stream_fusion.kafka.reader import FETCH_BYTES, Reader
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.intake import Parser, decode_items, stamp_of
from stream_fusion.stream.ports import DeliveryError, Fetch, FetchRequest, Message, Partition

_SMALL_QUEUE = {"queued.min.messages": 10_000}  # Each queued message has a large overhead.
_SILENT_SECONDS = 30
_FOLLOW_SECONDS = 0.2  # Python notices Ctrl-C only between fetches.


class TopicCut(DeliveryError):
    """Kafka removed messages that were still to be read."""


class LogReader:
    """A command's connection to Kafka, for reading topics outside any consumer group.

    It must be closed, which `reading` does.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.connection.check_reachable()
        self.admin = self.connection.new_admin()
        self.group = Group(connection, connection.settings.name)
        self._consumers: set[Reader] = set()

    def close(self) -> None:
        """Close every client, including those of reads that were not taken to their end."""
        while self._consumers:
            self._consumers.pop().close()
        self.group.close()
        self.admin.close()

    def whole(self, topic: str) -> Iterator[Message]:
        """Read a whole topic like `with_progress`. A topic that does not exist has no messages."""
        return self.with_progress(dict.fromkeys(self.admin.partitions(topic), 0))

    def with_progress(
        self, offsets: Mapping[Partition, int], reached: Callable[[Offsets], object] = len
    ) -> Iterator[Message]:
        """Read like `onwards`, and show a progress bar meanwhile."""
        with _progress_bar(offsets, self.admin.ends(offsets), reached) as advance:
            yield from self.onwards(offsets, advance)

    def onwards(
        self,
        offsets: Mapping[Partition, int],
        reached: Callable[[Offsets], object] = len,
        *,
        is_exact: bool = False,
    ) -> Iterator[Message]:
        """Yield the committed messages up to the present ends, once open transactions have ended.

        `reached` is called with the next offsets after each fetch. Offsets that Kafka has removed
        are passed over. With `is_exact`, they raise `TopicCut`.
        """
        starts, ends = self.admin.starts(offsets), self.admin.ends(offsets)
        left = {partition: max(at, starts[partition]) for partition, at in offsets.items()}
        if is_exact and left != offsets:
            raise TopicCut("a topic was cut before it was read")
        self.wait_for_transactions(ends)
        yield from self._between(left, ends, reached)

    def committed(self, partitions: Collection[Partition]) -> Iterator[Message]:
        """Yield the messages before each partition's first open transaction, without waiting."""
        starts, ends = self.admin.starts(partitions), self.admin.stable_ends(partitions)
        with _progress_bar(starts, ends, len) as advance:
            yield from self._between(starts, ends, advance)

    def follow(self, partitions: Collection[Partition]) -> Iterator[Message]:
        """Yield the committed messages from the start, and then wait for new ones without end."""
        offsets = self.admin.starts(partitions)
        with self._consumer() as consumer:
            while True:
                fetch = consumer.fetch(FetchRequest(offsets, _FOLLOW_SECONDS, FETCH_BYTES))
                offsets = offsets | fetch.next_offsets | self.admin.starts(fetch.out_of_range)
                yield from chain.from_iterable(fetch.messages.values())

    def wait_for_transactions(self, ends: Offsets) -> None:
        """Wait until each transaction with a message before these offsets has ended."""
        while self.admin.has_open_transaction(ends):
            sleep(0.05)

    def fetches(self, starts: Offsets, ends: Offsets, seconds: float) -> Iterator[Fetch]:
        """Yield the fetches of `Reader.between`, from a new consumer."""
        with self._consumer() as consumer:
            yield from consumer.between(starts, ends, seconds)

    def _between(
        self, starts: Offsets, ends: Offsets, reached: Callable[[Offsets], object]
    ) -> Iterator[Message]:
        """Yield each partition's committed messages from its start until its end is reached."""
        for fetch in self.fetches(starts, ends, _SILENT_SECONDS):
            if fetch.out_of_range:
                raise TopicCut("a topic was cut while it was read")
            if not fetch.next_offsets:
                raise DeliveryError("the broker did not answer in time")
            reached(fetch.next_offsets)
            yield from chain.from_iterable(fetch.messages.values())

    @contextmanager
    def _consumer(self) -> Iterator[Reader]:
        """Give a consumer that is closed with the block or with this reader, whichever is first."""
        self._consumers.add(consumer := Reader(self.connection, self.group.name, _SMALL_QUEUE))
        try:
            with kafka_errors():
                yield consumer
        finally:
            if consumer in self._consumers:
                self._consumers.remove(consumer)
                consumer.close()

    def changes(
        self, topic: str, parse: Parser, real_ids: Collection[str]
    ) -> Iterator[InputChange]:
        """Yield the changes in an input topic, without the items that became dead letters."""
        for message in self.whole(topic):
            yield from (change for _, change in usable_items(message, parse, real_ids))


def usable_items(
    message: Message, parse: Parser, real_ids: Collection[str]
) -> Iterator[tuple[Item, InputChange]]:
    """Yield each item of an input message that the workers accept, with its change."""
    with suppress(InvalidItem):
        items = load_items(message.value)
        for item, result in zip(
            items, decode_items(items, parse, stamp_of(message), real_ids), strict=True
        ):
            if not isinstance(result, Exception) and not isinstance(item, Unreadable):
                yield item, result


@contextmanager
def _progress_bar(
    starts: Mapping[Partition, int], ends: Offsets, reached: Callable[[Offsets], object]
) -> Iterator[Callable[[Offsets], None]]:
    """Give a function that moves the bar to some next offsets, and passes them on to `reached`."""
    done = dict(starts)
    title = f"Reading {', '.join(sorted({partition.topic for partition in starts}))}"

    def advance(next_offsets: Offsets) -> None:
        done.update(next_offsets)
        reached(next_offsets)

    with progress.showing(title, sum(ends.values()), lambda: sum(done.values())):
        yield advance


@contextmanager
def reading(
    settings: BrokerSettings,
    remedy: str = "Nothing was sent; try again.",
    connection: Connection | None = None,
) -> Iterator[LogReader]:
    """Give a `LogReader`, and turn a failure to read into an error that ends with `remedy`."""
    try:
        with closing(LogReader(connection or Connection(settings))) as reader:
            yield reader
    except DeliveryError as error:
        raise FusionError(
            f"Kafka at {settings.broker} could not be read ({error}). {remedy}"
        ) from None
