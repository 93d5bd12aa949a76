"""The first stage: input messages become changes for the tables, or dead letters.

It keeps no state, and a repeated change is outdated, so it needs no transactions.
"""

from collections.abc import Callable, Iterator
from functools import partial

from aiokafka import ConsumerRecord

from stream_fusion.engine.changes import InputChange, RecordChange, Stamp
from stream_fusion.engine.store import describe
from stream_fusion.formats.dead_letters import DeadLetter, for_message
from stream_fusion.formats.envelopes import by_cluster, by_record
from stream_fusion.formats.messages import (
    Item,
    load_items,
    parse_fact,
    parse_override,
    parse_record,
)
from stream_fusion.formats.times import check_not_future
from stream_fusion.formats.user_topics import decode_user_message
from stream_fusion.json_codec import encode
from stream_fusion.service.context import Context, Messages
from stream_fusion.service.delivery import Writer
from stream_fusion.service.topics import ENTITIES, LOCATIONS

Outcome = InputChange | DeadLetter

# Per write, so that it ends in time on a slow link, and memory stays bounded.
_PIECE_BYTES = 8 * 2**20
_PIECE_ITEMS = 30_000


class Intake:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._writer: Writer | None = None
        topics = context.topics
        self._own_topics = {topic.topic: topic for topic in context.config.topics}
        self.decoders: dict[str, Callable[[ConsumerRecord], Iterator[Outcome]]] = {
            topics.records: partial(_decode_items, parse_record),
            topics.facts: partial(_decode_items, parse_fact),
            topics.overrides: partial(_decode_items, parse_override),
            **dict.fromkeys(self._own_topics, self._decode_own),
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
        context.metrics.took_in(messages, len(records), others)
        context.metrics.sent_dead_letters(letters)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None

    def _decode_own(self, message: ConsumerRecord) -> Iterator[Outcome]:
        topic = self._own_topics[message.topic]
        try:
            if change := decode_user_message(topic, message.key, message.value, _stamp(message, 0)):
                check_not_future(change.stamp.time)
                yield change
        except Exception as error:
            yield whole_message_letter(message, error)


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


def _decode_items(
    parse: Callable[[Item, Stamp], InputChange], message: ConsumerRecord
) -> Iterator[Outcome]:
    try:
        items = load_items(message.value)
    except Exception as error:
        yield whole_message_letter(message, error)
        return
    for place, item in enumerate(items):
        try:
            change = parse(item, _stamp(message, place))
            check_not_future(change.stamp.time)
        except Exception as error:
            yield _item_letter(message, error, items, place)
        else:
            yield change


def _item_letter(
    message: ConsumerRecord, error: Exception, items: list[Item], place: int
) -> DeadLetter:
    if len(items) == 1:
        return whole_message_letter(message, error)
    origin = message.topic, message.partition, message.offset
    return for_message(*origin, *describe(error), value=encode(items[place]), item=place)


def _stamp(message: ConsumerRecord, place: int) -> Stamp:
    time = (message.timestamp or 0) * 1000
    return Stamp(time, message.partition, message.offset, place, message.topic)
