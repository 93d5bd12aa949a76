"""Producing to and reading from the service's topics, for the commands."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import Any

import msgspec
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from stream_fusion.client.latest_values import latest_values
from stream_fusion.core import progress
from stream_fusion.core.errors import FusionError, InvalidItem
from stream_fusion.core.json_codec import encode
from stream_fusion.formats.files.fused_files import decode_fused
from stream_fusion.formats.messages.input_items import to_item
from stream_fusion.formats.messages.json_items import load_items
from stream_fusion.fusion.changes import InputChange
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.topics import create_topics
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.topology import ENTITIES, LOCATIONS, Topics, partition_of

_ITEMS = 100
_MESSAGE_BYTES = 512 * 1024
_UNCONFIRMED = 64
_SILENT_SECONDS = 30
_PLACING_SECONDS = 60

_Offsets = dict[TopicPartition, int]


class _Outline(msgspec.Struct, gc=False):
    """Of a fused record, what is quick to read."""

    cluster_id: str
    evidence: dict[str, msgspec.Raw]
    merged_from: list[str] = []


def send_changes(settings: BrokerSettings, topic: str, changes: Iterable[InputChange]) -> int:
    """Returns their number, once Kafka has acknowledged them all.

    All go to one partition, so that the stream orders them as the file does.
    """
    connection, count = Connection(settings), 0
    if not settings.embedded_broker:
        connection.administer(lambda admin: create_topics(admin, Topics(settings.name), [topic]))
    with connection.explained():
        producer = KafkaProducer(
            **connection.reachable_options(), acks="all", enable_idempotence=True
        )
        try:
            unconfirmed, items = [], map(to_item, changes)
            while batch := list(islice(items, _ITEMS)):
                count += len(batch)
                unconfirmed += [producer.send(topic, m, partition=0) for m in as_messages(batch)]
                while len(unconfirmed) > _UNCONFIRMED:
                    unconfirmed.pop(0).get()
            for sent in unconfirmed:
                sent.get()
        finally:
            producer.close(timeout=5)
    return count


def has_had_a_worker(settings: BrokerSettings) -> bool:
    return Topics(settings.name).fused in _topic_names(settings)


def read_topic(
    settings: BrokerSettings, topic: str, *, follow: bool = False, cluster_id: str | None = None
) -> Iterator[Any]:
    """A topic's committed messages from its start; with `cluster_id`, of its table's partition."""
    connection = Connection(settings)
    options = connection.reachable_options() | {
        "isolation_level": "read_committed",
        "auto_offset_reset": "earliest",
        "allow_auto_create_topics": settings.embedded_broker,
        "check_crcs": connection.checks_crcs,
        "fetch_max_wait_ms": 100,
    }
    with connection.explained(), closing(KafkaConsumer(**options)) as consumer:
        numbers = consumer.partitions_for_topic(topic)
        if not numbers:
            raise FusionError(f"The topic {topic} does not exist. Start a worker, or check --name.")
        if cluster_id is not None:
            numbers = [partition_of(cluster_id, len(numbers))]
        partitions = [TopicPartition(topic, number) for number in numbers]
        consumer.assign(partitions)
        ends, heard = consumer.end_offsets(partitions), time.monotonic()
        done: dict[TopicPartition, int] = dict.fromkeys(ends, 0)
        with progress.showing(f"Reading {topic}", sum(ends.values()), lambda: sum(done.values())):
            while follow or any(consumer.position(tp) < end for tp, end in ends.items()):
                for partition, messages in consumer.poll(timeout_ms=200).items():
                    # Erasure writes a tombstone under the empty key, which stands for nothing.
                    yield from (each for each in messages if each.key or each.value is not None)
                    heard, done[partition] = time.monotonic(), messages[-1].offset
                if not follow and time.monotonic() - heard > _SILENT_SECONDS:
                    raise FusionError(f"Kafka at {settings.broker} stopped answering. Try again.")


def read_fused(settings: BrokerSettings) -> Iterator[FusedRecord]:
    """The latest fused record of each entity, in order of cluster id."""
    messages = read_topic(settings, Topics(settings.name).fused)
    with latest_values((message.key, message.value) for message in messages) as latest:
        yield from (decode_fused(value) for _, value in latest.scan())


def look_up(
    settings: BrokerSettings, cluster_ids: Collection[str]
) -> tuple[dict[str, FusedRecord], set[str]]:
    """For each id its entity, or the one that it has merged into; and all entities' attributes."""
    wanted, attributes, decode = set(cluster_ids), set[str](), msgspec.json.Decoder(_Outline).decode
    latest: dict[bytes, bytes] = {}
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


def sent_attributes(settings: BrokerSettings) -> Iterator[str]:
    """Each attribute in the records topic, once."""
    topic, seen = Topics(settings.name).records, set[str]()
    for message in read_topic(settings, topic) if topic in _topic_names(settings) else ():
        with suppress(InvalidItem):
            for item in load_items(message.value):
                if isinstance(item, dict) and isinstance(values := item.get("values"), dict):
                    yield from values.keys() - seen
                    seen.update(values)


def some_records(settings: BrokerSettings) -> Iterator[tuple[str, list[str]]]:
    """The cluster id and attributes of the first records in the input and in the output."""
    topics = Topics(settings.name)
    for topic in {topics.records, topics.fused} & _topic_names(settings):
        for message in islice(read_topic(settings, topic), _ITEMS):
            with suppress(InvalidItem):
                for item in load_items(message.value):
                    match item:
                        case {"cluster_id": str(name) | int(name), "values": dict(values)}:
                            yield str(name), list(values)


def wait_for_overrides(settings: BrokerSettings) -> None:
    """Until the workers have placed those sent so far, which takes a trip to their records."""
    topics, connection = Topics(settings.name), Connection(settings)
    if not has_had_a_worker(settings):
        raise FusionError(
            f"No worker has run as {settings.name!r}. Start one, check --name, or name a file."
        )
    entities, deadline = topics.feeds[ENTITIES], time.monotonic() + _PLACING_SECONDS
    with (
        connection.explained(),
        closing(KafkaConsumer(**connection.reachable_options())) as consumer,
    ):
        for topic in topics.overrides, entities, topics.feeds[LOCATIONS], entities:
            partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
            starts, ends = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
            while ends := _uncommitted(connection, settings.name, starts, ends):
                if time.monotonic() > deadline:
                    raise FusionError(
                        f"The workers are behind on {topic}, so overrides could be missing. "
                        "Start one if none runs, and try again once they have caught up."
                    )
                time.sleep(0.2)


def _uncommitted(connection: Connection, group: str, starts: _Offsets, ends: _Offsets) -> _Offsets:
    commits = connection.administer(lambda admin: admin.list_group_offsets(group))[group]
    done = {partition: commit.offset for partition, commit in commits.items()}
    return {each: end for each, end in ends.items() if max(starts[each], done.get(each, 0)) < end}


def _topic_names(settings: BrokerSettings) -> set[str]:
    return set(Connection(settings).administer(lambda admin: admin.list_topics()))


def as_messages(items: list[dict[str, Any]]) -> list[bytes]:
    message = encode(items)
    if len(message) <= _MESSAGE_BYTES or len(items) == 1:
        return [message]
    return as_messages(items[: len(items) // 2]) + as_messages(items[len(items) // 2 :])
