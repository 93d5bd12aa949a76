"""Sends to the service's input topics and reads its output topics, for the commands."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from stream_fusion.client.catching_up import CatchingUp
from stream_fusion.client.latest_values import latest_values
from stream_fusion.core.errors import FusionError, InvalidItem
from stream_fusion.core.json_codec import encode
from stream_fusion.formats.files.fused_files import decode_fused
from stream_fusion.formats.messages.input_items import to_item
from stream_fusion.formats.messages.json_items import load_items
from stream_fusion.fusion.changes import InputChange
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.log_reader import reading
from stream_fusion.kafka.topics import create_topic
from stream_fusion.kafka.writer import send_in_order
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.ports import DeliveryError, Message, Outgoing
from stream_fusion.stream.topology import Topics

_ITEMS = 100
_MESSAGE_BYTES = 512 * 1024
_WORKER_SECONDS = 60  # How long a command waits for a worker to start.


class _Outline(msgspec.Struct, gc=False):
    """The fields of a fused record that are quick to decode."""

    cluster_id: str
    evidence: dict[str, msgspec.Raw]
    merged_from: list[str] = []


def send_changes(
    settings: BrokerSettings,
    topic: str,
    changes: Iterable[InputChange],
    connection: Connection | None = None,
) -> int:
    """Send the changes, and return their number once Kafka has acknowledged them all.

    All go to one partition, so that the stream orders them as the file does.
    """
    return send_items(settings, topic, map(to_item, changes), connection)


def send_items(
    settings: BrokerSettings,
    topic: str,
    items: Iterator[dict[str, Any]],
    connection: Connection | None = None,
) -> int:
    """Send input items as `send_changes` sends changes."""
    connection, count = connection or Connection(settings), 0
    create_topic(connection, Topics(settings.name), topic)

    def messages() -> Iterator[Outgoing]:
        nonlocal count
        while batch := list(islice(items, _ITEMS)):
            count += len(batch)
            yield from (Outgoing(topic, value, None, 0) for value in as_messages(batch))

    try:
        send_in_order(connection, messages())
    except DeliveryError as error:
        raise FusionError(
            f"Kafka at {settings.broker} did not confirm all messages ({error}). Check that it "
            "runs, and run this again: sending the same twice changes nothing."
        ) from None
    return count


def has_had_a_worker(settings: BrokerSettings) -> bool:
    """Whether a worker has ever started under this name, and so made its topics."""
    return Topics(settings.name).fused in _topic_names(settings)


def read_topic(
    settings: BrokerSettings,
    topic: str,
    *,
    follow: bool = False,
    connection: Connection | None = None,
) -> Iterator[Message]:
    """Yield a topic's committed messages from its start, and with `follow` all later ones too.

    It does not wait for open transactions, so a dead worker's transaction cannot hold it up.
    """
    with reading(settings, "Try again.", connection) as reader:
        if not (partitions := reader.admin.partitions(topic)):
            raise FusionError(f"The topic {topic} does not exist. Start a worker, or check --name.")
        for message in reader.follow(partitions) if follow else reader.committed(partitions):
            # A purge writes a tombstone under the empty key, which stands for no entity.
            if message.key or message.value is not None:
                yield message


def read_fused(
    settings: BrokerSettings, connection: Connection | None = None
) -> Iterator[FusedRecord]:
    """Yield the latest fused record of each entity, in order of cluster id."""
    messages = read_topic(settings, Topics(settings.name).fused, connection=connection)
    with latest_values((message.key or b"", message.value) for message in messages) as latest:
        yield from (decode_fused(value) for _, value in latest.scan())


def look_up(
    settings: BrokerSettings, cluster_ids: Collection[str]
) -> tuple[dict[str, FusedRecord], set[str]]:
    """Return each id's fused record or that of its survivor, and all entities' attributes."""
    wanted, attributes, decode = set(cluster_ids), set[str](), msgspec.json.Decoder(_Outline).decode
    latest: dict[bytes | None, bytes] = {}
    for message in read_topic(settings, Topics(settings.name).fused):
        latest.pop(message.key, None)
        if message.value:
            outline = decode(message.value)
            attributes.update(outline.evidence)
            if not wanted.isdisjoint([outline.cluster_id, *outline.merged_from]):
                latest[message.key] = message.value
    records = list(map(decode_fused, latest.values()))
    found = {name: record for record in records for name in record.merged_from or ()}
    found |= {record.cluster_id: record for record in records}
    return {name: found[name] for name in wanted & found.keys()}, attributes


def sent_names(settings: BrokerSettings) -> Iterator[tuple[str, str]]:
    """Yield each pair of a source and an attribute in the records topic, once."""
    topic, seen = Topics(settings.name).records, set[tuple[str, str]]()
    for message in read_topic(settings, topic) if topic in _topic_names(settings) else ():
        with suppress(InvalidItem):
            for item in load_items(message.value):
                if isinstance(item, dict) and isinstance(values := item.get("values"), dict):
                    pairs = {(str(item.get("source") or ""), name) for name in values}
                    yield from pairs - seen
                    seen |= pairs


def some_records(settings: BrokerSettings) -> Iterator[tuple[str, list[str]]]:
    """Yield the cluster id and attributes of the first records in the input and output."""
    topics = Topics(settings.name)
    for topic in {topics.records, topics.fused} & _topic_names(settings):
        for message in islice(read_topic(settings, topic), _ITEMS):
            with suppress(InvalidItem):
                for item in load_items(message.value):
                    match item:
                        case {"cluster_id": str(name) | int(name), "values": dict(values)}:
                            yield str(name), list(values)


def wait_for_overrides(settings: BrokerSettings) -> None:
    """Wait until the workers have placed all overrides that were sent so far."""
    topics, deadline = Topics(settings.name), time.monotonic() + _WORKER_SECONDS
    if not has_had_a_worker(settings):
        raise FusionError(
            f"No worker has run as {settings.name!r}. Start one, check --name, or name a file."
        )
    with reading(settings, "Try again.") as reader:
        workers = CatchingUp(reader, topics, ())
        while not workers.wait_for_entities(lambda _: None):
            if not (unread := workers.with_unread([topics.overrides, *topics.feeds.values()])):
                return
            if time.monotonic() > deadline:
                raise FusionError(
                    f"The workers are behind on {unread[0]}, so overrides could be missing. "
                    "Start one if none runs, and try again once they have caught up."
                )
            time.sleep(0.2)


def _topic_names(settings: BrokerSettings) -> set[str]:
    return set(Connection(settings).administer(lambda admin: admin.list_topics()))


def as_messages(items: list[dict[str, Any]]) -> list[bytes]:
    """Encode items as JSON arrays, in as many messages as their size needs."""
    message = encode(items)
    if len(message) <= _MESSAGE_BYTES or len(items) == 1:
        return [message]
    return as_messages(items[: len(items) // 2]) + as_messages(items[len(items) // 2 :])
