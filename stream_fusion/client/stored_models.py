"""Reads and writes the service's models topic, for the commands."""

from collections.abc import Iterable

from stream_fusion.core.errors import FusionError
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.log_reader import reading
from stream_fusion.kafka.topics import create_topic
from stream_fusion.kafka.writer import send_in_order
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.models_topic import ModelsTopic
from stream_fusion.stream.ports import DeliveryError, Outgoing
from stream_fusion.stream.topology import Topics


class NotConfirmed(FusionError):
    """Messages were sent, and Kafka may or may not have them."""


def read_models_topic(settings: BrokerSettings) -> ModelsTopic:
    """Return the service's models and holds. A service without that topic has none."""
    topic = ModelsTopic(Topics(settings.name).models)
    with reading(settings, "Try again.") as reader:
        topic.add((message.key, message.value) for message in reader.whole(topic.topic))
    return topic


def write_models_topic(settings: BrokerSettings, messages: Iterable[Outgoing]) -> None:
    """Send messages to the models topic, and make it first if no worker has."""
    connection, topics = Connection(settings), Topics(settings.name)
    create_topic(connection, topics, topics.models)
    try:
        send_in_order(connection, messages)
    except DeliveryError as error:
        raise NotConfirmed(
            f"Kafka at {settings.broker} did not confirm the change ({error}). Check that it "
            "runs, and see with `models list` or `holds` whether to run this again."
        ) from None
