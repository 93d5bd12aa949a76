"""A table's feed, cut into batches of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from stream_fusion.engine.forwards import Change, Handover
from stream_fusion.errors import InvalidItem
from stream_fusion.formats.dead_letters import DeadLetter
from stream_fusion.formats.envelopes import entity_name, unpack
from stream_fusion.fusion.changes import ClaimChange
from stream_fusion.service.context import Messages
from stream_fusion.service.intake import whole_message_letter

_MOST_ENTITIES = 10_000  # A batch's fused records are all in memory at once.
_MOST_CLAIMS = 5000  # Unlike records, facts gain nothing from a larger batch.


@dataclass
class FeedBatch:
    next_offset: int
    changes: list[Change | Handover] = field(default_factory=list)
    letters: list[DeadLetter] = field(default_factory=list)
    received: int | None = None  # Kafka's timestamp of the oldest input behind it.


def feed_batches(messages: Messages) -> Iterator[FeedBatch]:
    batch, entities, claims = FeedBatch(0), set[str | None](), 0
    for message in messages:
        batch.next_offset = message.offset + 1
        try:
            envelope = unpack(message.value, f"A message in {message.topic}")
        except InvalidItem as error:
            batch.letters.append(whole_message_letter(message, error))
        else:
            batch.changes += envelope.changes
            batch.received = batch.received or envelope.received
            entities.update(entity_name(c) for c in envelope.changes if not isinstance(c, Handover))
            claims += sum(isinstance(change, ClaimChange) for change in envelope.changes)
        if len(entities) >= _MOST_ENTITIES or claims >= _MOST_CLAIMS or message is messages[-1]:
            yield batch
            batch, entities, claims = FeedBatch(0), set(), 0
