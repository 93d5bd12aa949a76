"""What has reached the input topics lately, which a command's file or plan may not know of."""

from collections.abc import Callable
from contextlib import suppress

from stream_fusion.core.config import Config
from stream_fusion.core.errors import InvalidItem
from stream_fusion.formats.messages.input_items import parse_record
from stream_fusion.formats.messages.json_items import load_items
from stream_fusion.fusion.changes import RecordChange, RecordId
from stream_fusion.kafka.log_reader import reading, usable_items
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.topology import Topics


def records_sent_after(
    settings: BrokerSettings, config: Config, microseconds: int
) -> set[RecordId]:
    """Return the records with a message in the records topic that is later by Kafka's timestamp."""
    first = microseconds // 1000 + 1
    with reading(settings) as reader:
        partitions = reader.admin.partitions(Topics(settings.name).records)
        starts = reader.admin.offsets_at(partitions, max(first, 0))
        return {
            (change.source, change.record_id)
            for message in reader.onwards(
                {partition: at for partition, at in starts.items() if at >= 0}
            )
            if message.timestamp >= first
            for _, change in usable_items(message, parse_record, config.real_ids)
            if isinstance(change, RecordChange)
        }


def start_counting(settings: BrokerSettings, topic: str) -> Callable[[], int]:
    """Return a function that counts the items that the topic has gained since this call."""
    with reading(settings) as reader:
        ends = reader.admin.ends(reader.admin.partitions(topic))

    def count() -> int:
        items = 0
        with reading(settings, "All was sent. To check it, run this again.") as reader:
            starts = dict.fromkeys(reader.admin.partitions(topic), 0) | ends
            for message in reader.onwards(starts):
                with suppress(InvalidItem):
                    items += len(load_items(message.value))
        return items

    return count
