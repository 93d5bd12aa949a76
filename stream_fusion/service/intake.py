"""The first stage: input messages become changes for the tables, or dead letters.

It stores nothing, and a repeated change is outdated, so it needs no transactions.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from aiokafka import ConsumerRecord, TopicPartition
from msgspec.structs import replace

from stream_fusion.engine.store import describe
from stream_fusion.errors import InvalidItem
from stream_fusion.formats.dead_letters import DeadLetter, for_message
from stream_fusion.formats.envelopes import by_cluster, by_record
from stream_fusion.formats.ids import check_ids
from stream_fusion.formats.json_items import Item, Unreadable, load_items
from stream_fusion.formats.messages import parse_fact, parse_override, parse_record
from stream_fusion.formats.times import check_not_future
from stream_fusion.formats.user_topics import TopicDecoder
from stream_fusion.fusion.changes import InputChange, OverrideChange, RecordChange, Stamp
from stream_fusion.json_codec import encode
from stream_fusion.records.ignored import ignored_attributes
from stream_fusion.service.context import Context, Messages
from stream_fusion.service.delivery import Writer
from stream_fusion.service.names_seen import NamesSeen
from stream_fusion.service.topics import ENTITIES, LOCATIONS

Outcome = InputChange | DeadLetter

# Per write, so that it ends in time on a slow link, and memory stays bounded.
_PIECE_BYTES = 8 * 2**20
_PIECE_ITEMS = 30_000


class Intake:
    def __init__(self, context: Context, topic_ids: Mapping[TopicPartition, int]) -> None:
        self._context = context
        self._writer: Writer | None = None
        topics = context.topics
        self._topic_ids = topic_ids
        self.names = NamesSeen(context.config)
        self._ignored = ignored = ignored_attributes(context.config)
        self.decoders: dict[str, Callable[[ConsumerRecord], Iterator[Outcome]]] = {
            topics.records: partial(self._decode_items, partial(parse_record, ignored=ignored)),
            topics.facts: partial(self._decode_items, parse_fact),
            topics.overrides: partial(self._decode_items, parse_override),
            **{
                own.topic: partial(self._decode_own, TopicDecoder(own, ignored))
                for own in context.config.topics
            },
        }

    def process(self, messages: Messages) -> None:
        pending = iter(messages)
        while True:
            piece, outcomes = self._decode_some(pending)
            if not piece:
                return
            self._deliver(piece, outcomes)

    def _decode_some(self, messages: Iterator[ConsumerRecord]) -> tuple[Messages, list[Outcome]]:
        piece: list[ConsumerRecord] = []
        outcomes: list[Outcome] = []
        size = 0
        for message in messages:
            piece.append(message)
            outcomes += self.decoders[message.topic](message)
            size += message.serialized_value_size
            if size > _PIECE_BYTES or len(outcomes) > _PIECE_ITEMS:
                break
        return piece, outcomes

    def _deliver(self, messages: Messages, outcomes: list[Outcome]) -> None:
        context, partitions = self._context, self._context.layout.partitions
        records = [outcome for outcome in outcomes if isinstance(outcome, RecordChange)]
        letters = [outcome for outcome in outcomes if isinstance(outcome, DeadLetter)]
        others = [each for each in outcomes if not isinstance(each, RecordChange | DeadLetter)]
        received = min(message.timestamp or 0 for message in messages) or None
        outgoing = [
            *context.to_table(LOCATIONS, by_record(records, partitions), received),
            *context.to_table(ENTITIES, by_cluster(others, partitions), received),
            *context.to_dead_letters(letters),
        ]
        if outgoing:
            self._writer = self._writer or Writer(context.connection)
            self._writer.write(outgoing)
        self.names.add(records)
        context.metrics.took_in(messages, len(records), others)
        context.metrics.sent_dead_letters(letters)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None

    def _stamp(self, message: ConsumerRecord) -> Stamp:
        topic_id = self._topic_ids.get(TopicPartition(message.topic, message.partition), 0)
        timestamp = (message.timestamp or 0) * 1000
        return Stamp.in_log(message.topic, message.partition, message.offset, timestamp, topic_id)

    def _check(self, change: InputChange, is_primary_key: bool = False) -> None:
        check_not_future(change.stamp.time)
        check_ids(change, self._context.config.real_ids, is_primary_key)

    def _decode_own(self, topic: TopicDecoder, message: ConsumerRecord) -> Iterator[Outcome]:
        stamp, headers = self._stamp(message), dict(message.headers)
        try:
            if change := topic.decode(message.key, message.value, headers, stamp):
                unassigned = replace(change, cluster_id=None)
                self._check(unassigned, topic.has_primary_keys)
                try:
                    check_ids(change, self._context.config.real_ids, topic.has_primary_keys)
                except InvalidItem:
                    yield unassigned  # It has left its entity, whatever else it means.
                    raise
                yield change
        except Exception as error:
            yield whole_message_letter(message, error)

    def _decode_items(
        self, parse: Callable[[Item, Stamp], InputChange], message: ConsumerRecord
    ) -> Iterator[Outcome]:
        try:
            items = load_items(message.value)
        except Exception as error:
            yield whole_message_letter(message, error)
            return
        stamp = self._stamp(message)
        for place, item in enumerate(items):
            try:
                if isinstance(item, Unreadable):
                    raise item.error
                change = parse(item, stamp.of_item(place) if place else stamp)
                self._check(change)
                if isinstance(change, OverrideChange) and self._ignored.knows(change.attribute):
                    change = change.emptied()
            except Exception as error:
                yield _item_letter(message, error, items, place)
            else:
                yield change


def whole_message_letter(message: ConsumerRecord, error: Exception) -> DeadLetter:
    return for_message(
        message.topic,
        message.partition,
        message.offset,
        *describe(error),
        value=message.value,
        key=message.key,
        headers=message.headers,
    )


def _item_letter(
    message: ConsumerRecord, error: Exception, items: list[Item | Unreadable], place: int
) -> DeadLetter:
    if len(items) == 1:
        return whole_message_letter(message, error)
    origin, item = (message.topic, message.partition, message.offset), items[place]
    value = item.data if isinstance(item, Unreadable) else encode(item)
    return for_message(*origin, *describe(error), value=value, item=place)
