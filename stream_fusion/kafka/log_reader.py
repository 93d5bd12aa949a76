"""Reading whole topics at librdkafka's speed, for the commands."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from time import sleep

from stream_fusion.core import progress
from stream_fusion.core.errors import FusionError, InvalidItem
from stream_fusion.formats.messages.ids import check_ids
from stream_fusion.formats.messages.json_items import Item, Unreadable, load_items
from stream_fusion.fusion.changes import InputChange, Stamp
from stream_fusion.kafka.admin import Admin, Offsets
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.errors import kafka_errors
from stream_fusion.kafka.reader import Reader
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.intake import Parser
from stream_fusion.stream.ports import DeliveryError, FetchRequest, Message, Partition

_FETCH_BYTES = 2**20
_SMALL_QUEUE = {"queued.min.messages": 10_000}  # Each queued message has a large overhead.
_SILENT_SECONDS = 30


class TopicCut(DeliveryError):
    pass


class LogReader:
    def __init__(self, settings: BrokerSettings) -> None:
        self.connection, self._group = Connection(settings), settings.name
        self.connection.reachable_options()  # It says why, if Kafka cannot be reached.
        self.admin = Admin(self.connection, {})

    def whole(self, topic: str) -> Iterator[Message]:
        """Nothing, if the topic does not exist."""
        return self.with_progress(dict.fromkeys(self.admin.partitions(topic), 0))

    def with_progress(
        self, offsets: Mapping[Partition, int], reached: Callable[[Offsets], object] = len
    ) -> Iterator[Message]:
        """Read like `onwards`, and show a progress bar meanwhile."""
        done, total = dict(offsets), sum(self.admin.ends(offsets).values())
        title = f"Reading {', '.join(sorted({partition.topic for partition in offsets}))}"

        def advance(next_offsets: Offsets) -> None:
            done.update(next_offsets)
            reached(next_offsets)

        with progress.showing(title, total, lambda: sum(done.values())):
            yield from self.onwards(offsets, advance)

    def onwards(
        self,
        offsets: Mapping[Partition, int],
        reached: Callable[[Offsets], object] = len,
        *,
        is_exact: bool = False,
    ) -> Iterator[Message]:
        """Yield the committed messages up to the present ends, once open transactions have ended.

        Offsets that Kafka has removed are passed over. With `is_exact`, they raise `TopicCut`.
        """
        starts, ends = self.admin.starts(offsets), self.admin.ends(offsets)
        left = {each: max(at, starts[each]) for each, at in offsets.items()}
        if is_exact and left != offsets:
            raise TopicCut("a topic was cut before it was read")
        self.wait_for_transactions(ends)
        with closing(Reader(self.connection, self._group, _SMALL_QUEUE)) as reader, kafka_errors():
            while left := {each: at for each, at in left.items() if at < ends[each]}:
                fetch = reader.fetch(FetchRequest(left, _SILENT_SECONDS, _FETCH_BYTES))
                if not (fetch.next_offsets or fetch.out_of_range):
                    raise DeliveryError("the broker did not answer in time")
                if fetch.out_of_range:
                    raise TopicCut("a topic was cut while it was read")
                left |= fetch.next_offsets
                reached(fetch.next_offsets)
                for messages in fetch.messages.values():
                    yield from messages

    def wait_for_transactions(self, ends: Offsets) -> None:
        """Wait until each transaction with a message before these offsets has ended."""
        while any(end < ends[each] for each, end in self.admin.stable_ends(ends).items()):
            sleep(0.05)

    def changes(
        self, topic: str, parse: Parser, real_ids: Collection[str]
    ) -> Iterator[InputChange]:
        """An input topic's usable items. The workers make dead letters of the rest."""
        for message in self.whole(topic):
            yield from (change for _, change in usable_items(message, parse, real_ids))


def usable_items(
    message: Message, parse: Parser, real_ids: Collection[str]
) -> Iterator[tuple[Item, InputChange]]:
    place = message.topic, message.partition, message.offset
    stamp = Stamp.in_log(*place, message.timestamp * 1000)
    with suppress(InvalidItem):
        for number, item in enumerate(load_items(message.value)):
            if not isinstance(item, Unreadable):
                try:
                    change = parse(item, stamp.of_item(number))
                    check_ids(change, real_ids)
                except InvalidItem:
                    continue
                yield item, change


@contextmanager
def reading(
    settings: BrokerSettings, remedy: str = "Nothing was sent; try again."
) -> Iterator[LogReader]:
    try:
        yield LogReader(settings)
    except DeliveryError as error:
        raise FusionError(
            f"Kafka at {settings.broker} could not be read ({error}). {remedy}"
        ) from None
