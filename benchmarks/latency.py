"""The time from producing a record until a consumer of committed messages sees its effect."""

import threading
import time
from itertools import count, islice

import msgspec
import numpy as np
from confluent_kafka import Producer, TopicPartition

from benchmarks.rig import PARTITIONS, messages_of

# Every tenth record carries its number, and a fused record lists the numbers that it holds.
TRACED = 10
CONFIG = 'attributes.number.rule = "union"'
WARM_UP_SECONDS, RUN_SECONDS = 15, 35
_FIRST_NUMBERS = count(0, 10**6)  # Entities keep the numbers of earlier runs.


def traced_config(service):
    path = service.folder / "traced.toml"
    path.write_text(CONFIG)
    return path


def steady_latencies(rig, service, items, rate):
    """Of as many items as it takes, without those of the warm-up."""
    sent = list(islice(items, rate * RUN_SECONDS))
    return latencies(rig, service, sent, rate)[rate * WARM_UP_SECONDS // TRACED :]


def latencies(rig, service, items, rate):
    """Seconds per traced record. All are sent singly, at the rate."""
    traced, first = list(items), next(_FIRST_NUMBERS)
    for place in range(0, len(items), TRACED):
        traced[place] = items[place] | {
            "values": items[place]["values"] | {"number": first + place}
        }
    sent_at, received, done = [], [], threading.Event()
    producer = Producer({"bootstrap.servers": rig.broker})
    producer.list_topics(service.topic("records"))

    def produce(messages):
        began = time.monotonic()
        for number, (key, value) in enumerate(messages):
            if (early := began + number / rate - time.monotonic()) > 0.002:
                time.sleep(early)
            sent_at.append(time.monotonic())
            producer.produce(service.topic("records"), value, key)
            producer.poll(0)
        producer.flush()
        time.sleep(5)
        done.set()

    with rig.consumer() as consumer:
        partitions = [TopicPartition(service.topic("fused"), number) for number in PARTITIONS]
        for partition in partitions:
            partition.offset = consumer.get_watermark_offsets(partition)[1]
        consumer.assign(partitions)
        consumer.poll(1)
        threading.Thread(target=produce, args=[messages_of(traced, 1)]).start()
        while not done.is_set():
            batch = consumer.consume(1000, 0.005)
            received.append((time.monotonic(), [message.value() for message in batch]))

    seen_at = np.full(len(sent_at), np.inf)
    for moment, values in reversed(received):
        for value in filter(None, values):
            numbers = msgspec.json.decode(value)["values"].get("number", [])
            seen_at[[number - first for number in numbers if number >= first]] = moment
    return (seen_at - sent_at)[::TRACED]


def transaction_round_trip(rig, service, rounds=500):
    """The median seconds for a plain client to commit one message and read it back."""
    service.create_topic("plain", 1)
    producer = Producer({"bootstrap.servers": rig.broker, "transactional.id": service.name})
    producer.init_transactions()
    seconds = []
    with rig.consumer() as consumer:
        consumer.assign([TopicPartition(service.topic("plain"), 0, 0)])
        for _ in range(rounds):
            time.sleep(0.02)  # A transaction that follows another at once is told to retry.
            began = time.monotonic()
            producer.begin_transaction()
            producer.produce(service.topic("plain"), b"x")
            producer.commit_transaction()
            assert consumer.poll(30).value() == b"x"
            seconds.append(time.monotonic() - began)
    return float(np.median(seconds))


def percentiles(seconds):
    median, p99 = np.percentile(seconds, [50, 99], method="higher") * 1000
    return f"p50 {median:,.0f} ms, p99 {p99:,.0f} ms", p99
